//! Clears away what a change to the profiles leaves behind.

use std::sync::Arc;

use boatswain_api::{HostProfile, text::error_chain};
use boatswain_runtime::{ApiError, ApiResultExt, Next};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::context::Context;

/// Lifts halts that no longer bind, and frees the kits that no profile names.
pub(crate) async fn tidy_profiles(context: Arc<Context>) -> Result<Next, ApiError> {
    if context.runtime.dry_run() {
        return Ok(Next::OnChange);
    }
    let profiles = context.profiles.list();
    let artifacts = profiles.iter().flat_map(|profile| &profile.spec.kit.artifacts);
    if let Err(error) =
        context.kits.retain(&artifacts.map(|artifact| artifact.sha256.to_lowercase()).collect())
    {
        tracing::warn!("{}", error_chain(&error));
    }
    let api = Api::<HostProfile>::all(context.runtime.client());
    for profile in profiles {
        let Some(halt) = profile.status.as_ref().and_then(|status| status.halted.as_ref()) else { continue };
        if context.rollout(&profile).await.is_ok_and(|rollout| rollout != halt.rollout) {
            let name = profile.name_any();
            let patch = json!({ "metadata": { "resourceVersion": profile.resource_version() }, "status": { "halted": null } });
            let patched = api.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch)).await;
            patched.during(|| format!("lift the halt of HostProfile/{name}"))?;
        }
    }
    Ok(Next::OnChange)
}
