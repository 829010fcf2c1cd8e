//! Says why something in a cluster is stuck.
