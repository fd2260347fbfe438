//! The packed form of one constant expression, and its computation by strided copies.
//!
//! The axes are: the output axes that it uses, the panels along the vector axis, the reduction axes that it uses,
//! and the places in a panel. A tile then reads its panels from start to end. The last panel is filled up with copies
//! of its last element. Where one instruction takes several steps of the last axis, those lie innermost, and zeros
//! fill the last word. Fields of a byte stay so, and a byte then holds those of consecutive words.

use std::ops::Range;

use coco::expr::{Field, Form, Load};
use coco::index::{Var, map};
use coco::spec::Spec;
use coco::{Eval, Expr, Function, Index, Op, Ranges, Scalar, Type};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::element::{Element, Stored};

/// A large constant is computed in parts of this size, so that the values on the way take little memory.
const PART_BYTES: usize = 4 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Packing {
    expr: Expr,
    /// The Eval's axes with their extents, from the outermost. The vector axis stands for the panels.
    axes: Vec<(usize, i64)>,
    /// The vector axis's position among them and the size of a panel, if the expression uses it.
    panel: Option<(usize, i64)>,
    /// How many steps of the last axis make a word.
    steps: i64,
    /// How many words share their bytes.
    fields: i64,
}

/// The constant expression's values over these axes, each with its extent.
pub fn row_major(function: &Function, expr: &Expr, axes: Vec<(usize, i64)>) -> Option<Vec<u8>> {
    let packing = Packing { expr: expr.clone(), axes, panel: None, steps: 1, fields: 1 };
    packing.is_regular(function).then(|| packing.contents(function))
}

impl Packing {
    /// `None` if it would have more than `room` elements or bytes of fields, or its addresses do not follow each axis on its own.
    pub fn new(function: &Function, eval: &Eval, expr: &Expr, room: i64, spec: &Spec) -> Option<Packing> {
        let (schedule, extents) = (eval.schedule?, eval.axes());
        let outputs = (0..eval.extents.len()).filter(|&axis| axis != schedule.vector).chain([schedule.vector]);
        let used = outputs.chain(eval.extents.len()..extents.len()).filter(|&axis| expr.uses_axis(axis));
        let axes: Vec<(usize, i64)> = used.map(|axis| Some((axis, extents[axis].fixed()?))).collect::<Option<_>>()?;
        let panel =
            axes.iter().position(|(axis, _)| *axis == schedule.vector).map(|at| (at, schedule.panel(eval, spec)));
        let steps = if expr.uses_axis(extents.len() - 1) { schedule.steps } else { 1 };
        let is_reduced = axes.last().is_some_and(|(axis, _)| *axis >= eval.extents.len());
        let fields = if is_reduced { i64::from(8 / expr.stored_bits()).max(1) } else { 1 };
        let packing = Packing { expr: expr.clone(), axes, panel, steps, fields };
        let elements = packing.axes.iter().fold(1, |product: i64, (_, extent)| product.saturating_mul(*extent));
        ((1..=room * fields).contains(&elements) && packing.is_regular(function)).then_some(packing)
    }

    fn is_regular(&self, function: &Function) -> bool {
        self.expr.parts().into_iter().all(|part| match part.form() {
            Form::Load(load) => self.offsets(function, load).is_some(),
            Form::Index(index) => self.tables(index).is_some(),
            _ => true,
        })
    }

    pub fn shape(&self) -> Vec<i64> {
        let mut shape: Vec<i64> = self.axes.iter().map(|(_, extent)| *extent).collect();
        if let Some((at, size)) = self.panel {
            shape[at] = (shape[at] + size - 1) / size;
            shape.push(size);
        }
        if let Some(last) = self.axes.len().checked_sub(1) {
            shape[last] = (shape[last] - 1) / (self.steps * self.fields) + 1;
        }
        shape.extend((self.steps > 1).then_some(self.steps));
        shape
    }

    /// The expression's value in terms of the Eval's axes, as `load` finds it at the packed coordinates.
    pub fn read(&self, load: impl FnOnce(Vec<Index>) -> Expr) -> Expr {
        let mut indices: Vec<Index> = self.axes.iter().map(|(axis, _)| Index::axis(*axis)).collect();
        if let Some((at, size)) = self.panel {
            indices.push(&indices[at] % size);
            indices[at] = &indices[at] / size;
        }
        let Some(last) = self.axes.len().checked_sub(1) else { return load(indices) };
        let step = indices[last].clone();
        indices.extend((self.steps > 1).then(|| &step % self.steps));
        indices[last] = &step / (self.steps * self.fields);
        load(indices).field(8 / self.fields as u32, step / self.steps % self.fields)
    }

    /// If it is the elements of a whole constant in another order: that, and the axes in terms of an element's number.
    pub fn rearranges(&self, function: &Function) -> Option<(Stored, Vec<Index>)> {
        let (Element { stored, number, .. }, extents) = (Element::of(function, &self.expr)?, self.ranges().axes);
        let axes = map::invert(&[number], &extents, &Ranges::default())?;
        Index::product(&extents).is(stored.elements).then_some((stored, axes))
    }

    fn ranges(&self) -> Ranges {
        let mut ranges = Ranges::default();
        for &(axis, extent) in &self.axes {
            ranges.axes.resize(ranges.axes.len().max(axis + 1), Index::ONE);
            ranges.axes[axis] = extent.into();
        }
        ranges
    }

    /// The index as a constant and a table for each of the axes.
    fn tables(&self, index: &Index) -> Option<(i64, Vec<Vec<i64>>)> {
        let index = self.ranges().simplify(index);
        let mut parts = vec![Index::ZERO; self.axes.len()];
        for term in index.terms() {
            let term = Index::from(term.clone());
            let at = self.axes.iter().position(|&(axis, _)| !term.any_var(&mut |var| var != Var::Axis(axis)))?;
            parts[at] = &parts[at] + term;
        }
        let table =
            |(part, &(_, extent)): (&Index, &(usize, i64))| (0..extent).map(|n| part.evaluate(&|_| n)).collect();
        Some((index.constant(), parts.iter().zip(&self.axes).map(table).collect()))
    }

    /// The tables of the load's offset. It may be out of bounds in code that no run reaches, which gives `None`.
    fn offsets(&self, function: &Function, load: &Load) -> Option<(i64, Vec<Vec<i64>>)> {
        let (start, tables) = self.tables(&function.offset(&load.access))?;
        let least: i64 = tables.iter().filter_map(|table| table.iter().min()).sum();
        let most: i64 = tables.iter().filter_map(|table| table.iter().max()).sum();
        let elements = function.bag_of(load.access.object).elements().fixed()?;
        (start + least >= 0 && start + most < elements).then_some((start, tables))
    }

    /// The same over a function that has only the constants that it reads.
    pub fn detach(mut self, function: &Function) -> (Packing, Function) {
        let mut own = Function::default();
        self.expr = self.expr.rewrite(&mut |part| {
            let Some(load) = part.as_load() else { return part };
            let bag = own.add_bag(function.bag_of(load.access.object).clone());
            let object = own.add_whole(bag);
            own.load(object, function.coordinates(&load.access))
        });
        (self, own)
    }

    pub fn contents(&self, function: &Function) -> Vec<u8> {
        // Without panels, each step of the first axis stands for one, unless that is the axis of the words.
        let (shape, outer) = (self.shape(), self.panel.map_or(self.axes.len().clamp(1, 2) - 1, |(at, _)| at + 1));
        let bytes = shape[outer..].iter().product::<i64>() as usize * self.expr.ty().bytes();
        let (mut data, count) =
            (vec![0; shape[..outer].iter().product::<i64>() as usize * bytes], PART_BYTES.div_ceil(bytes.max(1)));
        data.par_chunks_mut(count * bytes.max(1)).enumerate().for_each(|(n, part)| {
            let panels = n * count..n * count + part.len() / bytes;
            part.copy_from_slice(&self.part(
                function,
                &panels,
                part.len() / self.expr.ty().bytes() * self.fields as usize,
            ));
        });
        data
    }

    /// The bytes of these panels, which hold `count` values.
    fn part(&self, function: &Function, panels: &Range<usize>, count: usize) -> Vec<u8> {
        let mut data = self.values(function, &self.expr, panels, count);
        let row = self.panel.map_or(1, |(_, size)| size as usize) * self.steps as usize * self.expr.ty().bytes();
        if let (Some((_, length)), Some(_), 2..) = (self.axes.last(), self.panel, self.steps) {
            let word = self.steps as usize * self.expr.ty().bytes();
            let (words, used) = ((length - 1) / self.steps + 1, (length - 1) % self.steps + 1);
            for last in data.chunks_mut(row).skip(words as usize - 1).step_by(words as usize) {
                last.chunks_mut(word).for_each(|word| word[used as usize * self.expr.ty().bytes()..].fill(0));
            }
        }
        if self.fields == 1 {
            return data;
        }
        let mut bytes = vec![0; count / self.fields as usize];
        for (into, words) in bytes.chunks_mut(row).zip(data.chunks(row * self.fields as usize)) {
            for (shift, fields) in (0..8).step_by(8 / self.fields as usize).zip(words.chunks(row)) {
                into.iter_mut().zip(fields).for_each(|(byte, field)| *byte |= field << shift);
            }
        }
        bytes
    }

    /// The `count` values of a part of the expression, in the packed order.
    fn values(&self, function: &Function, expr: &Expr, panels: &Range<usize>, count: usize) -> Vec<u8> {
        if let Some(Field { byte, bits, index, .. }) = expr.as_field() {
            let shifts = self.gather(self.tables(index).expect("it is regular"), panels, |shift| shift as u8);
            let mut bytes = self.values(function, byte, panels, count);
            let take = |byte: u8, shift: u8| byte.unbounded_shr(shift.into()) & ((1 << bits) - 1);
            bytes.iter_mut().zip(shifts).for_each(|(byte, shift)| *byte = take(*byte, shift));
            return bytes;
        }
        let (mut values, parts) = (FxHashMap::<&Expr, Vec<u8>>::default(), expr.parts());
        for &part in &parts {
            let data = match part.form() {
                Form::Const(value) => value.bits().to_le_bytes()[..part.ty().bytes()].repeat(count),
                Form::Load(load) => match part.ty().bytes() {
                    1 => self.load::<1>(function, load, panels),
                    2 => self.load::<2>(function, load, panels),
                    4 => self.load::<4>(function, load, panels),
                    _ => self.load::<8>(function, load, panels),
                },
                Form::Index(index) => {
                    self.gather(self.tables(index).expect("it is regular"), panels, i64::to_le_bytes).into_flattened()
                }
                Form::Apply(op, operands) => {
                    let operands: Vec<_> = operands.iter().map(|each| (each.ty(), &values[each][..])).collect();
                    apply(*op, &operands, part.ty(), count)
                }
                Form::Acc(..) => unreachable!("the expression is constant"),
            };
            values.insert(part, data);
        }
        values.remove(expr).expect("an expression is one of its own parts")
    }

    fn load<const BYTES: usize>(&self, function: &Function, load: &Load, panels: &Range<usize>) -> Vec<u8> {
        let data = function.bag_of(load.access.object).constant().expect("the expression is constant");
        let (source, _) = data.as_chunks::<BYTES>();
        let offsets = self.offsets(function, load).expect("checked when the packing was made");
        self.gather(offsets, panels, |offset| source[offset as usize]).into_flattened()
    }

    /// What `element` gives for each value of the index that has these tables, in the packed order.
    fn gather<T>(
        &self,
        (start, mut tables): (i64, Vec<Vec<i64>>),
        panels: &Range<usize>,
        element: impl Fn(i64) -> T,
    ) -> Vec<T> {
        let (at, size) = self.panel.map_or((tables.len().clamp(1, 2) - 1, 1), |(at, size)| (at, size as usize));
        let mut along = if self.panel.is_some() { tables.remove(at) } else { vec![0] };
        along.resize(along.len().next_multiple_of(size), along[along.len() - 1]);
        let steps = self.steps as usize;
        if let Some(last) = tables.last_mut() {
            last.resize(last.len().next_multiple_of(steps * self.fields as usize), last[0]);
        }
        let (inner, across) = (sums(&tables[at..]), along.len() / size);
        let mut packed = Vec::with_capacity(panels.len() * size * inner.len());
        for number in panels.clone() {
            let step =
                |(base, rest): (i64, usize), table: &Vec<i64>| (base + table[rest % table.len()], rest / table.len());
            let (base, _) = tables[..at].iter().rfold((start, number / across), step);
            let panel = &along[number % across * size..][..size];
            for word in inner.chunks(steps) {
                let element = |place: &i64, step: &i64| element(base + step + place);
                match word {
                    [step] => packed.extend(panel.iter().map(|place| element(place, step))),
                    _ => panel.iter().for_each(|place| packed.extend(word.iter().map(|step| element(place, step)))),
                }
            }
        }
        packed
    }
}

/// Every sum of one entry from each table, row-major.
fn sums(tables: &[Vec<i64>]) -> Vec<i64> {
    tables.iter().fold(vec![0], |sums, table| sums.iter().flat_map(|sum| table.iter().map(move |n| sum + n)).collect())
}

fn apply(op: Op, operands: &[(Type, &[u8])], ty: Type, count: usize) -> Vec<u8> {
    // Nearly all the work: scaling or narrowing weights, and giving fields a sign.
    let floats = |n: usize| operands[n].1.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    match (op, operands) {
        (Op::Mul, [(Type::F32, _), _]) => {
            return Vec::from_iter(floats(0).zip(floats(1)).map(|(a, b)| (a * b).to_le_bytes())).into_flattened();
        }
        (Op::Cast(Type::Bf16), [(Type::F32, _)]) => {
            return Vec::from_iter(floats(0).map(|x| half::bf16::from_f32(x).to_le_bytes())).into_flattened();
        }
        (Op::Xor, [(_, a), (_, b)]) => return a.iter().zip(*b).map(|(a, b)| a ^ b).collect(),
        _ => {}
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
