//! Keeps FRR's configuration true to the duties, and reports its sessions.

mod plan;
mod running;
mod vty;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io,
    net::{IpAddr, Ipv4Addr},
    path::Path,
    time::Duration,
};

use boatswain_api::{Blocker, ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use serde_json::Value;
use sha2::{Digest, Sha256};

use self::{plan::Wanted, running::Running, vty::Vty};
use super::Shared;
use crate::{
    announce::Routes,
    config::{Bfd, Peer, selects},
    kinds::labels,
    published::SpeakerReport,
};

/// FRR tells nobody of a session's change, so it is asked.
const POLL: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_millis(200);
/// FRR starts beside the speaker, and is given this many attempts before its absence is news.
const QUIET_ATTEMPTS: u32 = 50;
/// What FRR refuses is tried again after so many polls.
const RETRY_POLLS: u32 = 30;

pub(super) async fn follow(shared: &Shared) -> Infallible {
    let Some(sockets) = &shared.options.frr_sockets else { return std::future::pending().await };
    let mut attempts = 0;
    loop {
        let Err(error) = drive(shared, sockets, &mut attempts).await;
        attempts += 1;
        shared.report(|report| {
            report.sessions.clear();
            let message = format!("FRR does not answer on Node/{}: {error}.", shared.options.node);
            report.blockers = Vec::from_iter((attempts > QUIET_ATTEMPTS).then(|| {
                shared.blocker(
                    Reason::FrrFailed,
                    message,
                    "Read the log of the container frr in its speaker's pod.",
                )
            }));
        });
        tokio::time::sleep(RECONNECT).await;
    }
}

/// What is wanted, its BFD profiles, and the peers that are left out. Absent until the cluster has been read, so that a
/// speaker that restarts withdraws nothing.
fn wanted(shared: &Shared) -> Option<(Wanted, BTreeMap<String, Bfd>, Vec<Blocker>)> {
    let board = shared.board.lock();
    let (config, own) = (&board.orders.as_ref()?.config, board.own.as_ref()?);
    let (mut peers, mut blockers, mut routes) = (BTreeMap::<String, Peer>::new(), Vec::new(), Routes::new());
    for (name, peer) in
        config.peers.iter().filter(|(_, peer)| selects(&peer.node_selectors, labels(&own.metadata)))
    {
        match peers.iter().find_map(|(other, its)| Some((other, its.clash(peer)?))) {
            Some((other, clash)) => {
                let message =
                    format!("It and the BGPPeer {other} both select Node/{}, and {clash}.", own.name());
                blockers.push(of_peer(shared, name, Reason::ConfigurationConflict, message));
            }
            None => drop(peers.insert(name.clone(), peer.clone())),
        }
    }
    for (route, attributes) in board.duties.values().flat_map(|duty| &duty.routes) {
        routes.entry(route.clone()).or_default().merge(attributes);
    }
    let [a, b, c, d, ..] = <[u8; 32]>::from(Sha256::digest(own.name()));
    let own_id = own
        .addresses()
        .find_map(|address| if let IpAddr::V4(address) = address { Some(address) } else { None });
    Some((
        Wanted { peers, routes, usual_id: own_id.unwrap_or(Ipv4Addr::new(a % 126 + 1, b, c, d)) },
        config.bfd.clone(),
        blockers,
    ))
}

fn of_peer(shared: &Shared, name: &str, reason: Reason, message: String) -> Blocker {
    Blocker::new(
        reason,
        ObjectRef::namespaced("BGPPeer", shared.options.namespace, name),
        message,
        "Correct the BGPPeer.",
    )
}

async fn drive(shared: &Shared, sockets: &Path, attempts: &mut u32) -> io::Result<Infallible> {
    let (mut bgpd, mut bfdd) = (Vty::open(sockets, "bgpd").await?, Vty::open(sockets, "bfdd").await?);
    let mut profiles = BTreeMap::new();
    *attempts = 0;
    loop {
        let Some((wanted, bfd, mut blockers)) = wanted(shared) else {
            shared.routes_changed.notified().await;
            continue;
        };
        let mut refusals = Vec::new();
        for (name, profile) in bfd {
            if profiles.get(&name) != Some(&profile) {
                match bfdd.configure(&plan::bfd_profile(&name, &profile)).await? {
                    Some(refusal) => refusals.push((None, refusal)),
                    None => _ = profiles.insert(name, profile),
                }
            }
        }
        for (peer, lines) in wanted.blocks(&Running::read(&bgpd.show("show running-config").await?)) {
            refusals.extend(bgpd.configure(&lines).await?.map(|refusal| (peer, refusal)));
        }
        let polls = if refusals.is_empty() { u32::MAX } else { RETRY_POLLS };
        for (peer, refusal) in refusals {
            let message = format!("FRR on Node/{} refuses {refusal}", shared.options.node);
            tracing::warn!("{message}");
            blockers.push(match peer {
                Some(peer) => of_peer(shared, &peer, Reason::FrrFailed, message),
                None => shared.blocker(
                    Reason::FrrFailed,
                    message,
                    "Use a version of FRR that takes this, and report it.",
                ),
            });
        }
        shared.report(|report| report.blockers = blockers);
        for _ in 0..polls {
            observe(
                shared,
                &wanted,
                &serde_json::from_str(&bgpd.show("show bgp vrf all neighbors json").await?)
                    .unwrap_or_default(),
            );
            if tokio::time::timeout(POLL, shared.routes_changed.notified()).await.is_ok() {
                break;
            }
        }
    }
}

/// `shown` has FRR's neighbours, by VRF.
fn observe(shared: &Shared, wanted: &Wanted, shown: &Value) {
    let neighbours = Vec::from_iter(
        shown
            .as_object()
            .into_iter()
            .flat_map(|vrfs| vrfs.values())
            .filter_map(Value::as_object)
            .flat_map(|vrf| vrf.values()),
    );
    let (mut sessions, mut peers) = (BTreeMap::new(), BTreeMap::new());
    for (name, peer) in &wanted.peers {
        let its = neighbours
            .iter()
            .find(|it| it.text("/nbrDesc") == plan::description(name, peer))
            .copied()
            .unwrap_or(&Value::Null);
        // Between attempts a session goes through several states, and each would cost a write.
        let state = if its.text("/bgpState") == SpeakerReport::ESTABLISHED {
            SpeakerReport::ESTABLISHED
        } else {
            "Down"
        };
        let count = |pointer: &str| its.number(pointer).unwrap_or(0).unsigned_abs();
        let prefixes = ["ipv4", "ipv6"]
            .map(|family| count(&format!("/addressFamilyInfo/{family}Unicast/sentPrefixCounter")));
        sessions.insert(name.clone(), state.to_owned());
        peers.insert(
            name.clone(),
            (
                format!("{}:{}", peer.session.neighbour, peer.session.port),
                count("/messageStats/updatesSent"),
                prefixes.iter().sum(),
            ),
        );
    }
    let mut board = shared.board.lock();
    board.peers = peers;
    if board.report.sessions != sessions {
        sessions
            .iter()
            .filter(|(name, state)| board.report.sessions.get(*name) != Some(state))
            .for_each(|(peer, state)| tracing::info!(peer, state, "a BGP session"));
        board.report.sessions = sessions;
        shared.report_changed.notify_one();
    }
}
