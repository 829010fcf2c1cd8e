//! Joins, upgrades and removes hosts over SSH.
