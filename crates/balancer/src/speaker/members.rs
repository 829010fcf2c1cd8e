//! Which other speakers are alive. No I/O happens here.
//!
//! Each speaker sends each other a heartbeat ten times a second, which echoes the last that it had from that one. A speaker
//! is alive while it echoes a recent heartbeat of ours, so a recording is of no use, and the link works both ways. Gossip
//! would cost fewer packets, but takes several rounds to notice a loss.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub(super) const BEAT: Duration = Duration::from_millis(100);
/// Six heartbeats in a row may be lost.
pub(super) const SILENCE: Duration = Duration::from_millis(750);
const FORMAT: u8 = 1;
const TAG_BYTES: usize = 32;
/// A Node whose speaker is not heard gets one heartbeat in so many.
const RARELY: u64 = 5;

/// Tells one run of a speaker from another, and the milliseconds since it began.
type Stamp = [u64; 2];

#[derive(Default)]
struct Member {
    /// Its last heartbeat.
    heard: Stamp,
    /// Until when, by our clock, its last echo vouches for it.
    fresh_until: Duration,
    is_serving: bool,
    /// Whether it still signs with the key before ours, and so knows no other.
    lags: bool,
}

pub(super) struct Members {
    name: String,
    run: u64,
    /// The present one, and the one before.
    keys: Vec<Vec<u8>>,
    all: BTreeMap<Arc<str>, Member>,
    beats: u64,
    last_beat: Duration,
}

fn tag(key: &[u8], body: &[u8], receiver: &str) -> Option<Hmac<Sha256>> {
    Some(
        Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(receiver).chain_update([0]).chain_update(body),
    )
}

impl Members {
    pub(super) fn new(name: &str, run: u64) -> Self {
        Self {
            name: name.to_owned(),
            run,
            keys: Vec::new(),
            all: BTreeMap::new(),
            beats: 0,
            last_beat: Duration::ZERO,
        }
    }

    pub(super) fn configure<'a>(&mut self, key: &[u8], names: impl Iterator<Item = &'a Arc<str>>) {
        if self.keys.first().is_none_or(|known| known != key) {
            self.keys.insert(0, key.to_vec());
            self.keys.truncate(2);
            self.all.values_mut().for_each(|member| member.lags = false);
        }
        self.all = names.map(|name| (name.clone(), self.all.remove(name).unwrap_or_default())).collect();
    }

    /// The speakers that serve.
    pub(super) fn alive(&self, now: Duration) -> impl Iterator<Item = &Arc<str>> {
        self.all
            .iter()
            .filter(move |(_, member)| member.is_serving && now < member.fresh_until)
            .map(|(name, _)| name)
    }

    /// When the next of those falls silent, unless it is heard.
    pub(super) fn next_loss(&self, now: Duration) -> Option<Duration> {
        self.all.values().map(|member| member.fresh_until).filter(|until| *until > now).min()
    }

    /// Time in which this speaker did not run is no silence of the others. Returns whether there was such.
    pub(super) fn forgive_stall(&mut self, now: Duration) -> bool {
        let has_stalled = now.saturating_sub(self.last_beat) > 3 * BEAT;
        if has_stalled {
            self.all
                .values_mut()
                .filter(|it| it.fresh_until > self.last_beat)
                .for_each(|it| it.fresh_until = now + SILENCE);
            self.last_beat = now;
        }
        has_stalled
    }

    /// The heartbeats that are due, each with its Node.
    pub(super) fn beat(&mut self, now: Duration, is_serving: bool) -> Vec<(Arc<str>, Vec<u8>)> {
        (self.beats, self.last_beat) = (self.beats + 1, now);
        let due = self.all.iter().filter(|(_, member)| {
            !is_serving || now < member.fresh_until + SILENCE || self.beats.is_multiple_of(RARELY)
        });
        due.filter_map(|(name, _)| Some((name.clone(), self.heartbeat(name, now, is_serving)?))).collect()
    }

    pub(super) fn heartbeat(&self, receiver: &str, now: Duration, is_serving: bool) -> Option<Vec<u8>> {
        let member = self.all.get(receiver)?;
        // One that lags is sent both keys in turn, so that two which have caught up find out.
        let key =
            self.keys.get(usize::from(member.lags && self.beats.is_multiple_of(2))).or(self.keys.first())?;
        let numbers = [[self.run, u64::try_from(now.as_millis()).ok()?], member.heard];
        let numbers = numbers.into_iter().flatten().flat_map(u64::to_be_bytes);
        let mut packet =
            Vec::from_iter([FORMAT, is_serving.into()].into_iter().chain(numbers).chain(self.name.bytes()));
        packet.extend(tag(key, &packet, receiver)?.finalize().into_bytes());
        Some(packet)
    }

    /// Takes in a packet. Returns its sender if that needs an answer at once, which is how an echo stays fresh.
    pub(super) fn hear(&mut self, packet: &[u8], now: Duration) -> Option<Arc<str>> {
        let (body, their_tag) = packet.split_last_chunk::<TAG_BYTES>()?;
        let key = self.keys.iter().position(|key| {
            tag(key, body, &self.name).is_some_and(|tag| tag.verify_slice(their_tag).is_ok())
        })?;
        let (&[FORMAT, is_serving], rest) = body.split_first_chunk()? else { return None };
        let (numbers, sender) = rest.split_first_chunk::<32>()?;
        let ([run, time, echoed_run, echoed_time], []) = numbers.as_chunks::<8>() else { return None };
        let [run, time, echoed_run, echoed_time] =
            [run, time, echoed_run, echoed_time].map(|bytes| u64::from_be_bytes(*bytes));
        let sender = self.all.get_key_value(str::from_utf8(sender).ok()?)?.0.clone();
        let member = self.all.get_mut(&sender)?;

        let until = Duration::from_millis(echoed_time).saturating_add(SILENCE + BEAT);
        let (is_fresh, was_fresh) = (echoed_run == self.run && now < until, now < member.fresh_until);
        let is_repeat = member.heard.first() == Some(&run) && [run, time] <= member.heard;
        if is_repeat || was_fresh && !is_fresh && member.heard.first() != Some(&run) && member.is_serving {
            return None;
        }
        (member.heard, member.lags) = ([run, time], key > 0);
        if is_fresh {
            (member.fresh_until, member.is_serving) =
                (member.fresh_until.max(until.min(now + SILENCE)), is_serving == 1);
        }
        (!was_fresh).then_some(sender)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(name: &str, run: u64, key: &str) -> Members {
        let mut members = Members::new(name, run);
        members.configure(key.as_bytes(), ["a", "b"].map(Arc::from).iter().filter(|other| ***other != *name));
        members
    }

    /// Plays the beats of these ticks, and returns b's last heartbeat.
    fn talk(a: &mut Members, b: &mut Members, ticks: std::ops::Range<u32>) -> Vec<u8> {
        let mut last = Vec::new();
        for now in ticks.map(|tick| BEAT * tick) {
            a.beat(now, true).into_iter().for_each(|(_, packet)| drop(b.hear(&packet, now)));
            b.beat(now, true).into_iter().for_each(|(_, packet)| last = packet);
            a.hear(&last, now);
        }
        last
    }

    #[test]
    fn a_speaker_is_lost_within_a_second_and_a_recording_does_not_bring_it_back() {
        let (mut a, mut b) = (members("a", 1, "key"), members("b", 2, "key"));
        let recording = talk(&mut a, &mut b, 1..21);
        let lives_at = |a: &Members, tick: u32| a.alive(BEAT * tick).count() == 1;
        assert!(lives_at(&a, 26) && !lives_at(&a, 28));
        a.hear(&recording, BEAT * 28);
        assert!(!lives_at(&a, 28));
        talk(&mut a, &mut members("b", 3, "key"), 29..45);
        a.hear(&recording, BEAT * 45);
        assert!(lives_at(&a, 45));
    }

    #[test]
    fn another_key_or_a_changed_byte_is_not_heard() {
        let mut a = members("a", 1, "key");
        talk(&mut a, &mut members("b", 2, "other"), 1..21);
        assert_eq!(a.alive(BEAT * 20).count(), 0);
        let packet = members("b", 2, "key").heartbeat("a", BEAT, true).unwrap();
        for position in 0..packet.len() {
            let mut changed = packet.clone();
            changed[position] ^= 1;
            assert_eq!((a.hear(&changed, BEAT * 21), a.hear(&packet[..position], BEAT * 21)), (None, None));
        }
        assert!(a.hear(&packet, BEAT * 21).is_some());
    }

    #[test]
    fn one_that_has_yet_to_learn_of_a_new_key_stays_in_touch() {
        let (mut a, mut b) = (members("a", 1, "key"), members("b", 2, "key"));
        talk(&mut a, &mut b, 1..10);
        a.configure(b"new", [Arc::from("b")].iter());
        talk(&mut a, &mut b, 10..40);
        assert_eq!([a.alive(BEAT * 40).count(), b.alive(BEAT * 40).count()], [1, 1]);
    }

    #[test]
    fn a_farewell_counts_at_once_and_our_own_stall_blames_nobody() {
        let (mut a, mut b) = (members("a", 1, "key"), members("b", 2, "key"));
        talk(&mut a, &mut b, 1..21);
        a.hear(&b.heartbeat("a", BEAT * 21, false).unwrap(), BEAT * 21);
        assert_eq!(a.alive(BEAT * 21).count(), 0);
        talk(&mut a, &mut b, 22..30);
        a.forgive_stall(BEAT * 90);
        assert_eq!(a.alive(BEAT * 90).count(), 1);
    }
}
