//! Watches the namespaces that a group selects. No other namespace is ever looked at.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use boatswain_api::operators::ClusterServiceVersion;
use boatswain_manifests::{
    json::Lookup,
    live::{Change, Selection, Watcher},
};
use boatswain_runtime::Cache;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::{context::Queues, naming::namespace_of, wakers::wake_all_in};

/// Absent until the first list has ended, or has failed for this cause.
type Names = Option<Result<BTreeSet<String>, String>>;

struct Watch {
    labels: String,
    names: Arc<Mutex<Names>>,
    _task: JoinSet<()>,
}

pub(crate) struct Selections {
    watcher: Watcher,
    queues: Queues,
    csvs: Cache<ClusterServiceVersion>,
    /// By the group's key.
    watches: Mutex<HashMap<String, Watch>>,
}

impl Selections {
    pub(crate) fn new(watcher: &Watcher, queues: &Queues, csvs: Cache<ClusterServiceVersion>) -> Self {
        Self { watcher: watcher.clone(), queues: queues.clone(), csvs, watches: Mutex::default() }
    }

    /// The namespaces that `labels` select. Each change of them wakes the group and its members.
    pub(super) fn namespaces(&self, group: &str, labels: &str) -> Names {
        let mut watches = self.watches.lock();
        if watches.get(group).is_none_or(|watch| watch.labels != labels) {
            watches.insert(group.to_owned(), self.start(group, labels));
        }
        watches.get(group)?.names.lock().clone()
    }

    pub(super) fn stop(&self, group: &str) {
        self.watches.lock().remove(group);
    }

    fn start(&self, group: &str, labels: &str) -> Watch {
        let (names, mut task) = (Arc::<Mutex<Names>>::default(), JoinSet::new());
        let (shared, queues, csvs, group) =
            (names.clone(), self.queues.clone(), self.csvs.clone(), group.to_owned());
        let (mut seen, mut is_listing) = (BTreeSet::new(), true);
        let selection = Selection { labels: labels.to_owned(), ..Selection::all("v1", "Namespace") };
        let watch = self.watcher.clone().follow(selection, move |change| {
            let mut failure = None;
            match change {
                Change::Listing => (seen, is_listing) = (BTreeSet::new(), true),
                Change::Listed => is_listing = false,
                // Nothing can be made in a namespace that is being deleted.
                Change::Put(it) if !it.has("/metadata/deletionTimestamp") => {
                    _ = seen.insert(it.text("/metadata/name").to_owned())
                }
                Change::Put(it) | Change::Gone(it) => drop(seen.remove(it.text("/metadata/name"))),
                // Targets that are known stay so through an outage.
                Change::Failing(Some(cause)) if shared.lock().is_none() => failure = Some(cause),
                Change::NotServed | Change::Failing(_) => {}
            }
            let news = failure.map(Err).or_else(|| (!is_listing).then(|| Ok(seen.clone())));
            if news.is_some() && std::mem::replace(&mut *shared.lock(), news.clone()) != news {
                queues.groups.add(&group);
                wake_all_in(&csvs, namespace_of(&group), &queues.csvs);
            }
        });
        task.spawn(async { match watch.await {} });
        Watch { labels: labels.to_owned(), names, _task: task }
    }
}
