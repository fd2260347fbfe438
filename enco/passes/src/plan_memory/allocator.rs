//! Finds arena offsets for live ranges, without comparing each new bag with all the others.

use std::collections::BTreeMap;
use std::ops::Range;

use coco::BagId;

/// A set of byte ranges, as a map from start to end. Ranges that touch are merged.
#[derive(Clone, Default)]
struct ByteRanges(BTreeMap<i64, i64>);

impl ByteRanges {
    fn add(&mut self, Range { mut start, mut end }: Range<i64>) {
        while let Some((&from, &to)) = self.0.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            (start, end) = (start.min(from), end.max(to));
            self.0.remove(&from);
        }
        self.0.insert(start, end);
    }
}

/// A segment tree over instruction positions. The children of node `n` are `2 * n` and `2 * n + 1`.
pub struct Allocator {
    /// The allocations whose live range covers the node, but not its parent.
    throughout: Vec<ByteRanges>,
    /// The allocations whose live range starts within the node.
    starting: Vec<ByteRanges>,
}

impl Allocator {
    pub fn new(positions: usize) -> Allocator {
        let nodes = vec![ByteRanges::default(); 2 * positions];
        Allocator { throughout: nodes.clone(), starting: nodes }
    }

    /// The nodes from the range's start up to the root, and those that make up the range.
    fn nodes(&self, live_range: Range<usize>) -> [Vec<usize>; 2] {
        let leaves = self.starting.len() / 2;
        let (mut low, mut high, mut parts) = (leaves + live_range.start, leaves + live_range.end, Vec::new());
        let above_start = std::iter::successors(Some(low), |node| (*node > 1).then_some(node / 2)).collect();
        while low < high {
            parts.extend([(low % 2 == 1).then_some(low), (high % 2 == 1).then_some(high - 1)].into_iter().flatten());
            (low, high) = (low.div_ceil(2), high / 2);
        }
        [above_start, parts]
    }

    /// The offset of the lowest bytes that are free throughout the live range.
    pub fn lowest(&self, live_range: Range<usize>, bytes: i64) -> i64 {
        let [above_start, parts] = self.nodes(live_range);
        // Another live range overlaps this one if it contains this one's start, or starts within it.
        let holding = above_start.iter().map(|&node| &self.throughout[node]);
        let others = holding.chain(parts.iter().map(|&node| &self.starting[node]));
        let mut taken: Vec<(&i64, &i64)> = others.flat_map(|taken| &taken.0).collect();
        taken.sort_unstable();
        let past = |offset: i64, (&start, &end)| if bytes <= start - offset { offset } else { offset.max(end) };
        taken.into_iter().fold(0, past)
    }

    /// Takes those bytes, and returns their offset.
    pub fn allocate(&mut self, live_range: Range<usize>, bytes: i64) -> i64 {
        let (offset, [above_start, parts]) = (self.lowest(live_range.clone(), bytes), self.nodes(live_range));
        let range = offset..offset.saturating_add(bytes);
        parts.into_iter().for_each(|node| self.throughout[node].add(range.clone()));
        above_start.into_iter().for_each(|node| self.starting[node].add(range.clone()));
        offset
    }
}

/// The highest bag in the arena at each position, keyed by the positions where that changes.
#[derive(Default)]
pub struct Skyline(BTreeMap<usize, Option<BagId>>);

impl Skyline {
    /// Puts the bag on top for its live range, and returns the bags directly below it.
    pub fn cover(&mut self, live_range: Range<usize>, bag: BagId) -> Vec<BagId> {
        let top = |position: usize| self.0.range(..=position).next_back().and_then(|(_, bag)| *bag);
        let (first, after) = (top(live_range.start), top(live_range.end));
        let mut below: Vec<BagId> =
            self.0.extract_if(live_range.clone(), |_, _| true).filter_map(|(_, bag)| bag).collect();
        below.extend(first);
        below.sort_unstable();
        below.dedup();
        self.0.extend([(live_range.start, Some(bag)), (live_range.end, after)]);
        below
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_life_takes_the_lowest_bytes_that_no_other_has_meanwhile() {
        for positions in 1..40 {
            let (mut allocator, mut placed) = (Allocator::new(positions), Vec::<(Range<usize>, Range<i64>)>::new());
            for n in 0..60 {
                let (first, bytes) = (n * 17 % positions, (n * 7 % 5 + 1) as i64);
                let live_range = first..first + 1 + n * n % (positions - first);
                let is_free = |at: &i64| {
                    let meets = |other: &Range<usize>| other.start < live_range.end && live_range.start < other.end;
                    !placed.iter().any(|(other, taken)| meets(other) && taken.start < at + bytes && *at < taken.end)
                };
                let lowest = (0..).find(is_free).unwrap();
                assert_eq!(allocator.allocate(live_range.clone(), bytes), lowest);
                placed.push((live_range, lowest..lowest + bytes));
            }
        }
    }

    #[test]
    fn a_bag_lies_on_the_topmost_ones_of_its_life() {
        let mut skyline = Skyline::default();
        let live_ranges = [0..4, 6..9, 1..2, 3..7, 0..10, 4..5];
        let below = live_ranges.into_iter().zip(0..).map(|(live_range, n)| skyline.cover(live_range, BagId(n)));
        let below: Vec<Vec<usize>> = below.map(|bags| bags.iter().map(|bag| bag.0).collect()).collect();
        assert_eq!(below, [&[][..], &[], &[0], &[0, 1], &[0, 1, 2, 3], &[4]]);
    }
}
