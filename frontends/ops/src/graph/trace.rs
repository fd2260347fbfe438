//! Translates a graph more than once: again with what the first time showed of its dimensions, and again with another
//! choice where a rank had to be guessed.

use coco::index::{Bounds, map};
use coco::{Function, Result};

use super::named_dims::DimClasses;
use super::{Graph, Tensor};

/// Each translation may prove what the one before could not. More than this many seldom gain anything.
const ROUNDS: usize = 3;
/// How many combinations of choices are tried in one block.
const GUESSES: usize = 16;

pub(crate) type Build<'a> = dyn FnMut(&mut Graph, Vec<Tensor>) -> Result<()> + 'a;

/// Rules that a translation follows if it can. If it fails while following one, it is tried again without.
#[derive(Clone, Copy, Default)]
pub(crate) struct Preferences {
    /// A guessed rank must be the one that the file declares. The declaration may be stale.
    ranks: Preference,
    /// A reshape allows for an extent that turns out 0 at run time. A later node may need that extent to be fixed.
    pub zeros: Preference,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Preference {
    #[default]
    Unused,
    Followed,
    Dropped,
}

impl Preference {
    /// Whether to follow it, and notes that this translation depends on it.
    pub fn follow(&mut self) -> bool {
        if *self == Preference::Unused {
            *self = Preference::Followed;
        }
        *self == Preference::Followed
    }
}

/// A tensor has one rank, so where only the run would tell (two branches, or a squeeze of open axes), it is guessed.
/// These are the guesses, each between two, in the order of translation. Failure backtracks through them.
#[derive(Clone, Default)]
pub(crate) struct RankGuesses {
    second: Vec<bool>,
    made: usize,
}

impl RankGuesses {
    /// Whether to take the second of two.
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

    pub fn position(&self) -> usize {
        self.made
    }

    /// Makes the same guesses again, from a position on.
    pub fn rewind(&mut self, position: usize) {
        self.made = position;
    }
}

impl Graph {
    /// Makes the function. `build` translates the whole graph from its inputs and adds its outputs. It may be called
    /// several times, and must keep no tensor or variable from one call for the next.
    ///
    /// A constraint that the last node makes holds for the first too, and may turn its broadcasts and slices into plain
    /// ones, so the graph is translated again while that teaches anything.
    pub fn trace(
        self,
        inputs: &[Tensor],
        mut build: impl FnMut(&mut Graph, Vec<Tensor>) -> Result<()>,
    ) -> Result<Function> {
        let (all, spent) = (DimClasses::all(&self.function), self.budget.spent());
        if all == DimClasses::none(&self.function) {
            return self.refine(inputs, &mut build);
        }
        let needed = self.classes_to_merge(inputs, &mut build);
        let mut with = |classes: &DimClasses| {
            self.budget.rewind(spent);
            let (graph, inputs) = self.with_merged_dims(inputs, classes)?;
            graph.refine(&inputs, &mut build)
        };
        // A node may need to know at compile time that two extents are equal.
        with(&needed).or_else(|error| if needed == all { Err(error) } else { with(&all) })
    }

    fn refine(mut self, inputs: &[Tensor], build: &mut Build) -> Result<Function> {
        let (spent, mut rounds) = (self.budget.spent(), ROUNDS);
        for round in 1.. {
            // Each round's work is dropped before the next, and there are few.
            self.budget.rewind(spent);
            let mut done = self.translate(inputs, build)?;
            if done.rule_out_zero_flags()? {
                rounds = ROUNDS + 1;
            }
            let open = self.function.dims.len();
            let early = |(old, _): &&(_, _)| !done.function.is_data_dependent([old]);
            let equals: Vec<_> = done.assumed.equals.iter().filter(early).cloned().collect();
            let bounds: Bounds = done.ranges.dims.iter().take(open).copied().collect();
            if round == rounds || self.ranges.dims == bounds && equals == self.assumed.equals {
                return Ok(done.finish());
            }
            self.function.dims = done.function.dims[..open].to_vec().into();
            self.ranges.dims = bounds;
            for constraint in &done.function.constraints[self.function.constraints.len()..] {
                self.assume(&constraint.index, constraint.relation);
            }
            (self.function.constraints, self.assumed.equals) = (done.function.constraints, equals);
        }
        unreachable!("the last round returns")
    }

    /// One round. A preference that it has to drop stays dropped.
    pub(crate) fn translate(&mut self, inputs: &[Tensor], build: &mut Build) -> Result<Graph> {
        let spent = self.budget.spent();
        loop {
            let mut done = self.clone();
            let result = done.guessing(|graph| {
                let before = std::mem::replace(graph, self.clone());
                (graph.guesses, graph.preferences) = (before.guesses, before.preferences);
                let inputs = inputs.iter().map(|input| graph.restated(input)).collect::<Result<_>>()?;
                let inputs = graph.with_fixed(inputs)?;
                build(graph, inputs)
            });
            match result {
                Err(_) if done.preferences.zeros == Preference::Followed => {
                    self.preferences.zeros = Preference::Dropped
                }
                Err(_) if done.preferences.ranks == Preference::Followed => {
                    self.preferences.ranks = Preference::Dropped
                }
                result => return result.map(|()| done),
            }
            self.budget.rewind(spent);
        }
    }

    /// Fails, so that other guesses are tried, if those so far give the tensor another rank than the model declares.
    pub fn declare_rank(&mut self, tensor: &Tensor, rank: usize) -> Result<()> {
        unsupported_if!(
            tensor.rank() != rank && self.guesses.made > 0 && self.preferences.ranks.follow(),
            "its result has {} axes, and is declared with {rank}",
            tensor.rank()
        );
        Ok(())
    }

    /// The input, with each extent replaced by the simplest one that is known to equal it.
    fn restated(&mut self, input: &Tensor) -> Result<Tensor> {
        if input.shape.iter().all(|extent| self.canonical(extent) == *extent) {
            return Ok(input.clone());
        }
        let name = self.function[input.object].source.as_ref().map(|source| source.name.clone()).unwrap_or_default();
        self.node("input", &name, |graph| graph.view(input, &input.shape, map::identity(input.rank())))
    }

    /// Calls `attempt`, which leaves nothing behind when it fails, until a combination of guesses lets it succeed.
    pub(crate) fn guessing<T>(&mut self, mut attempt: impl FnMut(&mut Graph) -> Result<T>) -> Result<T> {
        let start = self.guesses.position();
        let first = attempt(self);
        if first.is_err() {
            for _ in 1..GUESSES {
                if !self.guesses.advance(start) {
                    break;
                }
                if let Ok(result) = attempt(self) {
                    return Ok(result);
                }
            }
            self.guesses.second.truncate(start);
            self.guesses.rewind(start);
        }
        first
    }
}
