//! Gathers an observation. A settled Host is observed from the caches and its last probe; one that is
//! changing has its Node read afresh, because its next step may not be one to take on old news.

use std::sync::Arc;

use boatswain_api::{Blocker, Flavour, HostPhase, HostProfile, ObjectRef, Os, Reason, dns};
use boatswain_nodes::pause::paused;
use boatswain_runtime::{ApiError, ApiResultExt};
use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Secret},
};
use kube::{Api, ResourceExt};

use crate::{
    context::Context,
    marks,
    plan::{NodeFacts, Observation, Rivals, identify},
    probe::Owner,
    profile,
    reconcile::Pass,
    route::{key_secrets, may_use, secret_ref},
    wanted::invalid_profile,
};

/// Those of the Host's key Secrets that exist, and that it may use.
pub(crate) async fn read_secrets(
    context: &Context,
    host: &boatswain_api::Host,
) -> Result<Vec<Arc<Secret>>, ApiError> {
    let mut secrets = Vec::new();
    for named in key_secrets(host).filter(|named| may_use(host, named)) {
        let reference = secret_ref(named);
        let namespace = reference.namespace.as_deref().unwrap_or_default();
        if let Some(cached) = context.secrets.get(&format!("{namespace}/{}", named.name)) {
            secrets.push(cached);
            continue;
        }
        let read = Api::<Secret>::namespaced(context.runtime.client(), namespace).get_opt(&named.name).await;
        secrets.extend(read.during(|| format!("read {reference}"))?.map(Arc::new));
    }
    Ok(secrets)
}

impl Pass<'_> {
    pub(crate) async fn observe(&mut self) -> Result<Observation, ApiError> {
        let deleted = self.host.metadata.deletion_timestamp.is_some();
        let recorded = self.host.status.as_ref().and_then(|status| status.identity.clone());
        let profile = self.read_profile().await?;
        if let Some(identity) = &recorded {
            self.read_node(&identity.node_name).await?;
        }
        let probe_due = self.memory.probe_due.clone();
        let mut contact = if deleted && (recorded.is_none() || self.host.is_for_machine()) {
            let message = "The machine needs no cleaning, so it is not contacted.";
            Err(Blocker::new(Reason::Unreachable, ObjectRef::of(&self.host), message, ""))
        } else {
            self.contact(profile.as_deref().ok()).await
        };
        let probed_os = contact.as_ref().ok().map(|probe| probe.os);
        let on_windows = recorded.as_ref().map(|identity| identity.os).or(probed_os) == Some(Os::Windows);
        // A probe of Windows takes seconds. A write to the Node as it was before would fail, and cost another.
        if let Some(identity) = recorded.as_ref().filter(|_| on_windows && self.memory.probe_due != probe_due)
        {
            self.read_node(&identity.node_name).await?;
        }
        let mut flavour = Flavour::Kubernetes;
        if on_windows && recorded.is_none() {
            match self.context.windows.flavour().await {
                Ok(found) => flavour = found,
                Err(blocker) => contact = Err(blocker),
            }
        }
        let identity =
            contact.as_ref().map_err(Blocker::clone).and_then(|probe| identify(&self.host, probe, flavour));
        if let (Ok(identity), None) = (&identity, &recorded) {
            self.read_node(&identity.node_name).await?;
            if contact.as_ref().is_ok_and(|probe| probe.windows.upstream) {
                contact = self.honour_upstream_pin().await.and(contact);
            }
        }
        let host_key = self.memory.host_key.clone();
        let mut rivals = Rivals::default();
        if let (Ok(identity), Ok(probe)) = (&identity, &contact) {
            rivals = self.context.rivals(&self.host.name_any(), identity, host_key.as_ref(), probe);
        }
        let upstream = if on_windows { self.context.windows.upstream_blocker().await } else { None };
        let wanted = match (&profile, &identity, &contact) {
            (Err(blocker), ..) | (_, Err(blocker), _) | (.., Err(blocker)) => Err(blocker.clone()),
            (Ok(_), ..) if deleted => {
                Err(Blocker::new(Reason::InvalidSpec, ObjectRef::of(&self.host), "The Host is deleted.", ""))
            }
            (Ok(profile), Ok(identity), Ok(probe)) => self.wanted(profile, identity, probe).await,
        };
        let profile = profile.ok();
        let halt = profile.as_ref().and_then(|profile| profile.status.as_ref()?.halted.clone());
        let pause = upstream.or_else(|| paused(&self.host)).or_else(|| paused(profile.as_deref()?));
        let applied = contact.as_ref().ok().and_then(|probe| probe.ledger.revision.as_ref());
        let runs_profile = wanted.as_ref().is_ok_and(|wanted| applied == Some(&wanted.target.revision));
        let marks =
            profile.zip(recorded.as_ref()).map(|(profile, identity)| self.marks(&profile, identity.os));
        let mut seen = Observation {
            now: Timestamp::now(),
            host: self.host.clone(),
            us: self.us.clone(),
            expected_back: self.memory.outage.expected_since().is_some()
                && contact.as_ref().is_err_and(|blocker| blocker.reason == Reason::Unreachable),
            contact,
            flavour,
            host_key,
            bastion_host_key: self.memory.bastion_host_key.clone(),
            halt: halt.filter(|halt| wanted.as_ref().is_ok_and(|wanted| wanted.rollout == halt.rollout)),
            wanted,
            paused: pause.or_else(|| paused(self.node.as_deref()?)),
            cluster_paused: self.context.budget.paused(),
            node: self.node.as_deref().map(NodeFacts::of),
            marks_patch: self
                .node
                .as_ref()
                .zip(marks)
                .and_then(|(node, marks)| marks::patch(node, &marks, runs_profile)),
            last_heartbeat: None,
            rivals,
            holds_budget: !self.released
                && self.context.budget.claims().iter().any(|claim| claim.uid == self.us.host),
            token_id: self.memory.token.id.clone(),
            switch_failure: self.memory.switch_failure.clone(),
        };
        if let Some(identity) =
            recorded.filter(|_| deleted && seen.our_node().is_some() && seen.our_machine().is_err())
        {
            let leases = Api::<Lease>::namespaced(self.context.runtime.client(), "kube-node-lease");
            let lease =
                leases.get_opt(&identity.node_name).await.during(|| "read the Node's Lease".to_owned())?;
            seen.last_heartbeat = lease.and_then(|lease| lease.spec?.renew_time).map(|time| time.0);
        }
        Ok(seen)
    }

    fn is_settled(&self) -> bool {
        self.host.metadata.deletion_timestamp.is_none()
            && self.host.status.as_ref().is_some_and(|status| status.phase == Some(HostPhase::Joined))
            && !self.acted
    }

    async fn read_node(&mut self, name: &str) -> Result<(), ApiError> {
        self.node = self.context.nodes.get(name).filter(|_| self.is_settled());
        if self.node.is_none() {
            let node = Api::<Node>::all(self.context.runtime.client()).get_opt(name).await;
            self.node = node.during(|| format!("read Node/{name}"))?.map(Arc::new);
        }
        Ok(())
    }

    async fn read_profile(&self) -> Result<Result<Arc<HostProfile>, Blocker>, ApiError> {
        let name = &self.host.spec.profile;
        let reference = ObjectRef::cluster("HostProfile", name);
        if let Some(malformed) = self.context.profiles.malformed(name) {
            let message = format!("{reference} does not parse: {}", malformed.error);
            return Ok(Err(Blocker::new(
                Reason::Malformed,
                reference,
                message,
                "Correct it with `kubectl edit`.",
            )));
        }
        let upgrading = self.host.status.as_ref().is_some_and(|status| status.upgrade.is_some());
        let cached = self.context.profiles.get(name).filter(|_| !upgrading && !self.acted);
        let mut profile = self.proposed_profile.clone().or(cached);
        if profile.is_none() && dns::is_subdomain(name) {
            let read = Api::<HostProfile>::all(self.context.runtime.client()).get_opt(name).await;
            profile = read.during(|| format!("read {reference}"))?.map(Arc::new);
        }
        let Some(profile) = profile else {
            let remedy = "Create it, as `boatswain host add` offers to, or correct spec.profile.";
            return Ok(Err(Blocker::new(
                Reason::ProfileMissing,
                reference.clone(),
                format!("{reference} does not exist."),
                remedy,
            )));
        };
        Ok(profile::validate(&profile.spec)
            .map_err(|invalid| invalid_profile(name, &invalid))
            .map(|()| profile))
    }
}

pub(crate) async fn owner(context: &Context, host: &boatswain_api::Host) -> Result<Owner, ApiError> {
    Ok(Owner { cluster: context.cluster_id().await?, host: host.uid().unwrap_or_default() })
}
