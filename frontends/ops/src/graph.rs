//! Builds one coco function. Every operator is made of [`Graph::compute`], [`Graph::reduce`] and [`Graph::assemble`].

use std::cell::RefCell;
use std::collections::BTreeMap;

use bytes::Bytes;
use coco::expr::{Access, Form, Guard, Load, Lookup};
use coco::index::{Var, map};
use coco::{
    Accumulator, Bag, BagId, Dim, Error, Eval, Expr, Function, Index, Instr, Object, ObjectId, Op, Port, Quantisation,
    Ranges, Result, Role, Scalar, Source, Type, Work,
};

use crate::element::Element;
use crate::facts::{Facts, dims_of};
use crate::limits::{Budget, SIZE_LIMIT, check_extents, check_rank, weight};
use crate::quantised::Numerics;
use crate::scaled::Meaning;
use crate::trace::Choices;

/// About the bytes that one part of an expression takes in memory, without its indices.
const PART_BYTES: usize = 192;
/// The most formulas that one tensor may hold.
const CHOICE_LIMIT: usize = 1024;

/// A whole bag.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub(crate) object: ObjectId,
    pub ty: Type,
    pub shape: Vec<Index>,
}

impl Tensor {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> Index {
        Index::product(&self.shape)
    }

    /// The axis with this number, where negative ones count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        axis_of(axis, self.rank())
    }

    /// As [`Tensor::axis`], for axes that must differ.
    pub fn axes(&self, axes: &[i64]) -> Result<Vec<usize>> {
        axes_of(axes, self.rank())
    }

    pub fn expect_rank(&self, rank: usize, what: &str) -> Result<&Self> {
        ensure!(self.rank() == rank, "{what} has shape {:?}, but needs {rank} axes", self.shape);
        Ok(self)
    }

    /// Gives `fill` wherever the indices fall outside the tensor.
    pub(crate) fn load_or(&self, indices: Vec<Index>, fill: Scalar, guarded: impl IntoIterator<Item = usize>) -> Expr {
        let guard = |axis: usize| Guard { index: indices[axis].clone(), extent: self.shape[axis].clone() };
        let guards = guarded.into_iter().map(guard).collect();
        let access = Access { object: self.object, indices };
        Expr::new(Form::Load(Load { access, guards, fill, lookups: Vec::new() }))
    }

    /// Loads at indices that use `Var::Lookup`.
    pub(crate) fn look_up(&self, indices: Vec<Index>, lookups: Vec<Lookup>) -> Expr {
        let access = Access { object: self.object, indices };
        Expr::new(Form::Load(Load { access, guards: Vec::new(), fill: Scalar::zero(self.ty), lookups }))
    }
}

pub(crate) fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let count = rank as i64;
    ensure!((-count..count).contains(&axis), "there is no axis {axis} in a tensor of rank {rank}");
    Ok(axis.rem_euclid(count) as usize)
}

pub(crate) fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    check_rank(rank)?;
    let found: Vec<usize> = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<_>>()?;
    ensure!((1..found.len()).all(|n| !found[..n].contains(&found[n])), "the axes {axes:?} name one axis twice");
    Ok(found)
}

/// One Copy of [`Graph::assemble`]. Both maps are in terms of the axes of `shape`.
pub(crate) struct Part<'a> {
    pub source: &'a Tensor,
    pub shape: Vec<Index>,
    pub from: Vec<Index>,
    pub into: Vec<Index>,
}

impl Part<'_> {
    pub fn whole(source: &Tensor, into: Vec<Index>) -> Part<'_> {
        Part { source, shape: source.shape.clone(), from: map::identity(source.rank()), into }
    }
}

enum Made {
    Known(Tensor),
    /// Its elements are yet to be written.
    Blank(Tensor),
}

#[derive(Clone)]
pub struct Graph {
    pub numerics: Numerics,
    pub budget: Budget,
    pub(crate) function: Function,
    /// Narrower than the function's own, where requirements so far show that they can be.
    pub(crate) ranges: Ranges,
    pub(crate) facts: Facts,
    pub(crate) choices: Choices,
    /// The node that is being translated, as `Operator name`.
    pub(crate) node: String,
    /// Those elements of small tensors that follow from the dimensions alone.
    pub(crate) symbolic: BTreeMap<BagId, Vec<Option<Element>>>,
    /// The Evals that make wholly known tensors real, until something reads them.
    deferred: BTreeMap<BagId, Instr>,
    /// How float tensors are made from integers.
    pub(crate) meanings: BTreeMap<ObjectId, Meaning>,
    /// What the integers of quantised tensors stand for.
    quantisations: BTreeMap<ObjectId, Quantisation>,
    /// The tensor that [`Graph::indices`] last failed on because it depends on data.
    pub(crate) wanted: RefCell<Option<Tensor>>,
}

impl Graph {
    /// The function has its name and open dimensions, and nothing else yet.
    pub(crate) fn new(function: Function, numerics: Numerics, budget: Budget) -> Graph {
        let (facts, choices, node, symbolic, deferred, wanted) = Default::default();
        let (ranges, meanings, quantisations) = (function.ranges(), BTreeMap::new(), BTreeMap::new());
        Graph {
            numerics,
            budget,
            ranges,
            function,
            facts,
            choices,
            node,
            symbolic,
            deferred,
            meanings,
            quantisations,
            wanted,
        }
    }

    /// Translates one node. Its instructions, constraints and errors all carry its name.
    ///
    /// If it fails for want of an operand's [`Graph::indices`], which depend on data, those become dimensions and it is translated
    /// again. So an operator takes sizes and positions from run time without knowing of it.
    pub fn node<T>(&mut self, operator: &str, name: &str, mut build: impl FnMut(&mut Graph) -> Result<T>) -> Result<T> {
        let node = format!("{operator} {name}");
        self.budget.spend(PART_BYTES + node.len())?;
        let outer = std::mem::replace(&mut self.node, node.clone());
        let result = loop {
            let (operands, result) = (self.function.objects.len(), build(self));
            match (result, self.wanted.take().filter(|tensor| tensor.object.0 < operands)) {
                (Err(_), Some(tensor)) => match self.reveal(&tensor) {
                    Ok(()) => continue,
                    Err(error) => break Err(error),
                },
                (result, _) => break result,
            }
        };
        self.node = outer;
        result.map_err(|error| error.within(node))
    }

    /// Records which tensor of the model this is.
    pub fn name(&mut self, tensor: &Tensor, name: &str) {
        self.describe(tensor, name, None);
    }

    /// As [`Graph::name`], for a tensor that may be quantised.
    pub fn describe(&mut self, tensor: &Tensor, name: &str, quantisation: Option<Quantisation>) {
        self.budget.charge(name.len() + quantisation.as_ref().map_or(0, bytes_of));
        self.function[tensor.object].source.get_or_insert_with(|| Source { name: name.into(), quantisation });
    }

    /// Records what the tensor's integers stand for, unless that is known. Its name and its ports carry it.
    pub(crate) fn learn_quantisation(&mut self, tensor: &Tensor, quantisation: Quantisation) {
        self.budget.charge(bytes_of(&quantisation));
        self.quantisations.entry(tensor.object).or_insert(quantisation);
    }

    /// Records that two tensors hold the same kind of integers, if `from` is known to have one scale.
    pub fn share_quantisation(&mut self, from: &Tensor, into: &Tensor) {
        if let Some(known) = self.quantisations.get(&from.object).filter(|known| known.scales.len() == 1) {
            self.learn_quantisation(into, Quantisation { axis: 0, ..known.clone() });
        }
    }

    pub(crate) fn input(&mut self, name: &str, ty: Type, shape: &[Index]) -> Result<Tensor> {
        let tensor = self.allocate(ty, shape, Role::Input)?;
        self.name(&tensor, name);
        let bag = self.function[tensor.object].bag;
        self.function.inputs.push(Port { name: name.into(), bag, quantisation: None });
        Ok(tensor)
    }

    pub fn output(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.node("output", name, |graph| {
            let into = graph.add(tensor.ty, tensor.shape.clone(), Role::Output).object;
            graph.emit(Work::Copy { from: tensor.object, into });
            let bag = graph.function[into].bag;
            let quantisation = graph.quantisations.get(&tensor.object).cloned();
            graph.budget.charge(quantisation.as_ref().map_or(0, bytes_of));
            graph.function.outputs.push(Port { name: name.into(), bag, quantisation });
            Ok(())
        })
    }

    pub fn finish(mut self) -> Function {
        let ports: BTreeMap<BagId, usize> = self.function.inputs.iter().map(|port| port.bag).zip(0..).collect();
        for (object, quantisation) in self.quantisations {
            if let Some(&port) = ports.get(&self.function[object].bag) {
                self.function.inputs[port].quantisation = Some(quantisation.clone());
            }
            if let Some(source) = &mut self.function[object].source {
                source.quantisation = Some(quantisation);
            }
        }
        self.function
    }

    /// The bytes are row-major and little-endian, and are not copied.
    pub fn constant(&mut self, ty: Type, shape: &[i64], data: Bytes) -> Result<Tensor> {
        let checked = self.holding(ty, shape, &data)?;
        Ok(self.add(ty, checked, Role::Constant(data)))
    }

    /// The shape of a tensor that is to hold the data. A branch outlives an error in its body, so no bag is added
    /// before this check.
    pub(crate) fn holding(&mut self, ty: Type, shape: &[i64], data: &[u8]) -> Result<Vec<Index>> {
        check_rank(shape.len())?;
        let (size, needed) = (data.len(), Index::product(&extents(shape)) * ty.bytes() as i64);
        ensure!(needed.is(size as i64), "it holds {size} bytes, but {ty} elements of shape {shape:?} need {needed}");
        self.checked(ty, &extents(shape))
    }

    /// The data for a tensor that the file describes but does not hold, with each byte set to `fill`.
    pub fn blank(&mut self, ty: Type, shape: &[i64], fill: u8) -> Result<Vec<u8>> {
        let size = Index::product(&self.checked(ty, &extents(shape))?).constant() as usize * ty.bytes();
        self.budget.reserve(size)?;
        Ok(vec![fill; size])
    }

    /// A constant of these values, which have the type `ty`.
    pub fn list(&mut self, ty: Type, shape: &[i64], values: impl IntoIterator<Item = Scalar>) -> Result<Tensor> {
        let values = values.into_iter();
        self.budget.reserve(values.size_hint().0 * ty.bytes())?;
        let data = values.flat_map(|value| value.bits().to_le_bytes().into_iter().take(ty.bytes()));
        self.constant(ty, shape, data.collect())
    }

    pub fn scalar(&mut self, ty: Type, value: f64) -> Result<Tensor> {
        self.list(ty, &[], [Scalar::from_f64(ty, value)])
    }

    pub(crate) fn allocate(&mut self, ty: Type, shape: &[Index], role: Role) -> Result<Tensor> {
        let shape = self.checked(ty, shape)?;
        Ok(self.add(ty, shape, role))
    }

    pub(crate) fn add(&mut self, ty: Type, shape: Vec<Index>, role: Role) -> Tensor {
        self.budget.charge(size_of::<Bag>() + size_of::<Object>() + 3 * weight(&shape) + 112 * shape.len());
        let bag = self.function.add_bag(Bag::new(ty, shape.clone(), role));
        Tensor { object: self.function.add_whole(bag), ty, shape }
    }

    /// The shape in its simplest form, if a tensor can have it.
    pub(crate) fn checked(&mut self, ty: Type, shape: &[Index]) -> Result<Vec<Index>> {
        self.budget.check()?;
        check_extents(shape)?;
        let shape: Vec<Index> = shape.iter().map(|extent| self.canonical(extent)).collect();
        check_extents(&shape)?;
        let least = shape.iter().map(|extent| self.ranges.bounds(extent).0.max(1));
        let size = least.fold(ty.bytes() as i64, i64::saturating_mul);
        ensure!(size < i64::MAX, "a tensor of shape {shape:?} is too large for any machine");
        if size >= SIZE_LIMIT {
            let limit = SIZE_LIMIT.ilog2();
            return Err(Error::unsupported(format!(
                "a tensor of shape {shape:?} is past the limit of 2^{limit} bytes"
            )));
        }
        for extent in &shape {
            self.require_order(&Index::ZERO, extent, "an extent is negative")?;
            if dims_of(extent).into_iter().any(|dim| self.ranges.dims[dim].1 > Dim::LIMIT) {
                self.require_order(extent, &Dim::LIMIT.into(), "an extent is too large")?;
            }
        }
        Ok(shape)
    }

    /// An element, in its stored type. A tensor of one known element needs no load.
    pub(crate) fn load(&self, tensor: &Tensor, indices: Vec<Index>) -> Expr {
        let only = tensor.elements().is(1).then(|| self.element(tensor.object, 0)).flatten();
        only.map_or_else(|| Expr::load(tensor.object, indices, tensor.ty), |element| element.expr())
    }

    /// An element, in the type that arithmetic happens in.
    pub(crate) fn read(&self, tensor: &Tensor, indices: Vec<Index>) -> Expr {
        self.load(tensor, indices).cast(tensor.ty.computed())
    }

    /// A tensor whose element at the axes of `shape` is `value`.
    pub(crate) fn compute(&mut self, shape: &[Index], value: Expr) -> Result<Tensor> {
        self.evaluate(shape, Vec::new(), Vec::new(), value)
    }

    /// Combines `term` over the axes of `reduction`, which follow those of `shape`, and gives the total to `finish`.
    pub(crate) fn reduce(
        &mut self,
        shape: &[Index],
        reduction: Vec<Index>,
        op: Op,
        term: Expr,
        finish: impl FnOnce(Expr) -> Expr,
    ) -> Result<Tensor> {
        let (ty, total) = (term.ty(), Expr::acc(0, term.ty()));
        let identity = op.identity(ty).filter(|_| op.result(&[ty, ty]).is_some());
        let init = Expr::constant(identity.ok_or_else(|| Error::invalid(format!("it does not take {ty} elements")))?);
        if self.checked(ty, &reduction)?.iter().any(|extent| extent.is(0)) {
            return self.compute(shape, finish(init));
        }
        if reduction.is_empty() {
            return self.compute(shape, finish(term));
        }
        let update = Expr::apply(op, [total.clone(), term]);
        self.evaluate(shape, reduction, vec![Accumulator { init, update }], finish(total))
    }

    pub(crate) fn evaluate(
        &mut self,
        shape: &[Index],
        reduction: Vec<Index>,
        accumulators: Vec<Accumulator>,
        value: Expr,
    ) -> Result<Tensor> {
        let (ty, shape) = (value.ty(), self.checked(value.ty(), shape)?);
        let elements = self.known_results(&shape, &reduction, &accumulators, &value);
        let result = match self.result(ty, shape, elements)? {
            Made::Known(result) => return Ok(result),
            Made::Blank(result) => result,
        };
        let mut eval = Eval::new(&self.function, result.object, value).reducing(reduction, accumulators);
        self.tidy(&mut eval)?;
        self.emit(Work::Eval(eval));
        Ok(result)
    }

    /// A tensor for a result, of which these elements are known if it is small.
    fn result(&mut self, ty: Type, shape: Vec<Index>, elements: Option<Vec<Option<Element>>>) -> Result<Made> {
        if let Some(all) = elements.iter().find_map(|elements| elements.iter().cloned().collect()) {
            return self.known(ty, &shape, all).map(Made::Known);
        }
        let result = self.add(ty, shape, Role::Temporary);
        let some = elements.filter(|elements| elements.iter().any(Option::is_some));
        self.symbolic.extend(some.map(|elements| (self.function[result.object].bag, elements)));
        Ok(Made::Blank(result))
    }

    /// Simplifies the indices, and drops the guards that always hold. A lookup can be clamped only to an axis that is
    /// not empty, so that is required wherever one runs.
    pub(crate) fn tidy(&mut self, eval: &mut Eval) -> Result<()> {
        let lookups = eval.loads().into_iter().flat_map(|load| &load.lookups).chain(&eval.lookups);
        let inside: Vec<&Lookup> = eval.update_loads().into_iter().flat_map(|load| &load.lookups).collect();
        let outer = |index: &&Index| !index.any_var(&mut |var| !matches!(var, Var::Dim(_)));
        for lookup in lookups.filter(|lookup| outer(&&lookup.extent)) {
            let axes = if inside.contains(&lookup) { eval.axes() } else { eval.extents.clone() };
            let runs = axes.iter().filter(outer).fold(Index::ONE, |least, extent| least.lesser(extent));
            self.require_order(&self.canonical(&runs), &lookup.extent, "it looks an element up in an empty axis")?;
        }
        let ranges = eval.ranges(&self.ranges);
        eval.exprs_mut().for_each(|expr| *expr = expr.map_indices(&|index| ranges.simplify(index)));
        eval.replace_loads(|load| {
            let mut load = load.clone();
            load.guards.retain(|guard| !ranges.within(&guard.index, &guard.extent));
            if load.guards.is_empty() {
                load.fill = Scalar::zero(load.fill.ty());
            }
            Some(Expr::new(Form::Load(load)))
        });
        Ok(())
    }

    /// A tensor whose element at the axes of `shape` is that of `source` at `from`.
    pub(crate) fn view(&mut self, source: &Tensor, shape: &[Index], from: Vec<Index>) -> Result<Tensor> {
        let part = Part { source, shape: shape.to_vec(), from, into: map::identity(shape.len()) };
        self.assemble(source.ty, shape, vec![part])
    }

    /// A tensor that the parts fill exactly.
    pub(crate) fn assemble(&mut self, ty: Type, shape: &[Index], mut parts: Vec<Part>) -> Result<Tensor> {
        let shape = self.checked(ty, shape)?;
        parts.iter_mut().flat_map(|part| &mut part.shape).for_each(|extent| *extent = self.canonical(extent));
        parts.retain(|part| !part.shape.iter().any(|extent| extent.is(0)));
        let elements = self.known_parts(&shape, &parts);
        let result = match self.result(ty, shape, elements)? {
            Made::Known(result) => return Ok(result),
            Made::Blank(result) => result,
        };
        for part in parts {
            self.copy(&part.shape, (part.source, &part.from), (&result, &part.into));
            self.budget.check()?;
        }
        Ok(result)
    }

    /// Copies between two tensors, each with its coordinates in terms of the axes of `shape`.
    pub(crate) fn copy(&mut self, shape: &[Index], from: (&Tensor, &[Index]), into: (&Tensor, &[Index])) {
        let (from, into) = (self.object(from.0, shape, from.1), self.object(into.0, shape, into.1));
        self.emit(Work::Copy { from, into });
    }

    fn object(&mut self, tensor: &Tensor, shape: &[Index], map: &[Index]) -> ObjectId {
        if shape == tensor.shape && map == map::identity(shape.len()) {
            return tensor.object;
        }
        let (bag, map) = (self.function[tensor.object].bag, self.ranges.with_axes(shape).simplify_all(map));
        self.budget.charge(size_of::<Object>() + weight(shape) + weight(&map));
        self.function.add_object(Object { bag, shape: shape.to_vec(), map, source: None })
    }

    /// A tensor of a fixed shape, with these elements.
    pub(crate) fn known(&mut self, ty: Type, shape: &[Index], elements: Vec<Element>) -> Result<Tensor> {
        if let Some(values) = elements.iter().map(Element::number).collect::<Option<Vec<_>>>() {
            return self.list(ty, &shape.iter().map(Index::constant).collect::<Vec<_>>(), values);
        }
        // Each element makes the expression one deeper, and expressions are walked by recursion.
        if elements.len() > CHOICE_LIMIT {
            return Err(Error::unsupported(format!("more than {CHOICE_LIMIT} extents change at once")));
        }
        let result = self.allocate(ty, shape, Role::Temporary)?;
        let number = Expr::index(map::flatten(&map::identity(shape.len()), shape));
        let value = elements.iter().enumerate().skip(1).fold(elements[0].expr(), |earlier, (n, element)| {
            let here = Expr::apply(Op::Eq, [number.clone(), Expr::constant(n as i64)]);
            Expr::apply(Op::Select, [here, element.expr(), earlier])
        });
        let work = Work::Eval(Eval::new(&self.function, result.object, value));
        let bag = self.function[result.object].bag;
        self.deferred.insert(bag, self.instr(work));
        self.symbolic.insert(bag, elements.into_iter().map(Some).collect());
        Ok(result)
    }

    /// Makes every known tensor real.
    pub(crate) fn flush(&mut self) {
        self.function.body.extend(std::mem::take(&mut self.deferred).into_values());
    }

    /// The work as an instruction of the present node.
    fn instr(&self, work: Work) -> Instr {
        let instr = Instr { work, nodes: vec![self.node.clone()] };
        // Its proofs copy the range of every dimension, and try every equality. That is quick, but adds up.
        self.budget.charge(self.ranges.dims.len() + 4 * self.facts.equals.len());
        self.budget.charge(size_of::<Instr>() + self.node.len());
        for eval in instr.evals() {
            let parts = Expr::parts_of(eval.exprs()).into_iter().map(|part| PART_BYTES + weight(part.own_indices()));
            self.budget.charge(parts.sum::<usize>() + weight(eval.extents.iter().chain(&eval.store.indices)));
        }
        instr
    }

    pub(crate) fn emit(&mut self, work: Work) {
        let instr = self.instr(work);
        for bag in instr.reads(&self.function) {
            self.function.body.extend(self.deferred.remove(&bag));
        }
        instr.writes(&self.function).iter().for_each(|bag| drop(self.facts.held.remove(bag)));
        self.function.body.push(instr);
    }
}

fn bytes_of(quantisation: &Quantisation) -> usize {
    size_of_val(&quantisation.scales[..]) + size_of_val(&quantisation.zero_points[..])
}

pub fn extents(numbers: &[i64]) -> Vec<Index> {
    numbers.iter().map(|&number| number.into()).collect()
}
