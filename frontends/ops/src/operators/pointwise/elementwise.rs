//! Arithmetic, comparison and logic on each element, with broadcasting.

use coco::{Error, Expr, Op, Result, Type};

use crate::broadcast;
use crate::graph::expr::{apply, by_sign, choose, equal, less, min, number};
use crate::graph::{Graph, Tensor};

/// More than the relative error of a power in `f64`, so that a whole root such as that of 49 is not cut short.
const POWER_SLACK: f64 = 1e-14;

/// The one type that all the operands must have.
pub(crate) fn common_type<'a>(operands: impl IntoIterator<Item = &'a Tensor>) -> Result<Type> {
    let types: Vec<Type> = operands.into_iter().map(|operand| operand.ty).collect();
    let Some(&ty) = types.first() else { return Err(Error::invalid("it has no operands")) };
    match types.iter().find(|other| **other != ty) {
        Some(other) => Err(Error::invalid(format!("its operands mix {ty} and {other} elements"))),
        None => Ok(ty),
    }
}

/// Refuses a type on which `op` is not defined. `Op::Exp` stands for floats, and `Op::Add` for all numbers.
pub(crate) fn check_type(ty: Type, op: Op) -> Result<Type> {
    let result = op.result(&vec![ty.computed(); op.arity()]);
    result.map(|_| ty).ok_or_else(|| Error::unsupported(format!("it is not supported on {ty} elements")))
}

/// Arithmetic on booleans is logic.
pub fn logical_on_bool(op: Op, ty: Type) -> Op {
    match op {
        Op::Add | Op::Max if ty == Type::Bool => Op::Or,
        Op::Mul | Op::Min if ty == Type::Bool => Op::And,
        _ => op,
    }
}

/// The type in which functions of floats are computed for elements of `ty`, integers included.
pub(crate) fn real_type(ty: Type) -> Type {
    if ty.is_float() { ty.computed() } else { Type::F64 }
}

/// The operands' stored elements, at the axes of their common shape.
pub(crate) fn combine(
    graph: &mut Graph,
    operands: &[&Tensor],
    value: impl FnOnce(Vec<Expr>) -> Expr,
) -> Result<Tensor> {
    let shape = broadcast::common_shape(graph, &operands.iter().map(|each| &each.shape[..]).collect::<Vec<_>>());
    let mut elements = Vec::new();
    for operand in operands {
        let at = broadcast::coordinates(graph, &operand.shape, &shape)?;
        elements.push(graph.load(operand, at));
    }
    graph.compute(&shape, value(elements))
}

/// Applies `value` to operands of one type, on which `like` must be defined.
pub(crate) fn map<const N: usize>(
    graph: &mut Graph,
    like: Op,
    operands: [&Tensor; N],
    value: impl FnOnce([Expr; N]) -> Expr,
) -> Result<Tensor> {
    let ty = check_type(common_type(operands)?, like)?;
    combine(graph, &operands, |elements| {
        let result = value(std::array::from_fn(|n| elements[n].clone().cast(ty.computed())));
        if result.ty() == ty.computed() { result.cast(ty) } else { result }
    })
}

/// Applies a function of floats.
pub(crate) fn real(graph: &mut Graph, x: &Tensor, value: impl FnOnce(Expr) -> Expr) -> Result<Tensor> {
    map(graph, Op::Exp, [x], |[x]| value(x))
}

pub fn unary(graph: &mut Graph, op: Op, x: &Tensor) -> Result<Tensor> {
    map(graph, op, [x], |operands| Expr::apply(op, operands))
}

pub fn binary(graph: &mut Graph, op: Op, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    map(graph, op, [a, b], |operands| Expr::apply(op, operands))
}

/// Combines any number of operands, from the left.
pub fn fold(graph: &mut Graph, op: Op, operands: &[&Tensor]) -> Result<Tensor> {
    common_type(operands.iter().copied())?;
    operands[1..].iter().try_fold(operands[0].clone(), |total, operand| binary(graph, op, &total, operand))
}

pub fn mean(graph: &mut Graph, operands: &[&Tensor]) -> Result<Tensor> {
    let sum = fold(graph, Op::Add, operands)?;
    real(graph, &sum, |sum| sum.clone() / number(&sum, operands.len() as f64))
}

pub fn cast(graph: &mut Graph, x: &Tensor, ty: Type) -> Result<Tensor> {
    if x.ty == ty {
        return Ok(x.clone());
    }
    graph.compute(&x.shape, graph.load_each(x).cast(ty))
}

/// A cast that the model asks for. Its result is rounded, where others' may stay wider than their type.
pub fn convert(graph: &mut Graph, x: &Tensor, ty: Type) -> Result<Tensor> {
    let result = cast(graph, x, ty)?;
    graph.casts.insert(graph.function[result.object].bag);
    Ok(result)
}

pub fn select(graph: &mut Graph, condition: &Tensor, yes: &Tensor, no: &Tensor) -> Result<Tensor> {
    ensure!(condition.ty == Type::Bool, "the condition has {} elements", condition.ty);
    common_type([yes, no])?;
    combine(graph, &[condition, yes, no], |operands| Expr::apply(Op::Select, operands))
}

/// The exponent may have another type. The commonest ones need no logarithm.
pub fn pow(graph: &mut Graph, base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let (ty, wide) = (check_type(base.ty, Op::Mul)?, real_type(base.ty));
    let known = graph.load_only(exponent, "the exponent").ok().and_then(|y| y.as_const()).map(|y| y.to_f64());
    combine(graph, &[base, exponent], |elements| {
        let (x, y) = (elements[0].clone().cast(ty.computed()), elements[1].clone());
        match known {
            Some(2.0) => x.clone() * x,
            Some(3.0) => x.clone() * x.clone() * x,
            _ if ty.is_integer() && exponent.ty.is_integer() => integer_power(x, y.cast(Type::I64)),
            // A power that is a hair short of a whole number would be cut to the one below.
            _ if ty.is_integer() => {
                let (real, y) = (x.clone().cast(wide), y.cast(wide));
                let whole = equal(apply(Op::Floor, y.clone()), &y);
                let (exact, rough) = (integer_power(x, y.clone().cast(Type::I64)), Expr::apply(Op::Pow, [real, y]));
                choose(whole, exact, (rough.clone() * number(&rough, 1.0 + POWER_SLACK)).cast(ty))
            }
            Some(y) => Expr::apply(Op::Pow, [x.cast(wide), Expr::number(wide, y)]),
            None => Expr::apply(Op::Pow, [x.cast(wide), y.cast(wide)]),
        }
        .cast(ty)
    })
}

/// By squaring, so that it is exact. Past 63, only whether the exponent is odd matters to a result that fits.
fn integer_power(base: Expr, exponent: Expr) -> Expr {
    let bit = |of: &Expr, n: i32| Expr::apply(Op::And, [of.clone(), Expr::constant(1_i64 << n)]);
    let size = min(apply(Op::Abs, exponent.clone()), Expr::constant(62) + bit(&exponent, 0));
    let (mut result, mut square) = (number(&base, 1), base.clone());
    for n in 0..6 {
        result = choose(equal(bit(&size, n), Expr::constant(0)), result.clone(), result * square.clone());
        square = square.clone() * square;
    }
    let inverse = choose(equal(apply(Op::Abs, base.clone()), number(&base, 1)), result.clone(), number(&base, 0));
    by_sign(&exponent, inverse, result)
}

/// What a division that rounds down leaves, with the divisor's sign.
pub fn modulo(graph: &mut Graph, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.ty.is_integer() {
        return binary(graph, Op::FloorMod, a, b);
    }
    map(graph, Op::Rem, [a, b], |[a, b]| {
        let (rest, zero) = (Expr::apply(Op::Rem, [a, b.clone()]), number(&b, 0));
        let alike = equal(less(&rest, &zero), less(&b, &zero));
        let signed_zero = by_sign(&b, number(&b, -0.0), zero.clone());
        choose(equal(&rest, zero), signed_zero, choose(alike, rest.clone(), rest + b))
    })
}

/// Reads each element's bits as another type of the same size.
pub fn bitcast(graph: &mut Graph, x: &Tensor, ty: Type) -> Result<Tensor> {
    ensure!(x.ty.bytes() == ty.bytes(), "{} and {ty} differ in size", x.ty);
    let (value, op) = (graph.load_each(x), Op::Bitcast(ty));
    graph.compute(&x.shape, if op.result(&[x.ty]).is_some() { apply(op, value) } else { value.cast(ty) })
}

pub fn square(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    map(graph, Op::Mul, [x], |[x]| x.clone() * x)
}

pub fn squared_difference(graph: &mut Graph, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let difference = binary(graph, Op::Sub, a, b)?;
    square(graph, &difference)
}

pub fn reciprocal(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| number(&x, 1) / x)
}

pub fn rsqrt(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    real(graph, x, |x| number(&x, 1) / Expr::apply(Op::Sqrt, [x]))
}

/// Zero and NaN stay as they are.
pub fn sign(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    map(graph, Op::Add, [x], |[x]| {
        let positive = Expr::apply(Op::Lt, [number(&x, 0), x.clone()]);
        by_sign(&x, number(&x, -1), Expr::apply(Op::Select, [positive, number(&x, 1), x.clone()]))
    })
}

/// `x * scale + offset`
pub fn affine(graph: &mut Graph, x: &Tensor, scale: f32, offset: f32) -> Result<Tensor> {
    real(graph, x, |x| x.clone() * number(&x, scale) + number(&x, offset))
}
