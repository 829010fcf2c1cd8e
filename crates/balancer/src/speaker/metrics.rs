//! A speaker's metrics, under MetalLB's names.

use std::sync::Arc;

use boatswain_runtime::{Runtime, Subscription};

use super::Shared;
use crate::published::SpeakerReport;

const COUNTS: [(&str, &str); 3] = [
    ("metallb_layer2_requests_received", "Questions for an address of this Node's"),
    ("metallb_layer2_responses_sent", "Answers to them"),
    ("metallb_layer2_gratuitous_sent", "Announcements that nobody asked for"),
];

pub(super) fn expose(runtime: &Runtime, shared: Arc<Shared>) -> Subscription {
    runtime.metrics().expose(move |text| {
        // The wire must not wait for a scrape to be worded.
        let (duties, report, counts, peers) = {
            let board = shared.board.lock();
            let duties =
                Vec::from_iter(board.duties.iter().map(|(service, duty)| {
                    (service.clone(), duty.addresses.clone(), !duty.routes.is_empty())
                }));
            (duties, board.report.clone(), board.counts.clone(), board.peers.clone())
        };
        text.family("metallb_speaker_announced", "gauge", "1 for each address that this Node announces");
        for (service, addresses, has_routes) in &duties {
            for (protocol, _) in [("layer2", report.answers.contains(service)), ("bgp", *has_routes)]
                .into_iter()
                .filter(|(_, does)| *does)
            {
                for ip in addresses.iter().map(ToString::to_string) {
                    text.sample(
                        "metallb_speaker_announced",
                        &[("service", service), ("protocol", protocol), ("node", &report.node), ("ip", &ip)],
                        1,
                    );
                }
            }
        }
        for (position, (name, help)) in COUNTS.into_iter().enumerate() {
            // These names lack the ending that a counter's must have.
            text.family(name, "unknown", help);
            counts.iter().for_each(|(ip, counts)| {
                text.sample(
                    name,
                    &[("ip", &ip.to_string())],
                    counts.get(position).copied().unwrap_or(0) as f64,
                )
            });
        }
        let is_up = |name: &str| {
            u64::from(report.sessions.get(name).is_some_and(|state| state == SpeakerReport::ESTABLISHED))
        };
        type Reading<'a> = &'a dyn Fn(&str, u64, u64) -> u64;
        let families: [(&str, &str, Reading<'_>); 3] = [
            ("metallb_bgp_session_up", "1 if the session is established", &|name, _, _| is_up(name)),
            ("metallb_bgp_updates_total", "Updates sent to a peer", &|_, updates, _| updates),
            (
                "metallb_bgp_announced_prefixes_total",
                "Prefixes that a peer has been told",
                &|_, _, prefixes| prefixes,
            ),
        ];
        for (family, help, value) in families {
            text.family(family, "gauge", help);
            peers.iter().for_each(|(name, (peer, updates, prefixes))| {
                text.sample(family, &[("peer", peer)], value(name, *updates, *prefixes) as f64)
            });
        }
        text.family("boatswain_speakers_heard", "gauge", "Other speakers that this one hears");
        text.sample("boatswain_speakers_heard", &[], report.hears.len() as f64);
    })
}
