//! Tells the controller what this speaker does, whenever that changes.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use boatswain_api::{names::PROGRAM, text::error_chain};
use boatswain_runtime::{ApiError, ApiResultExt, Backoff, Runtime, Scope};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::Shared;
use crate::published::{REPORT_ENTRY, SpeakerReport};

const PACE: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(5) };

pub(super) async fn follow(runtime: &Runtime, client: &Client, shared: &Arc<Shared>) -> Infallible {
    let own = Scope::Object(shared.options.namespace, SpeakerReport::name(&shared.options.node).leak());
    let (is_deleted, told) = (Arc::new(AtomicBool::new(false)), shared.clone());
    let deleted = is_deleted.clone();
    let _subscription = runtime.scoped_cache::<ConfigMap>(own).subscribe(move |_, _, stored| {
        deleted.fetch_or(stored.is_none(), Ordering::Relaxed);
        told.report_changed.notify_one();
    });
    let (mut sent, mut failures) = (None, 0);
    loop {
        let report = Some(shared.board.lock().report.clone()).filter(|report| report.is_serving);
        sent.take_if(|_| is_deleted.swap(false, Ordering::Relaxed));
        if report == sent {
            shared.report_changed.notified().await;
            continue;
        }
        match send(client, shared).await {
            Ok(written) => (sent, failures) = (Some(written), 0),
            Err(error) => {
                failures += 1;
                tracing::warn!("{}", error_chain(&error));
            }
        }
        tokio::time::sleep(PACE.after(failures + 1)).await;
    }
}

pub(super) async fn send(client: &Client, shared: &Shared) -> Result<SpeakerReport, ApiError> {
    let (report, uid) = {
        let board = shared.board.lock();
        (board.report.clone(), board.own.as_ref().and_then(|node| node.metadata.uid.clone()))
    };
    let name = SpeakerReport::name(&report.node);
    let owners = Vec::from_iter(
        uid.map(|uid| json!({ "apiVersion": "v1", "kind": "Node", "name": report.node, "uid": uid })),
    );
    let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name, "ownerReferences": owners }, "data": { REPORT_ENTRY: report.text() } });
    let api = Api::<ConfigMap>::namespaced(client.clone(), shared.options.namespace);
    api.patch(&name, &PatchParams::apply(PROGRAM).force(), &Patch::Apply(map))
        .await
        .during(|| format!("write the ConfigMap {name}"))?;
    Ok(report)
}
