//! What a person asks from the command line. These set the target and read how it stands; the component does the work.

mod standing;
mod target;

use boatswain_api::{
    names::NAMESPACE,
    releases::{ClusterVersion, Record, names},
};
use boatswain_runtime::{ApiError, ApiResultExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

pub use self::{
    standing::{Outcome, Standing},
    target::{namesake, roll_back, set_target, tell_apart},
};

/// The cluster's, if it has one.
pub async fn cluster_version(client: &Client) -> Result<Option<ClusterVersion>, ApiError> {
    Api::all(client.clone()).get_opt(names::VERSION).await.during(|| "read the ClusterVersion".to_owned())
}

/// Empty if there is none, or one that only a later version can read.
async fn record(client: &Client) -> Result<Record, ApiError> {
    let stored =
        Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE).get_opt(names::RECORD_CONFIG_MAP).await;
    let stored = stored.during(|| "read the release's record".to_owned())?;
    Ok(stored.and_then(|stored| Record::of(&stored).ok()).unwrap_or_default())
}
