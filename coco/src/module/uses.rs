//! Which instructions read and write each bag.

use crate::{BagId, Function};

/// Positions in the function's body, in rising order. It describes the function as it was when it was made.
#[derive(Clone, Debug)]
pub struct Uses {
    readers: Vec<Vec<usize>>,
    updaters: Vec<Vec<usize>>,
}

impl Uses {
    pub fn of(function: &Function) -> Uses {
        let none = vec![Vec::new(); function.bags.len()];
        let mut uses = Uses { readers: none.clone(), updaters: none };
        for (position, instr) in function.body.iter().enumerate() {
            instr.reads(function).into_iter().for_each(|bag| uses.readers[bag.0].push(position));
            instr.writes(function).into_iter().for_each(|bag| uses.updaters[bag.0].push(position));
        }
        uses
    }

    pub fn readers(&self, bag: BagId) -> &[usize] {
        &self.readers[bag.0]
    }

    pub fn updaters(&self, bag: BagId) -> &[usize] {
        &self.updaters[bag.0]
    }

    /// Whether anything after `start`, up to and including `end`, writes the bag. If not, a read may move from the
    /// one to the other.
    pub fn updated_between(&self, bag: BagId, start: usize, end: usize) -> bool {
        self.updaters(bag).iter().any(|&position| start < position && position <= end)
    }
}
