//! Attention as a recurrence: each head keeps a matrix that maps keys to values, and updates it at each position.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar, Type};

use crate::attention::{join_heads, split_heads};
use crate::broadcast;
use crate::control::{self, Step, Trips};
use crate::elementwise::{cast, check_type};
use crate::graph::expr::apply;
use crate::graph::{Graph, Tensor};

/// Each operand but the state has the axes batch, position, and head with feature.
#[derive(Clone, Copy, Debug)]
pub struct LinearAttention<'a> {
    /// The queries, the keys and the values, each with its number of heads. There is a matrix for each head of values.
    pub operands: [(&'a Tensor, i64); 3],
    /// The matrices before the first position: batch, head, key feature, value feature.
    pub state: Option<&'a Tensor>,
    /// The logarithm of what a matrix, or each of its rows, is multiplied by before an update.
    pub decay: Option<&'a Tensor>,
    /// With this, an update adds so much of what the matrix lacks of the value, instead of the value.
    pub rate: Option<&'a Tensor>,
    /// One over the root of the number of key features by default.
    pub scale: Option<f32>,
    /// Whether to return the matrices after each position.
    pub history: bool,
}

impl LinearAttention<'_> {
    /// Returns the result, the last matrices, and their history if that is asked for.
    pub fn apply(&self, graph: &mut Graph) -> Result<Vec<Tensor>> {
        let [q, k, v] =
            self.operands.map(|(x, heads)| check_type(x.ty, Op::Exp).and_then(|_| split_heads(graph, x, heads)));
        let (q, k, v) = (q?, k?, v?);
        let [q_heads, k_heads, heads] = self.operands.map(|(_, heads)| heads);
        let (batch, steps, results) = (&q.shape[0], &q.shape[2], q_heads.max(heads));
        ensure!(heads % k_heads == 0 && results % q_heads.min(heads) == 0, "the numbers of heads do not divide");
        let (own, needed) =
            ([&k.shape[0], &k.shape[2], &k.shape[3], &v.shape[0], &v.shape[2]], [batch, steps, &q.shape[3]]);
        let fault = "the queries, the keys and the values do not fit each other";
        own.iter().zip(needed.iter().cycle()).try_for_each(|(own, needed)| graph.require_equal(own, needed, fault))?;
        let shape = [batch.clone(), heads.into(), q.shape[3].clone(), v.shape[3].clone()];
        let mut spread = |x: &Tensor, features: &Index| {
            let x = split_heads(graph, x, if x.shape.last().is_some_and(|last| last.is(1)) { 1 } else { heads })?;
            broadcast::to(graph, &x, &[batch.clone(), heads.into(), steps.clone(), features.clone()])
        };
        let decay = self.decay.map(|decay| spread(decay, &shape[2])).transpose()?;
        let rate = self.rate.map(|rate| spread(rate, &Index::ONE)).transpose()?;
        let (wide, stored) = (q.ty.computed(), self.state.map_or(q.ty, |state| state.ty));
        let start = match self.state {
            Some(state) => cast(graph, state.expect_rank(4, "the state")?, wide)?,
            None => graph.scalar(wide, 0.0)?,
        };
        let start = broadcast::to(graph, &start, &shape)?;
        let features = Expr::index(shape[2].clone()).cast(wide);
        let scale = self
            .scale
            .map_or(Expr::number(wide, 1.0) / apply(Op::Sqrt, features), |scale| Expr::number(wide, scale.into()));

        let [item, head, third, fourth] = [0, 1, 2, 3].map(Index::axis);
        let advance = |graph: &mut Graph, time: &Index, state: &Tensor| {
            // The feature of `x` at this position, for the head on axis 1, of which there are `count`.
            let now = |graph: &Graph, x: &Tensor, count: i64, feature: &Index| {
                let head = &head / (count / x.shape[1].constant());
                graph.load(x, vec![item.clone(), head, time.clone(), feature.clone()]).cast(wide)
            };
            let mut state = state.clone();
            if let Some(decay) = &decay {
                let value = graph.load(&state, map::identity(4)) * apply(Op::Exp, now(graph, decay, heads, &third));
                state = graph.compute(&shape, value)?;
            }
            let (row, value) = ([batch.clone(), heads.into(), shape[3].clone()], now(graph, &v, heads, &third));
            let column = |graph: &Graph, state: &Tensor, head: Index| {
                graph.load(state, vec![item.clone(), head, fourth.clone(), third.clone()])
            };
            let update = match &rate {
                Some(rate) => {
                    let term = now(graph, &k, heads, &fourth) * column(graph, &state, head.clone());
                    let rate = now(graph, rate, heads, &Index::ZERO);
                    graph.reduce(&row, vec![shape[2].clone()], Op::Add, term, |held| rate * (value - held))?
                }
                None => graph.compute(&row, value)?,
            };
            let change =
                now(graph, &k, heads, &third) * graph.load(&update, vec![item.clone(), head.clone(), fourth.clone()]);
            let state = graph.compute(&shape, graph.load(&state, map::identity(4)) + change)?;
            let term = now(graph, &q, results, &fourth) * column(graph, &state, &head / (results / heads));
            let row = [batch.clone(), results.into(), shape[3].clone()];
            let result =
                graph.reduce(&row, vec![shape[2].clone()], Op::Add, term, |sum| (sum * scale.clone()).cast(q.ty))?;
            let stacked = [result].into_iter().chain(self.history.then(|| state.clone())).collect();
            Ok(Step { proceed: Index::ONE, carried: vec![state], stacked })
        };
        let all = match steps.fixed() {
            Some(0) => {
                let mut none =
                    |ty: Type, each: &[Index]| graph.filled(&[&[Index::ZERO], each].concat(), Scalar::zero(ty));
                let result = none(q.ty, &[batch.clone(), results.into(), shape[3].clone()])?;
                vec![start, result, none(wide, &shape)?]
            }
            Some(1) => {
                let Step { carried, stacked, .. } = advance(graph, &Index::ZERO, &start)?;
                let stacked = stacked.iter().map(|x| crate::shape::unsqueeze(graph, x, &[0]));
                carried.into_iter().map(Ok).chain(stacked).collect::<Result<Vec<_>>>()?
            }
            _ => control::repeat(graph, &Trips::at_most(steps), &[start], |graph, time, states| {
                advance(graph, time, &states[0])
            })?,
        };
        // The stacked results' positions go after their batch.
        let each = [batch.clone(), results.into(), steps.clone(), all[0].shape[3].clone()];
        let result = graph.view(&all[1], &each, [2, 0, 1, 3].map(Index::axis).to_vec())?;
        let mut results = vec![join_heads(graph, &result)?, cast(graph, &all[0], stored)?];
        if let Some(history) = all.get(2) {
            let shape = [&all[0].shape[..1], std::slice::from_ref(steps), &all[0].shape[1..]].concat();
            let history = graph.view(history, &shape, [1, 0, 2, 3, 4].map(Index::axis).to_vec())?;
            results.push(cast(graph, &history, stored)?);
        }
        Ok(results)
    }
}
