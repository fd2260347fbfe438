//! Runs of Evals in which each reads only its own rows of what the earlier ones write.

use coco::expr::Access;
use coco::index::Var;
use coco::{BagId, Eval, Function, Instr, Role, Uses, Work};

/// An axis that all the Evals of a chain have: its number in each.
pub type Shared = Vec<usize>;

#[derive(Clone)]
pub struct Chain<'a> {
    pub function: &'a Function,
    uses: &'a Uses,
    start: usize,
    pub evals: Vec<Eval>,
    /// From the outermost in memory.
    pub shared: Vec<Shared>,
    /// The bytes of the constants that it reads.
    pub constants: i64,
    /// Whether a tile may take part of a constant, which is then not packed.
    pub cuts_constants: bool,
}

/// The axis of the bag whose coordinate is exactly this axis of the Eval.
pub fn bag_axis(function: &Function, access: &Access, axis: usize) -> Option<usize> {
    function.coordinates(access).iter().position(|index| index.as_var() == Some(Var::Axis(axis)))
}

impl<'a> Chain<'a> {
    pub fn new(function: &'a Function, uses: &'a Uses, start: usize) -> Self {
        Chain { function, uses, start, evals: Vec::new(), shared: Vec::new(), constants: 0, cuts_constants: false }
    }

    pub fn written(&self, n: usize) -> BagId {
        self.function[self.evals[n].store.object].bag
    }

    /// Adds the instruction, keeping the axes that it shares too.
    pub fn extend(&mut self, instr: &Instr) -> Option<()> {
        let function = self.function;
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &instr.work else { return None };
        let (reads, bag) = (instr.reads(function), function.bag_of(eval.store.object));
        (!bag.role.is_mutable() && bag.placement.is_none() && !function.is_data_dependent(&bag.shape)).then_some(())?;
        self.constants +=
            reads.iter().filter_map(|&read| function[read].constant()).map(|data| data.len() as i64).sum::<i64>();
        let loads = eval.loads();
        let cuts_constants = self.cuts_constants;
        let constant = |access: &Access| !cuts_constants && function.bag_of(access.object).constant().is_some();
        // Constants are packed for whole axes.
        let tileable = |axis: &usize| {
            let mut constants = loads.iter().filter(|load| constant(&load.access));
            !eval.extents[*axis].is(1)
                && constants.all(|load| !load.access.indices.iter().any(|index| index.uses_axis(*axis)))
        };
        if self.evals.is_empty() {
            let axis =
                |at: usize| (0..eval.extents.len()).find(|&axis| bag_axis(function, &eval.store, axis) == Some(at));
            self.shared = bag.order().into_iter().filter_map(axis).filter(tileable).map(|axis| vec![axis]).collect();
        } else {
            let mut links = Vec::new();
            for (n, load) in (0..self.evals.len()).flat_map(|n| loads.iter().map(move |load| (n, load))) {
                links.extend((function[load.access.object].bag == self.written(n)).then_some((n, *load)));
            }
            let follow = |shared: &Shared| {
                let follows = |axis: &usize| {
                    links.iter().all(|(n, load)| {
                        let (writer, own) = (&self.evals[*n], shared[*n]);
                        let at = bag_axis(function, &writer.store, own);
                        at.is_some()
                            && at == bag_axis(function, &load.access, *axis)
                            && writer.extents[own] == eval.extents[*axis]
                    })
                };
                Some([&shared[..], &[(0..eval.extents.len()).filter(tileable).find(follows)?]].concat())
            };
            (!links.is_empty()).then_some(())?;
            self.shared = self.shared.iter().filter_map(follow).collect();
        }
        self.evals.push(eval.clone());
        Some(())
    }

    /// How many steps the shared axes typically have together.
    pub fn rows(&self) -> f64 {
        let ranges = self.function.ranges();
        self.shared.iter().map(|shared| ranges.typical(&self.evals[0].extents[shared[0]]) as f64).product()
    }

    /// The Evals whose results nothing else uses, and that have every shared axis as an axis of their bag.
    pub fn locals(&self) -> Vec<usize> {
        let inside = self.start..self.start + self.evals.len();
        let local = |&n: &usize| {
            let bag = self.written(n);
            self.function[bag].role == Role::Temporary
                && self.uses.writers(bag).len() == 1
                && self.uses.readers(bag).iter().all(|reader| inside.contains(reader))
                && self.shared.iter().all(|shared| bag_axis(self.function, &self.evals[n].store, shared[n]).is_some())
        };
        (0..self.evals.len()).filter(local).collect()
    }
}
