//! Sets and lifts cordons. Ours is marked by an annotation, written in the same guarded patch, so that
//! it is never confused with an administrator's.

use std::collections::{BTreeSet, HashSet};

use boatswain_api::{Blocker, ObjectRef, Reason, names};
use boatswain_runtime::{ApiError, ApiResultExt};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{is_control_plane, is_cordoned, is_cordoned_by_us, node::is_marked, wording::some_of};

/// Kubelets and controllers write to a Node too, but seldom several times in a row.
const PATCH_ATTEMPTS: u32 = 4;

pub(super) enum Cordon {
    /// The Node as it is now, cordoned.
    Holds(Box<Node>),
    NodeGone,
    Refused(Blocker),
}

pub(super) struct Cordons {
    nodes: Api<Node>,
    /// Makes two control-plane Nodes take turns to look and cordon.
    control_plane: tokio::sync::Mutex<()>,
    /// The Nodes that this process cordoned, which a lagging cache may not show yet.
    ours: Mutex<HashSet<String>>,
}

impl Cordons {
    pub(super) fn new(client: Client) -> Self {
        Self { nodes: Api::all(client), control_plane: tokio::sync::Mutex::default(), ours: Mutex::default() }
    }

    pub(super) async fn cordon(&self, node: &Node) -> Result<Cordon, ApiError> {
        retry_conflicts(|| self.try_cordon(node)).await
    }

    pub(super) async fn uncordon(&self, node: &Node) -> Result<(), ApiError> {
        if is_marked(node) || self.ours.lock().contains(&node.name_any()) {
            retry_conflicts(|| self.try_uncordon(node)).await?;
            self.ours.lock().remove(&node.name_any());
        }
        Ok(())
    }

    async fn try_cordon(&self, node: &Node) -> Result<Cordon, ApiError> {
        let Some(node) = self.live(node).await? else { return Ok(Cordon::NodeGone) };
        if is_cordoned(&node) {
            return Ok(Cordon::Holds(Box::new(node)));
        }
        let turn = if is_control_plane(&node) { Some(self.control_plane.lock().await) } else { None };
        if turn.is_some()
            && let Some(blocker) = other_cordoned(&node, &self.control_plane_nodes().await?)
        {
            return Ok(Cordon::Refused(blocker));
        }
        self.ours.lock().insert(node.name_any());
        Ok(Cordon::Holds(Box::new(self.set(&node, true).await?)))
    }

    async fn try_uncordon(&self, node: &Node) -> Result<(), ApiError> {
        match self.live(node).await?.filter(is_marked) {
            Some(node) => self.set(&node, false).await.map(drop),
            None => Ok(()),
        }
    }

    /// A successor of the same name is another Node.
    async fn live(&self, node: &Node) -> Result<Option<Node>, ApiError> {
        let live =
            self.nodes.get_opt(&node.name_any()).await.during(|| format!("read {}", ObjectRef::of(node)))?;
        Ok(live.filter(|live| live.uid() == node.uid()))
    }

    async fn control_plane_nodes(&self) -> Result<Vec<Node>, ApiError> {
        let mut nodes = Vec::new();
        for label in names::CONTROL_PLANE_LABELS {
            let listed = self.nodes.list(&ListParams::default().labels(label)).await;
            nodes.extend(listed.during(|| "list the control-plane Nodes".to_owned())?);
        }
        Ok(nodes)
    }

    async fn set(&self, node: &Node, cordoned: bool) -> Result<Node, ApiError> {
        let params = PatchParams { field_manager: Some(names::PROGRAM.to_owned()), ..PatchParams::default() };
        let patched = self.nodes.patch(&node.name_any(), &params, &Patch::Merge(patch(node, cordoned))).await;
        let verb = if cordoned { "cordon" } else { "uncordon" };
        patched.during(|| format!("{verb} {}", ObjectRef::of(node)))
    }
}

async fn retry_conflicts<T, F>(attempt: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    for _ in 1..PATCH_ATTEMPTS {
        match attempt().await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

fn patch(node: &Node, cordoned: bool) -> Value {
    let metadata = json!({
        "resourceVersion": node.resource_version(),
        "annotations": { names::CORDONED_ANNOTATION: cordoned.then_some("true") },
    });
    if cordoned || is_cordoned_by_us(node) {
        json!({ "metadata": metadata, "spec": { "unschedulable": cordoned.then_some(true) } })
    } else {
        // The marker is stale, and any cordon is someone else's.
        json!({ "metadata": metadata })
    }
}

fn other_cordoned(node: &Node, control_plane: &[Node]) -> Option<Blocker> {
    let others = control_plane.iter().filter(|other| is_cordoned(other) && other.uid() != node.uid());
    let others: BTreeSet<ObjectRef> = others.map(ObjectRef::of).collect();
    let first = others.first()?;
    Some(Blocker::new(
        Reason::ControlPlaneCordoned,
        first.clone(),
        format!("Control-plane Nodes are drained one at a time, and {} is cordoned.", some_of(&others)),
        format!("Wait for the work on it to end, or run `kubectl uncordon {}`.", first.name),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::node;

    #[test]
    fn only_a_cordon_that_came_with_the_marker_is_lifted() {
        for (manager, lifted) in [(names::PROGRAM, true), ("kubectl", false)] {
            let setter = json!({ "manager": manager, "fieldsV1": { "f:spec": { "f:unschedulable": {} } } });
            let marker = json!({ names::CORDONED_ANNOTATION: "true" });
            let metadata = json!({ "annotations": marker, "managedFields": [setter] });
            let node = json!({ "metadata": metadata, "spec": { "unschedulable": true } });
            let patch = patch(&serde_json::from_value(node).unwrap(), false);
            assert_eq!(patch.get("spec").is_some(), lifted, "{manager}");
        }
    }

    #[test]
    fn a_control_plane_node_waits_for_another_that_is_cordoned_but_not_for_itself() {
        let mut cordoned = node("b", "True");
        cordoned.spec.get_or_insert_default().unschedulable = Some(true);
        let control_plane = [node("a", "True"), cordoned];
        let blocker = other_cordoned(&node("a", "True"), &control_plane).unwrap();
        assert_eq!((blocker.reason, blocker.object.name.as_str()), (Reason::ControlPlaneCordoned, "b"));
        assert_eq!(other_cordoned(&node("b", "True"), &control_plane), None);
    }
}
