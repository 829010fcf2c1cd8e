//! Decides claims and releases. No I/O happens here.

use std::collections::BTreeSet;

use boatswain_api::{Blocker, Reason};
use k8s_openapi::api::core::v1::{ConfigMap, Node};

use super::ledger::{self, Claim};
use crate::{is_ready, pause::paused, wording::some_of};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Nothing needs storing.
    Proceed,
    /// Proceed once these claims have replaced the stored ones.
    Store(Vec<Claim>),
    Refuse(Blocker),
}

/// `node` is absent if it is gone. `nodes` is how many the cluster has.
pub(super) fn claim(stored: &ConfigMap, wanted: &Claim, node: Option<&Node>, nodes: usize) -> Step {
    if let Some(pause) = paused(stored).or_else(|| node.and_then(paused)) {
        return Step::Refuse(pause);
    }
    if !node.is_some_and(is_ready) {
        return Step::Proceed;
    }
    admit(stored, wanted, nodes).unwrap_or_else(Step::Refuse)
}

fn admit(stored: &ConfigMap, wanted: &Claim, nodes: usize) -> Result<Step, Blocker> {
    let mut claims = ledger::claims(stored)?;
    if claims.iter().any(|held| held.uid == wanted.uid && held.node == wanted.node) {
        return Ok(Step::Proceed);
    }
    let allowed = ledger::limit(stored)?.of(nodes);
    // Two holders of one Node take only that Node out of service.
    let disrupted: BTreeSet<&str> = claims.iter().map(|held| held.node.as_str()).collect();
    if disrupted.len() >= allowed && !disrupted.contains(wanted.node.as_str()) {
        return Err(full(&claims, allowed));
    }
    claims.push(wanted.clone());
    Ok(Step::Store(claims))
}

fn full(claims: &[Claim], allowed: usize) -> Blocker {
    let raise = format!("`limit` with {}", ledger::edit_command());
    let (message, remedy) = if allowed == 0 {
        ("The disruption budget allows no disruption at all.".to_owned(), format!("Raise {raise}."))
    } else {
        let holders = some_of(claims.iter().map(|held| &held.holder));
        (
            format!("The disruption budget of {allowed} at a time is in use by {holders}."),
            format!("Wait, ask `boatswain why` about a holder that takes too long, or raise {raise}."),
        )
    };
    Blocker::new(Reason::DisruptionBudgetFull, ledger::reference(), message, remedy)
}

/// Claims that cannot be read are left as they are; they block new claims until a person mends them.
pub(super) fn release(stored: &ConfigMap, uid: &str) -> Step {
    match ledger::claims(stored) {
        Ok(claims) if claims.iter().any(|held| held.uid == uid) => {
            Step::Store(claims.into_iter().filter(|held| held.uid != uid).collect())
        }
        _ => Step::Proceed,
    }
}

#[cfg(test)]
mod tests {
    use boatswain_api::{ObjectRef, names};
    use kube::{Resource, ResourceExt};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{node, seeded};

    fn of(host: &str) -> Claim {
        Claim { holder: ObjectRef::cluster("Host", host), uid: format!("uid-{host}"), node: host.to_owned() }
    }

    fn budget(limit: &str, holders: &[&str]) -> ConfigMap {
        let mut stored = ledger::initial();
        stored.data = Some([("limit".to_owned(), limit.to_owned())].into());
        ledger::set_claims(&mut stored, &holders.iter().map(|host| of(host)).collect::<Vec<_>>());
        stored
    }

    fn pause<K: Resource>(mut object: K) -> K {
        object.annotations_mut().insert(names::PAUSED_ANNOTATION.to_owned(), "true".to_owned());
        object
    }

    fn outcome(stored: &ConfigMap, node: Option<&Node>) -> String {
        match claim(stored, &of("a"), node, 20) {
            Step::Proceed => "proceed".to_owned(),
            Step::Store(claims) => format!("store {}", claims.len()),
            Step::Refuse(blocker) => blocker.reason.to_string(),
        }
    }

    #[test]
    fn only_a_new_disruption_of_a_ready_node_needs_room() {
        let (ready, dead) = (node("a", "True"), node("a", "Unknown"));
        for (stored, node, expected) in [
            (budget("10%", &["b"]), Some(&ready), "store 2"),
            (budget("10%", &["b", "c"]), Some(&ready), "DisruptionBudgetFull"),
            (budget("0", &[]), Some(&ready), "DisruptionBudgetFull"),
            (budget("many", &[]), Some(&ready), "InvalidSpec"),
            (budget("1", &["b", "a"]), Some(&ready), "proceed"),
            (budget("many", &["a"]), Some(&ready), "proceed"),
            (budget("1", &["b"]), Some(&dead), "proceed"),
            (budget("1", &["b"]), None, "proceed"),
        ] {
            assert_eq!(outcome(&stored, node), expected, "{:?}", stored.data);
        }
    }

    #[test]
    fn a_pause_stops_even_a_holder_or_a_dead_node() {
        for ready in ["True", "Unknown"] {
            assert_eq!(outcome(&pause(budget("5", &["a"])), Some(&node("a", ready))), "Paused");
            assert_eq!(outcome(&budget("5", &["a"]), Some(&pause(node("a", ready)))), "Paused");
        }
    }

    #[test]
    fn a_full_budget_names_its_holders() {
        let Step::Refuse(blocker) = claim(&budget("2", &["b", "c"]), &of("a"), Some(&node("a", "True")), 9)
        else {
            panic!("the claim was granted");
        };
        assert_eq!(blocker.message, "The disruption budget of 2 at a time is in use by Host/b, Host/c.");
    }

    #[test]
    fn unreadable_claims_block_and_are_never_overwritten() {
        let stored =
            ConfigMap { data: Some([("claims".to_owned(), "{".to_owned())].into()), ..ledger::initial() };
        assert_eq!(outcome(&stored, Some(&node("a", "True"))), "Malformed");
        assert_eq!(release(&stored, "uid-a"), Step::Proceed);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_limit_holds_and_repeating_a_step_stores_nothing(
            limit in 0..4usize,
            steps in prop::collection::vec((any::<bool>(), 0..6u8, 0..5u8), 0..40),
        ) {
            let mut stored = budget(&limit.to_string(), &[]);
            for (claiming, holder, name) in steps {
                let wanted = Claim { node: name.to_string(), ..of(&holder.to_string()) };
                let node = node(&wanted.node, "True");
                let plan = |stored: &ConfigMap| {
                    if claiming { claim(stored, &wanted, Some(&node), 5) } else { release(stored, &wanted.uid) }
                };
                if let Step::Store(claims) = plan(&stored) {
                    ledger::set_claims(&mut stored, &claims);
                    prop_assert_eq!(plan(&stored), Step::Proceed);
                }
                let claims = ledger::claims(&stored).unwrap();
                prop_assert_eq!(claims.contains(&wanted), claiming && plan(&stored) == Step::Proceed);
                prop_assert!(claims.iter().map(|held| &held.node).collect::<BTreeSet<_>>().len() <= limit);
            }
        }
    }
}
