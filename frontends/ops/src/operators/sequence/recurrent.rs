//! Recurrent layers. Sequences are `[steps, batch, features]`, and weights `[outputs, inputs]`.
//!
//! A layer takes what its inputs add to its gates, which [`project`] computes for all steps before the loop.

use coco::index::map;
use coco::{Expr, Index, Op, Result, Scalar};

use crate::control::{self, Step, Trips};
use crate::elementwise::{self, binary, real};
use crate::graph::expr::{choose, int64, less, number};
use crate::graph::subscript::at;
use crate::graph::{Graph, Tensor};
use crate::matmul::{self, Product};
use crate::normalisation::Norm;
use crate::reduction::{self, Reduction};
use crate::{activation, shape, slicing};

pub type Activation<'a> = &'a dyn Fn(&mut Graph, &Tensor) -> Result<Tensor>;

/// One step of a layer: the next states, from the step's projected input and the present states. The first state is
/// also the output.
pub type Cell<'a> = &'a dyn Fn(&mut Graph, &Tensor, &[Tensor]) -> Result<Vec<Tensor>>;

/// `x` times the weights, plus the addend.
pub fn project(graph: &mut Graph, x: &Tensor, weights: &Tensor, addend: Option<&Tensor>) -> Result<Tensor> {
    let product = Product { transposed: [false, true], addend, ..Product::default() };
    matmul::mat_mul(graph, x, weights.expect_rank(2, "a matrix of weights")?, product)
}

/// Cuts the last axis into equal pieces.
pub fn gates(graph: &mut Graph, x: &Tensor, count: usize) -> Result<Vec<Tensor>> {
    let axis = x.axis(-1)?;
    slicing::split(graph, x, axis, &vec![&x.shape[axis] / count as i64; count])
}

/// Gives the outputs of all steps and the last states.
///
/// Past its own length, an item of the batch has outputs of zero and keeps its states; an empty item's are zero.
pub fn run(
    graph: &mut Graph,
    step: Cell,
    inputs: &Tensor,
    start: Vec<Tensor>,
    reverse: bool,
    lengths: Option<&Tensor>,
) -> Result<(Tensor, Vec<Tensor>)> {
    let (steps, batch) = (&inputs.expect_rank(3, "the sequence")?.shape[0], &inputs.shape[1]);
    for state in &start {
        graph.require_equal(&state.expect_rank(2, "a state")?.shape[0], batch, "a state has another batch size")?;
    }
    let lengths = lengths.map(|lengths| checked_lengths(graph, lengths, steps, batch)).transpose()?;
    // `new` for the items that reach this step, and otherwise `old` or zero.
    let reaching = |graph: &mut Graph, time: &Index, new: &Tensor, old: Option<&Tensor>| {
        let Some(lengths) = &lengths else { return Ok(new.clone()) };
        let old = old.map_or(Expr::constant(Scalar::zero(new.ty)), |old| graph.load(old, map::identity(2)));
        let reached = less(int64(time), at!(lengths, Index::axis(0)));
        graph.compute(&new.shape, choose(reached, graph.load(new, map::identity(2)), old))
    };
    let advance = |graph: &mut Graph, time: &Index, states: &[Tensor]| {
        let input = graph.view(inputs, &inputs.shape[1..], [vec![time.clone()], map::identity(2)].concat())?;
        let mut next = step(graph, &input, states)?;
        for (new, old) in next.iter_mut().zip(states) {
            *new = same_shape(graph, new, old)?;
        }
        let output = reaching(graph, time, &next[0], None)?;
        let kept = next.iter().zip(states).map(|(new, old)| reaching(graph, time, new, Some(old)));
        Ok::<_, coco::Error>((output, kept.collect::<Result<Vec<_>>>()?))
    };
    graph.require_order(&Index::ONE, steps, "the sequence is empty")?;
    let (outputs, last) = if steps.is(1) {
        let (output, last) = advance(graph, &Index::ZERO, &start)?;
        (shape::unsqueeze(graph, &output, &[0])?, last)
    } else {
        let time = |step: &Index| if reverse { steps - 1 - step } else { step.clone() };
        let mut last = control::repeat(graph, &Trips::at_most(steps), &start, |graph, step, states| {
            let (output, carried) = advance(graph, &time(step), &states)?;
            Ok(Step { proceed: Index::ONE, carried, stacked: vec![output] })
        })?;
        let (stacked, shape) = (last.remove(start.len()), [std::slice::from_ref(steps), &start[0].shape].concat());
        (graph.view(&stacked, &shape, vec![time(&Index::axis(0)), Index::axis(1), Index::axis(2)])?, last)
    };
    Ok((outputs, last.iter().map(|state| reaching(graph, &Index::ZERO, state, None)).collect::<Result<_>>()?))
}

fn same_shape(graph: &mut Graph, new: &Tensor, old: &Tensor) -> Result<Tensor> {
    let fault = format!("the weights turn a state of shape {:?} into {:?}", old.shape, new.shape);
    elementwise::common_type([new, old])?;
    ensure!(new.rank() == old.rank(), "{fault}");
    graph.require_extents(&new.shape, &old.shape, &fault)?;
    if new.shape == old.shape { Ok(new.clone()) } else { graph.view(new, &old.shape, map::identity(old.rank())) }
}

/// The lengths as `I64`. Looking each up among those that can be fails the run for any other.
fn checked_lengths(graph: &mut Graph, lengths: &Tensor, steps: &Index, batch: &Index) -> Result<Tensor> {
    graph.require_shape(lengths, "the lengths", &[batch], "the lengths are for another batch")?;
    let possible = graph.compute(&[steps + 1], int64(Index::axis(0)))?;
    slicing::gather(graph, &possible, 0, lengths, 0, false)
}

/// A gated recurrent unit. Its gates are update, reset and candidate, in that order.
pub struct Gru<'a> {
    /// What is added to the weighted state.
    pub bias: Option<&'a Tensor>,
    /// Whether the reset gate scales the candidate's weighted state, and not the state before it is weighted.
    pub reset_last: bool,
    pub gate: Activation<'a>,
    pub candidate: Activation<'a>,
}

impl Gru<'_> {
    /// A [`Cell`], given the state's weights.
    pub fn step(&self, graph: &mut Graph, input: &Tensor, weights: &Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let (state, inputs) = (&states[0], gates(graph, input, 3)?);
        // The first product has every gate that does not wait for the reset gate.
        let (units, early) = (&state.shape[1], 2 + usize::from(self.reset_last));
        let sizes = [units * early as i64, units * (3 - early) as i64];
        let weights = slicing::split(graph, weights.expect_rank(2, "the weights")?, 0, &sizes)?;
        let biases = self.bias.map(|bias| slicing::split(graph, bias, bias.axis(-1)?, &sizes)).transpose()?;
        let weighted = |graph: &mut Graph, state: &Tensor, n: usize| {
            project(graph, state, &weights[n], biases.as_ref().map(|biases| &biases[n]))
        };
        let first = weighted(graph, state, 0)?;
        let first = gates(graph, &first, early)?;
        let open = |graph: &mut Graph, activation: Activation, n: usize, weighted: &Tensor| {
            let sum = binary(graph, Op::Add, &inputs[n], weighted)?;
            activation(graph, &sum)
        };
        let (update, reset) = (open(graph, self.gate, 0, &first[0])?, open(graph, self.gate, 1, &first[1])?);
        let scaled = binary(graph, Op::Mul, &reset, first.get(2).unwrap_or(state))?;
        let scaled = if self.reset_last { scaled } else { weighted(graph, &scaled, 1)? };
        let candidate = open(graph, self.candidate, 2, &scaled)?;
        let blend =
            |[update, candidate, state]: [Expr; 3]| (number(&update, 1) - update.clone()) * candidate + update * state;
        Ok(vec![elementwise::map(graph, Op::Exp, [&update, &candidate, state], blend)?])
    }
}

/// One gate of an [`Lstm`].
#[derive(Clone, Copy, Default)]
pub struct Gate<'a> {
    /// Which piece of the weights is its own.
    pub piece: usize,
    /// Weights for the memory, one for each unit.
    pub peephole: Option<&'a Tensor>,
    /// The scale and the bias that follow a normalisation of its sum.
    pub normalised: Option<(&'a Tensor, Option<&'a Tensor>)>,
}

/// Long short-term memory. Its states are the output and the memory. A list of weights stands for the diagonals of
/// the gates' matrices.
pub struct Lstm<'a> {
    pub pieces: usize,
    /// One of the input and forget gates may be absent, and is then 1 less the other.
    pub input: Option<Gate<'a>>,
    pub forget: Option<Gate<'a>>,
    pub candidate: Gate<'a>,
    pub output: Gate<'a>,
    /// For the gates, the candidate, and the memory on its way to the output.
    pub activations: [Activation<'a>; 3],
    /// A dense layer for the output.
    pub projection: Option<Activation<'a>>,
    /// The greatest magnitudes of the memory and of a projected output.
    pub limits: [f64; 2],
}

impl Lstm<'_> {
    /// A [`Cell`], given the output's weights.
    pub fn step(&self, graph: &mut Graph, input: &Tensor, weights: &Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let sums = if weights.rank() == 1 {
            let repeated = slicing::tile(graph, &states[0], &[Index::ONE, (self.pieces as i64).into()])?;
            multiply_add(graph, &repeated, weights, input)?
        } else {
            project(graph, &states[0], weights, Some(input))?
        };
        self.advance(graph, &sums, &states[1])
    }
    /// The next states, from the gates' sums and the present memory.
    pub fn advance(&self, graph: &mut Graph, sums: &Tensor, memory: &Tensor) -> Result<Vec<Tensor>> {
        let ([gate, candidate, exit], sums) = (self.activations, gates(graph, sums, self.pieces)?);
        let open = |graph: &mut Graph, gate: Gate, activation: Activation, memory: &Tensor| {
            let mut sum = sums[gate.piece].clone();
            if let Some(weights) = gate.peephole {
                sum = multiply_add(graph, memory, weights, &sum)?;
            }
            if let Some((scale, bias)) = gate.normalised {
                [sum, _, _] = Norm { scale, bias, epsilon: 1e-8 }.layer(graph, &sum, 1)?;
            }
            activation(graph, &sum)
        };
        let [admit, keep] = [self.input, self.forget].map(|own| own.map(|own| open(graph, own, gate, memory)));
        let mut rest = |other: &Tensor| real(graph, other, |other| number(&other, 1) - other);
        let (admit, keep) = match (admit.transpose()?, keep.transpose()?) {
            (Some(admit), Some(keep)) => (admit, keep),
            (Some(admit), None) => (admit.clone(), rest(&admit)?),
            (None, Some(keep)) => (rest(&keep)?, keep),
            (None, None) => return Err(coco::Error::invalid("it has neither an input gate nor a forget gate")),
        };
        let candidate = open(graph, self.candidate, candidate, memory)?;
        let memory =
            elementwise::map(graph, Op::Exp, [&keep, memory, &admit, &candidate], |[a, b, c, d]| a * b + c * d)?;
        let memory = activation::clamp(graph, &memory, -self.limits[0], self.limits[0])?;
        let (show, shown) = (open(graph, self.output, gate, &memory)?, exit(graph, &memory)?);
        let mut output = binary(graph, Op::Mul, &show, &shown)?;
        if let Some(projection) = self.projection {
            output = projection(graph, &output)?;
            output = activation::clamp(graph, &output, -self.limits[1], self.limits[1])?;
        }
        Ok(vec![output, memory])
    }
}

fn multiply_add(graph: &mut Graph, a: &Tensor, b: &Tensor, addend: &Tensor) -> Result<Tensor> {
    elementwise::map(graph, Op::Exp, [a, b, addend], |[a, b, addend]| a * b + addend)
}

/// One step of a bank of filters over time. `history` holds each filter's latest inputs, oldest first, and gains
/// `features`. Each run of `rank` filters adds up to one output. Gives the outputs and the new history.
pub fn svdf(graph: &mut Graph, features: &Tensor, history: &Tensor, taps: &Tensor, rank: i64) -> Result<[Tensor; 2]> {
    ensure!(rank > 0, "the rank is {rank}");
    let (batch, filters) = (&features.expect_rank(2, "the input")?.shape[0], &features.shape[1]);
    let length = &taps.expect_rank(2, "the weights over time")?.shape[1];
    let old = shape::reshape(graph, history, &[batch.clone(), filters.clone(), length.clone()])?;
    let (kept, latest) =
        (slicing::split(graph, &old, 2, &[Index::ONE, length - 1])?, shape::unsqueeze(graph, features, &[2])?);
    let new = slicing::concat(graph, &[&kept[1], &latest], 2)?;
    let terms = elementwise::cast(graph, &new, taps.ty)?;
    let terms = binary(graph, Op::Mul, &terms, taps)?;
    let terms = shape::reshape(graph, &terms, &[batch.clone(), filters / rank, length * rank])?;
    Ok([
        reduction::reduce(graph, &terms, Reduction::Fold(Op::Add), &[2], false)?,
        shape::reshape(graph, &new, &history.shape)?,
    ])
}
