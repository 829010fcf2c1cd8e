//! Whether the cluster moves to the release that its spec names: signature, download, load, version, preconditions.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    releases::{ClusterVersion, HistoryEntry, Pin, names},
    text::{error_chain, one_line},
};
use boatswain_manifests::apply::{Kinds, Schemas};
use boatswain_registry::{Access, Folders, Source, SourceError};
use boatswain_runtime::ApiError;
use kube::Client;

use crate::{
    Fetched, Payload, capabilities,
    graph::is_cluster_id,
    preconditions::{Evidence, warning},
    selection::{Context, Role, Selected},
    settings::Settings,
    shelf::Shelf,
    trust::Trust,
};

const RETRIEVE: &str = "RetrievePayload";
const LOAD: &str = "LoadPayload";
const PRECONDITIONS: &str = "PreconditionChecks";
/// The rest are counted.
const FLAWS_TOLD: usize = 3;

/// A release to move to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) image: String,
    /// Empty for whichever the image has.
    pub(crate) version: String,
    pub(crate) force: bool,
}

/// Why a release is not accepted, or cannot be had.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refusal {
    /// The reason of `ReleaseAccepted`.
    pub(crate) step: &'static str,
    pub(crate) blocker: Box<Blocker>,
    /// Whether to try again a few times before saying so.
    pub(crate) is_passing: bool,
}

/// A release that is at hand.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(crate) payload: Payload,
    pub(crate) pin: Pin,
    /// Why its signatures do not verify, if they were checked and do not.
    pub(crate) unverified: Option<String>,
}

/// All that it takes to get a release.
#[derive(Clone)]
pub(crate) struct Fetcher {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
    pub(crate) folders: Folders,
    pub(crate) shelf: Option<Shelf>,
    /// Credentials to try before the cluster's.
    pub(crate) own: Access,
}

pub(crate) fn subject() -> ObjectRef {
    ObjectRef::cluster("ClusterVersion", names::VERSION)
}

fn refusal(step: &'static str, reason: Reason, message: String, remedy: &str) -> Refusal {
    Refusal { step, blocker: Box::new(Blocker::new(reason, subject(), message, remedy)), is_passing: false }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        let message = format!("The release cannot be checked: {}.", error_chain(&error));
        let remedy = "Check the API server, and that `boatswain install` was given the `releases` component.";
        Self { is_passing: !error.is_refusal(), ..refusal(RETRIEVE, Reason::ApiRefused, message, remedy) }
    }
}

/// What is wrong with the spec, if anything.
pub(crate) fn invalidity(version: &ClusterVersion) -> Option<String> {
    let update = version.spec.desired_update.as_ref();
    let problem = match update.map(|it| (it.architecture.as_str(), it.version.trim(), it.image.trim())) {
        _ if !is_cluster_id(&version.spec.cluster_id) => "spec.clusterID is not a version-4 UUID",
        Some((_, "", "")) => "spec.desiredUpdate has neither a version nor an image",
        None | Some(("", ..) | ("Multi", _, "")) => return capabilities::asked(&version.spec).err(),
        Some(_) => "spec.desiredUpdate.architecture is empty, or else Multi beside a version and no image",
    };
    Some(problem.to_owned())
}

/// The release that the spec names, unless that is the accepted one.
pub(crate) fn target(version: &ClusterVersion) -> Result<Option<Target>, Refusal> {
    let Some(update) = &version.spec.desired_update else { return Ok(None) };
    let (wanted, image, status) =
        (update.version.trim(), update.image.trim(), version.status.clone().unwrap_or_default());
    let is_it = |release: &boatswain_api::releases::Release| {
        (wanted.is_empty() || release.version == wanted)
            && (image.is_empty() || release.image == image)
            && (update.architecture.is_empty() || release.architecture == update.architecture)
    };
    if !status.history.is_empty() && is_it(&status.desired) {
        return Ok(None);
    }
    if !status.history.is_empty() && version.completed().is_none() && !update.force {
        let message =
            format!("The install of {} is not complete, so the new target waits.", status.desired.version);
        return Err(refusal(
            PRECONDITIONS,
            Reason::PreconditionFailed,
            message,
            "Wait, or force the new target.",
        ));
    }
    let listed = status
        .available_updates
        .iter()
        .flatten()
        .find(|release| is_it(release))
        .map(|release| release.image.as_str());
    let image = Some(image).filter(|image| !image.is_empty()).or(listed).ok_or_else(|| {
        let message = format!("{wanted} is not among the available updates, and no image is given.");
        refusal(
            RETRIEVE,
            Reason::PayloadUnavailable,
            message,
            "Give its image too, or set a channel that offers it.",
        )
    })?;
    Ok(Some(Target { image: image.to_owned(), version: wanted.to_owned(), force: update.force }))
}

impl Fetcher {
    /// Verifies and loads a new release. Nothing of an unverified one is downloaded unless it is forced.
    pub(crate) async fn candidate(
        &self,
        target: &Target,
        running: Option<(&Payload, &Context)>,
    ) -> Result<Loaded, Refusal> {
        let (client, source) = (&self.client, Source::parse(&target.image).map_err(unavailable)?);
        let (trust, access) =
            (Trust::gather(client, &self.settings.trust, running).await?, self.access(&source).await?);
        let unverified = trust.verify(client, &source, (&access, &self.folders)).await?.err();
        if let Some(why) = unverified.as_ref().filter(|_| !target.force) {
            return Err(not_verified(&target.image, why));
        }
        let fetched = crate::fetch(&source, &access, &self.folders).await.map_err(unavailable)?;
        Ok(Loaded { unverified, ..self.load(&target.image, &target.version, fetched)? })
    }

    /// Loads a release that was accepted before, by us or by a predecessor.
    pub(crate) async fn accepted(&self, entry: &HistoryEntry, pin: Option<&Pin>) -> Result<Loaded, Refusal> {
        let shelved = pin.zip(self.shelf.as_ref()).and_then(|(pin, shelf)| {
            Some(Fetched {
                files: tokio::task::block_in_place(|| shelf.get(&pin.content))?,
                digest: pin.digest.clone(),
            })
        });
        let fetched = match shelved {
            Some(shelved) => shelved,
            None => {
                let source = Source::parse(&entry.image)
                    .map_err(unavailable)?
                    .pinned(pin.and_then(|pin| pin.digest.as_ref()));
                // A waiting target would be accepted upon a refusal, and what this release brought then never pruned.
                crate::fetch(&source, &self.access(&source).await?, &self.folders).await.map_err(|error| {
                    let is_passing =
                        matches!(&error, SourceError::Registry(error) if error.fault.is_passing());
                    Refusal { is_passing, ..unavailable(error) }
                })?
            }
        };
        let loaded = self.load(&entry.image, &entry.version, fetched)?;
        if pin.is_some_and(|pin| pin.content != loaded.pin.content) {
            let message = format!("{} has changed since it was accepted.", entry.image);
            return Err(refusal(
                LOAD,
                Reason::PayloadInvalid,
                message,
                "Restore it, or apply its content as a new version.",
            ));
        }
        Ok(Loaded { pin: Pin { version: entry.version.clone(), ..loaded.pin }, ..loaded })
    }

    async fn access(&self, source: &Source) -> Result<Access, ApiError> {
        let Source::Image(_) = source else { return Ok(Access::default()) };
        let mut access = self.settings.access(&self.client).await?;
        access.docker_configs.splice(..0, self.own.docker_configs.iter().cloned());
        access.trusted.extend(&self.own.trusted);
        Ok(access)
    }

    fn load(
        &self,
        image: &str,
        version: &str,
        Fetched { files, digest }: Fetched,
    ) -> Result<Loaded, Refusal> {
        let payload = tokio::task::block_in_place(|| Payload::load(image, &files, &self.settings.profile))
            .map_err(|error| {
                let message = format!("The release cannot be loaded: {}.", error_chain(&error));
                refusal(LOAD, Reason::PayloadInvalid, message, "Correct that, and build the release again.")
            })?;
        if !version.is_empty() && payload.release.version != version {
            let message = format!("{image} holds {}, and not {version}.", payload.release.version);
            return Err(refusal(
                "VerifyPayloadVersion",
                Reason::PayloadInvalid,
                message,
                "Correct the version or the image.",
            ));
        }
        if let Some(Err(error)) = self
            .shelf
            .as_ref()
            .map(|shelf| tokio::task::block_in_place(|| shelf.put(&payload.content, &files)))
        {
            tracing::warn!("cannot keep a copy of the release, so a restart fetches it again: {error}");
        }
        let pin = Pin {
            image: image.to_owned(),
            version: payload.release.version.clone(),
            digest,
            content: payload.content.clone(),
        };
        Ok(Loaded { payload, pin, unverified: None })
    }

    /// Refuses, even if forced, a release that would stop halfway at a manifest that the API server cannot read.
    pub(crate) async fn check(&self, payload: &Payload, selected: &Selected) -> Result<(), Refusal> {
        if selected.steps.is_empty() && selected.notes.is_empty() {
            let message = format!(
                "No object of {} is for the profile {}.",
                payload.release.version, self.settings.profile
            );
            return Err(refusal(
                LOAD,
                Reason::PayloadInvalid,
                message,
                "Set `profile` in the ConfigMap release-settings.",
            ));
        }
        let (mut schemas, mut flaws) = (Schemas::new(Kinds::new(self.client.clone())), Vec::new());
        let applied =
            || selected.steps.iter().filter(|step| step.role == Role::Apply).map(|step| &step.manifest);
        applied().filter(|manifest| manifest.id.is_crd()).for_each(|crd| schemas.define(&crd.value()));
        // Such a release may teach the API server a field before it uses it.
        let brings_server = selected
            .steps
            .iter()
            .any(|step| step.role == Role::Gate && step.manifest.id.name == "kube-apiserver");
        for manifest in applied() {
            let found = schemas
                .check(manifest)
                .await?
                .into_iter()
                .filter(|flaw| !(flaw.is_unknown_field && brings_server));
            flaws.extend(found.map(|flaw| format!("{} ({}), {flaw}", manifest.origin, manifest.id)));
        }
        if flaws.is_empty() {
            return Ok(());
        }
        let more = flaws.split_off(flaws.len().min(FLAWS_TOLD)).len();
        let more = if more > 0 {
            format!(" There are {more} more; `boatswain release plan` lists them.")
        } else {
            String::new()
        };
        let remedy =
            "Correct that, and build the release again; or make the object unmanaged in spec.overrides.";
        Err(refusal(LOAD, Reason::ManifestInvalid, format!("{}.{more}", flaws.join(". ")), remedy))
    }
}

pub(crate) fn invalid(problem: &str) -> Refusal {
    let remedy = "Correct it with `kubectl edit clusterversion version`.";
    refusal(PRECONDITIONS, Reason::InvalidSpec, format!("{problem}, so no target is accepted."), remedy)
}

pub(crate) fn not_verified(image: &str, why: &str) -> Refusal {
    let remedy = "Name a signed image by its digest, and trust its key; or force the update, if you trust the release as it is.";
    refusal(RETRIEVE, Reason::PayloadUnverified, format!("{image} is not verified: {why}."), remedy)
}

fn unavailable(error: SourceError) -> Refusal {
    let remedy = match &error {
        SourceError::Name(_) => "Correct the image's name.",
        SourceError::OutsideRoot(_) => {
            "Give `boatswain run` a --local-root that holds it, or push the release to a registry."
        }
        SourceError::Unreadable(..) => "Put the release there, on the controller's machine.",
        SourceError::Registry(error) if error.fault.is_denied() => {
            "Put credentials for it in the Secret release-pull-secret, of type kubernetes.io/dockerconfigjson, in boatswain-system."
        }
        SourceError::Registry(_) => {
            "Check the image's name, and `mirrors` and `ca-bundle.crt` in the ConfigMap release-settings."
        }
    };
    refusal(
        RETRIEVE,
        Reason::PayloadUnavailable,
        format!("The release cannot be had: {}.", error_chain(&error)),
        remedy,
    )
}

/// The risks that accepting `loaded` takes, or the preconditions that refuse it.
pub(crate) fn judge(
    loaded: &Loaded,
    is_forced: bool,
    evidence: &Evidence<'_>,
) -> Result<Vec<String>, Refusal> {
    let (version, objections) =
        (&loaded.payload.release.version, evidence.objections(&loaded.payload.version));
    let told = objections.iter().map(|objection| format!("{}: {}", objection.reason, objection.message));
    if let Some(first) = objections.first().filter(|_| !is_forced) {
        let message = format!("The move to {version} is refused. {}", told.collect::<Vec<_>>().join(" "));
        return Err(refusal(PRECONDITIONS, Reason::PreconditionFailed, message, &first.remedy));
    }
    let waived = loaded.unverified.iter().map(|why| format!("it is not verified: {why}.")).chain(told);
    let risks = waived.map(|risk| format!("Forced, though {risk}")).chain(warning(evidence.version, version));
    Ok(risks.map(|risk| one_line(&risk, 1000)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{cluster_version, entry};

    fn image_for(update: Value, is_completed: bool) -> Result<Option<String>, &'static str> {
        let mut version =
            cluster_version(json!({ "desiredUpdate": update }), &[entry("1.0.0", is_completed)]);
        let offered = json!([{ "version": "1.0.1", "image": "offered" }, { "version": "1.0.0", "image": "multi", "architecture": "Multi" }]);
        version.status.as_mut().unwrap().available_updates = serde_json::from_value(offered).unwrap();
        target(&version).map(|target| target.map(|target| target.image)).map_err(|refusal| refusal.step)
    }

    #[test]
    fn a_target_is_what_differs_from_the_accepted_release() {
        for (update, image) in [
            (json!({ "version": "1.0.0", "image": "", "architecture": "", "force": false }), Ok(None)),
            (json!({ "image": " image-1.0.0\n" }), Ok(None)),
            (json!({ "image": "image-1.0.0", "version": "1.0.2" }), Ok(Some("image-1.0.0"))),
            (json!({ "version": "1.0.1" }), Ok(Some("offered"))),
            (json!({ "version": "1.0.0", "architecture": "Multi" }), Ok(Some("multi"))),
            (json!({ "version": "1.0.2" }), Err(RETRIEVE)),
        ] {
            assert_eq!(
                image_for(update.clone(), true),
                image.map(|image| image.map(str::to_owned)),
                "{update}"
            );
        }
    }

    #[test]
    fn only_force_turns_an_install_to_another_release() {
        assert_eq!(image_for(json!({ "image": "other" }), false), Err(PRECONDITIONS));
        assert_eq!(image_for(json!({ "image": "other", "force": true }), false), Ok(Some("other".into())));
    }
}
