//! A cluster in which every component has work, and the harm and the changes that a soak deals it.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    time::Duration,
};

use boatswain_api::{
    Reason,
    machines::{MachinePhase, names::NAMESPACE},
};
use boatswain_cloud::VmState;
use boatswain_sandbox::{LocalVm, Server};
use boatswain_testkit::eventually_within;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use rand::seq::SliceRandom;
use serde_json::json;

use super::{
    checker::{Checker, ELASTIC},
    hosts::Hosts,
};
use crate::{
    balancer::rig as balancer,
    controller::Controller,
    machines::{fleet::machine_set, set_steps},
    operators::rig as operators,
    releases::rig as releases,
    subnets::rig as subnets,
    world::{World, holds},
};

const FLAGS: [&str; 5] = [
    "--components=all",
    "--inventory-interval=5",
    "--gone-after=15",
    "--subnet-grace=30",
    "--lease-duration=15",
];
pub const BUDGET: usize = 3;
/// The elastic set has this many Machines, or none.
const SWING: usize = 12;
/// There are more Services than addresses, so each that is freed is given again at once.
const ADDRESSES: usize = 8;
const SERVICES: usize = 10;
/// One machine runs all the kubelets, and the control plane too.
pub const PATIENCE: Duration = Duration::from_secs(900);

pub struct Soak {
    /// The leader and a follower, by their identities.
    controllers: Vec<(String, Controller)>,
    started: usize,
    elastic: usize,
    workers: usize,
    /// The Machines of the VMs that were harmed, until they are gone or vouched for.
    doomed: RefCell<Vec<String>>,
    /// Absent where real hosts cannot run.
    hosts: Option<Hosts>,
    pub confirmed: Cell<usize>,
    pub checker: Checker,
    pub world: World,
}

impl Soak {
    pub async fn start(workers: usize) -> Self {
        // Heartbeats are paced to what this machine's API server can take from so many.
        let grace = (workers as u32 / 10).max(40);
        let world = match World::real_with_grace(grace).await {
            Some(world) => world,
            None => World::simulated_with_grace(grace).await,
        };
        world.boatswain(&["install", "--no-deployment", FLAGS[0]]).await.ok();
        let set = |name: &str, replicas| {
            machine_set(
                name,
                replicas,
                &json!({ "kind": "LocalMachineProviderConfig", "mode": "simulated", "zone": name }),
            )
        };
        let within = |namespace: &str, field: &str, value| json!({ "metadata": { "namespace": namespace }, field: value });
        let silent = json!({ "unhealthyConditions": [{ "type": "Ready", "status": "Unknown", "timeout": "20s" }], "nodeStartupTimeout": "30m" });
        let items = [
            releases::namespace("olm"),
            releases::object(
                "v1",
                "Secret",
                "worker-user-data",
                within(NAMESPACE, "stringData", json!({ "userData": "{{boatswain.bootstrapToken}}" })),
            ),
            releases::object(
                "v1",
                "ConfigMap",
                "disruption-budget",
                within("boatswain-system", "data", json!({ "limit": BUDGET.to_string() })),
            ),
            crate::accounts::rig::cloud_account(
                "sandbox",
                &json!({ "provider": "local", "regions": ["local"] }),
            ),
            balancer::pool("lan", &["198.51.100.8/29"]),
            set_steps::check("all", "", "", silent),
            set("workers", workers),
            set(ELASTIC, 0),
        ];
        world.apply(json!({ "apiVersion": "v1", "kind": "List", "items": items })).await;
        // Just enough room, so that the subnets of deleted Nodes are soon given again.
        let length = 24 - (workers + 100).next_power_of_two().ilog2();
        subnets::set_ranges(&world, &[&format!("10.0.0.0/{}", length.max(9))]).await;
        let checker = Checker::start(&world.client, BUDGET);
        let hosts = if world.sandbox.is_simulated() { None } else { Some(Hosts::start(&world).await) };
        let (doomed, confirmed) = Default::default();
        let mut soak = Self {
            hosts,
            doomed,
            confirmed,
            controllers: Vec::new(),
            started: 0,
            elastic: 0,
            workers,
            checker,
            world,
        };
        soak.add_controller();
        soak.add_controller();
        soak
    }

    fn add_controller(&mut self) {
        self.started += 1;
        let identity = format!("replica-{}", self.started);
        let controller = self.world.direct_controller(&[&FLAGS[..], &["--identity", &identity]].concat());
        self.controllers.push((identity, controller));
    }

    async fn leader(&self) -> usize {
        let leases = Api::<Lease>::namespaced(self.world.client.clone(), "boatswain-system");
        eventually_within(PATIENCE, "a leader", async || {
            let holder = leases.get("boatswain").await.ok().and_then(|lease| lease.spec?.holder_identity);
            self.controllers
                .iter()
                .position(|(identity, _)| Some(identity) == holder.as_ref())
                .ok_or("none leads")
        })
        .await
    }

    /// The leader's identity, and its resident memory in MiB.
    pub async fn memory(&self) -> (String, f64) {
        let (identity, controller) = &self.controllers[self.leader().await];
        (identity.clone(), controller.status_mib("VmRSS:"))
    }

    pub async fn kill_leader(&mut self) {
        drop(self.controllers.remove(self.leader().await));
        self.add_controller();
    }

    pub async fn restart(&self, server: Server) {
        self.world.sandbox.restart(server).await.unwrap();
    }

    async fn vms(&self) -> Vec<LocalVm> {
        let vms = self.world.sandbox.vms().list().await.unwrap();
        self.checker.see_vms(&vms);
        vms
    }

    /// Picks workers that are well, and notes that they will not be.
    pub async fn victims(&mut self, count: usize) -> Vec<String> {
        let mut vms = Vec::from_iter(self.vms().await.into_iter().map(|vm| (vm.provider_id(), vm.machine)));
        let mut book = self.checker.book();
        vms.retain(|(vm, _)| !vm.contains(ELASTIC) && book.nodes.contains(vm) && !book.harmed.contains(vm));
        vms.shuffle(&mut rand::rng());
        vms.truncate(count);
        let victims = Vec::from_iter(vms.iter().map(|(vm, _)| vm.clone()));
        book.harmed.extend(victims.clone());
        self.doomed.get_mut().extend(vms.into_iter().map(|(_, machine)| machine));
        victims
    }

    /// VMs die faster here than boatswain replaces unasked. As a person would, this vouches for those that it knows of.
    async fn confirm_frozen(&self) {
        for name in self.doomed.take() {
            let is_settled = match self.world.machines().get_opt(&name).await {
                Ok(Some(machine))
                    if machine.blockers().iter().any(|it| it.reason == Reason::MassVanishing) =>
                {
                    let is_confirmed =
                        self.world.boatswain(&["machine", "confirm-gone", &name]).await.code == 0;
                    self.confirmed.update(|count| count + usize::from(is_confirmed));
                    is_confirmed
                }
                found => matches!(found, Ok(None)),
            };
            self.doomed.borrow_mut().extend((!is_settled).then_some(name));
        }
    }

    /// Scales the elastic set, replaces a Service, and asks for another release, another version of the operator and a Host's change.
    pub async fn change(&mut self, round: usize) {
        let world = &self.world;
        self.checker.book().may_leave += self.elastic;
        self.elastic = SWING - self.elastic;
        set_steps::scale(world, ELASTIC, self.elastic).await;

        let services = Vec::from_iter(
            (round..round + SERVICES).map(|it| balancer::service(&format!("web-{it}"), json!({}), 80)),
        );
        world.apply(json!({ "apiVersion": "v1", "kind": "List", "items": services })).await;
        world.kubectl(&["delete", "service", &format!("web-{}", round - 1), "--ignore-not-found"]).await.ok();

        let version = release_of(round);
        if round <= 2 {
            let objects = [
                ("10_a", releases::namespace(releases::APP)),
                ("20_a", releases::config_map(&format!("only-in-{version}"), "")),
                ("30_a", releases::deployment("a", &format!("r/a:{version}"))),
            ];
            releases::build(world, version, &objects).await;
        }
        releases::request(world, &format!("file://{}", releases::release_dir(world, version).display()))
            .await;

        operators::op("a", &format!("1.{round}.0")).write(&world.path("bundles"));
        operators::publish_folders(world, &[&world.path("bundles")]).await;
        if round == 1 {
            operators::awaited(world, "", "packagemanifest/a", |listed| !listed.is_null()).await;
            operators::operator(world, "install a").await.ok();
        }
        if let Some(hosts) = &mut self.hosts {
            hosts.change(world, &self.checker, round).await;
        }
    }

    /// Waits until the round's changes are made, and the Nodes of its `destroyed` VMs are gone.
    pub async fn await_round(&self, round: usize, destroyed: &[String]) {
        let world = &self.world;
        eventually_within(PATIENCE, "the Nodes to follow", async || {
            self.confirm_frozen().await;
            let nodes = &self.checker.book().nodes;
            let elastic = nodes.iter().filter(|vm| vm.contains(ELASTIC)).count();
            let left = Vec::from_iter(destroyed.iter().filter(|vm| nodes.contains(*vm)));
            holds(elastic == self.elastic && left.is_empty(), (elastic, left))
        })
        .await;
        let wanted = format!("{} Completed a.v1.{round}.0 Succeeded", release_of(round));

        eventually_within(PATIENCE, &wanted, async || {
            let seen = operators::kubectl(world, "get clusterversion,csv -o json").await.result()?;
            let items = serde_json::from_str::<serde_json::Value>(&seen).unwrap()["items"].take();
            let (head, csv) = (&items[0]["status"]["history"][0], &items[1]);
            let seen = [&head["version"], &head["state"], &csv["metadata"]["name"], &csv["status"]["phase"]];
            let seen = seen.map(|word| word.as_str().unwrap_or_default()).join(" ");
            holds(seen == wanted && items[2].is_null(), seen)
        })
        .await;
        self.await_hosts().await;
    }

    /// Returns how many are joined.
    async fn await_hosts(&self) -> usize {
        let Some(hosts) = &self.hosts else { return 0 };
        hosts.await_settled(&self.world).await;
        eventually_within(PATIENCE, "the checker to see the Hosts' Nodes", async || {
            let seen = &self.checker.book().hosts;
            holds(seen.len() == hosts.joined().len(), seen)
        })
        .await;
        hosts.joined().len()
    }

    /// Waits until Machines, VMs, Nodes and subnets match one to one, and all that was harmed is replaced.
    pub async fn await_settled(&self) {
        let (world, count) = (&self.world, self.workers + self.elastic);
        eventually_within(PATIENCE, "the Nodes to settle", async || {
            self.confirm_frozen().await;
            let book = self.checker.book();
            let harmed = Vec::from_iter(book.nodes.intersection(&book.harmed));
            holds(book.nodes.len() == count && harmed.is_empty(), (book.nodes.len(), harmed))
        })
        .await;
        let hosts = self.await_hosts().await;
        eventually_within(PATIENCE, "no VM, Machine or subnet to be left over", async || {
            let vms = self.vms().await.into_iter().filter(|vm| vm.state != VmState::Terminated);
            let vms = HashSet::from_iter(vms.map(|vm| vm.provider_id()));
            let machines =
                world.machines().list(&Default::default()).await.map_err(|error| error.to_string())?;
            let running = machines.iter().filter(|machine| machine.phase() == Some(MachinePhase::Running));
            let running = HashSet::from_iter(running.filter_map(|machine| machine.spec.provider_id.clone()));
            let counts = [vms.len(), machines.items.len(), running.len(), subnets::table(world).await.len()];
            holds(
                counts == [count, count, count, count + hosts]
                    && vms == running
                    && vms == self.checker.book().nodes,
                counts,
            )
        })
        .await;
    }

    pub async fn await_nothing_held(&self) {
        let world = &self.world;
        eventually_within(
            PATIENCE,
            "every address to be given, and no token or claim to be left",
            async || {
                let given = world
                    .kubectl(&[
                        "get",
                        "services",
                        "-o=jsonpath={.items[*].status.loadBalancer.ingress[*].ip}",
                    ])
                    .await
                    .ok();
                let held = (
                    given.split_whitespace().count(),
                    world.bootstrap_tokens().await,
                    world.budget_claims().await,
                );
                holds(held == (ADDRESSES, String::new(), json!([])), held)
            },
        )
        .await;
    }
}

/// Up and down by turns.
fn release_of(round: usize) -> &'static str {
    ["1.0.1", "1.0.0"][round % 2]
}
