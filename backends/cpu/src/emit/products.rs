//! One step of a sum of products, by the instruction that the leaf names.

use coco::index::Var;
use coco::{Expr, Index, Op, Scalar, Type};
use lowering::{Ramp, Values};
use mim::{Node, Stmt, ValueType};

use super::blocks::ahead;
use super::tile::Tiler;
use crate::plan::{Instruction, Leaf};

impl<'a> Tiler<'a> {
    /// The sum with the products of the schedule's steps from the ramp on. `None` where a plain multiply serves best.
    /// With `half`, it takes only the low or the high 4 bits of each weight.
    pub fn products(&self, values: &mut Values<'a, '_>, ramp: &Ramp, sum: Node, half: Option<i64>) -> Option<Node> {
        let (product, steps) = (self.product.as_ref()?, self.schedule.steps);
        if steps == 1 {
            if self.indexed > 1 {
                let data = self.steps_of_data(values, ramp);
                values.assume(self.broadcast(), ramp, data);
            }
            product.halves.filter(|_| ramp.lanes >= 4)?;
            let [data, weights] = [product.data, product.weights].map(|factor| values.vector(factor, ramp, &[]));
            let low_half = word(values, 0xffff);
            let weights = values.builder.apply(Op::And, &[weights, low_half]);
            return Some(values.builder.apply(Op::DotI16, &[data, weights, sum]));
        }
        let leaf = self.leaf().expect("the schedule has the steps of a leaf");
        if leaf.run == 1 {
            return Some(self.instruction(values, leaf, ramp, sum, half));
        }
        let zero = values.builder.kernel.nodes.constant(Scalar::zero(Type::I32), ramp.lanes);
        let halves =
            (0..leaf.run).fold(zero, |halves, n| self.instruction(values, leaf, &ahead(ramp, n * steps), halves, half));
        let ones = word(values, 0x1_0001);
        Some(values.builder.apply(Op::DotI16, &[halves, ones, sum]))
    }

    fn instruction(&self, values: &mut Values<'a, '_>, leaf: &Leaf, ramp: &Ramp, sum: Node, half: Option<i64>) -> Node {
        let (product, steps) = (self.product.as_ref().expect("it has a leaf"), leaf.steps);
        let weights = packed(values, product.weights.stored(), leaf, ramp, half);
        let Instruction::Apply(op) = leaf.instruction else {
            let data = self.steps_of_data(values, ramp);
            let data = repeated(values, data, ramp.lanes);
            return values.builder.kernel.nodes.products(1, [data, weights, sum]);
        };
        let [data, weights] = match self.eval.reduction.last().and_then(Index::fixed).filter(|_| self.is_window) {
            Some(taps) => interleaved(values, product.data.stored(), weights, ramp, [taps, steps]),
            None => {
                let data = self.steps_of_data(values, ramp);
                match leaf.lanes {
                    1 => [data, weights].map(|factor| values.builder.kernel.nodes.words(factor)),
                    _ => [repeated(values, data, ramp.lanes), weights],
                }
            }
        };
        let is_swapped = op.factors().is_some_and(|[first, _]| first != leaf.factors[0]);
        values.builder.apply(op, &if is_swapped { [weights, data, sum] } else { [data, weights, sum] })
    }

    /// The sums of two columns in each of these rows, with the products of the schedule's steps. One row stands twice.
    pub fn square(&self, values: &mut Values<'a, '_>, rows: &[Ramp], sum: Node) -> Node {
        let (product, leaf) = self.product.as_ref().zip(self.leaf()).expect("it has a leaf");
        let [(upper, place), (lower, _)] = [&rows[0], &rows[rows.len() - 1]].map(|row| self.turn_of_data(values, row));
        let (steps, lanes) = (leaf.steps as u32, (leaf.steps * self.indexed) as u32);
        let mut data = upper;
        // The later steps are joined first, so that the first can overwrite a row.
        for first in (place..lanes).step_by(steps as usize).rev() {
            let picks = (0..2 * steps).map(|n| Some(first + n / steps * lanes + n % steps));
            data = values.builder.kernel.nodes.permute(upper, lower, picks.collect());
            values.builder.push(Stmt::Let(data));
        }
        let weights = packed(values, product.weights.stored(), leaf, &rows[0], None);
        values.builder.kernel.nodes.products(2, [data, weights, sum])
    }

    /// The factor whose steps are loaded together, as it is stored.
    fn broadcast(&self) -> &'a Expr {
        let product = self.product.as_ref().expect("it is a product");
        product.broadcast(self.schedule.vector).filter(|_| self.indexed > 1).unwrap_or(product.data.stored())
    }

    /// That factor's vector for the turn of the ramp's step, and the step's lane in it.
    fn turn_of_data(&self, values: &mut Values<'a, '_>, ramp: &Ramp) -> (Node, u32) {
        let (last, count) = (ramp.coordinates.len() - 1, self.schedule.steps * self.indexed);
        let place = if self.indexed > 1 { ramp.coordinates[last].constant() % count } else { 0 };
        (values.vector(self.broadcast(), &Ramp::new(ahead(ramp, -place).coordinates, last, count), &[]), place as u32)
    }

    /// That factor for the schedule's steps from the ramp on.
    fn steps_of_data(&self, values: &mut Values<'a, '_>, ramp: &Ramp) -> Node {
        let (turn, place) = self.turn_of_data(values, ramp);
        values.builder.kernel.nodes.permute(
            turn,
            turn,
            (place..).take(self.schedule.steps as usize).map(Some).collect(),
        )
    }
}

/// The whole vector so many times over.
fn repeated(values: &mut Values, vector: Node, times: u32) -> Node {
    let nodes = &mut values.builder.kernel.nodes;
    let lanes = nodes.ty(vector).lanes;
    nodes.permute(vector, vector, (0..times * lanes).map(|n| Some(n % lanes)).collect())
}

fn word(values: &mut Values, bits: u32) -> Node {
    values.builder.kernel.nodes.constant(Scalar::from_int(Type::I32, (bits as i32).into()), 1)
}

/// The weights of the leaf's steps for each lane, in the leaf's type.
fn packed<'a>(values: &mut Values<'a, '_>, weights: &'a Expr, leaf: &Leaf, ramp: &Ramp, half: Option<i64>) -> Node {
    let field = weights.as_field();
    let load = field.as_ref().map_or(weights, |field| field.byte).as_load().expect("the weights are packed");
    let address = &values.analysis.addresses[&load.access];
    let ty = ValueType { element: weights.ty(), lanes: ramp.lanes * leaf.steps as u32 };
    let mut weights = values.read(address.buffer, values.at(&address.offset, &ramp.coordinates), ty, None);
    let part = field.map(|field| (values.at(field.index, &ramp.coordinates), field.bits));
    if let Some((shift, bits)) = part.or(half.map(|half| (Index::from(4 * half), 4))) {
        let (shift, mask) = (values.builder.index(&shift), values.builder.kernel.nodes.int((1 << bits) - 1));
        let [shift, mask] = [shift, mask].map(|number| values.builder.apply(Op::Cast(Type::U8), &[number]));
        weights = values.builder.apply(Op::Shr, &[weights, shift]);
        weights = values.builder.apply(Op::And, &[weights, mask]);
    }
    values.builder.apply(Op::Cast(leaf.factors[1]), &[weights])
}

/// Words of each lane's taps along the last axis, and of their weights. Steps past the taps repeat one, and meet zeros.
///
/// A tap in zero padding reads the nearest element instead, and its weight is cleared: a load that is masked off is slow
/// where its page is not mapped.
fn interleaved<'a>(
    values: &mut Values<'a, '_>,
    data: &'a Expr,
    weights: Node,
    ramp: &Ramp,
    [taps, steps]: [i64; 2],
) -> [Node; 2] {
    let (axis, load) = (ramp.coordinates.len() - 1, data.as_load().expect("a leaf's data is loaded"));
    let mut padding = load.guards.iter().filter(|guard| guard.index.stride(Var::Axis(axis)) == Some(Index::ONE));
    let (padding, bits) = (padding.find(|_| load.fill.bits() == 0), 32 / steps as u32);
    let (mut rows, mut weights) = (Vec::new(), values.builder.kernel.nodes.words(weights));
    let mut kept = word(values, u32::MAX);
    for tap in 0..taps {
        let mut ramp = ramp.clone();
        ramp.coordinates[axis] = tap.into();
        if let Some(guard) = padding.filter(|guard| values.decide(guard, &ramp) != Some(true)) {
            let (holds, place) =
                (values.mask(&[guard], &ramp).expect("there is a guard"), values.at(&guard.index, &ramp.coordinates));
            let others = word(values, !(((1 << bits) - 1) << (bits * tap as u32)));
            let cleared = values.builder.apply(Op::And, &[kept, others]);
            kept = values.builder.apply(Op::Select, &[holds, kept, cleared]);
            ramp.coordinates[axis] = place.greater(0).lesser(&guard.extent - 1) - place + tap;
        }
        rows.push(values.vector(data, &ramp, &[]));
    }
    weights = values.builder.apply(Op::And, &[weights, kept]);
    let (all, [taps, steps]) = (values.builder.join(rows), [taps, steps].map(|n| n as u32));
    let picks = (0..ramp.lanes * steps).map(|n| Some((n % steps).min(taps - 1) * ramp.lanes + n / steps));
    let nodes = &mut values.builder.kernel.nodes;
    let data = nodes.permute(all, all, picks.collect());
    [nodes.words(data), weights]
}
