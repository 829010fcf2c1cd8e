//! `boatswain gather`: an archive for a bug report, which `why --from` reads. Logs lie where a must-gather has them.

use std::{
    collections::BTreeMap,
    fs::{File, OpenOptions},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use boatswain_api::{Host, ObjectRef, machines, names, releases, text::one_line, windows};
use boatswain_manifests::json::{self, Lookup};
use boatswain_nodes::approver;
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::{
    WhyError,
    redact::{redact, scrub},
    source::{
        dump::{CONTENTS_FILE, CONTENTS_VERSION, Contents},
        live::{self, Events, Listed},
    },
};

const ROOT: &str = "boatswain-gather";
const MAX_PODS: usize = 200;
const MAX_HOSTS: usize = 50;
const PARALLEL_LOGS: usize = 16;
/// Those of the controllers that keep a cluster.
const CONTROLLER_NAMESPACES: [&str; 9] = [
    names::NAMESPACE,
    windows::NAMESPACE,
    machines::names::NAMESPACE,
    approver::UPSTREAM_NAMESPACE,
    releases::names::UPSTREAM_NAMESPACE,
    "openshift-operator-lifecycle-manager",
    "openshift-kube-controller-manager",
    "openshift-cloud-controller-manager",
    "olm",
];

/// Whose logs are gathered.
#[derive(Clone, Debug)]
pub struct Extent {
    /// How many of each log's last lines.
    pub lines: u32,
    /// Those of all pods in this namespace, too.
    pub namespace: Option<String>,
    /// Those of all pods and Hosts.
    pub is_all: bool,
}

/// An archive that is being written.
pub struct Archive {
    tar: tar::Builder<GzEncoder<File>>,
    contents: Contents,
    hosts: Vec<Host>,
    gathered: Gathered,
}

/// What an archive holds.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gathered {
    /// The archive.
    pub path: PathBuf,
    /// How many objects.
    pub objects: usize,
    /// How many logs of containers.
    pub pod_logs: usize,
    /// How many logs of hosts' services.
    pub host_logs: usize,
    /// What it lacks, each in a sentence.
    pub missing: Vec<String>,
}

/// A container, and whether it has run before.
type Container = (String, bool);

#[derive(Default)]
struct Objects {
    /// By plural, each on a line.
    lines: BTreeMap<String, BTreeMap<String, String>>,
    /// Those that are in trouble come first.
    pods: BTreeMap<(bool, ObjectRef), Vec<Container>>,
    hosts: Vec<Host>,
}

impl Objects {
    fn add(&mut self, list: &Listed, text: &str, extent: &Extent) {
        let Ok(mut object @ Value::Object(_)) = serde_json::from_str(text) else { return };
        json::put(&mut object, &["apiVersion"], list.api_version.as_str().into());
        json::put(&mut object, &["kind"], list.kind.as_str().into());
        let (namespace, name) =
            (object.text("/metadata/namespace").to_owned(), object.text("/metadata/name").to_owned());
        match list.kind.as_str() {
            "Pod" => self.add_pod(ObjectRef::namespaced("Pod", &namespace, &name), &object, extent),
            "Host" => self.hosts.extend(serde_json::from_value(object.clone())),
            _ => {}
        }
        // Who changed what, and when, matters only for the kinds that people edit.
        if ["Pod", "ReplicaSet", "Event"].contains(&&*list.kind) {
            json::take(&mut object, "/metadata", "managedFields");
        }
        scrub(&mut object);
        self.lines
            .entry(list.plural.clone())
            .or_default()
            .insert(format!("{namespace}/{name}"), object.to_string());
    }

    fn add_pod(&mut self, name: ObjectRef, pod: &Value, extent: &Extent) {
        let statuses =
            pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
        let started = statuses.filter(|it| !it.has("/state/waiting") || it.has("/lastState/terminated"));
        let containers =
            Vec::from_iter(started.map(|it| (it.text("/name").to_owned(), it.has("/lastState/terminated"))));
        let is_ready = pod.condition("Ready").is_some_and(|ready| ready.text("/status") == "True");
        let is_well = is_ready || pod.text("/status/phase") == "Succeeded";
        let namespace = name.namespace.as_deref().unwrap_or_default();
        let is_controller = CONTROLLER_NAMESPACES.contains(&namespace)
            || namespace == "kube-system" && name.name.contains("controller-manager");
        let is_chosen = extent.is_all || is_controller || extent.namespace == name.namespace;
        if !containers.is_empty()
            && (is_chosen || !is_well || containers.iter().any(|(_, has_restarted)| *has_restarted))
        {
            self.pods.insert((is_well, name), containers);
        }
    }
}

impl Archive {
    /// Creates `path`, for its owner alone, and puts the cluster's objects and its pods' logs into it.
    pub async fn begin(client: &Client, path: &Path, extent: &Extent) -> Result<Self, WhyError> {
        let time = live::cluster_time(client).await.map_err(WhyError::Api)?;
        let (objects, lists) = (Mutex::new(Objects::default()), live::lists(Events::All));
        let sink = |list: &Listed, text: &str| objects.lock().add(list, text, extent);
        let (coverage, problems) = live::read_all(client, &lists, &sink).await.map_err(WhyError::Api)?;
        let Objects { lines, pods, mut hosts } = objects.into_inner();
        if lines.is_empty() {
            return Err(WhyError::NothingReadable);
        }
        let hidden = lists.iter().filter(|list| {
            list.name.is_empty() && !coverage.has_all_like(&ObjectRef::cluster(&list.kind, ""))
        });
        let hidden = Vec::from_iter(hidden.map(|list| &*list.plural)).join(", ");
        let hidden = (!hidden.is_empty()).then(|| format!("You may not list all {hidden}."));
        let missing = problems.iter().cloned().chain(hidden).collect();

        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        let file = file.map_err(|source| WhyError::File { path: path.to_owned(), source })?;
        hosts.sort_by_key(|host| host.status.as_ref().is_none_or(|status| status.blockers.is_empty()));
        let mut archive = Self {
            tar: tar::Builder::new(GzEncoder::new(file, Compression::fast())),
            contents: Contents { version: CONTENTS_VERSION, time, coverage, problems },
            hosts,
            gathered: Gathered { path: path.to_owned(), missing, ..Gathered::default() },
        };
        for (plural, lines) in lines {
            archive.gathered.objects += lines.len();
            let items = Vec::from_iter(lines.into_values()).join(",\n");
            archive.add(
                &["objects", &format!("{plural}.json")],
                &format!("{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{items}\n]}}\n"),
            )?;
        }
        let limit = |usual| if extent.is_all { usize::MAX } else { usual };
        archive.note_excess(pods.len(), limit(MAX_PODS), "pods");
        archive.note_excess(archive.hosts.len(), limit(MAX_HOSTS), "Hosts");
        archive.hosts.truncate(limit(MAX_HOSTS));
        archive
            .add_pod_logs(
                client,
                pods.into_iter().take(limit(MAX_PODS)).map(|((_, pod), containers)| (pod, containers)),
                extent.lines,
            )
            .await?;
        Ok(archive)
    }

    fn note_excess(&mut self, count: usize, limit: usize, what: &str) {
        self.gathered.missing.extend(
            (count > limit)
                .then(|| format!("The logs of {} {what} are left out; --all takes them.", count - limit)),
        );
    }

    async fn add_pod_logs(
        &mut self,
        client: &Client,
        pods: impl Iterator<Item = (ObjectRef, Vec<Container>)>,
        lines: u32,
    ) -> Result<(), WhyError> {
        let logs = pods.flat_map(|(pod, containers)| {
            let runs = containers.into_iter().flat_map(|(name, has_restarted)| {
                [Some((name.clone(), false)), has_restarted.then_some((name, true))]
            });
            runs.flatten().map(move |(container, is_previous)| (pod.clone(), container, is_previous))
        });
        let read = async |(pod, container, is_previous): (ObjectRef, String, bool)| {
            (
                live::log(client, &pod, &container, lines.into(), is_previous).await,
                pod,
                container,
                is_previous,
            )
        };
        let mut logs = stream::iter(logs).map(read).buffered(PARALLEL_LOGS);
        while let Some((log, pod, container, is_previous)) = logs.next().await {
            let (namespace, file) = (
                pod.namespace.as_deref().unwrap_or_default(),
                if is_previous { "previous.log" } else { "current.log" },
            );
            match log {
                Ok(log) => {
                    let path =
                        ["namespaces", namespace, "pods", &pod.name, &container, &container, "logs", file];
                    self.add(&path, &redact(&String::from_utf8_lossy(&log)))?;
                    self.gathered.pod_logs += 1;
                }
                // The runtime keeps an earlier container only for a while.
                Err(_) if is_previous => {}
                Err(cause) => self.lacks(&pod, &cause),
            }
        }
        Ok(())
    }

    /// The Hosts whose logs are wanted.
    pub fn hosts(&self) -> Vec<Host> {
        self.hosts.clone()
    }

    /// Adds a Host's logs by their services' names, or notes why there are none.
    pub fn add_host_logs(
        &mut self,
        host: &Host,
        logs: Result<BTreeMap<String, String>, String>,
    ) -> Result<(), WhyError> {
        for (service, log) in
            logs.inspect_err(|cause| self.lacks(&ObjectRef::of(host), cause)).unwrap_or_default()
        {
            self.add(&["hosts", &host.name_any(), &format!("{service}.log")], &redact(&log))?;
            self.gathered.host_logs += 1;
        }
        Ok(())
    }

    fn lacks(&mut self, object: &ObjectRef, cause: &str) {
        self.gathered
            .missing
            .push(one_line(&format!("No log of {object}: {}.", redact(cause).trim_end_matches('.')), 600));
    }

    /// Completes the archive.
    pub fn finish(mut self) -> Result<Gathered, WhyError> {
        self.add(&[CONTENTS_FILE], &serde_json::json!(self.contents).to_string())?;
        self.add(
            &["missing.md"],
            &String::from_iter(self.gathered.missing.iter().map(|line| format!("- {line}\n"))),
        )?;
        let outcome = self.tar.into_inner().and_then(GzEncoder::finish).and_then(|file| file.sync_all());
        outcome.map_err(|source| WhyError::File { path: self.gathered.path.clone(), source })?;
        Ok(self.gathered)
    }

    /// A name from the cluster or a host cannot lead out of its folder.
    fn add(&mut self, parts: &[&str], text: &str) -> Result<(), WhyError> {
        let plain = |part: &&str| {
            if part.trim_matches('.').is_empty() { "_".to_owned() } else { part.replace(['/', '\\'], "_") }
        };
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(self.contents.time.as_second().unsigned_abs());
        let written: io::Result<()> = self.tar.append_data(
            &mut header,
            Path::new(ROOT).join(PathBuf::from_iter(parts.iter().map(plain))),
            text.as_bytes(),
        );
        written.map_err(|source| WhyError::File { path: self.gathered.path.clone(), source })
    }
}
