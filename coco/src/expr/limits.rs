//! Interval analysis of integer expressions.

use rustc_hash::FxHashMap;

use super::{Expr, Form, Load, Op};
use crate::Type;

type Limits = (i128, i128);

impl Expr {
    /// Bounds on the value of an integer expression. `loaded` may give those of a load, its fill included.
    pub fn limits(&self, loaded: &impl Fn(&Load) -> Option<Limits>) -> Limits {
        let mut known: FxHashMap<&Expr, Limits> = FxHashMap::default();
        for part in self.parts().into_iter().filter(|part| part.ty().is_integer()) {
            let found = match part.form() {
                Form::Const(value) => Some((value.to_int(), value.to_int())),
                Form::Load(load) => loaded(load),
                Form::Apply(op, operands) => {
                    let operands: Option<Vec<Limits>> = operands.iter().map(|each| known.get(each).copied()).collect();
                    operands.and_then(|operands| of_result(*op, &operands))
                }
                _ => None,
            };
            // A result that may wrap has the whole range of its type.
            known.insert(part, found.filter(|&found| part.ty().holds(found)).unwrap_or(part.ty().limits()));
        }
        known[self]
    }

    /// Whether `ty` can represent every value of the expression, whatever its loads give.
    pub fn fits(&self, ty: Type) -> bool {
        self.ty().is_integer() && ty.holds(self.limits(&|_| None))
    }

    /// The operand, if this converts an integer to a wider type.
    pub fn as_widening(&self) -> Option<&Expr> {
        let Form::Apply(Op::Cast(to), operands) = self.form() else { return None };
        Some(&operands[0]).filter(|from| to.is_integer() && from.ty().is_integer() && from.ty().bits() < to.bits())
    }

    /// A factor as an instruction may take it: before an integer or a `bf16` is widened.
    pub fn stored(&self) -> &Expr {
        match self.form() {
            Form::Apply(Op::Cast(Type::F32), from) if from[0].ty() == Type::Bf16 => &from[0],
            _ => self.as_widening().unwrap_or(self),
        }
    }
}

fn of_result(op: Op, operands: &[Limits]) -> Option<Limits> {
    match (op, operands) {
        (Op::Cast(_), &[a]) => Some(a),
        (Op::Add, [a, b]) => Some((a.0 + b.0, a.1 + b.1)),
        (Op::Sub, [a, b]) => Some((a.0 - b.1, a.1 - b.0)),
        (Op::Min, [a, b]) => Some((a.0.min(b.0), a.1.min(b.1))),
        (Op::Max, [a, b]) => Some((a.0.max(b.0), a.1.max(b.1))),
        (Op::And, [_, b]) if b.0 >= 0 => Some((0, b.1)),
        (Op::Shr, [a, _]) => Some((a.0.min(0), a.1.max(0))),
        _ => None,
    }
}
