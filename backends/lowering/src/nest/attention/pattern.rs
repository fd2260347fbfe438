//! Finding attention among Evals: a product, a softmax along its rows, and a product of the result.

use coco::expr::Form;
use coco::index::map;
use coco::{BagId, Eval, Expr, Function, Index, Op, Type, Uses};

use crate::nest::{Chain, Tiling, bag_axis};

/// The places of the six Evals in the chain.
pub const SCORES: usize = 0;
pub const GREATEST: usize = 1;
const POWERS: usize = 2;
pub const TOTAL: usize = 3;
const SHARES: usize = 4;
pub const WEIGHTED: usize = 5;

/// The greatest factor that counts as a scale of the scores.
const MOST_SCALE: f64 = 1e4;

pub struct Attention {
    /// It has a cut for each axis that the Evals share, with one step in a tile.
    pub tiling: Tiling,
    /// The longest cut, if any, along which the queries differ and the keys and values do not.
    pub queries: Option<usize>,
    /// The axis of the scores along the keys, and that of the weighted sum along the values' columns.
    pub key_axis: usize,
    pub column_axis: usize,
    /// The queries and the keys in the axes of the scores, and the values in those of the weighted sum.
    pub factors: [Expr; 3],
    /// Whether the total's result multiplies or divides each power.
    pub normalise: Op,
    /// Whether a row of NaNs becomes zeros.
    pub clears_nans: bool,
}

fn operands(expr: &Expr, op: Op) -> Option<&[Expr]> {
    if let Form::Apply(own, operands) = expr.without_float_casts().form() {
        (*own == op).then_some(operands)
    } else {
        None
    }
}

/// The `x` of `x != x ? 0 : x`.
pub fn without_nans(expr: &Expr) -> Option<&Expr> {
    let [test, zero, x] = operands(expr, Op::Select)? else { return None };
    let is_nan = operands(test, Op::Ne)?.iter().all(|side| side.without_float_casts() == x.without_float_casts());
    (is_nan && zero.as_const()?.to_f64() == 0.0).then_some(x)
}

impl Attention {
    /// The one whose scores are computed at this position.
    pub fn at(function: &Function, uses: &Uses, position: usize) -> Option<Attention> {
        let mut chain = Chain::new(function, uses);
        chain.cuts_constants = true;
        function.body[position].evals().first()?.factors().filter(|[a, _]| a.ty() == Type::F32)?;
        chain.extend(position)?;
        for (writer, count) in [(SCORES, 2), (POWERS, 2), (SHARES, 1)] {
            let readers = uses.readers(chain.written(writer));
            (readers.len() == count).then_some(())?;
            readers.iter().try_for_each(|&reader| chain.extend(reader))?;
        }
        let (evals, last) = (&chain.evals, chain.positions[WEIGHTED]);
        let is_steady = |&position: &usize| {
            let changes = |&bag: &BagId| function[bag].role.is_mutable() && uses.written_between(bag, position, last);
            !function.body[position].reads(function).iter().any(changes)
        };
        let is_plain = chain.positions.is_sorted()
            && chain.positions.iter().all(is_steady)
            && uses.basic_block(position) == uses.basic_block(last)
            && chain.locals().starts_with(&[SCORES, GREATEST, POWERS, TOTAL, SHARES])
            && evals.iter().all(|eval| eval.is_rectangular());
        is_plain.then_some(())?;

        // The output axes that each Eval has beside the shared ones.
        let own = |member: usize| {
            let is_own = |&axis: &usize| {
                !evals[member].extents[axis].is(1) && chain.shared.iter().all(|shared| shared.axes[member] != axis)
            };
            (0..evals[member].extents.len()).filter(is_own).collect::<Vec<_>>()
        };
        let single = |member: usize| if let [axis] = own(member)[..] { Some(axis) } else { None };
        let (key_axis, column_axis) = (single(SCORES)?, single(WEIGHTED)?);
        let keys = std::slice::from_ref(&evals[SCORES].extents[key_axis]);
        // The axis along which an Eval writes or reduces the keys.
        let key = |member: usize| match member {
            SCORES | POWERS | SHARES => single(member).filter(|&axis| evals[member].extents[axis] == keys[0]),
            _ => (evals[member].reduction == keys).then_some(evals[member].extents.len()),
        };
        let reads = |reader: usize, expr: &Expr, writer: usize| {
            let load = expr.without_float_casts().as_load().filter(|load| load.is_plain())?;
            (function[load.access.object].bag == chain.written(writer)).then_some(())?;
            if matches!(writer, GREATEST | TOTAL) {
                return own(writer).is_empty().then_some(());
            }
            let coordinate =
                &function.coordinates(&load.access)[bag_axis(function, &evals[writer].store, key(writer)?)?];
            (evals[reader].ranges(&function.ranges()).simplify(coordinate) == Index::axis(key(reader)?)).then_some(())
        };
        let folds = |member: usize, op: Op, writer: usize| {
            let (own, term) = evals[member].fold()?;
            (own == op && term.ty() == Type::F32).then(|| reads(member, term, writer))?
        };
        folds(GREATEST, Op::Max, SCORES).and(folds(TOTAL, Op::Add, POWERS))?;
        let difference = operands(&operands(&evals[POWERS].value, Op::Exp)?[0], Op::Sub)?;
        reads(POWERS, &difference[0], SCORES).and(reads(POWERS, &difference[1], GREATEST))?;
        let cleared = without_nans(&evals[SHARES].value);
        let normalises = |&(op, power, total): &(Op, usize, usize)| {
            let share = operands(cleared.unwrap_or(&evals[SHARES].value), op);
            share.is_some_and(|it| reads(SHARES, &it[power], POWERS).and(reads(SHARES, &it[total], TOTAL)).is_some())
        };
        let (normalise, ..) = [(Op::Mul, 0, 1), (Op::Mul, 1, 0), (Op::Div, 0, 1)].into_iter().find(normalises)?;
        let second = evals[WEIGHTED].factors().filter(|[a, _]| a.ty() == Type::F32)?;
        let values = second[1 - second.iter().position(|factor| reads(WEIGHTED, factor, SHARES).is_some())?];

        let [a, b] = evals[SCORES].factors()?;
        let [query, key] = if a.uses_axis(key_axis) { [b, a] } else { [a, b] };
        fn ends(eval: &Eval) -> [&Expr; 2] {
            [&eval.accumulators[0].init, &eval.value]
        }
        let outer =
            Expr::parts_of([GREATEST, TOTAL, WEIGHTED].into_iter().flat_map(|n| ends(evals[n])).chain([values]));
        let mut loads = outer.into_iter().filter_map(Expr::as_load);
        let is_inner = loads.any(|load| (0..WEIGHTED).any(|n| chain.written(n) == function[load.access.object].bag));
        (!is_inner && !query.uses_axis(key_axis)).then_some(())?;
        let is_query = |&n: &usize| {
            !key.uses_axis(chain.shared[n].axes[SCORES]) && !values.uses_axis(chain.shared[n].axes[WEIGHTED])
        };
        let ranges = function.ranges();
        Some(Attention {
            queries: (0..chain.shared.len()).filter(is_query).max_by_key(|&n| ranges.typical(chain.extent(n))),
            tiling: chain.tiling(chain.shared.len(), None, chain.locals())?,
            key_axis,
            column_axis,
            factors: [query, key, values].map(Expr::clone),
            normalise,
            clears_nans: cleared.is_some(),
        })
    }

    pub fn query_count(&self) -> Index {
        self.queries.map_or(Index::ONE, |cut| self.tiling.cuts[cut].tiles.clone())
    }

    /// The cut along which most steps in a row, up to `most`, share their keys and values, and how many do.
    pub fn sharing(&self, function: &Function, most: i64) -> Option<(usize, i64)> {
        let shares = |&(cut, count): &(usize, i64)| {
            [(SCORES, 1), (WEIGHTED, 2)].into_iter().all(|(member, factor)| {
                let (axis, mut extents) = (self.tiling.cuts[cut].axes[member], self.tiling.evals[member].axes());
                let (mut axes, step) = (map::identity(extents.len()), extents.len());
                (axes[axis], extents[axis]) = (Index::axis(axis) * count + Index::axis(step), &extents[axis] / count);
                extents.push(count.into());
                let ranges = function.ranges().with_axes(&extents);
                let is_shared = |part: &&Expr| {
                    let indices = part.as_load().map_or(Vec::new(), |load| function.coordinates(&load.access));
                    let others =
                        part.own_indices().into_iter().skip(part.as_load().map_or(0, |it| it.access.indices.len()));
                    indices.iter().chain(others).all(|index| !ranges.simplify(&index.at(&axes)).uses_axis(step))
                };
                self.factors[factor].parts().iter().all(is_shared)
            })
        };
        let counts = |(cut, extent): (usize, i64)| (2..=most).filter(move |n| extent % n == 0).map(move |n| (cut, n));
        let fixed = self.tiling.cuts.iter().enumerate().filter_map(|(n, cut)| Some((n, cut.tiles.fixed()?)));
        fixed.flat_map(counts).filter(shares).max_by_key(|&(_, count)| count)
    }
}

/// Whether the accumulator changes the expression by no more than a modest multiple of itself, so that the rest of the
/// expression can be judged as a mask without it.
pub fn adds_mask(expr: &Expr) -> bool {
    let is_modest = |factor: &Expr| factor.as_const().is_some_and(|factor| factor.to_f64().abs() <= MOST_SCALE);
    match expr.without_float_casts().form() {
        _ if !expr.uses_acc() => true,
        Form::Acc(..) => true,
        Form::Apply(Op::Add | Op::Sub | Op::Tanh, operands) => operands.iter().all(adds_mask),
        Form::Apply(Op::Mul, factors) => factors.iter().any(is_modest) && factors.iter().all(adds_mask),
        Form::Apply(Op::Select, operands) => !operands[0].uses_acc() && operands.iter().all(adds_mask),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_added_to_a_score_is_a_mask() {
        for (epilogue, is_mask) in [
            ("acc0 * 0.125 + m", true),
            ("select(lt(m, 0.0), -inf, tanh(acc0) * 50.0)", true),
            ("select(lt(acc0, m), -inf, acc0)", false),
            ("log(acc0) + m", false),
            ("(acc0 - 1.0) * m", false),
        ] {
            let text = format!(
                "input m: f32[4] output y: f32[4] eval y reduce [2] {{ acc0 = 0.0  acc0 <- acc0  yield {epilogue} }}"
            );
            let function: Function = text.parse().unwrap();
            assert_eq!(adds_mask(&function.body[0].evals()[0].value), is_mask, "{epilogue}");
        }
    }
}
