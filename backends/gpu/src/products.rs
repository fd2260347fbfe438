//! Finds the narrowest types for the factors of a sum of products, and emits the multiply-add for them.

use coco::expr::Form;
use coco::{Eval, Expr, Op, Type};
use lowering::Builder;
use mim::Node;

/// One factor, without the conversion that widens it.
#[derive(Clone, Copy)]
pub struct Factor<'a> {
    pub expr: &'a Expr,
    /// A type that can represent every value of the expression.
    pub ty: Type,
}

/// Both are bytes, both `F16`, or both of the sum's type, which is `F32` or `I32`. Without tensor cores,
/// [`add_product`] takes them.
pub fn factors(eval: &Eval, tensor_cores: bool) -> Option<[Factor<'_>; 2]> {
    let both = eval.factors().filter(|[a, _]| matches!(a.ty(), Type::F32 | Type::I32))?;
    Some(match both.map(narrow) {
        [Some(a), Some(b)] if tensor_cores || multiplies_words([a.ty, b.ty]) => [a, b],
        _ => both.map(|expr| Factor { expr, ty: expr.ty() }),
    })
}

fn narrow(factor: &Expr) -> Option<Factor<'_>> {
    match factor.form() {
        _ if factor.ty() == Type::I32 => {
            let ty = [Type::I8, Type::U8].into_iter().find(|&ty| factor.fits(ty))?;
            Some(Factor { expr: factor.as_widening().unwrap_or(factor), ty })
        }
        Form::Apply(Op::Cast(_), half) if half[0].ty() == Type::F16 => Some(Factor { expr: &half[0], ty: Type::F16 }),
        _ => None,
    }
}

/// Whether [`add_product`] takes words of these types.
pub fn multiplies_words(types: [Type; 2]) -> bool {
    !matches!(types, [Type::F16, _] | [Type::U8, Type::U8])
}

/// Adds to `sum` the dot product of two 32-bit words, each of one or four elements.
pub fn add_product(builder: &mut Builder, types: [Type; 2], [a, b]: [Node; 2], sum: Node) -> Node {
    match types {
        [Type::F32, _] => builder.apply(Op::Fma, &[a, b, sum]),
        [Type::I8, Type::I8] => builder.apply(Op::DotI8, &[a, b, sum]),
        [Type::U8, _] => builder.apply(Op::DotU8, &[a, b, sum]),
        [_, Type::U8] => builder.apply(Op::DotU8, &[b, a, sum]),
        _ => {
            let product = builder.apply(Op::Mul, &[a, b]);
            builder.apply(Op::Add, &[sum, product])
        }
    }
}
