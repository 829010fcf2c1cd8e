//! One subscription in one region, as a [`Cloud`].

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    client::Client,
    companions, launch, listing,
    model::{Item, Machine},
    resource::{Group, Kind, Resource, is_name},
    sizes,
    spec::{self, Found, Spec, TOKEN_TAG},
};
use crate::{
    Capacity, Cloud, CloudError, CloudScope, ErrorClass, Launch, Lookup, Owner, Vm, VmState, memo::Memo,
};

pub(super) struct Subscription {
    scope: CloudScope,
    client: Client,
    /// The properties of subnets and load balancers, by resource ID.
    lookups: Memo<Arc<Value>>,
    sizes: Memo<Arc<HashMap<String, Capacity>>>,
}

impl Subscription {
    pub(super) fn new(scope: CloudScope, client: Client) -> Self {
        Self { scope, client, lookups: Memo::default(), sizes: Memo::default() }
    }

    /// The group that is `named`, or else the Secret's, or else the one that OpenShift's installer makes.
    fn group(&self, named: Option<&str>, owner: &Owner) -> Result<Group, CloudError> {
        let name = named.or(self.client.session.identity.group.as_deref());
        let name = name.map_or_else(|| format!("{}-rg", owner.cluster), str::to_owned);
        if !is_name(&name) {
            let message =
                "cannot use the credentials Secret: azure_resourcegroup is not a resource group's name";
            return Err(CloudError::new(ErrorClass::Credentials, message));
        }
        Ok(Group { subscription: self.scope.account.clone(), name })
    }

    /// Nothing for an ID that no VM of this subscription can have.
    fn vm(&self, id: &str) -> Option<Resource> {
        Resource::parse(Kind::Vm, id).filter(|vm| vm.group.subscription == self.scope.account)
    }

    async fn look_up(&self, resource: Resource) -> Result<Arc<Value>, CloudError> {
        let lookup = async {
            let item = self.client.get::<Item<Value>>(&resource).await?;
            let absent = || CloudError::new(ErrorClass::Capacity, format!("cannot find {resource}"));
            item.map(|item| Arc::new(item.properties)).ok_or_else(absent)
        };
        self.lookups.get(resource.id(), Box::pin(lookup)).await
    }
}

#[async_trait]
impl Cloud for Subscription {
    fn scope(&self) -> &CloudScope {
        &self.scope
    }

    fn principal(&self) -> Option<&str> {
        Some(&self.client.session.identity.client)
    }

    /// A role is often for one resource group.
    fn sees_all(&self) -> bool {
        false
    }

    async fn resolve(&self, spec: &Value, owner: &Owner) -> Result<Value, CloudError> {
        let spec = Spec::read(spec)?;
        spec.guest.check_name(&owner.name)?;
        let group = self.group(spec.group, owner)?;
        let subnet = spec.network.subnet(&group, owner);
        let mut found = Found { subnet: (subnet.id(), self.look_up(subnet).await?), balancers: Vec::new() };
        for balancer in spec.network.balancers(&group) {
            found.balancers.push((balancer.clone(), self.look_up(balancer).await?));
        }
        Ok(json!(spec.resolve((group, &self.scope.region), owner, &found)?))
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Vm, CloudError> {
        launch::launch(&self.client, launch).await
    }

    async fn find(&self, lookup: &Lookup<'_>) -> Result<Vec<Vm>, CloudError> {
        let is_sought = |item: &Item<Machine>| match *lookup {
            Lookup::Token(token) => item.tag(TOKEN_TAG) == Some(token),
            Lookup::Tags(owner) => {
                item.id.rsplit('/').next() == Some(&owner.name) && item.clusters().contains(&owner.cluster)
            }
        };
        listing::search(&self.client, &self.scope.region, &is_sought).await
    }

    async fn list(&self, clusters: &[String]) -> Result<Vec<Vm>, CloudError> {
        let is_owned = |item: &Item<Machine>| item.clusters().iter().any(|owner| clusters.contains(owner));
        listing::list(&self.client, &self.scope.region, &is_owned).await
    }

    async fn list_all(&self) -> Result<Vec<Vm>, CloudError> {
        listing::list(&self.client, &self.scope.region, &|_| true).await
    }

    async fn describe(&self, ids: &[String]) -> Result<Vec<Vm>, CloudError> {
        listing::describe(&self.client, ids.iter().filter_map(|id| self.vm(id)).collect()).await
    }

    async fn update(&self, spec: &Value, owner: &Owner, vm: &Vm) -> Result<(), CloudError> {
        let wanted = spec::tags_for_running_vm(spec, owner)?;
        let Some(resource) = self.vm(&vm.provider_id) else { return Ok(()) };
        let Some(item) = self.client.get::<Item<IgnoredAny>>(&resource).await? else { return Ok(()) };
        if wanted.iter().all(|(name, value)| item.tag(name) == Some(value)) {
            return Ok(());
        }
        // A patch replaces all tags.
        let mut tags = item.tags.unwrap_or_default();
        tags.retain(|held, _| !wanted.keys().any(|name| name.eq_ignore_ascii_case(held)));
        tags.extend(wanted.into_iter().map(|(name, value)| (name, Some(value))));
        let body = json!({ "tags": tags });
        Ok(self.client.complete(&self.client.call(Method::PATCH, &resource, Some(&body))).await?)
    }

    /// A load balancer holds the VM's interface, and lets go when that is deleted.
    async fn detach(&self, _spec: &Value, _id: &str, _address: Option<&str>) -> Result<(), CloudError> {
        Ok(())
    }

    async fn terminate(&self, id: &str) -> Result<Option<VmState>, CloudError> {
        let Some(resource) = self.vm(id) else { return Ok(None) };
        match self.client.send(&self.client.call(Method::DELETE, &resource, None)).await {
            Err(failure) if failure.is_absent() => Ok(None),
            answer => Ok((answer?.status != StatusCode::NO_CONTENT).then_some(VmState::ShuttingDown)),
        }
    }

    async fn sweep(&self, spec: &Value, owner: &Owner, id: Option<&str>) -> Result<(), CloudError> {
        let (group, is_public) = spec::for_sweep(spec);
        match id.map(|id| self.vm(id)) {
            Some(Some(vm)) => companions::sweep(&self.client, &vm, owner, is_public).await,
            Some(None) => Ok(()),
            None => {
                companions::undo(&self.client, &self.group(group, owner)?, (&owner.name, &owner.uid)).await?;
                companions::undo_elsewhere(&self.client, &owner.uid).await
            }
        }
    }

    async fn capacity(&self, spec: &Value) -> Result<Capacity, CloudError> {
        let (size, region) = (Spec::read(spec)?.size, &self.scope.region);
        let listing = async { sizes::list(&self.client, region).await.map(Arc::new) };
        let sizes = self.sizes.get(String::new(), Box::pin(listing)).await?;
        sizes.get(&size.to_lowercase()).cloned().ok_or_else(|| {
            CloudError::new(ErrorClass::Capacity, format!("cannot find the VM size {size} in {region}"))
        })
    }

    async fn node_labels(&self, vm: &Vm) -> Result<Vec<(&'static str, String)>, CloudError> {
        let zone = match vm.zone.as_str() {
            "" => vm.particulars.as_ref().and_then(|it| it.fault_domain).unwrap_or(0).to_string(),
            zone => format!("{}-{zone}", self.scope.region),
        };
        let keys = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
        Ok(keys.map(|key| (key, zone.clone())).into())
    }
}
