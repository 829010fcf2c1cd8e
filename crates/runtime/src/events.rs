//! Events, without repeats.
//!
//! An event's name is a digest of its object and its text. A repeat, even from another process,
//! therefore counts up one Event, and within half an hour it is not sent at all.

use std::{collections::HashMap, time::Duration};

use boatswain_api::{names, text::one_line};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::{ApiError, ApiResultExt};

const QUIET_PERIOD: Duration = Duration::from_secs(30 * 60);
/// Past this many remembered events, all are forgotten: a repeat costs a write, a leak costs the process.
const REMEMBERED_LIMIT: usize = 4096;

/// Whether an event is news or trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Something happened as intended.
    Normal,
    /// Something needs attention.
    Warning,
}

pub(crate) struct Recorder {
    client: Client,
    sent: Mutex<HashMap<String, Instant>>,
}

pub(crate) fn draft(object: ObjectReference, severity: Severity, reason: &str, message: &str) -> Event {
    let message = one_line(message, 1024);
    let uid = object.uid.as_deref().unwrap_or_default();
    let digest: String =
        hex::encode(Sha256::digest([uid, reason, &message].join("\n"))).chars().take(16).collect();
    let stem: String = object.name.iter().flat_map(|name| name.chars()).take(200).collect();
    let now = Time(Timestamp::now());
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{}.{digest}", stem.trim_end_matches(['.', '-']))),
            // The API server accepts no other namespace for a cluster-scoped object's events.
            namespace: Some(object.namespace.clone().unwrap_or_else(|| "default".to_owned())),
            ..ObjectMeta::default()
        },
        involved_object: object,
        type_: Some(format!("{severity:?}")),
        reason: Some(reason.to_owned()),
        message: Some(message),
        count: Some(1),
        first_timestamp: Some(now.clone()),
        last_timestamp: Some(now),
        source: Some(EventSource { component: Some(names::PROGRAM.to_owned()), host: None }),
        ..Event::default()
    }
}

impl Recorder {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, sent: Mutex::default() }
    }

    pub(crate) async fn send(&self, event: Event) -> Result<(), ApiError> {
        let name = event.metadata.name.clone().unwrap_or_default();
        if self.sent.lock().get(&name).is_some_and(|at| at.elapsed() < QUIET_PERIOD) {
            return Ok(());
        }
        self.create_or_count(&name, event).await.during(|| format!("record Event/{name}"))?;
        let mut sent = self.sent.lock();
        if sent.len() >= REMEMBERED_LIMIT {
            sent.clear();
        }
        sent.insert(name, Instant::now());
        Ok(())
    }

    async fn create_or_count(&self, name: &str, event: Event) -> Result<Event, kube::Error> {
        let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
        let events = Api::<Event>::namespaced(self.client.clone(), namespace);
        match events.create(&PostParams::default(), &event).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                let mut stored = events.get(name).await?;
                stored.count = Some(stored.count.unwrap_or(1).saturating_add(1));
                stored.last_timestamp = event.last_timestamp;
                events.replace(name, &PostParams::default(), &stored).await
            }
            created => created,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(uid: &str, message: &str) -> String {
        let object = ObjectReference { name: Some("a".into()), uid: Some(uid.into()), ..Default::default() };
        draft(object, Severity::Warning, "Unreachable", message).metadata.name.unwrap()
    }

    #[test]
    fn only_the_same_news_about_the_same_object_shares_a_name() {
        assert_eq!(name("1", "down"), name("1", "down"));
        assert_ne!(name("1", "down"), name("2", "down"));
        assert_ne!(name("1", "down"), name("1", "slow"));
    }
}
