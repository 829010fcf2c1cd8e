//! `boatswain status`: the cluster on one screen.

mod changes;
mod text;

use std::collections::BTreeMap;

use boatswain_api::{HostPhase, ObjectRef, releases::names::VERSION, text::one_line};
use boatswain_manifests::json::Lookup;
use boatswain_nodes::{is_cordoned, is_ready};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub use self::changes::changes;
use crate::{
    Question, Report, Source, WhyError,
    kinds::CSV,
    phrases::words,
    report::{API_VERSION, Cause, printable},
    snapshot::Snapshot,
};

const WORD_LIMIT: usize = 60;
const ROWS: [(&str, &str); 6] = [
    ("Version", "ClusterVersion"),
    ("Nodes", "Node"),
    ("Hosts", "Host"),
    ("Machines", "Machine"),
    ("Operators", CSV),
    ("Addresses", "Service"),
];

/// How many objects are in each state.
type Tally = BTreeMap<String, usize>;

/// How the cluster stands. Its JSON form is part of the command line's contract.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    api_version: &'static str,
    kind: &'static str,
    time: Timestamp,
    version: Option<Version>,
    nodes: Tally,
    hosts: Tally,
    machines: Tally,
    cluster_operators: Tally,
    operators: Tally,
    addresses: Tally,
    progress: Vec<Progress>,
    causes: Vec<Cause>,
    unread: Vec<String>,
    #[serde(skip)]
    report: Report,
    /// The rows whose kinds were not read.
    #[serde(skip)]
    hidden: Vec<&'static str>,
}

#[derive(Serialize)]
struct Version {
    /// The last release that was completed.
    current: Option<String>,
    /// Absent if that is the one.
    #[serde(skip_serializing_if = "Option::is_none")]
    desired: Option<String>,
}

/// Work under way.
#[derive(Serialize)]
struct Progress {
    what: String,
    done: usize,
    total: usize,
}

/// Reads how the cluster stands.
pub async fn status(source: &Source) -> Result<Status, WhyError> {
    let (snapshot, report) = crate::why::look(source, &Question::default()).await?;
    Ok(Status::of(&snapshot, report))
}

fn tally<S: AsRef<str>>(states: impl IntoIterator<Item = S>) -> Tally {
    let mut tally = Tally::new();
    for state in states {
        let state = Some(state.as_ref()).filter(|state| !state.is_empty()).unwrap_or("Pending");
        *tally.entry(one_line(state, WORD_LIMIT)).or_default() += 1;
    }
    tally
}

fn is_true(object: &Value, kind: &str) -> bool {
    object.condition(kind).is_some_and(|condition| condition.text("/status") == "True")
}

impl Status {
    fn of(snapshot: &Snapshot, report: Report) -> Self {
        let all = |kind| snapshot.all(kind).map(|(_, object)| object);
        let node = |node| match (is_ready(node), is_cordoned(node)) {
            (false, _) => "NotReady",
            (true, true) => "Cordoned",
            (true, false) => "Ready",
        };
        let operator = |operator| {
            let adverse = ["Degraded", "Progressing"].into_iter().find(|kind| is_true(operator, kind));
            if is_true(operator, "Available") { adverse.unwrap_or("Available") } else { "Unavailable" }
        };
        let balanced = all("Service").filter(|service| service.text("/spec/type") == "LoadBalancer");
        let phases = snapshot
            .hosts
            .objects
            .iter()
            .map(|host| host.status.as_ref().and_then(|it| it.phase).unwrap_or(HostPhase::Pending));
        let mut status = Self {
            api_version: API_VERSION,
            kind: "Status",
            time: snapshot.now,
            version: version(snapshot).map(Version::of),
            nodes: tally(snapshot.nodes.objects.iter().map(node)),
            hosts: tally(phases.map(|phase| phase.to_string())),
            machines: tally(all("Machine").map(|machine| machine.text("/status/phase"))),
            cluster_operators: tally(all("ClusterOperator").map(operator)),
            operators: tally(all(CSV).map(|csv| csv.text("/status/phase"))),
            addresses: tally(balanced.map(|it| {
                if it.items("/status/loadBalancer/ingress").is_empty() { "Pending" } else { "Assigned" }
            })),
            progress: Vec::new(),
            causes: report.causes.clone(),
            unread: report.unread.clone(),
            hidden: ROWS
                .into_iter()
                .filter(|(_, kind)| !snapshot.coverage.has_all_like(&ObjectRef::cluster(kind, "")))
                .map(|(row, _)| row)
                .collect(),
            report,
        };
        status.progress = status.under_way(snapshot);
        status
    }

    fn under_way(&self, snapshot: &Snapshot) -> Vec<Progress> {
        let settling = |what: &str, tally: &Tally, settled| Progress {
            what: what.to_owned(),
            done: tally.get(settled).copied().unwrap_or(0),
            total: tally.values().sum(),
        };
        let counted = |kind, done: &'static str, total: &'static str| {
            snapshot.all(kind).map(move |(name, object)| {
                let [done, total] = [done, total]
                    .map(|field| object.number(field).and_then(|it| it.try_into().ok()).unwrap_or(0));
                Progress {
                    what: printable(&ObjectRef { namespace: None, ..name.clone() }).to_string(),
                    done,
                    total,
                }
            })
        };
        let parts =
            [settling("Hosts", &self.hosts, "Joined"), settling("Operators", &self.operators, "Succeeded")];
        let sets = counted("MachineSet", "/status/readyReplicas", "/spec/replicas");
        let pools = counted("MachineConfigPool", "/status/updatedMachineCount", "/status/machineCount");
        let all = version(snapshot).and_then(update).into_iter().chain(parts).chain(sets).chain(pools);
        all.filter(|progress| progress.done < progress.total).collect()
    }

    /// Whether anything is stuck.
    pub fn has_trouble(&self) -> bool {
        self.report.has_trouble()
    }
}

fn version(snapshot: &Snapshot) -> Option<&Value> {
    snapshot.objects.get(&ObjectRef::cluster("ClusterVersion", VERSION))
}

impl Version {
    fn of(version: &Value) -> Self {
        let history = version.items("/status/history");
        let name = |entry: &Value| one_line(entry.text("/version"), WORD_LIMIT);
        let is_completed = |entry: &&Value| entry.text("/state") == "Completed";
        Self {
            current: history.iter().find(is_completed).map(name),
            desired: history.first().filter(|it| !is_completed(it)).map(name),
        }
    }
}

/// `Working towards 4.2.0: 3 of 40 done`, as either operator puts it.
fn update(version: &Value) -> Option<Progress> {
    let what = format!("Release {}", Version::of(version).desired?);
    let words = Vec::from_iter(words(version.condition("Progressing")?.text("/message")));
    words.windows(4).find_map(|run| match run {
        [done, "of", total, "done"] => {
            Some(Progress { what: what.clone(), done: done.parse().ok()?, total: total.parse().ok()? })
        }
        _ => None,
    })
}
