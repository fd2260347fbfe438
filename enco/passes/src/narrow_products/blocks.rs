//! Takes the weights' zero points out of the integer products of a sum in blocks, by
//! `x * (w - zero) = x * w - zero * mean(x)` summed over a block.

use coco::{Accumulator, BlockSum, Eval, Expr, Function, Op, Type, rules};

use super::total;
use crate::zero_point::WithZeroPoint;

/// The Eval with plain factors. `wanted` is the type in which the backend multiplies data.
pub fn narrow(function: &mut Function, eval: &Eval, wanted: Type, before: &mut Vec<Eval>) -> Option<Eval> {
    let BlockSum { factors: [a, b], offset: None, scale, size } = eval.block_sum()? else { return None };
    let (data, weights) = if function.is_constant(a) { (b, a) } else { (a, b) };
    let WithZeroPoint { mut stored, mut zero } = WithZeroPoint::split(weights);
    (eval.schedule.is_none() && function.is_constant(weights) && !zero.uses_axis(eval.axes().len() - 1))
        .then_some(())?;
    if wanted == Type::I8 && stored.ty() == Type::U8 && stored.as_field().is_none() {
        let flipped = Expr::apply(Op::Xor, [stored, Expr::number(Type::U8, 128.0)]);
        (stored, zero) = (flipped.cast(Type::I8), rules::simplify(&(zero - Expr::number(Type::I32, 128.0))));
    }
    let mut term = (data.clone() * stored.cast(Type::I32)).cast(Type::F32);
    if zero.as_const().is_none_or(|zero| zero.bits() != 0) {
        // A zero point that is one number goes into the mean, so that the product need not multiply by it.
        let share = Expr::number(Type::F32, zero.as_const().map_or(1.0, |zero| zero.to_f64()) / size as f64);
        let mean = total(function, eval, eval.axes().len() - 1, data, |sum| sum.cast(Type::F32) * share, before);
        term = term - if zero.as_const().is_some() { mean } else { mean * zero.cast(Type::F32) };
    }
    let update = Expr::acc(0, Type::F32) + term * scale.clone();
    Some(Eval { accumulators: vec![Accumulator { update, ..eval.accumulators[0].clone() }], ..eval.clone() })
}
