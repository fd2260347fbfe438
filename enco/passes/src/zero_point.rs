//! Recognises a quantised operand: a narrow integer, widened to `I32`, minus its zero point.

use coco::expr::Form;
use coco::{Expr, Op, Type, rules};

/// The value `stored - zero`.
#[derive(Clone)]
pub struct WithZeroPoint {
    pub stored: Expr,
    /// An `I32`.
    pub zero: Expr,
}

impl WithZeroPoint {
    /// Splits any `I32` expression. The zero point is 0 if nothing is subtracted.
    pub fn split(value: &Expr) -> WithZeroPoint {
        let (wide, zero) = match value.form() {
            Form::Apply(Op::Sub, operands) => (&operands[0], operands[1].clone()),
            Form::Apply(Op::Add, operands) if operands[1].as_const().is_some() => (&operands[0], -operands[1].clone()),
            _ => {
                return WithZeroPoint { stored: value.stored().clone(), zero: Expr::number(Type::I32, 0.0) };
            }
        };
        let inner = WithZeroPoint::split(wide);
        WithZeroPoint { zero: rules::simplify(&(inner.zero + zero)), ..inner }
    }

    /// As [`WithZeroPoint::split`], but only if `stored` is a load of a type narrower than `I32`.
    pub fn of(value: &Expr) -> Option<WithZeroPoint> {
        let operand = (value.ty() == Type::I32).then(|| WithZeroPoint::split(value))?;
        (operand.stored.as_load().is_some() && operand.stored.ty().bits() < 32).then_some(operand)
    }

    pub fn expr(&self) -> Expr {
        rules::simplify(&(self.stored.clone().cast(Type::I32) - self.zero.clone()))
    }
}
