//! Says how the configuration stands: each object's report, the pools' counts, the peers' sessions and the whole.

use std::{collections::BTreeMap, time::Duration};

use boatswain_api::{Blocker, ObjectRef, Reason, operators::Report};
use boatswain_runtime::{ApiError, CacheState, Next};
use kube::api::ApiResource;
use serde_json::json;

use super::{Context, deploy, hearing::Hearing, write::Held};
use crate::{
    config::{Config, Fault, Id},
    kinds::ConfigurationState,
    published::SpeakerReport,
};

/// A burst of allocations costs a pool one write in this time.
const PACE: Duration = Duration::from_millis(500);
const STATE: &str = "controller";

fn blocker(context: &Context, config: &Config, (kind, name): &Id, (reason, fault): &Fault) -> Blocker {
    let object = ObjectRef::namespaced(kind, context.options.namespace, name);
    let outcome =
        if config.has(kind, name) { "Its last valid form stays in force" } else { "It is not in force" };
    let remedy = format!(
        "Correct that: `kubectl -n {} edit {} {name}`.",
        context.options.namespace,
        kind.to_lowercase()
    );
    Blocker::new(*reason, object, format!("{outcome}, because {fault}."), remedy)
}

pub(super) async fn reconcile(context: &Context) -> Result<Next, ApiError> {
    let Some(orders) = context.orders() else { return Ok(Next::OnChange) };
    let (config, (faults, hearing)) = (&orders.config, {
        let state = context.state.lock();
        (state.faults.clone(), state.hearing.clone())
    });
    let mut blockers = BTreeMap::from_iter(
        faults.iter().map(|(id, fault)| (id.clone(), blocker(context, config, id, fault))),
    );
    let summary = Vec::from_iter(
        blockers.values().take(10).map(|blocker| format!("{}: {}", blocker.object, blocker.message)),
    )
    .join(" ");
    // One object that cannot be written holds up no other.
    let mut outcomes = Vec::new();
    for (kind, held) in context.settings() {
        let mut report = Report::blocked(blockers.remove(&(kind, held.name().to_owned())));
        if let Some(pool) = config.pools.get(held.name()).filter(|_| kind == "IPAddressPool") {
            let [four, six] = [false, true].map(|is_v6| context.state.lock().book.in_use(pool, is_v6));
            let left = |is_v6, used: usize| {
                i64::try_from(pool.size(is_v6).saturating_sub(used as u128)).unwrap_or(i64::MAX)
            };
            let status = json!({ "assignedIPv4": four, "assignedIPv6": six, "availableIPv4": left(false, four), "availableIPv6": left(true, six) });
            outcomes.push(context.set_status(&held, status).await);
        }
        if kind == "BGPPeer"
            && let Err(error) = sessions(context, &hearing, &held, &mut report).await
        {
            outcomes.push(Err(error));
            continue;
        }
        outcomes.push(context.set_report(&held, &report).await);
    }
    // What is left is about objects that are deleted, and still needed.
    let homeless = blockers.into_values().next();
    context.runtime.report_on_lease(
        &ObjectRef::namespaced("ConfigurationState", context.options.namespace, STATE),
        homeless,
    );
    outcomes.push(state(context, summary).await);
    outcomes.push(deploy::reconcile(context, config, &hearing).await);
    tokio::time::sleep(PACE).await;
    outcomes.into_iter().collect::<Result<(), _>>().map(|()| Next::OnChange)
}

async fn sessions(
    context: &Context,
    hearing: &Hearing,
    peer: &Held,
    report: &mut Report,
) -> Result<(), ApiError> {
    let sessions = Vec::from_iter(
        hearing.live.values().filter_map(|speaker| Some((&speaker.node, speaker.sessions.get(peer.name())?))),
    );
    let down = Vec::from_iter(
        sessions
            .iter()
            .filter(|(_, state)| *state != SpeakerReport::ESTABLISHED)
            .map(|(node, _)| node.as_str()),
    );
    let established = format!("{}/{}", sessions.len() - down.len(), sessions.len());
    let its_own = hearing
        .live
        .values()
        .flat_map(|speaker| &speaker.blockers)
        .filter(|blocker| blocker.object == peer.reference());
    report.blockers.extend(its_own.take(1).cloned());
    if let Some(first) = down.first() {
        let message =
            format!("{established} of its sessions are established, and that of Node/{first} is not.");
        let remedy = "Check that the router has the Nodes as neighbours, with this AS and password, and that they reach its port.";
        report.blockers.push(Blocker::new(Reason::BgpSessionDown, peer.reference(), message, remedy));
    }
    report.notes.extend(
        (down.is_empty() && !sessions.is_empty())
            .then(|| format!("{established} of its sessions are established.")),
    );
    let sessions =
        Vec::from_iter(sessions.iter().map(|(node, state)| json!({ "node": node, "state": state })));
    // MetalLB's own CRD drops these fields. The report changes whenever they do, so it tells when to try.
    if peer.object.status.get("established").is_none() && *report == Report::of(&peer.object.metadata) {
        return Ok(());
    }
    context.set_status(peer, json!({ "established": established, "sessions": sessions })).await
}

async fn state(context: &Context, summary: String) -> Result<(), ApiError> {
    if context.states.state() != CacheState::Synced || context.runtime.dry_run() {
        return Ok(());
    }
    let held = match context.states.get(&format!("{}/{STATE}", context.options.namespace)) {
        Some(state) => Some(Held::of(&*state)),
        None => {
            context
                .create(
                    ApiResource::erase::<ConfigurationState>(&()),
                    STATE,
                    json!({ "metallb.io/component-type": STATE }),
                )
                .await?
        }
    };
    let status = json!({ "result": if summary.is_empty() { "Valid" } else { "Invalid" }, "errorSummary": Some(summary).filter(|it| !it.is_empty()) });
    match held {
        Some(held) => context.set_status(&held, status).await,
        None => Ok(()),
    }
}
