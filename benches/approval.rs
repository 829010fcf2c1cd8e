//! From a CSR being stored to a watcher seeing it approved. The floor is that one write, by a bare client.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use boatswain_api::{Host, HostSpec};
use boatswain_testkit::eventually;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{ByteString, api::certificates::v1::CertificateSigningRequest as Csr};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, WatchEvent, WatchParams},
};
use serde_json::json;

use crate::{
    approver_rig::{Requester, SERVING, request, signed},
    print_memory, print_times,
    world::World,
};

const SAMPLES: usize = 101;
const NODE: (&str, &str) = ("host-0", "192.0.2.1");

pub async fn measure() {
    let world = World::simulated().await;
    let node = as_node(&world, NODE.0).await;
    let admin = Api::<Csr>::all(world.client.clone());

    for hosts in [0..1, 1..1000] {
        let count = hosts.end;
        stream::iter(hosts).for_each_concurrent(16, |number| store_joined_host(&world, number)).await;
        let mut floor = Vec::new();
        for _ in 0..SAMPLES {
            floor.push(bare_approval(&node, NODE, &admin).await);
        }
        let controller = world.direct_controller(&["--components=approver"]);
        approved(&node, NODE, &admin).await;
        let mut ours = Vec::new();
        for _ in 0..SAMPLES {
            ours.push(approved(&node, NODE, &admin).await);
        }
        print_times(&format!("CSR approval, median, with Hosts: {count}"), ours, floor);
        if count > 1 {
            print_memory(&format!("Resident memory, approver, with Hosts: {count}"), &controller);
        }
    }
}

async fn store_joined_host(world: &World, number: usize) {
    let (api, name) = (Api::<Host>::all(world.client.clone()), format!("host-{number}"));
    api.create(&Default::default(), &Host::new(&name, HostSpec::new("127.0.0.1", "core", "key")))
        .await
        .unwrap();
    let identity =
        json!({"nodeName": name, "nodeIP": "192.0.2.1", "machineID": name, "os": "linux", "arch": "amd64"});
    let status = Patch::Merge(json!({"status": {"phase": "Joined", "identity": identity}}));
    api.patch_status(&name, &PatchParams::default(), &status).await.unwrap();
}

/// A client that files requests as the kubelet of the Node `name`.
pub async fn as_node(world: &World, name: &str) -> Api<Csr> {
    Requester::node(world, name).await.0
}

pub async fn approve(admin: &Api<Csr>, name: &str) {
    let approval = Patch::Merge(json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}}));
    admin.patch_approval(name, &PatchParams::default(), &approval).await.unwrap();
}

pub async fn file(node: &Api<Csr>, (name, address): (&str, &str)) -> Csr {
    let pem = signed(&request(name, &[name, address]));
    let spec = json!({
        "signerName": SERVING,
        "request": ByteString(pem.into_bytes()),
        "usages": ["digital signature", "server auth"],
    });
    let csr = serde_json::from_value(json!({"metadata": {"generateName": "csr-"}, "spec": spec})).unwrap();
    node.create(&Default::default(), &csr).await.unwrap()
}

/// Files a CSR, and returns how long its approval took.
pub async fn approved(node: &Api<Csr>, names: (&str, &str), admin: &Api<Csr>) -> Duration {
    let version = admin
        .list_metadata(&kube::api::ListParams::default().limit(1))
        .await
        .unwrap()
        .metadata
        .resource_version;
    let mut changes = pin!(admin.watch(&WatchParams::default(), &version.unwrap()).await.unwrap());
    let name = file(node, names).await.name_any();
    let stored = Instant::now();
    let is_approval =
        |change: WatchEvent<Csr>| matches!(change, WatchEvent::Modified(csr) if csr.name_any() == name);
    while !is_approval(changes.try_next().await.unwrap().expect("the watch ended before the approval")) {}
    let took = stored.elapsed();
    issued(admin, &name).await;
    took
}

/// Files a CSR, and returns how long the one write of its approval takes.
pub async fn bare_approval(node: &Api<Csr>, names: (&str, &str), admin: &Api<Csr>) -> Duration {
    let name = file(node, names).await.name_any();
    let started = Instant::now();
    approve(admin, &name).await;
    let took = started.elapsed();
    issued(admin, &name).await;
    took
}

/// The signer's work must not fall into the next sample.
pub async fn issued(admin: &Api<Csr>, name: &str) {
    eventually("the certificate", async || {
        admin.get(name).await.unwrap().status.and_then(|status| status.certificate).ok_or("it is not issued")
    })
    .await;
}
