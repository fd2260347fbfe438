//! Groups: loop nests of Evals.

use std::ops::Range;

use crate::{Eval, Index};

/// A loop nest. For each point of `tiles` its Evals run in order, each inside the loops that enclose it.
///
/// No tile reads what another writes, so tiles may run in any order, and each has its own locals. An Eval may write a
/// local's element again, and read it first, which carries a value from one step of a loop to the next.
///
/// The Evals see the nest's *counters* as `Var::Tile`: the tile's coordinates, the flag of a Group that slides, and
/// then the step of each loop.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Group {
    /// A tile extent that is 0 or 1 by the dimensions makes the Group one *version* among several.
    pub tiles: Vec<Index>,
    /// Whether a tile may use what the tile before it, along the last axis, left in the locals. The flag is 0 where it
    /// does, and 1 where it starts afresh. Any tile may start afresh, with the same results.
    pub slides: bool,
    /// In the order in which they open.
    pub loops: Vec<Loop>,
    pub evals: Vec<Eval>,
}

/// A sequential axis of a Group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// It may depend on the counters around it.
    pub steps: Index,
    /// The Evals that it encloses, of which there is at least one.
    pub evals: Range<usize>,
}

/// A Group's Evals and loops as a tree.
pub enum Member {
    Eval(usize),
    Loop { counter: usize, body: Vec<Member> },
}

impl Group {
    pub fn new(tiles: Vec<Index>, evals: Vec<Eval>) -> Group {
        Group { tiles, evals, ..Group::default() }
    }

    /// Whether it has a loop or slides.
    pub fn is_sequential(&self) -> bool {
        self.slides || !self.loops.is_empty()
    }

    /// The extent of each counter.
    pub fn counters(&self) -> Vec<Index> {
        let steps = self.loops.iter().map(|each| each.steps.clone());
        self.tiles.iter().cloned().chain(self.slides.then(|| 2.into())).chain(steps).collect()
    }

    /// The counter of the loop with this number.
    pub fn counter(&self, number: usize) -> usize {
        self.tiles.len() + usize::from(self.slides) + number
    }

    /// The counters that repeat an Eval: those of the tiles, and of the loops that enclose it.
    pub fn around(&self, eval: usize) -> Vec<usize> {
        let loops = (0..self.loops.len()).filter(|&n| self.loops[n].evals.contains(&eval));
        (0..self.tiles.len()).chain(loops.map(|n| self.counter(n))).collect()
    }

    pub fn members(&self) -> Vec<Member> {
        self.members_of(0..self.evals.len(), &mut 0)
    }

    fn members_of(&self, mut evals: Range<usize>, next_loop: &mut usize) -> Vec<Member> {
        let mut members = Vec::new();
        while !evals.is_empty() {
            let Some(inner) = self.loops.get(*next_loop).filter(|inner| inner.evals.start == evals.start) else {
                members.extend(evals.next().map(Member::Eval));
                continue;
            };
            let counter = self.counter(*next_loop);
            (*next_loop, evals.start) = (*next_loop + 1, inner.evals.end);
            members.push(Member::Loop { counter, body: self.members_of(inner.evals.clone(), next_loop) });
        }
        members
    }
}
