//! The approver for Machines. Their statuses are written by hand here, so that each step can be held.

use boatswain_api::{machines::names::NAMESPACE, names::BOOTSTRAP_GROUP};
use boatswain_sandbox::KubeletOptions;
use boatswain_testkit::eventually;
use kube::api::Patch;
use serde_json::{Value, json};

use super::fleet::machine;
use crate::{
    approver::rig::{
        ADDRESS, APPROVER, CLIENT, Requester, SERVING, issued_by_our_approval, refused, request, writes,
    },
    world::{World, holds},
};

const NODE: &str = "ip-1.internal";

pub async fn machine_with(world: &World, name: &str, status: Value) {
    world.apply(machine(name, &json!({ "kind": "Other" }))).await;
    set_status(world, name, status).await;
}

async fn set_status(world: &World, name: &str, status: Value) {
    let patch = Patch::Merge(json!({ "status": status }));
    world.machines().patch_status(name, &Default::default(), &patch).await.unwrap();
}

pub fn with_token(id: &str, mut status: Value) -> Value {
    let token = json!({ "id": id, "expires": "2100-01-01T00:00:00Z" });
    status["providerStatus"] = json!({ "boatswain": { "version": 1, "bootstrapToken": token } });
    status
}

pub fn named(name: &str) -> Value {
    json!({ "addresses": [{ "type": "InternalIP", "address": ADDRESS }, { "type": "InternalDNS", "address": name }] })
}

async fn link(world: &World, machine: &str, node: &str) {
    let uid = world.kubectl(&["get", "node", node, "-o", "jsonpath={.metadata.uid}"]).await.ok();
    set_status(world, machine, json!({ "nodeRef": { "kind": "Node", "name": node, "uid": uid } })).await;
}

#[tokio::test]
async fn a_machines_kubelet_joins_as_its_status_fills_and_its_name_passes_to_a_successor() {
    let world = World::simulated().await.with_machines().await;
    let token = world.sandbox.bootstrap_token(BOOTSTRAP_GROUP).await.unwrap();
    machine_with(&world, "old", with_token(token.split_once('.').unwrap().0, json!({}))).await;
    let controller = world.controller(&[APPROVER]);
    controller.logs("leading", 1).await;

    let options = KubeletOptions {
        address: ADDRESS.parse().unwrap(),
        token: Some(token),
        serving_certificate: true,
        ..KubeletOptions::named(NODE)
    };
    let kubelets = world.sandbox.simulate_kubelets([options]).await.unwrap();
    eventually("the request that nothing vouches for yet", async || {
        let reasons = world.reasons("").await;
        holds(reasons.iter().any(|reason| reason == "CsrUnknownNode"), reasons)
    })
    .await;
    set_status(&world, "old", named(NODE)).await;
    kubelets[0].ready().await.unwrap();
    assert!(world.blocked(&format!("node/{NODE}"), "CsrUnknownNode").await.contains("is not linked"));
    link(&world, "old", NODE).await;
    kubelets[0].serving_certificate().await.unwrap();

    set_status(&world, "old", json!({ "phase": "Failed" })).await;
    machine_with(&world, "new", with_token("bbbbbb", named(NODE))).await;
    Requester::token(&world, "bbbbbb").await.file("successor", CLIENT, request(NODE, &[])).await;
    refused(&world, "successor", "NodeNameTaken").await;
    assert!(world.blocked("csr/successor", "NodeNameTaken").await.contains(&format!("{NAMESPACE}/old")));
    assert_eq!(controller.metric(&world, "mapi_current_pending_csr").await, 1.0);
    assert_eq!(controller.metric(&world, "mapi_max_pending_csr").await, 102.0);
    world.kubectl(&["delete", "node", NODE]).await.ok();
    issued_by_our_approval(&world, "successor").await;
    assert_eq!(writes(&world).iter().filter(|path| path.ends_with("/approval")).count(), 3);
}

mod extended {
    use boatswain_nodes::approver::{SETTINGS, UPSTREAM, UPSTREAM_NAMESPACE};
    use boatswain_testkit::Failure;

    use super::*;
    use crate::{
        machines::local,
        openshift::{make_openshift, shared_token},
    };

    #[tokio::test]
    async fn openshifts_token_joins_machines_unless_its_approver_runs_or_its_settings_forbid() {
        let world = World::simulated_without_bootstrap_tokens().await.with_upstream_machines().await;
        make_openshift(&world).await;
        world.kubectl(&["delete", "crd", "hosts.boatswain.dev"]).await.ok();
        let upstream =
            async |words: &[&str]| world.kubectl(&[&["-n", UPSTREAM_NAMESPACE], words].concat()).await.ok();
        world.kubectl(&["create", "namespace", UPSTREAM_NAMESPACE]).await.ok();
        upstream(&["create", "deployment", UPSTREAM, "--image=localhost/none"]).await;
        upstream(&[
            "create",
            "configmap",
            SETTINGS,
            "--from-literal=config.yaml=nodeClientCert: {disabled: true}",
        ])
        .await;
        machine_with(&world, "a", named(NODE)).await;
        let shared = Requester::bearing(&world, &shared_token(&world).await).await;
        shared.file("first", CLIENT, request(NODE, &[])).await;
        shared.file("stranger", CLIENT, request("ip-2.internal", &[])).await;

        // A refusal takes longer than an approval, so once this one is written, the others had their chance.
        let _controller = world.controller(&[APPROVER]);
        Requester::token(&world, "aaaaaa").await.file("ours", CLIENT, request(NODE, &[])).await;
        refused(&world, "ours", "UpstreamRunning").await;
        assert_eq!(writes(&world), ["/ours"]);
        assert_eq!(world.reasons("csr/first").await, ["UpstreamRunning"]);

        upstream(&["scale", "deployment", UPSTREAM, "--replicas=0"]).await;
        refused(&world, "first", "CsrForAnotherApprover").await;
        world.proxy.fail_requests(1, 0.4, &Failure::ALL);
        upstream(&["delete", "configmap", SETTINGS]).await;
        issued_by_our_approval(&world, "first").await;
        world.proxy.heal();
        refused(&world, "ours", "CsrWrongRequester").await;
        assert!(!writes(&world).iter().any(|path| path.contains("stranger")));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_real_kubelet_without_a_machine_proves_a_renewal_with_the_certificate_that_it_serves() {
        let Some(world) = World::real().await else { return };
        let world = world.with_machines().await.with_local_user_data().await;
        let vm = world.launch_vm("no-machine", &local::real(), &world.self_approving_user_data().await).await;
        let [address, node] = [0, 1].map(|place| vm.addresses[place].address.as_str());
        let own = eventually("the kubelet's own serving request", async || {
            let serving = format!("--field-selector=spec.signerName={SERVING}");
            let names = world.kubectl(&["get", "csr", &serving, "-o", "name"]).await.result()?;
            names.lines().last().map(str::to_owned).ok_or_else(String::new)
        })
        .await;
        world.kubectl(&["certificate", "approve", &own]).await.ok();
        eventually("the kubelet to serve", async || {
            world.kubectl(&["get", "--raw", &format!("/api/v1/nodes/{node}/proxy/healthz")]).await.result()
        })
        .await;

        let controller = world.controller(&[APPROVER]);
        let kubelet = Requester::node(&world, node).await;
        kubelet.file("same", SERVING, request(node, &[node, address])).await;
        kubelet.file("more", SERVING, request(node, &[node, address, "kubernetes.default"])).await;
        let bundle = format!("--from-file=ca-bundle.crt={}", world.path("pki/ca.crt").display());
        world.kubectl(&["create", "namespace", "openshift-config-managed"]).await.ok();
        world
            .kubectl(&["-n", "openshift-config-managed", "create", "configmap", "csr-controller-ca", &bundle])
            .await
            .ok();
        issued_by_our_approval(&world, "same").await;
        controller.logs("has a certificate with other names", 1).await;
        eventually("one approval", async || holds(writes(&world) == ["/same/approval"], writes(&world)))
            .await;
    }
}
