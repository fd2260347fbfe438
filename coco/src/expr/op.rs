//! The scalar operations, which coco and mim share. Each is total, and [`Op::apply`] is its definition.

use crate::{Scalar, Type};

/// Operands have one type, except for `Select`'s condition. 16-bit floats take only `Cast`, `Bitcast` and `Select`.
/// Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    Neg,
    Abs,
    /// Of each bit, or of a `Bool`.
    Not,
    Sqrt,
    Floor,
    Ceil,
    /// Halves go to the even neighbour.
    Round,
    Trunc,
    Exp,
    Log,
    Tanh,
    /// `1 / (1 + exp(-x))`.
    Logistic,
    Erf,
    Sin,
    Cos,
    /// As [`Scalar::cast`].
    Cast(Type),
    /// Between types of one size, other than `Bool`.
    Bitcast(Type),
    Add,
    Sub,
    Mul,
    /// Rounding, doubling multiply-high of `I16` or `I32`, as Arm's `sqrdmulh`: ties round up, and `MIN * MIN`
    /// saturates.
    MulHigh,
    /// Integers round toward zero. `x / 0` is 0, and the least integer over -1 is itself.
    Div,
    /// What `Div` leaves, with the dividend's sign; `fmod` for floats. For integers, `x % 0` is `x`.
    Rem,
    /// Integer division that rounds down, otherwise as `Div`.
    FloorDiv,
    /// What `FloorDiv` leaves, with the divisor's sign.
    FloorMod,
    /// Of floats, as C's `pow`.
    Pow,
    /// NaN if either operand is. Which of two zeros it gives is left open.
    Min,
    Max,
    And,
    Or,
    Xor,
    /// The count is unsigned. A count of the width or more shifts every bit out.
    Shl,
    /// Copies the sign bit of a signed type.
    Shr,
    Eq,
    /// The only comparison that a NaN satisfies.
    Ne,
    Lt,
    Le,
    /// The second operand where the first is true, else the third.
    Select,
    /// `a * b + c` of floats, rounded once or twice as the target prefers.
    Fma,
    /// Of `I32`: the third operand plus the products of the bytes of the first two. Only the first's are unsigned.
    DotU8,
    /// The same, with every byte signed.
    DotI8,
    /// The same, with pairs of `I16`.
    DotI16,
    /// As `DotU8` within each 16-bit half. The sum of a half's two products saturates.
    DotHalves,
}

impl Op {
    /// Every operation that carries no type.
    pub const PLAIN: [Op; 41] = {
        use Op::*;
        [
            Neg, Abs, Not, Sqrt, Floor, Ceil, Round, Trunc, Exp, Log, Tanh, Logistic, Erf, Sin, Cos, Add, Sub, Mul,
            MulHigh, Div, Rem, FloorDiv, FloorMod, Pow, Min, Max, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le, Select, Fma,
            DotU8, DotI8, DotI16, DotHalves,
        ]
    };

    pub fn arity(self) -> usize {
        match self {
            _ if self < Op::Add => 1,
            _ if self >= Op::Select => 3,
            _ => 2,
        }
    }

    /// The types that a dot product unpacks its first and second operand to.
    pub fn factors(self) -> Option<[Type; 2]> {
        match self {
            Op::DotU8 | Op::DotHalves => Some([Type::U8, Type::I8]),
            Op::DotI8 => Some([Type::I8; 2]),
            Op::DotI16 => Some([Type::I16; 2]),
            _ => None,
        }
    }

    /// Whether no target has an instruction for it, so that mim expands it into arithmetic.
    pub fn is_transcendental(self) -> bool {
        matches!(self, Op::Exp | Op::Log | Op::Tanh | Op::Logistic | Op::Erf | Op::Sin | Op::Cos | Op::Pow)
    }

    /// The type of the result, or `None` if the operation does not take such operands.
    pub fn result(self, operands: &[Type]) -> Option<Type> {
        use Op::*;
        let ty = *operands.last()?;
        let alike = operands[usize::from(self == Select)..].iter().all(|other| *other == ty);
        if operands.len() != self.arity() || !alike {
            return None;
        }
        let (float, integer, truth) = (matches!(ty, Type::F32 | Type::F64), ty.is_integer(), ty == Type::Bool);
        match self {
            Cast(to) => Some(to),
            Bitcast(to) => (to.bytes() == ty.bytes() && !truth && to != Type::Bool).then_some(to),
            Select => (operands[0] == Type::Bool).then_some(ty),
            Eq | Ne | Lt | Le => (float || integer || truth).then_some(Type::Bool),
            Neg | Abs | Add | Sub | Mul | Div | Rem | Min | Max => (float || integer).then_some(ty),
            DotU8 | DotI8 | DotI16 | DotHalves => (ty == Type::I32).then_some(ty),
            MulHigh => matches!(ty, Type::I16 | Type::I32).then_some(ty),
            Not | And | Or | Xor => (integer || truth).then_some(ty),
            FloorDiv | FloorMod | Shl | Shr => integer.then_some(ty),
            Sqrt | Floor | Ceil | Round | Trunc | Exp | Log | Tanh | Logistic | Erf | Sin | Cos | Pow | Fma => {
                float.then_some(ty)
            }
        }
    }

    /// The result for operands that [`Op::result`] accepts.
    #[inline]
    pub fn apply(self, operands: &[Scalar]) -> Scalar {
        let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
        match self {
            Op::Cast(to) => a.cast(to),
            Op::Bitcast(to) => Scalar::from_bits(to, a.bits()),
            Op::Select => operands[if a.bits() != 0 { 1 } else { 2 }],
            Op::Fma => Scalar::from_f64(a.ty(), a.to_f64().mul_add(b.to_f64(), operands[2].to_f64())),
            _ if let Some([left, right]) = self.factors() => {
                let product = |shift| {
                    Scalar::from_bits(left, a.bits() >> shift).to_int()
                        * Scalar::from_bits(right, b.bits() >> shift).to_int()
                };
                if self == Op::DotHalves {
                    let half = |shift: u32| {
                        let pair = (product(shift) + product(shift + 8)).clamp(-1 << 15, (1 << 15) - 1);
                        ((pair + (operands[2].to_int() >> shift)) & 0xffff) << shift
                    };
                    return Scalar::from_int(Type::I32, half(0) | half(16));
                }
                let sum: i128 = (0..32).step_by(left.bits() as usize).map(product).sum();
                Scalar::from_int(Type::I32, sum + operands[2].to_int())
            }
            _ if a.ty().is_float() => self.on_floats(a.ty(), a.to_f64(), b.to_f64()),
            _ => self.on_integers(a.ty(), a.to_int(), b.to_int()),
        }
    }

    /// Computing in `f64` and rounding gives the correctly rounded `f32` result of each arithmetic operation.
    #[inline]
    fn on_floats(self, ty: Type, a: f64, b: f64) -> Scalar {
        let value = match self {
            Op::Neg => -a,
            Op::Abs => a.abs(),
            Op::Sqrt => a.sqrt(),
            Op::Floor => a.floor(),
            Op::Ceil => a.ceil(),
            Op::Round => a.round_ties_even(),
            Op::Trunc => a.trunc(),
            Op::Exp => libm::exp(a),
            Op::Log => libm::log(a),
            Op::Tanh => libm::tanh(a),
            Op::Logistic if a < 0.0 => libm::exp(a) / (1.0 + libm::exp(a)),
            Op::Logistic => 1.0 / (1.0 + libm::exp(-a)),
            Op::Erf => libm::erf(a),
            Op::Sin => libm::sin(a),
            Op::Cos => libm::cos(a),
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Div => a / b,
            Op::Rem => a % b,
            Op::Pow => libm::pow(a, b),
            Op::Min | Op::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            _ => return self.compare(a, b),
        };
        Scalar::from_f64(ty, value)
    }

    fn on_integers(self, ty: Type, a: i128, b: i128) -> Scalar {
        let count = Scalar::from_int(ty, b).bits().min(64) as u32;
        let floor = || a / b - i128::from(a % b != 0 && (a < 0) != (b < 0));
        let value = match self {
            Op::Neg => -a,
            Op::Abs => a.abs(),
            Op::Not if ty == Type::Bool => a ^ 1,
            Op::Not => !a,
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a.wrapping_mul(b),
            Op::MulHigh => ((a * b + (1 << (ty.bits() - 2))) >> (ty.bits() - 1)).min(ty.limits().1),
            Op::Div | Op::FloorDiv if b == 0 => 0,
            Op::Rem | Op::FloorMod if b == 0 => a,
            Op::Div => a / b,
            Op::Rem => a % b,
            Op::FloorDiv => floor(),
            Op::FloorMod => a - floor() * b,
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Shl => a << count,
            Op::Shr => a >> count,
            _ => return self.compare(a, b),
        };
        Scalar::from_int(ty, value)
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> Scalar {
        match self {
            Op::Eq => (a == b).into(),
            Op::Ne => (a != b).into(),
            Op::Lt => (a < b).into(),
            Op::Le => (a <= b).into(),
            _ => unreachable!("{self:?} does not take operands of this type"),
        }
    }

    /// The identity element, if the operation is associative and commutative.
    pub fn identity(self, ty: Type) -> Option<Scalar> {
        match self {
            Op::Add | Op::Or | Op::Xor => Some(Scalar::zero(ty)),
            Op::Mul => Some(Scalar::one(ty)),
            Op::And => Some(Scalar::from_int(ty, -1)),
            Op::Min => Some(Scalar::highest(ty)),
            Op::Max => Some(Scalar::lowest(ty)),
            _ => None,
        }
    }
}

/// Prints as `add`, `floordiv` or `cast.f32`.
impl std::fmt::Display for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Op::Cast(to) => write!(f, "cast.{to}"),
            Op::Bitcast(to) => write!(f, "bitcast.{to}"),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}
