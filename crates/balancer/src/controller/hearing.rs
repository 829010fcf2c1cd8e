//! What the speakers report, less the last words of those that have died.

use std::{collections::BTreeMap, sync::Arc};

use boatswain_runtime::Next;

use super::{Context, STANDING};
use crate::{kinds::Node, published::SpeakerReport};

/// The keys for a change of a report, and of a Node.
pub(super) const REPORTS: &str = "reports";
pub(super) const NODES: &str = "nodes";

/// One speaker's start has every other report, and each round may look at every Service.
const PACE: std::time::Duration = std::time::Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Hearing {
    pub(super) nodes: Vec<Arc<Node>>,
    /// By Node.
    pub(super) live: BTreeMap<String, SpeakerReport>,
    /// The Ready Nodes whose speakers say that they serve, and are not among those.
    pub(super) unheard: Vec<String>,
}

/// `reports` has the latest last. A speaker is gone if a later report of another does not hear it, or its Node is down
/// and nobody says otherwise.
fn living(
    reports: Vec<SpeakerReport>,
    is_ready: impl Fn(&str) -> Option<bool>,
) -> BTreeMap<String, SpeakerReport> {
    let serving = Vec::from_iter(
        reports.into_iter().filter(|report| report.is_serving && is_ready(&report.node).is_some()),
    );
    let Some(latest) = serving.iter().rfind(|report| is_ready(&report.node) == Some(true)).cloned() else {
        return BTreeMap::new();
    };
    serving
        .into_iter()
        .filter(|it| it.node == latest.node || latest.hears.contains(&it.node))
        .map(|it| (it.node.clone(), it))
        .collect()
}

pub(super) async fn reconcile(context: &Context, key: &str) -> Next {
    hear(context, key);
    tokio::time::sleep(PACE).await;
    Next::OnChange
}

fn hear(context: &Context, key: &str) {
    let mut maps = context.maps.list();
    maps.sort_by_key(|map| {
        map.metadata.resource_version.as_deref().and_then(|number| number.parse::<u64>().ok())
    });
    let reports = Vec::from_iter(maps.iter().filter_map(|map| SpeakerReport::of(map)));
    let is_ready = |name: &str| Some(context.nodes.get(name)?.has("Ready"));
    let mut unheard = Vec::from_iter(
        reports
            .iter()
            .filter(|it| it.is_serving && is_ready(&it.node) == Some(true))
            .map(|it| it.node.clone()),
    );
    let mut state = context.state.lock();
    let live = living(reports, is_ready);
    unheard.retain(|node| !live.contains_key(node));
    let before = std::mem::replace(
        &mut state.hearing,
        Arc::new(Hearing { nodes: context.nodes.list(), live, unheard }),
    );
    let (old, new) = (&before.live, &state.hearing.live);
    let is_alike = |((one, its), (other, others)): ((&String, &SpeakerReport), (&String, &SpeakerReport))| {
        one == other && its.sessions == others.sessions && its.interfaces == others.interfaces
    };
    if key == NODES || old.len() != new.len() || !old.iter().zip(new).all(is_alike) {
        context.queue_oldest_first(state.book.services());
    } else {
        let moved = old
            .values()
            .zip(new.values())
            .flat_map(|(old, new)| old.answers.symmetric_difference(&new.answers));
        moved.for_each(|service| context.queue.add(service));
    }
    context.queue.add(STANDING);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_report_of_a_dead_speaker_does_not_count() {
        let report = |node: &str, hears: &str| SpeakerReport {
            node: node.into(),
            is_serving: true,
            hears: hears.chars().map(String::from).collect(),
            ..Default::default()
        };
        let live =
            |reports, down: &str| living(reports, |name| Some(name != down)).into_keys().collect::<String>();
        assert_eq!(live(vec![report("a", "bc"), report("b", "ac"), report("c", "b")], ""), "bc");
        assert_eq!(live(vec![report("a", "b"), report("b", "a")], "b"), "ab");
        assert_eq!(live(vec![report("a", "")], "a"), "");
    }
}
