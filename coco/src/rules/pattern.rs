//! The language that rules are written in. Patterns are built once and never change.

use crate::{Op, Scalar, Type};

pub(super) const WILDCARDS: usize = 4;
pub(super) const CONSTANTS: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Pattern {
    /// Binds any term. In a condition it stands for a zero of the term's type.
    Wildcard(usize),
    /// Binds any term but a constant.
    Varying(usize),
    /// Binds a constant, with its type.
    Constant(usize),
    /// A literal. It takes the type of the term that it matches, or else of the rule's operands.
    Number(f64),
    Apply(Op, &'static [Pattern]),
    /// A `Cast` or a `Bitcast`, to the type of the constant binding.
    Convert(fn(Type) -> Op, usize, &'static Pattern),
    /// Constant-folded when the rule is applied. Signed overflow rejects the rule.
    Fold(&'static Pattern),
    /// A function of constants, inside a fold or a condition.
    Call(fn(&[Scalar]) -> Scalar, &'static [Pattern]),
}

pub(super) struct Rule {
    #[cfg(test)]
    pub text: &'static str,
    /// The types of the last operand for which the rule holds.
    pub types: fn(Type) -> bool,
    pub before: Pattern,
    pub after: Pattern,
    pub condition: Option<Pattern>,
}

/// A finite number wraps in an integer type, so that -1 has every bit set. An infinity is the type's extreme.
pub(super) fn number(value: f64, ty: Type) -> Scalar {
    match value {
        f64::NEG_INFINITY => Scalar::lowest(ty),
        _ if ty.is_float() || value.is_infinite() => Scalar::from_f64(ty, value),
        _ => Scalar::from_int(ty, (value as i64).into()),
    }
}

impl From<i32> for Pattern {
    fn from(value: i32) -> Pattern {
        Pattern::Number(value.into())
    }
}

impl From<f64> for Pattern {
    fn from(value: f64) -> Pattern {
        Pattern::Number(value)
    }
}

/// The table lives as long as the program, so its parts are leaked, and patterns can be `Copy`.
pub(super) fn keep<const N: usize>(patterns: [Pattern; N]) -> &'static [Pattern] {
    Box::leak(Box::new(patterns))
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),+) => {$(
        impl<T: Into<Pattern>> std::ops::$trait<T> for Pattern {
            type Output = Pattern;
            fn $method(self, other: T) -> Pattern {
                Pattern::Apply(Op::$op, keep([self, other.into()]))
            }
        }
    )+};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, Shl shl Shl, Shr shr Shr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl std::ops::Neg for Pattern {
    type Output = Pattern;
    fn neg(self) -> Pattern {
        Pattern::Apply(Op::Neg, keep([self]))
    }
}

impl std::ops::Not for Pattern {
    type Output = Pattern;
    fn not(self) -> Pattern {
        Pattern::Apply(Op::Not, keep([self]))
    }
}

macro_rules! functions {
    ($($name:ident($($operand:ident),+) $op:ident),+ $(,)?) => {$(
        pub(super) fn $name($($operand: impl Into<Pattern>),+) -> Pattern {
            Pattern::Apply(Op::$op, keep([$($operand.into()),+]))
        }
    )+};
}

functions!(abs(a) Abs, sqrt(a) Sqrt, pow(a, b) Pow, min(a, b) Min, max(a, b) Max, fma(a, b, c) Fma);
functions!(floor_div(a, b) FloorDiv, floor_mod(a, b) FloorMod, select(a, b, c) Select);
functions!(eq(a, b) Eq, ne(a, b) Ne, lt(a, b) Lt, le(a, b) Le);

pub(super) fn fold(pattern: Pattern) -> Pattern {
    Pattern::Fold(&keep([pattern])[0])
}

fn convert(op: fn(Type) -> Op, ty: Pattern, value: Pattern) -> Pattern {
    let Pattern::Constant(slot) = ty else { panic!("a type is bound as a constant") };
    Pattern::Convert(op, slot, &keep([value])[0])
}

pub(super) fn cast(ty: Pattern, value: Pattern) -> Pattern {
    convert(Op::Cast, ty, value)
}

pub(super) fn bitcast(ty: Pattern, value: Pattern) -> Pattern {
    convert(Op::Bitcast, ty, value)
}
