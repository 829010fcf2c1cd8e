//! A stand-in for AWS: moto, behind a proxy that adds what moto lacks and misbehaves on demand.
//!
//! This file holds the controls. The proxy always checks signatures, honours client tokens and enforces
//! EC2's default request limits. Nothing boots.

mod console;
mod ec2;
mod identity;
mod moto;
mod server;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;

pub use self::console::{Console, Instance, Network};
use self::identity::Key;
use self::moto::Moto;
pub use self::server::Fate;
use self::server::Server;
pub use self::wire::{Call, element};
use crate::hold::Gate;
pub use crate::hold::{Hold, Stage};
use crate::serving;

/// The usual account.
pub const ACCOUNT: &str = "111111111111";
/// The region of every [`Console`].
pub const REGION: &str = "us-east-1";
/// The zone of every [`Network`].
pub const ZONE: &str = "us-east-1a";
/// An image that every account has, called `worker-1`. `worker-2` is newer, and `arm-worker-1` is for ARM.
pub const IMAGE: &str = "ami-0123456789abcdef0";

/// A running stand-in. It works on the runtime that started it, and stops when dropped.
pub struct AwsStandIn {
    url: String,
    server: Arc<Server>,
    _task: JoinSet<()>,
}

impl AwsStandIn {
    /// Serves on a loopback listener. Without moto, a reported skip.
    pub async fn start(listener: std::net::TcpListener) -> Option<Self> {
        let (address, listener) = serving::on_loopback(listener);
        let (identities, ec2, log, fates, gates, turn) = Default::default();
        let server =
            Arc::new(Server { moto: Moto::start().await?, identities, ec2, log, fates, gates, turn });
        let (mut task, shared) = (JoinSet::new(), Arc::clone(&server));
        task.spawn(serving::accept(listener, move |request| Arc::clone(&shared).serve(request)));
        Some(Self { url: format!("http://{address}"), server, _task: task })
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The console of an account, which exists by being named.
    pub fn console<'a>(&'a self, account: &'a str) -> Console<'a> {
        Console { server: &self.server, account }
    }

    /// New keys for `account`, as the lines of a profile in a credentials file.
    pub fn keys(&self, account: &str) -> String {
        let id = format!("AKIA{:016X}", rand::random::<u64>());
        let secret = format!("secret/{:032x}", rand::random::<u128>());
        let lines = format!("aws_access_key_id = {id}\naws_secret_access_key = {secret}\n");
        self.server
            .identities
            .lock()
            .keys
            .insert(id, Key { secret, account: account.to_owned(), session: None });
        lines
    }

    /// A credentials Secret with new keys for `account`.
    pub fn secret(&self, namespace: &str, name: &str, account: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": name, "namespace": namespace },
            "stringData": { "credentials": format!("[default]\n{}", self.keys(account)) },
        })
    }

    /// Makes a network in [`ACCOUNT`], and returns a providerSpec that looks up its image, subnet and group.
    /// Its credentials are the Secret `aws-cloud-credentials`.
    pub async fn worker_spec(&self) -> Value {
        self.console(ACCOUNT).create_network("test-private", "test-node").await;
        let filter = |name, value| json!({ "filters": [{ "name": name, "values": [value] }] });
        json!({
            "kind": "AWSMachineProviderConfig",
            "ami": filter("name", "worker-*"),
            "placement": { "region": REGION, "availabilityZone": ZONE },
            "subnet": filter("tag:Name", "test-private"),
            "securityGroups": [filter("tag:Name", "test-node")],
        })
    }

    /// Every call so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.server.log.lock().clone()
    }

    /// How many calls of `action` there have been, refused ones too.
    pub fn count(&self, action: &str) -> usize {
        self.server.log.lock().iter().filter(|call| call.action() == action).count()
    }

    /// How many calls to EC2 there have been, refused ones too.
    pub fn ec2_calls(&self) -> usize {
        self.server.log.lock().iter().filter(|call| call.service == "ec2").count()
    }

    /// Decides what becomes of the next calls of `action`, in place of any earlier plan.
    pub fn plan(&self, action: &str, fates: impl IntoIterator<Item = Fate>) {
        self.server.fates.lock().insert(action.to_owned(), fates.into_iter().collect());
    }

    /// Holds the next call of `action` that is not refused.
    pub fn hold(&self, action: &str, stage: Stage) -> Hold {
        let (gate, hold) = Gate::at(stage);
        self.server.gates.lock().insert(action.to_owned(), gate);
        hold
    }

    /// Denies every instance that is younger than this. `Duration::MAX` lasts until the next change.
    pub fn set_describe_lag(&self, lag: Duration) {
        self.server.ec2.lock().describe_lag = lag;
    }

    /// How long an instance is `pending`, and `shutting-down`.
    pub fn set_transition_time(&self, time: Duration) {
        self.server.ec2.lock().transition_time = time;
    }

    /// How many instances a page has, whatever is asked for.
    pub fn set_page_size(&self, size: usize) {
        self.server.ec2.lock().page_size = Some(size);
    }

    /// Denies an instance from now on, as EC2 does an hour after its end.
    pub fn forget(&self, id: &str) {
        self.server.ec2.lock().forgotten.insert(id.to_owned());
    }

    /// Gives notice that a spot instance will be taken back.
    pub fn doom(&self, id: &str) {
        self.server.ec2.lock().doomed.insert(id.to_owned());
    }

    /// Gives the next instance this private address, and so its DNS name.
    pub fn reuse_address(&self, address: &str) {
        self.server.ec2.lock().next_address = Some(address.to_owned());
    }

    /// How long new sessions of roles last.
    pub fn set_session_lifetime(&self, lifetime: Duration) {
        self.server.identities.lock().session_lifetime = lifetime.try_into().ok();
    }

    /// Makes new sessions belong to `account`, whatever their role.
    pub fn divert_sessions(&self, account: &str) {
        self.server.identities.lock().session_account = Some(account.to_owned());
    }

    /// Makes AWS refuse every key of `account` so far.
    pub fn revoke_keys(&self, account: &str) {
        self.server.identities.lock().keys.retain(|_, key| key.account != account);
    }

    /// Has every page of instances but the first fail, or no longer.
    pub fn break_later_pages(&self, broken: bool) {
        self.server.ec2.lock().later_pages_fail = broken;
    }

    /// Has every listing of instances come back empty, or no longer.
    pub fn hide_instances(&self, hidden: bool) {
        self.server.ec2.lock().hides_all = hidden;
    }

    /// Ends every session of a role.
    pub fn revoke_sessions(&self) {
        self.server.identities.lock().keys.retain(|_, key| key.session.is_none());
    }
}
