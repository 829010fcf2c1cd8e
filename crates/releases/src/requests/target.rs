//! Setting the ClusterVersion's target.

use boatswain_api::releases::{ClusterVersion, ClusterVersionSpec, HistoryEntry, Update, names};
use boatswain_runtime::{ApiResultExt, RequestError};
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{cluster_version, record};
use crate::Payload;

/// The present release, if `update` would be taken for it, though its folder may have been built anew or its tag moved.
pub fn namesake<'a>(stored: Option<&'a ClusterVersion>, update: &Update) -> Option<&'a HistoryEntry> {
    stored?.history().first().filter(|head| {
        head.image == update.image
            && !update.image.contains("@sha256:")
            && (update.version.is_empty() || update.version == head.version)
    })
}

/// Gives `update` the version of its `payload`, since only that shows it to be another release than its [`namesake`].
pub async fn tell_apart(
    client: &Client,
    namesake: &HistoryEntry,
    payload: &Payload,
    update: &mut Update,
) -> Result<(), RequestError> {
    let is_altered = record(client).await?.pin(namesake).is_some_and(|pin| pin.content != payload.content);
    if is_altered && payload.release.version == namesake.version {
        return Err(RequestError::Refused(format!(
            "{} has changed since it was accepted, but its version has not; build it as a new version",
            update.image
        )));
    }
    if update.version.is_empty() {
        update.version.clone_from(&payload.release.version);
    }
    Ok(())
}

/// Asks for the release before the present one.
pub async fn roll_back(client: &Client, force: bool) -> Result<ClusterVersion, RequestError> {
    let stored = cluster_version(client).await?;
    let before = stored.as_ref().and_then(|stored| stored.history().get(1));
    let before = before.ok_or_else(|| "the cluster has had no release before the present one".to_owned())?;
    let update =
        Update { version: before.version.clone(), image: before.image.clone(), force, ..Update::default() };
    set_target(client, stored.as_ref(), update).await
}

/// Asks for `update`, in a new ClusterVersion if none is `stored`.
pub async fn set_target(
    client: &Client,
    stored: Option<&ClusterVersion>,
    update: Update,
) -> Result<ClusterVersion, RequestError> {
    let api = Api::<ClusterVersion>::all(client.clone());
    let Some(stored) = stored else { return create(&api, update).await };
    let set = async |update: Value| {
        let patch = Patch::Merge(json!({ "spec": { "desiredUpdate": update } }));
        let patched = api.patch(names::VERSION, &PatchParams::default(), &patch).await;
        patched.during(|| "set the ClusterVersion's target".to_owned())
    };
    // Only a change of the spec has a refused target looked at again at once.
    if stored.spec.desired_update.as_ref() == Some(&update)
        && stored.condition("ReleaseAccepted").is_some_and(|it| it.is_false())
    {
        set(Value::Null).await?;
    }
    Ok(set(json!(update)).await?)
}

async fn create(api: &Api<ClusterVersion>, update: Update) -> Result<ClusterVersion, RequestError> {
    let spec = ClusterVersionSpec {
        cluster_id: new_cluster_id(),
        desired_update: Some(update),
        ..ClusterVersionSpec::default()
    };
    match api.create(&PostParams::default(), &ClusterVersion::new(names::VERSION, spec)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Err(RequestError::Refused(
            "the cluster does not serve ClusterVersions; run `boatswain install` with `releases` among its `--components`"
                .to_owned(),
        )),
        created => Ok(created.during(|| "create the ClusterVersion".to_owned())?),
    }
}

/// A version-4 UUID.
fn new_cluster_id() -> String {
    let bits = |count: u32| rand::random::<u64>() >> (64 - count);
    format!("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", bits(32), bits(16), bits(12), 0x8000 | bits(14), bits(48))
}
