//! What a move to a release would do to a cluster, or why it would be refused. Nothing is written.

use std::sync::Arc;

use boatswain_api::{
    Blocker,
    names::{NAMESPACE, PROGRAM},
    releases::{ClusterOperator, ClusterVersion, ClusterVersionSpec, Release, Update, names},
    text::error_chain,
};
use boatswain_manifests::{
    ObjectId,
    apply::{Applier, Failure, Outcome, Removal, Schemas},
};
use boatswain_registry::{Access, Folders, cluster::config_map};
use boatswain_runtime::{ApiError, ApiResultExt, LeaderReport};
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, api::ListParams};
use serde::Serialize;

use crate::{
    acceptance::{self, Fetcher, Refusal, Target},
    adoption::{self, Running},
    change::{Intent, PlannedChange},
    preconditions::{ACKS, Evidence, GATES},
    prune::Leftovers,
    selection::{Role, Selected, Step},
    settings::{Settings, Surroundings, singleton},
    store::Store,
};

const AT_ONCE: usize = 8;
/// For the ClusterVersion that `apply` would create.
const ANY_CLUSTER_ID: &str = "00000000-0000-4000-8000-000000000000";

/// What a move would do.
#[derive(Debug, Serialize)]
pub struct Forecast {
    /// The version that runs now.
    pub from: Option<String>,
    /// The release.
    pub to: Release,
    /// Why it would not be accepted.
    pub refusals: Vec<Blocker>,
    /// What would be waived or warned of.
    pub risks: Vec<String>,
    /// In the order in which they would be made.
    pub changes: Vec<PlannedChange>,
    /// How many objects would stay as they are.
    pub unchanged: usize,
    /// What else is worth knowing.
    pub notes: Vec<String>,
}

/// Why nothing can be foretold.
#[derive(Debug, thiserror::Error)]
pub enum ForecastError {
    /// The release, or what the cluster says of releases, cannot be read.
    #[error("{} {}", .0.message, .0.remedy)]
    Unreadable(Box<Blocker>),
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl From<Refusal> for ForecastError {
    fn from(refusal: Refusal) -> Self {
        Self::Unreadable(refusal.blocker)
    }
}

impl Forecast {
    /// Whether the release would be refused, or would stop halfway.
    pub fn has_trouble(&self) -> bool {
        !self.refusals.is_empty() || self.changes.iter().any(|change| change.action == Intent::Refuse)
    }

    pub(crate) fn proposals(&self) -> Vec<String> {
        if self.refusals.is_empty() {
            return self
                .changes
                .iter()
                .map(|it| format!("{} {}", format!("{:?}", it.action).to_lowercase(), it.object))
                .collect();
        }
        self.refusals
            .iter()
            .map(|refusal| format!("refuse {}: {}", self.to.version, refusal.message))
            .collect()
    }
}

pub(crate) struct Asker {
    pub(crate) folders: Folders,
    pub(crate) own: Access,
    pub(crate) components: Vec<String>,
}

/// What a move to `image` would do. `own` is tried before the cluster's pull Secrets.
pub async fn forecast(
    client: Client,
    image: &str,
    force: bool,
    own: Access,
) -> Result<Forecast, ForecastError> {
    let lease = Api::<Lease>::namespaced(client.clone(), NAMESPACE)
        .get_opt(PROGRAM)
        .await
        .during(|| "read the leader's Lease".to_owned())?;
    let mut components =
        lease.as_ref().and_then(LeaderReport::on).map(|report| report.components).unwrap_or_default();
    components.push("releases".to_owned());
    forecast_as(client, image, force, Asker { folders: Folders::Any, own, components }).await
}

pub(crate) async fn forecast_as(
    client: Client,
    image: &str,
    force: bool,
    asker: Asker,
) -> Result<Forecast, ForecastError> {
    let version = Api::<ClusterVersion>::all(client.clone())
        .get_opt(names::VERSION)
        .await
        .during(|| "read the ClusterVersion".to_owned())?;
    let version = version.unwrap_or_else(|| {
        ClusterVersion::new(
            names::VERSION,
            ClusterVersionSpec { cluster_id: ANY_CLUSTER_ID.into(), ..Default::default() },
        )
    });
    let settings = config_map(&client, NAMESPACE, names::SETTINGS_CONFIG_MAP).await?;
    let settings = Settings::of(settings.as_ref()).map_err(ForecastError::Unreadable)?;
    let surroundings = Surroundings {
        feature_gate: singleton(&client, "FeatureGate").await?,
        proxy: singleton(&client, "Proxy").await?,
    };
    let surroundings = surroundings.checked().map_err(ForecastError::Unreadable)?;
    let context = settings.context(&version, &surroundings, &asker.components);
    let Store { mut record, mut inventory, .. } =
        Store::load(&client).await?.map_err(ForecastError::Unreadable)?;
    let applier = Applier::new(client.clone(), settings.manager());
    let fetcher =
        Fetcher { client: client.clone(), settings, folders: asker.folders, shelf: None, own: asker.own };

    let (history, mut running) = (version.history(), None);
    if let Some(head) = history.first() {
        running = Running::load(&fetcher, head, history, record.pin(head)).await.ok();
        if let Some(running) = running.as_ref().filter(|_| record.pin(head).is_none()) {
            running.adopt(&mut inventory, &context);
            record.pins.push(running.loaded.pin.clone());
        }
    }
    let target = Target { image: image.to_owned(), version: String::new(), force: true };
    let loaded =
        fetcher.candidate(&target, running.as_ref().map(|it| (&it.loaded.payload, &context))).await?;
    let (context, selected) = adoption::select_next(&loaded.payload, &context, &inventory);
    adoption::move_on(&mut inventory, &selected, history, &record);

    let to = loaded.payload.release.clone();
    let (mut refusals, mut risks) = (Vec::new(), Vec::new());
    if history.first().is_none_or(|head| (&head.image, &head.version) != (&to.image, &to.version)) {
        refusals.extend(
            loaded.unverified.iter().filter(|_| !force).map(|why| acceptance::not_verified(image, why)),
        );
        let mut asked = version.clone();
        asked.spec.desired_update =
            Some(Update { image: image.to_owned(), version: to.version.clone(), force, ..Update::default() });
        refusals.extend(
            acceptance::invalidity(&asked)
                .as_deref()
                .map(acceptance::invalid)
                .into_iter()
                .chain(acceptance::target(&asked).err()),
        );
        refusals.extend(fetcher.check(&loaded.payload, &selected).await.err());
        let operators = match Api::<ClusterOperator>::all(client.clone())
            .list(&ListParams::default())
            .await
            .during(|| "list the ClusterOperators".to_owned())
        {
            Err(error) if error.code() == Some(404) => Vec::new(),
            listed => listed?.items,
        };
        let (gates, acks) =
            (config_map(&client, GATES.0, GATES.1).await?, config_map(&client, ACKS.0, ACKS.1).await?);
        let [gates, acks] = [gates, acks].map(|map| map.and_then(|map| map.data).unwrap_or_default());
        let evidence = Evidence {
            version: &version,
            context: &context,
            operators: operators.iter().collect(),
            gates,
            acks,
            deleting: history
                .first()
                .and_then(|head| record.pass_of(head))
                .map_or(&[], |pass| &pass.deleting),
        };
        match acceptance::judge(&loaded, force, &evidence) {
            Ok(taken) if refusals.is_empty() => risks = taken,
            judged => refusals.extend(judged.err()),
        }
    }
    let mut changes = applied(&applier, &selected, version.completed().is_some()).await?;
    let unchanged = selected.steps.len() - changes.len();
    for (id, removal) in Leftovers::of(&inventory, &selected, &context).remove(&applier, true).await {
        let is_planned = |change: &PlannedChange| change.object == id.reference();
        changes.extend(match removal? {
            Removal::Needless => None,
            _ if changes.iter().any(|it| it.action == Intent::Delete && is_planned(it)) => None,
            Removal::Deleted => Some(PlannedChange::new(&id, Intent::Delete)),
            Removal::Held { what, is_emptying: true } => {
                Some(PlannedChange::new(&id, Intent::Delete).noting(&format!("Once it is empty: {what}.")))
            }
            Removal::Disowned(why) | Removal::Held { what: why, .. } => {
                Some(PlannedChange::new(&id, Intent::Leave).noting(&format!("Because {why}.")))
            }
        });
    }
    let notes = [adoption::ignorance(&inventory, &selected), selected.notes].concat();
    let refusals = refusals.into_iter().map(|refusal| *refusal.blocker).collect();
    Ok(Forecast {
        from: history.first().map(|head| head.version.clone()),
        to,
        refusals,
        risks,
        changes,
        unchanged,
        notes,
    })
}

async fn applied(
    applier: &Applier,
    selected: &Selected,
    is_update: bool,
) -> Result<Vec<PlannedChange>, ApiError> {
    let (mut schemas, mut provided) = (Schemas::new(applier.kinds().clone()), Vec::new());
    for Step { manifest, .. } in selected.kept() {
        if manifest.id.is_crd() {
            provided.extend(
                manifest
                    .served_kinds()
                    .iter()
                    .map(|(api_version, kind)| ObjectId::new(api_version, kind, "", "")),
            );
            schemas.define(&manifest.value());
        } else if manifest.id.is("", "Namespace") {
            provided.push(manifest.id.clone());
        }
    }
    let (provided, mut previews) = (Arc::new(provided), Vec::new());
    for step in &selected.steps {
        let flaws = if step.role == Role::Apply { schemas.check(&step.manifest).await? } else { Vec::new() };
        let flaws: Vec<String> =
            flaws.iter().map(|flaw| format!("{}, {flaw}.", step.manifest.origin)).collect();
        previews.push(preview(applier, step, flaws, provided.clone(), is_update).boxed());
    }
    Ok(stream::iter(previews).buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().collect())
}

/// `provided` are the namespaces and, without names, the kinds and API versions that the release itself brings.
async fn preview(
    applier: &Applier,
    step: &Step,
    flaws: Vec<String>,
    provided: Arc<Vec<ObjectId>>,
    is_update: bool,
) -> Option<PlannedChange> {
    let (manifest, id) = (&step.manifest, &step.manifest.id);
    let planned =
        |action| PlannedChange { file: Some(manifest.origin.clone()), ..PlannedChange::new(id, action) };
    if !flaws.is_empty() {
        return Some(planned(Intent::Refuse).noting(&flaws.join(" ")));
    }
    let brings_kind = provided.contains(&ObjectId::new(&manifest.api_version, &id.kind, "", ""));
    let failure = match step.role {
        Role::Apply => match applier.preview(manifest).await {
            Ok(preview) => {
                let action = match preview.outcome {
                    Outcome::Unchanged => return None,
                    Outcome::Created => Intent::Create,
                    Outcome::Changed => Intent::Change,
                    Outcome::Recreated => Intent::Recreate,
                };
                return Some(PlannedChange { differences: preview.differences, ..planned(action) });
            }
            Err(failure) => failure,
        },
        Role::Delete => {
            return applier
                .read(manifest)
                .await
                .ok()
                .flatten()
                .filter(|_| is_update)
                .map(|_| planned(Intent::Delete));
        }
        Role::CreateOnly | Role::Gate | Role::Announce => match applier.read(manifest).await {
            Ok(live) => return live.is_none().then(|| planned(Intent::Create)),
            Err(failure) => failure,
        },
    };
    Some(match failure {
        Failure::KindMissing if brings_kind => planned(Intent::Create),
        Failure::NamespaceMissing
            if provided.contains(&ObjectId::new("", "Namespace", "", &id.namespace)) =>
        {
            planned(Intent::Create)
        }
        Failure::KindMissing if step.is_optional => {
            planned(Intent::Skip).noting("Until the cluster serves its kind.")
        }
        Failure::Invalid(_) if brings_kind => planned(Intent::Change).noting(&format!(
            "Today's CRD refuses it, but the release brings its own: {}.",
            error_chain(&failure)
        )),
        failure => {
            let Blocker { message, remedy, .. } = failure.blocker(manifest);
            planned(Intent::Refuse).noting(&format!("{message} {remedy}"))
        }
    })
}
