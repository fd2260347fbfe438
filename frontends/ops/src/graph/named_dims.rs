//! Decides which open dimensions of one name are merged into one.
//!
//! Exporters give one name, such as `batch`, to axes whose extents differ, and ONNX Runtime lets them. So each axis
//! starts as a dimension of its own. But wherever two of them broadcast, either might be 1, and every later address has
//! to allow for that, which makes a deep model slow. There a dry run finds the dimensions of one name that some node
//! combines, and those are merged: a run in which they differ is refused.

use std::collections::BTreeMap;

use coco::index::Var;
use coco::{Function, Index, Instr, Result};

use super::constraints::dims_of;
use super::trace::Build;
use super::{Graph, Tensor};

/// The most reductions in a model that is not deep: fewer than one layer of a transformer has.
const SHALLOW: usize = 8;

/// Equivalence classes of open dimensions: for each dimension, the first of its class.
#[derive(Clone, PartialEq)]
pub(crate) struct DimClasses(Vec<usize>);

impl DimClasses {
    pub fn none(function: &Function) -> DimClasses {
        DimClasses((0..function.dims.len()).collect())
    }

    /// One class for each name.
    pub fn all(function: &Function) -> DimClasses {
        let mut firsts = BTreeMap::new();
        let dims = function.dims.iter().enumerate();
        DimClasses(dims.map(|(n, dim)| dim.name.as_ref().map_or(n, |name| *firsts.entry(name).or_insert(n))).collect())
    }

    fn merge(&mut self, a: usize, b: usize) {
        let (kept, other) = (self.0[a].min(self.0[b]), self.0[a].max(self.0[b]));
        self.0.iter_mut().filter(|first| **first == other).for_each(|first| *first = kept);
    }

    fn apply(&self, index: &Index) -> Index {
        index.substitute(&|var| if let Var::Dim(n) = var { self.0.get(n).copied().map(Index::dim) } else { None })
    }
}

/// A translation whose result is dropped. It takes open extents that broadcast together to be equal, and notes which
/// dimensions of one name that makes equal.
#[derive(Clone)]
pub(crate) struct DryRun {
    by_name: DimClasses,
    needed: DimClasses,
    /// The capacities of the caches so far.
    capacities: Vec<Index>,
}

impl Graph {
    /// Makes the dry run. A shallow model merges nothing, since it would gain too little for the runs that it then
    /// refuses.
    pub(crate) fn classes_to_merge(&self, inputs: &[Tensor], build: &mut Build) -> DimClasses {
        let (by_name, none) = (DimClasses::all(&self.function), DimClasses::none(&self.function));
        let mut start = self.clone();
        start.dry_run = Some(DryRun { by_name: by_name.clone(), needed: none.clone(), capacities: Vec::new() });
        let Ok(mut done) = start.translate(inputs, build) else { return none };
        let evals = done.function.body.iter().flat_map(Instr::evals);
        let deep = evals.filter(|eval| !eval.reduction.is_empty()).count() > SHALLOW;
        let Some(DryRun { mut needed, .. }) = done.dry_run.take().filter(|_| deep) else { return none };
        // Two dimensions of one name may also each be equal to a third.
        let mut firsts = BTreeMap::new();
        for (dim, name) in by_name.0.iter().enumerate() {
            needed.merge(dim, *firsts.entry((name, done.canonical(&Index::dim(dim)))).or_insert(dim));
        }
        needed
    }

    /// Called where two extents must be equal. If that holds once dimensions of one name are equal, a dry run merges
    /// those.
    pub(crate) fn note_equal(&mut self, a: &Index, b: &Index) {
        let Some(mut dry_run) = self.dry_run.take() else { return };
        let difference = self.canonical(a) - self.canonical(b);
        if self.canonical(&dry_run.by_name.apply(&difference)).is(0) {
            let mut firsts = BTreeMap::new();
            for (dim, name) in dims_of(&difference).into_iter().filter_map(|n| Some((n, dry_run.by_name.0.get(n)?))) {
                let first = *firsts.entry(name).or_insert(dim);
                if first != dim {
                    dry_run.needed.merge(first, dim);
                    self.assumed.equals.push((Index::dim(dim), Index::dim(first)));
                }
            }
        }
        self.dry_run = Some(dry_run);
    }

    /// Takes the capacities of attention's caches to be equal where they have one name, so that the layers share their
    /// kernels.
    pub fn note_capacity(&mut self, capacity: &Index) {
        let Some(DryRun { by_name, capacities, .. }) = &mut self.dry_run else { return };
        match capacities.iter().find(|other| by_name.apply(other) == by_name.apply(capacity)).cloned() {
            Some(first) => self.note_equal(&first, capacity),
            None => capacities.push(capacity.clone()),
        }
    }

    /// A copy of this graph, which has only its inputs so far, with one dimension for each class.
    pub(crate) fn with_merged_dims(&self, inputs: &[Tensor], classes: &DimClasses) -> Result<(Graph, Vec<Tensor>)> {
        let kept: Vec<usize> = (0..classes.0.len()).filter(|&n| classes.0[n] == n).collect();
        let numbers = DimClasses(classes.0.iter().map(|first| kept.partition_point(|n| n < first)).collect());
        let dims: Vec<_> = kept.iter().map(|&n| self.function.dims[n].clone()).collect();
        let function = Function { name: self.function.name.clone(), dims: dims.into(), ..Function::default() };
        let mut graph = Graph { fixed: self.fixed.clone(), ..Graph::new(function, self.numerics, self.budget.clone()) };
        let input = |(port, input): (&coco::Port, &Tensor)| {
            let shape: Vec<Index> = input.shape.iter().map(|extent| numbers.apply(extent)).collect();
            graph.input(&port.name, input.ty, &shape)
        };
        let inputs = self.function.inputs.iter().zip(inputs).map(input).collect::<Result<_>>()?;
        Ok((graph, inputs))
    }
}
