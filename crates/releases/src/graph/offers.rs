//! What an update graph offers one version. No I/O happens here.

use std::collections::{BTreeSet, HashMap};

use boatswain_api::{
    releases::{ConditionalUpdate, MatchingRule, Release, Risk, StatusCondition},
    text::one_line,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Offers;
use crate::{
    payload::{describe, parse_version},
    settings::web_url,
};

/// OpenShift's CRD allows no more.
const MAX_OFFERS: usize = 500;
const MAX_RISKS: usize = 200;
/// For each of the two lists. Conditions repeat the risks' messages, and etcd takes 1.5 MiB in all.
const MAX_LIST_BYTES: usize = 256 << 10;
/// Each target gets its own copy of its rules.
const MAX_RULES_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Graph {
    nodes: Vec<Node>,
    edges: Option<Vec<(usize, usize)>>,
    conditional_edges: Option<Vec<RiskyEdges>>,
}

#[derive(Deserialize)]
struct Node {
    version: String,
    payload: String,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct RiskyEdges {
    edges: Vec<Edge>,
    risks: Vec<Risk>,
}

#[derive(Deserialize)]
struct Edge {
    from: String,
    to: String,
}

impl Graph {
    pub(super) fn parse(body: &[u8]) -> Result<Self, String> {
        let graph: Self = serde_json::from_slice(body).map_err(|error| one_line(&error.to_string(), 200))?;
        if graph.edges.iter().flatten().any(|(from, to)| *from.max(to) >= graph.nodes.len()) {
            return Err("an edge leads to no node".to_owned());
        }
        Ok(graph)
    }

    /// The updates from `version`, with no verdict on their risks yet. Absent if the graph lacks it.
    pub(super) fn offers(&self, version: &str, image: &str) -> Option<Offers> {
        let release = |node: &Node| {
            parse_version(&node.version)
                .ok()
                .map(|_| describe(&node.version, &one_line(&node.payload, 1000), &node.metadata))
        };
        let (position, node) = self.nodes.iter().enumerate().find(|(_, node)| node.version == version)?;
        let running = release(node)?;
        let edges = self.edges.iter().flatten().filter(|(from, _)| *from == position);
        let targets: BTreeSet<usize> = edges.map(|(_, to)| *to).collect();
        let mut available: Vec<Release> =
            targets.into_iter().filter_map(|to| release(self.nodes.get(to)?)).take(MAX_OFFERS).collect();
        let by_version: HashMap<&str, &Node> =
            self.nodes.iter().map(|node| (node.version.as_str(), node)).collect();
        // The way to the same version's multi-architecture image.
        available
            .extend((running.architecture == "Multi" && running.image != image).then(|| running.clone()));
        let mut risky: Vec<(Release, &[Risk])> = Vec::new();
        for group in self.conditional_edges.iter().flatten() {
            let targets = group.edges.iter().filter(|edge| edge.from == version);
            let targets = targets.filter_map(|edge| release(by_version.get(edge.to.as_str())?));
            risky.extend(
                targets
                    .take(MAX_OFFERS.saturating_sub(risky.len()))
                    .map(|target| (target, group.risks.as_slice())),
            );
        }
        available.retain(|release| risky.iter().all(|(target, _)| target.image != release.image));
        let once = risky
            .iter()
            .filter(|(target, _)| risky.iter().filter(|(other, _)| other.image == target.image).count() == 1);
        let conditional = once.filter_map(|(release, risks)| {
            Some(ConditionalUpdate {
                release: release.clone(),
                risks: usable(risks)?,
                conditions: Vec::new(),
            })
        });
        let (available, conditional) = (storable(available), storable(conditional));
        Some(Offers { running, available, conditional, ..Offers::default() })
    }
}

/// As many as fit in the ClusterVersion's status, which could otherwise not be written at all.
fn storable<T: Serialize>(offers: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut bytes = 0;
    let fits = |offer: &T| {
        bytes += serde_json::to_vec(offer).map_or(0, |json| json.len());
        bytes <= MAX_LIST_BYTES
    };
    offers.into_iter().take_while(fits).collect()
}

/// The risks with the rules that we know, unless one is left without, or could not be stored.
fn usable(risks: &[Risk]) -> Option<Vec<Risk>> {
    let rules = risks.iter().flat_map(|risk| &risk.matching_rules).take(MAX_RULES_BYTES);
    if risks.len() > MAX_RISKS
        || rules.map(|rule| 100 + query_of(rule).map_or(0, str::len)).sum::<usize>() > MAX_RULES_BYTES
    {
        return None;
    }
    let cleaned = |risk: &Risk| {
        let rules: Vec<MatchingRule> = risk
            .matching_rules
            .iter()
            .filter(|rule| rule.kind == "Always" || query_of(rule).is_some())
            .cloned()
            .collect();
        let (name, message) = (one_line(&risk.name, 200), one_line(&risk.message, 2000));
        let url = web_url(&one_line(&risk.url, 1000))
            .filter(|_| !rules.is_empty() && !name.is_empty() && !message.is_empty())?;
        Some(Risk { name, message, url: url.into(), matching_rules: rules })
    };
    let risks: Vec<Risk> = risks.iter().map(cleaned).collect::<Option<_>>()?;
    let names: BTreeSet<&str> = risks.iter().map(|risk| risk.name.as_str()).collect();
    (names.len() == risks.len() && !risks.is_empty()).then_some(risks)
}

fn query_of(rule: &MatchingRule) -> Option<&str> {
    rule.promql
        .as_ref()
        .map(|it| it.promql.as_str())
        .filter(|query| rule.kind == "PromQL" && !query.trim().is_empty())
}

pub(super) fn queries(offers: &Offers) -> BTreeSet<String> {
    let rules =
        offers.conditional.iter().flat_map(|update| &update.risks).flat_map(|risk| &risk.matching_rules);
    rules.filter_map(query_of).map(str::to_owned).collect()
}

/// Whether the risk applies, by the first rule that can tell.
fn applies(risk: &Risk, answers: &HashMap<String, Result<bool, String>>) -> Result<bool, String> {
    let answers = risk
        .matching_rules
        .iter()
        .map(|rule| query_of(rule).and_then(|query| answers.get(query)).cloned().unwrap_or(Ok(true)));
    answers.reduce(Result::or).unwrap_or(Ok(true))
}

/// Gives each conditional update its verdict, lists the recommended ones as available, and puts the newest first.
pub(super) fn judge(offers: &mut Offers, answers: &HashMap<String, Result<bool, String>>) {
    for update in &mut offers.conditional {
        let verdicts = update.risks.iter().map(|risk| (risk, applies(risk, answers)));
        offers.risks.extend(verdicts.clone().map(|(risk, applies)| (risk.name.clone(), applies.ok())));
        let open: Vec<_> = verdicts.filter(|(_, applies)| *applies != Ok(false)).collect();
        let told = open.iter().map(|(risk, applies)| match applies {
            Ok(_) => format!("{} {}", risk.message, risk.url),
            Err(why) => {
                format!("Whether {} applies is not known: {why}. {} {}", risk.name, risk.message, risk.url)
            }
        });
        let message = one_line(&told.collect::<Vec<_>>().join(" "), 8000);
        let is_word = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric())
        };
        let (recommended, verdict) = match open.as_slice() {
            [] => (Some(true), ("NotExposedToRisks", "None of the known risks applies to this cluster.")),
            all if all.iter().all(|(_, applies)| applies.is_err()) => {
                (None, ("EvaluationFailed", message.as_str()))
            }
            [(risk, _)] => (
                Some(false),
                (if is_word(&risk.name) { risk.name.as_str() } else { "ExposedToRisks" }, message.as_str()),
            ),
            _ => (Some(false), ("MultipleReasons", message.as_str())),
        };
        StatusCondition::set(&mut update.conditions, "Recommended", recommended, verdict, Timestamp::now());
        offers.available.extend((recommended == Some(true)).then(|| update.release.clone()));
    }
    let newest_first = |release: &Release| std::cmp::Reverse(parse_version(&release.version).ok());
    offers.available.sort_by_cached_key(newest_first);
    offers.available.dedup();
    offers.available.truncate(MAX_OFFERS);
    offers.conditional.sort_by_cached_key(|update| newest_first(&update.release));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn risk(name: &str, rules: &[&str]) -> Value {
        let rule = |rule: &&str| match *rule {
            "Always" | "Later" => json!({ "type": rule }),
            query => json!({ "type": "PromQL", "promql": { "promql": query } }),
        };
        json!({ "name": name, "message": "It breaks.", "url": "https://example.com/", "matchingRules": Vec::from_iter(rules.iter().map(rule)) })
    }

    #[test]
    fn the_offers_fit_in_a_status_however_many_there_are() {
        let mut long = risk("A", &["Always"]);
        long["message"] = json!("x".repeat(2000));
        let versions = || (0..=MAX_OFFERS).map(|patch| format!("1.0.{patch}"));
        let graph = json!({
            "nodes": Vec::from_iter(versions().map(|version| json!({ "version": version, "payload": format!("r/a:{version}") }))),
            "conditionalEdges": [{ "edges": Vec::from_iter(versions().skip(1).map(|to| json!({ "from": "1.0.0", "to": to }))), "risks": [long] }],
        });
        let offers =
            Graph::parse(graph.to_string().as_bytes()).unwrap().offers("1.0.0", "r/a:1.0.0").unwrap();
        assert!((100_000..400_000).contains(&json!(offers.conditional).to_string().len()));
    }

    #[test]
    fn each_conditional_update_gets_the_verdict_of_its_first_rule_that_can_tell() {
        let groups = [
            ("1.0.1", json!([risk("A", &["broken", "no", "Always"])])),
            ("1.0.2", json!([risk("A", &["Later", "yes"]), risk("B", &["no"])])),
            ("1.0.3", json!([risk("A", &["broken"])])),
            ("1.0.4", json!([risk("A", &["broken"]), risk("B", &["Always"])])),
            ("1.0.5", json!([risk("odd name", &["Always"])])),
            ("1.0.6", json!([risk("A", &["Later"])])),
            ("1.0.7", json!([risk("A", &["no"])])),
            ("1.0.7", json!([risk("B", &["no"])])),
        ];
        let graph = json!({
            "nodes": Vec::from_iter((0..=10).map(|patch| json!({ "version": format!("1.0.{patch}"), "payload": format!("r/a:{patch}") }))),
            "edges": [[0, 2], [0, 6], [0, 9], [0, 10], [1, 8]],
            "conditionalEdges": groups.map(|(to, risks)| json!({ "edges": [{ "from": "1.0.0", "to": to }], "risks": risks })),
        });
        let graph = Graph::parse(graph.to_string().as_bytes()).unwrap();
        let mut offers = graph.offers("1.0.0", "r/a:0").unwrap();
        judge(
            &mut offers,
            &[("yes".into(), Ok(true)), ("no".into(), Ok(false)), ("broken".into(), Err("down".into()))]
                .into(),
        );
        assert_eq!(
            Vec::from_iter(offers.available.iter().map(|release| &release.version)),
            ["1.0.10", "1.0.9", "1.0.1"]
        );
        let verdicts = offers.conditional.iter().map(|it| {
            format!("{} {} {}", it.release.version, it.conditions[0].status, it.conditions[0].reason)
        });
        assert_eq!(
            Vec::from_iter(verdicts),
            [
                "1.0.5 False ExposedToRisks",
                "1.0.4 False MultipleReasons",
                "1.0.3 Unknown EvaluationFailed",
                "1.0.2 False A",
                "1.0.1 True NotExposedToRisks"
            ]
        );
        assert!(graph.offers("2.0.0", "").is_none());
        assert!(Graph::parse(br#"{"nodes": [], "edges": [[0, 1]]}"#).is_err());
    }
}
