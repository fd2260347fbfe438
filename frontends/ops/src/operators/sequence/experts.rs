//! Mixtures of experts: each token goes through the few networks that a router chooses for it, and no other is read.

use coco::expr::Lookup;
use coco::index::{Var, map};
use coco::{Accumulator, Expr, Index, Op, Result};

use crate::elementwise::{self, cast, check_type};
use crate::graph::expr::{apply, choose, equal, int64, max, min, number};
use crate::graph::{Graph, Tensor};
use crate::indexing::{gather_elements, position};
use crate::qdq::packed::Codes;
use crate::reduction::{self, Reduction};
use crate::{broadcast, matmul, selection, shape, slicing};

/// The experts of each token, and the share of each in its result. Both have a row for each token.
pub struct Route {
    choices: Tensor,
    shares: Tensor,
}

impl Route {
    /// Takes the `count` greatest logits of each row, and of equal ones the last. Their shares come from `weights`, or
    /// else from the row's softmax. With `normalise` they add up to 1.
    pub fn choose(
        graph: &mut Graph,
        logits: &Tensor,
        weights: Option<&Tensor>,
        count: i64,
        normalise: bool,
    ) -> Result<Route> {
        let wide = check_type(logits.expect_rank(2, "the router's result")?.ty, Op::Exp)?.computed();
        let (logits, experts) = (cast(graph, logits, wide)?, &logits.shape[1]);
        let backwards = slicing::reverse(graph, &logits, &[1])?;
        let [_, found] = selection::top_k(graph, &backwards, 1, &count.into(), true)?;
        let choices = graph.compute(&found.shape, int64(experts - 1) - position(graph, &found, map::identity(2))?)?;
        let weights = match weights {
            Some(weights) => cast(graph, weights, wide).and_then(|own| broadcast::to(graph, &own, &logits.shape))?,
            None => reduction::softmax(graph, &logits, &[1], 1.0)?,
        };
        let mut shares = gather_elements(graph, &weights, 1, &choices, false)?;
        if normalise {
            let total = reduction::reduce(graph, &shares, Reduction::Fold(Op::Add), &[1], true)?;
            shares = elementwise::map(graph, Op::Div, [&shares, &total], |[share, total]| {
                choose(equal(&total, number(&total, 0)), total.clone(), share / total)
            })?;
        }
        Ok(Route { choices, shares })
    }

    /// Takes the rows of `x` through two layers with an activation between them, and mixes the results.
    pub fn mix(
        &self,
        graph: &mut Graph,
        x: &Tensor,
        [first, second]: [&Layer; 2],
        activate: impl FnOnce(&mut Graph, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let visits = self.choices.elements();
        let inner = first.apply(graph, x, &self.choices)?;
        let inner = shape::reshape(graph, &inner, &[visits.clone(), inner.shape[2].clone()])?;
        let (inner, choices) = (activate(graph, &inner)?, shape::reshape(graph, &self.choices, &[visits, Index::ONE])?);
        let outer = second.apply(graph, &inner, &choices)?;
        let outer = shape::reshape(graph, &outer, &[&self.choices.shape[..], &outer.shape[2..]].concat())?;
        let [token, feature, visit] = [0, 1, 2].map(Index::axis);
        let share = graph.load(&self.shares, vec![token.clone(), visit.clone()]).cast(x.ty.computed());
        let (term, shape) =
            (share * graph.read(&outer, vec![token, visit, feature]), [0, 2].map(|n| outer.shape[n].clone()));
        graph.reduce(&shape, vec![outer.shape[1].clone()], Op::Add, term, |sum| sum.cast(x.ty))
    }
}

/// A dense layer of each expert. Every tensor has the axes expert and output, and the weights then input.
pub struct Layer {
    pub weights: Weights,
    pub bias: Option<Tensor>,
}

pub enum Weights {
    Floats(Tensor),
    /// The codes stay packed. The last axis of the scales counts equal blocks of inputs, and the zero points broadcast
    /// to them.
    Packed {
        codes: Codes,
        scales: Tensor,
        zeros: Tensor,
    },
}

impl Layer {
    /// The result has the axes of `choices`, and then the outputs.
    fn apply(&self, graph: &mut Graph, x: &Tensor, choices: &Tensor) -> Result<Tensor> {
        let (codes, scales, zeros) = match &self.weights {
            Weights::Floats(weights) => {
                return matmul::grouped(graph, x, (weights, true), choices, self.bias.as_ref());
            }
            Weights::Packed { codes, scales, zeros } => (codes, scales, broadcast::to(graph, zeros, &scales.shape)?),
        };
        let (bytes, blocks, wide) = (&codes.bytes.shape, &scales.shape[2], check_type(x.ty, Op::Exp)?.computed());
        let each = &bytes[2] / blocks;
        graph.require_equal(&(&each * blocks * codes.per_byte()), &x.shape[1], "the blocks do not fit the input")?;
        graph.require_equal(&x.shape[0], &choices.shape[0], "a row has no choice of weights")?;
        let [row, visit, output, block, byte] = [0, 1, 2, 3, 4].map(Index::axis);
        let expert = Lookup { value: position(graph, choices, vec![row.clone(), visit])?, extent: bytes[0].clone() };
        let own = |all: &Tensor, rest: &[Index]| {
            all.look_up([&[Var::Lookup(0).into(), output.clone()], rest].concat(), vec![expert.clone()])
        };
        let [scale, zero] = [scales, &zeros].map(|all| own(all, std::slice::from_ref(&block)).cast(wide));
        let (place, total) = (block * &each + byte, Expr::acc(0, wide));
        let update = (0..codes.per_byte()).fold(total.clone(), |total, n| {
            let code = codes.field(own(&codes.bytes, std::slice::from_ref(&place)), n.into()).cast(wide);
            let value = graph.read(x, vec![row.clone(), &place * codes.per_byte() + n]);
            total + value * ((code - zero.clone()) * scale.clone())
        });
        let result = self.bias.iter().fold(total, |total, bias| total + own(bias, &[]).cast(wide)).cast(x.ty);
        let (shape, init) = ([&choices.shape[..], &bytes[1..2]].concat(), Expr::number(wide, 0.0));
        graph.evaluate(&shape, vec![blocks.clone(), each], vec![Accumulator { init, update }], result)
    }
}

/// `gate * sigmoid(alpha * gate) * (value + beta)`, where gates and values alternate along the rows of `x`. Gates are
/// kept below the limit, and values within it.
pub fn interleaved_swiglu(graph: &mut Graph, x: &Tensor, [alpha, beta, limit]: [f32; 3]) -> Result<Tensor> {
    graph.require_equal(&(&x.shape[1] % 2), &Index::ZERO, "a gate has no value")?;
    let [gate, value] = [0, 1].map(|n| graph.read(x, vec![Index::axis(0), Index::axis(1) * 2 + n]));
    let (top, bottom) = (number(&gate, limit), number(&gate, -limit));
    let (gate, value) = (min(gate, &top), min(max(value, bottom), &top));
    let open = gate.clone() / (number(&top, 1) + apply(Op::Exp, gate * number(&top, -alpha)));
    graph.compute(&[x.shape[0].clone(), &x.shape[1] / 2], (open * (value + number(&top, beta))).cast(x.ty))
}
