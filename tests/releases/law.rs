//! The applier's law, for random pairs of manifests: an object that is moved from one to the other equals a fresh one.

use boatswain_manifests::{
    Manifest,
    apply::{Applier, Failure, Fit, Manager, Outcome},
    diff,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::{Value, json};

use super::rig::{APP, content, namespace};
use crate::world::World;

/// Who made the object that is to be moved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Us,
    /// A predecessor, by Update.
    Predecessor,
    /// The same, and then we adopted it as it was.
    Adopted,
}

pub const WRITERS: [Writer; 3] = [Writer::Us, Writer::Predecessor, Writer::Adopted];

pub struct Bench {
    pub world: World,
    pub applier: Applier,
}

pub fn manifest(object: &Value) -> Manifest {
    Manifest::new("a.yaml", object.clone()).unwrap()
}

impl Bench {
    pub async fn start() -> Self {
        let world = World::simulated().await;
        world.apply(namespace(APP)).await;
        let manager = Manager { name: "applier".into(), predecessors: vec!["predecessor".into()] };
        Self { applier: Applier::new(world.client.clone(), manager), world }
    }

    pub fn api(&self, object: &Value) -> Api<DynamicObject> {
        let api_version = object["apiVersion"].as_str().unwrap();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, object["kind"].as_str().unwrap()));
        Api::namespaced_with(self.world.client.clone(), APP, &kind)
    }

    async fn create_as(&self, manager: &str, object: &Value) {
        let mut object = object.clone();
        object
            .get_mut("spec")
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|spec| spec.retain(|_, field| !field.is_null()));
        let params = PostParams { field_manager: Some(manager.into()), dry_run: false };
        self.api(&object).create(&params, &serde_json::from_value(object.clone()).unwrap()).await.unwrap();
    }

    pub async fn write(&self, writer: Writer, object: &Value) {
        if writer != Writer::Us {
            self.create_as("predecessor", object).await;
        }
        if writer != Writer::Predecessor {
            let before = self.applier.read(&manifest(object)).await.unwrap();
            let after = self.applier.apply(&manifest(object)).await.unwrap().live;
            assert!(
                before.is_none_or(|before| before["spec"] == after["spec"]),
                "adopting changed {object:#}"
            );
        }
    }

    pub async fn remove(&self, object: &Value) {
        self.applier.delete(&manifest(object)).await.unwrap();
        boatswain_testkit::eventually("the object to go", async || {
            self.applier.read(&manifest(object)).await.unwrap().map_or(Ok(()), Err)
        })
        .await;
    }

    /// Moves an object that exists to `to`, checks the law and the preview, and leaves nothing behind.
    pub async fn check_move(&self, to: &Value, case: &str) -> Result<Outcome, Failure> {
        let to_manifest = manifest(to);
        let before = self.applier.read(&to_manifest).await.unwrap().unwrap();
        let preview = boatswain_testkit::eventually(
            "a preview that no status write comes between",
            async || match self.applier.preview(&to_manifest).await {
                Err(Failure::Api(error)) if error.code() == Some(409) => Err(error),
                other => Ok(other),
            },
        )
        .await;
        let moved = self.applier.apply(&to_manifest).await;
        self.remove(to).await;
        let foretold = preview
            .as_ref()
            .map(|preview| preview.outcome)
            .map_err(|failure| failure.blocker(&to_manifest).reason);
        assert_eq!(
            foretold,
            moved.as_ref().map(|moved| moved.outcome).map_err(|failure| failure.blocker(&to_manifest).reason),
            "{case}\n{preview:?}\n{moved:?}"
        );
        let moved = moved?;
        assert_eq!(
            self.applier.manager().fit(&to_manifest, &moved.live),
            Fit::Current,
            "{case}\n{:#}",
            moved.live
        );
        if moved.outcome == Outcome::Changed {
            let fields = |differences: Vec<boatswain_manifests::Difference>| {
                let fields = differences.into_iter().map(|it| it.field);
                Vec::from_iter(
                    fields
                        .filter(|field| !field.contains("kubernetes.io/revision") && !field.contains("Port")),
                )
            };
            assert_eq!(fields(preview.unwrap().differences), fields(diff(&before, &moved.live)), "{case}");
        }
        let fresh = self.applier.apply(&to_manifest).await.unwrap().live;
        self.remove(to).await;
        let comparable = |live| {
            let mut live = content(live);
            if live["kind"] == "Job" {
                live["spec"] = json!(live["spec"]["template"]["spec"]);
            }
            live
        };
        let (moved_content, fresh) = (comparable(moved.live), comparable(fresh));
        assert!(moved_content == fresh, "{case}\nfrom the fresh one: {:#?}", diff(&fresh, &moved_content));
        Ok(moved.outcome)
    }
}

mod extended {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

    use super::*;
    use crate::releases::rig::{annotated, object, workload};

    const PAIRS: usize = 150;

    struct Dice(StdRng);

    impl Dice {
        /// Null leaves the field out.
        fn one(&mut self, choices: Value) -> Value {
            let choices = choices.as_array().unwrap();
            choices[self.0.random_range(0..choices.len())].clone()
        }

        fn some(&mut self, choices: Value, least: usize) -> Vec<Value> {
            let mut choices = choices.as_array().unwrap().clone();
            choices.shuffle(&mut self.0);
            choices.truncate(self.0.random_range(least..=choices.len()));
            choices
        }

        fn container(&mut self, name: &Value, volumes: &[Value]) -> Value {
            let from_field = json!({ "fieldRef": { "fieldPath": "metadata.name" } });
            let from_map = json!({ "configMapKeyRef": { "name": "m", "key": "k" } });
            let env = self.some(json!(["A", "B", "C"]), 0).into_iter().map(|name| {
                self.one(json!([{ "name": name, "value": "1" }, { "name": name }, { "name": name, "valueFrom": from_field }, { "name": name, "valueFrom": from_map }]))
            });
            let env = Vec::from_iter(env);
            json!({
                "name": name,
                "image": self.one(json!(["r/a", "r/a:latest", "r/a:1", "r/a:2"])),
                "imagePullPolicy": self.one(json!([null, null, "Never"])),
                "args": self.one(json!([null, ["-a"], ["-b", "-a"]])),
                "env": env,
                "ports": self.some(json!([{ "containerPort": 53 }, { "containerPort": 53, "protocol": "UDP" }, { "containerPort": 80, "name": name }]), 0),
                "readinessProbe": self.one(json!([
                    null, { "httpGet": { "port": 80 } }, { "tcpSocket": { "port": 80 }, "periodSeconds": 3 }, { "exec": { "command": ["true"] } },
                ])),
                "resources": self.one(json!([null, {}, { "limits": { "cpu": "1000m" } }, { "requests": { "memory": "1Mi" } }])),
                "securityContext": self.one(json!([null, { "runAsUser": 1 }, { "capabilities": { "drop": ["ALL"] } }])),
                "volumeMounts": self.some(volumes.iter().map(|it| json!({ "name": it["name"], "mountPath": format!("/{}", it["name"].as_str().unwrap()) })).collect(), 0),
            })
        }

        fn pod(&mut self) -> Value {
            let volumes = self.some(json!(["x", "y"]), 0).into_iter().map(|name| {
                self.one(json!([
                    { "name": name }, { "name": name, "emptyDir": {} }, { "name": name, "configMap": { "name": "m" } },
                    { "name": name, "secret": { "secretName": "s", "defaultMode": 256 } }, { "name": name, "hostPath": { "path": "/a" } },
                ]))
            });
            let volumes = Vec::from_iter(volumes);
            let containers = Vec::from_iter(
                self.some(json!(["a", "b", "c"]), 1).iter().map(|name| self.container(name, &volumes)),
            );
            let account = self.one(json!(["serviceAccountName", "serviceAccountName", "serviceAccount"]));
            json!({
                "containers": containers,
                "initContainers": self.one(json!([null, [{ "name": "init", "image": "r/i" }], [{ "name": "init", "image": "r/i:1" }]])),
                "volumes": volumes,
                account.as_str().unwrap(): self.one(json!([null, "one", "two"])),
                "nodeSelector": self.one(json!([null, { "a": "1" }, { "b": "2" }])),
                "tolerations": self.one(json!([null, [{ "operator": "Exists" }], [{ "key": "k", "value": "v" }]])),
                "securityContext": self.one(json!([null, { "fsGroup": 1 }])),
                "terminationGracePeriodSeconds": self.one(json!([null, 5])),
            })
        }

        fn service(&mut self) -> Value {
            let kind =
                self.one(json!([null, "ClusterIP", "NodePort", "LoadBalancer", "ExternalName", "Headless"]));
            let (is_external, is_exposed) =
                (kind == "ExternalName", kind == "NodePort" || kind == "LoadBalancer");
            let web = json!({ "name": "web", "port": self.one(json!([80, 8080])), "targetPort": self.one(json!([null, "http", 81])) });
            let spec = json!({
                "type": if kind == "Headless" { json!(null) } else { kind.clone() },
                "clusterIP": (kind == "Headless").then_some("None"),
                "externalName": is_external.then_some("example.com"),
                "selector": self.one(json!([{ "a": "1" }, { "b": "2" }, { "a": "1", "b": "2" }])),
                "ports": self.some(json!([web, { "name": "tcp", "port": 53 }, { "name": "udp", "port": 53, "protocol": "UDP" }]), 1),
                "sessionAffinity": self.one(json!([null, "None", "ClientIP"])),
                "externalTrafficPolicy": if is_exposed { self.one(json!([null, "Local"])) } else { json!(null) },
            });
            annotated(object("v1", "Service", "it", json!({ "spec": spec })), "boatswain.dev/recreate")
        }

        fn object(&mut self, kind: &str) -> Value {
            let mut object =
                if kind == "Service" { self.service() } else { workload(kind, "it", self.pod()) };
            let rolling = |field: &str| json!({ "type": "RollingUpdate", "rollingUpdate": { field: 1 } });
            let (field, strategies) = match kind {
                "Deployment" => (
                    "strategy",
                    json!([null, { "type": "Recreate" }, { "type": "RollingUpdate" }, rolling("maxSurge")]),
                ),
                "DaemonSet" => {
                    ("updateStrategy", json!([null, { "type": "OnDelete" }, rolling("maxUnavailable")]))
                }
                "StatefulSet" => (
                    "updateStrategy",
                    json!([null, { "type": "OnDelete" }, { "type": "RollingUpdate" }, rolling("partition")]),
                ),
                _ => ("publishNotReadyAddresses", json!([null, true])),
            };
            object["spec"][field] = self.one(strategies);
            if kind == "Deployment" || kind == "StatefulSet" {
                object["spec"]["replicas"] = self.one(json!([null, 0, 0]));
            }
            object["metadata"]["labels"] = self.one(json!([null, { "a": "1" }, { "b": "2" }]));
            without_nulls(object)
        }
    }

    fn without_nulls(value: Value) -> Value {
        match value {
            Value::Object(fields) => fields
                .into_iter()
                .filter(|(_, it)| !it.is_null())
                .map(|(key, it)| (key, without_nulls(it)))
                .collect(),
            Value::Array(items) => items.into_iter().map(without_nulls).collect(),
            other => other,
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn it_holds_for_random_workloads_and_services() {
        let (bench, mut dice) = (Bench::start().await, Dice(StdRng::seed_from_u64(crate::kills::seed())));
        let kinds = ["Deployment", "Service", "DaemonSet", "Service", "StatefulSet"];
        for (kind, writer) in kinds.into_iter().cycle().zip(WRITERS.into_iter().cycle()).take(PAIRS) {
            let (from, to) = (dice.object(kind), dice.object(kind));
            let case = format!("{writer:?} wrote {from}\nmoved to {to}");
            bench.write(writer, &from).await;
            let outcome =
                bench.check_move(&to, &case).await.unwrap_or_else(|failure| panic!("{case}\n{failure:?}"));
            let has_address = |service: &Value| {
                (service["spec"]["type"] != "ExternalName").then(|| service["spec"]["clusterIP"] != "None")
            };
            let is_immutable = kind == "Service"
                && has_address(&from).zip(has_address(&to)).is_some_and(|(from, to)| from != to);
            assert_eq!(outcome == Outcome::Recreated, is_immutable, "{case}");
        }
    }
}
