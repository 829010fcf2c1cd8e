//! Reports the VMs that bear a cluster's tags but have no Machine, and terminates those that a person names.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    sync::Arc,
};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{Machine, MachineSet, Stray, Strays, names},
    names::{MANAGED_BY_LABEL, NAMESPACE, PROGRAM},
};
use boatswain_cloud::{Cloud, CloudScope, News, Vm, instance_id};
use boatswain_nodes::some_of;
use boatswain_runtime::{ApiError, ApiResultExt, Cache, Next, Scope, Severity};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Node},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, PostParams},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    clouds::cloud_blocker,
    context::{Context, MACHINES_BY_INSTANCE, NODES_BY_INSTANCE},
};

/// The key for the list itself.
const LIST: &str = "list";
/// The key for closing idle connections. Any other is a MachineSet's.
const IDLE: &str = "idle";
/// An account is searched for this many times `gone_after` when its last Machine has left, which may leave a VM behind.
const LINGERING: u32 = 12;
/// Keeps the ConfigMap well under its limit. The others come to light as these are removed.
const LISTED: usize = 1000;

struct Reporter {
    context: Arc<Context>,
    sets: Cache<MachineSet>,
    stored: Cache<ConfigMap>,
    /// The accounts and regions that have been polled.
    polled: Arc<Mutex<BTreeSet<CloudScope>>>,
    /// Since when each VM has been without a Machine, by provider ID.
    suspects: Mutex<HashMap<String, Instant>>,
    /// Until then, what was listed for an account that has yet to answer stays.
    patience_ends: Instant,
}

pub(crate) async fn run(context: Arc<Context>) -> Infallible {
    let (runtime, queue) = (&context.runtime, context.runtime.queue("strays"));
    let reporter = Arc::new(Reporter {
        sets: runtime.cache(),
        stored: runtime.scoped_cache(Scope::Object(NAMESPACE, names::STRAYS_CONFIG_MAP)),
        polled: Arc::default(),
        suspects: Mutex::default(),
        patience_ends: Instant::now() + context.settings.gone_after,
        context: context.clone(),
    });
    reporter.stored.synced().await;
    let [on_poll, on_request, on_set] = std::array::from_fn(|_| queue.clone());
    let polled = reporter.polled.clone();
    context.inventory.subscribe(move |news| {
        if let News::Polled(scope) = news {
            polled.lock().insert(scope.clone());
            on_poll.add(LIST);
        }
    });
    let _subscriptions = [
        reporter.stored.subscribe(move |_, _, _| on_request.add(LIST)),
        reporter.sets.subscribe(move |key, old, new| {
            if old.map(|set| &set.spec.template) != new.map(|set| &set.spec.template) {
                on_set.add(key);
            }
        }),
    ];
    let reconcile = |key: String| {
        let reporter = reporter.clone();
        async move {
            match key.as_str() {
                LIST => reporter.report().await,
                IDLE => Ok(reporter.close_idle()),
                set => Ok(reporter.survey(set).await),
            }
        }
    };
    queue.add(IDLE);
    queue.work(4, reconcile).await
}

impl Reporter {
    fn close_idle(&self) -> Next {
        let Context { clouds, inventory, settings, .. } = &*self.context;
        clouds.close_idle(settings.gone_after * LINGERING, |scope| inventory.serves_machines(scope));
        Next::After(settings.gone_after)
    }

    /// Has a set's account listed even while it has no Machines.
    async fn survey(&self, key: &str) -> Next {
        let Some(set) = self.sets.get(key) else { return Next::OnChange };
        let (context, object, template) = (&self.context, ObjectRef::of(set.as_ref()), &set.spec.template);
        let Ok(spec) = context.clouds.spec(&object, &template.spec.provider_spec) else {
            return Next::OnChange;
        };
        let cluster = template.metadata.labels.get(names::CLUSTER_LABEL).map(String::as_str);
        if let Ok(needs) = spec.provider.needs(&spec.value)
            && context.upstream.blocker().is_none()
            && let Ok(cloud) = context.clouds.connect(&object, &spec, &needs).await
        {
            context.inventory.survey(&cloud, cluster);
        }
        // Its credentials may be replaced, and the connection with them.
        Next::After(context.settings.gone_after)
    }

    async fn report(&self) -> Result<Next, ApiError> {
        let context = &self.context;
        if context.upstream.blocker().is_some() || context.runtime.dry_run() {
            context.runtime.report_on_lease(&reference(), None);
            return Ok(Next::OnChange);
        }
        let stored = self.stored.get(&format!("{NAMESPACE}/{}", names::STRAYS_CONFIG_MAP));
        let before = stored.as_deref().map(Strays::read).unwrap_or_default();
        let (mut strays, clouds) = self.list(&before);
        let mut stored = stored.as_deref().cloned().unwrap_or_else(blank);
        let mut trouble = None;
        for stray in strays
            .vms
            .iter()
            .filter(|stray| before.to_remove.contains(&stray.provider_id) && stray.node.is_none())
        {
            let Some(cloud) = clouds.get(&stray.scope) else {
                strays.to_remove.insert(stray.provider_id.clone());
                continue;
            };
            if let Err(blocker) = self.remove(&stored, stray, cloud.as_ref()).await? {
                strays.to_remove.insert(stray.provider_id.clone());
                trouble = Some(blocker);
            }
        }
        context.runtime.report_on_lease(&reference(), trouble.or_else(|| idle_blocker(&strays.vms)));
        if strays != before {
            strays.write(&mut stored);
            let api = Api::<ConfigMap>::namespaced(context.runtime.client(), NAMESPACE);
            let written = match stored.resource_version() {
                Some(_) => api.replace(names::STRAYS_CONFIG_MAP, &PostParams::default(), &stored).await,
                None => api.create(&PostParams::default(), &stored).await,
            };
            written.during(|| format!("write {}", reference()))?;
        }
        Ok(self.patience_ends.checked_duration_since(Instant::now()).map_or(Next::OnChange, Next::After))
    }

    /// The strays of now, and a connection to each of their accounts.
    fn list(&self, before: &Strays) -> (Strays, BTreeMap<CloudScope, Arc<dyn Cloud>>) {
        let context = &self.context;
        let polled = self.polled.lock().clone();
        let mut vms: Vec<Stray> = before
            .vms
            .iter()
            .filter(|stray| !polled.contains(&stray.scope) && Instant::now() < self.patience_ends)
            .cloned()
            .collect();
        let (mut clouds, mut suspects) = (BTreeMap::new(), self.suspects.lock());
        let known = std::mem::take(&mut *suspects);
        for (scope, (cloud, unheld)) in
            polled.iter().filter_map(|scope| Some((scope, context.inventory.unheld(scope)?)))
        {
            clouds.insert(scope.clone(), cloud);
            let launching = if unheld.is_empty() { Vec::new() } else { without_vm(context.machines.list()) };
            let has_machine = |vm: &Vm| {
                !context.machines.lookup(&MACHINES_BY_INSTANCE, &vm.id()).is_empty()
                    || launching
                        .iter()
                        .any(|machine| may_own(machine, vm.machine_uid.as_deref(), vm.name.as_deref()))
            };
            for vm in unheld.iter().filter(|vm| !has_machine(vm)) {
                let since = known.get(&vm.provider_id).copied().unwrap_or_else(Instant::now);
                suspects.insert(vm.provider_id.clone(), since);
                // The cache of Machines may lag, so one poll is not enough.
                if since.elapsed() >= context.settings.inventory_interval
                    || before.vms.iter().any(|old| old.provider_id == vm.provider_id)
                {
                    vms.push(Stray {
                        scope: scope.clone(),
                        provider_id: vm.provider_id.clone(),
                        name: vm.name.clone(),
                        state: vm.state.word().to_owned(),
                        node: node_of(context, vm),
                    });
                }
            }
        }
        vms.sort();
        vms.truncate(LISTED);
        (Strays { vms, to_remove: BTreeSet::new() }, clouds)
    }

    async fn remove(
        &self,
        stored: &ConfigMap,
        stray: &Stray,
        cloud: &dyn Cloud,
    ) -> Result<Result<(), Blocker>, ApiError> {
        let (context, id) = (&self.context, instance_id(&stray.provider_id));
        if let Some(pause) = context.budget.paused() {
            return Ok(Err(pause));
        }
        // A Machine that names the VM may be too new for the cache, or may not parse.
        let machines = Api::<Machine>::all(context.runtime.client());
        let named = ListParams::default().fields(&format!("metadata.name={}", name_of(stray)));
        let live = machines.list(&named).await.during(|| "list Machines".to_owned())?;
        let claims_it = |machine: &Machine| machine.provider_id().is_none_or(|held| instance_id(held) == id);
        if live.iter().any(claims_it) || !context.runtime.may_act() {
            return Ok(Ok(()));
        }
        let terminated = cloud.terminate(&id).await.map_err(|error| cloud_blocker(&reference(), &error));
        Ok(terminated.map(|_| {
            let message = format!("Terminated the stray VM {}, as was asked.", stray.provider_id);
            context.runtime.event(stored.object_ref(&()), Severity::Normal, "StrayRemoved", &message);
        }))
    }
}

/// Many Nodes have no provider ID, or one that is not the cloud's, so an address counts too.
fn node_of(context: &Context, vm: &Vm) -> Option<String> {
    let shares_address = |node: &Arc<Node>| {
        let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
        addresses.any(|address| address.type_ == "InternalIP" && vm.addresses.contains(address))
    };
    let by_id = context.nodes.lookup(&NODES_BY_INSTANCE, &vm.id()).pop();
    by_id.or_else(|| context.nodes.list().into_iter().find(shares_address)).map(|node| node.name_any())
}

fn without_vm(mut machines: Vec<Arc<Machine>>) -> Vec<Arc<Machine>> {
    machines.retain(|machine| machine.provider_id().is_none());
    machines
}

fn may_own(machine: &Machine, uid: Option<&str>, name: Option<&str>) -> bool {
    uid.map_or(machine.metadata.name.as_deref() == name, |uid| machine.metadata.uid.as_deref() == Some(uid))
}

/// The VM's name tag, cut to what a Machine's name may hold.
fn name_of(stray: &Stray) -> String {
    stray
        .name
        .iter()
        .flat_map(|name| name.chars())
        .filter(|c| c.is_ascii_alphanumeric() || ".-".contains(*c))
        .collect()
}

/// A VM with a Node was made on purpose, as an installer makes the control plane, and is only listed.
fn idle_blocker(vms: &[Stray]) -> Option<Blocker> {
    let idle: Vec<&str> =
        vms.iter().filter(|vm| vm.node.is_none()).map(|vm| vm.provider_id.as_str()).collect();
    (!idle.is_empty()).then(|| {
        Blocker::new(
            Reason::StrayVm,
            reference(),
            format!("These VMs bear the cluster's tag, but have neither Machine nor Node: {}.", some_of(idle)),
            "Look at `boatswain machine strays`, and end those that nobody needs with `boatswain machine remove-stray`.",
        )
    })
}

fn reference() -> ObjectRef {
    ObjectRef::namespaced("ConfigMap", NAMESPACE, names::STRAYS_CONFIG_MAP)
}

fn blank() -> ConfigMap {
    let metadata = ObjectMeta {
        name: Some(names::STRAYS_CONFIG_MAP.to_owned()),
        namespace: Some(NAMESPACE.to_owned()),
        labels: Some([(MANAGED_BY_LABEL.to_owned(), PROGRAM.to_owned())].into()),
        ..ObjectMeta::default()
    };
    ConfigMap { metadata, ..ConfigMap::default() }
}
