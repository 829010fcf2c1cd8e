//! What the leader says of itself on its Lease, where `why` can read it without reaching the process.

use boatswain_api::{Blocker, names};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

const VERSION: u32 = 1;

/// The leader's account of itself, as of its last renewal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaderReport {
    version: u32,
    /// A successor that writes no report leaves this one on the Lease.
    holder: String,
    /// The components that it runs.
    pub components: Vec<String>,
    /// What holds the process as a whole back.
    pub blockers: Vec<Blocker>,
}

impl LeaderReport {
    pub(crate) fn new(holder: &str, components: &[String], blockers: Vec<Blocker>) -> Self {
        Self { version: VERSION, holder: holder.to_owned(), components: components.to_vec(), blockers }
    }

    /// The report of the Lease's present holder, if it wrote one that this version can read.
    pub fn on(lease: &Lease) -> Option<Self> {
        let report: Self = serde_json::from_str(lease.annotations().get(names::LEADER_ANNOTATION)?).ok()?;
        let holder = lease.spec.as_ref()?.holder_identity.as_ref()?;
        (report.version == VERSION && report.holder == *holder).then_some(report)
    }

    /// Whether the leader runs this component.
    pub fn runs(&self, component: &str) -> bool {
        self.components.iter().any(|running| running == component)
    }

    pub(crate) fn write_on(&self, lease: &mut Lease) {
        lease.annotations_mut().insert(names::LEADER_ANNOTATION.to_owned(), json!(self).to_string());
    }
}
