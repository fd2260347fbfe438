//! Recurrent layers. Each direction has its own slice of the weights and its own activations.

use coco::{Error, Index, Op, Result, Scalar};
use ops::recurrent::{self, Activation, Gate, Gru, Lstm};
use ops::{Graph, Tensor, activation, elementwise, ensure, shape, slicing};

use super::removed::scaled_tanh;
use crate::file::decode::required;
use crate::node::{Many, Node, Row};

pub const ROWS: &[Row] = &[
    Many("RNN", |g, n| layer(g, n, Kind::Plain, None)),
    Many("GRU", |g, n| layer(g, n, Kind::Gru, None)),
    Many("LSTM", |g, n| layer(g, n, Kind::Lstm, None)),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    Gru,
    Lstm,
}

type Apply = fn(&mut Graph, &Tensor, f32, f32) -> Result<Tensor>;

/// Each activation, with the defaults of the alpha and the beta that it takes.
const ACTIVATIONS: &[(&str, &[f32], Apply)] = &[
    ("Relu", &[], |g, x, _, _| activation::relu(g, x)),
    ("Tanh", &[], |g, x, _, _| elementwise::unary(g, Op::Tanh, x)),
    ("Sigmoid", &[], |g, x, _, _| activation::sigmoid(g, x)),
    ("Affine", &[1.0, 0.0], elementwise::affine),
    ("LeakyRelu", &[0.01], |g, x, alpha, _| activation::leaky_relu(g, x, alpha)),
    ("ThresholdedRelu", &[1.0], |g, x, alpha, _| {
        let (alpha, zero) = (g.scalar(x.ty, alpha.into())?, g.scalar(x.ty, 0.0)?);
        let low = elementwise::binary(g, Op::Le, x, &alpha)?;
        elementwise::select(g, &low, &zero, x)
    }),
    ("ScaledTanh", &[1.0, 1.0], |g, x, alpha, beta| scaled_tanh(g, x, [alpha, beta])),
    ("HardSigmoid", &[0.2, 0.5], activation::hard_sigmoid),
    ("Elu", &[1.0], |g, x, alpha, _| activation::elu(g, x, alpha, 1.0)),
    ("Softsign", &[], |g, x, _, _| activation::softsign(g, x)),
    ("Softplus", &[], |g, x, _, _| activation::softplus(g, x)),
];

/// The activations of all directions. Each takes as many of the listed alphas and betas as it has use for.
fn activations(node: &Node, defaults: &[&str], directions: usize) -> Result<Vec<(Apply, [f32; 2])>> {
    let names = node
        .strings("activations")?
        .unwrap_or_else(|| defaults.repeat(directions).into_iter().map(String::from).collect());
    ensure!(names.len() >= defaults.len() * directions, "it lists too few activations");
    let mut lists =
        [node.floats("activation_alpha")?, node.floats("activation_beta")?].map(|list| list.unwrap_or_default().iter());
    let find = |name: &String| {
        let found = ACTIVATIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
        let (_, defaults, apply) =
            found.ok_or_else(|| Error::unsupported(format!("the activation `{name}` is not supported")))?;
        Ok((*apply, [0, 1].map(|n| defaults.get(n).map_or(0.0, |default| *lists[n].next().unwrap_or(default)))))
    };
    names.iter().map(find).collect()
}

/// Multiplies a tensor by the weights of an input's number and a direction, and adds another.
type WeightProduct<'a> = &'a dyn Fn(&mut Graph, [usize; 2], &Tensor, Option<&Tensor>) -> Result<Tensor>;

/// With `multiply`, an LSTM leaves its products with the weights to that.
pub fn layer(graph: &mut Graph, node: &Node, kind: Kind, multiply: Option<WeightProduct>) -> Result<Vec<Tensor>> {
    let reversed: &[bool] = node
        .choice("direction", &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])])?;
    let (pieces, defaults): (i64, &[&str]) = match kind {
        Kind::Plain => (1, &["Tanh"]),
        Kind::Gru => (3, &["Sigmoid", "Tanh"]),
        Kind::Lstm => (4, &["Sigmoid", "Tanh", "Tanh"]),
    };
    let (activations, batch_first) = (activations(node, defaults, reversed.len())?, node.flag("layout")?);
    let (ty, order) = (node.input(0)?.ty, if batch_first { [1, 0, 2] } else { [0, 1, 2] });
    let x = shape::transpose(graph, node.input(0)?.expect_rank(3, "X")?, &order)?;
    let x = elementwise::cast(graph, &x, ty.computed())?;
    let units = &node.input(2)?.expect_rank(3, "R")?.shape[2];
    ensure!(
        node.stated_int("hidden_size")?.is_none_or(|size| units.fixed().is_none_or(|units| units == size)),
        "`hidden_size` does not suit R"
    );
    let (width, state) = (units * pieces, [x.shape[1].clone(), units.clone()]);
    let clip = node.float("clip", f32::INFINITY)?.into();

    let mut results = Vec::new();
    for (direction, &reverse) in reversed.iter().enumerate() {
        // This direction's part of an input, which must have the shape.
        let mut own = |n: usize, axis: usize, shape: &[Index]| {
            let Some(all) = node.optional(n) else { return Ok(None) };
            let all = elementwise::cast(graph, all.expect_rank(shape.len() + 1, &format!("input {n}"))?, x.ty)?;
            let own = slicing::split(graph, &all, axis, &vec![Index::ONE; reversed.len()])?.remove(direction);
            let own = shape::squeeze(graph, &own, Some(&[axis as i64]))?;
            graph.require_extents(&own.shape, shape, &format!("input {n} has the wrong shape"))?;
            Ok::<_, Error>(Some(own))
        };
        let entering = required(own(1, 0, &[width.clone(), x.shape[2].clone()])?, "W")?;
        let weights = &required(own(2, 0, &[width.clone(), units.clone()])?, "R")?;
        let (biases, peepholes) = (own(3, 0, &[&width * 2])?, own(7, 0, &[units * 3])?);
        let start = (5..6 + usize::from(kind == Kind::Lstm))
            .map(|n| own(n, batch_first.into(), &state))
            .collect::<Result<Vec<_>>>()?;
        let zeros = graph.filled(&state, Scalar::zero(x.ty))?;
        let start = start.into_iter().map(|given| given.unwrap_or(zeros.clone())).collect();

        let reset_last = node.flag("linear_before_reset")?;
        let (early, late) = match biases.map(|both| recurrent::gates(graph, &both, 2)).transpose()? {
            Some(halves) if reset_last => (Some(halves[0].clone()), Some(halves[1].clone())),
            Some(halves) => (Some(elementwise::binary(graph, Op::Add, &halves[0], &halves[1])?), None),
            None => (None, None),
        };
        let peepholes = peepholes.map(|all| recurrent::gates(graph, &all, 3)).transpose()?.unwrap_or_default();
        let gate = |piece: usize| Gate { piece, peephole: peepholes.get(piece), normalised: None };
        // The memory is not clipped on its way to the output.
        let functions = [(0, clip), (1, clip), (2, f64::INFINITY)].map(|(n, limit)| {
            let (apply, [alpha, beta]) = activations[direction * defaults.len() + n % defaults.len()];
            move |graph: &mut Graph, x: &Tensor| {
                activation::clamp(graph, x, -limit, limit).and_then(|x| apply(graph, &x, alpha, beta))
            }
        });
        let activations = functions.each_ref().map(|function| function as Activation);
        let lstm = Lstm {
            pieces: 4,
            input: Some(gate(0)),
            output: gate(1),
            forget: (!node.flag("input_forget")?).then(|| gate(2)),
            candidate: gate(3),
            activations,
            projection: None,
            limits: [f64::INFINITY; 2],
        };
        let gru = Gru { bias: late.as_ref(), reset_last, gate: activations[0], candidate: activations[1] };
        let cell = |graph: &mut Graph, input: &Tensor, states: &[Tensor]| match (kind, multiply) {
            (Kind::Plain, _) => {
                let sum = recurrent::project(graph, &states[0], weights, Some(input))?;
                Ok(vec![activations[0](graph, &sum)?])
            }
            (Kind::Gru, _) => gru.step(graph, input, weights, states),
            (Kind::Lstm, None) => lstm.step(graph, input, weights, states),
            (Kind::Lstm, Some(multiply)) => {
                let sums = multiply(graph, [2, direction], &states[0], Some(input))?;
                lstm.advance(graph, &sums, &states[1])
            }
        };
        let inputs = match multiply {
            Some(multiply) => multiply(graph, [1, direction], &x, early.as_ref())?,
            None => recurrent::project(graph, &x, &entering, early.as_ref())?,
        };
        let (outputs, last) = recurrent::run(graph, &cell, &inputs, start, reverse, node.optional(4))?;
        results.push([vec![outputs], last].concat());
    }
    // The directions' axis goes just before the batch's, which the other layout then brings to the front.
    let join = |n: usize| {
        let parts: Vec<&Tensor> = results.iter().map(|own| &own[n]).collect();
        let mut joined = slicing::stack(graph, &parts, i64::from(n == 0))?;
        if batch_first {
            joined = shape::transpose(graph, &joined, if n == 0 { &[2, 0, 1, 3] } else { &[1, 0, 2] })?;
        }
        elementwise::cast(graph, &joined, ty)
    };
    (0..results[0].len()).map(join).collect()
}
