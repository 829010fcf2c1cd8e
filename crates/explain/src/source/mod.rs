//! Where objects and logs are read from: a live cluster, or a dump. Either fills an `Intake`, which becomes a snapshot.

mod coverage;
pub(crate) mod dump;
mod files;
mod intake;
pub(crate) mod live;

use std::{collections::BTreeSet, path::PathBuf};

use kube::Client;

pub(crate) use self::{
    coverage::Coverage,
    intake::{Intake, Parsed, trimmed},
};
use crate::{
    Target, WhyError,
    logs::{LogId, Logs},
    snapshot::Snapshot,
};

/// What is explained.
#[derive(Clone)]
pub enum Source {
    /// A cluster. Where a kind may not be listed everywhere, it is listed in the client's own namespace.
    Cluster(Client),
    /// Files, folders and archives.
    Dump(Vec<PathBuf>),
}

impl Source {
    /// `target` is read too, whatever its kind.
    pub(crate) async fn snapshot(&self, target: Option<&Target>) -> Result<Snapshot, WhyError> {
        let intake = match self {
            Self::Cluster(client) => live::read(client, target).await.map_err(WhyError::Api)?,
            Self::Dump(paths) => dump::read(paths, target)?,
        };
        Ok(Snapshot::of(intake))
    }

    /// Where an object is looked for if it is in several namespaces, or in none.
    pub(crate) fn usual_namespace(&self) -> &str {
        match self {
            Self::Cluster(client) => client.default_namespace(),
            Self::Dump(_) => "default",
        }
    }

    /// Adds those of `wanted` that can be had.
    pub(crate) async fn add_logs(&self, logs: &mut Logs, wanted: BTreeSet<LogId>) -> Result<(), WhyError> {
        match self {
            Self::Cluster(client) => logs.read = live::logs(client, wanted).await,
            Self::Dump(paths) => logs.read = dump::logs(paths, &wanted)?,
        }
        Ok(())
    }
}
