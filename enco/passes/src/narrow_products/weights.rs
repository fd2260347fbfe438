//! Finds the narrowest type for constant weights, from their actual values.

use coco::expr::Load;
use coco::{Eval, Expr, Function, Scalar, Type, rules};

use crate::zero_point::WithZeroPoint;

/// The weights as `I8` or `I16`. They keep a zero point only if `prefer_bytes` is set and they need one to fit `I8`.
pub fn narrowest(function: &Function, eval: &Eval, weights: &Expr, prefer_bytes: bool) -> Option<WithZeroPoint> {
    let limits = |value: &Expr| value.limits(&|load| stored_limits(function, load));
    let (whole, number) = (limits(weights), |value: i128| Expr::number(Type::I32, value as f64));
    let plain = |ty: Type| {
        ty.holds(whole).then(|| WithZeroPoint { stored: rules::simplify(&weights.clone().cast(ty)), zero: number(0) })
    };
    let shifted = || {
        let WithZeroPoint { stored, zero } = WithZeroPoint::split(weights);
        let (least, most) = limits(&stored);
        let shift = if Type::I8.holds((least, most)) { 0 } else { least + 128 };
        (prefer_bytes && most - least < 256 && eval.is_reduction_invariant(&zero)).then(|| WithZeroPoint {
            stored: rules::simplify(&(stored.cast(Type::I32) - number(shift)).cast(Type::I8)),
            zero: rules::simplify(&(zero - number(shift))),
        })
    };
    plain(Type::I8).or_else(shifted).or_else(|| plain(Type::I16))
}

/// The least and greatest element of the constant that it loads from.
fn stored_limits(function: &Function, load: &Load) -> Option<(i128, i128)> {
    let (bag, ty) = (function.bag_of(load.access.object), load.fill.ty());
    let data = bag.constant()?;
    if ty.bytes() == 1 {
        // With its sign flipped, a signed byte sorts as an unsigned one does.
        let flip = if ty.is_signed() { 0x80 } else { 0 };
        let (least, most) =
            data.iter().fold((u8::MAX, 0), |(least, most), byte| (least.min(byte ^ flip), most.max(byte ^ flip)));
        return Some((i128::from(least) - i128::from(flip), i128::from(most) - i128::from(flip)));
    }
    let values = data.chunks_exact(ty.bytes()).map(|bytes| Scalar::read(ty, bytes).to_int());
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
