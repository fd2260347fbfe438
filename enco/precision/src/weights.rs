//! Rounds a layer's weights, and has its Eval read the result.

use coco::expr::{Access, Load};
use coco::index::map;
use coco::{Accumulator, Bag, Eval, Expr, Function, Index, Role, Scalar, Type};

use crate::constants::{Constants, encode};
use crate::rounding::{self, MIDDLE};
use crate::{Goal, Layer, Steps};

/// The weights that share a scale: the first of these that divides the last axis.
const BLOCKS: [i64; 2] = [32, 16];

/// How weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    /// With a scale for each channel, or for each block where a few weights dwarf the rest.
    Int8,
    /// With a scale for each block, or else as `Int8`.
    Int4,
}

impl Format {
    pub(crate) fn bits(self) -> u32 {
        [16, 16, 8, 4][self as usize]
    }
}

pub enum Rounded {
    Floats(Type, Vec<u8>),
    /// `shifts` has what the rounding takes from each channel's mean result, if the operand is calibrated.
    Bytes {
        integers: Vec<u8>,
        scales: Vec<f32>,
        shifts: Vec<f32>,
    },
    /// Bytes or 4-bit codes, with a scale for each block.
    Blocks {
        format: Format,
        codes: Vec<u8>,
        scales: Vec<f32>,
        block: i64,
    },
}

/// `None` if the format cannot hold them. Where the layer has steps, they are the weights of its operand's integers.
pub fn round(function: &Function, layer: &Layer, goal: Goal) -> Option<Rounded> {
    let (format, steps) = (goal.format(), goal.steps(layer));
    let mut weights = layer.values(function)?;
    let most = if format == Format::F16 { 65504.0 } else { 1e38 };
    weights.iter().all(|weight| weight.abs() <= most).then_some(())?;
    let depth = layer.shape[layer.channel_axes..].iter().product::<i64>() as usize;
    let block = BLOCKS.into_iter().find(|block| layer.shape[layer.shape.len() - 1] % block == 0);
    let (mut bytes, mut scales, mut shifts) = (Vec::new(), Vec::new(), Vec::new());
    Some(match (format, block) {
        (Format::F16, _) => Rounded::Floats(Type::F16, encode(Type::F16, weights)),
        (Format::Bf16, _) => Rounded::Floats(Type::Bf16, encode(Type::Bf16, weights)),
        (_, Some(block))
            if format == Format::Int4 || steps.is_none() && has_outliers(&weights, depth, block as usize) =>
        {
            let round = if format == Format::Int4 { rounding::to_nibbles } else { rounding::to_block };
            scales.extend(weights.chunks(block as usize).map(|block| round(block, &mut bytes)));
            Rounded::Blocks { format, codes: bytes, scales, block }
        }
        _ => {
            let means = match steps {
                Some(steps) => per_step(function, layer, steps, &mut weights)?,
                None => Vec::new(),
            };
            let has_runs = layer.shape[layer.shape.len() - 1] % rounding::RUN as i64 == 0;
            let is_short = has_runs && steps.is_some() && matches!(goal, Goal::Integers { short_sums: true, .. });
            for (channel, row) in weights.chunks(depth).enumerate() {
                let (scale, integers) = if is_short { rounding::to_short_sums(row) } else { rounding::to_bytes(row) };
                bytes.extend(integers.into_iter().map(|integer| integer as u8));
                scales.push(scale);
                let errors =
                    row.iter().zip(&bytes[channel * depth..]).map(|(own, &it)| own - f32::from(it as i8) * scale);
                let means = means.get(channel * depth..).unwrap_or_default();
                shifts.push(errors.zip(means).map(|(error, mean)| error * mean).sum());
            }
            Rounded::Bytes { integers: bytes, scales, shifts }
        }
    })
}

/// Whether scales for blocks would halve the error of bytes, which is worth a multiplication for each weight.
fn has_outliers(weights: &[f32], depth: usize, block: usize) -> bool {
    let error =
        |run: usize| weights.chunks(run).map(|run| f64::from(rounding::peak(run)).powi(2)).sum::<f64>() * run as f64;
    4.0 * error(block) < error(depth)
}

/// Multiplies each weight by the step of the operand that it meets, and gives that operand's mean in steps.
fn per_step(function: &Function, layer: &Layer, steps: &Steps, weights: &mut [f32]) -> Option<Vec<f32>> {
    let eval = &function.body[layer.position].evals()[0];
    let channel = steps.channel(function, &layer.data(eval)?.access);
    let spread = |values: &[f32]| {
        let (mut table, data) = (Function::default(), encode(Type::F32, values.iter().copied()));
        let bag = table.add_bag(Bag::new(Type::F32, vec![(values.len() as i64).into()], Role::Constant(data.into())));
        let object = table.add_whole(bag);
        layer.spread(&table, &table.load(object, vec![channel.clone()]))
    };
    let means: Vec<f32> = steps.means.iter().zip(&steps.scales).map(|(mean, scale)| mean / scale).collect();
    weights.iter_mut().zip(spread(&steps.scales)?).for_each(|(weight, scale)| *weight *= scale);
    spread(&means)
}

/// With `in_integers`, the sum becomes one of `I32` whose first factor is the operand's load, cast.
/// [`crate::activations`] must then replace that.
pub fn replace(
    function: &mut Function,
    constants: &mut Constants,
    eval: &mut Eval,
    layer: &Layer,
    rounded: Rounded,
    in_integers: bool,
) {
    let Layer { shape, at, channel_axes, .. } = layer;
    let lookups = layer.weights.as_load().map_or(Vec::new(), |load| load.lookups.clone());
    let mut load = |ty: Type, shape: &[i64], data: Vec<u8>, indices: &[Index]| {
        let access = Access { object: constants.add(function, ty, shape, data), indices: indices.to_vec() };
        Expr::from(Load { access, guards: Vec::new(), fill: Scalar::zero(ty), lookups: lookups.clone() })
    };
    let (last, mut split) = (shape.len() - 1, None);
    let weights = match rounded {
        Rounded::Floats(ty, data) => load(ty, shape, data, at).cast(Type::F32),
        Rounded::Blocks { format, codes, scales, block } => {
            let mut coarser = |ty: Type, data: Vec<u8>, by: i64| {
                let (mut shape, mut at) = (shape.clone(), at.clone());
                (shape[last], at[last]) = (shape[last] / by, &at[last] / by);
                load(ty, &shape, data, &at)
            };
            let level = match format {
                Format::Int4 => {
                    coarser(Type::U8, codes, 2).field(4, &at[last] % 2).cast(Type::F32) - Expr::constant(MIDDLE)
                }
                _ => coarser(Type::I8, codes, 1).cast(Type::F32),
            };
            split = Some(block).filter(|_| layer.is_product());
            level * coarser(Type::Bf16, encode(Type::Bf16, scales), block).cast(Type::F32)
        }
        Rounded::Bytes { integers, scales, shifts } => {
            let integer = load(Type::I8, shape, integers, at);
            let mut by_channel =
                |values| load(Type::F32, &shape[..*channel_axes], encode(Type::F32, values), &at[..*channel_axes]);
            let scale = by_channel(scales);
            if in_integers {
                return multiply_integers(eval, layer, integer, [scale, by_channel(shifts)]);
            }
            integer.cast(Type::F32) * scale
        }
    };
    let weights = weights.cast(layer.weights.ty());
    eval.rewrite(&mut |part| if part == layer.weights { weights.clone() } else { part });
    // A block is an axis of its own, so that its scale is loaded once.
    if let Some(block) = split {
        let (axis, outputs) = (layer.axis(last), eval.extents.len());
        let (mut old, mut reduction) = (map::identity(eval.axes().len() + 1), eval.reduction.clone());
        old[axis] = Index::axis(axis) * block + old.remove(axis + 1);
        reduction.splice(axis - outputs..=axis - outputs, [shape[last] / block, block].map(Index::from));
        *eval = eval.with_axes(eval.extents.clone(), reduction, &old, &function.ranges());
    }
}

fn multiply_integers(eval: &mut Eval, layer: &Layer, integer: Expr, [scale, shift]: [Expr; 2]) {
    let (data, acc) = (Expr::from(layer.data(eval).expect("it has an operand").clone()), Expr::acc(0, Type::I32));
    let sum = acc.clone().cast(Type::F32) * scale + (eval.accumulators[0].init.clone() + shift);
    eval.value = eval.value.rewrite(&mut |part| if part == Expr::acc(0, Type::F32) { sum.clone() } else { part });
    let update = acc + data.cast(Type::I32) * integer.cast(Type::I32);
    eval.accumulators = vec![Accumulator { init: Expr::number(Type::I32, 0.0), update }];
}
