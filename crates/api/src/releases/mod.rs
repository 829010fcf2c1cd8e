//! OpenShift's ClusterVersion and ClusterOperator.
//!
//! A cluster may serve OpenShift's own CRDs, which prune every field that they do not know. So all that
//! boatswain adds stands in the [`Record`].

mod condition;
pub mod names;
mod operator;
mod record;
mod version;

pub use condition::StatusCondition;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use operator::{
    ClusterOperator, ClusterOperatorSpec, ClusterOperatorStatus, OperandVersion, RelatedObject,
};
pub use record::{Pass, Pin, Record};
pub use version::{
    CapabilitiesSpec, CapabilitiesStatus, ClusterVersion, ClusterVersionSpec, ClusterVersionStatus,
    ConditionalUpdate, HistoryEntry, MatchingRule, Override, PromQl, Release, Risk, Update, UpdateState,
};

pub use crate::condition::stored_time;

/// The definitions of these resources, for a cluster that lacks OpenShift's.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![ClusterVersion::crd(), ClusterOperator::crd()]
}
