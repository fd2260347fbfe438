//! `fuse`: removes temporaries by computing them inside their readers.
//!
//! Producers without a reduction are inlined into loads first, which turns each chain of elementwise work into one
//! Eval. Then each such Eval becomes the epilogue of the last reduction that it reads.

use std::collections::BTreeSet;

use coco::expr::{Access, Form, Load};
use coco::index::map;
use coco::{BagId, Eval, Expr, Function, Index, Op, Ranges, Result, Scalar, Uses, Work};
use phase::Context;

use crate::zero_point::WithZeroPoint;
use crate::{CachedUses, eliminate_dead, remove};

/// The most subexpressions in a value that is recomputed by each reader. It is enough to dequantise.
const MOST_REPEATED_PARTS: usize = 10;

pub fn run(function: &mut Function, cx: &mut Context) -> Result<bool> {
    let uses = cx.analysis::<CachedUses>(function)?;
    let mut fuser = Fuser {
        readers: function.bag_ids().map(|bag| uses.readers(bag).iter().copied().collect()).collect(),
        depths: vec![1; function.body.len()],
        fused: vec![false; function.body.len()],
        most: cx.option("depth")?,
        ranges: function.ranges(),
        uses: &uses,
        function,
    };
    // In reverse, so that a value's readers have been fused with each other before its producer is considered.
    for join in [Fuser::fuse_narrowing, Fuser::inline, Fuser::fuse_epilogue] {
        for position in (0..fuser.fused.len()).rev() {
            fuser.fuse(position, join);
        }
    }
    let fused = fuser.fused;
    Ok(remove(function, &fused, "fused-instructions", cx) | eliminate_dead::compact(function))
}

struct Fuser<'a> {
    function: &'a mut Function,
    uses: &'a Uses,
    ranges: Ranges,
    /// Kept up to date as instructions merge.
    readers: Vec<BTreeSet<usize>>,
    /// How many original instructions have been fused into each one.
    depths: Vec<usize>,
    most: usize,
    fused: Vec<bool>,
}

impl Fuser<'_> {
    /// Fuses the instruction into each of its readers with `join`. Changes nothing unless that succeeds for them all.
    fn fuse(&mut self, position: usize, join: fn(&Self, &Eval, &Eval, BagId) -> Option<Eval>) -> Option<()> {
        let function = &*self.function;
        let instr = function.body[position].clone();
        let Work::Eval(producer) = &instr.work else { return None };
        let (bag, reads) = (function[producer.store.object].bag, instr.reads(function));
        let free = function[bag].is_unplaced_temporary();
        let whole = self.ranges.equal(&Index::product(&producer.extents), &function[bag].elements());
        (!self.fused[position] && free && whole && self.uses.writers(bag).len() == 1).then_some(())?;
        let readers = self.readers[bag.0].clone();
        let joined = readers.iter().map(|&reader| {
            let Work::Eval(consumer) = &function.body[reader].work else { return None };
            let stale =
                |&read: &BagId| function[read].role.is_mutable() && self.uses.written_between(read, position, reader);
            let near = self.uses.basic_block(position) == self.uses.basic_block(reader);
            (near && self.depths[position] + self.depths[reader] <= self.most && !reads.iter().any(stale))
                .then_some(())?;
            let is_simple = |access: &Access| map::is_simple(&function.coordinates(access));
            join(self, producer, consumer, bag).filter(|eval| eval.accesses().all(is_simple))
        });
        for (eval, &reader) in joined.collect::<Option<Vec<Eval>>>()?.into_iter().zip(&readers) {
            let consumer = &mut self.function.body[reader];
            consumer.work = Work::Eval(eval);
            consumer.nodes.retain(|node| !instr.nodes.contains(node));
            consumer.nodes.splice(0..0, instr.nodes.iter().cloned());
            self.depths[reader] += self.depths[position];
        }
        for read in reads {
            self.readers[read.0].remove(&position);
            self.readers[read.0].extend(&readers);
        }
        self.fused[position] = true;
        Some(())
    }

    /// The distinct coordinates at which the Eval reads the bag.
    fn read_coordinates(&self, eval: &Eval, bag: BagId) -> Vec<Vec<Index>> {
        let ranges = eval.ranges(&self.ranges);
        let loads = eval.loads().into_iter().filter(|load| self.function[load.access.object].bag == bag);
        let mut read_coordinates: Vec<_> =
            loads.map(|load| ranges.simplify_all(&self.function.coordinates(&load.access))).collect();
        read_coordinates.sort();
        read_coordinates.dedup();
        read_coordinates
    }

    /// The consumer, with the producer's value substituted for its loads of the bag.
    fn inline(&self, producer: &Eval, consumer: &Eval, bag: BagId) -> Option<Eval> {
        let function = &*self.function;
        producer.accumulators.is_empty().then_some(())?;
        let inverse = map::invert(&function.coordinates(&producer.store), &producer.extents, &self.ranges)?;
        let ranges = consumer.ranges(&self.ranges);
        let in_update = consumer.update_loads().iter().any(|load| function[load.access.object].bag == bag);
        let steps = Index::product(&if in_update { consumer.axes() } else { consumer.extents.clone() });
        let once = self.readers[bag.0].len() == 1
            && self.read_coordinates(consumer, bag).len() == 1
            && self.ranges.nonnegative(&(function[bag].elements() - steps));
        let mut eval = consumer.clone();
        let mut possible = true;
        eval.replace_loads(|load| {
            (function[load.access.object].bag == bag).then_some(())?;
            let axes = map::apply(&inverse, &function.coordinates(&load.access));
            let value = producer.value.map_indices(&|index| ranges.simplify(&index.at(&axes)));
            let value = match value.as_load() {
                Some(inner) if repeats_lookups(inner, consumer) => None,
                Some(inner) if once || !in_update || pads_window(inner, consumer) => merge_guards(inner, load),
                _ if !load.is_plain() => merge_guards_with_zero_point(&value, load),
                _ => (once || function.is_constant(&value) || self.is_cheap_to_recompute(&value, consumer, in_update))
                    .then_some(value),
            };
            possible &= value.is_some();
            value
        });
        possible.then_some(Eval { schedule: None, ..eval })
    }

    /// Whether recomputing the value is cheaper than loading it: it is a few cheap operations on one narrower integer.
    /// Inside a reduction only subtracting a zero point qualifies, since `narrow-products` hoists that out again.
    fn is_cheap_to_recompute(&self, value: &Expr, consumer: &Eval, in_update: bool) -> bool {
        if in_update {
            return WithZeroPoint::of(value).is_some_and(|operand| consumer.is_reduction_invariant(&operand.zero));
        }
        let parts = value.parts();
        let loads = parts.iter().filter(|part| part.as_load().is_some() && !self.function.is_constant(part));
        let narrow = |load: &&Expr| load.ty().is_integer() && load.ty().bits() < value.ty().bits();
        let slow = |part: &&Expr| matches!(part.form(), Form::Apply(op, _) if op.is_transcendental() || *op == Op::Div);
        let large = loads.filter(|load| (0..consumer.extents.len()).any(|axis| load.uses_axis(axis)));
        matches!(large.collect::<Vec<_>>()[..], [load] if narrow(load))
            && parts.len() <= MOST_REPEATED_PARTS
            && !parts.iter().any(slow)
    }

    /// As [`Fuser::fuse_epilogue`], for a consumer that only narrows a reduction's results, such as a requantisation.
    /// This goes first, since inlining that consumer into a later Eval would leave the wide results in memory.
    fn fuse_narrowing(&self, producer: &Eval, consumer: &Eval, bag: BagId) -> Option<Eval> {
        let own = |load: &Load| {
            self.function[load.access.object].bag == bag
                || self.function.bag_of(load.access.object).constant().is_some()
        };
        let narrows = consumer.value.ty().bits() < producer.value.ty().bits() && consumer.loads().into_iter().all(own);
        (narrows && !producer.accumulators.is_empty()).then(|| self.fuse_epilogue(producer, consumer, bag))?
    }

    /// The producer, with the consumer as the rest of its epilogue.
    fn fuse_epilogue(&self, producer: &Eval, consumer: &Eval, bag: BagId) -> Option<Eval> {
        let function = &*self.function;
        let reads = |load: &Load| function[load.access.object].bag == bag;
        let [place] = &self.read_coordinates(consumer, bag)[..] else { return None };
        let plain = consumer.loads().into_iter().all(|load| !reads(load) || load.is_plain());
        let every = self.ranges.equal(&Index::product(&consumer.extents), &function[bag].elements());
        (self.readers[bag.0].len() == 1 && consumer.accumulators.is_empty() && plain && every).then_some(())?;
        let axes =
            map::apply(&map::invert(place, &consumer.extents, &self.ranges)?, &function.coordinates(&producer.store));
        let mut eval = consumer.with_axes(producer.extents.clone(), producer.reduction.clone(), &axes, &self.ranges);
        eval.replace_loads(|load| reads(load).then(|| producer.value.clone()));
        Some(Eval { accumulators: producer.accumulators.clone(), ..eval })
    }
}

/// Whether the Eval would gather a row element by element, and again for each of its other rows.
fn repeats_lookups(load: &Load, eval: &Eval) -> bool {
    let (Some((_, outer)), value) = (eval.extents.split_last(), Expr::from(load.clone())) else { return false };
    load.lookups.iter().any(|lookup| lookup.value.uses_axis(outer.len()))
        && (0..outer.len()).any(|axis| !outer[axis].is(1) && !value.uses_axis(axis))
}

/// Whether all guards are the padding of a sliding window. Those cost a reduction nothing away from the borders.
fn pads_window(load: &Load, eval: &Eval) -> bool {
    let (outputs, all) = (eval.extents.len(), eval.axes().len());
    let slides = |index: &Index| {
        (0..outputs).any(|axis| index.uses_axis(axis)) && (outputs..all).any(|axis| index.uses_axis(axis))
    };
    load.lookups.is_empty() && load.guards.iter().all(|guard| slides(&guard.index))
}

/// One load that gives `inner`'s value where `outer`'s guards hold, and its fill elsewhere.
fn merge_guards(inner: &Load, outer: &Load) -> Option<Expr> {
    let mut load = inner.clone();
    if !outer.is_plain() {
        let agree = inner.guards.is_empty() || inner.fill == outer.fill;
        (agree && inner.lookups.is_empty() && outer.lookups.is_empty()).then_some(())?;
        load.guards.extend(outer.guards.iter().cloned());
        load.fill = outer.fill;
    }
    Some(load.into())
}

/// As [`merge_guards`], for a load minus a zero point. The zero point is added to the fill.
fn merge_guards_with_zero_point(value: &Expr, outer: &Load) -> Option<Expr> {
    let operand = WithZeroPoint::of(value)?;
    let (inner, fill) = (operand.stored.as_load()?, outer.fill.to_int() + operand.zero.as_const()?.to_int());
    inner.fill.ty().holds((fill, fill)).then_some(())?;
    let stored = merge_guards(inner, &Load { fill: Scalar::from_int(inner.fill.ty(), fill), ..outer.clone() })?;
    Some(WithZeroPoint { stored, ..operand }.expr())
}
