//! Drain, the disruption budget and kubelet certificate approval.
