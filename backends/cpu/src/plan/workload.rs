//! An Eval as the cost model sees it: typical extents, amounts of arithmetic, and how each access follows the axes.

use coco::expr::{Access, Form};
use coco::index::Var;
use coco::schedule::Schedule;
use coco::spec::{Architecture, Spec};
use coco::{Eval, Expr, Function, Index, Op, Ranges, Role};
use lowering::Pattern;

use super::leaf::{Instruction, Leaf, Product};
use super::matrix;

/// The most steps of an axis that is unrolled. Their results are all in registers at once.
const MOST_UNROLLED_STEPS: i64 = 8;

/// The most updates in one straight run, by default and on a microcontroller. Longer runs share more loads and spend
/// less on loops, but are more code.
const MOST_UNROLLED: [i64; 2] = [128, 16];

/// With more results than this, a last vector that is partly idle wastes too little to split the lanes for.
const MOST_SPLIT: i64 = 128;

/// The instructions that take a vector of fields out of their bytes: a mask, and mostly a shift.
const FIELD_WORK: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Loaded at every step of the reduction.
    Update,
    /// Loaded once for each block of a sum in blocks.
    Block,
    /// Loaded once for each result.
    Epilogue,
    Store,
}

pub struct Operand<'a> {
    pub access: &'a Access,
    pub stage: Stage,
    /// Whether it is packed to suit the schedule.
    pub constant: bool,
    pub element_bits: i64,
    /// The typical size of its bag.
    bag_bytes: f64,
    /// Whether a load may reach past its end.
    slack: bool,
    pub offset: Index,
    /// For each axis, whether the address depends on it, and whether a guard does.
    pub follows: Vec<bool>,
    pub guarded: Vec<bool>,
    /// For each axis, whether an index that is looked up depends on it.
    looked_up: Vec<bool>,
}

impl Operand<'_> {
    pub fn pattern(&self, axis: usize) -> Pattern {
        match self.follows[axis] {
            false => Pattern::Broadcast,
            true if self.constant => Pattern::Dense,
            true if self.looked_up[axis] => Pattern::Gather,
            true => Pattern::of(&self.offset, Var::Axis(axis)),
        }
    }
}

pub struct Workload<'a> {
    pub extents: Vec<i64>,
    /// Whether each extent is known at compile time.
    pub fixed: Vec<bool>,
    pub outputs: usize,
    pub operands: Vec<Operand<'a>>,
    pub accumulators: i64,
    pub product: Option<Product<'a>>,
    /// Vector instructions for one step of the reduction, and for the epilogue.
    pub update_work: f64,
    pub epilogue_work: f64,
    /// Those that widen one vector of weights, for all of a tile's rows, and those for a block's offset and scale.
    pub widening_work: f64,
    pub block_work: f64,
    /// The steps of the last axis whose weights share a byte.
    pub fields: i64,
    /// For each axis, the scalar instructions for the indices that depend on it and are computed with.
    pub index_work: Vec<f64>,
    /// A short output axis whose every step selects a formula of its own. A tile that spans it computes each once.
    pub unrolled: Option<usize>,
    /// Elements in a vector register.
    pub lanes: i64,
    /// The vector registers that a tile may fill.
    pub registers: i64,
    pub has_fma: bool,
    /// Where an instruction can take a factor from any lane of a vector, the power of two, up to a vector's bytes, that
    /// divides the last extent. Otherwise 1.
    pub indexable: i64,
    /// Whether the core issues one instruction at a time, so that a time is their count.
    pub is_serial: bool,
    /// The most updates in one straight run.
    pub most_unrolled: i64,
    /// The cycles from one broadcast to the next.
    pub broadcast_cycles: f64,
    reorderable: bool,
}

impl<'a> Workload<'a> {
    pub fn new(function: &Function, eval: &'a Eval, outer: &Ranges, spec: &Spec) -> Self {
        let ranges = eval.ranges(outer);
        let axes = || 0..ranges.axes.len();
        let operand = |access: &'a Access, stage: Stage| {
            let (bag, offset) = (function.bag_of(access.object), ranges.simplify(&function.offset(access)));
            let (follows, none) = (axes().map(|axis| offset.uses_axis(axis)).collect(), vec![false; axes().len()]);
            let (constant, element_bits) = (bag.constant().is_some(), 8 * bag.ty.bytes() as i64);
            // A variable may come to lie in an output.
            let slack = !matches!(bag.role, Role::Input | Role::Output | Role::Variable);
            Operand {
                access,
                stage,
                constant,
                element_bits,
                bag_bytes: ranges.typical(&bag.bytes()) as f64,
                slack,
                offset,
                follows,
                guarded: none.clone(),
                looked_up: none,
            }
        };
        let mut operands = vec![operand(&eval.store, Stage::Store)];
        let updates = || eval.accumulators.iter().map(|each| &each.update);
        let once = || eval.accumulators.iter().map(|each| &each.init).chain([&eval.value]);
        let product = Product::of(function, eval, spec);
        let (steps, ends) = match product.as_ref().and_then(|product| product.blocks.as_ref()) {
            Some(blocks) => (blocks.factors.to_vec(), blocks.offset.into_iter().chain([blocks.scale]).collect()),
            None => (updates().collect(), Vec::new()),
        };
        let (mut work, mut widening_work, mut fields) = ([0.0; 3], 0.0, 1);
        for (stage, roots) in [(Stage::Update, steps), (Stage::Block, ends), (Stage::Epilogue, once().collect())] {
            for part in running_parts(function, roots) {
                match part.form() {
                    _ if function.is_packable(part) => {
                        // Its loads become one, which follows every axis that they do.
                        let Some(load) = part.parts().into_iter().find_map(Expr::as_load) else { continue };
                        let (follows, element_bits) =
                            (axes().map(|axis| part.uses_axis(axis)).collect(), part.stored_bits().into());
                        operands.push(Operand { follows, element_bits, ..operand(&load.access, stage) });
                        if stage == Stage::Update && part.as_field().is_some() {
                            (widening_work, fields) = (widening_work + FIELD_WORK, fields.max(super::fields(part)));
                        }
                    }
                    Form::Load(load) => {
                        let mut operand = Operand { constant: false, ..operand(&load.access, stage) };
                        for axis in axes() {
                            operand.guarded[axis] = load.guards.iter().any(|guard| guard.index.uses_axis(axis));
                            operand.looked_up[axis] = load.lookups.iter().any(|lookup| lookup.value.uses_axis(axis));
                            operand.follows[axis] |= operand.looked_up[axis];
                        }
                        operands.push(operand);
                    }
                    Form::Apply(op, operands)
                        if stage == Stage::Update && part.ty().is_float() && function.is_constant(part) =>
                    {
                        widening_work += instructions(*op, operands);
                    }
                    Form::Apply(op, operands) => work[stage as usize] += instructions(*op, operands),
                    _ => {}
                }
            }
        }
        let parts = Expr::parts_of(eval.exprs());
        let indices =
            || parts.iter().filter_map(|part| if let Form::Index(index) = part.form() { Some(index) } else { None });
        let index_work =
            |axis: usize| indices().filter(|index| index.uses_axis(axis)).map(|index| 2.0 + index.size() as f64).sum();
        // A reduction sets the lanes, however wide its epilogue's values are.
        let data = if eval.accumulators.is_empty() {
            [&parts[..], &[&eval.value]].concat()
        } else {
            Expr::parts_of(updates())
        };
        let data = data
            .into_iter()
            .filter(|part| matches!(part.form(), Form::Load(_) | Form::Acc(..)) || *part == &eval.value);
        let selecting = |part: &&Expr| match part.form() {
            Form::Apply(Op::Eq, sides)
                if let (Form::Index(index), Some(_)) = (sides[0].form(), sides[1].as_const()) =>
            {
                index.as_var()
            }
            _ => None,
        };
        let short = |axis: &usize| {
            eval.accumulators.is_empty()
                && ranges.axes[*axis].fixed().is_some_and(|extent| extent <= MOST_UNROLLED_STEPS)
        };
        let unrolled =
            axes().filter(short).find(|&axis| parts.iter().filter_map(selecting).any(|var| var == Var::Axis(axis)));
        let widest = data.map(|part| part.ty().computed().bits()).max().unwrap_or(32);
        let is_serial = spec.is_microcontroller();
        let lanes = match i64::from(spec.vector_bits()) {
            bits if !is_serial || eval.value.as_load().is_some() => bits / i64::from(widest),
            // Only a copy can take a general register for a vector, and there are too few vectors to split one.
            32 => 1,
            bits => {
                bits / parts
                    .iter()
                    .map(|part| i64::from(part.ty().computed().bits()).min(32))
                    .fold(widest.into(), i64::max)
            }
        };
        // Without a fused multiply-add, each product needs a register of its own, and SSE a copy of the factor that it
        // overwrites.
        let has_fma = spec.has_feature("fma")
            || is_serial
            || spec.has_feature("relaxed-simd")
            || spec.architecture() == Some(Architecture::Aarch64);
        Workload {
            extents: ranges.axes.iter().map(|extent| ranges.typical(extent).max(1)).collect(),
            fixed: ranges.axes.iter().map(|extent| extent.fixed().is_some()).collect(),
            outputs: eval.extents.len(),
            operands,
            accumulators: eval.accumulators.len() as i64,
            unrolled,
            update_work: product.as_ref().and_then(Product::slots).unwrap_or(work[Stage::Update as usize]),
            product,
            widening_work,
            fields,
            block_work: work[Stage::Block as usize],
            epilogue_work: work[Stage::Epilogue as usize],
            index_work: axes().map(index_work).collect(),
            lanes: lanes.max(1),
            registers: i64::from(spec.vector_registers()) - 2 * i64::from(!has_fma),
            has_fma,
            indexable: match eval.reduction.last() {
                Some(last) if spec.architecture() == Some(Architecture::Aarch64) => last.alignment(16),
                _ => 1,
            },
            is_serial,
            most_unrolled: if is_serial || !spec.optimises_size() { MOST_UNROLLED[usize::from(is_serial)] } else { 0 },
            // Cores with 512-bit vectors broadcast as fast as they multiply, and some others half as fast.
            broadcast_cycles: if spec.vector_bits() >= 512 { 0.625 } else { 1.0 },
            reorderable: eval.fold().is_some(),
        }
    }

    pub fn updates(&self) -> impl Iterator<Item = &Operand<'a>> {
        self.operands.iter().filter(|operand| operand.stage == Stage::Update)
    }

    pub fn block_size(&self) -> Option<i64> {
        Some(self.product.as_ref()?.blocks.as_ref()?.size)
    }

    /// Whether vectors may lie along this axis of the reduction.
    pub fn can_dot(&self, axis: usize) -> bool {
        axis >= self.outputs
            && self.lanes > 1
            && self.fields == 1
            && self.block_size().is_none()
            && self.reorderable
            && self.extents[axis] >= 4
            && self.updates().all(|operand| !operand.guarded[axis])
    }

    /// Whether every operand of the reduction differs along the vector axis, as in a depthwise convolution.
    pub fn is_window(&self, vector: usize) -> bool {
        self.updates().all(|operand| operand.follows[vector])
    }

    /// Whether the leaf may take its steps along this axis of the reduction, with vectors along `vector`. A window's
    /// taps along the axis are interleaved in registers into one word.
    pub fn can_take(&self, leaf: &Leaf, vector: usize, axis: usize) -> bool {
        // Past the end, zeros among the weights cancel any integer, but not any float.
        let suits = |operand: &Operand| {
            let may_overrun = operand.slack && !leaf.factors[0].is_float() && leaf.run == 1;
            let whole = may_overrun || self.extents[axis] % (leaf.run * leaf.steps) == 0;
            let masked = operand.guarded[axis] || operand.guarded[vector];
            operand.follows[axis] && operand.follows[vector] == operand.constant && !masked && whole
        };
        let columns = self.extents[vector];
        if self.block_size().is_some() && (self.is_window(vector) || axis + 1 < self.extents.len()) {
            return false;
        }
        if self.is_window(vector) {
            let is_dense = |operand: &Operand| operand.pattern(vector) == Pattern::Dense && !operand.guarded[vector];
            let is_plain = leaf.lanes == 1 && matches!(leaf.instruction, Instruction::Apply(_));
            let fills = is_plain && (leaf.steps / 2 + 1..=leaf.steps).contains(&self.extents[axis]) && columns > 2;
            let is_last = axis > self.outputs && axis + 1 == self.extents.len() && self.fixed[axis];
            return fills
                && !self.is_serial
                && is_last
                && leaf.run == 1
                && self.updates().all(|operand| is_dense(operand) && operand.follows[axis]);
        }
        let fills = match leaf.lanes {
            1 if leaf.is_matrix() => columns > 2 && matrix::words(leaf, self.extents[axis]) > 1,
            1 => columns > 2 || self.is_serial,
            parts => parts <= self.lanes && columns < MOST_SPLIT && columns % (2 * self.lanes / parts) != 0,
        };
        axis >= self.outputs && self.fixed[axis] && self.extents[axis] > 1 && fills && self.updates().all(suits)
    }

    /// The operands whose vectors all of a tile's rows share.
    pub fn weights(&self, schedule: &Schedule) -> impl Iterator<Item = &Operand<'a>> {
        let (vector, (rows, _)) = (schedule.vector, schedule.row_tile());
        self.updates().filter(move |each| each.follows[vector] && rows.is_some_and(|axis| !each.follows[axis]))
    }

    /// The bytes of those for one step of the vector axis.
    pub fn column_bytes(&self, schedule: &Schedule) -> f64 {
        self.weights(schedule).map(|each| each.element_bits as f64 / 8.0 * self.depth()).sum()
    }

    /// The bytes that an operand reaches.
    fn bytes(&self, operand: &Operand) -> f64 {
        let followed = self.extents.iter().zip(&operand.follows).filter(|(_, follows)| **follows);
        followed
            .fold(operand.element_bits as f64 / 8.0, |bytes, (&extent, _)| bytes * extent as f64)
            .min(operand.bag_bytes)
    }

    /// The bytes of the operands that are broadcast to a tile's vectors.
    pub fn data_bytes(&self, schedule: &Schedule) -> f64 {
        self.updates().filter(|each| !each.follows[schedule.vector]).map(|each| self.bytes(each)).sum()
    }

    pub fn constant_bytes(&self) -> f64 {
        self.updates().filter(|each| each.constant).map(|each| self.bytes(each)).sum()
    }

    /// The steps of the reduction.
    pub fn depth(&self) -> f64 {
        self.extents[self.outputs..].iter().map(|&extent| extent as f64).product()
    }
}

/// The parts that are left once each constant part is packed into one load.
fn running_parts<'a>(function: &Function, mut open: Vec<&'a Expr>) -> Vec<&'a Expr> {
    let mut parts = Expr::parts_of(open.clone());
    parts.reverse();
    parts.retain(|part| {
        let running = open.contains(part);
        if running && !function.is_packable(part) {
            open.extend(part.children());
        }
        running
    });
    parts
}

/// Roughly what the operation takes, in instructions of which two issue in a cycle.
fn instructions(op: Op, operands: &[Expr]) -> f64 {
    match op {
        // It fuses with the product.
        Op::Add if operands.iter().any(|operand| matches!(operand.form(), Form::Apply(Op::Mul, _))) => 0.0,
        Op::Div | Op::Sqrt => 8.0,
        Op::Rem | Op::FloorDiv | Op::FloorMod => 40.0,
        _ if op.is_transcendental() => 16.0,
        _ => 1.0,
    }
}
