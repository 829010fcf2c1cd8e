//! What the controllers share, and how each tells of an object's state.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    names::{BUDGET_CONFIG_MAP, NAMESPACE},
    operators::{
        CatalogSource, ClusterServiceVersion, InstallPlan, OperatorCondition, OperatorGroup, Report,
        Subscription,
        names::{MANAGER, REPORT_ANNOTATION},
    },
};
use boatswain_manifests::{
    apply::{Applier, Manager},
    live::Watcher,
};
use boatswain_nodes::pause::paused;
use boatswain_runtime::{
    ApiError, ApiResultExt, Cache, Cached, Fresh, Queue, Runtime, Scope, Severity, write_status,
};
use k8s_openapi::{NamespaceResourceScope, api::core::v1::ConfigMap};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    core::object::HasStatus,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    Options,
    bundles::Bundles,
    catalogs::{Shelf, listing::Listing},
    groups::Selections,
    install::Memories,
    objects::Sight,
    settings::Settings,
    subscriptions::Counted,
};

/// One of our namespaced kinds.
pub(crate) trait Owned: Cached + Resource<Scope = NamespaceResourceScope> + Serialize {}
impl<K: Cached + Resource<Scope = NamespaceResourceScope> + Serialize> Owned for K {}

#[derive(Clone)]
pub(crate) struct Queues {
    pub(crate) catalogs: Queue,
    pub(crate) listing: Queue,
    pub(crate) groups: Queue,
    /// Each key stands for a namespace's Subscriptions and InstallPlans.
    pub(crate) namespaces: Queue,
    pub(crate) csvs: Queue,
}

pub(crate) struct Context {
    pub(crate) runtime: Runtime,
    pub(crate) options: Options,
    pub(crate) settings: Settings,
    pub(crate) queues: Queues,
    pub(crate) sources: Fresh<CatalogSource>,
    pub(crate) subscriptions: Fresh<Subscription>,
    pub(crate) plans: Fresh<InstallPlan>,
    pub(crate) csvs: Fresh<ClusterServiceVersion>,
    pub(crate) groups: Fresh<OperatorGroup>,
    pub(crate) conditions: Fresh<OperatorCondition>,
    /// Bears the cluster-wide pause.
    pub(crate) budget: Cache<ConfigMap>,
    pub(crate) applier: Applier,
    pub(crate) watcher: Watcher,
    pub(crate) sight: Sight,
    pub(crate) selections: Selections,
    pub(crate) shelf: Shelf,
    pub(crate) listing: Listing,
    pub(crate) bundles: Bundles,
    pub(crate) memories: Memories,
    pub(crate) counted: Counted,
}

/// The Operator Lifecycle Manager's two programs wrote the same objects before us, and our own patches are ours too.
pub(crate) fn applier(client: Client) -> Applier {
    Applier::new(
        client,
        Manager { name: MANAGER.into(), predecessors: ["olm", "catalog", MANAGER].map(Into::into).into() },
    )
}

impl Context {
    pub(crate) fn new(runtime: &Runtime, options: &Options, settings: Settings) -> Self {
        let queues = Queues {
            catalogs: runtime.queue("catalogsources"),
            listing: runtime.queue("packagemanifests"),
            groups: runtime.queue("operatorgroups"),
            namespaces: runtime.queue("subscriptions"),
            csvs: runtime.queue("clusterserviceversions"),
        };
        let applier = applier(runtime.client());
        let watcher = Watcher::new(applier.kinds().clone());
        Self {
            sources: Fresh::new(runtime.cache()),
            subscriptions: Fresh::new(runtime.cache()),
            plans: Fresh::new(runtime.cache()),
            csvs: Fresh::new(runtime.cache()),
            groups: Fresh::new(runtime.cache()),
            conditions: Fresh::new(runtime.cache()),
            budget: runtime.scoped_cache(Scope::Object(NAMESPACE, BUDGET_CONFIG_MAP)),
            sight: Sight::new(&watcher, applier.manager(), &queues, runtime.cache()),
            selections: Selections::new(&watcher, &queues, runtime.cache()),
            shelf: Shelf::within(&options.cache_dir),
            listing: Listing::watch(&watcher, &queues.listing),
            bundles: Bundles::default(),
            memories: Memories::default(),
            counted: Counted::default(),
            runtime: runtime.clone(),
            options: options.clone(),
            settings,
            queues,
            applier,
            watcher,
        }
    }

    pub(crate) fn api<K: Owned>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.runtime.client(), namespace)
    }

    pub(crate) fn cluster_pause(&self) -> Option<Blocker> {
        paused(&*self.budget.list().pop()?)
    }

    /// The ClusterServiceVersions of a namespace, without copies.
    pub(crate) fn csvs_in(&self, namespace: &str) -> Vec<Arc<ClusterServiceVersion>> {
        self.csvs.within(namespace).into_iter().filter(|csv| !csv.is_copy()).collect()
    }

    /// Stores `report`, `more` annotations and `status`, as far as each is news. `object` becomes what is stored.
    pub(crate) async fn publish<K: Owned + HasStatus<Status: PartialEq>>(
        &self,
        (fresh, object): (&Fresh<K>, &mut Arc<K>),
        status: K::Status,
        report: &Report,
        more: Vec<(&str, Option<String>)>,
    ) -> Result<(), ApiError> {
        let subject = ObjectRef::of(&**object);
        self.runtime.report_quietly(&subject, &report.blockers);
        if self.runtime.dry_run() {
            return Ok(());
        }
        let api = self.api::<K>(&object.namespace().unwrap_or_default());
        let mut changed = serde_json::Map::new();
        for (key, value) in more.into_iter().chain([(REPORT_ANNOTATION, report.annotation())]) {
            changed.extend(
                (object.annotations().get(key) != value.as_ref()).then(|| (key.to_owned(), json!(value))),
            );
        }
        if !changed.is_empty() {
            let patch = json!({ "metadata": { "resourceVersion": object.resource_version(), "annotations": changed } });
            let stored = api.patch(&subject.name, &PatchParams::default(), &Patch::Merge(patch)).await;
            match stored.during(|| format!("annotate {subject}")) {
                Err(error) if error.code() == Some(404) => {
                    fresh.deleted(object);
                    return Ok(());
                }
                stored => *object = fresh.wrote(stored?),
            }
        }
        if object.status() != Some(&status) {
            let mut stored = K::clone(object);
            match write_status(&api, &mut stored, status).await {
                Err(error) if error.code() == Some(404) => fresh.deleted(object),
                written => *object = written.map(|()| fresh.wrote(stored))?,
            }
        }
        Ok(())
    }

    /// Sends a Warning for each blocker that `object` does not bear yet, unless it is a part of the routine.
    pub(crate) fn warn(&self, object: &impl Resource<DynamicType = ()>, report: &Report) {
        let known = Report::of(object.meta()).blockers;
        let routine =
            [Reason::ApprovalRequired, Reason::Paused, Reason::HandoverPending, Reason::CatalogPending];
        for blocker in
            report.blockers.iter().filter(|it| !known.contains(it) && !routine.contains(&it.reason))
        {
            let message = format!("{} {}", blocker.message, blocker.remedy);
            self.runtime.event(
                object.object_ref(&()),
                Severity::Warning,
                &blocker.reason.to_string(),
                &message,
            );
        }
    }
}

/// A refusal needs a person, while any other failure may pass.
pub(crate) fn reason_for(error: &ApiError) -> Reason {
    if error.is_refusal() { Reason::ApiRefused } else { Reason::ApplyFailed }
}
