//! A report as text for a terminal. Objects that are in the same trouble share a paragraph.

use std::collections::{BTreeSet, HashSet};

use boatswain_api::{Blocker, Reason};

use crate::{Finding, Report};

/// This many alike objects are shown one by one; of more, this many names and messages are.
const SHOWN: usize = 3;
const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";

impl Report {
    /// The report as text, with or without terminal colours.
    pub fn render(&self, colour: bool) -> String {
        let mut page = Page { colour, lines: Vec::new() };
        for group in alike(&self.findings) {
            if group.len() <= SHOWN {
                group.iter().for_each(|finding| page.finding(finding));
            } else {
                page.group(&group);
            }
        }
        if !self.unread.is_empty() {
            page.lines.push(format!("Left out, because you may not list them: {}.", self.unread.join(", ")));
        }
        if !self.has_trouble() {
            let all =
                if self.unread.is_empty() { "Nothing is stuck." } else { "Nothing that was read is stuck." };
            page.lines.push(page.paint(GREEN, all));
        }
        format!("{}\n", page.lines.join("\n").trim_end())
    }
}

/// Groups findings by kind, state and reasons, in the order of their first members.
fn alike(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut groups: Vec<(_, Vec<&Finding>)> = Vec::new();
    for finding in findings {
        let reasons: BTreeSet<Reason> = finding.blockers.iter().map(|blocker| blocker.reason).collect();
        let likeness = (&finding.subject.kind, &finding.state, reasons);
        match groups.iter_mut().find(|(known, _)| *known == likeness) {
            Some((_, members)) => members.push(finding),
            None => groups.push((likeness, vec![finding])),
        }
    }
    groups.into_iter().map(|(_, members)| members).collect()
}

struct Page {
    colour: bool,
    lines: Vec<String>,
}

impl Page {
    fn finding(&mut self, finding: &Finding) {
        self.lines.push(format!("{}: {}", self.paint(BOLD, &finding.subject.to_string()), finding.state));
        self.lines.extend(finding.notes.iter().map(|note| format!("  {note}")));
        self.blockers(&finding.blockers.iter().collect::<Vec<_>>());
        self.lines.push(String::new());
    }

    fn group(&mut self, group: &[&Finding]) {
        let Some(first) = group.first() else { return };
        let names: Vec<&str> =
            group.iter().take(SHOWN).map(|finding| finding.subject.name.as_str()).collect();
        self.lines.push(format!(
            "{} ({} and {} more): {}",
            self.paint(BOLD, &format!("{} {}s", group.len(), first.subject.kind)),
            names.join(", "),
            group.len() - names.len(),
            first.state
        ));

        let mut seen = HashSet::new();
        let notes: Vec<_> =
            group.iter().flat_map(|finding| &finding.notes).filter(|note| seen.insert(*note)).collect();
        self.lines.extend(notes.iter().take(SHOWN).map(|note| format!("  {note}")));
        let mut unshown = notes.len().saturating_sub(SHOWN);

        let mut blockers: Vec<&Blocker> = group.iter().flat_map(|finding| &finding.blockers).collect();
        blockers.retain(|blocker| seen.insert(&blocker.message));
        blockers.sort_by_key(|blocker| blocker.reason);
        for same_reason in blockers.chunk_by(|a, b| a.reason == b.reason) {
            self.blockers(same_reason.get(..SHOWN).unwrap_or(same_reason));
            unshown += same_reason.len().saturating_sub(SHOWN);
        }
        if unshown > 0 {
            self.lines.push(format!("  {unshown} more like these; `boatswain why -o json` has them all."));
        }
        self.lines.push(String::new());
    }

    /// Neighbours with one remedy have it printed once, after the last of them.
    fn blockers(&mut self, blockers: &[&Blocker]) {
        for run in blockers.chunk_by(|a, b| a.remedy == b.remedy) {
            for blocker in run {
                self.lines.push(format!(
                    "  {}: {}",
                    self.paint(RED, &blocker.reason.to_string()),
                    blocker.message
                ));
            }
            self.lines.extend(run.first().map(|blocker| format!("    Remedy: {}", blocker.remedy)));
        }
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use boatswain_api::ObjectRef;

    use super::*;

    fn stuck(name: &str, reason: Reason, message: &str) -> Finding {
        let object = ObjectRef::cluster("Host", name);
        let blocker =
            Blocker { reason, object: object.clone(), message: message.into(), remedy: "Mend it.".into() };
        Finding::new(&object, "Pending").blocked_by([blocker])
    }

    #[test]
    fn a_blocker_is_shown_with_its_remedy() {
        let finding =
            stuck("a", Reason::Unreachable, "No answer.").noting(["Under way: connecting.".to_owned()]);
        assert_eq!(
            Report::new(None, vec![finding], vec![]).render(false),
            "Host/a: Pending\n  Under way: connecting.\n  Unreachable: No answer.\n    Remedy: Mend it.\n"
        );
    }

    #[test]
    fn a_thousand_alike_take_a_few_lines_and_do_not_hide_the_odd_one() {
        let mut findings: Vec<_> = (0..1000)
            .map(|n| stuck(&format!("h{n}"), Reason::Unreachable, &format!("{n} is silent.")))
            .collect();
        findings.insert(500, stuck("odd", Reason::SwapEnabled, "It swaps."));
        assert_eq!(
            Report::new(None, findings, vec![]).render(false).lines().collect::<Vec<_>>(),
            [
                "1000 Hosts (h0, h1, h2 and 997 more): Pending",
                "  Unreachable: 0 is silent.",
                "  Unreachable: 1 is silent.",
                "  Unreachable: 2 is silent.",
                "    Remedy: Mend it.",
                "  997 more like these; `boatswain why -o json` has them all.",
                "",
                "Host/odd: Pending",
                "  SwapEnabled: It swaps.",
                "    Remedy: Mend it.",
            ]
        );
    }

    #[test]
    fn only_our_own_colours_reach_the_terminal() {
        let finding =
            stuck("a\x1b[2J", Reason::Unreachable, "\x1b]0;title\x07").noting(["\x1b[H".to_owned()]);
        let report = Report::new(None, vec![finding], vec![]);
        assert!(!report.render(false).contains(['\x1b', '\x07']));
        assert!(report.render(true).contains("\x1b[31mUnreachable\x1b[0m"));
    }

    #[test]
    fn an_all_clear_admits_what_was_not_read() {
        assert_eq!(Report::new(None, vec![], vec![]).render(false), "Nothing is stuck.\n");
        assert_eq!(
            Report::new(None, vec![], vec!["nodes".to_owned()]).render(false),
            "Left out, because you may not list them: nodes.\nNothing that was read is stuck.\n"
        );
    }
}
