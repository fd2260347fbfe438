//! Where each bag lies: in a port, the arena, a worker's scratch, the weights or the state.

use std::collections::{BTreeMap, BTreeSet};

use coco::spec::Spec;
use coco::{Bag, BagId, Function, Index, Op, Placement, Role};
use mim::Node;
use mim::program::{Place, Program, Region, Size};

use super::origins::Origins;
use super::sizes::Sizes;

/// The maximum of some sizes. Each distinct size enters the formula once, so that equal layers do not lengthen it.
pub struct Maximum {
    pub value: Node,
    seen: BTreeSet<Node>,
}

impl Maximum {
    fn new(sizes: &mut Sizes) -> Self {
        Maximum { value: sizes.builder.index(&Index::ZERO), seen: BTreeSet::new() }
    }

    fn include(&mut self, size: Node, sizes: &mut Sizes) {
        if self.seen.insert(size) {
            self.value = sizes.builder.apply(Op::Max, &[self.value, size]);
        }
    }
}

/// Its nodes belong to the kernel of the [`Sizes`].
pub struct Memory<'a> {
    function: &'a Function,
    spec: &'a Spec,
    /// The start and end of each temporary.
    spans: BTreeMap<BagId, (Node, Node)>,
    /// The offset of each constant and state that a kernel has used.
    stored: BTreeMap<BagId, u64>,
    /// The offset of each state that the module's functions share, by its key.
    shared: &'a mut BTreeMap<usize, u64>,
    pub arena_bytes: Maximum,
    pub scratch_bytes: Maximum,
}

impl<'a> Memory<'a> {
    pub fn new(
        function: &'a Function,
        spec: &'a Spec,
        shared: &'a mut BTreeMap<usize, u64>,
        sizes: &mut Sizes,
    ) -> Self {
        let mut memory = Memory {
            function,
            spec,
            spans: BTreeMap::new(),
            stored: BTreeMap::new(),
            shared,
            arena_bytes: Maximum::new(sizes),
            scratch_bytes: Maximum::new(sizes),
        };
        let mut temporaries: Vec<BagId> = function
            .bag_ids()
            .filter(|&bag| {
                let home = &function[function.home(bag)];
                (matches!(home.role, Role::Temporary | Role::Variable)
                    || home.role == Role::Local && home.placement.is_some())
                    && memory.late_region(bag).is_none()
            })
            .collect();
        // Those without a placement go above all the rest.
        temporaries.sort_by_key(|&bag| function[bag].placement.is_none());
        for bag in temporaries {
            let (_, end) = memory.span(bag, sizes);
            memory.arena_bytes.include(end, sizes);
        }
        memory
    }

    /// The region that a run must size for the bag, if its size depends on data.
    pub fn late_region(&self, bag: BagId) -> Option<Region> {
        let function = self.function;
        match (&function[bag].role, &function[bag].placement) {
            _ if !function.is_data_dependent(&function[bag].shape) => None,
            (Role::Output, _) => {
                function.outputs.iter().position(|port| port.bag == bag).map(|n| Region::Output(n as u32))
            }
            _ if function.most_bytes(bag, self.spec).is_some() => None,
            (_, Some(Placement::Block(block))) => Some(Region::Block(*block as u32)),
            // No plan has more blocks than there are bags.
            _ => Some(Region::Block((function.bags.len() + bag.0) as u32)),
        }
    }

    fn end(&self, bag: BagId, start: Node, sizes: &mut Sizes) -> Node {
        let bytes = match self.function.most_bytes(bag, self.spec) {
            Some(most) => sizes.builder.index(&Bag::room(most).into()),
            None => sizes.room(&self.function[bag]),
        };
        sizes.builder.apply(Op::Add, &[start, bytes])
    }

    fn span(&mut self, bag: BagId, sizes: &mut Sizes) -> (Node, Node) {
        // Bags may lie on each other too deep for recursion.
        let mut open = vec![bag];
        while let Some(&bag) = open.last() {
            let placement = &self.function[bag].placement;
            let below = match placement {
                Some(Placement::Over(other)) => std::slice::from_ref(other),
                Some(Placement::Above(others)) => others,
                _ => &[][..],
            };
            let count = open.len();
            open.extend(below.iter().filter(|other| !self.spans.contains_key(other)));
            if open.len() > count || self.spans.contains_key(&open.remove(count - 1)) {
                continue;
            }
            let start = match placement {
                None | Some(Placement::Block(_)) => self.arena_bytes.value,
                Some(Placement::At(offset)) => sizes.builder.kernel.nodes.int(*offset as i64),
                Some(Placement::Over(other)) => self.spans[other].0,
                Some(Placement::Above(others)) => {
                    let mut top = Maximum::new(sizes);
                    others.iter().for_each(|other| top.include(self.spans[other].1, sizes));
                    top.value
                }
            };
            self.spans.insert(bag, (start, self.end(bag, start, sizes)));
        }
        self.spans[&bag]
    }

    /// The places of one kernel's bags. Constants go into the weights in the order that a run reads them.
    pub fn places(
        &mut self,
        bags: &[BagId],
        origins: &Origins,
        sizes: &mut Sizes,
        program: &mut Program,
    ) -> Vec<Place> {
        let function = self.function;
        let mut scratch = sizes.builder.index(&Index::ZERO);
        let mut place = |&bag: &BagId| {
            let bag = function.home(bag);
            let port = |ports: &[coco::Port]| {
                ports.iter().position(|port| port.bag == bag).expect("the bag is a port's") as u32
            };
            let origin = sizes.builder.index(origins.get(&bag).unwrap_or(&Index::ZERO));
            let (region, offset) = match &function[bag].role {
                Role::Input => (Region::Input(port(&function.inputs)), sizes.size(origin)),
                Role::Output => (Region::Output(port(&function.outputs)), sizes.size(origin)),
                Role::Local if function[bag].placement.is_none() => {
                    let start = scratch;
                    scratch = self.end(bag, start, sizes);
                    (Region::Scratch, sizes.size(start))
                }
                Role::Temporary | Role::Variable | Role::Local => match self.late_region(bag) {
                    Some(region) => (region, sizes.size(origin)),
                    None => {
                        let start = sizes.builder.apply(Op::Add, &[self.spans[&bag].0, origin]);
                        (Region::Arena, sizes.size(start))
                    }
                },
                role @ (Role::Constant(data) | Role::State(data)) => {
                    let constant = matches!(role, Role::Constant(_));
                    let (region, image) = if constant {
                        (Region::Weights, &mut program.weights)
                    } else {
                        (Region::State, &mut program.state)
                    };
                    let append = || {
                        let offset = image.bytes.next_multiple_of(Bag::ALIGNMENT as u64);
                        image.parts.push((offset, data.clone()));
                        image.bytes = offset + data.len() as u64;
                        offset
                    };
                    let offset = match function[bag].key {
                        Some(key) => *self.shared.entry(key).or_insert_with(append),
                        None => *self.stored.entry(bag).or_insert_with(append),
                    };
                    (region, Size::Fixed(offset as i64))
                }
            };
            Place { region, offset }
        };
        let places = bags.iter().map(&mut place).collect();
        self.scratch_bytes.include(scratch, sizes);
        places
    }
}
