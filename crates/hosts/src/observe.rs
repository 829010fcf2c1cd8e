//! Gathers an observation. A settled Host is observed from the caches and its last probe; one that is
//! changing has its Node read afresh, because its next step may not be one to take on old news.

use std::{pin::pin, sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, HostIdentity, HostPhase, HostProfile, ObjectRef, Reason, names, text::error_chain,
};
use boatswain_nodes::pause::paused;
use boatswain_runtime::{ApiError, ApiResultExt};
use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Secret},
};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::{
    change::Change,
    context::Context,
    linux::{self, NodeSettings, Request},
    marks,
    plan::{NodeFacts, Observation, Rivals, Wanted, identify},
    probe::{Owner, Probe},
    profile::{self, Invalid},
    reconcile::Pass,
    route::{key_secrets, may_use, secret_ref},
    target::short_digest,
};

/// A Host whose kit takes longer than this to get lets others have its worker.
const SLOW_FETCH: Duration = Duration::from_secs(2);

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
        let contact = if deleted && recorded.is_none() {
            let message = "The machine was never changed, so it is not contacted.";
            Err(Blocker::new(Reason::Unreachable, ObjectRef::of(&self.host), message, ""))
        } else {
            self.contact(profile.as_deref().ok()).await
        };
        let identity = contact.as_ref().map_err(Blocker::clone).and_then(|probe| identify(&self.host, probe));
        let host_key = self.memory.host_key.clone();
        let mut rivals = Rivals::default();
        if let (Ok(identity), Ok(probe)) = (&identity, &contact) {
            rivals = self.context.rivals(&self.host.name_any(), identity, host_key.as_ref(), probe);
            if recorded.is_none() {
                self.read_node(&identity.node_name).await?;
            }
        }
        let wanted = match (&profile, &identity, &contact) {
            (Err(blocker), ..) | (_, Err(blocker), _) | (.., Err(blocker)) => Err(blocker.clone()),
            (Ok(_), ..) if deleted => {
                Err(Blocker::new(Reason::InvalidSpec, ObjectRef::of(&self.host), "The Host is deleted.", ""))
            }
            (Ok(profile), Ok(identity), Ok(probe)) => self.wanted(profile, identity, probe).await,
        };
        let profile = profile.ok();
        let halt = profile.as_ref().and_then(|profile| profile.status.as_ref()?.halted.clone());
        let pause = paused(&self.host).or_else(|| paused(profile.as_deref()?));
        let applied = contact.as_ref().ok().and_then(|probe| probe.ledger.revision.as_ref());
        let runs_profile = wanted.as_ref().is_ok_and(|wanted| applied == Some(&wanted.target.revision));
        let mut seen = Observation {
            now: Timestamp::now(),
            host: self.host.clone(),
            us: self.us.clone(),
            contact,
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
                .zip(profile)
                .and_then(|(node, profile)| marks::patch(node, &profile.spec, runs_profile)),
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
        if profile.is_none() && profile::is_dns_name(name) {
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

    /// The last probe if it is recent and nothing that bears on it has changed, or else a new one.
    async fn contact(&mut self, profile: Option<&HostProfile>) -> Result<Probe, Blocker> {
        self.extra_paths =
            profile.map(|profile| NodeSettings::extra_paths(&profile.spec)).unwrap_or_default();
        let inputs = self.probe_inputs();
        let current = self
            .memory
            .probe_due
            .as_ref()
            .is_some_and(|(due, seen)| Instant::now() < *due && *seen == inputs);
        match (&self.memory.silence, &self.memory.probe) {
            (Some(silence), _) if current => Err(silence.clone()),
            (None, Some(probe)) if current => Ok(probe.clone()),
            _ => self.command(&[]).await,
        }
    }

    fn probe_inputs(&self) -> String {
        let metadata = &self.host.metadata;
        // A Node that turns Ready during a join says nothing new about the machine; any other turn does.
        let joining = self.host.status.as_ref().is_none_or(|status| status.phase != Some(HostPhase::Joined));
        let troubled = self.node.as_deref().is_some_and(|node| !joining && !boatswain_nodes::is_ready(node));
        let node_uid = self.node.as_ref().and_then(|node| node.uid()).filter(|_| self.has_identity());
        let inputs = json!([
            metadata.generation,
            metadata.annotations,
            self.secret_versions,
            self.extra_paths,
            node_uid,
            troubled
        ]);
        short_digest(&inputs.to_string())
    }

    /// Makes `changes` and probes, in one SSH command.
    pub(crate) async fn command(&mut self, changes: &[Change]) -> Result<Probe, Blocker> {
        let bootstrap_kubeconfig = if changes.contains(&Change::GiveToken) {
            self.context.cluster()?.bootstrap_kubeconfig(&self.memory.token.bearer(), linux::CLUSTER_CA)
        } else {
            String::new()
        };
        let request = Request {
            changes,
            us: &self.us,
            previous: self.memory.probe.as_ref(),
            extra_paths: &self.extra_paths,
            bootstrap_kubeconfig: &bootstrap_kubeconfig,
        };
        let commands =
            self.context.runtime.metrics().counter("ssh_commands", "Commands run on hosts over SSH");
        let started = Instant::now();
        let outcome = self.machine.run(request, &self.context.turns, || _ = commands.inc()).await;
        tracing::debug!(changes = changes.len(), took = ?started.elapsed(), "ran an SSH command");
        self.probed = true;

        let (host_key, bastion_host_key) = self.machine.accepted_keys();
        let inputs = self.probe_inputs();
        let memory = &mut *self.memory;
        memory.host_key = host_key.or(memory.host_key.take());
        memory.bastion_host_key = bastion_host_key.or(memory.bastion_host_key.take());
        memory.silence = outcome.as_ref().err().cloned();
        memory.probe = outcome.as_ref().ok().cloned().or(memory.probe.take());
        // Spread out, so that hosts that joined together are not probed together for ever.
        let due = Instant::now() + self.context.probe_interval.mul_f64(rand::random_range(0.8..=1.0));
        // A change that failed leaves the machine in a state that only a new probe can tell.
        memory.probe_due = (outcome.is_ok() || changes.is_empty()).then_some((due, inputs));
        outcome
    }

    async fn wanted(
        &mut self,
        profile: &HostProfile,
        identity: &HostIdentity,
        probe: &Probe,
    ) -> Result<Wanted, Blocker> {
        let context = self.context;
        let cluster = context.cluster()?;
        let unavailable = |message: &str, remedy: &str| {
            Blocker::new(Reason::KitUnavailable, ObjectRef::of(profile), message, remedy)
        };
        let kit = &profile.spec.kit;
        let pull_secret = kit.pull_secret.as_ref().map(|name| {
            let secret = context.secrets.get(&format!("{}/{name}", names::NAMESPACE));
            secret
                .and_then(|secret| Some(secret.data.as_ref()?.get(".dockerconfigjson")?.0.clone()))
                .ok_or_else(|| {
                    let remedy = format!(
                        "Run `kubectl -n {} create secret docker-registry {name} …`.",
                        names::NAMESPACE
                    );
                    unavailable(
                        &format!("The pull secret {name} is missing, or has no .dockerconfigjson."),
                        &remedy,
                    )
                })
        });
        let pull_secret = pull_secret.transpose()?;
        let mut fetch = pin!(context.kits.fetch(kit, identity.os, identity.arch, pull_secret.as_deref()));
        let fetched = match timeout(SLOW_FETCH, &mut fetch).await {
            Ok(fetched) => fetched,
            Err(_) if context.runtime.dry_run() => fetch.await,
            Err(_) => {
                // The download goes on by itself, and this Host comes back for it.
                self.fetching = true;
                return Err(unavailable("The kit is still being fetched.", "Wait."));
            }
        };
        let files = fetched.map_err(|error| {
            unavailable(&format!("The kit is unavailable: {}", error_chain(&error)), &error.remedy())
        })?;
        let settings =
            NodeSettings { profile: &profile.spec, kit: &files, cluster: &cluster, identity, probe };
        Ok(Wanted {
            target: linux::render(&settings)
                .map_err(|invalid| invalid_profile(&profile.name_any(), &invalid))?,
            rollout: profile::rollout(profile, &cluster),
            registration_taints: marks::registration_taints(&profile.spec),
        })
    }
}

pub(crate) async fn owner(context: &Context, host: &boatswain_api::Host) -> Result<Owner, ApiError> {
    Ok(Owner { cluster: context.cluster_id().await?, host: host.uid().unwrap_or_default() })
}

fn invalid_profile(name: &str, invalid: &Invalid) -> Blocker {
    Blocker::new(
        Reason::InvalidSpec,
        ObjectRef::cluster("HostProfile", name),
        format!("In HostProfile {name}, spec.{} {}.", invalid.field, invalid.problem),
        format!("Correct it with `kubectl edit hostprofile {name}`."),
    )
}
