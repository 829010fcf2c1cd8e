//! Keeps statuses and events short, however many Machines they are about.

use std::collections::BTreeMap;

use boatswain_api::{Blocker, Reason};
use boatswain_nodes::some_of;

const NAMED: usize = 3;

/// "Machine a", or "5 Machines: a, b, c and 2 more".
pub(crate) fn machines(names: &[impl AsRef<str>]) -> String {
    let named = some_of(names.iter().map(AsRef::<str>::as_ref));
    match names.len() {
        1 => format!("Machine {named}"),
        all => format!("{all} Machines: {named}"),
    }
}

/// The first few different blockers of each reason. The last of them says how many were left out.
pub(crate) fn condensed(blockers: Vec<Blocker>) -> Vec<Blocker> {
    let mut kept: Vec<Blocker> = Vec::new();
    let mut left_out: BTreeMap<Reason, usize> = BTreeMap::new();
    for blocker in blockers {
        if kept.contains(&blocker) {
            continue;
        }
        if kept.iter().filter(|held| held.reason == blocker.reason).count() < NAMED {
            kept.push(blocker);
        } else {
            *left_out.entry(blocker.reason).or_default() += 1;
        }
    }
    for (reason, more) in left_out {
        if let Some(last) = kept.iter_mut().rfind(|held| held.reason == reason) {
            last.message = format!("{} The same holds for {more} more.", last.message);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::upkeep::testing::running;

    #[test]
    fn a_thousand_blockers_of_one_reason_hide_no_other() {
        let about = |number: usize, reason| running(&number.to_string()).blocker(reason, "waits.", "Wait.");
        let many = (0..1000).map(|number| about(number, Reason::MachineFailed));
        let kept = condensed(many.chain([about(0, Reason::Paused), about(0, Reason::Paused)]).collect());
        assert_eq!(kept.len(), 4);
        assert_eq!(kept[2].message, "Machine 2 waits. The same holds for 997 more.");
        assert_eq!(kept[3].reason, Reason::Paused);
    }
}
