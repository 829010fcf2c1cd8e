//! Faults injected into a live cluster. For each, the first cause is the one that was injected.

use boatswain_api::{machines::MachinePhase, names::BOOTSTRAP_GROUP};
use boatswain_sandbox::KubeletOptions;
use serde_json::{Value, json};

use super::rig::{causes, chain, namespace, object, web};
use crate::{
    machines::{fleet::machine_set, local},
    objects::merged,
    world::World,
};

/// Its namespace, its objects, and the start of the cause that it must give.
type Fault = (&'static str, Vec<Value>, &'static str);

fn of_pod(name: &'static str, pod: Value, expected: &'static str) -> Fault {
    (name, vec![web(name, json!({}), pod)], expected)
}

fn of_container(name: &'static str, container: Value, expected: &'static str) -> Fault {
    (name, vec![web(name, container, json!({}))], expected)
}

/// Each is in a namespace of its own, so that they can ripen side by side.
async fn inject(world: &World, faults: Vec<Fault>) {
    world.apply_all(faults.iter().map(|(name, ..)| namespace(name))).await;
    world.apply_all(faults.iter().flat_map(|(_, objects, _)| objects.clone())).await;
    for (name, _, expected) in faults {
        let report = world.first_cause(&["-n", name], expected).await;
        assert_eq!(causes(&report).len(), 1, "{report:#}");
        assert_eq!(report["causes"][0]["isKnown"], true, "{report:#}");
    }
}

fn claim(name: &'static str, class: &str, expected: &'static str) -> Fault {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": { "requests": { "storage": "1Gi" } } });
    let (_, mut objects, _) = of_pod(
        name,
        json!({ "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }] }),
        "",
    );
    objects.insert(0, object("v1", "PersistentVolumeClaim", name, "data", json!({ "spec": spec })));
    (name, objects, expected)
}

fn service(namespace: &str, spec: Value) -> Value {
    let usual = json!({ "selector": { "app": "web" }, "ports": [{ "port": 443 }] });
    object("v1", "Service", namespace, "web", json!({ "spec": merged(usual, spec) }))
}

#[tokio::test]
async fn a_healthy_cluster_has_no_cause_and_forty_symptoms_of_a_dead_node_are_one() {
    let world = World::simulated().await;
    let _controller = world.controller(&[]);
    let (doomed, _other) = (world.simulated_node("doomed").await, world.simulated_node("other").await);
    let pinned = merged(
        web("default", json!({}), json!({ "nodeSelector": { "pool": "doomed" } })),
        json!({ "spec": { "replicas": 40 } }),
    );
    world.apply_all([pinned, service("default", json!({}))]).await;
    world.kubectl(&["rollout", "status", "deployment/web"]).await.ok();
    world.all_clear().await;
    assert_eq!(world.boatswain(&["why", "-o", "json"]).await.json()["causes"], json!([]));

    drop(doomed);
    world.first_cause(&["service/web"], "NodeNotReady Node/doomed").await;
    world.kubectl(&["wait", "--for=condition=Ready=false", "pods", "--all"]).await.ok();
    let report = world.first_cause(&[], "NodeNotReady Node/doomed").await;
    assert_eq!(
        (causes(&report).len(), report["causes"][0]["affects"].as_array().unwrap().len()),
        (1, 43),
        "{report:#}"
    );
    let told = world.boatswain(&["why", "deploy/web"]).await.stdout;
    assert!(
        told.contains("Chain: Deployment/default/web")
            && told.contains("40 Pods")
            && told.lines().count() < 15,
        "{told}"
    );
}

mod extended {
    use super::*;

    #[tokio::test]
    async fn what_the_api_server_and_the_scheduler_refuse() {
        let world = World::simulated().await;
        let _controller = world.controller(&[]);
        let _nodes = [
            world.simulated_node("a").await,
            world.simulated_node("cordoned").await,
            world.simulated_node("tainted").await,
        ];
        world.kubectl(&["cordon", "cordoned"]).await.ok();
        world.kubectl(&["taint", "node", "tainted", "gpu=only:NoSchedule"]).await.ok();
        world.all_clear().await;

        let quota =
            object("v1", "ResourceQuota", "quota", "none", json!({ "spec": { "hard": { "pods": "0" } } }));
        let strict = merged(
            namespace("policy"),
            json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } }),
        );
        let class = object(
            "storage.k8s.io/v1",
            "StorageClass",
            "",
            "silent",
            json!({ "provisioner": "example.com/absent" }),
        );
        world.apply_all([namespace("quota"), quota, class]).await;
        let absent_claim =
            json!({ "volumes": [{ "name": "data", "persistentVolumeClaim": { "claimName": "data" } }] });
        let faults = vec![
            of_container(
                "large",
                json!({ "resources": { "requests": { "cpu": "900" } } }),
                "Unschedulable Pod/large/web-",
            ),
            of_pod(
                "selector",
                json!({ "nodeSelector": { "pool": "none" } }),
                "Unschedulable Pod/selector/web-",
            ),
            of_pod("taint", json!({ "nodeSelector": { "pool": "tainted" } }), "Unschedulable Pod/taint/web-"),
            of_pod("cordon", json!({ "nodeSelector": { "pool": "cordoned" } }), "NodeCordoned Node/cordoned"),
            of_pod(
                "account",
                json!({ "serviceAccountName": "robot" }),
                "ObjectMissing ServiceAccount/account/robot",
            ),
            of_pod("no-claim", absent_claim, "ObjectMissing PersistentVolumeClaim/no-claim/data"),
            of_pod("quota", json!({}), "QuotaExceeded ResourceQuota/quota/none"),
            (
                "policy",
                vec![strict, web("policy", json!({}), json!({}))],
                "AdmissionRefused Deployment/policy/web",
            ),
            claim("no-class", "fast", "ObjectMissing StorageClass/fast"),
            claim("no-volume", "", "ClaimUnbound PersistentVolumeClaim/no-volume/data"),
            claim("provisioner", "silent", "ClaimUnbound PersistentVolumeClaim/provisioner/data"),
            of_pod("scheduler", json!({ "schedulerName": "absent" }), "SchedulerSilent Pod/scheduler/web-"),
            (
                "address",
                vec![service("address", json!({ "type": "LoadBalancer" }))],
                "AddressPending Service/address/web",
            ),
        ];
        inject(&world, faults).await;
    }

    #[tokio::test]
    async fn what_holds_up_other_namespaces_and_deletions() {
        let world = World::simulated().await;
        let _controller = world.controller(&[]);
        let _node = world.simulated_node("a").await;
        let hook = json!({
            "name": "check.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": { "service": { "namespace": "hook", "name": "web" } },
            "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "shop" } },
            "rules": [{ "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"] }],
        });
        let hooks = object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "",
            "check",
            json!({ "webhooks": [hook] }),
        );
        world.apply_all([namespace("hook"), namespace("shop"), hooks]).await;
        world.first_cause(&[], "WebhookUnavailable ValidatingWebhookConfiguration/check").await;

        let server = web("hook", json!({}), json!({ "nodeSelector": { "pool": "none" } }));
        world.apply_all([server, service("hook", json!({})), web("shop", json!({}), json!({}))]).await;
        let report = world.first_cause(&["deployment/shop/web"], "Unschedulable Pod/hook/web-").await;
        assert_eq!(
            chain(&report["causes"][0]),
            ["Deployment", "ValidatingWebhookConfiguration", "Service", "Pod"]
        );
        assert_eq!(causes(&world.first_cause(&[], "Unschedulable Pod/hook/web-").await).len(), 1);
        let ambiguous = world.boatswain(&["why", "deployment/web"]).await;
        assert!(ambiguous.code == 2 && ambiguous.stderr.contains("hook, shop; give -n"), "{ambiguous:?}");
        world.kubectl(&["delete", "validatingwebhookconfiguration/check"]).await.ok();
        world.kubectl(&["delete", "deployments", "--all", "-A"]).await.ok();
        world.all_clear().await;

        let held =
            merged(service("shop", json!({})), json!({ "metadata": { "finalizers": ["example.com/hold"] } }));
        world.apply(held).await;
        world.kubectl(&["delete", "namespace/shop", "--wait=false"]).await.ok();
        world.first_cause(&["namespace/shop"], "ObjectTerminating Service/shop/web").await;

        let api = json!({ "group": "example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": { "namespace": "hook", "name": "api" } });
        world
            .apply(object(
                "apiregistration.k8s.io/v1",
                "APIService",
                "",
                "v1.example.com",
                json!({ "spec": api }),
            ))
            .await;
        world.first_cause(&[], "ObjectMissing Service/hook/api").await;
    }

    #[tokio::test]
    async fn what_is_behind_a_node_that_never_comes_or_is_down() {
        let world = World::simulated().await.with_machines().await.with_local_user_data().await;
        world.first_cause(&[], "ControllerNotRunning Lease/").await;
        let _controller = world.machine_controller();
        world.all_clear().await;

        let pinned = web("default", json!({}), json!({ "nodeSelector": { "pool": "new" } }));
        let set = |spec: Value| {
            let labels = json!({ "spec": { "template": { "spec": { "metadata": { "labels": { "pool": "new" } } } } } });
            merged(machine_set("new", 1, &spec), labels)
        };
        world
            .apply_all([
                pinned,
                set(merged(local::simulated(), json!({ "userDataSecret": { "name": "absent" } }))),
            ])
            .await;
        let report = world.first_cause(&["deployment/web"], "UserDataUnusable").await;
        assert_eq!(chain(&report["causes"][0]), ["Deployment", "Pod", "Machine"]);
        assert_eq!(causes(&world.first_cause(&[], "UserDataUnusable").await).len(), 1);

        world.apply(set(local::simulated())).await;
        world.kubectl(&["delete", "machines", "--all", "-A"]).await.ok();
        let machine = world.await_machines(1, MachinePhase::Running).await.remove(0).metadata.name.unwrap();
        world.kubectl(&["rollout", "status", "deployment/web"]).await.ok();
        world.all_clear().await;
        world.sandbox.vms().stop(&machine).await.unwrap();
        let report = world.first_cause(&["deployment/web"], "InstanceStopped Machine/").await;
        assert_eq!(chain(&report["causes"][0]), ["Deployment", "Pod", "Node", "Machine"]);
        assert_eq!(causes(&world.first_cause(&[], "InstanceStopped Machine/").await).len(), 1);
        world.sandbox.vms().start(&machine).await.unwrap();
        world.all_clear().await;

        let token = Some(world.sandbox.bootstrap_token(BOOTSTRAP_GROUP).await.unwrap());
        let _stranger = world
            .sandbox
            .simulate_kubelets([KubeletOptions { token, ..KubeletOptions::named("stranger") }])
            .await
            .unwrap();
        world.first_cause(&[], "CsrUnknownNode").await;

        let budget =
            json!({ "spec": { "minAvailable": 1, "selector": { "matchLabels": { "app": "web" } } } });
        world.apply(object("policy/v1", "PodDisruptionBudget", "default", "web", budget)).await;
        world.delete_machine(&machine).await;
        world.first_cause(&[], "PodDisruptionBudget PodDisruptionBudget/default/web").await;
    }

    #[tokio::test]
    async fn what_a_real_kubelet_cannot_run() {
        let Some(world) = World::real().await else { return };
        let _controller = world.controller(&[]);
        let host = world.boot().await;
        world.add(&host, &[]).await.ok();
        let _registry = world.sandbox.start_registry().await.unwrap();
        world.all_clear().await;

        let script = |script: &str| json!({ "command": ["sh", "-c", script] });
        let probe = json!({ "exec": { "command": ["sh", "-c", "echo no database; false"] }, "periodSeconds": 1, "failureThreshold": 1 });
        let volume = |source: Value| json!({ "volumes": [merged(json!({ "name": "data" }), source)] });
        let mounted = |name, source, expected| -> Fault {
            (
                name,
                vec![web(
                    name,
                    json!({ "volumeMounts": [{ "name": "data", "mountPath": "/data" }] }),
                    volume(source),
                )],
                expected,
            )
        };
        let panic = r"printf 'panic: boom\n\ngoroutine 1 [running]:\nmain.merge()\n\t/src/app/merge.go:7 +0x1\n'; exit 2";
        let faults = vec![
            of_container(
                "no-tls",
                json!({ "image": "10.77.0.1:5000/web:1" }),
                "ImagePullFailed Pod/no-tls/web-",
            ),
            of_container(
                "no-registry",
                json!({ "image": "127.0.0.1:1/web:1" }),
                "ImagePullFailed Pod/no-registry/web-",
            ),
            of_container("bad-name", json!({ "image": "Not:A:Name" }), "ImagePullFailed Pod/bad-name/web-"),
            of_container(
                "variable",
                json!({ "envFrom": [{ "configMapRef": { "name": "settings" } }] }),
                "ObjectMissing ConfigMap/variable/settings",
            ),
            mounted(
                "secret",
                json!({ "secret": { "secretName": "tls" } }),
                "ObjectMissing Secret/secret/tls",
            ),
            mounted(
                "folder",
                json!({ "hostPath": { "path": "/absent", "type": "Directory" } }),
                "VolumeUnavailable Pod/folder/web-",
            ),
            of_container(
                "command",
                json!({ "command": ["/absent"] }),
                "ContainerNotCreated Pod/command/web-",
            ),
            of_container(
                "root",
                json!({ "securityContext": { "runAsNonRoot": true } }),
                "ContainerNotCreated Pod/root/web-",
            ),
            of_container(
                "crash",
                script("echo 'Error: no port, with password=hunter2'; exit 3"),
                "CrashLooping Pod/crash/web-",
            ),
            of_container("panic", script(panic), "CrashLooping Pod/panic/web-"),
            of_container("readiness", json!({ "readinessProbe": probe }), "ProbeFailing Pod/readiness/web-"),
            of_container("liveness", json!({ "livenessProbe": probe }), "ProbeFailing Pod/liveness/web-"),
        ];
        inject(&world, faults).await;
        for (name, words) in [
            ("no-tls", "does not trust"),
            ("no-registry", "has no way to it"),
            ("crash", "Error: no port, with password=[removed]"),
            ("panic", "panic: boom, in main.merge at src/app/merge.go:7"),
            ("readiness", "no database"),
        ] {
            boatswain_testkit::eventually(words, async || {
                let told = world.boatswain(&["why", "-n", name, "deployment/web"]).await.stdout;
                crate::world::holds(told.contains(words), told)
            })
            .await;
        }

        host.power_off().await.unwrap();
        let report = world.first_cause(&["deployment/crash/web"], "Unreachable Host/").await;
        assert_eq!(chain(&report["causes"][0]), ["Deployment", "Pod", "Node", "Host"]);
        assert_eq!(causes(&world.first_cause(&[], "Unreachable Host/").await).len(), 1);
    }
}
