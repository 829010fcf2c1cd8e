//! A status as one screen of text.

use boatswain_api::text::one_line;

use super::{Progress, Status, Tally};
use crate::{
    paint::{BOLD, DIM, GREEN, Paint, RED, YELLOW},
    render::{heading, victims},
    wording::counted,
};

const BAR_WIDTH: usize = 24;
const SHOWN_BARS: usize = 5;
const SHOWN_CAUSES: usize = 3;
const GOOD_STATES: [&str; 6] = ["Ready", "Joined", "Running", "Available", "Succeeded", "Assigned"];
const BAD_STATES: [&str; 4] = ["NotReady", "Failed", "Unavailable", "Degraded"];

impl Status {
    /// The screen, with or without terminal colours. A cause's lines are cut to `width`.
    pub fn render(&self, colour: bool, width: usize) -> String {
        let paint = Paint(colour);
        let version = self.version.as_ref().map(|version| match (&version.current, &version.desired) {
            (Some(current), Some(desired)) => format!("{current} → {desired}"),
            (None, Some(desired)) => format!("installing {desired}"),
            (current, None) => current.clone().unwrap_or_else(|| "none yet".to_owned()),
        });
        let rows = [
            ("Version", version),
            ("Nodes", states(&self.nodes, paint)),
            ("Hosts", states(&self.hosts, paint)),
            ("Machines", states(&self.machines, paint)),
            (
                "Platform",
                states(&self.cluster_operators, paint).map(|states| format!("ClusterOperators: {states}")),
            ),
            ("Operators", states(&self.operators, paint)),
            ("Addresses", states(&self.addresses, paint)),
        ];
        let rows = rows.into_iter().filter(|(label, row)| row.is_some() || *label != "Platform");
        let row = |(label, row): (&str, Option<String>)| {
            let nothing = if self.hidden.contains(&label) { "not read" } else { "none" };
            format!(
                "{} {}",
                paint.with(BOLD, &format!("{label:10}")),
                row.unwrap_or_else(|| paint.with(DIM, nothing))
            )
        };
        let parts = [rows.map(row).collect(), self.bars(paint), self.top_causes(paint, width)];
        let parts = parts.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n");
        Vec::from_iter(parts).join("\n")
    }

    fn bars(&self, paint: Paint) -> Vec<String> {
        let shown = self.progress.iter().take(SHOWN_BARS);
        let width = shown.clone().map(|progress| progress.what.chars().count()).max().unwrap_or(0);
        let bar = |Progress { what, done, total }: &Progress| {
            let filled = done.saturating_mul(BAR_WIDTH).checked_div(*total).unwrap_or(0).min(BAR_WIDTH);
            let (full, empty) =
                (paint.with(GREEN, &"█".repeat(filled)), paint.with(DIM, &"░".repeat(BAR_WIDTH - filled)));
            format!("{what:width$}  {full}{empty}  {done} of {total}")
        };
        let more = self.progress.len().checked_sub(SHOWN_BARS).filter(|more| *more > 0);
        shown.map(bar).chain(more.map(|more| format!("{more} more under way."))).collect()
    }

    fn top_causes(&self, paint: Paint, width: usize) -> Vec<String> {
        let (paragraphs, mut lines) = (self.report.paragraphs(), Vec::new());
        let cut = |text: &str| one_line(text, width.saturating_sub(3));
        for (number, group) in (1..).zip(paragraphs.iter().take(SHOWN_CAUSES)) {
            let Some(first) = group.first() else { continue };
            let head = format!("{}: {}", first.reason, heading(group.iter().map(|cause| &cause.object)));
            lines.extend([
                format!("{number}. {}", paint.with(RED, &cut(&head))),
                format!("   {}", cut(&first.message)),
            ]);
            let victims = Some(victims(group)).filter(|victims| !victims.is_empty());
            lines.extend(
                victims.map(|victims| format!("   {}", paint.with(DIM, &cut(&format!("Affects {victims}"))))),
            );
        }
        lines.extend(self.report.gaps().iter().take(2).map(|gap| cut(gap)));
        lines.push(match self.causes.len() {
            0 => paint.with(GREEN, self.report.all_clear()),
            all => format!("{} in all; `boatswain why` gives chains and remedies.", counted(all, "cause")),
        });
        lines
    }
}

/// `3 Ready, 1 NotReady`: the good state first.
fn states(tally: &Tally, paint: Paint) -> Option<String> {
    let mut states = Vec::from_iter(tally);
    states.sort_by_key(|(state, _)| !GOOD_STATES.contains(&state.as_str()));
    let told = states.into_iter().map(|(state, count)| {
        let style = [(&GOOD_STATES[..], GREEN), (&BAD_STATES[..], RED)]
            .into_iter()
            .find(|(states, _)| states.contains(&state.as_str()));
        paint.with(style.map_or(YELLOW, |(_, style)| style), &format!("{count} {state}"))
    });
    Some(Vec::from_iter(told).join(", ")).filter(|told| !told.is_empty())
}
