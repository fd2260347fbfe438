//! Chains: Evals with axes in common, along which each reads only a window of what the earlier ones write.

use coco::expr::{Access, Load};
use coco::index::Var;
use coco::{BagId, Eval, Expr, Function, Index, Role, Uses, Work};

use super::{Cut, Span, Tiling};

/// Step `i` of the reader's axis reads the writer's steps from `stride * i + low` to `stride * i + high`.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub writer: usize,
    pub reader: usize,
    pub stride: i64,
    pub low: i64,
    pub high: i64,
}

/// An axis that all the Evals of a chain have.
#[derive(Clone)]
pub struct Shared {
    /// Its number in each.
    pub axes: Vec<usize>,
    /// Whether it has one extent, and each step reads only the same step of the earlier Evals.
    pub is_pointwise: bool,
    pub(super) links: Vec<Link>,
}

#[derive(Clone)]
pub struct Chain<'a> {
    pub function: &'a Function,
    uses: &'a Uses,
    /// Of the Evals in the function's body.
    pub positions: Vec<usize>,
    pub evals: Vec<&'a Eval>,
    /// From the outermost in memory.
    pub shared: Vec<Shared>,
    /// Whether a tile may take part of a constant, which is then not packed.
    pub cuts_constants: bool,
    /// Whether a shared axis need not be pointwise.
    pub has_windows: bool,
}

/// The axis of the bag whose coordinate is exactly this axis of the Eval.
pub fn bag_axis(function: &Function, access: &Access, axis: usize) -> Option<usize> {
    function.coordinates(access).iter().position(|index| index.as_var() == Some(Var::Axis(axis)))
}

impl<'a> Chain<'a> {
    pub fn new(function: &'a Function, uses: &'a Uses) -> Self {
        let (positions, evals, shared) = (Vec::new(), Vec::new(), Vec::new());
        Chain { function, uses, positions, evals, shared, cuts_constants: false, has_windows: false }
    }

    pub fn written(&self, n: usize) -> BagId {
        self.function[self.evals[n].store.object].bag
    }

    /// Adds the instruction, keeping the axes that it shares too. It must read what an earlier one writes.
    pub fn extend(&mut self, position: usize) -> Option<()> {
        let function = self.function;
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &function.body.get(position)?.work else { return None };
        let (loads, bag) = (eval.loads(), function.bag_of(eval.store.object));
        (!bag.role.is_mutable() && bag.placement.is_none() && !function.is_data_dependent(&bag.shape)).then_some(())?;
        // Constants are packed for whole axes.
        let is_packed =
            |load: &&&Load| !self.cuts_constants && function.bag_of(load.access.object).constant().is_some();
        let tileable = |axis: &usize| {
            let mut indices = loads.iter().filter(is_packed).flat_map(|load| &load.access.indices);
            !eval.extents[*axis].is(1) && !indices.any(|index| index.uses_axis(*axis))
        };
        self.shared = if self.evals.is_empty() {
            let axis =
                |at: usize| (0..eval.extents.len()).find(|&axis| bag_axis(function, &eval.store, axis) == Some(at));
            let shared = |axis| Shared { axes: vec![axis], is_pointwise: true, links: Vec::new() };
            bag.order().into_iter().filter_map(axis).filter(tileable).map(shared).collect()
        } else {
            let reads = self.reads(eval);
            (!reads.is_empty()).then_some(())?;
            let axes: Vec<usize> = (0..eval.extents.len()).filter(tileable).collect();
            let follow = |shared| axes.iter().find_map(|&axis| self.follow(shared, eval, axis, &reads));
            self.shared.iter().filter_map(follow).collect()
        };
        self.positions.push(position);
        self.evals.push(eval);
        Some(())
    }

    /// The Eval's loads of what the chain writes, each with its writer.
    fn reads(&self, eval: &'a Eval) -> Vec<(usize, &'a Load)> {
        let pairs = (0..self.evals.len()).flat_map(|n| eval.loads().into_iter().map(move |load| (n, load)));
        pairs.filter(|(n, load)| self.function[load.access.object].bag == self.written(*n)).collect()
    }

    /// Adds an instruction that folds the first shared axis away, as a global pooling does. Nothing can follow it.
    pub fn close(&mut self, position: usize) -> Option<()> {
        let Work::Eval(eval @ Eval { schedule: None, .. }) = &self.function.body.get(position)?.work else {
            return None;
        };
        let (reads, updates) = (self.reads(eval), eval.update_loads());
        let is_folded = eval.fold().is_some()
            && eval.is_rectangular()
            && !self.function.bag_of(eval.store.object).role.is_mutable();
        let ends = Expr::parts_of([&eval.accumulators.first()?.init, &eval.value]);
        let is_early = |load: &Load| ends.iter().any(|part| part.as_load() == Some(load));
        (is_folded && !reads.is_empty() && reads.iter().all(|(_, load)| !is_early(load))).then_some(())?;
        let is_packed = |axis: usize| {
            let mut constants =
                updates.iter().filter(|load| self.function.bag_of(load.access.object).constant().is_some());
            constants.any(|load| load.access.indices.iter().any(|index| index.uses_axis(axis)))
        };
        let mut axes = (eval.extents.len()..eval.axes().len()).filter(|&axis| !is_packed(axis));
        self.shared = vec![axes.find_map(|axis| self.follow(self.shared.first()?, eval, axis, &reads))?];
        self.positions.push(position);
        self.evals.push(eval);
        Some(())
    }

    /// The shared axis with this one of a further Eval, if all its loads from earlier Evals move along it.
    fn follow(&self, shared: &Shared, eval: &Eval, axis: usize, reads: &[(usize, &Load)]) -> Option<Shared> {
        let (mut shared, ranges) = (shared.clone(), eval.ranges(&self.function.ranges()));
        for &(writer, load) in reads {
            let (earlier, own) = (self.evals[writer], shared.axes[writer]);
            let at = bag_axis(self.function, &earlier.store, own)?;
            let coordinate = ranges.simplify(&self.function.coordinates(&load.access)[at]);
            let stride = coordinate.stride(Var::Axis(axis))?.fixed().filter(|&stride| stride > 0)?;
            let window = coordinate - Index::axis(axis) * stride;
            let is_tap =
                |var| matches!(var, Var::Axis(n) if n >= eval.extents.len() && ranges.axes[n].fixed().is_some());
            (!window.any_var(&mut |var| !is_tap(var))).then_some(())?;
            let (low, high) = ranges.bounds(&window);
            shared.is_pointwise &= (stride, low, high) == (1, 0, 0) && earlier.extents[own] == ranges.axes[axis];
            shared.links.push(Link { writer, reader: self.evals.len(), stride, low, high });
        }
        shared.axes.push(axis);
        (shared.is_pointwise || self.has_windows).then_some(shared)
    }

    /// The extent of a shared axis in the last Eval.
    pub fn extent(&self, shared: usize) -> &'a Index {
        let last = self.evals.len() - 1;
        &self.evals[last].extents[self.shared[shared].axes[last]]
    }

    /// How many steps the shared axes typically have together.
    pub fn rows(&self) -> f64 {
        let ranges = self.function.ranges();
        (0..self.shared.len()).map(|shared| ranges.typical(self.extent(shared)) as f64).product()
    }

    /// The Evals whose results nothing else uses, and that have every shared axis as an axis of their bag.
    pub fn locals(&self) -> Vec<usize> {
        let is_local = |&n: &usize| {
            let (bag, store) = (self.written(n), &self.evals[n].store);
            self.function[bag].role == Role::Temporary
                && self.uses.writers(bag).len() == 1
                && self.uses.readers(bag).iter().all(|reader| self.positions.contains(reader))
                && self.shared.iter().all(|shared| bag_axis(self.function, store, shared.axes[n]).is_some())
        };
        (0..self.evals.len()).filter(is_local).collect()
    }

    /// Cuts a shared axis into bands of so many of the last Eval's steps, and infers what each other Eval must compute
    /// for a band. `None` if one would compute more than its own band of a result that is no local.
    pub fn cut(&self, shared: usize, band: i64, locals: &[usize]) -> Option<Cut> {
        let (Shared { axes, links, .. }, extent) = (&self.shared[shared], self.extent(shared));
        let own = Span { step: band, low: 0, high: band };
        let mut spans = vec![own; axes.len()];
        for writer in (0..axes.len()).rev() {
            let needed = |link: &Link| {
                let Span { step, low, high } = spans[link.reader];
                let (low, high) = (link.stride * low + link.low, link.stride * (high - 1) + link.high + 1);
                Span { step: link.stride * step, low, high }
            };
            let needs: Vec<Span> = links.iter().filter(|link| link.writer == writer).map(needed).collect();
            let first = needs.first().copied().unwrap_or(own);
            let join = |a: Span, b: &Span| {
                (a.step == b.step).then(|| Span { low: a.low.min(b.low), high: a.high.max(b.high), ..a })
            };
            spans[writer] = needs.iter().try_fold(first, join)?;
            let is_own = spans[writer] == own && self.evals[writer].extents[axes[writer]] == *extent;
            (is_own || locals.contains(&writer)).then_some(())?;
        }
        Some(Cut { axes: axes.clone(), tiles: extent.div_ceil(band), spans })
    }

    /// A tile takes one step of each of the first shared axes, which are pointwise, and then a band of the next.
    pub fn tiling(&self, whole_axes: usize, band: Option<i64>, locals: Vec<usize>) -> Option<Tiling> {
        self.shared[..whole_axes].iter().all(|shared| shared.is_pointwise).then_some(())?;
        let bands = (0..whole_axes).map(|shared| (shared, 1)).chain(band.map(|band| (whole_axes, band)));
        let cuts = bands.map(|(shared, band)| self.cut(shared, band, &locals)).collect::<Option<_>>()?;
        let evals = self.evals.iter().map(|&eval| eval.clone()).collect();
        Some(Tiling { positions: self.positions.clone(), evals, cuts, locals })
    }
}
