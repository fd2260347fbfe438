//! The buffers of one kernel, and where in them each of its bags lies.

use std::collections::BTreeMap;

use coco::index::Var;
use coco::spec::Device;
use coco::{Bag, BagId, Eval, Function, Index, Placement, Role};
use mim::{Buffer, BufferId};

use crate::{Address, Builder};

/// Points each bag that is computed in place straight at its home, so that finding that takes one step.
pub fn shorten_chains(function: &mut Function) {
    for mut bag in function.bag_ids() {
        let home = function.home(bag);
        while bag != home
            && let Some(Placement::Over(other)) = &mut function[bag].placement
        {
            bag = std::mem::replace(other, home);
        }
    }
}

#[derive(Default)]
pub struct Buffers {
    /// A bag for each of the kernel's buffers.
    pub bags: Vec<BagId>,
    /// The room at the start of a GPU's shared memory that holds locals.
    pub shared_bytes: i64,
    pub(crate) starts: BTreeMap<BagId, Address>,
}

impl Buffers {
    /// Gives the kernel one buffer for all the bags that lie in one place.
    pub fn declare(builder: &mut Builder, function: &Function, evals: &[Eval]) -> Buffers {
        let mut buffers = Buffers::default();
        for eval in evals {
            for access in eval.loads().into_iter().map(|load| &load.access).chain([&eval.store]) {
                let (bag, home) = (function[access.object].bag, function.home(function[access.object].bag));
                let known = buffers.starts.get(&home).cloned();
                let start = known.unwrap_or_else(|| buffers.add(builder, function, home));
                if let Some(buffer) = builder.kernel.buffers.get_mut(start.buffer.0 as usize) {
                    buffer.is_looked_up |= access.indices.iter().any(|index| index.uses(Var::Lookup(0)));
                }
                buffers.starts.extend([(home, start.clone()), (bag, start)]);
            }
        }
        buffers
    }

    fn add(&mut self, builder: &mut Builder, function: &Function, id: BagId) -> Address {
        let (bag, on_cpu) = (&function[id], builder.device == Device::Cpu);
        if let (Role::Local, false) = (&bag.role, on_cpu) {
            let offset = Index::from(self.shared_bytes / bag.ty.bytes() as i64);
            let bytes = builder.ranges.bounds(&bag.bytes().div_ceil(Bag::ALIGNMENT)).1.saturating_mul(Bag::ALIGNMENT);
            self.shared_bytes = self.shared_bytes.saturating_add(bytes);
            return Address { buffer: BufferId::SHARED, offset, slack: false };
        }
        let (bytes, slack) = (builder.index(&bag.bytes()), on_cpu && !matches!(bag.role, Role::Input | Role::Output));
        let is_constant = !on_cpu && bag.constant().is_some();
        builder.kernel.buffers.push(Buffer {
            bytes,
            slack: if slack { Bag::ALIGNMENT as u32 } else { 0 },
            is_constant,
            is_looked_up: false,
        });
        self.bags.push(id);
        Address { buffer: BufferId(self.bags.len() as u32 - 1), offset: Index::ZERO, slack }
    }
}
