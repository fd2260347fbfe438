//! Recurrent cells with 8-bit operands and 16-bit states. They are in fixed point whatever the numerics.

use coco::{Error, Expr, Op, Result, Type};

use super::convert::{centre, fixed_point};
use super::fixed_point::{
    Multiplier, halves_up, literal, mul_high, multiplied, plus, rounding_shr, saturating_shl, shl,
};
use super::functions::power_of_two;
use super::transcendental::{inverse_root, logistic, tanh};
use super::{Grid, Quantised};
use crate::elementwise::{self, cast, combine};
use crate::graph::expr::{choose, less, min};
use crate::graph::{Graph, Tensor, fixed};
use crate::recurrent::{self, gates};
use crate::reduction::{Reduction, reduce};
use crate::slicing;

const SHORT: Grid = Grid { ty: Type::I16, scale: 1.0, zero: 0, limits: (i16::MIN as i64, i16::MAX as i64) };

/// The `I32` products of rows with weights, plus a bias.
fn sums(graph: &mut Graph, (x, zero): (&Tensor, i64), weights: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let (x, weights) = (centre(graph, x, zero, Type::I32)?, centre(graph, weights, 0, Type::I32)?);
    recurrent::project(graph, &x, &weights, bias)
}

fn scaled(graph: &mut Graph, sums: &Tensor, factor: f64, grid: Grid) -> Result<Tensor> {
    graph.compute(&sums.shape, grid.store(Multiplier::of(factor).apply(graph.load_each(sums))))
}

/// Applies `value` to the operands as `I32`.
fn wide<const N: usize>(
    graph: &mut Graph,
    operands: [&Tensor; N],
    value: impl FnOnce([Expr; N]) -> Expr,
) -> Result<Tensor> {
    combine(graph, &operands, |own| value(std::array::from_fn(|n| own[n].clone().cast(Type::I32))))
}

/// How many rows a matrix of weights has, for a list with a scale for each.
pub fn height(weights: &Tensor) -> Result<usize> {
    const LIMIT: i64 = 1 << 18;
    match fixed(&weights.shape[weights.axis(0)?], "the number of units")? {
        rows @ ..=LIMIT => Ok(rows as usize),
        rows => Err(Error::unsupported(format!("a matrix has {rows} rows; the limit is {LIMIT}"))),
    }
}

fn expect_short(tensor: &Tensor) -> Result<()> {
    ensure!(tensor.ty == Type::I16, "its memory has {} elements", tensor.ty);
    Ok(())
}

/// One gate of an [`Lstm`].
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    /// For the input, and for the last output.
    pub weights: [Quantised<'a>; 2],
    pub bias: &'a Tensor,
    pub peephole: Option<Quantised<'a>>,
    /// The weights that follow a normalisation of its sum, and the scale of that sum.
    pub normalised: Option<(Quantised<'a>, f32)>,
}

/// Long short-term memory. Its states are the output and the memory. Its factors are worked out in `f32`.
pub struct Lstm<'a> {
    /// The input gate, unless it is 1 less the next, then the forget gate, the candidate and the output gate.
    pub gates: Vec<Gate<'a>>,
    pub output: Grid,
    pub memory: Grid,
    /// The grid of the output before any projection.
    pub hidden: Grid,
    pub projection: Option<(Quantised<'a>, Option<&'a Tensor>)>,
    /// The greatest stored magnitudes of the memory and of a projected output, or zero for none.
    pub limits: [i64; 2],
}

impl Gate<'_> {
    /// The step of its sum: `Q3`, unless that is normalised first.
    fn scale(&self) -> f32 {
        self.normalised.map_or(1.0 / 4096.0, |(_, scale)| scale)
    }

    /// Its argument as an `I16` in `Q3`, from its parts for the input and for the last output.
    fn argument(&self, graph: &mut Graph, parts: [&Tensor; 2], memory: Quantised) -> Result<Tensor> {
        let mut sum = wide(graph, parts, |[input, state]| SHORT.store(input + state))?;
        if let Some(weights) = self.peephole {
            let multiplier = Multiplier::of((memory.grid.scale * weights.grid.scale / self.scale()).into());
            sum = wide(graph, [&sum, memory.tensor, weights.tensor], |[sum, memory, weight]| {
                SHORT.store(sum + multiplier.apply(memory * weight))
            })?;
        }
        self.normalised.map_or(Ok(sum.clone()), |(weights, _)| normalise(graph, &sum, weights, self.bias))
    }
}

/// Layer normalisation, with 10 more bits on the way.
fn normalise(graph: &mut Graph, x: &Tensor, weights: Quantised, bias: &Tensor) -> Result<Tensor> {
    let (long, axis) = (cast(graph, x, Type::I64)?, x.axis(-1)?);
    let count = fixed(&x.shape[axis], "the number of units")?.max(1);
    let sums = reduce(graph, &long, Reduction::Fold(Op::Add), &[axis], true)?;
    let squares = reduce(graph, &long, Reduction::SumOfSquares, &[axis], true)?;
    let mean = shl(graph.load_each(&sums), 10) / Expr::constant(count);
    let spread = graph.load_each(&squares) * Expr::constant((1 << 20) / count) - mean.clone() * mean.clone();
    let variance = (spread / Expr::constant(1 << 20)).cast(Type::I32);
    let least = literal(&variance, ((10000.0 * weights.grid.scale) as i32).max(1));
    let (fraction, exponent) = inverse_root(choose(less(&variance, literal(&least, 1)), least, variance));
    let [means, fractions, exponents] = [mean, fraction, exponent].map(|value| graph.compute(&sums.shape, value));
    let multiplier = Multiplier::of(f64::from(weights.grid.scale) * 4096.0);
    let operands = [x, &means?, &fractions?, &exponents?, weights.tensor, bias];
    wide(graph, operands, |[x, mean, fraction, exponent, weight, bias]| {
        SHORT.store(
            multiplier.apply(rounding_shr(multiplied(shl(x, 10) - mean, fraction, exponent) * weight + bias, 10)),
        )
    })
}

impl Lstm<'_> {
    /// What an operand adds to all the gates, side by side. `side` is 0 for the input and 1 for the last output.
    fn parts(&self, graph: &mut Graph, x: Quantised, side: usize, grid: Grid) -> Result<Tensor> {
        let weights: Vec<&Tensor> = self.gates.iter().map(|gate| gate.weights[side].tensor).collect();
        let biases = self.gates.iter().filter(|gate| side == 0 && gate.normalised.is_none()).map(|gate| gate.bias);
        let (stack, biases) = (slicing::concat(graph, &weights, 0)?, biases.collect::<Vec<_>>());
        let bias = (!biases.is_empty()).then(|| slicing::concat(graph, &biases, 0)).transpose()?;
        let sums = sums(graph, (x.tensor, x.grid.zero), &stack, bias.as_ref())?;
        let mut factors = Vec::new();
        for (gate, weights) in self.gates.iter().zip(weights) {
            let factor = gate.weights[side].grid.scale * x.grid.scale / gate.scale();
            factors.resize(factors.len() + height(weights)?, factor.into());
        }
        let value = fixed_point(graph, graph.load_each(&sums), sums.axis(-1)?, &factors, grid)?;
        graph.compute(&sums.shape, value)
    }

    /// The inputs of all steps, as [`Lstm::step`] takes each.
    pub fn project(&self, graph: &mut Graph, x: Quantised) -> Result<Tensor> {
        self.parts(graph, x, 0, SHORT)
    }

    pub fn step(&self, graph: &mut Graph, input: &Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let bits = power_of_two(self.memory.scale).map(|exponent| 15 + exponent).filter(|bits| (0..=6).contains(bits));
        let bits = bits.ok_or_else(|| Error::invalid("the scale of its memory is not 2^-15 to 2^-9"))?;
        expect_short(&states[1])?;
        let last = Quantised { tensor: &states[0], grid: self.output };
        let (recalled, count) = (self.parts(graph, last, 1, Grid::new(Type::I32, 1.0, 0))?, self.gates.len());
        let (inputs, recalled) = (gates(graph, input, count)?, gates(graph, &recalled, count)?);
        let open = |graph: &mut Graph, n: usize, tensor: &Tensor| {
            let grid = Grid { scale: libm::exp2f((bits - 15) as f32), ..self.memory };
            let sum = self.gates[n].argument(graph, [&inputs[n], &recalled[n]], Quantised { tensor, grid })?;
            let activate = |[sum]: [Expr; 1]| if n == count - 2 { tanh(sum, 3) } else { logistic(sum) };
            elementwise::map(graph, Op::MulHigh, [&sum], activate)
        };
        let (keep, candidate) = (open(graph, count - 3, &states[1])?, open(graph, count - 2, &states[1])?);
        let admit = match count {
            4 => open(graph, 0, &states[1])?,
            _ => wide(graph, [&keep], |[keep]| literal(&keep, i16::MAX) - keep)?,
        };
        let within =
            |grid: Grid, limit: i64| Grid { limits: if limit > 0 { (-limit, limit) } else { grid.limits }, ..grid };
        let memory = wide(graph, [&keep, &states[1], &admit, &candidate], |[keep, memory, admit, candidate]| {
            within(SHORT, self.limits[0])
                .store(rounding_shr(keep * memory, 15) + rounding_shr(admit * candidate, 15 + bits))
        })?;
        let show = open(graph, count - 1, &memory)?;
        let shown = elementwise::map(graph, Op::MulHigh, [&memory], |[memory]| tanh(memory, bits))?;
        let product = wide(graph, [&show, &shown], |[show, shown]| show * shown)?;
        let factor = f64::from(libm::exp2f(-30.0) / self.hidden.scale);
        let Some((weights, bias)) = self.projection else {
            return Ok(vec![scaled(graph, &product, factor, self.hidden)?, memory]);
        };
        // Before a projection, the zero point counts with the other sign.
        let hidden = scaled(graph, &product, factor, Grid { zero: -self.hidden.zero, ..self.hidden })?;
        let sums = sums(graph, (&hidden, -self.hidden.zero), weights.tensor, bias)?;
        let factor = f64::from(weights.grid.scale * self.hidden.scale / self.output.scale);
        Ok(vec![scaled(graph, &sums, factor, within(self.output, self.limits[1]))?, memory])
    }
}

/// One step of the oldest form of LSTM, whose operand and output span `U8` from -1 to 1 and whose memory is a `Q4`.
/// Its gates are input, candidate, forget and output. Gives the output, the memory and the gates' arguments.
pub fn basic_lstm(
    graph: &mut Graph,
    x: &Tensor,
    weights: Quantised,
    bias: Quantised,
    memory: &Tensor,
) -> Result<[Tensor; 3]> {
    expect_short(memory)?;
    let (x, centred) =
        (centre(graph, x, 128, Type::I32)?, centre(graph, weights.tensor, weights.grid.zero, Type::I32)?);
    let sums = recurrent::project(graph, &x, &centred, Some(bias.tensor))?;
    // In this form alone, the halves of a sum go up.
    let (multiplier, sum) = (Multiplier::of((4096.0 * bias.grid.scale).into()), graph.load_each(&sums));
    let steps = match multiplier.exponent {
        0.. => multiplier.apply(sum),
        exponent => halves_up(mul_high(sum.clone(), literal(&sum, multiplier.fraction)), literal(&sum, -1 - exponent)),
    };
    let arguments = graph.compute(&sums.shape, SHORT.store(steps))?;
    let own = gates(graph, &arguments, 4)?;
    let memory =
        elementwise::map(graph, Op::MulHigh, [&own[0], &own[1], &own[2], memory], |[admit, new, keep, old]| {
            let terms = [rounding_shr(mul_high(logistic(admit), tanh(new, 3)), 4), mul_high(logistic(keep), old)];
            SHORT.store(Expr::apply(Op::Add, terms.map(|term| term.cast(Type::I32))))
        })?;
    let output = elementwise::map(graph, Op::MulHigh, [&own[3], &memory], |[show, memory]| {
        let steps = rounding_shr(mul_high(logistic(show), tanh(saturating_shl(memory, 1), 3)), 8);
        plus(min(&steps, literal(&steps, 127)), 128).cast(Type::U8)
    })?;
    Ok([output, memory, arguments])
}

/// As [`recurrent::svdf`], with the weights that make its features, and a bias.
pub struct Svdf<'a> {
    pub features: Quantised<'a>,
    pub taps: Quantised<'a>,
    pub bias: Option<&'a Tensor>,
    pub rank: i64,
}

impl Svdf<'_> {
    /// Gives the outputs and the new history.
    pub fn step(&self, graph: &mut Graph, x: Quantised, history: Quantised, grid: Grid) -> Result<[Tensor; 2]> {
        expect_short(history.tensor)?;
        let features = sums(graph, (x.tensor, x.grid.zero), self.features.tensor, None)?;
        let features = scaled(graph, &features, x.grid.product_ratio(self.features.grid.scale, history.grid), SHORT)?;
        let taps = cast(graph, self.taps.tensor, Type::I32)?;
        let [mut sums, kept] = recurrent::svdf(graph, &features, history.tensor, &taps, self.rank)?;
        if let Some(bias) = self.bias {
            sums = elementwise::binary(graph, Op::Add, &sums, bias)?;
        }
        Ok([scaled(graph, &sums, history.grid.product_ratio(self.taps.grid.scale, grid), grid)?, kept])
    }
}
