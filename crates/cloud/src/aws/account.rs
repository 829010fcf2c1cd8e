//! One account in one region, as a [`Cloud`].

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    balancers::Balancers,
    client::Client,
    endpoint::Service,
    failure::{Failure, lacking},
    instance::{self, Instance},
    launch::Resolved,
    lookup::Lookups,
    query::{Parameters, Query},
    spec::{self, CLUSTER_TAG_PREFIX, NAME_TAG, Spec},
    xml::Element,
};
use crate::{Capacity, Cloud, CloudError, CloudScope, ErrorClass, Launch, Lookup, Owner, Vm, VmState};

/// The most that EC2 allows. A page is read as it arrives, so a large one saves calls and costs no memory.
const PAGE_SIZE: &str = "1000";
/// EC2's limit for one call.
const MAX_FILTER_VALUES: usize = 200;
/// How long the tags that a VM was given are trusted to be there.
const TAG_MEMORY: Duration = Duration::from_secs(600);

pub(super) struct Account {
    scope: CloudScope,
    client: Client,
    lookups: Lookups,
    balancers: Balancers,
    /// By instance ID: a digest of the tags that it was lately given, and when.
    tagged: Mutex<HashMap<String, (u64, Instant)>>,
    notices_failed: AtomicBool,
}

impl Account {
    pub(super) fn new(scope: CloudScope, client: Client) -> Self {
        let (lookups, balancers, tagged, notices_failed) = Default::default();
        Self { scope, client, lookups, balancers, tagged, notices_failed }
    }

    /// The VMs that match a filter, and that `wanted` agrees with. A filter, unlike a list of IDs, is not
    /// refused whole for one that EC2 does not know.
    async fn instances(
        &self,
        (filter, values): (&str, &[String]),
        wanted: &(dyn Fn(&Instance) -> bool + Sync),
    ) -> Result<Vec<Vm>, CloudError> {
        let queries = values.chunks(MAX_FILTER_VALUES).map(|values| listing().filter(filter, values));
        self.gather(queries.collect(), wanted).await
    }

    async fn gather(
        &self,
        queries: Vec<Query>,
        wanted: &(dyn Fn(&Instance) -> bool + Sync),
    ) -> Result<Vec<Vm>, CloudError> {
        let (mut found, mut unreadable) = (BTreeMap::new(), false);
        let mut take = |reservation: &Element| {
            for instance in reservation.all("instancesSet/item").into_iter().map(Instance::read) {
                unreadable |= instance.is_none();
                found.extend(
                    instance.filter(wanted).map(|found| (found.vm.id().into_owned(), (found.vm, found.vpc))),
                );
            }
        };
        for query in queries {
            self.client.each(query, "reservationSet", &mut take).await?;
        }
        if unreadable {
            return Err(lacking("DescribeInstances", "ID or no known state for an instance"));
        }
        let at_risk = found.values().any(|(vm, _)| vm.interruptible && vm.state == VmState::Running);
        let doomed = if at_risk { self.interruption_notices().await } else { HashSet::new() };
        let mut vms = Vec::with_capacity(found.len());
        for (id, (vm, vpc)) in found {
            vms.push(self.with_domains(Vm { doomed: doomed.contains(&id), ..vm }, vpc).await);
        }
        Ok(vms)
    }

    async fn with_domains(&self, mut vm: Vm, vpc: Option<String>) -> Vm {
        if let Some(vpc) = vpc {
            instance::add_domains(&mut vm, &self.lookups.domains(&self.client, &vpc).await);
        }
        vm
    }

    /// The spot instances that EC2 is about to take back. Policies written for OpenShift do not allow this
    /// call, so its failure hides no VM.
    async fn interruption_notices(&self) -> HashSet<String> {
        let query = Query::ec2("DescribeSpotInstanceRequests").filter("status-code", &["marked-for-*"]);
        let mut doomed = HashSet::new();
        let mut take = |request: &Element| {
            if request.text("status/code").is_some_and(|code| code.starts_with("marked-for-")) {
                doomed.extend(request.text("instanceId").map(String::from));
            }
        };
        let outcome =
            self.client.each(query.with("MaxResults", PAGE_SIZE), "spotInstanceRequestSet", &mut take).await;
        let failed_before = self.notices_failed.swap(outcome.is_err(), Ordering::Relaxed);
        if let (Err(failure), false) = (outcome, failed_before) {
            let error = CloudError::from(failure);
            tracing::warn!(scope = %self.scope, %error, "spot interruptions will come without notice");
        }
        doomed
    }

    /// Makes `calls` in turn. A failure that `tolerated` agrees with counts as nothing to do.
    async fn change(
        &self,
        calls: Vec<Query>,
        tolerated: fn(&Query, &Failure) -> bool,
    ) -> Result<(), CloudError> {
        let mut changed = false;
        for query in calls {
            let Err(mut failure) = self.client.call(&query).await else {
                changed = true;
                continue;
            };
            if failure.is_not_found() {
                self.balancers.forget();
            }
            if !tolerated(&query, &failure) {
                // Any other class would promise that nothing was done.
                failure.class = if changed { ErrorClass::Transient } else { failure.class };
                return Err(failure.into());
            }
        }
        Ok(())
    }

    fn note_tags(&self, id: &str, tags: &Parameters) {
        let mut tagged = self.tagged.lock();
        tagged.retain(|_, (_, when)| when.elapsed() < TAG_MEMORY);
        tagged.insert(id.to_owned(), (digest(tags), Instant::now()));
    }

    fn has_tags(&self, id: &str, tags: &Parameters) -> bool {
        self.tagged
            .lock()
            .get(id)
            .is_some_and(|(given, when)| *given == digest(tags) && when.elapsed() < TAG_MEMORY)
    }
}

#[async_trait]
impl Cloud for Account {
    fn scope(&self) -> &CloudScope {
        &self.scope
    }

    fn principal(&self) -> Option<&str> {
        self.client.session.arn()
    }

    async fn resolve(&self, spec: &Value, owner: &Owner) -> Result<Value, CloudError> {
        Ok(json!(Resolved::new(&self.client, &self.lookups, Spec::read(spec)?, owner).await?))
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Vm, CloudError> {
        let resolved = Resolved::stored(launch)?;
        let answer = match self.client.call(&resolved.query(launch)?).await {
            Ok(answer) => answer,
            // The token has made a VM: one with other user data, or one that is terminated by now.
            Err(failure) if failure.code.starts_with("Idempotent") => {
                let first = self.find(&Lookup::Token(launch.token)).await.unwrap_or_default().pop();
                return first.ok_or_else(|| failure.into());
            }
            Err(failure) => {
                if failure.is_not_found() || failure.code == "InvalidAMIID.Unavailable" {
                    self.lookups.forget();
                }
                return Err(failure.into());
            }
        };
        let instance = answer.all("instancesSet/item").pop().and_then(Instance::read);
        let Instance { vm, vpc, .. } = instance.ok_or_else(|| lacking("RunInstances", "instance"))?;
        self.note_tags(&vm.id(), &resolved.tags);
        Ok(self.with_domains(vm, vpc).await)
    }

    async fn find(&self, lookup: &Lookup<'_>) -> Result<Vec<Vm>, CloudError> {
        match *lookup {
            Lookup::Token(token) => self.instances(("client-token", &[token.to_owned()]), &|_| true).await,
            Lookup::Tags(owner) => {
                let is_theirs = |found: &Instance| {
                    found.vm.name.as_ref() == Some(&owner.name) && found.vm.clusters.contains(&owner.cluster)
                };
                self.instances((&format!("tag:{NAME_TAG}"), std::slice::from_ref(&owner.name)), &is_theirs)
                    .await
            }
        }
    }

    async fn list(&self, clusters: &[String]) -> Result<Vec<Vm>, CloudError> {
        let keys: Vec<_> = clusters.iter().map(|cluster| format!("{CLUSTER_TAG_PREFIX}{cluster}")).collect();
        self.instances(("tag-key", &keys), &|found| {
            found.vm.clusters.iter().any(|owner| clusters.contains(owner))
        })
        .await
    }

    async fn list_all(&self) -> Result<Vec<Vm>, CloudError> {
        self.gather(vec![listing()], &|_| true).await
    }

    async fn describe(&self, ids: &[String]) -> Result<Vec<Vm>, CloudError> {
        let ids: Vec<String> = ids.iter().filter(|id| is_instance_id(id)).cloned().collect();
        self.instances(("instance-id", &ids), &|_| true).await
    }

    async fn update(&self, spec: &Value, owner: &Owner, vm: &Vm) -> Result<(), CloudError> {
        let (tags, balancers) = spec::for_running_vm(spec, owner)?;
        let mut calls = self.balancers.registrations(&self.client, &balancers, vm).await?;
        if self.has_tags(&vm.id(), &tags) {
            return self.change(calls, |_, _| false).await;
        }
        self.tagged.lock().remove(&*vm.id());
        calls.push(Query::ec2("CreateTags").with("ResourceId.1", &*vm.id()).tags("Tag", &tags));
        self.change(calls, |_, _| false).await
    }

    async fn detach(&self, spec: &Value, id: &str, address: Option<&str>) -> Result<(), CloudError> {
        let calls =
            self.balancers.deregistrations(&self.client, &spec::named_balancers(spec), id, address).await?;
        self.change(calls, |query, failure| {
            // A classic balancer drops a terminated instance by itself, so OpenShift's policies do not allow this.
            let is_optional = query.service == Service::ClassicBalancers && failure.is_denial();
            is_optional
                || failure.is_not_found()
                || ["InvalidTarget", "InvalidInstance"].contains(&&*failure.code)
        })
        .await
    }

    async fn terminate(&self, id: &str) -> Result<Option<VmState>, CloudError> {
        if !is_instance_id(id) {
            return Ok(None);
        }
        let query = Query::ec2("TerminateInstances").with("InstanceId.1", id);
        let answer = match self.client.call(&query).await {
            Err(failure) if failure.code.starts_with("InvalidInstanceID.") => return Ok(None),
            answer => answer?,
        };
        let state = answer.text("instancesSet/item/currentState/name").and_then(instance::state);
        state.map(Some).ok_or_else(|| lacking(query.action, "state"))
    }

    async fn capacity(&self, spec: &Value) -> Result<Capacity, CloudError> {
        let spec = Spec::read(spec)?;
        let is_arm =
            spec.instance_type.is_none() && self.lookups.image(&self.client, &spec.image).await?.is_arm;
        self.lookups.capacity(&self.client, spec.instance_type(is_arm)).await
    }

    async fn node_labels(&self, vm: &Vm) -> Result<Vec<(&'static str, String)>, CloudError> {
        let id = self.lookups.zone_id(&self.client, &vm.zone).await?;
        Ok(id.map(|id| ("topology.k8s.aws/zone-id", id)).into_iter().collect())
    }
}

fn listing() -> Query {
    Query::ec2("DescribeInstances").with("MaxResults", PAGE_SIZE)
}

/// No instance has any other ID. In a filter, another could match all of them, or fail the call.
fn is_instance_id(id: &str) -> bool {
    let is_serial =
        |serial: &str| (1..=32).contains(&serial.len()) && serial.bytes().all(|b| b.is_ascii_alphanumeric());
    id.strip_prefix("i-").is_some_and(is_serial)
}

fn digest(tags: &Parameters) -> u64 {
    let mut hasher = DefaultHasher::new();
    tags.hash(&mut hasher);
    hasher.finish()
}
