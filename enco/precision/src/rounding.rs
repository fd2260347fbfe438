//! Rounds runs of weights to integers of one scale.

use coco::schedule::{SHORT_SUM_LIMIT, SHORT_SUMS};
use coco::{Scalar, Type};

/// The steps that [`SHORT_SUMS`] divides.
pub const RUN: usize = SHORT_SUMS.as_flattened().len();

/// The 4-bit code of zero.
pub const MIDDLE: f32 = 8.0;

/// The weight of greatest magnitude.
pub fn peak(weights: &[f32]) -> f32 {
    weights.iter().fold(0.0_f32, |peak, &it| if it.abs() > peak.abs() { it } else { peak })
}

fn in_bf16(scale: f32) -> f32 {
    Scalar::from(scale).cast(Type::Bf16).to_f64() as f32
}

/// Appends the integers, and gives their scale, which `bf16` holds.
pub fn to_block(weights: &[f32], bytes: &mut Vec<u8>) -> f32 {
    let scale = in_bf16(peak(weights).abs() / 127.0).max(f32::MIN_POSITIVE);
    bytes.extend(weights.iter().map(|weight| (weight / scale).round_ties_even() as i8 as u8));
    scale
}

/// The scale, and the integers from -127 to 127.
pub fn to_bytes(weights: &[f32]) -> (f32, Vec<i8>) {
    let scale = (peak(weights).abs() / 127.0).max(f32::MIN_POSITIVE);
    (scale, weights.iter().map(move |weight| (weight / scale).round_ties_even() as i8).collect())
}

/// As [`to_bytes`], for whole runs whose short sums must keep within their limit. Of the scales near that which they
/// all fit, it takes the one with the least squared error: a finer one cuts a few weights, and rounds the rest better.
pub fn to_short_sums(weights: &[f32]) -> (f32, Vec<i8>) {
    const SHARES: [f32; 4] = [1.0, 0.94, 0.88, 0.82];
    let sides = || SHORT_SUMS.iter().flat_map(|steps| [(steps, 1.0_f32), (steps, -1.0)]);
    let total = |run: &[f32], (steps, sign): (&[usize; 4], f32)| steps.iter().map(|&n| (sign * run[n]).max(0.0)).sum();
    let greatest = weights.chunks(RUN).flat_map(|run| sides().map(|side| total(run, side))).fold(0.0, f32::max);
    let candidate = |share: f32| {
        let scale = (share * greatest / SHORT_SUM_LIMIT as f32).max(f32::MIN_POSITIVE);
        let (mut integers, mut error) = (Vec::with_capacity(weights.len()), 0.0);
        for run in weights.as_chunks::<RUN>().0 {
            let exact = run.map(|weight| weight / scale);
            let mut whole = exact.map(|it| it.round_ties_even().clamp(-127.0, 127.0));
            for (steps, sign) in sides() {
                while total(&whole, (steps, sign)) > SHORT_SUM_LIMIT as f32 {
                    let excess = |n: &&usize| sign * (whole[**n] - exact[**n]);
                    let own = steps.iter().filter(|&&n| sign * whole[n] > 0.0);
                    whole[*own.max_by(|a, b| excess(a).total_cmp(&excess(b))).expect("some have the sign")] -= sign;
                }
            }
            error += whole.iter().zip(exact).map(|(whole, exact)| (share * (whole - exact)).powi(2)).sum::<f32>();
            integers.extend(whole.map(|it| it as i8));
        }
        (error, (scale, integers))
    };
    SHARES.map(candidate).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are shares").1
}

/// As [`to_block`], for codes that lie two to a byte. Of the scales that put the peak near the least code, it takes the one
/// with the least squared error.
pub fn to_nibbles(weights: &[f32], bytes: &mut Vec<u8>) -> f32 {
    const PLACES: [f32; 7] = [8.0, 7.0, 7.33, 7.67, 8.33, 8.67, 9.0];
    let peak = peak(weights);
    let level = |weight: f32, scale: f32| match scale {
        0.0 => 0.0,
        _ => (weight / scale).round_ties_even().clamp(-MIDDLE, MIDDLE - 1.0),
    };
    let candidate = |place: f32| {
        let scale = in_bf16(-peak / place);
        (scale, weights.iter().map(|&weight| (weight - level(weight, scale) * scale).powi(2)).sum::<f32>())
    };
    let (scale, _) = PLACES.map(candidate).into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are places");
    let code = |weight: f32| (level(weight, scale) + MIDDLE) as u8;
    bytes.extend(weights.chunks(2).map(|pair| code(pair[0]) | code(pair[1]) << 4));
    scale
}
