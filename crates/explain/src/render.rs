//! A report as text for a terminal. Causes that are alike share a paragraph.

use std::collections::{BTreeMap, HashMap, HashSet};

use boatswain_api::ObjectRef;
use boatswain_nodes::some_of;

use crate::{
    Finding, Report,
    paint::{BOLD, DIM, GREEN, Paint, RED, YELLOW},
    report::Cause,
    wording::counted,
};

/// This many alike things are shown one by one; of more, this many stand for all.
const SHOWN: usize = 3;

impl Report {
    /// The report as text, with or without terminal colours.
    pub fn render(&self, colour: bool) -> String {
        let mut page = Page { paint: Paint(colour), lines: Vec::new() };
        let (own, others): (Vec<_>, Vec<_>) =
            self.findings.iter().partition(|finding| Some(&finding.subject) == self.target.as_ref());
        own.into_iter().for_each(|finding| page.standing(finding, &self.causes));
        for (number, group) in (1..).zip(self.paragraphs()) {
            page.causes(number, &group);
        }
        // What is said to be under way is not, if a cause holds it back.
        let held: HashSet<&ObjectRef> = self.causes.iter().flat_map(|cause| &cause.affects).collect();
        let is_news = |finding: &&Finding| {
            finding
                .notes
                .iter()
                .any(|note| !note.starts_with("Under way") || !held.contains(&finding.subject))
        };
        for group in alike(others.into_iter().filter(is_news), |it| (&it.subject.kind, &it.state)) {
            page.notes(&group);
        }
        page.lines.extend(self.gaps());
        if !self.has_trouble() {
            page.lines.push(page.paint.with(GREEN, self.all_clear()));
        }
        format!("{}\n", page.lines.join("\n").trim_end())
    }

    /// Each cause by itself, but for those of which many are alike.
    pub(crate) fn paragraphs(&self) -> Vec<Vec<&Cause>> {
        alike(&self.causes, |cause| (&cause.object.kind, cause.reason))
    }

    pub(crate) fn gaps(&self) -> Vec<String> {
        let why = if self.is_dump { "the dump lacks them" } else { "you may not list them all" };
        let unread = (!self.unread.is_empty())
            .then(|| format!("Left out, because {why}: {}.", self.unread.join(", ")));
        self.problems.iter().cloned().chain(unread).collect()
    }

    pub(crate) fn all_clear(&self) -> &'static str {
        if self.gaps().is_empty() { "Nothing is stuck." } else { "Nothing that was read is stuck." }
    }
}

/// Keeps the order. A group of more than a few stands where its first member stood.
fn alike<'a, T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = &'a T>,
    likeness: impl Fn(&'a T) -> K,
) -> Vec<Vec<&'a T>> {
    let (items, mut groups) = (Vec::from_iter(items), HashMap::<K, Vec<&T>>::new());
    items.iter().for_each(|item| groups.entry(likeness(item)).or_default().push(item));
    let place = |item: &'a T| match groups.get(&likeness(item))?.len() {
        ..=SHOWN => Some(vec![item]),
        _ => groups.remove(&likeness(item)),
    };
    items.into_iter().filter_map(place).collect()
}

/// `Node/a`, or `40 Nodes (a, b, c and 37 more)`.
pub(crate) fn heading<'a>(objects: impl ExactSizeIterator<Item = &'a ObjectRef> + Clone) -> String {
    match objects.clone().next() {
        Some(only) if objects.len() == 1 => only.to_string(),
        first => format!(
            "{} ({})",
            counted(objects.len(), first.map_or("", |it| &it.kind)),
            some_of(objects.map(|it| &it.name))
        ),
    }
}

/// What else these causes hold back, by kind, the gravest first.
pub(crate) fn victims(group: &[&Cause]) -> String {
    let mut seen: HashSet<&ObjectRef> = group.iter().map(|cause| &cause.object).collect();
    let (mut kinds, mut places) = (Vec::<Vec<&ObjectRef>>::new(), BTreeMap::new());
    for object in group.iter().flat_map(|cause| &cause.affects).filter(|object| seen.insert(object)) {
        let place = *places.entry(&object.kind).or_insert(kinds.len());
        match kinds.get_mut(place) {
            Some(kind) => kind.push(object),
            None => kinds.push(vec![object]),
        }
    }
    Vec::from_iter(kinds.iter().map(|objects| heading(objects.iter().copied()))).join(", ")
}

struct Page {
    paint: Paint,
    lines: Vec<String>,
}

impl Page {
    /// The object that was asked about, with whatever of its blockers no chain shows.
    fn standing(&mut self, finding: &Finding, causes: &[Cause]) {
        self.lines.push(format!(
            "{}: {}",
            self.paint.with(BOLD, &finding.subject.to_string()),
            finding.state
        ));
        self.lines.extend(finding.notes.iter().map(|note| format!("  {note}")));
        let steps =
            causes.iter().flat_map(|cause| &cause.chain).filter(|step| step.object == finding.subject);
        let shown = HashSet::<_>::from_iter(steps.map(|step| step.reason));
        for blocker in finding.blockers.iter().filter(|blocker| !shown.contains(&blocker.reason)) {
            self.lines.push(format!(
                "  {}: {}",
                self.paint.with(YELLOW, &blocker.reason.to_string()),
                blocker.message
            ));
        }
        self.lines.push(String::new());
    }

    fn causes(&mut self, number: usize, group: &[&Cause]) {
        let Some(first) = group.first() else { return };
        let head = format!("{number}. {}", heading(group.iter().map(|cause| &cause.object)));
        self.lines.push(self.paint.with(BOLD, &head));
        let (reason, mut seen) = (self.paint.with(RED, &first.reason.to_string()), HashSet::new());
        let messages =
            Vec::from_iter(group.iter().map(|cause| &cause.message).filter(|message| seen.insert(*message)));
        self.lines.extend(messages.iter().take(SHOWN).map(|message| format!("   {reason}: {message}")));
        if let Some(more) = messages.len().checked_sub(SHOWN).filter(|more| *more > 0) {
            self.lines.push(format!("   {more} more like these; `boatswain why -o json` has them all."));
        }
        if !first.is_known {
            self.lines.push("   What is behind this is not known.".to_owned());
        }
        self.chain(first);
        self.field("Evidence", first.evidence.iter().map(|line| self.paint.with(DIM, line)).collect());
        let is_told = |object: &ObjectRef| {
            first.chain.len() > 1 && first.chain.iter().any(|step| step.object == *object)
        };
        if group.len() > 1 || !first.affects.iter().all(is_told) {
            self.field(
                "Affects",
                Some(victims(group)).filter(|victims| !victims.is_empty()).into_iter().collect(),
            );
        }
        // What waits may have a way out of its own.
        let waiting = first
            .chain
            .iter()
            .rev()
            .skip(1)
            .map(|step| &step.remedy)
            .filter(|remedy| remedy.contains("`boatswain "));
        let remedies = group.iter().take(SHOWN).map(|cause| &cause.remedy).chain(waiting);
        self.field("Remedy", remedies.filter(|remedy| seen.insert(*remedy)).cloned().collect());
        self.lines.push(String::new());
    }

    fn chain(&mut self, cause: &Cause) {
        let Some((root, symptoms)) = cause.chain.split_last().filter(|(_, symptoms)| !symptoms.is_empty())
        else {
            return;
        };
        let symptoms =
            symptoms.iter().map(|step| format!("{}  {}: {}", step.object, step.reason, step.message));
        let steps = symptoms.chain([format!("{}  {}", root.object, root.reason)]);
        let arrows = std::iter::once("").chain(std::iter::repeat("→ "));
        self.field("Chain", arrows.zip(steps).map(|(arrow, step)| format!("{arrow}{step}")).collect());
    }

    /// Lines under one another, beside a label.
    fn field(&mut self, label: &str, lines: Vec<String>) {
        let labels =
            std::iter::once(format!("{label}:")).chain(std::iter::repeat(" ".repeat(label.len() + 1)));
        self.lines.extend(labels.zip(lines).map(|(label, line)| format!("   {label} {line}")));
    }

    fn notes(&mut self, group: &[&Finding]) {
        let (head, mut seen) = (heading(group.iter().map(|finding| &finding.subject)), HashSet::new());
        self.lines
            .extend(group.first().map(|first| format!("{}: {}", self.paint.with(BOLD, &head), first.state)));
        let notes = group.iter().flat_map(|finding| &finding.notes).filter(|note| seen.insert(*note));
        self.lines.extend(
            notes.take(if group.len() > 1 { SHOWN } else { usize::MAX }).map(|note| format!("  {note}")),
        );
        self.lines.push(String::new());
    }
}

#[cfg(test)]
mod tests {
    use boatswain_api::Reason;

    use super::*;
    use crate::causes::{Link, Scope, find};

    fn stuck(name: &str, reason: Reason, message: &str) -> Link {
        Link::new(&ObjectRef::cluster("Host", name), reason, message, "Mend it.")
    }

    fn report(links: &[Link]) -> Report {
        Report::new(None, find(links, &Scope::Cluster), vec![])
    }

    #[test]
    fn a_cause_is_shown_with_its_chain_its_evidence_and_its_remedy() {
        let root = stuck("a", Reason::Unreachable, "No answer.").with_evidence(["Ping fails.".to_owned()]);
        let waiting = |kind, name| {
            Link::new(&ObjectRef::cluster(kind, name), Reason::NodeNotReady, "Silent.", "")
                .suspecting([root.subject.clone()])
        };
        assert_eq!(
            report(&[waiting("Pod", "p"), waiting("Node", "n"), waiting("Pod", "q"), root.clone()])
                .render(false)
                .lines()
                .collect::<Vec<_>>(),
            [
                "1. Host/a",
                "   Unreachable: No answer.",
                "   Chain: Node/n  NodeNotReady: Silent.",
                "          → Host/a  Unreachable",
                "   Evidence: Ping fails.",
                "   Affects: Node/n, 2 Pods (p, q)",
                "   Remedy: Mend it.",
            ]
        );
    }

    #[test]
    fn a_thousand_alike_take_a_few_lines_and_do_not_hide_the_odd_one() {
        let mut links = Vec::from_iter(
            (0..1000).map(|n| stuck(&format!("h{n:03}"), Reason::Unreachable, &format!("{n} is silent."))),
        );
        links.push(stuck("odd", Reason::RemovalStuck, "It stays."));
        assert_eq!(
            report(&links).render(false).lines().collect::<Vec<_>>(),
            [
                "1. 1000 Hosts (h000, h001, h002 and 997 more)",
                "   Unreachable: 0 is silent.",
                "   Unreachable: 1 is silent.",
                "   Unreachable: 2 is silent.",
                "   997 more like these; `boatswain why -o json` has them all.",
                "   Remedy: Mend it.",
                "",
                "2. Host/odd",
                "   RemovalStuck: It stays.",
                "   What is behind this is not known.",
                "   Remedy: Mend it.",
            ]
        );
    }

    #[test]
    fn only_our_own_colours_reach_the_terminal() {
        let report =
            report(&[stuck("a\x1b[2J", Reason::Unreachable, "\x1b]0;title\x07")
                .with_evidence(["\x1b[H".to_owned()])]);
        assert!(!report.render(false).contains(['\x1b', '\x07']));
        assert!(report.render(true).contains("\x1b[31mUnreachable\x1b[0m"));
    }

    #[test]
    fn an_all_clear_admits_what_was_not_read() {
        let mut report = report(&[]);
        assert_eq!(report.render(false), "Nothing is stuck.\n");
        report.unread = vec!["nodes".to_owned()];
        assert_eq!(
            report.render(false),
            "Left out, because you may not list them all: nodes.\nNothing that was read is stuck.\n"
        );
    }
}
