//! What a person asks from the command line. These change only what a person could; the component does the work.

mod listing;
mod lookup;
mod removal;
mod steering;
mod subscribing;

use std::time::Duration;

pub use self::{
    listing::{Installed, Offer, installed, search},
    lookup::{progress_of, subscription_to},
    removal::{Removal, Removed},
    steering::{approve, roll_back},
    subscribing::{Draft, Wish},
};

/// How often a person's command looks again.
pub const POLL: Duration = Duration::from_millis(300);
