//! `why`, `timeline`, `status` and `gather`: on files, and on a live cluster with faults in it.

mod archive;
mod browser;
mod dumps;
mod faults;
mod listings;
mod page;
mod plugin;
pub mod rig;
mod rights;
mod status;
mod stock;
