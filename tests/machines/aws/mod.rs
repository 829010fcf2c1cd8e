//! Machines on AWS, against moto behind the stand-in's proxy.

mod balancers;
mod corpus;
mod doubts;
mod faults;
mod incident;
pub mod provider;
pub mod rig;
mod scale;
