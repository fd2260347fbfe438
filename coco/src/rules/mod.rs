//! The simplifier that coco's expressions and mim's values share: a table of rules, and the matcher that applies them.
//!
//! Every rule is exact for every value. Only the sign of a zero from `Min`, `Max` or `x + 0` is left open.

mod matcher;
mod pattern;
mod table;
#[cfg(test)]
mod tests;

use crate::expr::Form;
use crate::{Expr, Op, Scalar, Type};

/// An IR that the rules can match against and build in.
pub trait Terms {
    /// Equal terms have equal values.
    type Term: Clone + PartialEq;

    fn element(&self, term: &Self::Term) -> Type;

    fn as_constant(&self, term: &Self::Term) -> Option<Scalar>;

    fn as_operation<'a>(&'a self, term: &'a Self::Term) -> Option<(Op, &'a [Self::Term])>;

    /// A constant with as many lanes as `like`.
    fn make_constant(&mut self, value: Scalar, like: &Self::Term) -> Self::Term;

    /// Builds an operation as it is, once no rule applies.
    fn make_operation(&mut self, op: Op, operands: &[Self::Term]) -> Self::Term;
}

/// Builds a well-typed operation, folded and simplified. Its operands must be simplified already.
pub fn apply<T: Terms>(terms: &mut T, op: Op, operands: &[T::Term]) -> T::Term {
    let mut values = [Scalar::from(false); 3];
    let constant = |(value, term): (&mut Scalar, _)| terms.as_constant(term).map(|found| *value = found).is_some();
    if values.iter_mut().zip(operands).all(constant) {
        return terms.make_constant(op.apply(&values[..operands.len()]), &operands[0]);
    }
    let rewritten = table::rules_for(op).iter().find_map(|rule| matcher::rewrite(rule, terms, op, operands));
    rewritten.unwrap_or_else(|| terms.make_operation(op, operands))
}

/// Applies the rules throughout, from the leaves up.
pub fn simplify(expr: &Expr) -> Expr {
    expr.rewrite(&mut |part| match part.form() {
        Form::Apply(op, operands) => apply(&mut Exprs, *op, operands),
        _ => part,
    })
}

/// [`Terms`] for [`Expr`], which needs no arena.
struct Exprs;

impl Terms for Exprs {
    type Term = Expr;

    fn element(&self, term: &Expr) -> Type {
        term.ty()
    }

    fn as_constant(&self, term: &Expr) -> Option<Scalar> {
        term.as_const()
    }

    fn as_operation<'a>(&'a self, term: &'a Expr) -> Option<(Op, &'a [Expr])> {
        if let Form::Apply(op, operands) = term.form() { Some((*op, operands)) } else { None }
    }

    fn make_constant(&mut self, value: Scalar, _: &Expr) -> Expr {
        Expr::constant(value)
    }

    fn make_operation(&mut self, op: Op, operands: &[Expr]) -> Expr {
        Expr::apply(op, operands)
    }
}
