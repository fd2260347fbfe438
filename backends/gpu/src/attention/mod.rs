//! Flash attention: a product, a softmax along its rows, and a product of the result, in one kernel.
//!
//! A block takes a tile of queries through the keys, a stage at a time. It keeps each row's running maximum, and
//! rescales its sums when that rises, so the scores never reach global memory.

mod online_softmax;
mod tile;

use coco::expr::{Access, Form};
use coco::index::Var;
use coco::{BagId, Eval, Expr, Function, Index, Op, Ranges, Role, Type};
use lowering::nest::attention::pattern::without_nans;

use crate::contraction::LEAST_EXTENT;
use crate::cost::Shape;
use crate::tiled::{EpilogueCost, Operand};
use crate::{Hardware, products};
pub use tile::Tile;

/// The largest head size. The accumulators of a larger one would not fit the registers.
const MOST_COLUMNS: i64 = 128;

pub struct Attention {
    /// The scores, their maximum, the sum of the exponentials and the weighted sum. The Group's tiles are their first
    /// axes, and one output axis follows.
    pub evals: [Eval; 4],
    /// Which of the weighted sum's factors is the values.
    values: usize,
    /// `Mul` or `Div`: how the result of `evals[2]` is applied to each exponential.
    normalise: Op,
    /// Whether a row of NaNs becomes zeros.
    clears_nans: bool,
}

/// An attention with its factors and its tile.
pub struct Plan<'a> {
    pub attention: &'a Attention,
    /// The queries, the keys and the values.
    operands: [Operand<'a>; 3],
    /// The batch axes: those of the Group's tiles that the keys or values depend on.
    batch: Vec<usize>,
    pub shape: Shape,
    pub tile: Tile,
}

/// The Eval with the tiles as its first axes.
fn untiled(eval: &Eval, tiles: &[Index]) -> Eval {
    let axis = |var| match var {
        Var::Tile(n) => Some(Index::axis(n)),
        Var::Axis(n) => Some(Index::axis(tiles.len() + n)),
        _ => None,
    };
    let mut eval = Eval { extents: [tiles, &eval.extents].concat(), ..eval.clone() };
    eval.exprs_mut().for_each(|expr| *expr = expr.map_indices(&|index| index.substitute(&axis)));
    eval.store.indices.iter_mut().for_each(|index| *index = index.substitute(&axis));
    eval
}

impl Attention {
    /// Recognises attention in a Group whose tile is one query. The Evals must have been through [`lowering::arrange`].
    pub fn of(function: &Function, evals: &[Eval], outer: &Ranges) -> Option<Attention> {
        let [scores, max, powers, total, shares, weighted] = evals else { return None };
        let [keys] = &weighted.reduction[..] else { return None };
        let bag = |eval: &Eval| -> BagId { function[eval.store.object].bag };
        let offset = |eval: &Eval, access: &Access| eval.ranges(outer).simplify(&function.offset(access));
        // Each intermediate is a local that holds one number, or one for each key.
        let is_local = |eval: &Eval, extent: &Index, reduction: &[Index]| {
            let place = if extent.is(1) { Index::ZERO } else { Index::axis(0) };
            function[bag(eval)].role == Role::Local
                && (&eval.extents[..], &eval.reduction[..]) == (std::slice::from_ref(extent), reduction)
                && offset(eval, &eval.store) == place
                && (eval.value.ty() == Type::F32 || std::ptr::eq(eval, shares))
        };
        let reads = |reader: &Eval, expr: &Expr, writer: &Eval| {
            let key = if writer.extents[0].is(1) { Index::ZERO } else { Index::axis(reader.reduction.len()) };
            expr.as_load().is_some_and(|load| {
                load.is_plain()
                    && function[load.access.object].bag == bag(writer)
                    && offset(reader, &load.access) == key
            })
        };
        let folds = |eval: &Eval, op: Op, writer: &Eval| {
            is_local(eval, &Index::ONE, &weighted.reduction)
                && eval.fold().is_some_and(|(own, term)| own == op && reads(eval, term, writer))
        };
        let Form::Apply(Op::Exp, exponent) = powers.value.form() else { return None };
        let Form::Apply(Op::Sub, difference) = exponent[0].form() else { return None };
        let cleared = without_nans(&shares.value);
        let Form::Apply(normalise @ (Op::Mul | Op::Div), share) =
            cleared.unwrap_or(&shares.value).without_float_casts().form()
        else {
            return None;
        };
        let normalises =
            |[power, sum]: [usize; 2]| reads(shares, &share[power], powers) && reads(shares, &share[sum], total);
        let is_softmax = is_local(scores, keys, &scores.reduction)
            && folds(max, Op::Max, scores)
            && is_local(powers, keys, &[])
            && reads(powers, &difference[0], scores)
            && reads(powers, &difference[1], max)
            && folds(total, Op::Add, powers)
            && is_local(shares, keys, &[])
            && (normalises([0, 1]) || *normalise == Op::Mul && normalises([1, 0]));
        (is_softmax && weighted.extents.len() == 1).then_some(())?;
        let factors = weighted.factors()?;
        let values = 1 - factors.iter().position(|factor| reads(weighted, factor.without_float_casts(), shares))?;

        let ends = [max, total, weighted].into_iter().flat_map(|eval| [&eval.accumulators[0].init, &eval.value]);
        let others = Expr::parts_of(ends.chain(scores.exprs()).chain([factors[values]]));
        let is_inner = |part: &Expr| {
            part.as_load().is_some_and(|load| evals.iter().any(|eval| bag(eval) == function[load.access.object].bag))
        };
        let is_uniform = |extent: &Index| !extent.any_var(&mut |var| !matches!(var, Var::Dim(_)));
        let is_rectangular = [scores, weighted].iter().all(|eval| eval.axes().iter().all(is_uniform));
        (is_rectangular && !others.into_iter().any(is_inner)).then(|| Attention {
            evals: [scores, max, total, weighted].map(|eval| untiled(eval, &outer.tiles)),
            values,
            normalise: *normalise,
            clears_nans: cleared.is_some(),
        })
    }

    /// `None` unless it is better than a kernel for each part, and a tile fits.
    pub fn plan(&self, function: &Function, hardware: &Hardware) -> Option<Plan<'_>> {
        let ([scores, .., weighted], outer) = (&self.evals, &function.ranges());
        let own = scores.extents.len() - 1;
        let factors = |narrow: bool| {
            let ([mut a, mut b], second) = (products::factors(scores, narrow)?, products::factors(weighted, narrow)?);
            if a.expr.uses_axis(own) {
                (a, b) = (b, a);
            }
            let all = [a, b, second[self.values]];
            (a.ty.is_float() && all.iter().all(|factor| factor.ty == a.ty) && !a.expr.uses_axis(own)).then_some(all)
        };
        let [queries, keys, values] = factors(hardware.tensor_cores).or_else(|| factors(false))?;
        let (batch, rows): (Vec<usize>, Vec<usize>) =
            (0..own).partition(|&axis| keys.expr.uses_axis(axis) || values.expr.uses_axis(axis));
        let operand = |eval, factor, axes| Operand::new(function, (eval, outer), factor, axes, hardware.async_copies);
        let operands =
            [operand(scores, queries, rows)?, operand(scores, keys, vec![own])?, operand(weighted, values, vec![own])?];
        let [queries, keys, values] = &operands;
        let narrow = |extent: Index| extent.fixed().filter(|extent| (LEAST_EXTENT..=MOST_COLUMNS).contains(extent));
        let head = Head { depth: narrow(keys.depth())?, scoring: EpilogueCost::of(scores, &[]) };
        let shape = Shape {
            types: [keys.factor.ty; 2],
            batch: outer.typical(&Index::product(batch.iter().map(|&axis| &scores.extents[axis]))),
            rows: [outer.typical(&queries.rows()), narrow(values.rows())?],
            depth: outer.typical(&keys.rows()),
            most_depth: outer.bounds(&keys.rows()).1,
            is_open: scores.axes().iter().any(|extent| extent.fixed().is_none()),
            patterns: [keys.pattern, values.pattern],
            epilogue: EpilogueCost::of(weighted, &values.axes),
        };
        (shape.rows[0].min(shape.depth) >= LEAST_EXTENT).then_some(())?;
        Some(Plan { attention: self, tile: Tile::choose(&shape, head, hardware)?, operands, batch, shape })
    }
}

/// What a tile's cost depends on, beside the [`Shape`] of the weighted sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    /// The elements of a query.
    pub depth: i64,
    /// The scores' epilogue.
    pub scoring: EpilogueCost,
}
