//! Which instructions read and write each bag, and how control flow lies between them.

use crate::{BagId, Function, Role, Work, jumps};

/// Positions in the function's body, in rising order. It describes the function as it was when it was made.
#[derive(Clone, Debug)]
pub struct Uses {
    readers: Vec<Vec<usize>>,
    updaters: Vec<Vec<usize>>,
    /// The positions of the control markers.
    markers: Vec<usize>,
    /// The first and last position of each loop, inner ones first.
    loops: Vec<(usize, usize)>,
}

impl Uses {
    pub fn of(function: &Function) -> Uses {
        let none = vec![Vec::new(); function.bags.len()];
        let mut uses = Uses { readers: none.clone(), updaters: none, markers: Vec::new(), loops: Vec::new() };
        for (position, instr) in function.body.iter().enumerate() {
            instr.reads(function).into_iter().for_each(|bag| uses.readers[bag.0].push(position));
            instr.writes(function).into_iter().for_each(|bag| uses.updaters[bag.0].push(position));
            uses.markers.extend(matches!(instr.work, Work::Control(_)).then_some(position));
        }
        let targets = jumps(&function.body).unwrap_or_default().into_iter().zip(0..);
        uses.loops = targets.filter(|(start, end)| start < end).collect();
        uses
    }

    pub fn readers(&self, bag: BagId) -> &[usize] {
        &self.readers[bag.0]
    }

    pub fn updaters(&self, bag: BagId) -> &[usize] {
        &self.updaters[bag.0]
    }

    pub fn loops(&self) -> &[(usize, usize)] {
        &self.loops
    }

    /// A number that two instructions share if no control marker lies between them.
    pub fn stretch(&self, position: usize) -> usize {
        self.markers.partition_point(|&marker| marker < position)
    }

    /// The positions from `first` to `last`, widened over each loop that holds only one of the two.
    pub fn span(&self, first: usize, last: usize) -> (usize, usize) {
        self.loops.iter().fold((first, last), |(first, last), &(start, end)| {
            let inside = |position: usize| (start..=end).contains(&position);
            if inside(first) == inside(last) { (first, last) } else { (first.min(start), last.max(end)) }
        })
    }

    /// The first and last position at which the bag's contents matter, if it is used.
    pub fn life(&self, function: &Function, bag: BagId) -> Option<(usize, usize)> {
        let positions = || self.updaters(bag).iter().chain(self.readers(bag)).copied();
        let (first, last) = self.span(positions().min()?, positions().max()?);
        // A variable may carry a value from one trip to the next.
        let around = self.loops.iter().rfind(|(start, end)| *start <= first && last <= *end);
        Some(around.copied().filter(|_| function[bag].role == Role::Variable).unwrap_or((first, last)))
    }

    /// Whether anything that may run after `start`, up to and including `end`, writes the bag. If not, a read may move
    /// from the one to the other.
    pub fn updated_between(&self, bag: BagId, start: usize, end: usize) -> bool {
        let (_, end) = self.span(start, end);
        self.updaters(bag).iter().any(|&position| start < position && position <= end)
    }
}
