//! Drain and the disruption budget, on a real control plane with simulated kubelets.
//!
//! The binary drains only hosts that it reaches over SSH, so these scenarios call the library, as the
//! controller's service account and through the fault proxy.

use std::time::Duration;

use boatswain_api::{Blocker, ObjectRef, Reason, names};
use boatswain_nodes::{Budget, Drain, Drainer, is_cordoned, is_ready};
use boatswain_runtime::{Election, Runtime, lead};
use boatswain_sandbox::{KubeletOptions, SimulatedKubelet};
use boatswain_testkit::eventually;
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Config, ResourceExt,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};

use crate::world::{World, holds};

/// Longer than any test, so that the caches hear nothing more.
const FROZEN: Duration = Duration::from_secs(3600);

struct Cluster {
    kubelets: Vec<SimulatedKubelet>,
    drainer: Drainer,
    budget: Budget,
    world: World,
}

impl Cluster {
    async fn with_nodes(nodes: &[&str]) -> Self {
        let world = World::simulated().await;
        let kubelets = nodes.iter().map(|name| KubeletOptions::named(*name));
        let kubelets = world.sandbox.simulate_kubelets(kubelets).await.unwrap();
        for kubelet in &kubelets {
            kubelet.ready().await.unwrap();
        }

        let token = world.kubectl(&["-n", names::NAMESPACE, "create", "token", names::PROGRAM]).await.ok();
        world.proxy.write_kubeconfig(world.path("library.kubeconfig"), token.trim());
        let kubeconfig = Kubeconfig::read_from(world.path("library.kubeconfig")).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        let runtime = Runtime::new(config, false).unwrap();
        let (drainer, budget) = (Drainer::new(&runtime), Budget::new(&runtime));
        let election = Election {
            identity: "library".to_owned(),
            lease_duration: Duration::from_secs(600),
            components: vec![],
        };
        let leader = runtime.clone();
        tokio::spawn(
            async move { lead(&leader, election, std::future::pending(), std::future::pending).await },
        );
        eventually("the Lease", async || holds(runtime.may_act(), "not leading")).await;
        tokio::join!(drainer.synced(), budget.synced());
        Self { kubelets, drainer, budget, world }
    }

    async fn node(&self, name: &str) -> Node {
        Api::all(self.world.client.clone()).get(name).await.unwrap()
    }

    async fn pods_on(&self, node: &str) -> Vec<Pod> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        Api::all(self.world.client.clone()).list(&on_node).await.unwrap().items
    }

    async fn pod_names_on(&self, node: &str) -> Vec<String> {
        self.pods_on(node).await.iter().map(ResourceExt::name_any).collect()
    }

    /// Runs a pod that is labelled `app` with its own name.
    async fn run_pod(&self, name: &str, node: &str) {
        let metadata = json!({ "name": name, "labels": { "app": name } });
        let spec = json!({ "nodeName": node, "containers": containers() });
        self.world
            .apply(json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec }))
            .await;
        self.world.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "pod", name]).await.ok();
    }

    async fn protect(&self, app: &str, budget: &str) {
        self.world
            .kubectl(&["create", "pdb", budget, "--min-available=1", &format!("--selector=app={app}")])
            .await
            .ok();
    }

    async fn pass(&self, node: &str) -> Drain {
        self.drainer.drain(&self.node(node).await).await.unwrap()
    }

    async fn drain(&self, node: &str) {
        eventually(&format!("{node} to be drained"), async || {
            let drain = self.pass(node).await;
            holds(drain == Drain::Done, drain)
        })
        .await;
    }

    /// Makes passes until the drain is blocked for `reason` alone.
    async fn blocked(&self, node: &str, reason: Reason) -> Blocker {
        eventually(&format!("{node} to be blocked by {reason}"), async || match self.pass(node).await {
            Drain::Waiting { blockers, .. } if blockers.len() == 1 && blockers[0].reason == reason => {
                Ok(blockers[0].clone())
            }
            other => Err(format!("{other:?}")),
        })
        .await
    }

    async fn claim(&self, node: &str) -> Option<Blocker> {
        self.budget.claim(&ObjectRef::cluster("Host", node), node, &self.node(node).await).await.unwrap()
    }

    async fn refusal(&self, node: &str) -> Option<Reason> {
        self.claim(node).await.map(|blocker| blocker.reason)
    }

    async fn set_limit(&self, limit: &str) {
        let metadata = json!({ "name": names::BUDGET_CONFIG_MAP, "namespace": names::NAMESPACE });
        let data = json!({ "limit": limit });
        self.world
            .apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data }))
            .await;
    }
}

fn containers() -> Value {
    json!([{ "name": "main", "image": "never.pulled.invalid/main" }])
}

#[tokio::test]
async fn a_pod_disruption_budget_is_named_and_delays_nothing_but_its_own_pod() {
    let cluster = Cluster::with_nodes(&["a", "b"]).await;
    for (pod, node) in [("db", "a"), ("web", "a"), ("cache", "b")] {
        cluster.run_pod(pod, node).await;
    }
    cluster.protect("db", "keep-db").await;

    let blocker = cluster.blocked("a", Reason::PodDisruptionBudget).await;
    assert_eq!(blocker.object, ObjectRef::namespaced("PodDisruptionBudget", "default", "keep-db"));
    assert!(blocker.message.contains("Pod/default/db"), "{blocker}");
    cluster.drain("b").await;
    eventually("only the protected pod to remain", async || {
        let pods = cluster.pod_names_on("a").await;
        holds(pods == ["db"], pods)
    })
    .await;
    assert_eq!(cluster.blocked("a", Reason::PodDisruptionBudget).await, blocker);

    cluster.protect("db", "keep-db-again").await;
    assert!(cluster.blocked("a", Reason::EvictionFailed).await.message.contains("more than one"));
    cluster.world.kubectl(&["delete", "pdb", "--all"]).await.ok();
    cluster.drain("a").await;
    assert_eq!(cluster.pods_on("a").await, []);
}

#[tokio::test]
async fn only_our_own_cordon_is_lifted() {
    let cluster = Cluster::with_nodes(&["ours", "theirs"]).await;
    // As a lagging cache would show them: before either cordon.
    let outdated = [cluster.node("ours").await, cluster.node("theirs").await];
    cluster.world.kubectl(&["cordon", "theirs"]).await.ok();
    for node in &outdated {
        assert_eq!(cluster.drainer.drain(node).await.unwrap(), Drain::Done);
    }
    assert!(cluster.world.boatswain(&["why", "node/ours"]).await.ok().contains("Cordoned by boatswain"));
    assert!(
        cluster.world.boatswain(&["why", "node/theirs"]).await.ok().contains("someone else, with kubectl")
    );

    for node in &outdated {
        cluster.drainer.uncordon(node).await.unwrap();
        cluster.drainer.uncordon(&cluster.node(&node.name_any()).await).await.unwrap();
    }
    let ours = cluster.node("ours").await;
    assert!(!is_cordoned(&ours) && !ours.annotations().contains_key(names::CORDONED_ANNOTATION));
    assert!(is_cordoned(&cluster.node("theirs").await));
    let written = cluster.world.proxy.writes().into_iter().filter(|write| write.status == Some(200));
    assert_eq!(written.map(|write| write.path).collect::<Vec<_>>(), ["/api/v1/nodes/ours"; 2]);
}

#[tokio::test]
async fn a_marker_that_outlives_our_cordon_is_dropped_and_lifts_no_later_one() {
    let cluster = Cluster::with_nodes(&["a"]).await;
    for cordoned_again in [false, true] {
        assert_eq!(cluster.drainer.drain(&cluster.node("a").await).await.unwrap(), Drain::Done);
        cluster.world.kubectl(&["uncordon", "a"]).await.ok();
        if cordoned_again {
            cluster.world.kubectl(&["cordon", "a"]).await.ok();
        }
        cluster.drainer.uncordon(&cluster.node("a").await).await.unwrap();
        let node = cluster.node("a").await;
        assert_eq!(is_cordoned(&node), cordoned_again);
        assert!(!node.annotations().contains_key(names::CORDONED_ANNOTATION));
    }
}

#[tokio::test]
async fn the_manuals_command_sets_the_limit_on_a_fresh_install_and_keeps_the_rest_later() {
    let world = World::simulated().await;
    let command =
        include_str!("../docs/nodes.md").split("```").find(|block| block.contains("limit")).unwrap();
    let set_limit = async || world.run("bash".as_ref(), &["-eo", "pipefail", "-c", command]).await.ok();
    let budget = ["-n", names::NAMESPACE, "configmap", names::BUDGET_CONFIG_MAP];
    set_limit().await;
    world
        .kubectl(&[&["patch"], &budget[..], &["-p", r#"{"data":{"limit":"1","claims":"kept"}}"#]].concat())
        .await
        .ok();
    set_limit().await;
    let stored = world.kubectl(&[&["get"], &budget[..], &["-o", "json"]].concat()).await.json();
    assert_eq!(stored["data"], json!({ "limit": "3", "claims": "kept" }));
}

#[tokio::test]
async fn a_pod_that_the_cache_has_missed_is_evicted_and_a_daemon_sets_pod_stays() {
    let cluster = Cluster::with_nodes(&["a"]).await;
    cluster.world.proxy.lag_watches(FROZEN);
    let labels = json!({ "app": "logs" });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": containers() } });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
    let metadata = json!({ "name": "logs" });
    cluster
        .world
        .apply(json!({ "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec }))
        .await;
    let daemons = eventually("the DaemonSet's pod", async || {
        Some(cluster.pod_names_on("a").await).filter(|pods| !pods.is_empty()).ok_or("none yet")
    })
    .await;
    cluster.run_pod("unseen", "a").await;

    cluster.drain("a").await;
    assert_eq!(cluster.pod_names_on("a").await, daemons);
}

#[tokio::test]
async fn a_successor_of_the_same_name_is_not_drained() {
    let cluster = Cluster::with_nodes(&["a"]).await;
    cluster.run_pod("web", "a").await;
    let mut predecessor = cluster.node("a").await;
    predecessor.metadata.uid = Some("an-earlier-node".to_owned());
    assert_eq!(cluster.drainer.drain(&predecessor).await.unwrap(), Drain::Done);
    assert_eq!(cluster.world.proxy.writes(), []);
}

#[tokio::test]
async fn control_plane_nodes_are_drained_one_at_a_time() {
    let cluster = Cluster::with_nodes(&["a", "b"]).await;
    cluster.world.kubectl(&["label", "node", "a", "node-role.kubernetes.io/control-plane="]).await.ok();
    cluster.world.kubectl(&["label", "node", "b", "node-role.kubernetes.io/master="]).await.ok();
    let nodes = [cluster.node("a").await, cluster.node("b").await];
    // One round may miss the instant at which both have looked and neither has cordoned.
    for _ in 0..10 {
        let passes = join_all(nodes.iter().map(|node| cluster.drainer.drain(node))).await;
        let (first, second) = match passes.as_slice() {
            [Ok(Drain::Done), Ok(Drain::Waiting { .. })] => ("a", "b"),
            [Ok(Drain::Waiting { .. }), Ok(Drain::Done)] => ("b", "a"),
            both => panic!("{both:?}"),
        };
        assert_eq!(cluster.blocked(second, Reason::ControlPlaneCordoned).await.object.name, first);
        assert!(!is_cordoned(&cluster.node(second).await));
        cluster.drainer.uncordon(&cluster.node(first).await).await.unwrap();
    }
}

#[tokio::test]
async fn a_dead_node_needs_no_budget_and_its_pods_are_not_awaited() {
    let mut cluster = Cluster::with_nodes(&["alive", "dead"]).await;
    cluster.run_pod("stranded", "dead").await;
    cluster.kubelets.pop();
    eventually("the Node to be unreachable", async || holds(!is_ready(&cluster.node("dead").await), "Ready"))
        .await;

    assert_eq!(cluster.claim("dead").await, None);
    assert_eq!(cluster.claim("alive").await, None);
    assert_eq!(cluster.claim("dead").await, None);
    cluster.drain("dead").await;
    assert_eq!(cluster.pods_on("dead").await[0].metadata.deletion_grace_period_seconds, Some(1));
}

#[tokio::test]
async fn concurrent_claims_never_exceed_the_limit_however_the_caches_lag() {
    let nodes = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let cluster = Cluster::with_nodes(&nodes).await;
    cluster.world.proxy.lag_watches(FROZEN);
    let race = async || -> Vec<&str> {
        let refusals = join_all(nodes.map(|node| cluster.refusal(node))).await;
        assert!(
            refusals.iter().flatten().all(|reason| *reason == Reason::DisruptionBudgetFull),
            "{refusals:?}"
        );
        nodes
            .into_iter()
            .zip(refusals)
            .filter(|(_, refusal)| refusal.is_none())
            .map(|(node, _)| node)
            .collect()
    };
    assert_eq!(race().await.len(), 1, "the default limit, while the ConfigMap has yet to be created");
    cluster.set_limit("3").await;
    let holders = race().await;
    assert_eq!(holders.len(), 3);

    let writes = cluster.world.proxy.writes().len();
    assert_eq!(race().await, holders);
    cluster.budget.release("a stranger").await.unwrap();
    assert_eq!(cluster.world.proxy.writes().len(), writes);

    let waiting = nodes.into_iter().find(|node| !holders.contains(node)).unwrap();
    let full = cluster.claim(waiting).await.unwrap();
    assert!(holders.iter().all(|holder| full.message.contains(&format!("Host/{holder}"))), "{full}");
    cluster.budget.release(holders[0]).await.unwrap();
    assert_eq!(cluster.claim(waiting).await, None);
}

#[tokio::test]
async fn a_pause_or_a_bad_limit_refuses_claims_at_once() {
    let cluster = Cluster::with_nodes(&["a", "b"]).await;
    cluster.world.proxy.lag_watches(FROZEN);
    let (world, before_the_pause) = (&cluster.world, cluster.node("a").await);

    world.boatswain(&["pause"]).await.ok();
    assert_eq!(cluster.refusal("a").await, Some(Reason::Paused));
    assert!(world.reasons("").await.contains(&"Paused".to_owned()));
    world.boatswain(&["resume"]).await.ok();
    assert_eq!(cluster.refusal("a").await, None);

    world.boatswain(&["pause", "node/a"]).await.ok();
    let refusal =
        cluster.budget.claim(&ObjectRef::cluster("Host", "a"), "a", &before_the_pause).await.unwrap();
    assert_eq!(refusal.unwrap().remedy, "Run `boatswain resume node/a`.");
    world.boatswain(&["resume", "node/a"]).await.ok();

    cluster.set_limit("plenty").await;
    assert_eq!((cluster.refusal("a").await, cluster.refusal("b").await), (None, Some(Reason::InvalidSpec)));
    assert_eq!(world.reasons("").await, ["InvalidSpec"]);
}

#[tokio::test]
async fn a_subscriber_hears_of_claims_and_of_nodes_that_widen_the_limit() {
    let cluster = Cluster::with_nodes(&["a", "b"]).await;
    cluster.set_limit("50%").await;
    let (sender, mut changes) = tokio::sync::watch::channel(0);
    let _subscription = cluster.budget.subscribe(move || sender.send_modify(|count| *count += 1));
    assert_eq!(cluster.claim("a").await, None);
    // One call for the ConfigMap as it was made, and one for the claim.
    eventually("the claim to be heard of", async || holds(*changes.borrow() >= 2, "fewer calls")).await;
    assert_eq!(cluster.budget.claims()[0].node, "a");
    assert_eq!(cluster.refusal("b").await, Some(Reason::DisruptionBudgetFull));

    changes.mark_unchanged();
    for name in ["c", "d"] {
        cluster
            .world
            .apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name } }))
            .await;
    }
    eventually("the wider limit to be heard of", async || holds(changes.has_changed().unwrap(), "no call"))
        .await;
    assert_eq!(cluster.claim("b").await, None);
}
