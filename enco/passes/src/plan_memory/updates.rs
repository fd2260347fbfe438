//! Updates in place: a variable that starts as a copy of one bag and ends as a copy in another needs no memory of its
//! own, and then neither copy moves anything.

use coco::{BagId, Control, Function, Placement, Role, Shuffle, Uses, Work};

pub struct Updates<'a> {
    uses: &'a Uses,
    /// For each position, whether every run that ends well passes it exactly once.
    is_certain: Vec<bool>,
}

impl<'a> Updates<'a> {
    pub fn new(function: &Function, uses: &'a Uses) -> Self {
        let mut depth = 0;
        let is_certain = function.body.iter().map(|instr| {
            match instr.work {
                Work::Control(Control::If(_) | Control::Loop) => depth += 1,
                Work::Control(Control::End) => depth -= 1,
                _ => {}
            }
            depth == 0
        });
        Updates { uses, is_certain: is_certain.collect() }
    }

    /// The instruction, if it would move nothing where its two bags had one shape and one place.
    fn copy<'f>(&self, function: &'f Function, position: usize) -> Option<&'f Shuffle> {
        let Work::Shuffle(shuffle) = &function.body[position].work else { return None };
        let (from, into) = (&function[shuffle.from], &function[shuffle.into]);
        let is_known = !function.is_data_dependent(from.shape.iter().chain(&into.shape));
        (self.is_certain[position] && shuffle.is_identity() && from.order() == into.order() && is_known)
            .then_some(shuffle)
    }

    /// The bag of the same shape that this one's first write copies, with that write's position.
    pub fn source(&self, function: &Function, bag: BagId) -> Option<(BagId, usize)> {
        let position = *self.uses.writers(bag).first()?;
        let copy = self.copy(function, position)?;
        (copy.from_shape == copy.into_shape).then_some((copy.from, position))
    }

    /// The end of the outermost loop around the position, or else the position.
    fn end(&self, position: usize) -> usize {
        let around = self.uses.loops().iter().filter(|(start, end)| (start..=end).contains(&&position));
        around.fold(position, |last, &(_, end)| last.max(end))
    }

    /// The unplaced variables whose contents end up in the bag, from the last to the first.
    fn chain(&self, function: &Function, home: BagId) -> Vec<BagId> {
        let is_free = |bag: BagId| function[bag].role == Role::Variable && function[bag].placement.is_none();
        let is_final = |&(bag, position): &(BagId, usize)| {
            is_free(bag) && self.uses.writers(home).len() == 1 && self.uses.writers(bag).last() < Some(&position)
        };
        let last = self.source(function, home).filter(is_final).map(|(bag, _)| bag);
        let earlier = |&later: &BagId| {
            let (bag, position) = self.source(function, later)?;
            (is_free(bag) && self.uses.live_range(function, bag)?.1 == position).then_some(bag)
        };
        std::iter::successors(last, earlier).collect()
    }

    /// Places variables over the outputs and states that they end up in, and outputs over the inputs that they start as.
    pub fn place(&self, function: &mut Function) {
        for home in function.bag_ids() {
            let chain = match function[home].role {
                Role::Output => self.chain(function, home),
                Role::State(_) => self.for_state(function, home).unwrap_or_default(),
                _ => continue,
            };
            chain.iter().for_each(|&bag| function[bag].placement = Some(Placement::Over(home)));
            if function[home].role == Role::Output {
                function[home].placement = self.input_under(function, home, &chain).map(Placement::Over);
            }
        }
    }

    /// The first position that changes one of the bags, apart from the copy that they start as.
    fn first_change(&self, bags: &[BagId], start: Option<usize>) -> Option<usize> {
        bags.iter().flat_map(|&bag| self.uses.writers(bag)).copied().filter(|&position| Some(position) != start).min()
    }

    /// The chain, if nothing needs the old state once it starts to change, and no check can fail before it is whole.
    fn for_state(&self, function: &Function, state: BagId) -> Option<Vec<BagId>> {
        let (chain, end) = (self.chain(function, state), *self.uses.writers(state).first()?);
        let start = self.source(function, *chain.last()?).filter(|(bag, _)| *bag == state).map(|(_, start)| start);
        let change = self.first_change(&chain, start)?;
        let is_spared = |&reader: &usize| Some(reader) == start || self.end(reader) < change || reader > end;
        let is_whole = self.copy(function, end)?.whole().is_some();
        let is_straight = self.uses.basic_block(change) == self.uses.basic_block(end);
        (is_whole && is_straight && self.uses.readers(state).iter().all(is_spared)).then_some(chain)
    }

    /// The input that the output starts as, if their shapes usually agree and nothing reads it after the first change.
    fn input_under(&self, function: &Function, output: BagId, chain: &[BagId]) -> Option<BagId> {
        // An output's elements are written once each, so its writers may come in any order.
        let starts = chain.last().map_or(self.uses.writers(output), |&first| &self.uses.writers(first)[..1]);
        let ranges = function.ranges();
        starts.iter().find_map(|&start| {
            let copy = self.copy(function, start).filter(|copy| function[copy.from].role == Role::Input)?;
            let change = self.first_change(&[chain, &[output]].concat(), Some(start))?;
            let is_spared = |&reader: &usize| reader == start || self.end(reader) < change;
            let is_taken = |port: &coco::Port| function[port.bag].placement == Some(Placement::Over(copy.from));
            let agrees = copy.from_shape == copy.into_shape
                || ranges.typical(&copy.size()) == ranges.typical(&function[output].elements());
            (agrees && self.uses.readers(copy.from).iter().all(is_spared) && !function.outputs.iter().any(is_taken))
                .then_some(copy.from)
        })
    }
}
