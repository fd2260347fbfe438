//! Use-def information: which instructions read and write each bag, and the control flow between them.

use crate::{BagId, Function, Role, Work, jumps};

/// Instructions are given by their positions in the body, in ascending order. Changes to the function are not tracked.
#[derive(Clone, Debug, Default)]
pub struct Uses {
    readers: Vec<Vec<usize>>,
    writers: Vec<Vec<usize>>,
    /// The positions of the control markers.
    markers: Vec<usize>,
    /// The first and last position of each loop, inner ones first.
    loops: Vec<(usize, usize)>,
    /// The innermost loop around each position, and each loop's parent, as indices into `loops`.
    innermost: Vec<Option<usize>>,
    outer: Vec<Option<usize>>,
}

impl Uses {
    pub fn of(function: &Function) -> Uses {
        let none = vec![Vec::new(); function.bags.len()];
        let mut uses = Uses { readers: none.clone(), writers: none, ..Uses::default() };
        for (position, instr) in function.body.iter().enumerate() {
            instr.reads(function).into_iter().for_each(|bag| uses.readers[bag.0].push(position));
            instr.writes(function).into_iter().for_each(|bag| uses.writers[bag.0].push(position));
            uses.markers.extend(matches!(instr.work, Work::Control(_)).then_some(position));
        }
        let targets = jumps(&function.body).unwrap_or_default().into_iter().zip(0..);
        uses.loops = targets.filter(|(start, end)| start < end).collect();
        (uses.innermost, uses.outer) = (vec![None; function.body.len()], vec![None; uses.loops.len()]);
        for (n, &(start, end)) in uses.loops.iter().enumerate().rev() {
            uses.outer[n] = uses.innermost[start];
            uses.innermost[start..=end].fill(Some(n));
        }
        uses
    }

    pub fn readers(&self, bag: BagId) -> &[usize] {
        &self.readers[bag.0]
    }

    pub fn writers(&self, bag: BagId) -> &[usize] {
        &self.writers[bag.0]
    }

    pub fn loops(&self) -> &[(usize, usize)] {
        &self.loops
    }

    /// The number of the position's basic block. The entry block is 0.
    pub fn basic_block(&self, position: usize) -> usize {
        self.markers.partition_point(|&marker| marker < position)
    }

    /// The range from `first` to `last`, extended over every loop that contains only one of them.
    pub fn span(&self, first: usize, last: usize) -> (usize, usize) {
        let widened = |(first, last): (usize, usize), (start, end): (usize, usize)| {
            let inside = |position: usize| (start..=end).contains(&position);
            if inside(first) == inside(last) { (first, last) } else { (first.min(start), last.max(end)) }
        };
        self.around(first).chain(self.around(last)).fold((first, last), widened)
    }

    /// The loops that hold the position, from the innermost.
    fn around(&self, position: usize) -> impl Iterator<Item = (usize, usize)> {
        let innermost = self.innermost.get(position).copied().flatten();
        std::iter::successors(innermost, |&n| self.outer[n]).map(|n| self.loops[n])
    }

    /// The first and last position at which the bag is live. `None` if it is unused.
    pub fn live_range(&self, function: &Function, bag: BagId) -> Option<(usize, usize)> {
        let positions = || self.writers(bag).iter().chain(self.readers(bag)).copied();
        let (first, last) = self.span(positions().min()?, positions().max()?);
        // A variable may carry its value to the next iteration, so it is live throughout the outermost loop.
        let around = self.around(first).filter(|(_, end)| last <= *end).last();
        Some(around.filter(|_| function[bag].role == Role::Variable).unwrap_or((first, last)))
    }

    /// Whether anything that may run after `start`, up to and including `end`, writes the bag. If not, a read may move
    /// from the one to the other.
    pub fn written_between(&self, bag: BagId, start: usize, end: usize) -> bool {
        let (_, end) = self.span(start, end);
        let writers = self.writers(bag);
        writers.get(writers.partition_point(|&position| position <= start)).is_some_and(|&next| next <= end)
    }
}
