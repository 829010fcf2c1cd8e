//! A simulated kubelet's pods: each is Running and Ready at once, and gone as soon as it is deleted.

use anyhow::{Context, Result};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::Kubelet;

pub(super) async fn run(kubelet: &Kubelet, client: &Client) {
    let config =
        watcher::Config::default().fields(&format!("spec.nodeName={}", kubelet.options.name)).any_semantic();
    let mut pods =
        watcher(Api::<Pod>::all(client.clone()), config).default_backoff().applied_objects().boxed();
    while let Some(pod) = pods.next().await {
        match pod.context("cannot watch pods") {
            Ok(pod) => kubelet.retry(|| advance(kubelet, client, &pod)).await,
            Err(error) => kubelet.note_failure(&error),
        }
    }
}

async fn advance(kubelet: &Kubelet, client: &Client, pod: &Pod) -> Result<()> {
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let name = pod.name_any();
    let outcome = match pod.metadata.deletion_grace_period_seconds {
        // Only finalizers hold it now.
        Some(0) => return Ok(()),
        Some(_) => {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same_pod))
                .await
                .map(drop)
        }
        None if is_settled(pod) => return Ok(()),
        None => api
            .patch_status(&name, &Default::default(), &Patch::Strategic(running(kubelet, pod)))
            .await
            .map(drop),
    };
    match outcome {
        // The pod has changed or gone, and the watch will say how. A node is forbidden pods that are not its own.
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404 | 409 | 422) => Ok(()),
        outcome => outcome.with_context(|| format!("cannot update the pod {name}")),
    }
}

fn is_settled(pod: &Pod) -> bool {
    pod.status.as_ref().is_some_and(|status| {
        matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
            || status.conditions.iter().flatten().any(|each| each.type_ == "Ready" && each.status == "True")
    })
}

fn running(kubelet: &Kubelet, pod: &Pod) -> Value {
    let now = Time(Timestamp::now());
    let conditions = ["PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({ "type": kind, "status": "True", "lastTransitionTime": now }));
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "ready": true,
            "started": true,
            "restartCount": 0,
            "state": { "running": { "startedAt": now } },
        })
    });
    json!({
        "metadata": { "resourceVersion": pod.metadata.resource_version },
        "status": {
            "phase": "Running",
            "hostIP": kubelet.options.address,
            "startTime": now,
            "conditions": conditions,
            "containerStatuses": containers.collect::<Vec<_>>(),
        },
    })
}
