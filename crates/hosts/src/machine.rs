//! One machine, as a reconcile talks to it: a connection that opens when first needed, and one command
//! that makes changes and then probes.

use std::{pin::pin, time::Duration};

use boatswain_api::{Blocker, ObjectRef, PinnedKey, Reason, text::error_chain};
use jiff::Timestamp;
use tokio::sync::Semaphore;

use crate::{
    linux::{self, ReportError, Request},
    probe::Probe,
    ssh::{AcceptedKeys, Endpoint, Route, Session},
};

/// sshd starts to drop connections beyond ten that have not logged in, and a bastion gets them all.
const CONNECTING_AT_ONCE: usize = 8;
/// A connection that takes longer than this is probably to a dead machine, and goes on without its turn.
const CONNECTING_TURN: Duration = Duration::from_millis(500);

/// Bounds the work on machines, without letting those that do not answer use it up.
pub(crate) struct Turns {
    connecting: Semaphore,
    working: Semaphore,
}

impl Turns {
    pub(crate) fn new(parallel: usize) -> Self {
        Self { connecting: Semaphore::new(CONNECTING_AT_ONCE), working: Semaphore::new(parallel) }
    }

    async fn connect<T>(&self, connection: impl Future<Output = T>) -> T {
        let mut connection = pin!(connection);
        let turn = self.connecting.acquire().await;
        let early = tokio::time::timeout(CONNECTING_TURN, &mut connection).await;
        drop(turn);
        match early {
            Ok(outcome) => outcome,
            Err(_) => connection.await,
        }
    }
}

pub(crate) struct Machine {
    host: ObjectRef,
    route: Result<Route, Blocker>,
    session: Option<Session>,
    accepted: AcceptedKeys,
}

impl Machine {
    pub(crate) fn new(host: ObjectRef, route: Result<Route, Blocker>) -> Self {
        Self { host, route, session: None, accepted: AcceptedKeys::default() }
    }

    /// The host's and the bastion's keys, if this connection has accepted any.
    pub(crate) fn accepted_keys(&self) -> (Option<PinnedKey>, Option<PinnedKey>) {
        let route = self.route.as_ref().ok();
        let pin = |endpoint: Option<&Endpoint>, key: &Option<String>| {
            Some(PinnedKey { endpoint: endpoint?.to_string(), key: key.clone()? })
        };
        let bastion = route.and_then(|route| route.bastion.as_ref());
        (pin(route.map(|route| &route.host), &self.accepted.host), pin(bastion, &self.accepted.bastion))
    }

    /// Runs `request`. `on_command` is called if it gets as far as sending it.
    pub(crate) async fn run(
        &mut self,
        request: Request<'_>,
        turns: &Turns,
        on_command: impl FnOnce(),
    ) -> Result<Probe, Blocker> {
        let route = self.route.as_mut().map_err(|blocker| blocker.clone())?;
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                let opened = turns.connect(Session::open(route, &mut self.accepted)).await;
                // A second connection must meet the same machine, even before the key is stored.
                route.pin(&self.accepted);
                opened.map_err(|error| error.blocker(self.host.clone()))?
            }
        };
        let _turn = turns.working.acquire().await;
        on_command();
        let Endpoint { user, address, .. } = &route.host;
        let (input, limit) = request.encode();
        let blocker =
            |reason, message: String, remedy: &str| Blocker::new(reason, self.host.clone(), message, remedy);
        let output = session.exec(&linux::command(user), input, limit).await.map_err(|error| {
            let remedy = "Check the machine and the network. The work goes on from where it stopped.";
            blocker(
                Reason::Unreachable,
                format!("While working on {address}, {}.", error_chain(&error)),
                remedy,
            )
        })?;
        self.session = Some(session);
        linux::read_report(&output, request.previous, Timestamp::now()).map_err(|error| match error {
            ReportError::SudoRefused(words) => blocker(
                Reason::SudoRefused,
                format!("The user {user} cannot become root on {address}: {words}"),
                &format!("Add `{user} ALL=(ALL) NOPASSWD:ALL` under /etc/sudoers.d, or log in as root."),
            ),
            ReportError::Unsupported(words) => blocker(
                Reason::UnsupportedHost,
                format!("{address} cannot be a node: {words}."),
                "Use Linux with systemd, coreutils and util-linux, on amd64, arm64, ppc64le or s390x.",
            ),
            ReportError::Failed(words) => blocker(
                Reason::HostCommandFailed,
                format!("A step failed on {address}: {words}"),
                "Mend that on the machine or in the profile. The step is tried again.",
            ),
        })
    }
}
