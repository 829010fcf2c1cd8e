//! What subscribing to a package would install and grant. It writes nothing, and needs no controller.

mod grants;

use std::{fmt::Debug, sync::Arc};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    names::NAMESPACE,
    operators::{
        CatalogSource, ClusterServiceVersion as Csv, InstallPlan, OperatorGroup, Pick, PlanRecord,
        Subscription, WebhookKind, names::SETTINGS_CONFIG_MAP,
    },
    text::error_chain,
};
use boatswain_catalog::{Bundle, resolve::Trouble};
use boatswain_manifests::{apply::Failure, json::Lookup};
use boatswain_registry::{Access, Folders, cluster::config_map};
use boatswain_runtime::{ApiError, ApiResultExt, Guarded};
use jiff::{SignedDuration, Timestamp};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::{Serialize, de::DeserializeOwned};

pub use self::grants::Grant;
use crate::{
    Targets, bundles,
    catalogs::{self, Reach, Served},
    install::flaw_of,
    layout::{
        Inputs,
        certificates::{Keys, Terms},
        lay_out, servers,
    },
    settings::Settings,
    subscriptions::{Situation, Source, is_pick_of, pick, serves},
};

/// What would be installed, or why nothing would.
#[derive(Debug, Default, Serialize)]
pub struct Forecast {
    /// Dependencies come first. Empty if it is up to date.
    pub operators: Vec<PlannedOperator>,
    /// The InstallPlan that waits for approval to do this, if one does.
    pub plan: Option<String>,
    /// What would stop it.
    pub blockers: Vec<Blocker>,
    /// What is worth knowing besides.
    pub notes: Vec<String>,
}

/// One version of one operator.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedOperator {
    /// Its package.
    pub package: String,
    /// Its ClusterServiceVersion.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Its channel.
    pub channel: String,
    /// Its CatalogSource, as `namespace/name`.
    pub catalog: String,
    /// The ClusterServiceVersion that it replaces.
    pub replaces: Option<String>,
    /// Whether another needs it, and nothing subscribes to it yet.
    pub is_dependency: bool,
    /// The CRDs that it brings.
    pub crds: Vec<String>,
    /// Its webhooks and APIServices, each in a phrase.
    pub serves: Vec<String>,
    /// The images that it runs.
    pub images: Vec<String>,
    /// The rights that it is granted.
    pub grants: Vec<Grant>,
}

/// Why there is no forecast.
#[derive(Debug, thiserror::Error)]
pub enum ForecastError {
    /// The settings do not parse.
    #[error("{}", .0.message)]
    Settings(Box<Blocker>),
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// A role that a bundle brings cannot be looked up.
    #[error(transparent)]
    Role(#[from] Failure),
}

/// For `subscription`, as if it were stored. `targets` count where its namespace has no group. `own` is what the user adds
/// to the cluster's credentials.
pub async fn forecast(
    client: Client,
    subscription: Subscription,
    targets: Targets,
    own: Access,
) -> Result<Forecast, ForecastError> {
    let (namespace, name) = (subscription.namespace().unwrap_or_default(), subscription.name_any());
    let settings = Settings::of(config_map(&client, NAMESPACE, SETTINGS_CONFIG_MAP).await?.as_ref())
        .map_err(ForecastError::Settings)?;
    let (reach, mut forecast) =
        (Reach { client: client.clone(), settings, folders: Folders::Any, own }, Forecast::default());
    let mut subscriptions = list::<Subscription>(Api::namespaced(client.clone(), &namespace)).await?;
    subscriptions.retain(|other| other.name_any() != name);
    subscriptions.push(Arc::new(subscription.clone()));
    let mut csvs = list::<Csv>(Api::namespaced(client.clone(), &namespace)).await?;
    csvs.retain(|csv| !csv.is_copy());
    let group = list::<OperatorGroup>(Api::namespaced(client.clone(), &namespace)).await?.pop();
    let targets = group.map_or(targets, |group| match Targets::of_spec(&group.spec) {
        Ok(Ok(named)) => named,
        _ => Targets::Only(group.status.iter().flat_map(|status| status.namespaces.clone()).collect()),
    });
    let mut sources = Vec::new();
    for object in list::<CatalogSource>(Api::all(client.clone()))
        .await?
        .into_iter()
        .filter(|source| serves(source, &namespace))
    {
        let served = read(&reach, &object).await;
        forecast.notes.extend(served.as_ref().err().map(|it| {
            format!("The catalog {} cannot be read from here: {}.", object.name_any(), error_chain(it))
        }));
        sources.push(Source { object, served: served.ok(), is_awaited: false });
    }
    let situation = Situation::new(&namespace, subscriptions, csvs, sources);
    // What waits for approval is shown as it was stored, whatever its image has become since.
    let plans = list::<InstallPlan>(Api::namespaced(client.clone(), &namespace)).await?;
    let plans = plans.into_iter().filter(|plan| !plan.spec.approved);
    let waiting =
        Vec::from_iter(plans.filter_map(|plan| Some((plan.clone(), PlanRecord::of(&plan.metadata)?))));
    let is_blind = situation.sources.iter().any(|source| source.served.is_none());
    let is_its = |plan: &InstallPlan| plan.owner_references().iter().any(|owner| owner.name == name);
    if let Some((plan, record)) = waiting.iter().find(|(plan, _)| is_blind && is_its(plan)) {
        forecast.plan = Some(plan.name_any());
        for pick in &record.picks {
            match bundles::load(client.clone(), &namespace, &pick.bundle).await? {
                Some(bundle) => forecast.add(&client, pick, &bundle, (&situation, &targets)).await?,
                None => forecast.notes.push(format!("The stored bundle of {} has been deleted.", pick.csv)),
            }
        }
        return Ok(forecast);
    }
    forecast.blockers.extend(situation.obstacle(&subscription));
    let set = situation
        .resolve()
        .into_iter()
        .find(|set| set.wishes.contains_key(&name))
        .filter(|_| forecast.blockers.is_empty());
    let Some(set) = set else { return Ok(forecast) };
    match set.wishes.get(&name).cloned().flatten() {
        Some(Trouble::Failed(sentence) | Trouble::Held(sentence)) => {
            let remedy = "Add a catalog that has what is missing, or remove what is in the way.";
            forecast.blockers.push(Blocker::new(
                Reason::ResolutionFailed,
                ObjectRef::of(&subscription),
                sentence,
                remedy,
            ));
        }
        Some(Trouble::Later) => {
            forecast.notes.push("The next version waits until the installed one has come up.".to_owned())
        }
        None => {}
    }
    for (each, served) in
        set.moves.iter().filter_map(|each| Some((each, situation.served().nth(each.catalog)?)))
    {
        let planned = waiting.iter().find_map(|(plan, record)| {
            Some((plan, record.picks.iter().find(|it| is_pick_of(&situation, it, each))?))
        });
        let stored = match planned {
            Some((plan, pick)) => {
                forecast.plan = Some(plan.name_any());
                bundles::load(client.clone(), &namespace, &pick.bundle).await?
            }
            None => None,
        };
        match if let Some(stored) = stored { Ok(stored) } else { reach.bundle(served, &each.offer).await } {
            Ok(bundle) => {
                let pick = pick(&situation, each, &bundle, String::new());
                let deprecation = each.offer.deprecation.as_ref();
                forecast.notes.extend(deprecation.map(|why| format!("{} is deprecated: {why}", pick.csv)));
                forecast.add(&client, &pick, &bundle, (&situation, &targets)).await?;
            }
            Err(trouble) => forecast.blockers.push(bundles::unfetched(served, &each.offer, &trouble)),
        }
    }
    Ok(forecast)
}

async fn list<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug>(
    api: Api<Guarded<K>>,
) -> Result<Vec<Arc<K>>, ApiError> {
    let listed = api.list(&ListParams::default()).await.during(|| format!("list the {}s", K::kind(&())))?;
    Ok(listed.into_iter().filter_map(|object| object.0.ok()).map(Arc::new).collect())
}

async fn read(reach: &Reach, source: &Arc<CatalogSource>) -> Result<Arc<Served>, catalogs::Trouble> {
    let origin = reach.origin(source).await?;
    let edition = origin.edition().await?;
    Ok(Arc::new(Served { source: source.clone(), index: Arc::new(origin.index(&edition).await?), edition }))
}

impl Forecast {
    async fn add(
        &mut self,
        client: &Client,
        pick: &Pick,
        bundle: &Bundle,
        (situation, targets): (&Situation, &Targets),
    ) -> Result<(), Failure> {
        let (mut csv, namespace) = (bundle.csv.clone(), situation.namespace.as_str());
        csv.metadata.namespace = Some(namespace.to_owned());
        let (spec, name) = (&csv.spec, csv.name_any());
        if let Some((_, flaw)) = flaw_of(spec) {
            self.blockers.push(Blocker::new(
                Reason::BundleInvalid,
                ObjectRef::of(&csv),
                format!("{name} cannot be installed: {flaw}."),
                "Use another version.",
            ));
        } else if let Some(mode) =
            targets.modes(namespace).into_iter().find(|mode| !spec.modes().contains(mode))
        {
            let message = format!(
                "The namespace's OperatorGroup asks for {mode}, and {name} supports only {}.",
                spec.modes().join(" and ")
            );
            self.blockers.push(Blocker::new(
                Reason::OperatorGroupUnusable,
                ObjectRef::of(&csv),
                message,
                "Choose another namespace, or other targets.",
            ));
        }

        let mut inputs = Inputs::new(&csv, "", targets.clone());
        // A server is granted more, and is known by its keys.
        for deployment in servers(spec) {
            let terms = Terms {
                deployment,
                namespace,
                lifetime: SignedDuration::from_hours(1),
                request: "",
                now: Timestamp::now(),
            };
            inputs.keys.extend(Keys::renewed(None, &terms).ok().map(|keys| (deployment.clone(), keys)));
        }
        let steps = lay_out(&inputs, Some(bundle)).unwrap_or_else(|error| {
            let message = format!("{name} cannot be installed: {}.", error_chain(&error));
            self.blockers.push(Blocker::new(
                Reason::BundleInvalid,
                ObjectRef::of(&csv),
                message,
                "Use another version.",
            ));
            Vec::new()
        });
        let grants = grants::of(client, &steps, (namespace, &pick.package)).await?;
        let webhooks = spec.webhookdefinitions.iter().map(|webhook| match webhook.kind {
            WebhookKind::ValidatingAdmissionWebhook => {
                format!("validating webhook {}", webhook.generate_name)
            }
            WebhookKind::MutatingAdmissionWebhook => format!("mutating webhook {}", webhook.generate_name),
            WebhookKind::ConversionWebhook => format!("conversion of {}", webhook.conversion_crds.join(", ")),
        });
        let services = spec
            .apiservicedefinitions
            .owned
            .iter()
            .map(|api| format!("APIService {}.{}", api.version, api.group));
        let pods =
            Vec::from_iter(spec.install.spec.deployments.iter().map(|deployment| deployment.spec.value()));
        let containers = pods.iter().flat_map(|it| {
            it.items("/template/spec/initContainers").iter().chain(it.items("/template/spec/containers"))
        });
        self.operators.push(PlannedOperator {
            package: pick.package.clone(),
            version: pick.version.clone(),
            channel: pick.channel.clone(),
            catalog: format!("{}/{}", pick.catalog_namespace, pick.catalog),
            replaces: Some(pick.replaces.clone()).filter(|name| !name.is_empty()),
            is_dependency: situation.subscription(&pick.subscription).is_none(),
            crds: bundle
                .objects
                .iter()
                .filter(|object| object.id.is_crd())
                .map(|crd| crd.id.name.clone())
                .collect(),
            serves: webhooks.chain(services).collect(),
            images: std::collections::BTreeSet::from_iter(containers.map(|it| it.text("/image").to_owned()))
                .into_iter()
                .collect(),
            grants,
            name,
        });
        Ok(())
    }
}
