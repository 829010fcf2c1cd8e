//! The approver on a real API server. Hosts get their identities by hand, so no machine is needed.

pub mod rig;

use boatswain_api::{
    names::{BOOTSTRAP_GROUP, REFUSED_ANNOTATION},
    windows::BOOTSTRAP_USER,
};
use boatswain_sandbox::{KUBEADM_BOOTSTRAP_GROUP, KubeletOptions};
use boatswain_testkit::{Class, Failure, eventually};
use futures::{StreamExt, stream};
use k8s_openapi::ByteString;
use kube::{Api, ResourceExt};
use rcgen::{DnType, KeyPair};
use serde_json::json;

use self::rig::*;
use crate::{
    openshift::{make_openshift, shared_token},
    world::{World, holds},
};

/// A Host named as its node, that is joining with the token `token_id`.
async fn joining_host(world: &World, name: &str, token_id: &str) {
    joining_host_with(world, name, json!({ "id": token_id, "expires": "2100-01-01T00:00:00Z" })).await;
}

async fn joining_host_with(world: &World, name: &str, token: serde_json::Value) {
    let spec = json!({ "address": ADDRESS, "user": "root", "keySecret": { "name": "unused" } });
    let metadata = json!({ "name": name });
    world.apply(json!({ "apiVersion": "boatswain.dev/v1alpha1", "kind": "Host", "metadata": metadata, "spec": spec })).await;
    let status = json!({ "status": {
        "observedGeneration": 1,
        "identity": { "nodeName": name, "nodeIP": ADDRESS, "machineID": name, "os": "linux", "arch": "amd64" },
        "bootstrapToken": token,
    } });
    world
        .kubectl(&["patch", "host", name, "--subresource=status", "--type=merge", "-p", &status.to_string()])
        .await
        .ok();
}

#[tokio::test]
async fn a_kubelet_gets_its_client_serving_and_renewed_certificates_for_one_write_each() {
    let world = World::simulated().await;
    // Otherwise the controller manager races us for the renewal.
    world
        .kubectl(&["delete", "clusterrolebinding", "kubeadm:node-autoapprove-certificate-rotation"])
        .await
        .ok();
    let token = world.sandbox.bootstrap_token(BOOTSTRAP_GROUP).await.unwrap();
    joining_host(&world, "worker-1", token.split_once('.').unwrap().0).await;
    let _controller = world.controller(&[APPROVER]);

    let options = KubeletOptions {
        address: ADDRESS.parse().unwrap(),
        token: Some(token),
        serving_certificate: true,
        ..KubeletOptions::named("worker-1")
    };
    let kubelets = world.sandbox.simulate_kubelets([options]).await.unwrap();
    let node = Requester(Api::all(kubelets[0].ready().await.unwrap()));
    kubelets[0].serving_certificate().await.unwrap();

    let reads = || {
        let requests = world.proxy.requests().into_iter();
        // These two are read on timers: the Lease, and a kind that the cluster does not serve.
        let is_timed = |path: &str| path.contains("/leases") || path.contains("/machines");
        requests.filter(|request| request.class == Class::Read && !is_timed(&request.path)).count()
    };
    let reads_before = reads();
    node.file("renewal", CLIENT, request("worker-1", &[])).await;
    issued_by_our_approval(&world, "renewal").await;
    assert_eq!(reads(), reads_before);
    let writes = writes(&world);
    assert!(writes.len() == 3 && writes.iter().all(|path| path.ends_with("/approval")), "{writes:?}");
    assert_eq!(world.reasons("").await, ["ComponentNotRunning"], "only `hosts` is missed");
}

#[tokio::test]
async fn openshifts_shared_token_joins_only_the_hosts_that_are_joining_now() {
    let world = World::simulated_without_bootstrap_tokens().await;
    make_openshift(&world).await;
    let own_token = world.sandbox.bootstrap_token(BOOTSTRAP_GROUP).await.unwrap();
    let attempt = Requester::bearing(&world, &own_token).await.0.list(&Default::default()).await;
    assert!(matches!(&attempt, Err(kube::Error::Api(status)) if status.code == 401), "{attempt:?}");

    for (name, expires) in [("win-1", "2100-01-01T00:00:00Z"), ("late", "2020-01-01T00:00:00Z")] {
        let token = json!({ "id": "aaaaaa", "expires": expires, "sharedUser": BOOTSTRAP_USER });
        joining_host_with(&world, name, token).await;
    }
    let token = shared_token(&world).await;
    let shared = Requester::bearing(&world, &token).await;
    shared.file("a-linux-machine", CLIENT, request("win-10", &[])).await;
    shared.file("too-late", CLIENT, request("late", &[])).await;
    let _controller = world.controller(&[APPROVER]);

    let options = KubeletOptions { token: Some(token), ..KubeletOptions::named("win-1") };
    let kubelets = world.sandbox.simulate_kubelets([options]).await.unwrap();
    let node = Requester(Api::all(kubelets[0].ready().await.unwrap()));
    node.file("public", SERVING, request("win-1", &["WIN-1", ADDRESS, "203.0.113.7"])).await;
    refused(&world, "public", "CsrNameMismatch").await;
    world.patch("host/win-1", json!({ "spec": { "altNames": ["203.0.113.7"] } })).await;
    issued_by_our_approval(&world, "public").await;

    refused(&world, "too-late", "CsrWrongRequester").await;
    let writes = writes(&world);
    assert!(!writes.iter().any(|path| path.contains("a-linux-machine")), "{writes:?}");
}

#[tokio::test]
async fn forged_requests_stay_pending_with_their_reasons() {
    let world = World::simulated().await;
    joining_host(&world, "worker-1", "aaaaaa").await;
    joining_host(&world, "worker-2", "bbbbbb").await;
    let controller = world.controller(&[APPROVER]);
    let (token, node) = (Requester::token(&world, "aaaaaa").await, Requester::node(&world, "worker-1").await);
    let other_token = Requester::token(&world, "bbbbbb").await;

    let mut two_organisations = request("worker-1", &[]);
    two_organisations.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), "system:masters");
    let forgeries = [
        ("another-nodes-name", &token, CLIENT, request("control-plane", &[]), "CsrUnknownNode"),
        ("longer-name", &token, CLIENT, request("worker-10", &[]), "CsrUnknownNode"),
        ("another-hosts-token", &other_token, CLIENT, request("worker-1", &[]), "CsrWrongRequester"),
        ("serving-by-token", &token, SERVING, request("worker-1", &["worker-1"]), "CsrWrongRequester"),
        ("extra-organisation", &token, CLIENT, two_organisations, "CsrInvalid"),
        (
            "extra-name",
            &node,
            SERVING,
            request("worker-1", &["worker-1", "kubernetes.default"]),
            "CsrNameMismatch",
        ),
        ("longer-address", &node, SERVING, request("worker-1", &["127.0.0.111"]), "CsrNameMismatch"),
    ];
    for (name, requester, signer, request, _) in &forgeries {
        requester.file(name, signer, request.clone()).await;
    }
    for (name, .., reason) in &forgeries {
        refused(&world, name, reason).await;
    }

    let text = world.blocked("host/worker-1", "CsrNameMismatch").await;
    assert!(text.contains("kubernetes.default") && !text.contains("worker-10"), "{text}");
    let series = r#"boatswain_blocked{kind="CertificateSigningRequest",reason="CsrUnknownNode"}"#;
    assert_eq!(controller.metric(&world, series).await, 2.0);
    eventually("the refusal's event", async || {
        let events = world.kubectl(&["events", "--for=csr/extra-name"]).await.result()?;
        holds(events.contains("CsrNameMismatch"), events)
    })
    .await;

    // The API server verifies signatures too, so ours is shown a wrong one only in the unit tests.
    let genuine = request("worker-1", &[]).serialize_request(&KeyPair::generate().unwrap()).unwrap();
    let mut der = genuine.der().to_vec();
    *der.last_mut().unwrap() ^= 1;
    let body = json!(ByteString(der));
    let pem = format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        body.as_str().unwrap()
    );
    let refusal = token.try_file("bad-signature", CLIENT, pem).await.unwrap_err();
    assert!(
        matches!(&refusal, kube::Error::Api(status) if status.message.contains("verification")),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_refused_request_is_judged_again_when_its_host_or_node_changes() {
    let world = World::simulated().await;
    let _controller = world.controller(&[APPROVER]);
    Requester::token(&world, "aaaaaa").await.file("early", CLIENT, request("worker-1", &[])).await;
    refused(&world, "early", "CsrUnknownNode").await;
    joining_host(&world, "worker-1", "aaaaaa").await;
    let approved = issued_by_our_approval(&world, "early").await;
    assert_eq!(approved.annotations().get(REFUSED_ANNOTATION), None);

    world.apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "worker-2" } })).await;
    joining_host(&world, "worker-2", "bbbbbb").await;
    Requester::token(&world, "bbbbbb").await.file("taken", CLIENT, request("worker-2", &[])).await;
    refused(&world, "taken", "NodeNameTaken").await;
    world.kubectl(&["delete", "node", "worker-2"]).await.ok();
    issued_by_our_approval(&world, "taken").await;
}

#[tokio::test]
async fn a_backlog_of_forgeries_holds_up_no_genuine_request() {
    const FORGERIES: usize = 1000;
    let world = World::simulated().await;
    joining_host(&world, "worker-1", "aaaaaa").await;
    let (forger, forgery) = (Requester::token(&world, "zzzzzz").await, signed(&request("worker-1", &[])));
    let file = async |number| {
        drop(forger.try_file(&format!("forged-{number}"), CLIENT, forgery.clone()).await.unwrap())
    };
    stream::iter(0..FORGERIES).for_each_concurrent(16, file).await;

    // It is the last both by age and by name.
    Requester::token(&world, "aaaaaa").await.file("genuine", CLIENT, request("worker-1", &[])).await;
    let _controller = world.controller(&[APPROVER]);
    issued_by_our_approval(&world, "genuine").await;
    let writes = writes(&world);
    let place = writes.iter().position(|path| path == "/genuine/approval").unwrap();
    assert!(place < FORGERIES / 2, "{place} refusals were written before the approval");
    assert_eq!(writes.iter().filter(|path| path.ends_with("/approval")).count(), 1);

    let text = world.blocked("host/worker-1", "CsrWrongRequester").await;
    assert!(text.contains("1000 CertificateSigningRequests") && text.lines().count() < 14, "{text}");
}

#[tokio::test]
async fn a_settled_cluster_gets_no_writes_even_after_a_restart() {
    let world = World::simulated().await;
    joining_host(&world, "worker-1", "aaaaaa").await;
    let (token, forger) =
        (Requester::token(&world, "aaaaaa").await, Requester::token(&world, "zzzzzz").await);
    let kubeadm = Requester::new(&world, "system:bootstrap:kkkkkk".to_owned(), KUBEADM_BOOTSTRAP_GROUP).await;
    kubeadm.file("by-kubeadm", SERVING, request("worker-1", &["worker-1"])).await;
    token.file("other-signer", "example.com/signer", request("worker-1", &[])).await;
    Requester::node(&world, "other").await.file("other-node", SERVING, request("other", &["other"])).await;
    token.file("genuine", CLIENT, request("worker-1", &[])).await;
    forger.file("forged", CLIENT, request("worker-1", &[])).await;

    let controller = world.controller(&[APPROVER]);
    issued_by_our_approval(&world, "genuine").await;
    refused(&world, "forged", "CsrWrongRequester").await;
    drop(controller);

    // A refusal takes longer than anything else to be written, so once this one is, the rest had their chance.
    let controller = world.controller(&[APPROVER]);
    controller.logs("leading", 1).await;
    forger.file("last", CLIENT, request("worker-1", &[])).await;
    refused(&world, "last", "CsrWrongRequester").await;
    assert_eq!(writes(&world), ["/genuine/approval", "/forged", "/last"]);
    let series = r#"boatswain_blocked{kind="CertificateSigningRequest",reason="CsrWrongRequester"}"#;
    eventually("the earlier leader's refusal to count too", async || {
        let count = controller.metric(&world, series).await;
        holds(count == 2.0, count)
    })
    .await;
    assert_eq!(world.reasons("csr/by-kubeadm").await, ["CsrForAnotherApprover"]);
    assert_eq!(world.reasons("csr/other-node").await, ["CsrUnknownNode"]);
}

#[tokio::test]
async fn a_dry_run_only_proposes_and_a_faulty_api_server_changes_no_verdict() {
    let world = World::simulated().await;
    joining_host(&world, "worker-1", "aaaaaa").await;
    let (token, forger) =
        (Requester::token(&world, "aaaaaa").await, Requester::token(&world, "zzzzzz").await);
    let genuine: Vec<String> = (0..12).map(|number| format!("genuine-{number}")).collect();
    for name in &genuine {
        token.file(name, CLIENT, request("worker-1", &[])).await;
    }
    forger.file("forged", CLIENT, request("worker-1", &[])).await;

    let dry_run = world.controller(&[APPROVER, "--dry-run"]);
    dry_run.logs("would approve CertificateSigningRequest/genuine-", genuine.len()).await;
    dry_run.logs("would leave CertificateSigningRequest/forged pending: CsrWrongRequester", 1).await;
    assert_eq!(writes(&world), [""; 0]);
    drop(dry_run);

    world.proxy.fail_requests(1, 0.4, &Failure::ALL);
    let _controller = world.controller(&[APPROVER]);
    for name in &genuine {
        issued_by_our_approval(&world, name).await;
    }
    world.proxy.heal();
    refused(&world, "forged", "CsrWrongRequester").await;
}
