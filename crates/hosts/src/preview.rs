//! What the controller would do about a Host, found out without changing anything.

use std::time::Duration;

use boatswain_api::{Blocker, Host, HostProfile};
use boatswain_runtime::{ApiError, Runtime};
use futures::{StreamExt, TryStreamExt};
use kube::ResourceExt;
use serde::Serialize;
use tokio::time::timeout;

use crate::{
    Settings,
    context::Context,
    memory::Memory,
    plan::{Action, rehearse},
    reconcile::Pass,
};

const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Why there is no preview.
#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    /// The caches did not fill.
    #[error("cannot read all that the controller reads; a plan needs its read permissions")]
    Unread,
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// The steps ahead of one Host.
#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    /// The Host's name.
    pub host: String,
    /// What would be done, in order.
    pub steps: Vec<String>,
    /// What the steps would stop at.
    pub blockers: Vec<Blocker>,
}

/// Probes each Host's machine from this process, and rehearses its plan. The Hosts need not exist in the
/// cluster, and `profiles` stand in for the cluster's of the same names.
pub async fn preview(
    runtime: Runtime,
    settings: &Settings,
    hosts: Vec<Host>,
    profiles: &[HostProfile],
) -> Result<Vec<Preview>, PreviewError> {
    let context =
        timeout(READ_TIMEOUT, Context::start(runtime, settings)).await.map_err(|_| PreviewError::Unread)?;
    let one = async |host: Host| {
        let name = host.name_any();
        let mut memory = Memory::new(host.uid().unwrap_or_default());
        let proposed = profiles.iter().find(|profile| profile.name_any() == host.spec.profile);
        let mut pass = Pass::new(&context, &mut memory, host).await?;
        pass.proposed_profile = proposed.cloned().map(Into::into);
        let (actions, blockers) = rehearse(pass.observe().await?);
        Ok(Preview { host: name, steps: actions.iter().flat_map(Action::describe).collect(), blockers })
    };
    futures::stream::iter(hosts).map(one).buffered(settings.parallel).try_collect().await
}
