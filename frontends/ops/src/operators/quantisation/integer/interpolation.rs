//! Bilinear resizing of the stored integers of an image whose channels come last.

use coco::{Expr, Index, Op, Result, Type};

use super::fixed_point::{plus, rounding_shr, shl, shr};
use super::{Grid, unfused_product};
use crate::elementwise::cast;
use crate::graph::expr::{apply, max, min, number};
use crate::graph::subscript::at;
use crate::graph::{Graph, Numerics, Tensor};
use crate::resize::{Arithmetic, Method, Resize, Target, Transform, check_axis, float};

/// The bits after the point in a coordinate.
const BITS: i32 = 10;

/// Signed elements are blended in fixed point, and unsigned ones through `f32`.
pub fn bilinear(graph: &mut Graph, x: &Tensor, size: &[Index; 2], transform: Transform) -> Result<Tensor> {
    ensure!(x.ty.is_integer() && x.ty.bits() <= 16, "quantised elements cannot be {}", x.ty);
    let shape = [&x.expect_rank(4, "the input")?.shape[0], &size[0], &size[1], &x.shape[3]].map(Index::clone);
    let shape = graph.checked(x.ty, &shape)?;
    for axis in [1, 2] {
        check_axis(graph, &x.shape[axis], &shape[axis])?;
    }
    if x.ty.is_unsigned() && graph.numerics == Numerics::Standard {
        let (wide, targets) = (cast(graph, x, Type::F32)?, shape.iter().map(Target::sized).collect::<Vec<_>>());
        let resize = Resize { method: Method::Linear, transform, arithmetic: Arithmetic::Multiplies };
        let blended = resize.apply(graph, &wide, &targets)?;
        return graph.compute(&shape, Grid::new(x.ty, 1.0, 0).nearest(graph.load_each(&blended)));
    }
    // The ratio of the extents, or of the distances between the corners.
    let ratios = [1, 2].map(|axis| match transform {
        Transform::AlignCorners => (&x.shape[axis] - 1, (&shape[axis] - 1).greater(1)),
        _ => (x.shape[axis].clone(), shape[axis].clone()),
    });
    let centred = transform == Transform::HalfPixel;
    let value = if x.ty.is_signed() { fixed_point(graph, x, &ratios, centred) } else { floats(x, &ratios, centred) };
    graph.compute(&shape, value.cast(x.ty))
}

fn fixed_point(graph: &Graph, x: &Tensor, ratios: &[(Index, Index); 2], centred: bool) -> Expr {
    let (one, ty) = (1_i64 << BITS, if x.ty.bits() == 8 { Type::I32 } else { Type::I64 });
    let [(rows, down), (columns, across)] = [1, 2].map(|axis| {
        let ((source, count), last) = (&ratios[axis - 1], &x.shape[axis] - 1);
        let step = graph.ranges.simplify(&((source * one + count / 2) / count));
        let place = Index::axis(axis) * &step + if centred { step / 2 - one / 2 } else { Index::ZERO };
        let lower = (&place / one).greater(0).lesser(&last);
        let weight = Expr::index(place.greater(0) - &lower * one).cast(ty);
        ([lower.clone(), (lower + 1).lesser(last)], weight)
    });
    let blend = |[a, b]: [Expr; 2], weight: &Expr| shl(a.clone(), BITS) + (b - a) * weight.clone();
    let pixel = |row: &Index, column| graph.load(x, vec![Index::axis(0), row.clone(), column, Index::axis(3)]).cast(ty);
    let total = blend(rows.map(|row| blend(columns.clone().map(|column| pixel(&row, column)), &across)), &down);
    match graph.numerics {
        Numerics::Standard => shr(plus(total, one * one / 2), 2 * BITS),
        Numerics::Exact => rounding_shr(total, 2 * BITS),
    }
}

/// Every operation is rounded on its own, so the neighbours follow from the float coordinates too.
fn floats(x: &Tensor, ratios: &[(Index, Index); 2], centred: bool) -> Expr {
    let half = Expr::constant(0.5_f32);
    let [rows, columns] = [1, 2].map(|axis| {
        let (position, step) = (float(&Index::axis(axis)), float(&ratios[axis - 1].0) / float(&ratios[axis - 1].1));
        let place = match centred {
            true => unfused_product(position + half.clone(), step) - half.clone(),
            false => unfused_product(position, step),
        };
        let inside = |op| min(max(apply(op, place.clone()), number(&place, 0)), float(&(&x.shape[axis] - 1)));
        let weight = place.clone() - inside(Op::Floor);
        [(inside(Op::Floor), number(&place, 1) - weight.clone()), (inside(Op::Ceil), weight)]
    });
    let [a, b, c, d] = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(row, column): (usize, usize)| {
        let ((row, down), (column, across)) = (rows[row].clone(), columns[column].clone());
        unfused_product(at!(x, Index::axis(0), row, column, Index::axis(3)).cast(Type::F32) * down, across)
    });
    a + b + c + d + half
}
