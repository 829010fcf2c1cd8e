//! Brings one object to its step, unless it is someone else's.

use std::time::Duration;

use boatswain_api::{
    Blocker, ObjectRef, Reason, names,
    operators::{
        ClusterServiceVersion,
        names::{COPIED_LABEL, MANAGED_LABEL, MANAGER},
    },
    releases::names::APPLIER_LABEL,
};
use boatswain_manifests::{
    Manifest,
    apply::{Applier, Failure, Fit},
    json::{self, Lookup},
};
use boatswain_runtime::{ApiError, ApiResultExt, with_warnings};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{CSV, Held, Owner, definitions};
use crate::{
    context::Context,
    family::has_charge,
    layout::{Care, Stage, Step},
    naming::short,
};

/// What became of a step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Done {
    /// The object is as the step says.
    Applied,
    /// It is another operator's, which keeps it, or is there already and needs nothing.
    Shared,
    /// It is not made, or is left as someone else made it, for this cause.
    Skipped(String),
    /// It is not time to make it.
    Later,
    /// With the time after which trying again may well succeed, if there is one.
    Blocked(Blocker, Option<Duration>),
}

/// What writing brought to light.
#[derive(Default)]
pub(crate) struct Remarks {
    /// Each is an event's reason and message.
    pub(crate) warnings: Vec<(&'static str, String)>,
    /// What a dry run would do.
    pub(crate) proposals: Vec<String>,
}

pub(crate) struct Writer<'a> {
    context: &'a Context,
    owner: &'a Owner,
    /// The other versions of the same operator, whose objects may be taken.
    pub(crate) kin: Vec<Owner>,
    /// Those of them that are being deleted, and take along what is not taken from them.
    pub(crate) leaving: Vec<Owner>,
    /// The group's ServiceAccount, if it has one: its name, and an applier with its rights.
    pub(crate) account: Option<(String, Applier)>,
    pub(crate) remarks: Mutex<Remarks>,
}

const SOON: Option<Duration> = Some(Duration::ZERO);

impl<'a> Writer<'a> {
    pub(crate) fn new(context: &'a Context, owner: &'a Owner) -> Self {
        Self {
            context,
            owner,
            kin: Vec::new(),
            leaving: Vec::new(),
            account: None,
            remarks: Mutex::default(),
        }
    }

    pub(crate) fn owner(&self) -> &Owner {
        self.owner
    }

    pub(crate) async fn ensure(&self, step: &Step) -> Done {
        self.ensure_if(step, true).await
    }

    /// Unless `is_due`, nothing new comes to depend on the pods, and only what is this owner's already is kept up to date.
    pub(crate) async fn ensure_if(&self, step: &Step, is_due: bool) -> Done {
        let (Context { sight, runtime, .. }, id) = (self.context, &step.manifest.id);
        sight.follow(&step.manifest.api_version, &id.kind);
        if sight.is_verified(&step.manifest) {
            return Done::Applied;
        }
        let (manifest, live) = match self.prepare(step).await {
            Ok(prepared) => prepared,
            Err(done) => return done,
        };
        let holder = live.as_ref().and_then(Owner::named_by);
        let is_held_by =
            |kin: &[Owner]| holder.as_ref().is_some_and(|it| it == self.owner || kin.contains(it));
        let interim = match (is_due, &live) {
            (false, Some(live)) if id.is_crd() => definitions::interim(&manifest, live),
            (false, Some(live)) if id.kind == "Service" => with_ports_of(live, &manifest),
            (false, _) if step.stage == Stage::Serving && !is_held_by(&self.leaving) => return Done::Later,
            _ => None,
        };
        let (is_final, manifest) = (interim.is_none(), interim.unwrap_or(manifest));
        let verify = |live: &Value| {
            if is_final {
                sight.verify(&step.manifest, live)
            }
        };
        // A CRD that someone else has installed holds their data.
        let is_taken = id.is_crd()
            && !is_held_by(&self.kin)
            && live.as_ref().is_some_and(|it| !definitions::is_of_same_package(&manifest, it));
        let applier = self
            .account
            .as_ref()
            .filter(|_| step.is_asked_for || is_taken)
            .map_or(&self.context.applier, |(_, it)| it);
        let fit = live
            .as_ref()
            .filter(|it| !it.has("/metadata/deletionTimestamp"))
            .map(|it| applier.manager().fit(&manifest, it));
        match (fit, &live) {
            (Some(Fit::Current), Some(live)) => verify(live),
            (Some(Fit::Drifted), Some(live)) if !step.is_repaired() => verify(live),
            _ if runtime.dry_run() => self.remarks.lock().proposals.push(format!("apply {id}")),
            (Some(Fit::Drifted), Some(live)) if let Some(wait) = self.context.memories.count_repair(id) => {
                let rival = applier.manager().last_rival(live).unwrap_or_else(|| "Something".to_owned());
                let message =
                    format!("{rival} keeps changing {id} back, so boatswain repairs it only now and then.");
                let remedy = "Stop that writer. To change an operator's Deployment, use its Subscription's spec.config.";
                return Done::Blocked(
                    Blocker::new(Reason::DriftContested, id.reference(), message, remedy),
                    Some(wait),
                );
            }
            _ => {
                let is_new = live.is_none();
                let apply = async {
                    if is_new {
                        applier.apply_outdated(&manifest).await
                    } else {
                        applier.apply(&manifest).await
                    }
                };
                let (applied, warnings) = with_warnings(apply).await;
                if !warnings.is_empty() {
                    let count = if warnings.len() == 1 {
                        "1 warning".to_owned()
                    } else {
                        format!("{} warnings", warnings.len())
                    };
                    let message = format!(
                        "{count} while applying {id} of {}: {}",
                        self.owner.name,
                        warnings.join("; ")
                    );
                    self.remarks.lock().warnings.push(("AppliedWithWarnings", message));
                }
                match applied {
                    Ok(applied) => verify(&applied.live),
                    Err(failure) => return self.failed(step, &failure),
                }
            }
        }
        if is_final { Done::Applied } else { Done::Later }
    }

    /// The manifest to apply and the stored object, or else why there is nothing to apply. For a CRD, this writes nothing.
    pub(crate) async fn prepare(&self, step: &Step) -> Result<(Manifest, Option<Value>), Done> {
        let live =
            self.context.applier.read(&step.manifest).await.map_err(|failure| self.failed(step, &failure))?;
        if let Some(done) = live.as_ref().and_then(|live| self.yielded(step, live)) {
            if let Some(live) = live.filter(|_| done == Done::Shared) {
                self.hold_on_to(step, &live).await.map_err(|error| self.failed(step, &error.into()))?;
            }
            return Err(done);
        }
        let manifest = match (&step.care, &live) {
            (Care::Definition { is_brought: false, .. }, None) => {
                return Err(self.failed(step, &Failure::KindMissing));
            }
            (Care::Definition { is_brought, .. }, Some(live)) => {
                let manifest = definitions::fitted(&step.manifest, *is_brought, live);
                let warning = definitions::check(self.context, &manifest, live).await?;
                self.spare_sharers(&manifest, live)?;
                self.remarks.lock().warnings.extend(warning.map(|warning| ("CRDValidation", warning)));
                manifest
            }
            _ => step.manifest.clone(),
        };
        Ok((manifest, live))
    }

    /// Refuses to withdraw a version of a CRD that another running operator provides too.
    fn spare_sharers(&self, manifest: &Manifest, live: &Value) -> Result<(), Done> {
        let id = &manifest.id;
        for version in definitions::withdrawn(manifest, live) {
            let is_harmed = |csv: &ClusterServiceVersion| {
                let (owner, owned) =
                    (Owner::of(&ObjectRef::of(csv)), &csv.spec.customresourcedefinitions.owned);
                has_charge(csv)
                    && !csv.is_copy()
                    && owner != *self.owner
                    && !self.kin.contains(&owner)
                    && owned.iter().any(|api| api.name == id.name && api.version == version)
            };
            if let Some(other) = self.context.csvs.list().into_iter().find(|csv| is_harmed(csv)) {
                let other = ObjectRef::of(&*other);
                let message = format!("{id} would no longer serve {version}, which {other} provides too.");
                let remedy = "Upgrade or remove that operator first. It is checked again.";
                return Err(Done::Blocked(
                    Blocker::new(Reason::CrdChangeUnsafe, other, message, remedy),
                    None,
                ));
            }
        }
        Ok(())
    }

    /// Becomes a second owner of a neighbour's object, so that it does not go with the neighbour.
    async fn hold_on_to(&self, step: &Step, live: &Value) -> Result<(), ApiError> {
        let (Manifest { id, api_version, .. }, wanted) = (&step.manifest, step.manifest.value());
        let owners = "/metadata/ownerReferences";
        let is_missing =
            |ours: &&Value| !live.items(owners).iter().any(|held| held.get("uid") == ours.get("uid"));
        let Some(ours) =
            wanted.items(owners).first().filter(is_missing).filter(|_| !self.context.runtime.dry_run())
        else {
            return Ok(());
        };
        let Some(api) = self.api(api_version, &id.kind, &id.namespace).await? else { return Ok(()) };
        let metadata = json!({ "uid": live.text("/metadata/uid"), "ownerReferences": [ours] });
        let patch = Patch::Apply(json!({ "apiVersion": api_version, "kind": id.kind, "metadata": metadata }));
        let params = PatchParams::apply(&format!("{MANAGER}-{}", self.owner.name));
        api.patch(&id.name, &params, &patch).await.map(drop).during(|| format!("share {id}"))
    }

    /// Why `live` is not ours to write, if it is not.
    fn yielded(&self, step: &Step, live: &Value) -> Option<Done> {
        let (id, is_crd) = (&step.manifest.id, step.manifest.id.is_crd());
        let conflict = |whose: &str| {
            let remedy = format!(
                "Install the operator elsewhere, or, if nothing needs what has this name, remove it with `{}`.",
                id.kubectl("delete")
            );
            Done::Blocked(
                Blocker::new(
                    Reason::OwnerConflict,
                    id.reference(),
                    format!("{id} exists, and is {whose}."),
                    remedy,
                ),
                None,
            )
        };
        // To apply a bare name over an account that the Operator Lifecycle Manager made would strip it.
        if step.care == Care::Account
            && self.context.applier.manager().inherits(live)
            && live
                .items("/metadata/ownerReferences")
                .iter()
                .any(|it| it.get("uid") == step.manifest.value().pointer("/metadata/ownerReferences/0/uid"))
        {
            return Some(Done::Shared);
        }
        let Some(owner) = Owner::named_by(live) else {
            let is_upstreams =
                live.items("/metadata/ownerReferences").iter().any(|it| it.text("/kind") == CSV)
                    || live.label(MANAGED_LABEL) == Some("true")
                        && self.context.applier.manager().inherits(live);
            let is_spoken_for = live.label(names::MANAGED_BY_LABEL) == Some(names::PROGRAM)
                || live.label(APPLIER_LABEL).is_some_and(|it| it != self.context.applier.manager().name);
            let is_free = is_upstreams
                || is_crd
                || matches!(step.care, Care::Copy) && live.label(COPIED_LABEL).is_some();
            return match step.care {
                _ if is_free && !is_spoken_for => None,
                Care::Own if is_spoken_for => Some(conflict("part of a release, or of boatswain itself")),
                Care::Own => Some(conflict("not an operator's")),
                _ => Some(Done::Skipped(format!("{id} was there already, and is left as it is."))),
            };
        };
        let is_there = |csv: &std::sync::Arc<ClusterServiceVersion>| short(&csv.name_any()) == owner.name;
        let stranger = self.context.csvs_in(&owner.namespace).into_iter().find(is_there);
        let stranger =
            stranger.filter(|_| owner.kind == CSV && owner != *self.owner && !self.kin.contains(&owner))?;
        let theirs = stranger.spec.customresourcedefinitions.owned.iter().filter(|api| api.name == id.name);
        let theirs = Vec::from_iter(theirs.map(|api| api.version.clone()));
        if is_crd
            && self.account.is_none()
            && definitions::is_newer(&step.manifest, live)
            && definitions::serves(&step.manifest.value(), &theirs)
        {
            return None;
        }
        self.context.sight.share(&step.manifest, live, self.owner);
        let whose = format!("a part of {} in {}", stranger.name_any(), owner.namespace);
        Some(match &step.care {
            Care::Own => conflict(&whose),
            Care::Definition { versions, .. } if !definitions::serves(live, versions) => {
                let message = format!("{id} is {whose}, and does not serve {}.", versions.join(" and "));
                let remedy = "Bring both operators to versions that agree on this CRD.";
                Done::Blocked(Blocker::new(Reason::OwnerConflict, id.reference(), message, remedy), None)
            }
            _ => Done::Shared,
        })
    }

    fn failed(&self, step: &Step, failure: &Failure) -> Done {
        let (mut blocker, id) = (failure.blocker(&step.manifest), &step.manifest.id);
        match (failure, &self.account) {
            (Failure::KindMissing, _) if step.care == Care::Optional => {
                return Done::Skipped(format!("{id} is skipped until the cluster serves its kind."));
            }
            (Failure::KindMissing, _) => {
                blocker.remedy = format!(
                    "Install the CRD, or use a version of the operator that suits this Kubernetes: {} is not served.",
                    step.manifest.api_version
                )
            }
            (Failure::Invalid(_) | Failure::Immutable { holds: Some(_), .. }, _) => {
                blocker.remedy = "Correct the Subscription's spec.config if the field is from there, or else use another version of the operator.".to_owned();
            }
            (Failure::Api(error), Some((name, _)))
                if error.code() == Some(403)
                    && error.status().is_some_and(|it| it.message.contains(&format!(":{name}\""))) =>
            {
                blocker.remedy = format!(
                    "Grant that to the group's ServiceAccount {name}; `boatswain operator plan` lists what the operator asks for."
                );
            }
            _ => {}
        }
        Done::Blocked(blocker, SOON.filter(|_| failure.is_passing()))
    }

    /// Deletes that very object.
    pub(crate) async fn delete(&self, held: &Held) -> Result<(), ApiError> {
        if self.context.runtime.dry_run() {
            self.remarks.lock().proposals.push(format!("delete {}", held.id));
            return Ok(());
        }
        let Some(api) = self.api(&held.api_version, &held.id.kind, &held.id.namespace).await? else {
            return Ok(());
        };
        let preconditions = Some(Preconditions { uid: Some(held.uid.clone()), resource_version: None });
        match api.delete(&held.id.name, &DeleteParams { preconditions, ..DeleteParams::background() }).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            deleted => deleted.map(drop).during(|| format!("delete {}", held.id))?,
        }
        self.context.sight.deleted(held);
        Ok(())
    }

    /// A kind's objects in `namespace`, or in all if that is empty. Absent if the kind is not served.
    pub(crate) async fn api(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> Result<Option<Api<DynamicObject>>, ApiError> {
        let (found, client) =
            (self.context.applier.kinds().find(api_version, kind).await?, self.context.runtime.client());
        Ok(found.map(|kind| match namespace {
            "" => Api::all_with(client, &kind.resource),
            namespace => Api::namespaced_with(client, namespace, &kind.resource),
        }))
    }
}

/// A Service that still leads to the earlier pods as `live` does, if `manifest` would not.
fn with_ports_of(live: &Value, manifest: &Manifest) -> Option<Manifest> {
    let mut wanted = manifest.value();
    let (held, new) = (live.items("/spec/ports"), wanted.items("/spec/ports"));
    let are_alike = |a: &Value, b: &Value, fields: &[&str]| fields.iter().all(|it| a.get(it) == b.get(it));
    if held.iter().all(|old| new.iter().any(|new| are_alike(old, new, &["port", "targetPort"]))) {
        return None;
    }
    let added = new.iter().filter(|new| !held.iter().any(|old| are_alike(old, new, &["port"])));
    let ports = held.iter().chain(added).cloned().collect();
    json::put(&mut wanted, &["spec", "ports"], ports);
    Manifest::new(&manifest.origin, wanted).ok()
}
