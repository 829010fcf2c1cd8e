//! A set's spec and annotations, checked.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{MachineSet, names},
    selector,
    text::one_line,
};
use jiff::SignedDuration;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

pub(super) struct Settings {
    pub selector: Selector,
    pub replicas: usize,
    pub min_ready: SignedDuration,
    pub replaces_gone: bool,
    /// How many Machines a rollout may add, if template changes are rolled out.
    pub surge: Option<usize>,
    /// Annotations that cannot be read. Each switches off only what it governs.
    pub faults: Vec<Blocker>,
}

impl Settings {
    pub(super) fn of(set: &MachineSet) -> Result<Self, Blocker> {
        let invalid = |message: &str, remedy: &str| {
            Blocker::new(Reason::InvalidSpec, ObjectRef::of(set), message, remedy)
        };
        let recreate =
            "A selector cannot be changed: delete the MachineSet with --cascade=orphan, and create it again.";
        let selector = selector::parse(&set.spec.selector)
            .map_err(|fault| invalid(&format!("spec.selector.{fault}."), recreate))?;
        if selector.selects_all() {
            return Err(invalid("spec.selector is empty, so it selects no Machine.", recreate));
        }
        if !selector.matches(&set.spec.template.metadata.labels) {
            let remedy =
                format!("Give spec.template.metadata.labels what the selector asks for: {selector}.");
            return Err(invalid("spec.selector does not match the template's labels.", &remedy));
        }
        let replicas = usize::try_from(set.spec.replicas)
            .map_err(|_| invalid("spec.replicas is negative.", "Set it to 0 or more."))?;

        let mut faults = Vec::new();
        let mut unreadable = |key: &str, text: &str, forms: &str| {
            let message =
                format!("The annotation {key} is \"{}\", so what it governs is off.", one_line(text, 40));
            faults.push(invalid(&message, &format!("Set it to {forms}, or remove it.")));
        };
        let annotation = |key| set.annotations().get(key).map(|text| text.trim());
        let replaces_gone = annotation(names::REPLACE_GONE_ANNOTATION).is_none_or(|text| {
            text.to_ascii_lowercase().parse().unwrap_or_else(|_| {
                unreadable(names::REPLACE_GONE_ANNOTATION, text, "\"true\" or \"false\"");
                false
            })
        });
        let surge = annotation(names::ROLLOUT_SURGE_ANNOTATION).and_then(|text| {
            surge(text, replicas).or_else(|| {
                unreadable(
                    names::ROLLOUT_SURGE_ANNOTATION,
                    text,
                    "a number above 0, or a share such as \"25%\"",
                );
                None
            })
        });
        let min_ready = SignedDuration::from_secs(set.spec.min_ready_seconds.unwrap_or(0).max(0).into());
        Ok(Self { selector, replicas, min_ready, replaces_gone, surge, faults })
    }
}

/// A share rounds up.
fn surge(text: &str, replicas: usize) -> Option<usize> {
    let positive = |digits: &str| digits.trim_end().parse::<usize>().ok().filter(|number| *number > 0);
    let surge = match text.strip_suffix('%') {
        Some(percent) => replicas.saturating_mul(positive(percent)?).div_ceil(100),
        None => positive(text)?,
    };
    Some(surge.min(replicas))
}
