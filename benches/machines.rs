//! Machines on the local provider's instant VMs: a scale-up, approvals, and what a fleet costs.

use std::{
    collections::HashSet,
    pin::pin,
    time::{Duration, Instant},
};

use boatswain_api::machines::{Machine, MachinePhase, names};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{
    certificates::v1::CertificateSigningRequest as Csr,
    core::v1::{Event, Node},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{
    approval::{approve, approved, as_node, bare_approval, file, issued},
    controller::Controller,
    fleet::machine_set,
    print_figure, print_memory, print_times, resident_mib,
    world::World,
};

/// As many requests as the controller has in flight.
pub const CONCURRENCY: usize = 16;
const BURST: usize = 200;
const SAMPLES: usize = 301;

pub async fn measure() {
    let (world, controller) = start().await;
    let before = writes(&world).await;
    let (took, machines) = scale(&world, 1000).await;
    let writes = (writes(&world).await - before) / 1000.0 - 1.0;
    register(&world, &machines).await;
    print_memory("Resident memory, 1,000 Machines and 1,000 Nodes", &controller);
    let (small, its_controller) = start().await;
    single_approvals([(&small, &grow(&small, 10).await), (&world, &machines)]).await;
    drop((its_controller, small));
    let ours = burst(&world, &machines[..BURST], false).await;
    drop(controller);
    print_times(
        "A burst of 200 CSRs, filed and approved",
        vec![ours],
        vec![burst(&world, &machines[..BURST], true).await],
    );
    drop(world);
    print_times(
        "From 0 to 1,000 Machines Provisioned",
        vec![took],
        vec![scale_by_hand(&machines[0], 1000).await],
    );
    print_figure("API writes for each, besides creation and events", format!("{writes:.2}"));
}

pub async fn measure_growth() {
    for count in [500, 5000] {
        let (world, controller) = start().await;
        let (cpu, memory) = (cpu_time(&controller), resident_mib(&controller));
        scale(&world, count).await;
        print_figure(
            &format!("CPU time for each of {count} Machines"),
            format!("{:.2?}", (cpu_time(&controller) - cpu) / count as u32),
        );
        let kib = (resident_mib(&controller) - memory) * 1024.0 / count as f64;
        print_figure(&format!("Memory for each of {count} Machines"), format!("{kib:.1} KiB"));
    }
}

async fn start() -> (World, Controller) {
    let world = World::simulated().await.with_machines().await;
    let controller = world.direct_controller(&["--components=machines,approver"]);
    controller.logs("watching Machines", 1).await;
    (world, controller)
}

/// Waits until `count` objects have passed `test`.
pub async fn watch_until<K>(api: Api<K>, count: usize, test: impl Fn(&K) -> bool) -> Vec<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let (mut seen, mut passed) = (HashSet::new(), Vec::new());
    let mut changes =
        pin!(watcher::watcher(api, watcher::Config::default()).default_backoff().applied_objects());
    while passed.len() < count {
        let object = changes.try_next().await.ok().flatten();
        passed.extend(object.filter(|object| test(object) && seen.insert(object.name_any())));
    }
    passed
}

fn provisioned(world: &World, count: usize) -> impl Future<Output = Vec<Machine>> {
    watch_until(world.machines(), count, |machine| machine.phase() == Some(MachinePhase::Provisioned))
}

async fn scale(world: &World, count: usize) -> (Duration, Vec<Machine>) {
    let spec = json!({ "kind": "LocalMachineProviderConfig", "mode": "instant" });
    let set = serde_json::from_value(machine_set("workers", count, &spec)).unwrap();
    let sets = Api::<boatswain_api::machines::MachineSet>::namespaced(world.client.clone(), names::NAMESPACE);
    let started = Instant::now();
    sets.create(&Default::default(), &set).await.unwrap();
    let machines = provisioned(world, count).await;
    (started.elapsed(), machines)
}

async fn grow(world: &World, count: usize) -> Vec<Machine> {
    let (_, machines) = scale(world, count).await;
    register(world, &machines).await;
    machines
}

/// The floor: a creation, two statuses, a patch and an event for each, with the content of `model`.
async fn scale_by_hand(model: &Machine, count: usize) -> Duration {
    let world = World::simulated().await.with_machines().await;
    let (api, events) = (world.machines(), Api::<Event>::namespaced(world.client.clone(), names::NAMESPACE));
    let write = async |number: usize| {
        let name = format!("floor-{number}");
        let mut machine = Machine::new(&name, model.spec.clone());
        (machine.spec.provider_id, machine.metadata.finalizers) = (None, model.metadata.finalizers.clone());
        let mut machine = api.create(&Default::default(), &machine).await.unwrap();
        machine.status.clone_from(&model.status);
        machine.status.as_mut().unwrap().phase = Some(MachinePhase::Provisioning);
        api.replace_status(&name, &Default::default(), &machine).await.unwrap();
        let marks = json!({
            "metadata": { "labels": model.labels(), "annotations": model.annotations() },
            "spec": { "providerID": model.spec.provider_id },
        });
        let mut machine = api.patch(&name, &PatchParams::default(), &Patch::Merge(marks)).await.unwrap();
        machine.status.clone_from(&model.status);
        api.replace_status(&name, &Default::default(), &machine).await.unwrap();
        let event = json!({ "metadata": { "name": name }, "involvedObject": machine.object_ref(&()), "reason": "Create" });
        events.create(&Default::default(), &serde_json::from_value(event).unwrap()).await.unwrap();
    };
    let started = Instant::now();
    tokio::join!(stream::iter(0..count).for_each_concurrent(CONCURRENCY, write), provisioned(&world, count));
    started.elapsed()
}

/// The writes that the API server has served, but for events and Leases.
async fn writes(world: &World) -> f64 {
    let metrics = world.kubectl(&["get", "--raw=/metrics"]).await.ok();
    let counts = |line: &&str| {
        let has = |label: &str, values: &[&str]| {
            values.iter().any(|value| line.contains(&format!("{label}=\"{value}\"")))
        };
        line.starts_with("apiserver_request_total{")
            && has("verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
            && !has("resource", &["events", "leases"])
    };
    metrics.lines().filter(counts).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn names_of(machine: &Machine) -> (&str, &str) {
    (machine.addresses("InternalDNS").next().unwrap(), machine.addresses("InternalIP").next().unwrap())
}

/// Gives each Machine a Node with all that a kubelet reports, and waits for the links.
async fn register(world: &World, machines: &[Machine]) {
    let nodes = Api::<Node>::all(world.client.clone());
    let create = async |machine: &Machine| {
        let (name, now) = (names_of(machine).0, format!("{:.0}", jiff::Timestamp::now()));
        let condition = |kind: &str| {
            let status = if kind == "Ready" { "True" } else { "False" };
            let (reason, message) =
                (format!("KubeletHasNo{kind}"), format!("kubelet reports {kind} as {status}"));
            json!({ "type": kind, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now, "lastTransitionTime": now })
        };
        let image = |number: usize| json!({ "names": [format!("registry.example/team/image-{number}@sha256:{number:064}")], "sizeBytes": 1 });
        let resources = json!({ "cpu": "4", "memory": "16Gi", "pods": "110", "ephemeral-storage": "120Gi" });
        let node = json!({
            "metadata": {
                "name": name,
                "labels": {
                    "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
                    "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64", "node-role.kubernetes.io/worker": "",
                    "topology.kubernetes.io/region": "local", "topology.kubernetes.io/zone": "local-a",
                    "node.kubernetes.io/instance-type": "large",
                },
                "annotations": { "volumes.kubernetes.io/controller-managed-attach-detach": "true" },
            },
            "spec": { "providerID": machine.spec.provider_id },
            "status": {
                "addresses": machine.status.as_ref().unwrap().addresses,
                "conditions": (["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition)),
                "capacity": resources, "allocatable": resources, "images": (0..20).map(image).collect::<Vec<_>>(),
                "nodeInfo": {
                    "machineID": machine.uid(), "systemUUID": machine.uid(), "bootID": machine.uid(), "architecture": "amd64",
                    "operatingSystem": "linux", "osImage": "Debian GNU/Linux 12 (bookworm)", "kernelVersion": "6.1.0-40-amd64",
                    "containerRuntimeVersion": "containerd://1.7.28", "kubeletVersion": "v1.34.1", "kubeProxyVersion": "",
                },
            },
        });
        nodes.create(&Default::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
    };
    stream::iter(machines).for_each_concurrent(CONCURRENCY, create).await;
    watch_until(world.machines(), machines.len(), |machine| machine.phase() == Some(MachinePhase::Running))
        .await;
}

/// The clusters take turns, so that a change in this machine's speed falls on both.
async fn single_approvals(clusters: [(&World, &[Machine]); 2]) {
    // The controller manager first marks the silent Nodes, and that work must not fall into the samples.
    let is_marked = |node: &Node| {
        node.spec
            .iter()
            .flat_map(|spec| spec.taints.iter().flatten())
            .any(|taint| taint.key.ends_with("/unreachable"))
    };
    // No Machine has this name, so the controller does not approve its requests.
    let other = ("other", "192.0.2.1");
    let mut series = Vec::new();
    for (world, machines) in clusters {
        watch_until(Api::all(world.client.clone()), machines.len(), is_marked).await;
        let clients = (as_node(world, names_of(&machines[0]).0).await, as_node(world, other.0).await);
        series.push((machines, Api::all(world.client.clone()), clients, Vec::new(), Vec::new()));
    }
    for _ in 0..SAMPLES {
        for (machines, admin, (node, stranger), ours, floor) in &mut series {
            ours.push(approved(node, names_of(&machines[0]), admin).await);
            floor.push(bare_approval(stranger, other, admin).await);
        }
    }
    for (machines, _, _, ours, floor) in series {
        print_times(&format!("CSR approval, median, with Machines: {}", machines.len()), ours, floor);
    }
}

/// From the first request being filed to the last being approved, by the controller or else `by_hand`.
async fn burst(world: &World, machines: &[Machine], by_hand: bool) -> Duration {
    let admin = Api::<Csr>::all(world.client.clone());
    admin.delete_collection(&Default::default(), &Default::default()).await.unwrap();
    let mut kubelets = Vec::new();
    for machine in machines {
        let kubelet = as_node(world, names_of(machine).0).await;
        // Its connection is made before the clock starts.
        kubelet.get_opt("none").await.unwrap();
        kubelets.push((kubelet, names_of(machine)));
    }
    let started = Instant::now();
    let filed = stream::iter(&kubelets).for_each_concurrent(CONCURRENCY, async |(kubelet, names)| {
        let name = file(kubelet, *names).await.name_any();
        if by_hand {
            approve(&admin, &name).await;
        }
    });
    let is_approved = |csr: &Csr| csr.status.as_ref().is_some_and(|status| status.conditions.is_some());
    let ((), all) = tokio::join!(filed, watch_until(admin.clone(), machines.len(), is_approved));
    let took = started.elapsed();
    for csr in all {
        issued(&admin, &csr.name_any()).await;
    }
    took
}

pub fn cpu_time(controller: &Controller) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", controller.pid())).unwrap();
    // User and system time, in hundredths of a second.
    Duration::from_millis(
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum(),
    )
}
