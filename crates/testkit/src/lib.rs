//! Test support for boatswain.
