//! The speaker's own thread: heartbeats, the election, and ARP and NDP.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr, UdpSocket},
    os::fd::AsFd,
    sync::Arc,
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use regex::RegexSet;

use super::{
    Board, Shared, SpeakerError,
    frames::{Question, announcements, solicited_group},
    link::{Interface, Links},
    members::{BEAT, Members, SILENCE},
};

/// The pauses between an address's announcements. The last repeats, for whoever missed the others.
const PAUSES_MS: [u64; 6] = [200, 800, 1100, 1100, 1100, 30_000];
/// Of packets, and of announcements, in one round.
const BATCH: usize = 256;
const FAREWELLS: u32 = 3;

/// An address that this Node answers for.
struct Held {
    /// None stands for all.
    interfaces: BTreeSet<String>,
    announced: usize,
    due: Duration,
}

impl Held {
    fn is_on(&self, interface: &Interface) -> bool {
        self.interfaces.is_empty() || self.interfaces.contains(&interface.name)
    }
}

pub(super) struct Wire {
    shared: Arc<Shared>,
    began: Instant,
    socket: UdpSocket,
    links: Links,
    members: Members,
    others: BTreeMap<Arc<str>, IpAddr>,
    exclusions: (Option<Vec<String>>, Option<RegexSet>),
    revision: u64,
    /// It listens until then, so as to claim nothing that is another's.
    serves_from: Option<Duration>,
    is_serving: bool,
    alive: BTreeSet<Arc<str>>,
    held: BTreeMap<IpAddr, Held>,
    next_beat: Duration,
}

impl Wire {
    pub(super) fn open(shared: Arc<Shared>) -> Result<Self, SpeakerError> {
        let socket = UdpSocket::bind(shared.options.address)
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
        Ok(Self {
            socket: socket.map_err(|source| SpeakerError {
                action: "listen for other speakers at the Node's address",
                source,
            })?,
            links: Links::open().map_err(|source| SpeakerError {
                action: "listen for ARP and NDP, which needs CAP_NET_RAW",
                source,
            })?,
            members: Members::new(&shared.options.node, rand::random()),
            began: Instant::now(),
            others: BTreeMap::new(),
            exclusions: (None, None),
            revision: 0,
            serves_from: None,
            is_serving: false,
            alive: BTreeSet::new(),
            held: BTreeMap::new(),
            next_beat: Duration::ZERO,
            shared,
        })
    }

    pub(super) fn run(&mut self) {
        while !self.shared.board.lock().is_leaving {
            let now = self.began.elapsed();
            if self.members.forgive_stall(now) {
                // Another may have announced these meanwhile.
                self.held.values_mut().for_each(|held| (held.announced, held.due) = (0, now));
            }
            self.listen(now);
            self.elect(now);
            if now >= self.next_beat {
                self.beat(now);
            }
            self.answer();
            let is_behind = self.announce(now);
            self.wait(if is_behind {
                Duration::ZERO
            } else {
                self.members.next_loss(now).unwrap_or(Duration::MAX).min(self.next_beat)
            });
        }
        self.is_serving = false;
        self.shared.report(|report| (report.is_serving, report.answers) = Default::default());
        for _ in 0..FAREWELLS {
            std::thread::sleep(Duration::from_millis(2));
            self.beat(self.began.elapsed());
        }
    }

    fn wait(&self, until: Duration) {
        let mut descriptors = Vec::from_iter(
            self.links
                .descriptors()
                .chain([self.socket.as_fd()])
                .map(|it| PollFd::new(it, PollFlags::POLLIN)),
        );
        let pause = until.saturating_sub(self.began.elapsed()) + Duration::from_millis(1);
        let _ = poll(&mut descriptors, PollTimeout::try_from(pause).unwrap_or(PollTimeout::ZERO));
    }

    fn send(&self, node: &str, packet: &[u8]) {
        // A heartbeat that cannot be sent is one that is lost.
        self.others.get(node).into_iter().for_each(|address| {
            _ = self.socket.send_to(packet, SocketAddr::new(*address, self.shared.options.address.port()))
        });
    }

    fn beat(&mut self, now: Duration) {
        self.next_beat = now + BEAT;
        self.members.beat(now, self.is_serving).iter().for_each(|(node, packet)| self.send(node, packet));
    }

    fn listen(&mut self, now: Duration) {
        let mut packet = [0; 512];
        for _ in 0..4 * BATCH {
            let Ok(length) = self.socket.recv(&mut packet) else { return };
            if let Some(sender) = packet.get(..length).and_then(|packet| self.members.hear(packet, now)) {
                self.members
                    .heartbeat(&sender, now, self.is_serving)
                    .into_iter()
                    .for_each(|answer| self.send(&sender, &answer));
            }
        }
    }

    fn elect(&mut self, now: Duration) {
        let shared = self.shared.clone();
        let mut board = shared.board.lock();
        let Some(orders) = board.orders.clone() else { return };
        let has_orders = std::mem::replace(&mut self.revision, board.revision) != board.revision;
        let mut must_scan = self.links.has_news() || self.serves_from.is_none();
        if has_orders {
            self.others.clone_from(&board.others);
            self.members.configure(&orders.key, self.others.keys());
            let patterns = &orders.config.excluded_interfaces;
            if self.exclusions.0 != *patterns {
                (self.exclusions, must_scan) =
                    ((patterns.clone(), patterns.as_ref().and_then(|it| RegexSet::new(it).ok())), true);
            }
        }
        let has_new_links = must_scan && self.links.scan(self.exclusions.1.as_ref());
        let begins = !self.is_serving && now >= *self.serves_from.get_or_insert(now + SILENCE + BEAT);
        if !has_orders && !has_new_links && !begins && self.members.alive(now).eq(&self.alive) {
            return;
        }
        let before = std::mem::replace(&mut self.alive, self.members.alive(now).cloned().collect());
        before.difference(&self.alive).for_each(|node| tracing::warn!(%node, "a speaker is lost"));
        self.alive.difference(&before).for_each(|node| tracing::info!(%node, "a speaker is heard"));
        if begins {
            // The others let go as soon as they hear this.
            (self.is_serving, self.next_beat) = (true, now);
        }
        // One that was cut off has announced what is ours, and a link that was down has missed it.
        self.take_up(&mut board, now, has_new_links || !self.alive.is_subset(&before));
        shared.report_changed.notify_one();
    }

    fn take_up(&mut self, board: &mut Board, now: Duration, announces_anew: bool) {
        let is_ours =
            |ahead: &Vec<Arc<str>>| self.is_serving && !ahead.iter().any(|node| self.alive.contains(node));
        let (mut held, mut answers) = (BTreeMap::<IpAddr, Held>::new(), BTreeSet::new());
        for (service, duty) in
            board.duties.iter().filter(|(_, duty)| duty.ahead.as_ref().is_some_and(is_ours))
        {
            let fresh = || Held { interfaces: duty.interfaces.clone(), announced: 0, due: now };
            if self.links.interfaces.values().any(|interface| fresh().is_on(interface)) {
                answers.insert(service.clone());
                for address in &duty.addresses {
                    let kept = self
                        .held
                        .remove(address)
                        .filter(|it| !announces_anew && it.interfaces == duty.interfaces);
                    held.entry(*address).or_insert_with(|| kept.unwrap_or_else(fresh));
                }
            }
        }
        answers.difference(&board.report.answers).for_each(|service| tracing::info!(service, "answering"));
        board
            .report
            .answers
            .difference(&answers)
            .for_each(|service| tracing::info!(service, "no longer answering"));
        let groups = held.iter().filter_map(|(address, held)| {
            if let IpAddr::V6(address) = address { Some((solicited_group(*address), held)) } else { None }
        });
        let groups = groups.flat_map(|(group, held)| {
            self.links
                .interfaces
                .iter()
                .filter(|(_, it)| held.is_on(it))
                .map(move |(index, _)| (group, *index))
        });
        self.links.join(groups.collect());
        board.counts.retain(|address, _| held.contains_key(address));
        let report = &mut board.report;
        (report.is_serving, report.answers, report.hears) =
            (self.is_serving, answers, self.alive.iter().map(ToString::to_string).collect());
        report.interfaces = self.links.interfaces.values().map(|interface| interface.name.clone()).collect();
        self.held = held;
    }

    fn count(&self, address: IpAddr, more: [bool; 3]) {
        self.shared
            .board
            .lock()
            .counts
            .entry(address)
            .or_default()
            .iter_mut()
            .zip(more)
            .for_each(|(count, more)| *count += u64::from(more));
    }

    fn answer(&self) {
        self.links.receive(BATCH, |interface, frame| {
            let is_ours = |question: &Question| {
                self.held.get(&question.target).is_some_and(|held| held.is_on(interface))
            };
            if let Some(question) = Question::read(frame, interface.mac).filter(is_ours) {
                let is_sent =
                    question.answer(interface.mac).is_some_and(|answer| self.links.send(interface, &answer));
                self.count(question.target, [true, is_sent, false]);
            }
        });
    }

    /// Returns whether more are due.
    fn announce(&mut self, now: Duration) -> bool {
        let mut told = Vec::new();
        for (address, held) in self.held.iter_mut().filter(|(_, held)| held.due <= now).take(BATCH) {
            for interface in self.links.interfaces.values().filter(|interface| held.is_on(interface)) {
                announcements(interface.mac, *address)
                    .iter()
                    .for_each(|frame| _ = self.links.send(interface, frame));
            }
            held.due = now
                + Duration::from_millis(
                    PAUSES_MS.get(held.announced).or(PAUSES_MS.last()).copied().unwrap_or_default(),
                );
            held.announced += 1;
            told.push(*address);
        }
        told.iter().for_each(|address| self.count(*address, [false, false, true]));
        told.len() == BATCH
    }
}
