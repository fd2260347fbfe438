//! Short names for the scalar expressions that operators are written in.

use std::borrow::Borrow;

use coco::{Expr, Index, Op};

/// The number in the type of `like`.
pub(crate) fn number(like: &Expr, value: impl Into<f64>) -> Expr {
    Expr::number(like.ty(), value.into())
}

/// The value of an index, as an `I64`.
pub(crate) fn int64(index: impl Into<Index>) -> Expr {
    Expr::index(index.into())
}

pub(crate) fn apply(op: Op, x: Expr) -> Expr {
    Expr::apply(op, [x])
}

pub(crate) fn choose(condition: Expr, yes: Expr, no: Expr) -> Expr {
    Expr::apply(Op::Select, [condition, yes, no])
}

/// `negative` where `x` is below zero, and otherwise `other`.
pub(crate) fn by_sign(x: &Expr, negative: Expr, other: Expr) -> Expr {
    choose(less(x, number(x, 0)), negative, other)
}

macro_rules! binary {
    ($($name:ident: $op:ident),*) => {$(
        pub(crate) fn $name(a: impl Borrow<Expr>, b: impl Borrow<Expr>) -> Expr {
            Expr::apply(Op::$op, [a.borrow().clone(), b.borrow().clone()])
        }
    )*};
}

binary!(less: Lt, at_most: Le, equal: Eq, differs: Ne, both: And, either: Or, min: Min, max: Max);
