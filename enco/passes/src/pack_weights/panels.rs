//! The packed form of one constant expression, and its computation by strided copies.
//!
//! The axes are: the output axes that it uses, the panels along the vector axis, the reduction axes that it uses,
//! and the places in a panel. A tile then reads its panels from start to end. The last panel is filled up with copies
//! of its last element. Where one instruction takes several steps of the last axis, those lie innermost, and zeros
//! fill the last word.

use coco::expr::{Form, Load};
use coco::index::{Var, map};
use coco::spec::Spec;
use coco::{BagId, Eval, Expr, Function, Index, Op, Ranges, Scalar, Type};
use rustc_hash::FxHashMap;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Packing {
    expr: Expr,
    /// The Eval's axes with their extents, from the outermost. The vector axis stands for the panels.
    axes: Vec<(usize, i64)>,
    /// The vector axis's position among them and the size of a panel, if the expression uses it.
    panel: Option<(usize, i64)>,
    /// How many steps of the last axis make a word.
    steps: i64,
}

/// The constant expression's values over these axes, each with its extent.
pub fn row_major(function: &Function, expr: &Expr, axes: Vec<(usize, i64)>) -> Option<Vec<u8>> {
    let packing = Packing { expr: expr.clone(), axes, panel: None, steps: 1 };
    packing.is_regular(function).then(|| packing.contents(function))
}

impl Packing {
    /// `None` if it would have more than `room` elements, or its addresses do not follow each axis on its own.
    pub fn new(function: &Function, eval: &Eval, expr: &Expr, room: i64, spec: &Spec) -> Option<Packing> {
        let (schedule, extents) = (eval.schedule?, eval.axes());
        let outputs = (0..eval.extents.len()).filter(|&axis| axis != schedule.vector).chain([schedule.vector]);
        let used = outputs.chain(eval.extents.len()..extents.len()).filter(|&axis| expr.uses_axis(axis));
        let axes: Vec<(usize, i64)> = used.map(|axis| Some((axis, extents[axis].fixed()?))).collect::<Option<_>>()?;
        let panel =
            axes.iter().position(|(axis, _)| *axis == schedule.vector).map(|at| (at, schedule.panel(eval, spec)));
        let steps = if expr.uses_axis(extents.len() - 1) { schedule.steps } else { 1 };
        let packing = Packing { expr: expr.clone(), axes, panel, steps };
        let elements = packing.axes.iter().fold(1, |product: i64, (_, extent)| product.saturating_mul(*extent));
        ((1..=room).contains(&elements) && packing.is_regular(function)).then_some(packing)
    }

    fn is_regular(&self, function: &Function) -> bool {
        self.expr.parts().into_iter().filter_map(Expr::as_load).all(|load| self.offsets(function, load).is_some())
    }

    pub fn shape(&self) -> Vec<i64> {
        let mut shape: Vec<i64> = self.axes.iter().map(|(_, extent)| *extent).collect();
        if let Some((at, size)) = self.panel {
            shape[at] = (shape[at] + size - 1) / size;
            shape.push(size);
        }
        if self.steps > 1 {
            let last = self.axes.len() - 1;
            shape[last] = (shape[last] + self.steps - 1) / self.steps;
            shape.push(self.steps);
        }
        shape
    }

    /// The packed coordinates in terms of the Eval's axes.
    pub fn indices(&self) -> Vec<Index> {
        let mut indices: Vec<Index> = self.axes.iter().map(|(axis, _)| Index::axis(*axis)).collect();
        if let Some((at, size)) = self.panel {
            indices.push(&indices[at] % size);
            indices[at] = &indices[at] / size;
        }
        if self.steps > 1 {
            let last = self.axes.len() - 1;
            indices.push(&indices[last] % self.steps);
            indices[last] = &indices[last] / self.steps;
        }
        indices
    }

    /// If it is a whole constant in another order: that, and the packed coordinates in terms of the constant's own.
    pub fn rearranges(&self, function: &Function) -> Option<(BagId, Vec<Index>)> {
        let (access, extents) = (&self.expr.as_load()?.access, self.ranges().axes);
        let axes = map::invert(&function.coordinates(access), &extents, &Ranges::default())?;
        let bag = function[access.object].bag;
        (Index::product(&extents) == function[bag].elements()).then(|| (bag, map::apply(&self.indices(), &axes)))
    }

    fn ranges(&self) -> Ranges {
        let mut ranges = Ranges::default();
        for &(axis, extent) in &self.axes {
            ranges.axes.resize(ranges.axes.len().max(axis + 1), Index::ONE);
            ranges.axes[axis] = extent.into();
        }
        ranges
    }

    /// The load's offset as a constant and a table for each of the axes. It may be out of bounds in code that no run
    /// reaches, which gives `None`.
    fn offsets(&self, function: &Function, load: &Load) -> Option<(i64, Vec<Vec<i64>>)> {
        let offset = self.ranges().simplify(&function.offset(&load.access));
        let mut parts = vec![Index::ZERO; self.axes.len()];
        for term in offset.terms() {
            let term = Index::from(term.clone());
            let at = self.axes.iter().position(|&(axis, _)| !term.any_var(&mut |var| var != Var::Axis(axis)))?;
            parts[at] = &parts[at] + term;
        }
        let table =
            |(part, &(_, extent)): (&Index, &(usize, i64))| (0..extent).map(|n| part.evaluate(&|_| n)).collect();
        let tables: Vec<Vec<i64>> = parts.iter().zip(&self.axes).map(table).collect();
        let least: i64 = tables.iter().filter_map(|table| table.iter().min()).sum();
        let most: i64 = tables.iter().filter_map(|table| table.iter().max()).sum();
        let (start, elements) = (offset.constant(), function.bag_of(load.access.object).elements().fixed()?);
        (start + least >= 0 && start + most < elements).then_some((start, tables))
    }

    pub fn contents(&self, function: &Function) -> Vec<u8> {
        let count = self.shape().iter().product::<i64>() as usize;
        let mut values: FxHashMap<&Expr, Vec<u8>> = FxHashMap::default();
        for part in self.expr.parts() {
            let data = match part.form() {
                Form::Const(value) => value.bits().to_le_bytes()[..part.ty().bytes()].repeat(count),
                Form::Load(load) => match part.ty().bytes() {
                    1 => self.gather::<1>(function, load),
                    2 => self.gather::<2>(function, load),
                    4 => self.gather::<4>(function, load),
                    _ => self.gather::<8>(function, load),
                },
                Form::Apply(op, operands) => {
                    let operands: Vec<_> = operands.iter().map(|each| (each.ty(), &values[each][..])).collect();
                    apply(*op, &operands, part.ty(), count)
                }
                Form::Index(_) | Form::Acc(..) => unreachable!("the expression is constant"),
            };
            values.insert(part, data);
        }
        let mut data = values.remove(&self.expr).expect("an expression is one of its own parts");
        if let (Some((_, length)), Some((_, panel)), 2..) = (self.axes.last(), self.panel, self.steps) {
            let word = self.steps as usize * self.expr.ty().bytes();
            let (words, used) = ((length - 1) / self.steps + 1, (length - 1) % self.steps + 1);
            for last in data.chunks_mut(panel as usize * word).skip(words as usize - 1).step_by(words as usize) {
                last.chunks_mut(word).for_each(|word| word[used as usize * self.expr.ty().bytes()..].fill(0));
            }
        }
        data
    }

    fn gather<const BYTES: usize>(&self, function: &Function, load: &Load) -> Vec<u8> {
        let data = function.bag_of(load.access.object).constant().expect("the expression is constant");
        let (source, _) = data.as_chunks::<BYTES>();
        let (start, mut tables) = self.offsets(function, load).expect("checked when the packing was made");
        let (at, size) = self.panel.map_or((tables.len(), 1), |(at, size)| (at, size as usize));
        let mut along = if at < tables.len() { tables.remove(at) } else { vec![0] };
        along.resize(along.len().next_multiple_of(size), along[along.len() - 1]);
        let steps = self.steps as usize;
        if let Some(last) = tables.last_mut() {
            last.resize(last.len().next_multiple_of(steps), last[0]);
        }
        let (outer, inner) = (sums(&tables[..at]), sums(&tables[at..]));
        let mut packed: Vec<[u8; BYTES]> = Vec::with_capacity(outer.len() * along.len() * inner.len());
        for base in outer {
            for panel in along.chunks(size) {
                for word in inner.chunks(steps) {
                    let element = |place: &i64, step: &i64| source[(start + base + step + place) as usize];
                    match word {
                        [step] => packed.extend(panel.iter().map(|place| element(place, step))),
                        _ => panel.iter().for_each(|place| packed.extend(word.iter().map(|step| element(place, step)))),
                    }
                }
            }
        }
        packed.into_flattened()
    }
}

/// Every sum of one entry from each table, row-major.
fn sums(tables: &[Vec<i64>]) -> Vec<i64> {
    tables.iter().fold(vec![0], |sums, table| sums.iter().flat_map(|sum| table.iter().map(move |n| sum + n)).collect())
}

fn apply(op: Op, operands: &[(Type, &[u8])], ty: Type, count: usize) -> Vec<u8> {
    // Nearly all the work: scaling weights.
    if let (Op::Mul, [(Type::F32, a), (_, b)]) = (op, operands) {
        let pairs = a.as_chunks().0.iter().zip(b.as_chunks().0);
        return pairs
            .map(|(&a, &b)| (f32::from_le_bytes(a) * f32::from_le_bytes(b)).to_le_bytes())
            .collect::<Vec<_>>()
            .into_flattened();
    }
    let mut data = vec![0; count * ty.bytes()];
    let mut scalars = [Scalar::zero(ty); 3];
    for (n, element) in data.chunks_exact_mut(ty.bytes()).enumerate() {
        for (scalar, (ty, data)) in scalars.iter_mut().zip(operands) {
            *scalar = Scalar::read(*ty, &data[n * ty.bytes()..]);
        }
        op.apply(&scalars[..operands.len()]).write(element);
    }
    data
}
