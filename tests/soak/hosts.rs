//! The soak's two real hosts. One stays and is upgraded; the other joins and leaves by turns.

use boatswain_api::Host;
use boatswain_sandbox::SandboxHost;
use boatswain_testkit::eventually_within;
use kube::Api;
use serde_json::json;

use super::{checker::Checker, rig::PATIENCE};
use crate::{
    hosts::is_settled,
    world::{World, holds},
};

/// With the four troubles taking turns, each meets a join, a removal and an upgrade.
const CYCLE: usize = 3;

pub struct Hosts {
    resident: SandboxHost,
    visitor: SandboxHost,
    is_visited: bool,
    /// The profile's, by which a Node shows that it has been upgraded.
    max_pods: usize,
}

impl Hosts {
    pub async fn start(world: &World) -> Self {
        // The images of the releases and the operator do not exist, so their pods must keep to simulated Nodes.
        let taints = json!([{ "key": "real", "effect": "NoSchedule" }]);
        let max_pods = 100;
        world
            .patch(
                "hostprofile/default",
                json!({ "spec": { "taints": taints, "kubelet": { "maxPods": max_pods } } }),
            )
            .await;
        let (resident, visitor) = tokio::join!(world.boot(), world.boot());
        world.add(&resident, &["--no-wait"]).await.ok();
        Self { resident, visitor, is_visited: false, max_pods }
    }

    /// The names of those that should be joined.
    pub fn joined(&self) -> Vec<&str> {
        [&self.resident]
            .into_iter()
            .chain(self.is_visited.then_some(&self.visitor))
            .map(SandboxHost::name)
            .collect()
    }

    /// Asks for a join, an upgrade or a removal.
    pub async fn change(&mut self, world: &World, checker: &Checker, round: usize) {
        match round % CYCLE {
            1 => {
                self.is_visited = true;
                world.add(&self.visitor, &["--no-wait"]).await.ok();
            }
            2 => {
                self.max_pods += 1;
                world
                    .patch(
                        "hostprofile/default",
                        json!({ "spec": { "kubelet": { "maxPods": self.max_pods } } }),
                    )
                    .await;
            }
            _ => {
                self.is_visited = false;
                checker.book().hosts_leaving.insert(self.visitor.name().to_owned());
                world.boatswain(&["host", "remove", self.visitor.name(), "--no-wait"]).await.ok();
            }
        }
    }

    /// Waits until just the Hosts that should be there are, each with the present profile.
    pub async fn await_settled(&self, world: &World) {
        eventually_within(PATIENCE, "the Hosts to follow", async || {
            let hosts = Api::<Host>::all(world.client.clone()).list(&Default::default()).await;
            let hosts = hosts.map_err(|error| error.to_string())?.items;
            let statuses = Vec::from_iter(hosts.into_iter().map(|host| host.status.unwrap_or_default()));
            holds(statuses.len() == self.joined().len() && statuses.iter().all(is_settled), statuses)?;
            for name in self.joined() {
                let pods = world
                    .kubectl(&["get", "node", name, "-o=jsonpath={.status.capacity.pods}"])
                    .await
                    .result()?;
                holds(pods == self.max_pods.to_string(), (name, pods))?;
            }
            Ok::<_, String>(())
        })
        .await;
    }
}
