//! Recurrent layers. Their states are variable tensors, which last from one run to the next.

use coco::{Op, Result};
use ops::recurrent::{self, Cell, Gate, Lstm};
use ops::{Graph, Tensor, activation, elementwise, shape, slicing};

use super::fused_activation::fused;
use super::hybrid_weights::{Matrix, real_weights};
use crate::node::{Many, Node, One, Row};

pub const ROWS: &[Row] = &[
    One("RNN", |g, n| {
        let options = n.options.rnn();
        rnn(g, n, Pass::forward(n.input(0)?, true), 1, (options.activation(), options.asymmetric()))
    }),
    One("UNIDIRECTIONAL_SEQUENCE_RNN", |g, n| {
        let options = n.options.sequence_rnn();
        rnn(g, n, Pass::forward(n.input(0)?, options.time_major()), 1, (options.activation(), options.asymmetric()))
    }),
    Many("BIDIRECTIONAL_SEQUENCE_RNN", |g, n| {
        let options = n.options.bidirectional_rnn();
        let [forward, mut backward] = Pass::both(n, options.time_major(), 9, 1)?;
        // Where the batch comes first, LiteRT gives both directions the first sequence.
        if !options.time_major() {
            backward.x = forward.x;
        }
        let settings = (options.activation(), options.asymmetric());
        let results = [rnn(g, n, forward, 1, settings)?, rnn(g, n, backward, 5, settings)?];
        merged(g, results, options.merge_outputs())
    }),
    Many("LSTM", |g, n| {
        let options = n.options.lstm();
        if options.kernel_type() != 0 {
            return basic_lstm(g, n);
        }
        let settings = ((options.activation(), options.asymmetric()), [options.cell_clip(), options.proj_clip()]);
        Ok(vec![lstm(g, n, Pass::forward(n.input(0)?, true), Operands::SINGLE, settings)?])
    }),
    One("UNIDIRECTIONAL_SEQUENCE_LSTM", |g, n| {
        let options = n.options.sequence_lstm();
        let settings = ((options.activation(), options.asymmetric()), [options.cell_clip(), options.proj_clip()]);
        lstm(g, n, Pass::forward(n.input(0)?, options.time_major()), Operands::SINGLE, settings)
    }),
    Many("BIDIRECTIONAL_SEQUENCE_LSTM", |g, n| {
        let options = n.options.bidirectional_lstm();
        let settings = ((options.activation(), options.asymmetric()), [options.cell_clip(), options.proj_clip()]);
        let [forward, backward] = Pass::both(n, options.time_major(), 39, 4)?;
        let results =
            [lstm(g, n, forward, Operands::FORWARD, settings)?, lstm(g, n, backward, Operands::BACKWARD, settings)?];
        merged(g, results, options.merge_outputs())
    }),
    One("SVDF", svdf),
];

/// One direction of a layer.
pub struct Pass<'a> {
    /// A sequence, or with two axes a single step.
    x: &'a Tensor,
    time_major: bool,
    reverse: bool,
    /// A second sequence, and the numbers of its weights for each gate.
    auxiliary: Option<(&'a Tensor, Vec<usize>)>,
}

impl<'a> Pass<'a> {
    pub fn forward(x: &'a Tensor, time_major: bool) -> Self {
        Pass { x, time_major, reverse: false, auxiliary: None }
    }

    /// Input `second` is the auxiliary sequence, and `gates` weights for each direction follow it. Without those, it
    /// is the backward direction's only sequence.
    fn both(node: &'a Node, time_major: bool, second: usize, gates: usize) -> Result<[Self; 2]> {
        let first = node.input(0)?;
        Ok([false, true].map(|reverse| {
            let weights = present(node, second + 1 + gates * usize::from(reverse), gates);
            let (x, auxiliary) = match node.optional(second) {
                Some(x) if !weights.is_empty() => (first, Some((x, weights))),
                Some(x) if reverse => (x, None),
                _ => (first, None),
            };
            Pass { x, time_major, reverse, auxiliary }
        }))
    }

    /// What the sequences add to the gates, by the weights with these numbers.
    fn project(
        &self,
        graph: &mut Graph,
        node: &Node,
        (weights, bias): (&[usize], Option<&Tensor>),
        asymmetric: bool,
    ) -> Result<Tensor> {
        let inputs = Matrix::stack(graph, node, weights, asymmetric)?.apply(graph, self.x, bias)?;
        let Some((x, weights)) = &self.auxiliary else { return Ok(inputs) };
        Matrix::stack(graph, node, weights, asymmetric)?.apply(graph, x, Some(&inputs))
    }

    /// Runs the steps from the states in the inputs with these numbers, and leaves the last states there.
    pub fn run(&self, graph: &mut Graph, node: &Node, step: Cell, inputs: Tensor, states: &[usize]) -> Result<Tensor> {
        let (single, order) = (inputs.rank() == 2, if self.time_major { [0, 1, 2] } else { [1, 0, 2] });
        let inputs =
            if single { shape::unsqueeze(graph, &inputs, &[0])? } else { shape::transpose(graph, &inputs, &order)? };
        let start =
            states.iter().map(|&n| shape::reshape(graph, node.input(n)?, &[inputs.shape[1].clone(), (-1).into()]));
        let start = start.collect::<Result<_>>()?;
        let (outputs, last) = recurrent::run(graph, step, &inputs, start, self.reverse, None)?;
        for (&n, state) in states.iter().zip(last) {
            node.update(n, shape::reshape(graph, &state, &node.input(n)?.shape)?);
        }
        if single { shape::squeeze(graph, &outputs, Some(&[0])) } else { shape::transpose(graph, &outputs, &order) }
    }
}

/// Those of `count` inputs from `first` on that are not left out.
fn present(node: &Node, first: usize, count: usize) -> Vec<usize> {
    (first..first + count).filter(|&n| given(node, n).is_some()).collect()
}

/// Old files leave an input out by making it empty.
pub fn given<'a>(node: &'a Node, n: usize) -> Option<&'a Tensor> {
    node.optional(n).filter(|tensor| !tensor.elements().is(0))
}

fn merged(graph: &mut Graph, results: [Tensor; 2], merge: bool) -> Result<Vec<Tensor>> {
    Ok(if merge { vec![slicing::concat(graph, &results.each_ref(), -1)?] } else { results.into() })
}

/// Recurrent layers have two activations more than other operators.
fn activate(graph: &mut Graph, x: &Tensor, code: i8) -> Result<Tensor> {
    match code {
        4 => elementwise::unary(graph, Op::Tanh, x),
        _ => fused(graph, x.clone(), code),
    }
}

/// The code of a layer's activation, and whether what meets integer weights is quantised with a zero point.
type Settings = (i8, bool);

/// The input weights, recurrent weights, bias and state are the inputs from `first` on.
fn rnn(graph: &mut Graph, node: &Node, pass: Pass, first: usize, (code, asymmetric): Settings) -> Result<Tensor> {
    let inputs = pass.project(graph, node, (&[first], given(node, first + 2)), asymmetric)?;
    let weights = Matrix::stack(graph, node, &[first + 1], asymmetric)?;
    let step = |graph: &mut Graph, input: &Tensor, states: &[Tensor]| {
        let sums = weights.apply(graph, &states[0], Some(input))?;
        Ok(vec![activate(graph, &sums, code)?])
    };
    pass.run(graph, node, &step, inputs, &[first + 3])
}

/// Where an LSTM's operands are among the inputs. Each group has its gates in the order input, forget, candidate and
/// output.
struct Operands {
    /// 4 input weights, 4 recurrent weights, 3 peepholes, 4 biases, and the projection's weights and bias.
    weights: usize,
    /// The output and the memory.
    states: usize,
    /// The 4 scales of layer normalisation.
    scales: Option<usize>,
}

impl Operands {
    const SINGLE: Operands = Operands { weights: 1, states: 18, scales: Some(20) };
    const FORWARD: Operands = Operands { weights: 1, states: 35, scales: None };
    const BACKWARD: Operands = Operands { weights: 18, states: 37, scales: None };
}

fn lstm(
    graph: &mut Graph,
    node: &Node,
    pass: Pass,
    at: Operands,
    ((code, asymmetric), clips): (Settings, [f32; 2]),
) -> Result<Tensor> {
    let first = at.weights;
    let coupled = usize::from(given(node, first).is_none());
    let group = |offset: usize| (first + offset + coupled..first + offset + 4).collect::<Vec<_>>();
    let peepholes = (first + 8..first + 11).map(|n| given(node, n).map(|_| real_weights(graph, node, n)).transpose());
    let peepholes = peepholes.collect::<Result<Vec<_>>>()?;
    let scale = |gate: usize| given(node, at.scales? + gate);
    let gate = |n: usize, peephole: Option<usize>| Gate {
        piece: n - coupled,
        peephole: peephole.and_then(|peephole| peepholes[peephole].as_ref()),
        normalised: scale(n).map(|scale| (scale, given(node, first + 11 + n))),
    };
    let biases = || group(11).into_iter().map(|n| node.input(n)).collect::<Result<Vec<_>>>();
    let bias = scale(1).is_none().then(|| slicing::concat(graph, &biases()?, 0)).transpose()?;
    let projection =
        given(node, first + 15).map(|_| Matrix::stack(graph, node, &[first + 15], asymmetric)).transpose()?;
    let projection =
        projection.map(|weights| move |graph: &mut Graph, x: &Tensor| weights.apply(graph, x, given(node, first + 16)));
    let own = |graph: &mut Graph, x: &Tensor| activate(graph, x, code);
    let cell = Lstm {
        pieces: 4 - coupled,
        input: (coupled == 0).then(|| gate(0, Some(0))),
        forget: Some(gate(1, Some(1))),
        candidate: gate(2, None),
        output: gate(3, Some(2)),
        activations: [&activation::sigmoid, &own, &own],
        projection: projection.as_ref().map(|layer| layer as _),
        limits: clips.map(|clip| if clip > 0.0 { clip.into() } else { f64::INFINITY }),
    };
    let inputs = pass.project(graph, node, (&group(0), bias.as_ref()), asymmetric)?;
    let recalled = Matrix::stack(graph, node, &group(4), asymmetric)?;
    let step = |graph: &mut Graph, input: &Tensor, states: &[Tensor]| {
        if recalled.is_float() {
            return cell.step(graph, input, &recalled.weights, states);
        }
        let sums = recalled.apply(graph, &states[0], Some(input))?;
        cell.advance(graph, &sums, &states[1])
    };
    pass.run(graph, node, &step, inputs, &[at.states, at.states + 1])
}

/// The oldest form has one matrix for the input and the last output, and gives its working values too.
fn basic_lstm(graph: &mut Graph, node: &Node) -> Result<Vec<Tensor>> {
    let joined = slicing::concat(graph, &[node.input(0)?, node.input(1)?], -1)?;
    let sums = recurrent::project(graph, &joined, node.input(2)?, Some(node.input(3)?))?;
    let tanh = |graph: &mut Graph, x: &Tensor| elementwise::unary(graph, Op::Tanh, x);
    let gate = |piece| Gate { piece, ..Gate::default() };
    let cell = Lstm {
        pieces: 4,
        input: Some(gate(0)),
        candidate: gate(1),
        forget: Some(gate(2)),
        output: gate(3),
        activations: [&activation::sigmoid, &tanh, &tanh],
        projection: None,
        limits: [f64::INFINITY; 2],
    };
    let states = cell.advance(graph, &sums, node.input(4)?)?;
    keep_states(node, [&states[0], &states[1]])?;
    Ok([states, vec![joined, sums]].concat())
}

/// The states of the oldest form may also be ports, which the caller feeds back.
pub fn keep_states(node: &Node, states: [&Tensor; 2]) -> Result<()> {
    for (n, state) in [1, 4].into_iter().zip(states) {
        if node.operand(n)?.is_variable() {
            node.update(n, state.clone());
        }
    }
    Ok(())
}

fn svdf(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let options = node.options.svdf();
    let features = Matrix::stack(graph, node, &[1], options.asymmetric())?.apply(graph, node.input(0)?, None)?;
    let taps = real_weights(graph, node, 2)?;
    let [mut sums, history] = recurrent::svdf(graph, &features, node.input(4)?, &taps, options.rank().into())?;
    node.update(4, history);
    if let Some(bias) = given(node, 3) {
        sums = elementwise::binary(graph, Op::Add, &sums, bias)?;
    }
    activate(graph, &sums, options.activation())
}
