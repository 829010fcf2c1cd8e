//! Deletes what a completed release lacks, and says what is left.

use std::collections::HashSet;

use boatswain_manifests::{
    ObjectId,
    apply::{Applier, Pruning, Removal},
};
use boatswain_runtime::ApiError;
use futures::{FutureExt, StreamExt, stream};

use crate::{
    inventory::{Entry, Inventory},
    selection::{Context, Selected},
};

const AT_ONCE: usize = 8;

/// The objects that are to go, and what decides whether each may.
pub(crate) struct Leftovers {
    entries: Vec<Entry>,
    context: Context,
    /// Without namespaces too, since a manifest may give one to an object that has none.
    wanted: HashSet<ObjectId>,
    stamps: HashSet<String>,
}

impl Leftovers {
    pub(crate) fn of(inventory: &Inventory, selected: &Selected, context: &Context) -> Self {
        let kept = || selected.kept().map(|step| &step.manifest);
        let wanted = kept()
            .flat_map(|kept| [kept.id.clone(), ObjectId { namespace: String::new(), ..kept.id.clone() }]);
        Self {
            entries: inventory.leaving(selected).cloned().collect(),
            context: context.clone(),
            wanted: wanted.collect(),
            stamps: kept().map(|kept| kept.stamp().to_owned()).collect(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn keep_only(&mut self, ids: &[ObjectId]) {
        let ids: HashSet<&ObjectId> = ids.iter().collect();
        self.entries.retain(|entry| ids.contains(&entry.id));
    }

    /// What holds other objects comes last, when those have gone.
    pub(crate) async fn remove(
        &self,
        applier: &Applier,
        is_dry_run: bool,
    ) -> Vec<(ObjectId, Result<Removal, ApiError>)> {
        let turn = |id: &ObjectId| u8::from(id.is_crd()) + 2 * u8::from(id.is("", "Namespace"));
        let mut outcomes = Vec::new();
        for wave in 0..=2 {
            let entries = self.entries.iter().filter(|entry| turn(&entry.id) == wave);
            let removals: Vec<_> = entries
                .map(|entry| {
                    async move { (entry.id.clone(), self.remove_one(applier, entry, is_dry_run).await) }
                        .boxed()
                })
                .collect();
            outcomes.extend(stream::iter(removals).buffered(AT_ONCE).collect::<Vec<_>>().await);
        }
        outcomes
    }

    async fn remove_one(
        &self,
        applier: &Applier,
        entry: &Entry,
        is_dry_run: bool,
    ) -> Result<Removal, ApiError> {
        if let Some(what) = self.context.exemption(&entry.id) {
            return Ok(Removal::Held { what, is_emptying: false });
        }
        // One object may be served under two groups, and then only its stamp shows that it is still wanted.
        let is_wanted = |id: &ObjectId, stamp: Option<&str>| {
            self.wanted.contains(id) || stamp.is_some_and(|it| self.stamps.contains(it))
        };
        let (id, api_version) = (&entry.id, entry.api_version.as_str());
        applier
            .prune(Pruning {
                id,
                api_version,
                inherited: entry.inherited,
                is_retained: entry.is_retained,
                is_wanted: &is_wanted,
                is_dry_run,
            })
            .await
    }
}
