//! The annotations from which the cluster autoscaler learns what a set without Machines would offer.
//!
//! They have a queue of their own, so that a slow cloud delays no scaling.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use boatswain_api::{
    Blocker, ObjectRef,
    machines::{MachineSet, ProviderSpec, names},
};
use boatswain_cloud::Capacity;
use boatswain_runtime::{ApiError, Backoff, Next, key_of};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::Sets;
use crate::{
    clouds::{Spec, cloud_blocker},
    context::Context,
    upkeep::{LOOK_AGAIN, live},
};

const ARCH_LABEL: &str = "kubernetes.io/arch";
const RETRY: Backoff = Backoff { first: Duration::from_secs(5), cap: Duration::from_secs(300) };

/// What the cloud last said about a providerSpec.
#[derive(Clone)]
struct Answer {
    spec: ProviderSpec,
    outcome: Result<Capacity, Blocker>,
    failures: u32,
    retry_at: Instant,
}

/// The answers, by the set's key.
#[derive(Default)]
pub(super) struct Answers(Mutex<HashMap<String, Answer>>);

impl Answers {
    /// Why the annotations cannot be written. Only an autoscaled set waits for them.
    pub(super) fn blocker(&self, set: &MachineSet) -> Option<Blocker> {
        set.annotations().get(names::AUTOSCALER_MAX_ANNOTATION)?;
        let blocker = self.about(set)?.outcome.err()?;
        let message =
            format!("The autoscaler's hints for scaling from zero are not known. {}", blocker.message);
        Some(Blocker::new(blocker.reason, blocker.object, message, blocker.remedy))
    }

    fn about(&self, set: &MachineSet) -> Option<Answer> {
        let answers = self.0.lock();
        answers
            .get(&key_of(set))
            .filter(|answer| answer.spec == set.spec.template.spec.provider_spec)
            .cloned()
    }
}

pub(super) async fn reconcile(sets: Arc<Sets>, key: String) -> Result<Next, ApiError> {
    let context = &sets.context;
    let is_ours = |set: &Arc<MachineSet>| {
        context.upstream.blocker().is_none()
            && !set.belongs_to_cluster_api()
            && set.metadata.deletion_timestamp.is_none()
    };
    let found = sets.cache.get(&key).filter(is_ours).and_then(|set| {
        let spec = context.clouds.spec(&ObjectRef::of(set.as_ref()), &set.spec.template.spec.provider_spec);
        Some((spec.ok()?, set))
    });
    let Some((spec, set)) = found else {
        sets.capacity.0.lock().remove(&key);
        return Ok(Next::OnChange);
    };
    let answer = match sets.capacity.about(&set) {
        Some(known) if known.outcome.is_ok() || Instant::now() < known.retry_at => known,
        last => {
            let failures = last.map_or(0, |last| last.failures).saturating_add(1);
            let answer = Answer {
                spec: set.spec.template.spec.provider_spec.clone(),
                outcome: ask(context, &ObjectRef::of(set.as_ref()), &spec).await,
                failures,
                retry_at: Instant::now() + RETRY.after(failures),
            };
            sets.capacity.0.lock().insert(key.clone(), answer.clone());
            sets.queue.add(&key);
            answer
        }
    };
    let Ok(capacity) = answer.outcome else {
        return Ok(Next::After(answer.retry_at.saturating_duration_since(Instant::now())));
    };
    let changes = changes(set.annotations(), &capacity);
    if context.runtime.dry_run() {
        let subject = ObjectRef { kind: "MachineSet annotations".to_owned(), ..ObjectRef::of(set.as_ref()) };
        let lines = changes.iter().map(|(key, value)| format!("annotate it with {key}={value}"));
        context.runtime.propose(&subject, lines.collect());
    } else if !changes.is_empty()
        && !live::patch_metadata(context, set.as_ref(), "annotations", json!(changes)).await?
    {
        return Ok(Next::After(LOOK_AGAIN));
    }
    Ok(Next::OnChange)
}

async fn ask(context: &Context, set: &ObjectRef, spec: &Spec) -> Result<Capacity, Blocker> {
    let needs = spec.provider.needs(&spec.value).map_err(|error| cloud_blocker(set, &error))?;
    let cloud = context.clouds.connect(set, spec, &needs).await?;
    cloud.capacity(&spec.value).await.map_err(|error| cloud_blocker(set, &error))
}

/// The annotations that are missing or wrong.
fn changes(present: &BTreeMap<String, String>, capacity: &Capacity) -> BTreeMap<&'static str, String> {
    let arch = format!("{ARCH_LABEL}={}", capacity.arch);
    let listed = present.get(names::CAPACITY_LABELS_ANNOTATION).map_or("", String::as_str);
    let pairs = || listed.split(',').map(str::trim).filter(|pair| !pair.is_empty());
    let labels = if pairs().any(|pair| pair == arch) {
        listed.to_owned()
    } else {
        let others = pairs().filter(|pair| pair.split('=').next() != Some(ARCH_LABEL));
        others.chain([arch.as_str()]).collect::<Vec<_>>().join(",")
    };
    let wanted = [
        (names::CPU_ANNOTATION, capacity.cpus.to_string()),
        (names::MEMORY_ANNOTATION, capacity.memory_mib.to_string()),
        (names::GPU_ANNOTATION, capacity.gpus.to_string()),
        (names::CAPACITY_LABELS_ANNOTATION, labels),
    ];
    wanted.into_iter().filter(|(key, value)| present.get(*key) != Some(value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_joins_the_users_labels_and_a_second_pass_changes_nothing() {
        let capacity = Capacity { cpus: 2, memory_mib: 8192, gpus: 0, arch: "arm64".to_owned() };
        for (listed, merged) in [
            ("", "kubernetes.io/arch=arm64"),
            ("a=b, c=d,", "a=b,c=d,kubernetes.io/arch=arm64"),
            ("kubernetes.io/arch=amd64,a=b", "a=b,kubernetes.io/arch=arm64"),
            ("kubernetes.io/arch=arm64, a=b", "kubernetes.io/arch=arm64, a=b"),
        ] {
            let mut present =
                BTreeMap::from([(names::CAPACITY_LABELS_ANNOTATION.to_owned(), listed.to_owned())]);
            present
                .extend(changes(&present, &capacity).into_iter().map(|(key, value)| (key.to_owned(), value)));
            assert_eq!(present[names::CAPACITY_LABELS_ANNOTATION], merged);
            assert_eq!(present[names::MEMORY_ANNOTATION], "8192");
            assert_eq!(changes(&present, &capacity), BTreeMap::new());
        }
    }
}
