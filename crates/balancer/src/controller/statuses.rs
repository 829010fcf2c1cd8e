//! Keeps a ServiceL2Status or a ServiceBGPStatus for each Node that announces a Service, from the speakers' reports.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use boatswain_runtime::{ApiError, Cache, CacheState, Cached, Index, Next, Severity};
use kube::{Resource, api::ApiResource};
use serde_json::{Value, json};

use super::{Context, write::Held};
use crate::{
    config::digest,
    kinds::{Loose, Service, labels},
    published::SpeakerReport,
};

const NAME_LABEL: &str = "metallb.io/service-name";
const NAMESPACE_LABEL: &str = "metallb.io/service-namespace";
const NODE_LABEL: &str = "metallb.io/node";
const MAX_LABEL: usize = 63;

/// The key of its Service, if it is one of ours.
pub(super) fn service_of(status: &Loose) -> Option<String> {
    let labels = labels(&status.metadata);
    labels.get(boatswain_api::names::MANAGED_BY_LABEL)?;
    Some(format!("{}/{}", labels.get(NAMESPACE_LABEL)?, labels.get(NAME_LABEL)?))
}

pub(super) async fn reconcile(context: Arc<Context>, key: String) -> Result<Next, ApiError> {
    let Some(orders) = context.orders().filter(|_| !context.runtime.dry_run()) else {
        return Ok(Next::OnChange);
    };
    let (mut layer2, mut bgp) = (BTreeMap::new(), BTreeMap::new());
    let service = {
        let state = context.state.lock();
        let service = state.book.get(&key).filter(|service| service.is_of(&orders.config.class)).cloned();
        for subject in service.iter().map(|service| context.subject(&state, &orders.config, service)) {
            for (node, report) in state
                .hearing
                .nodes
                .iter()
                .filter_map(|node| Some((node, state.hearing.live.get(node.name())?)))
            {
                let interfaces =
                    || Vec::from_iter(subject.interfaces(node).iter().map(|name| json!({ "name": name })));
                layer2.extend(report.answers.contains(&key).then(|| {
                    (
                        report.node.clone(),
                        json!({ "interfaces": Some(interfaces()).filter(|it| !it.is_empty()) }),
                    )
                }));
                let is_up = |peer: &String| {
                    report.sessions.get(peer).is_some_and(|state| state == SpeakerReport::ESTABLISHED)
                };
                let peers =
                    BTreeSet::from_iter(subject.routes(node).into_keys().map(|(peer, _)| peer).filter(is_up));
                bgp.extend((!peers.is_empty()).then(|| (report.node.clone(), json!({ "peers": peers }))));
            }
        }
        service
    };
    keep(&context, &context.layer2_statuses, &key, service.as_deref(), "layer2", layer2).await?;
    keep(&context, &context.bgp_statuses, &key, service.as_deref(), "bgp", bgp).await?;
    Ok(Next::OnChange)
}

/// `wanted` has each Node's own fields.
async fn keep<K: Cached + std::ops::Deref<Target = Loose>>(
    context: &Context,
    cache: &Cache<K>,
    key: &str,
    service: Option<&Service>,
    protocol: &str,
    wanted: BTreeMap<String, Value>,
) -> Result<(), ApiError> {
    if cache.state() != CacheState::Synced {
        return Ok(());
    }
    let index = Index::<K> { name: "service", values: |status| Vec::from_iter(service_of(status)) };
    let mut held = BTreeMap::from_iter(
        cache
            .lookup(&index, key)
            .iter()
            .map(|status| Held::of(&**status))
            .map(|held| (held.name().to_owned(), held)),
    );
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    for (node, mut status) in wanted {
        let own_name = format!("{protocol}-{}", digest(&(key, &node)));
        let object = match held.remove(&own_name) {
            Some(object) => Some(object),
            None => {
                let message = format!("announcing from node \"{node}\" with protocol \"{protocol}\"");
                service.iter().for_each(|service| {
                    context.runtime.event(service.object_ref(&()), Severity::Normal, "nodeAssigned", &message)
                });
                let labels = json!({
                    NAME_LABEL: name, NAMESPACE_LABEL: namespace, NODE_LABEL: if node.len() <= MAX_LABEL { &node } else { "" },
                    boatswain_api::names::MANAGED_BY_LABEL: boatswain_api::names::PROGRAM,
                });
                context.create(ApiResource::erase::<K>(&()), &own_name, labels).await?
            }
        };
        for (field, value) in
            [("node", node.as_str()), ("serviceName", name), ("serviceNamespace", namespace)]
        {
            boatswain_manifests::json::put(&mut status, &[field], value.into());
        }
        if let Some(object) = object {
            context.set_status(&object, status).await?;
        }
    }
    for stale in held.values() {
        context.delete(stale).await?;
    }
    Ok(())
}
