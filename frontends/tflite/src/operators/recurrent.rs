//! Recurrent layers. Their states are variable tensors, which last from one run to the next.

use coco::{Op, Result};
use ops::recurrent::{self, Cell, Gate, Lstm, Plain};
use ops::{Graph, Tensor, activation, elementwise, shape, slicing};

use super::Row::{self, Many, One};
use super::elementwise::fused;
use crate::node::Node;

pub const ROWS: &[Row] = &[
    One("RNN", |g, n| rnn(g, n, Pass::forward(n.input(0)?, true), 1, n.options.rnn().activation())),
    One("UNIDIRECTIONAL_SEQUENCE_RNN", |g, n| {
        let options = n.options.sequence_rnn();
        rnn(g, n, Pass::forward(n.input(0)?, options.time_major()), 1, options.activation())
    }),
    Many("BIDIRECTIONAL_SEQUENCE_RNN", |g, n| {
        let options = n.options.bidirectional_rnn();
        let [forward, mut backward] = Pass::both(n, options.time_major(), 9, 1)?;
        // Where the batch comes first, LiteRT gives both directions the first sequence.
        if !options.time_major() {
            backward.x = forward.x;
        }
        let results = [rnn(g, n, forward, 1, options.activation())?, rnn(g, n, backward, 5, options.activation())?];
        merged(g, results, options.merge_outputs())
    }),
    Many("LSTM", |g, n| {
        let options = n.options.lstm();
        if options.kernel_type() != 0 {
            return basic_lstm(g, n);
        }
        let settings = (options.activation(), [options.cell_clip(), options.proj_clip()]);
        Ok(vec![lstm(g, n, Pass::forward(n.input(0)?, true), Operands::SINGLE, settings)?])
    }),
    One("UNIDIRECTIONAL_SEQUENCE_LSTM", |g, n| {
        let options = n.options.sequence_lstm();
        let settings = (options.activation(), [options.cell_clip(), options.proj_clip()]);
        lstm(g, n, Pass::forward(n.input(0)?, options.time_major()), Operands::SINGLE, settings)
    }),
    Many("BIDIRECTIONAL_SEQUENCE_LSTM", |g, n| {
        let options = n.options.bidirectional_lstm();
        let settings = (options.activation(), [options.cell_clip(), options.proj_clip()]);
        let [forward, backward] = Pass::both(n, options.time_major(), 39, 4)?;
        let results =
            [lstm(g, n, forward, Operands::FORWARD, settings)?, lstm(g, n, backward, Operands::BACKWARD, settings)?];
        merged(g, results, options.merge_outputs())
    }),
    One("SVDF", svdf),
];

/// One direction of a layer.
struct Pass<'a> {
    /// A sequence, or with two axes a single step.
    x: &'a Tensor,
    time_major: bool,
    reverse: bool,
    /// A second sequence, and its weights for each gate.
    auxiliary: Option<(&'a Tensor, Vec<&'a Tensor>)>,
}

impl<'a> Pass<'a> {
    fn forward(x: &'a Tensor, time_major: bool) -> Self {
        Pass { x, time_major, reverse: false, auxiliary: None }
    }

    /// Input `second` is the auxiliary sequence, and `gates` weights for each direction follow it. Without those, it
    /// is the backward direction's only sequence.
    fn both(node: &'a Node, time_major: bool, second: usize, gates: usize) -> Result<[Self; 2]> {
        let first = node.input(0)?;
        Ok([false, true].map(|reverse| {
            let weights = present(node, second + 1 + gates * usize::from(reverse), gates);
            match node.optional(second) {
                Some(x) if weights.is_empty() && reverse => Pass { x, time_major, reverse, auxiliary: None },
                x => Pass {
                    x: first,
                    time_major,
                    reverse,
                    auxiliary: x.filter(|_| !weights.is_empty()).map(|x| (x, weights)),
                },
            }
        }))
    }

    /// Runs the cell from the states in the inputs with these numbers, and leaves the last states there.
    fn run(
        &self,
        graph: &mut Graph,
        node: &Node,
        cell: (&dyn Cell, &Tensor),
        (weights, bias): (&[&Tensor], Option<&Tensor>),
        states: &[usize],
    ) -> Result<Tensor> {
        let weights = slicing::concat(graph, weights, 0)?;
        let mut inputs = recurrent::project(graph, self.x, &weights, bias)?;
        if let Some((x, weights)) = &self.auxiliary {
            let weights = slicing::concat(graph, weights, 0)?;
            inputs = recurrent::project(graph, x, &weights, Some(&inputs))?;
        }
        let (single, order) = (inputs.rank() == 2, if self.time_major { [0, 1, 2] } else { [1, 0, 2] });
        let inputs =
            if single { shape::unsqueeze(graph, &inputs, &[0])? } else { shape::transpose(graph, &inputs, &order)? };
        let start =
            states.iter().map(|&n| shape::reshape(graph, node.input(n)?, &[inputs.shape[1].clone(), (-1).into()]));
        let start = start.collect::<Result<_>>()?;
        let (outputs, last) = recurrent::run(graph, cell, &inputs, start, self.reverse, None)?;
        for (&n, state) in states.iter().zip(last) {
            node.update(n, shape::reshape(graph, &state, &node.input(n)?.shape)?);
        }
        if single { shape::squeeze(graph, &outputs, Some(&[0])) } else { shape::transpose(graph, &outputs, &order) }
    }
}

/// Those of `count` inputs from `first` on that are not left out.
fn present<'a>(node: &'a Node, first: usize, count: usize) -> Vec<&'a Tensor> {
    (first..first + count).filter_map(|n| given(node, n)).collect()
}

/// Old files leave an input out by making it empty.
fn given<'a>(node: &'a Node, n: usize) -> Option<&'a Tensor> {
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

/// The input weights, recurrent weights, bias and state are the inputs from `first` on.
fn rnn(graph: &mut Graph, node: &Node, pass: Pass, first: usize, code: i8) -> Result<Tensor> {
    let cell = Plain { activation: &|graph, x| activate(graph, x, code) };
    pass.run(
        graph,
        node,
        (&cell, node.input(first + 1)?),
        (&[node.input(first)?], given(node, first + 2)),
        &[first + 3],
    )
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

fn lstm(graph: &mut Graph, node: &Node, pass: Pass, at: Operands, (code, clips): (i8, [f32; 2])) -> Result<Tensor> {
    let first = at.weights;
    let coupled = usize::from(given(node, first).is_none());
    let group = |offset: usize| {
        (first + offset + coupled..first + offset + 4).map(|n| node.input(n)).collect::<Result<Vec<_>>>()
    };
    let scale = |gate: usize| given(node, at.scales? + gate);
    let gate = |n: usize, peephole: Option<usize>| Gate {
        piece: n - coupled,
        peephole: peephole.and_then(|peephole| given(node, first + 8 + peephole)),
        normalised: scale(n).map(|scale| (scale, given(node, first + 11 + n))),
    };
    let bias = scale(1).is_none().then(|| slicing::concat(graph, &group(11)?, 0)).transpose()?;
    let own = |graph: &mut Graph, x: &Tensor| activate(graph, x, code);
    let cell = Lstm {
        pieces: 4 - coupled,
        input: (coupled == 0).then(|| gate(0, Some(0))),
        forget: Some(gate(1, Some(1))),
        candidate: gate(2, None),
        output: gate(3, Some(2)),
        activations: [&activation::sigmoid, &own, &own],
        projection: given(node, first + 15).map(|weights| (weights, given(node, first + 16))),
        limits: clips.map(|clip| if clip > 0.0 { clip.into() } else { f64::INFINITY }),
    };
    let weights = slicing::concat(graph, &group(4)?, 0)?;
    pass.run(graph, node, (&cell, &weights), (&group(0)?, bias.as_ref()), &[at.states, at.states + 1])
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
    // Its states may also be ports, which the caller feeds back.
    for (n, state) in [1, 4].into_iter().zip(&states) {
        if node.subgraph.tensor(node.options.inputs().get(n))?.is_variable() {
            node.update(n, state.clone());
        }
    }
    Ok([states, vec![joined, sums]].concat())
}

fn svdf(graph: &mut Graph, node: &Node) -> Result<Tensor> {
    let options = node.options.svdf();
    let features = recurrent::project(graph, node.input(0)?, node.input(1)?, None)?;
    let [mut sums, history] =
        recurrent::filter_bank(graph, &features, node.input(4)?, node.input(2)?, options.rank().into())?;
    node.update(4, history);
    if let Some(bias) = given(node, 3) {
        sums = elementwise::binary(graph, Op::Add, &sums, bias)?;
    }
    activate(graph, &sums, options.activation())
}
