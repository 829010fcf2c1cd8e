//! Removes an installation. Nodes stay joined, and what users made stays too.

use std::time::Duration;

use boatswain_api::{
    Host, ObjectRef, balancer,
    lease::holder,
    machines::{self, Machine},
    names,
    network::{self, HostSubnet},
    operators::ClusterServiceVersion,
    releases,
    text::one_line,
    windows,
};
use boatswain_runtime::{ApiError, ApiResultExt};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use tokio::time::{Instant, sleep};

use crate::{
    Change, InstallError, finalizers,
    kind::{Kind, NAME_LABEL, is_ours},
    objects,
};

/// A pod on a dead Node never goes. Once its permissions have, it can do no more harm.
const STOP_TIMEOUT: Duration = Duration::from_secs(45);
const STOP_POLL: Duration = Duration::from_millis(200);

/// How far an uninstall goes.
#[derive(Clone, Copy, Debug)]
pub struct Removal {
    /// Whether to delete the CRDs too, and what boatswain keeps in ConfigMaps.
    pub delete_crds: bool,
    /// Whether to let go of objects whose removal is under way.
    pub force: bool,
}

impl Removal {
    /// Removes the controller, its permissions and its finalizers. Says what became of each object.
    pub async fn apply(self, client: &Client) -> Result<Vec<Change>, InstallError> {
        self.refuse_if_harmful(client).await?;
        let mut changes = stop_controller(client).await?;
        for kind in Kind::RBAC.into_iter().chain([Kind::ServiceAccount]) {
            for stored in kind.installed(client).await? {
                // Without Hosts, whatever subjects that binding still has are no Nodes of ours.
                let change = if self.delete_crds && stored.name_any() == names::PROXIER_BINDING {
                    kind.delete(client, &stored).await
                } else {
                    kind.retire(client, &stored).await
                };
                changes.push(change?);
            }
        }
        changes.extend(finalizers::remove(client, self.force).await?);
        changes.extend(delete_exporter_objects(client).await?);
        if self.delete_crds {
            // Once more, now that the controller can no longer act on a Host that was added meanwhile.
            refuse_if_nodes_depend(client).await?;
        }
        changes.extend(self.delete_state(client).await?);
        changes.extend(cordons_left(client).await?);
        changes.extend(leader_left(client).await?);
        changes.extend(namespace_left(client).await?);
        Ok(changes)
    }

    async fn refuse_if_harmful(self, client: &Client) -> Result<(), InstallError> {
        let deployment = Kind::Deployment.reference(Some(names::NAMESPACE), names::PROGRAM);
        if Kind::Deployment.get(client, &deployment).await?.is_some_and(|stored| !is_ours(&stored)) {
            return Err(InstallError::RunByAnother(deployment));
        }
        if self.delete_crds {
            refuse_if_nodes_depend(client).await?;
        }
        match finalizers::first_leaving(client).await?.filter(|_| !self.force) {
            Some(leaving) => Err(InstallError::RemovalUnderWay(leaving)),
            None => Ok(()),
        }
    }

    async fn delete_state(self, client: &Client) -> Result<Vec<Change>, ApiError> {
        let crds = objects::crds(|_| true).map(|crd| (Kind::Crd, Kind::Crd.reference(None, &crd.name_any())));
        let records = [
            names::BUDGET_CONFIG_MAP,
            machines::names::STRAYS_CONFIG_MAP,
            network::names::CLAIMS_CONFIG_MAP,
            releases::names::RECORD_CONFIG_MAP,
            releases::names::INVENTORY_CONFIG_MAP,
        ]
        .map(|name| (Kind::ConfigMap, Kind::ConfigMap.reference(Some(names::NAMESPACE), name)));
        let mut changes = Vec::new();
        for (kind, object) in crds.chain(records) {
            let Some(stored) = kind.get(client, &object).await? else { continue };
            changes.push(match (is_ours(&stored), self.delete_crds) {
                (true, true) => kind.delete(client, &stored).await?,
                (true, false) => Change::left(object, "a later install goes on from what it holds"),
                (false, _) => Change::left(object, "someone else made it"),
            });
        }
        Ok(changes)
    }
}

/// The pods keep their permissions while they stop, so that the leader can hand its Lease back.
async fn stop_controller(client: &Client) -> Result<Vec<Change>, ApiError> {
    let mut changes = Vec::new();
    for kind in [Kind::Deployment, Kind::DisruptionBudget] {
        for stored in kind.installed(client).await? {
            changes.push(kind.delete(client, &stored).await?);
        }
    }
    let pods = Api::<Pod>::namespaced(client.clone(), names::NAMESPACE);
    let ours = ListParams::default().labels(&format!("{NAME_LABEL}={}", names::PROGRAM));
    let deadline = Instant::now() + STOP_TIMEOUT;
    while Instant::now() < deadline
        && !pods.list_metadata(&ours).await.during(|| "list boatswain's pods".to_owned())?.items.is_empty()
    {
        sleep(STOP_POLL).await;
    }
    Ok(changes)
}

/// Those that the controller wrote, which nothing would keep true from now on.
async fn delete_exporter_objects(client: &Client) -> Result<Vec<Change>, ApiError> {
    let mut changes = Vec::new();
    for namespace in boatswain_instances::NAMESPACES {
        for kind in [Kind::Endpoints, Kind::Service] {
            let object = kind.reference(Some(namespace), windows::EXPORTER);
            if let Some(stored) = kind.get(client, &object).await?.filter(is_ours) {
                changes.push(kind.delete(client, &stored).await?);
            }
        }
    }
    Ok(changes)
}

async fn refuse_if_nodes_depend(client: &Client) -> Result<(), InstallError> {
    let pools =
        ApiResource::from_gvk(&GroupVersionKind::gvk(balancer::names::GROUP, "v1beta1", "IPAddressPool"));
    let ours = Kind::Crd.installed(client).await?;
    for (kind, refusal) in [
        (ApiResource::erase::<Host>(&()), InstallError::HostsExist as fn(_) -> _),
        (ApiResource::erase::<Machine>(&()), InstallError::MachinesExist),
        (ApiResource::erase::<ClusterServiceVersion>(&()), InstallError::OperatorsExist),
        (pools, InstallError::PoolsExist),
        (ApiResource::erase::<HostSubnet>(&()), InstallError::SubnetsExist),
    ] {
        // Others' CRDs stay, and their objects with them. But one of ours may be among them, and hold what those need.
        if kind.group != names::GROUP
            && !ours.iter().any(|crd| crd.name_any().ends_with(&format!(".{}", kind.group)))
        {
            continue;
        }
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
        let listed = api.list_metadata(&ListParams::default().limit(1)).await;
        let listed = match listed.during(|| format!("list the {}s", kind.kind)) {
            Err(error) if error.code() == Some(404) => continue,
            listed => listed?,
        };
        if let Some(first) = listed.items.first() {
            return Err(refusal(ObjectRef {
                kind: kind.kind,
                namespace: first.namespace(),
                name: first.name_any(),
            }));
        }
    }
    Ok(())
}

/// Whether such a Node is fit for pods is for a person to say.
async fn cordons_left(client: &Client) -> Result<Vec<Change>, ApiError> {
    let cordoned = ListParams::default().fields("spec.unschedulable=true");
    let listed = Api::<Node>::all(client.clone()).list_metadata(&cordoned).await;
    let nodes = listed.during(|| "list the cordoned Nodes".to_owned())?.into_iter();
    let note = "boatswain was working on it; it stays cordoned until a later install, or `kubectl uncordon`";
    let ours = nodes.filter(|node| node.annotations().contains_key(names::CORDONED_ANNOTATION));
    Ok(ours.map(|node| Change::left(ObjectRef::of(&node), note)).collect())
}

/// A `boatswain run` outside the cluster, which may have an administrator's rights.
async fn leader_left(client: &Client) -> Result<Option<Change>, ApiError> {
    let lease = Api::<Lease>::namespaced(client.clone(), names::NAMESPACE).get_opt(names::PROGRAM).await;
    let spec = lease.during(|| "read the leader's Lease".to_owned())?.and_then(|lease| lease.spec);
    Ok(spec.as_ref().and_then(holder).map(|holder| {
        let note =
            format!("{} holds it; if that still runs, stop it and uninstall again", one_line(holder, 100));
        Change::left(ObjectRef::namespaced("Lease", names::NAMESPACE, names::PROGRAM), note)
    }))
}

/// Deleting the namespace would delete whatever users keep in it, so that is theirs to do.
async fn namespace_left(client: &Client) -> Result<Option<Change>, ApiError> {
    let namespace = Kind::Namespace.reference(None, names::NAMESPACE);
    let note =
        format!("it holds your key Secrets; `kubectl delete namespace {}` removes both", names::NAMESPACE);
    Ok(Kind::Namespace.get(client, &namespace).await?.map(|_| Change::left(namespace, note)))
}
