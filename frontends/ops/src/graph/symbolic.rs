//! Symbolic elements: values that are known during import, as numbers or as formulas in the dimensions.

use coco::{Expr, Index, Op, Ranges, Scalar, Type};

use crate::limits::FORMULA_LIMIT;

/// A float stays symbolic only as a multiple of one over this, which `f32` holds exactly at the sizes of real tensors.
const FINEST: i64 = 256;

#[derive(Clone, Debug)]
pub(crate) enum Element {
    Number(Scalar),
    /// The denominator is positive, and 1 for an integer type. A boolean is 0 or 1.
    Formula {
        ty: Type,
        numerator: Index,
        denominator: i64,
    },
}

impl Element {
    pub fn integer(ty: Type, value: Index) -> Element {
        Element::quotient(ty, value, 1)
    }

    fn quotient(ty: Type, numerator: Index, denominator: i64) -> Element {
        match numerator.fixed() {
            Some(value) if denominator == 1 => Element::Number(Scalar::from_int(ty, value.into())),
            Some(value) => Element::Number(Scalar::from_f64(ty, value as f64 / denominator as f64)),
            None => Element::Formula { ty, numerator, denominator },
        }
    }

    /// The same value in another form.
    pub fn map(&self, restate: impl FnOnce(&Index) -> Index) -> Element {
        match self {
            Element::Number(_) => self.clone(),
            Element::Formula { ty, numerator, denominator } => Element::quotient(*ty, restate(numerator), *denominator),
        }
    }

    pub fn number(&self) -> Option<Scalar> {
        if let Element::Number(value) = self { Some(*value) } else { None }
    }

    fn ty(&self) -> Type {
        match self {
            Element::Number(value) => value.ty(),
            Element::Formula { ty, .. } => *ty,
        }
    }

    pub fn expr(&self) -> Expr {
        match self {
            Element::Number(value) => Expr::constant(*value),
            Element::Formula { ty, numerator, denominator } => {
                let whole = Expr::index(numerator.clone()).cast(*ty);
                if *denominator == 1 { whole } else { whole / Expr::number(*ty, *denominator as f64) }
            }
        }
    }

    /// The value of an integer or a boolean.
    pub fn index(&self) -> Option<Index> {
        self.ratio().filter(|_| !self.ty().is_float()).map(|(numerator, _)| numerator)
    }

    fn ratio(&self) -> Option<(Index, i64)> {
        match self {
            Element::Number(value) if value.ty().is_float() => (0..=FINEST.ilog2()).find_map(|shift| {
                let scaled = value.to_f64() * f64::from(1 << shift);
                (scaled.fract() == 0.0 && scaled.abs() < f64::from(1 << 24))
                    .then(|| ((scaled as i64).into(), 1 << shift))
            }),
            Element::Number(value) => Some((i64::try_from(value.to_int()).ok()?.into(), 1)),
            Element::Formula { numerator, denominator, .. } => Some((numerator.clone(), *denominator)),
        }
    }

    /// The result, where it is again a number or a formula.
    pub fn apply(op: Op, operands: &[Element], ranges: &Ranges) -> Option<Element> {
        if let Some(numbers) = operands.iter().map(Element::number).collect::<Option<Vec<_>>>() {
            return Some(Element::Number(op.apply(&numbers)));
        }
        if op == Op::Select {
            return Element::select(&operands[0], &operands[1], &operands[2], ranges);
        }
        let ty = op.result(&operands.iter().map(Element::ty).collect::<Vec<_>>())?;
        let ((a, p), (b, q)) = (operands[0].ratio()?, operands.last()?.ratio()?);
        // A float quotient such as a third is rounded, so only rounding it to a whole number is still exact.
        let exact = FINEST % p == 0 && FINEST % q == 0;
        let truncated = |a: &Index, b: &Index| a.greater(0) / b - (-a.clone()).greater(0) / b;
        let (left, right) = (&a * q, &b * p);
        let less = |a: &Index, b: &Index| (b - a).greater(0).lesser(1);
        let differ = |a: &Index, b: &Index| less(a, b) + less(b, a);
        let (numerator, denominator) = match op {
            Op::Floor => (a / p, 1),
            Op::Ceil => (a.div_ceil(p), 1),
            Op::Cast(Type::I32 | Type::I64) if p == 1 => (a, 1),
            Op::Cast(Type::I32 | Type::I64) => (truncated(&a, &p.into()), 1),
            Op::Cast(Type::Bool) => (differ(&a, &Index::ZERO), 1),
            Op::Not if ty == Type::Bool => (-a + 1, 1),
            Op::And if ty == Type::Bool => (a.lesser(b), 1),
            Op::Or if ty == Type::Bool => (a.greater(b), 1),
            _ if !exact || ty.is_unsigned() => return None,
            Op::Cast(Type::F32 | Type::F64) => (a, p),
            Op::Neg => (-a, p),
            Op::Abs => (a.greater(-a.clone()), p),
            Op::Add => (left + right, p * q),
            Op::Sub => (left - right, p * q),
            Op::Mul if a.terms().len() * b.terms().len() <= FORMULA_LIMIT => (a * b, p * q),
            Op::Min => (left.lesser(right), p * q),
            Op::Max => (left.greater(right), p * q),
            Op::Div if ty.is_float() => (left, right.fixed().filter(|divisor| *divisor > 0)?),
            Op::Div if ranges.nonnegative(&b) => (truncated(&a, &b), 1),
            Op::Rem if ty.is_integer() && ranges.nonnegative(&b) => (&a - truncated(&a, &b) * b, 1),
            Op::FloorDiv if ranges.nonnegative(&b) => (a / b, 1),
            Op::FloorMod if ranges.nonnegative(&b) => (a % b, 1),
            Op::Eq => (-differ(&left, &right) + 1, 1),
            Op::Ne => (differ(&left, &right), 1),
            Op::Lt => (less(&left, &right), 1),
            Op::Le => (-less(&right, &left) + 1, 1),
            _ => return None,
        };
        (numerator.size() <= FORMULA_LIMIT).then(|| Element::quotient(ty, ranges.simplify(&numerator), denominator))
    }

    fn select(condition: &Element, yes: &Element, no: &Element, ranges: &Ranges) -> Option<Element> {
        if let Some(known) = condition.number() {
            return Some(if known.bits() != 0 { yes } else { no }.clone());
        }
        let (truth, a, b) = (condition.index()?, yes.index()?, no.index()?);
        // The difference of two huge numbers would overflow.
        let modest = |index: &Index| index.constant().unsigned_abs() < 1 << 48;
        let chosen = (modest(&a) && modest(&b)).then(|| truth * (a - &b) + b)?;
        (chosen.size() <= FORMULA_LIMIT).then(|| Element::integer(yes.ty(), ranges.simplify(&chosen)))
    }
}
