//! Quantises floats over the range that they turn out to have.

use coco::expr::ROUNDING_MAGIC;
use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::cast;
use crate::graph::expr::{apply, choose, equal, max, min, number};
use crate::graph::{Granularity, Graph, Numerics, Tensor};
use crate::qdq::QParams;
use crate::quantised::saturate;
use crate::reduction::{Reduction, reduce};

/// Rows of at least this many elements are first reduced to one row, in vectors along it, which threads can share.
const LONG_ROW: i64 = 64;

/// The greatest element and the greatest negated one, or zero, in one pass.
///
/// Floats that are not negative are ordered as their bits are, with NaN last, and the bits of the others are negative
/// integers. An integer maximum takes one instruction, where that of floats takes more to keep a NaN.
fn reaches(graph: &mut Graph, x: &Tensor) -> Result<[Expr; 2]> {
    let long = x.rank() > 1 && x.shape[x.rank() - 1].fixed().is_none_or(|row| row >= LONG_ROW);
    let (rows, row) = x.shape.split_at(x.rank() - usize::from(long));
    let signs = graph.list(Type::I32, &[2], [0, 1 << 31].map(|bits| Scalar::from_bits(Type::I32, bits)))?;
    let (shape, axes) = ([&signs.shape, row].concat(), map::identity(1 + x.rank()));
    let bits = apply(Op::Bitcast(Type::I32), graph.load(x, [&axes[shape.len()..], &axes[1..shape.len()]].concat()));
    let term = Expr::apply(Op::Xor, [bits, graph.load(&signs, vec![Index::axis(0)])]);
    let columns = graph.reduce(&shape, rows.to_vec(), Op::Max, term, |most| most)?;
    let both = reduce(graph, &columns, Reduction::Fold(Op::Max), &[1], false)?;
    let float = |bits: Expr| apply(Op::Bitcast(Type::F32), max(number(&bits, 0), bits));
    Ok([Index::ZERO, Index::ONE].map(|side| float(graph.load(&both, vec![side]))))
}

/// Quantises to `U8` over the range of the elements and zero. Returns the result, its scale and its zero point.
pub fn quantise(graph: &mut Graph, x: &Tensor) -> Result<[Tensor; 3]> {
    let x = cast(graph, x, Type::F32)?;
    let [above, below] = reaches(graph, &x)?;
    let span = above + below.clone();
    let scale = choose(equal(&span, number(&span, 0)), number(&span, 1), span.clone() / number(&span, 255));
    let scale = graph.compute(&[], scale)?;
    let step = graph.load(&scale, Vec::new());
    let zero = graph.compute(&[], saturate(below / step.clone(), None, Type::U8)?)?;
    if graph.numerics == Numerics::Exact {
        let params = QParams { scale: scale.clone(), zero: Some(zero.clone()), granularity: Granularity::Axis(0) };
        return Ok([params.quantise(graph, &x, Type::F32, Type::U8)?, scale, zero]);
    }
    // The product with the reciprocal, corrected by what it leaves over, rounds as the quotient does.
    let inverse = graph.compute(&[], min(number(&step, 1) / step.clone(), number(&step, f32::MAX)))?;
    let (value, inverse) = (graph.load_each(&x), graph.load(&inverse, Vec::new()));
    let rough = value.clone() * inverse.clone();
    let rest = Expr::apply(Op::Fma, [rough.clone(), -step, value]);
    let quotient = Expr::apply(Op::Fma, [rest, inverse, rough]);
    // No quotient is large, so the clamp can wait for the integers.
    let bits = |value: Expr| apply(Op::Bitcast(Type::I32), value + Expr::number(Type::F32, ROUNDING_MAGIC));
    let level = bits(quotient) + graph.load(&zero, Vec::new()).cast(Type::I32);
    let [low, high] = [0.0, 255.0].map(|limit| bits(Expr::number(Type::F32, limit)));
    let result = graph.compute(&x.shape, min(max(level, low), high).cast(Type::U8))?;
    Ok([result, scale, zero])
}
