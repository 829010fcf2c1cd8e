//! The way in for the fuzzer.

use std::{sync::Arc, time::Duration};

use super::{frames, members::Members};

const OWN: frames::Mac = [2, 0, 0, 0, 0, 1];

fn members(name: &str) -> Members {
    let mut members = Members::new(name, 1);
    members.configure(b"key", ["a", "b"].map(Arc::from).iter());
    members
}

/// The answer to a frame, if it is a question.
pub fn answer(frame: &[u8]) -> Option<Vec<u8>> {
    frames::Question::read(frame, OWN)?.answer(OWN)
}

/// Whether a speaker believes in another after this packet alone, which echoes no heartbeat of its own.
pub fn is_believed(packet: &[u8]) -> bool {
    let mut hearer = members("a");
    hearer.hear(packet, Duration::ZERO);
    hearer.alive(Duration::ZERO).count() > 0
}

/// Packets as speakers send them.
pub fn samples() -> Vec<Vec<u8>> {
    let addresses = [[192, 0, 2, 1].into(), [0x2001, 0xdb8, 0, 0, 0, 0, 0, 1_u16].into()];
    let frames = addresses.into_iter().flat_map(|address| frames::announcements([2, 0, 0, 0, 0, 2], address));
    frames.chain(members("b").heartbeat("a", Duration::ZERO, true)).collect()
}
