//! Scaled dot-product attention, and the rotation that gives queries and keys their positions.
//!
//! Queries, keys and values have the axes batch, head, position and feature.

use coco::index::map;
use coco::{Dim, Expr, Index, Op, Result, Scalar, Type};

use crate::elementwise::{self, check_type, common_type};
use crate::graph::expr::{apply, at_most, both, choose, equal, int64, max, min, number};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};
use crate::indexing::position;
use crate::reduction::{self, Reduction};
use crate::{broadcast, shape};

/// Cuts the last of the axes batch, position and feature into heads.
pub fn split_heads(graph: &mut Graph, x: &Tensor, heads: i64) -> Result<Tensor> {
    ensure!(heads > 0, "there are {heads} heads");
    let shape = &x.expect_rank(3, "an operand")?.shape;
    let x = shape::reshape(graph, x, &[shape[0].clone(), shape[1].clone(), heads.into(), &shape[2] / heads])?;
    shape::transpose(graph, &x, &[0, 2, 1, 3])
}

/// The inverse of [`split_heads`].
pub fn join_heads(graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
    let x = shape::transpose(graph, x, &[0, 2, 1, 3])?;
    shape::reshape(graph, &x, &[x.shape[0].clone(), x.shape[1].clone(), &x.shape[2] * &x.shape[3]])
}

#[derive(Clone, Debug, Default)]
pub struct Attention<'a> {
    /// One over the root of the number of features by default.
    pub scale: Option<f32>,
    /// If positive, `tanh` squeezes the scores to within this.
    pub cap: f32,
    /// Added to the scores, or `Bool` and true for the keys that count. Keys past its end do not count.
    pub mask: Option<&'a Tensor>,
    /// How many keys count in each item of the batch.
    pub lengths: Option<&'a Tensor>,
    /// With `lengths`, the position of each item's first query. Otherwise its queries are the last keys that count.
    pub starts: Option<&'a Tensor>,
    /// Without `lengths`, the position of the first query among the keys.
    pub past: Index,
    /// How many keys before and after its own a query sees.
    pub reach: [Option<i64>; 2],
    /// For each head or for all, the score of one more key, whose value is zero.
    pub sinks: Option<&'a Tensor>,
}

/// Exporters hide a key with the lowest finite float. As minus infinity, it leaves a row of padding with no key at all.
pub fn lowest_to_infinity(graph: &mut Graph, mask: &Tensor) -> Result<Tensor> {
    if !mask.ty.is_float() {
        return Ok(mask.clone());
    }
    let lowest = Scalar::from_bits(mask.ty, Scalar::lowest(mask.ty).bits() - 1).to_f64();
    elementwise::real(graph, mask, |x| choose(equal(&x, number(&x, lowest)), number(&x, f64::NEG_INFINITY), x))
}

/// The head of keys or values that serves the head of queries on axis 1.
fn shared_head(graph: &mut Graph, queries: &Tensor, x: &Tensor) -> Result<Index> {
    graph.require_equal(&queries.shape[0], &x.shape[0], "the operands differ in their batch")?;
    let (heads, own) = (&queries.shape[1], &x.shape[1]);
    if graph.equal(heads, own) {
        return Ok(Index::axis(1));
    }
    graph.require_order(&Index::ONE, &own.lesser(heads), "there are no heads")?;
    graph.require_equal(&(heads % own), &Index::ZERO, "the heads of the keys do not divide those of the queries")?;
    Ok(Index::axis(1) / (heads / own))
}

/// The softmax of each row of scores and its head's sink, without the share of the sink.
fn softmax_with_sinks(graph: &mut Graph, scores: &Tensor, sinks: &Tensor) -> Result<Tensor> {
    let sinks = elementwise::cast(graph, sinks, scores.ty)?;
    let sinks = shape::reshape(graph, &sinks, &[sinks.elements(), Index::ONE, Index::ONE])?;
    let sinks = broadcast::to(graph, &sinks, &[scores.shape[1].clone(), Index::ONE, Index::ONE])?;
    let greatest = reduction::reduce(graph, scores, Reduction::Fold(Op::Max), &[3], true)?;
    let greatest = elementwise::binary(graph, Op::Max, &greatest, &sinks)?;
    let mut power = |x: &Tensor| elementwise::map(graph, Op::Exp, [x, &greatest], |[x, top]| apply(Op::Exp, x - top));
    let (powers, sunk) = (power(scores)?, power(&sinks)?);
    let sum = reduction::reduce(graph, &powers, Reduction::Fold(Op::Add), &[3], true)?;
    let scale = elementwise::map(graph, Op::Div, [&sum, &sunk], |[sum, sunk]| number(&sum, 1) / (sum + sunk))?;
    elementwise::binary(graph, Op::Mul, &powers, &scale)
}

impl Attention<'_> {
    /// Returns the result, and the scores after scaling, capping, masking and softmax. Those have the type that
    /// arithmetic happens in. A query that sees no key gives zeros.
    pub fn apply(&self, graph: &mut Graph, q: &Tensor, k: &Tensor, v: &Tensor) -> Result<(Tensor, [Tensor; 4])> {
        for (x, what) in [(q, "the query"), (k, "the key"), (v, "the value")] {
            check_type(x.expect_rank(4, what)?.ty, Op::Exp)?;
        }
        let ty = common_type([q, k])?.computed();
        graph.require_equal(&q.shape[3], &k.shape[3], "the queries and the keys differ in features")?;
        graph.require_equal(&k.shape[2], &v.shape[2], "the keys and the values differ in number")?;
        let [batch, head, row, column, step] = [0, 1, 2, 3, 4].map(Index::axis);
        let mut shape = [&q.shape[..3], &k.shape[2..3]].concat();

        let key = vec![batch.clone(), shared_head(graph, q, k)?, column.clone(), step.clone()];
        let term = graph.read(q, vec![batch.clone(), head.clone(), row.clone(), step.clone()]) * graph.read(k, key);
        let scale = match (self.scale, q.shape[3].fixed()) {
            (Some(scale), _) => Expr::number(ty, scale.into()),
            (None, Some(features)) => Expr::number(ty, (features as f64).sqrt().recip()),
            (None, None) => Expr::number(ty, 1.0) / apply(Op::Sqrt, Expr::index(q.shape[3].clone()).cast(ty)),
        };
        let scaled = graph.reduce(&shape, vec![q.shape[3].clone()], Op::Add, term, |sum| sum * scale)?;
        let capped = match self.cap > 0.0 {
            true => elementwise::real(graph, &scaled, |x| {
                number(&x, self.cap) * apply(Op::Tanh, x.clone() / number(&x, self.cap))
            })?,
            false => scaled.clone(),
        };
        let masked = self.masked(graph, &capped)?;
        let weights = match (self.sinks, &masked) {
            (Some(sinks), _) => softmax_with_sinks(graph, masked.as_ref().unwrap_or(&capped), sinks)?,
            (None, Some(masked)) => reduction::masked_softmax(graph, masked, &[3])?,
            (None, None) => reduction::softmax(graph, &capped, &[3], 1.0)?,
        };
        let masked = masked.unwrap_or_else(|| capped.clone());

        shape[3] = v.shape[3].clone();
        let value = vec![batch.clone(), shared_head(graph, q, v)?, step.clone(), column];
        let term = graph.read(&weights, vec![batch, head, row, step]) * graph.read(v, value).cast(ty);
        let result = graph.reduce(&shape, vec![v.shape[2].clone()], Op::Add, term, |sum| sum.cast(q.ty))?;
        Ok((result, [scaled, capped, masked, weights]))
    }

    /// The scores with minus infinity for the keys that do not count, unless there is no mask of any kind.
    fn masked(&self, graph: &mut Graph, scores: &Tensor) -> Result<Option<Tensor>> {
        let (shape, key) = (&scores.shape, Expr::index(Index::axis(3)).cast(Type::I32));
        let (plain, mut seen) = (graph.read(scores, map::identity(4)), Vec::new());
        let mut score = plain.clone();
        if let Some(mask) = self.mask {
            ensure!((1..=4).contains(&mask.rank()), "the mask has shape {:?}", mask.shape);
            let last = mask.rank() - 1;
            graph.require_order(&mask.shape[last], &shape[3], "the mask is longer than the keys")?;
            let at = [broadcast::coordinates(graph, &mask.shape[..last], &shape[..3])?, vec![Index::axis(3)]].concat();
            let short = (!graph.equal(&mask.shape[last], &shape[3])).then_some(last);
            let element = mask.load_or(at, Scalar::lowest(mask.ty), short);
            if mask.ty == Type::Bool { seen.push(element) } else { score = score + element.cast(scores.ty) }
        }
        // The first and the last key that a query sees.
        let (mut own, mut last) = (Expr::index(Index::axis(2) + &self.past), None);
        if let Some(lengths) = self.lengths {
            let fault = "there is not one length for each item of the batch";
            graph.require_equal(&lengths.elements(), &shape[0], fault)?;
            let length = position(graph, lengths, map::unflatten(&Index::axis(0), &lengths.shape))?;
            own = match self.starts {
                Some(starts) => Expr::index(Index::axis(2)) + position(graph, starts, vec![Index::axis(0)])?,
                None => Expr::index(Index::axis(2) - &shape[2]) + length.clone(),
            };
            last = Some(max(&length, int64(0)) - int64(1));
        }
        let [before, after] = self.reach.map(|reach| reach.map(|reach| int64(reach.min(2 * Dim::LIMIT))));
        let last = last.into_iter().chain(after.map(|after| own.clone() + after)).reduce(min);
        // Vectors of 64-bit integers are slow to compare.
        let narrow = |key: Expr| max(min(key, int64(Dim::LIMIT)), int64(-1)).cast(Type::I32);
        seen.extend(before.map(|before| at_most(narrow(own - before), &key)));
        seen.extend(last.map(|last| at_most(&key, narrow(last))));
        if let Some(seen) = seen.into_iter().reduce(both) {
            score = choose(seen, score, Expr::constant(Scalar::lowest(scores.ty)));
        }
        (score != plain).then(|| graph.compute(shape, score)).transpose()
    }
}

/// Turns pairs of features by angles that depend on the position.
#[derive(Clone, Copy, Debug)]
pub struct Rotation<'a> {
    /// The cosines and the sines: a row for each position, or without `positions` for each item and position of `x`.
    pub tables: [&'a Tensor; 2],
    /// The row for each item of the batch and position.
    pub positions: Option<&'a Tensor>,
    /// Whether neighbours are paired, or else the two halves.
    pub interleaved: bool,
    /// How many features turn. 0 stands for all.
    pub features: i64,
}

impl Rotation<'_> {
    pub fn apply(&self, graph: &mut Graph, x: &Tensor) -> Result<Tensor> {
        let ty = check_type(common_type([x.expect_rank(4, "the input")?, self.tables[0], self.tables[1]])?, Op::Exp)?;
        let turned = if self.features == 0 { x.shape[3].clone() } else { self.features.into() };
        graph.require_order(&turned, &x.shape[3], "more features are to turn than there are")?;
        graph.require_equal(&(&turned % 2), &Index::ZERO, "an odd number of features is to turn")?;
        // The last axis becomes two: the pair, and which of its members.
        let (pairs, [pair, member]) = (&turned / 2, if self.interleaved { [3, 4] } else { [4, 3] });
        let mut shape = [&x.shape[..3], &[Index::from(2), Index::from(2)]].concat();
        shape[pair] = pairs.clone();
        let [cos, sin] = self.tables.map(|table| self.entry(graph, table, x, (Index::axis(pair), &pairs)));
        let (cos, sin) = (cos?.cast(ty.computed()), sin?.cast(ty.computed()));
        let [a, b] = [0, 1].map(|n| {
            let feature = if self.interleaved { Index::axis(pair) * 2 + n } else { Index::axis(pair) + &pairs * n };
            graph.read(x, [map::identity(3), vec![feature]].concat())
        });
        let first = equal(Expr::index(Index::axis(member)), Expr::constant(0));
        let value = choose(first, a.clone() * cos.clone() - b.clone() * sin.clone(), a * sin + b * cos);
        let result = graph.compute(&shape, value.cast(ty))?;
        let result = shape::reshape(graph, &result, &[&x.shape[..3], std::slice::from_ref(&turned)].concat())?;
        if graph.equal(&turned, &x.shape[3]) {
            return Ok(result);
        }
        let rest = crate::slicing::split(graph, x, 3, &[turned.clone(), &x.shape[3] - turned])?.remove(1);
        crate::slicing::concat(graph, &[&result, &rest], 3)
    }

    fn entry(&self, graph: &mut Graph, table: &Tensor, x: &Tensor, (pair, pairs): (Index, &Index)) -> Result<Expr> {
        let last = table.expect_rank(if self.positions.is_some() { 2 } else { 3 }, "a table of angles")?.rank() - 1;
        graph.require_order(pairs, &table.shape[last], "a table does not have an angle for each pair")?;
        let places = self.positions.map_or(&table.shape[..2], |positions| &positions.shape);
        let at = broadcast::coordinates(graph, places, &[x.shape[0].clone(), x.shape[2].clone()])?;
        let at = map::apply(&at, &[Index::axis(0), Index::axis(2)]);
        let Some(positions) = self.positions else { return Ok(graph.load(table, [at, vec![pair]].concat())) };
        graph.require_order(&Index::ONE, &table.shape[0], "a table of angles is empty")?;
        Ok(at!(table, position(graph, positions, at)?, pair))
    }
}
