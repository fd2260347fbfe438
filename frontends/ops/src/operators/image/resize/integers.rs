//! Linear resizing of integers as ONNX Runtime does it. It drops the fraction of each result, so an area of one colour
//! comes out a step apart unless every product and sum is rounded alike.

use coco::index::map;
use coco::{Expr, Index, Op, Type};

use super::float;
use crate::graph::Tensor;
use crate::graph::expr::{apply, choose, equal, max, min, number};
use crate::graph::subscript::{Subscript, fetch};
use crate::integer::unfused_product;

/// The unit of a weight in fixed point.
const ONE: i32 = 1 << 10;

/// The axes that are blended even where they keep their extent, given those that do not.
pub(crate) fn space(rank: usize, moved: &[usize]) -> std::ops::Range<usize> {
    match rank {
        0..=3 => 0..rank,
        4 if moved.contains(&1) && !moved.contains(&3) => 1..3,
        _ => 2..rank,
    }
}

/// One element of the result, before it takes the type of `x`. `places` has its coordinates in `x` along some axes,
/// which rise.
pub(crate) fn blend(x: &Tensor, places: &[(usize, Expr)]) -> Expr {
    let axes: Vec<usize> = places.iter().map(|(axis, _)| *axis).collect();
    let space = space(x.rank(), &axes);
    let fixed_point = x.ty.bits() == 8 && x.rank() == 4 && axes == [1, 2];
    let ty = if fixed_point { Type::I32 } else { Type::F32 };
    let times = |a: Expr, b: Expr| if fixed_point { a * b } else { unfused_product(a, b) };

    // Each corner of the cell, with its weight. The last axis is multiplied first and varies fastest.
    let start: Vec<Subscript> = map::identity(x.rank()).into_iter().map(Subscript::from).collect();
    let mut corners = vec![(start, Expr::number(ty, 1.0))];
    for (axis, place) in places.iter().rev() {
        let sides = neighbours(place, &x.shape[*axis], fixed_point, space.contains(axis));
        let along = |(position, own): &(Expr, Expr), (at, weight): &(Vec<Subscript>, Expr)| {
            let mut at = at.clone();
            at[*axis] = position.clone().into();
            (at, weight.clone() * own.clone())
        };
        corners = sides.iter().flat_map(|side| corners.iter().map(move |corner| along(side, corner))).collect();
    }
    let terms = corners.into_iter().map(|(at, weight)| times(weight, fetch(x, at).cast(ty)));
    let total = terms.reduce(|sum, term| sum + term).expect("a cell has a corner");
    if fixed_point { total / Expr::number(ty, (ONE * ONE).into()) } else { total }
}

/// The positions on either side of the place, with their weights. With `halves`, the last element is both and weighs
/// a half as each.
fn neighbours(place: &Expr, extent: &Index, fixed_point: bool, halves: bool) -> [(Expr, Expr); 2] {
    let (last, one) = (float(&(extent - 1)), number(place, 1));
    let place = min(max(place, number(place, 0)), &last);
    let lower = apply(Op::Floor, place.clone());
    let upper = lower.clone() + one;
    let mut weights = [upper.clone() - place.clone(), place - lower.clone()];
    if fixed_point {
        let far = (weights[1].clone() * number(&last, ONE)).cast(Type::I32);
        weights = [number(&far, ONE) - far.clone(), far];
    } else if halves {
        weights = weights.map(|weight| choose(equal(&lower, &last), number(&last, 0.5), weight));
    }
    let [near, far] = weights;
    [(lower.cast(Type::I64), near), (min(upper, last).cast(Type::I64), far)]
}
