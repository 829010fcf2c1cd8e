//! The claims on subnets whose HostSubnets may be on their way, as one ConfigMap stores them.
//!
//! A creation takes no precondition, so it cannot be fenced: one that a former leader sent may land at any
//! moment. Three rules keep subnets apart all the same.
//!
//! 1. Each attempt to create a HostSubnet follows a compare-and-swap that stores its claim.
//! 2. A claim is dropped early only by the process that made it, once each of its attempts was answered.
//!    Any other claim stays until no request can still be under way.
//! 3. A process that finds a version which it did not write lists the HostSubnets afresh before it claims.
//!
//! So whatever another process gave out is in the ledger that is swapped, or in that list.

use std::collections::BTreeMap;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    names::{MANAGED_BY_LABEL, NAMESPACE, PROGRAM},
    network::{HostSubnet, names},
};
use ipnet::Ipv4Net;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const VERSION: u64 = 1;
const ENTRY: &str = "ledger";
/// TCP gives up on a request after about 15 minutes, and the API server after one more.
pub(crate) const CLAIM_LIFE: SignedDuration = SignedDuration::from_mins(20);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// For each range, the subnet after which its search resumes.
    pub last: BTreeMap<String, String>,
    pub claims: Vec<Claim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub name: String,
    #[serde(with = "crate::cidr::as_text")]
    pub subnet: Ipv4Net,
    pub until: Timestamp,
    /// What replaces a HostSubnet that asked for a subnet. Nothing else remembers that once it is deleted, so
    /// such a claim does not expire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<Box<HostSubnet>>,
    /// Whether this process made the claim, and knows how each creation under it ended.
    #[serde(skip)]
    pub is_accounted_for: bool,
}

impl Claim {
    pub(crate) fn expiry(&self) -> Option<Timestamp> {
        self.successor.is_none().then_some(self.until)
    }

    /// About the bytes that it takes when stored.
    pub(crate) fn weight(&self) -> usize {
        self.name.len() + 90 + self.successor.as_deref().map_or(0, weight_of)
    }
}

pub(crate) fn weight_of(subnet: &HostSubnet) -> usize {
    json!(subnet).to_string().len()
}

pub(crate) fn reference() -> ObjectRef {
    ObjectRef::namespaced("ConfigMap", NAMESPACE, names::CLAIMS_CONFIG_MAP)
}

impl Ledger {
    pub(crate) fn read(stored: Option<&ConfigMap>) -> Result<Self, Blocker> {
        let Some(text) = stored.and_then(|stored| stored.data.as_ref()?.get(ENTRY)) else {
            return Ok(Self::default());
        };
        let unreadable = |fault: String| {
            Blocker::new(
                Reason::Malformed,
                reference(),
                format!("No subnet is given out, because {} cannot be read: {fault}.", reference()),
                format!(
                    "Run the boatswain that wrote it, or `kubectl -n {NAMESPACE} delete configmap {}`, which \
                     changes no HostSubnet.",
                    names::CLAIMS_CONFIG_MAP
                ),
            )
        };
        let fields: Value = serde_json::from_str(text).map_err(|error| unreadable(error.to_string()))?;
        if fields.get("version").and_then(Value::as_u64) != Some(VERSION) {
            return Err(unreadable(format!("its version is not {VERSION}")));
        }
        serde_json::from_str(text).map_err(|error| unreadable(error.to_string()))
    }

    /// The ConfigMap that replaces the one with this metadata, or is the first.
    pub(crate) fn stored(&self, metadata: Option<ObjectMeta>) -> ConfigMap {
        let metadata = metadata.unwrap_or_else(|| ObjectMeta {
            name: Some(names::CLAIMS_CONFIG_MAP.to_owned()),
            namespace: Some(NAMESPACE.to_owned()),
            labels: Some([(MANAGED_BY_LABEL.to_owned(), PROGRAM.to_owned())].into()),
            ..ObjectMeta::default()
        });
        let text = json!({ "version": VERSION, "last": self.last, "claims": self.claims }).to_string();
        ConfigMap { metadata, data: Some([(ENTRY.to_owned(), text)].into()), ..ConfigMap::default() }
    }

    pub(crate) fn claims_of(&self, name: &str) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(move |claim| claim.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(text: &str) -> ConfigMap {
        ConfigMap { data: Some([(ENTRY.to_owned(), text.to_owned())].into()), ..ConfigMap::default() }
    }

    #[test]
    fn the_first_format_opens_and_no_stored_claim_is_accounted_for() {
        let text = r#"{"version":1,"last":{"10.0.0.0/8":"10.0.1.0/24"},
            "claims":[{"name":"a","subnet":"10.0.1.0/24","until":"2030-01-01T00:00:00Z"}]}"#;
        let ledger = Ledger::read(Some(&holding(text))).unwrap();
        let mut own = ledger.clone();
        own.claims[0].is_accounted_for = true;
        assert_eq!(Ledger::read(Some(&own.stored(None))).unwrap(), ledger);
    }

    #[test]
    fn a_later_or_damaged_ledger_is_not_taken_for_an_empty_one() {
        for text in [r#"{"version":2,"last":{},"claims":[]}"#, r#"{"version":1,"claims":7}"#, "{"] {
            assert_eq!(Ledger::read(Some(&holding(text))).unwrap_err().reason, Reason::Malformed);
        }
    }
}
