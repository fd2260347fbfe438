//! Translates a graph more than once: again with what the first time showed of its dimensions, and again with the
//! other branch where one had to be chosen.

use coco::index::{Bounds, map};
use coco::{Function, Result};

use crate::graph::{Graph, Tensor};

/// Each translation may prove what the one before could not. More than this many seldom gain anything.
const ROUNDS: usize = 3;
/// How many combinations of branches are tried in one block.
const GUESSES: usize = 16;

/// The branches that were chosen because the two give results of different ranks, in the order of translation.
#[derive(Clone, Default)]
pub(crate) struct Choices {
    second: Vec<bool>,
    made: usize,
}

impl Choices {
    /// Whether to take the second branch.
    pub fn next(&mut self) -> bool {
        self.made += 1;
        self.second.resize(self.second.len().max(self.made), false);
        self.second[self.made - 1]
    }

    /// Prepares for the next combination of the choices from `start` on, if there is one.
    fn advance(&mut self, start: usize) -> bool {
        self.second.truncate(self.made);
        let last = (start..self.made).rfind(|&n| !self.second[n]);
        self.second.truncate(last.unwrap_or(start));
        self.second.extend(last.map(|_| true));
        self.made = start;
        last.is_some()
    }

    pub fn mark(&self) -> usize {
        self.made
    }

    /// Makes the same choices again, from a mark on.
    pub fn rewind(&mut self, mark: usize) {
        self.made = mark;
    }
}

impl Graph {
    /// Makes the function. `build` translates the whole graph from its inputs and adds its outputs. It may be called
    /// several times, and must keep no tensor or variable from one call for the next.
    ///
    /// A constraint that the last node makes holds for the first too, and may turn its broadcasts and slices into plain
    /// ones, so the graph is translated again while that teaches anything.
    pub fn trace(
        mut self,
        inputs: &[Tensor],
        mut build: impl FnMut(&mut Graph, Vec<Tensor>) -> Result<()>,
    ) -> Result<Function> {
        let spent = self.budget.spent();
        for round in 1.. {
            // Each round's work is dropped before the next, and there are few.
            self.budget.rewind(spent);
            let mut done = self.clone();
            done.guessing(|graph| {
                graph.choices = std::mem::replace(graph, self.clone()).choices;
                let inputs = inputs.iter().map(|input| graph.restated(input)).collect::<Result<_>>()?;
                build(graph, inputs)
            })?;
            let open = self.function.dims.len();
            let early = |(old, _): &&(_, _)| !done.function.is_late([old]);
            let equals: Vec<_> = done.facts.equals.iter().filter(early).cloned().collect();
            let bounds: Bounds = done.ranges.dims.iter().take(open).copied().collect();
            if round == ROUNDS || self.ranges.dims == bounds && equals == self.facts.equals {
                return Ok(done.finish());
            }
            self.function.dims = done.function.dims[..open].to_vec().into();
            self.ranges.dims = bounds;
            for constraint in &done.function.constraints[self.function.constraints.len()..] {
                self.assume(&constraint.index, constraint.relation);
            }
            (self.function.constraints, self.facts.equals) = (done.function.constraints, equals);
        }
        unreachable!("the last round returns")
    }

    /// The input, in the extents that stand for its own.
    fn restated(&mut self, input: &Tensor) -> Result<Tensor> {
        if input.shape.iter().all(|extent| self.canonical(extent) == *extent) {
            return Ok(input.clone());
        }
        let name = self.function[input.object].source.as_ref().map(|source| source.name.clone()).unwrap_or_default();
        self.node("input", &name, |graph| graph.view(input, &input.shape, map::identity(input.rank())))
    }

    /// Calls `attempt`, which leaves nothing behind when it fails, until a combination of choices lets it succeed.
    pub(crate) fn guessing<T>(&mut self, mut attempt: impl FnMut(&mut Graph) -> Result<T>) -> Result<T> {
        let start = self.choices.mark();
        let first = attempt(self);
        if first.is_err() {
            for _ in 1..GUESSES {
                if !self.choices.advance(start) {
                    break;
                }
                if let Ok(result) = attempt(self) {
                    return Ok(result);
                }
            }
            self.choices.second.truncate(start);
            self.choices.rewind(start);
        }
        first
    }
}
