//! Decides which axes of one name are one dimension.
//!
//! Exporters give one name to axes that differ, and ONNX Runtime lets them. So each starts as a dimension of its own,
//! and becomes equal to another only where a node needs that. But in a deep model every broadcast between them would
//! have to allow for a 1 on either side, in the addresses of all that follows. There, those that meet are tied.

use std::collections::BTreeMap;

use coco::index::Var;
use coco::{Function, Index, Instr, Result};

use super::constraints::dims_of;
use super::trace::Build;
use super::{Graph, Tensor};

/// The most reductions in a model that is not deep: fewer than one layer of a transformer has.
const SHALLOW: usize = 8;

/// For each open dimension, the first of those that it is tied to.
#[derive(Clone, PartialEq)]
pub(crate) struct Ties(Vec<usize>);

impl Ties {
    pub fn none(function: &Function) -> Ties {
        Ties((0..function.dims.len()).collect())
    }

    /// Ties all that share a name.
    pub fn all(function: &Function) -> Ties {
        let mut firsts = BTreeMap::new();
        let dims = function.dims.iter().enumerate();
        Ties(dims.map(|(n, dim)| dim.name.as_ref().map_or(n, |name| *firsts.entry(name).or_insert(n))).collect())
    }

    fn tie(&mut self, a: usize, b: usize) {
        let (kept, other) = (self.0[a].min(self.0[b]), self.0[a].max(self.0[b]));
        self.0.iter_mut().filter(|first| **first == other).for_each(|first| *first = kept);
    }

    fn apply(&self, index: &Index) -> Index {
        index.substitute(&|var| if let Var::Dim(n) = var { self.0.get(n).copied().map(Index::dim) } else { None })
    }
}

/// A translation in which no open extent stretches to another, and whose only use is to show which namesakes meet.
#[derive(Clone)]
pub(crate) struct Rehearsal {
    namesakes: Ties,
    met: Ties,
}

impl Graph {
    /// The ties that are worth their refusals.
    pub(crate) fn rehearse(&self, inputs: &[Tensor], build: &mut Build) -> Ties {
        let (namesakes, none) = (Ties::all(&self.function), Ties::none(&self.function));
        let mut start = self.clone();
        start.rehearsal = Some(Rehearsal { namesakes: namesakes.clone(), met: none.clone() });
        let Ok(mut done) = start.translate(inputs, build) else { return none };
        let evals = done.function.body.iter().flat_map(Instr::evals);
        let deep = evals.filter(|eval| !eval.reduction.is_empty()).count() > SHALLOW;
        let Some(Rehearsal { mut met, .. }) = done.rehearsal.take().filter(|_| deep) else { return none };
        // Two may also have met a third.
        let mut firsts = BTreeMap::new();
        for (dim, name) in namesakes.0.iter().enumerate() {
            met.tie(dim, *firsts.entry((name, done.canonical(&Index::dim(dim)))).or_insert(dim));
        }
        met
    }

    /// In a rehearsal, ties the namesakes whose being equal makes these two extents so.
    pub(crate) fn meet(&mut self, a: &Index, b: &Index) {
        let Some(mut rehearsal) = self.rehearsal.take() else { return };
        let difference = self.canonical(a) - self.canonical(b);
        if self.canonical(&rehearsal.namesakes.apply(&difference)).is(0) {
            let mut firsts = BTreeMap::new();
            for (dim, name) in dims_of(&difference).into_iter().filter_map(|n| Some((n, rehearsal.namesakes.0.get(n)?)))
            {
                let first = *firsts.entry(name).or_insert(dim);
                if first != dim {
                    rehearsal.met.tie(first, dim);
                    self.facts.equals.push((Index::dim(dim), Index::dim(first)));
                }
            }
        }
        self.rehearsal = Some(rehearsal);
    }

    /// The same start, which has only its inputs, with one dimension for each set of tied ones.
    pub(crate) fn tied(&self, inputs: &[Tensor], ties: &Ties) -> Result<(Graph, Vec<Tensor>)> {
        let kept: Vec<usize> = (0..ties.0.len()).filter(|&n| ties.0[n] == n).collect();
        let numbers = Ties(ties.0.iter().map(|first| kept.partition_point(|n| n < first)).collect());
        let dims: Vec<_> = kept.iter().map(|&n| self.function.dims[n].clone()).collect();
        let function = Function { name: self.function.name.clone(), dims: dims.into(), ..Function::default() };
        let mut graph = Graph::new(function, self.numerics, self.budget.clone());
        let input = |(port, input): (&coco::Port, &Tensor)| {
            let shape: Vec<Index> = input.shape.iter().map(|extent| numbers.apply(extent)).collect();
            graph.input(&port.name, input.ty, &shape)
        };
        let inputs = self.function.inputs.iter().zip(inputs).map(input).collect::<Result<_>>()?;
        Ok((graph, inputs))
    }
}
