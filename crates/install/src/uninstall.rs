//! Removes an installation. Nodes stay joined, and what users made stays too.

use std::fmt::Debug;

use boatswain_api::{
    Host, ObjectRef, balancer,
    machines::{self, Machine},
    names,
    network::{self, HostSubnet},
    operators::ClusterServiceVersion,
    releases, windows,
};
use boatswain_runtime::{ApiError, ApiResultExt};
use kube::{
    Api, Client, CustomResourceExt, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde::de::DeserializeOwned;

use crate::{
    Change, InstallError,
    kind::{Kind, is_ours},
    objects,
};

/// Removes the controller and its permissions, and with `delete_crds` also the CRDs, the HostProfiles
/// and the disruption budget. Says what was deleted and what was left.
pub async fn uninstall(client: Client, delete_crds: bool) -> Result<Vec<Change>, InstallError> {
    if delete_crds {
        refuse_if_nodes_depend(&client).await?;
    }
    let mut changes = Vec::new();
    for kind in [Kind::Deployment].into_iter().chain(Kind::RBAC).chain([Kind::ServiceAccount]) {
        for stored in kind.installed(&client).await? {
            // Without Hosts, whatever subjects a binding still has are no Nodes of ours.
            let change = if delete_crds {
                kind.delete(&client, &stored).await
            } else {
                kind.retire(&client, &stored).await
            };
            changes.push(change?);
        }
    }
    changes.extend(delete_exporter_objects(&client).await?);
    if delete_crds {
        // Once more, now that the controller can no longer act on a Host that was added meanwhile.
        refuse_if_nodes_depend(&client).await?;
    }

    let crds = objects::crds(|_| true).map(|crd| (Kind::Crd, Kind::Crd.reference(None, &crd.name_any())));
    let budget = Kind::ConfigMap.reference(Some(names::NAMESPACE), names::BUDGET_CONFIG_MAP);
    let strays = Kind::ConfigMap.reference(Some(names::NAMESPACE), machines::names::STRAYS_CONFIG_MAP);
    let claims = Kind::ConfigMap.reference(Some(names::NAMESPACE), network::names::CLAIMS_CONFIG_MAP);
    let [record, inventory] = [releases::names::RECORD_CONFIG_MAP, releases::names::INVENTORY_CONFIG_MAP]
        .map(|name| Kind::ConfigMap.reference(Some(names::NAMESPACE), name));
    for (kind, object) in
        crds.chain([budget, strays, claims, record, inventory].map(|object| (Kind::ConfigMap, object)))
    {
        let Some(stored) = kind.get(&client, &object).await? else { continue };
        changes.push(match (is_ours(&stored), delete_crds) {
            (true, true) => kind.delete(&client, &stored).await?,
            (true, false) => Change::left(object, "a later install goes on from what it holds"),
            (false, _) => Change::left(object, "someone else made it"),
        });
    }
    changes.extend(namespace_left(&client).await?);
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
    if let Some(host) = any::<Host>(client).await? {
        return Err(InstallError::HostsExist(host));
    }
    // OpenShift's own CRD stays, and its Machines with it.
    let crd = Kind::Crd.get(client, &Kind::Crd.reference(None, Machine::crd_name())).await?;
    if crd.is_some_and(|crd| is_ours(&crd))
        && let Some(machine) = any::<Machine>(client).await?
    {
        return Err(InstallError::MachinesExist(machine));
    }
    let crd = Kind::Crd.get(client, &Kind::Crd.reference(None, ClusterServiceVersion::crd_name())).await?;
    if crd.is_some_and(|crd| is_ours(&crd))
        && let Some(csv) = any::<ClusterServiceVersion>(client).await?
    {
        return Err(InstallError::OperatorsExist(csv));
    }
    let pools =
        ApiResource::from_gvk(&GroupVersionKind::gvk(balancer::names::GROUP, "v1beta1", "IPAddressPool"));
    let crd = Kind::Crd
        .get(client, &Kind::Crd.reference(None, &format!("{}.{}", pools.plural, pools.group)))
        .await?;
    if crd.is_some_and(|crd| is_ours(&crd)) {
        let listed = Api::<DynamicObject>::all_with(client.clone(), &pools)
            .list(&ListParams::default().limit(1))
            .await;
        if let Some(pool) = listed.during(|| "list the IPAddressPools".to_owned())?.items.first() {
            return Err(InstallError::PoolsExist(ObjectRef {
                namespace: pool.namespace(),
                ..ObjectRef::cluster(&pools.kind, &pool.name_any())
            }));
        }
    }
    for crd in network::crds() {
        let crd = Kind::Crd.get(client, &Kind::Crd.reference(None, &crd.name_any())).await?;
        if crd.is_some_and(|crd| is_ours(&crd))
            && let Some(subnet) = any::<HostSubnet>(client).await?
        {
            return Err(InstallError::SubnetsExist(subnet));
        }
    }
    Ok(())
}

async fn any<K>(client: &Client) -> Result<Option<ObjectRef>, ApiError>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let listed = Api::<K>::all(client.clone()).list_metadata(&ListParams::default().limit(1)).await;
    match listed.during(|| format!("list the {}s", K::kind(&()))) {
        Err(error) if error.code() == Some(404) => Ok(None),
        listed => Ok(listed?.items.first().map(ObjectRef::of)),
    }
}

/// Deleting the namespace would delete whatever users keep in it, so that is theirs to do.
async fn namespace_left(client: &Client) -> Result<Option<Change>, ApiError> {
    let namespace = Kind::Namespace.reference(None, names::NAMESPACE);
    let note =
        format!("it holds your key Secrets; `kubectl delete namespace {}` removes both", names::NAMESPACE);
    Ok(Kind::Namespace.get(client, &namespace).await?.map(|_| Change::left(namespace, note)))
}
