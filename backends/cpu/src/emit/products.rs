//! One step of a sum of integer products, by the instruction that the leaf names.

use coco::{Op, Scalar, Type};
use lowering::{Ramp, Values};
use mim::{Node, ValueType};

use crate::plan::Leaf;

/// The sum with the products of this many steps from the ramp on. `None` where a plain multiply serves best.
pub fn products<'a>(values: &mut Values<'a, '_>, leaf: &Leaf<'a>, steps: i64, ramp: &Ramp, sum: Node) -> Option<Node> {
    if steps > 1 {
        return Some(products_of_words(values, leaf, steps, ramp, sum).expect("the leaf takes words"));
    }
    (leaf.halves && ramp.lanes >= 4).then_some(())?;
    let [data, weights] = [leaf.data, leaf.weights].map(|factor| values.vector(factor, ramp, &[]));
    let low_half = values.builder.kernel.nodes.constant(Scalar::from_int(Type::I32, 0xffff), 1);
    let weights = values.builder.apply(Op::And, &[weights, low_half]);
    Some(values.builder.apply(Op::DotI16, &[data, weights, sum]))
}

fn products_of_words<'a>(
    values: &mut Values<'a, '_>,
    leaf: &Leaf<'a>,
    steps: i64,
    ramp: &Ramp,
    sum: Node,
) -> Option<Node> {
    let (op, packed) = (leaf.words?, leaf.weights.as_widening()?);
    let along = Ramp::new(ramp.coordinates.clone(), ramp.coordinates.len() - 1, steps);
    let data = values.vector(leaf.data.as_widening()?, &along, &[]);
    let address = &values.analysis.addresses[&packed.as_load()?.access];
    let ty = ValueType { element: packed.ty(), lanes: ramp.lanes * steps as u32 };
    let weights = values.read(address.buffer, values.at(&address.offset, &ramp.coordinates), ty, None);
    let weights = values.builder.apply(Op::Cast(op.factors()?[1]), &[weights]);
    let [data, weights] = [data, weights].map(|factor| values.builder.kernel.nodes.words(factor));
    Some(values.builder.apply(op, &[data, weights, sum]))
}
