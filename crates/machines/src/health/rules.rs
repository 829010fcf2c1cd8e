//! A check's spec, parsed. Whatever cannot be read stops the check: a guess here would delete Machines.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{MachineHealthCheck, UnhealthyCondition, names},
    selector,
    text::one_line,
};
use jiff::SignedDuration;
use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::util::intstr::IntOrString};
use kube::{ResourceExt, core::Selector};

const BAREMETAL_STRATEGY: &str = "external-baremetal";

pub(super) struct Rules {
    pub selector: Selector,
    pub conditions: Vec<ConditionRule>,
    pub max_unhealthy: Limit,
    pub startup_timeout: Option<SignedDuration>,
    pub mode: Mode,
}

pub(super) struct ConditionRule {
    pub kind: String,
    pub status: String,
    pub timeout: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Machines(usize),
    Percent(usize),
}

/// What is done to an unhealthy Machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Delete,
    Baremetal,
    Template(TemplateRef),
}

/// A remediation template in the check's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TemplateRef {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
}

/// What is wrong, and what to write instead.
type Fault = (String, &'static str);

impl Rules {
    pub(super) fn of(check: &MachineHealthCheck) -> Result<Self, Blocker> {
        Self::parse(check).map_err(|(message, remedy)| {
            let message = format!("{message} Nothing is remediated.");
            Blocker::new(Reason::InvalidSpec, ObjectRef::of(check), message, remedy)
        })
    }

    fn parse(check: &MachineHealthCheck) -> Result<Self, Fault> {
        let spec = &check.spec;
        let startup_timeout = duration("spec.nodeStartupTimeout", &spec.node_startup_timeout)?;
        Ok(Self {
            selector: selector::parse(&spec.selector)
                .map_err(|fault| (format!("spec.selector.{fault}."), "Correct the selector."))?,
            conditions: spec
                .unhealthy_conditions
                .iter()
                .enumerate()
                .map(condition)
                .collect::<Result<_, _>>()?,
            max_unhealthy: limit(&spec.max_unhealthy)?,
            startup_timeout: Some(startup_timeout).filter(|timeout| !timeout.is_zero()),
            mode: mode(check)?,
        })
    }
}

impl Limit {
    /// A percentage rounds down.
    pub(super) fn of(self, expected: usize) -> usize {
        match self {
            Self::Machines(count) => count,
            Self::Percent(percent) => expected.saturating_mul(percent) / 100,
        }
    }
}

fn condition((position, given): (usize, &UnhealthyCondition)) -> Result<ConditionRule, Fault> {
    let field = format!("spec.unhealthyConditions[{position}]");
    let (kind, status) = (given.kind.trim().to_owned(), given.status.trim().to_owned());
    if kind.is_empty() || status.is_empty() {
        let remedy = "Give both, as in `type: Ready` and `status: \"Unknown\"`.";
        return Err((format!("{field} lacks its type or its status."), remedy));
    }
    Ok(ConditionRule { kind, status, timeout: duration(&format!("{field}.timeout"), &given.timeout)? })
}

fn duration(field: &str, text: &str) -> Result<SignedDuration, Fault> {
    let text = text.trim();
    // kube's parser takes no text at all for zero, and drops a last 0 that has no unit.
    let is_whole = text == "0" || text.ends_with(['s', 'm', 'h']);
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|parsed| is_whole && !parsed.is_negative());
    parsed.and_then(|parsed| std::time::Duration::from(parsed).try_into().ok()).ok_or_else(|| {
        let message = format!("{field} is \"{}\", which is no duration.", one_line(text, 40));
        (message, "Write a number and a unit up to hours, as in 0s, 300s, 1.5h or 1h30m.")
    })
}

fn limit(given: &IntOrString) -> Result<Limit, Fault> {
    let text = match given {
        IntOrString::Int(count) => count.to_string(),
        IntOrString::String(text) => text.trim().to_owned(),
    };
    let limit = match text.strip_suffix('%') {
        Some(percent) => {
            percent.trim_end().parse().ok().filter(|percent| *percent <= 100).map(Limit::Percent)
        }
        None => text.parse().ok().map(Limit::Machines),
    };
    limit.ok_or_else(|| {
        let message =
            format!("spec.maxUnhealthy is \"{}\", which is no count or percentage.", one_line(&text, 40));
        (message, "Write a value such as 2 or \"40%\".")
    })
}

fn mode(check: &MachineHealthCheck) -> Result<Mode, Fault> {
    if let Some(template) = &check.spec.remediation_template {
        return template_ref(template).map(Mode::Template).ok_or_else(|| {
            let remedy = "Give an apiVersion with a group, a kind that ends in Template, and a name.";
            ("spec.remediationTemplate names no template.".to_owned(), remedy)
        });
    }
    let key = names::REMEDIATION_STRATEGY_ANNOTATION;
    match check.annotations().get(key).map(|strategy| strategy.trim()) {
        None | Some("") => Ok(Mode::Delete),
        Some(BAREMETAL_STRATEGY) => Ok(Mode::Baremetal),
        // Whoever mistyped it meant something gentler than deletion.
        Some(other) => Err((
            format!("The annotation {key} is \"{}\", which is no strategy.", one_line(other, 40)),
            "Set it to external-baremetal, or remove it to have unhealthy Machines deleted.",
        )),
    }
}

fn template_ref(given: &ObjectReference) -> Option<TemplateRef> {
    let (group, version) = given.api_version.as_deref()?.split_once('/')?;
    let kind =
        given.kind.as_deref().filter(|kind| kind.trim().strip_suffix("Template").is_some_and(is_word))?;
    let word = |text: &str| Some(text.trim().to_owned()).filter(|text| is_word(text));
    Some(TemplateRef {
        group: word(group)?,
        version: word(version)?,
        kind: word(kind)?,
        name: word(given.name.as_deref()?)?,
    })
}

/// Whether `text` can stand as one segment of a request's path.
pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn durations_are_gos() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            (" 300s ", 300_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            ("2000µs", 2),
        ] {
            assert_eq!(duration("field", text).unwrap().as_millis(), millis, "{text}");
        }
        for text in ["", "300", "5m0", "-5m", "1d", "5 m", "m", "five", "1e400s", "9999999999999999999h"] {
            assert!(duration("field", text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_limit_is_a_count_or_a_share_rounded_down() {
        let of_seven = |given| limit(&serde_json::from_value(given).unwrap()).ok().map(|limit| limit.of(7));
        for (given, allowed) in [(json!(2), 2), (json!("2"), 2), (json!("40%"), 2), (json!("10%"), 0)] {
            assert_eq!(of_seven(given), Some(allowed));
        }
        for given in [json!(-1), json!(""), json!("101%"), json!("1.5"), json!("all")] {
            assert_eq!(of_seven(given), None);
        }
    }

    #[test]
    fn a_template_reference_cannot_lead_to_another_path() {
        for (api_version, kind, name, sound) in [
            ("a.example/v1", "RebootTemplate", "slow", true),
            ("v1", "PodTemplate", "slow", false),
            ("a.example/v1", "Reboot", "slow", false),
            ("a.example/v1", "Template", "slow", false),
            ("a.example/v1/x", "RebootTemplate", "slow", false),
            ("a.example/v1", "RebootTemplate", "../slow", false),
        ] {
            let given = json!({ "apiVersion": api_version, "kind": kind, "name": name });
            assert_eq!(
                template_ref(&serde_json::from_value(given.clone()).unwrap()).is_some(),
                sound,
                "{given}"
            );
        }
    }
}
