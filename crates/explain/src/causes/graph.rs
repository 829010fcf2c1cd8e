//! Which links explain which, and where that ends.

use std::collections::{HashMap, VecDeque};

use boatswain_api::ObjectRef;

use super::Link;

/// A link, by its position.
pub(super) type Position = usize;
type Edges = HashMap<Position, Vec<Position>>;

pub(super) struct Graph {
    /// For each link that matters, those that explain it. A root has none.
    deeper: Edges,
    /// The reverse.
    shallower: Edges,
}

/// What a walk reaches, the nearest first, each with the link from which it was reached.
pub(super) struct Reach {
    pub(super) order: Vec<Position>,
    from: HashMap<Position, Option<Position>>,
}

impl Reach {
    fn of(starts: impl IntoIterator<Item = Position>, edges: &Edges) -> Self {
        let mut reach = Self { order: Vec::new(), from: HashMap::new() };
        reach.extend(starts, edges);
        reach
    }

    fn extend(&mut self, starts: impl IntoIterator<Item = Position>, edges: &Edges) {
        let mut waiting = VecDeque::from_iter(starts.into_iter().map(|start| (start, None)));
        while let Some((position, from)) = waiting.pop_front() {
            if !self.has(position) {
                self.from.insert(position, from);
                self.order.push(position);
                waiting
                    .extend(edges.get(&position).into_iter().flatten().map(|next| (*next, Some(position))));
            }
        }
    }

    fn has(&self, position: Position) -> bool {
        self.from.contains_key(&position)
    }

    /// From `position` back to where the walk began.
    pub(super) fn way_back(&self, position: Position) -> impl Iterator<Item = Position> {
        std::iter::successors(Some(position), |position| *self.from.get(position)?)
    }
}

fn reversed(edges: &Edges, order: impl Iterator<Item = Position>) -> Edges {
    let mut reversed = Edges::new();
    for from in order {
        edges.get(&from).into_iter().flatten().for_each(|to| reversed.entry(*to).or_default().push(from));
    }
    reversed
}

impl Graph {
    /// Keeps the links that `is_asked_about`, and all that is behind them. Also returns the roots.
    pub(super) fn of(links: &[Link], is_asked_about: impl Fn(&Link) -> bool) -> (Self, Vec<Position>) {
        let mut by_subject = HashMap::<&ObjectRef, Vec<_>>::new();
        links
            .iter()
            .enumerate()
            .for_each(|(position, link)| by_subject.entry(&link.subject).or_default().push((position, link)));
        let explaining = |(own, link): (Position, &Link)| {
            let found = link.suspects.iter().flat_map(|suspect| {
                let its = by_subject.get(&suspect.object).into_iter().flatten();
                its.filter(move |(position, other)| *position != own && suspect.is_guilty_of(&other.blocker))
            });
            (own, found.map(|(position, _)| *position).collect())
        };
        let mut deeper: Edges = links.iter().enumerate().map(explaining).collect();
        let wherever = |wanted: &dyn Fn(&Link) -> bool| {
            Vec::from_iter((0..).zip(links).filter(|(_, link)| wanted(link)).map(|(at, _)| at))
        };

        let real = Reach::of(wherever(&|link| !link.needs_cause), &reversed(&deeper, 0..links.len()));
        deeper.values_mut().for_each(|next| next.retain(|position| real.has(*position)));
        let kept =
            Reach::of(wherever(&is_asked_about).into_iter().filter(|position| real.has(*position)), &deeper);
        deeper.retain(|position, _| kept.has(*position));
        let graph = Self { shallower: reversed(&deeper, kept.order.iter().copied()), deeper };
        let roots = graph.roots(links, &kept);
        (graph, roots)
    }

    /// A circle, as of a webhook that refuses its own pods, has no end. It is cut at a link that is trouble by itself.
    fn roots(&self, links: &[Link], kept: &Reach) -> Vec<Position> {
        let is_end = |position: &Position| self.deeper.get(position).is_none_or(Vec::is_empty);
        let mut roots = Vec::from_iter(kept.order.iter().copied().filter(is_end));
        let mut explained = self.above(&roots);
        for position in &kept.order {
            if !explained.has(*position) {
                let beneath = Reach::of([*position], &self.deeper).order;
                let cut = beneath
                    .into_iter()
                    .rfind(|at| links.get(*at).is_some_and(|link| !link.needs_cause))
                    .unwrap_or(*position);
                explained.extend([cut], &self.shallower);
                roots.push(cut);
            }
        }
        roots
    }

    /// `roots`, and all that they explain.
    pub(super) fn above(&self, roots: &[Position]) -> Reach {
        Reach::of(roots.iter().copied(), &self.shallower)
    }
}
