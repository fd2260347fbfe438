//! Fits the estimate's constants to the times that `tools/testing/gpu-check` has swept on a real GPU.

use std::collections::BTreeMap;

use coco::Type;

use super::{RATES, Rates, Shape, TileUsage};
use crate::attention::{self, Head};
use crate::contraction;
use crate::tiled::{EpilogueCost, Leaf, LoadPattern};

/// Of an H100 or H200, which the sweep must come from.
const MULTIPROCESSORS: i64 = 132;
const CYCLES_IN_A_MICROSECOND: f64 = 1980.0;

pub struct Calibration {
    /// The constants' names and fitted values, in the order of `rates.rs`.
    pub rates: Vec<(&'static str, f64)>,
    /// The [`regret`] with the present constants, and with the fitted ones.
    pub regrets: [f64; 2],
}

/// Takes the text of a `sweep.csv`, and panics at a line that the sweep did not write.
pub fn calibrate(sweep: &str) -> Calibration {
    let kernels = kernels(sweep);
    let fitted = fit(&kernels);
    let rates = Rates::NAMES.iter().copied().zip(fitted.values()).collect();
    Calibration { rates, regrets: [RATES, fitted].map(|rates| regret(&rates, &kernels)) }
}

/// One kernel in one tile.
struct Sample {
    /// Several, if they run side by side.
    parts: Vec<(Shape, TileUsage)>,
    launches: f64,
    cycles: f64,
}

impl Sample {
    fn estimate(&self, rates: &Rates) -> f64 {
        self.parts.iter().map(|(shape, usage)| rates.cycles(shape, usage, MULTIPROCESSORS)).fold(0.0, f64::max)
    }
}

fn numbers<const COUNT: usize>(text: &str) -> [i64; COUNT] {
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    numbers.collect::<Vec<_>>().try_into().expect(text)
}

fn shape(text: &str) -> Shape {
    let [ty, extents, first, second, epilogue] = text.split('_').collect::<Vec<_>>().try_into().expect(text);
    let ([batch, rows, columns, depth], [width, words, operations]) = (numbers(extents), numbers(epilogue));
    let pattern = |text: &str| {
        let ([words, loads], [is_transposed, is_guarded, is_constant]) =
            (numbers(text), ['t', 'g', 'c'].map(|mark| text.contains(mark)));
        LoadPattern { words, loads, is_k_major: !is_transposed, is_guarded, is_constant }
    };
    Shape {
        types: [Type::from_name(ty).expect(text); 2],
        batch,
        rows: [rows, columns],
        depth,
        most_depth: depth,
        is_open: false,
        patterns: [first, second].map(pattern),
        epilogue: EpilogueCost { width, words, operations },
    }
}

/// Reads a name that `-X gpu:describe` has written.
fn part(name: &str) -> (Shape, TileUsage) {
    let (tile, shape) = name.split_once("_of_").map(|(tile, text)| (tile, shape(text))).expect(name);
    let leaf = if tile.starts_with("tensor") { Leaf::Tensor } else { Leaf::Scalar };
    let (written, usage) = if tile.contains("attention") {
        let [rows, keys, warps, split, ring, depth, words, operations] = numbers(tile);
        let (head, warp_tile) =
            (Head { depth, scoring: EpilogueCost { width: 1, words, operations } }, [rows / warps, keys / split]);
        let tile =
            attention::Tile { leaf, ty: shape.types[0], head, columns: shape.rows[1], warp_tile, warps, split, ring };
        (tile.to_string(), tile.usage(&shape))
    } else {
        let [rows, columns, words, down, across, split, ring] = numbers(tile);
        let (warp_tile, warps) = ([rows / down, columns / across], [down, across]);
        let tile = contraction::Tile { leaf, warp_tile, warps, split, depth: words / split, ring };
        (tile.to_string(), tile.usage(&shape))
    };
    assert_eq!(format!("{written}_of_{shape}"), name);
    (shape, usage)
}

/// The samples of each kernel, fastest first. An `f32` product counts as two kernels: with and without tensor cores.
fn kernels(sweep: &str) -> Vec<Vec<Sample>> {
    let mut kernels: BTreeMap<_, Vec<Sample>> = BTreeMap::new();
    for line in sweep.lines().filter(|line| !line.starts_with('#')).skip(1) {
        let [network, name, launches, _, time] = line.split(',').collect::<Vec<_>>().try_into().expect(line);
        let parts: Vec<(Shape, TileUsage)> = name.split("_and_").map(part).collect();
        let key = (network, name.starts_with("tensor"), parts[0].0.to_string());
        let [launches, time] = [launches, time].map(|text| text.parse::<f64>().expect(line));
        kernels.entry(key).or_default().push(Sample { parts, launches, cycles: time * CYCLES_IN_A_MICROSECOND });
    }
    kernels.values_mut().for_each(|samples| samples.sort_by(|a, b| a.cycles.total_cmp(&b.cycles)));
    kernels.into_values().collect()
}

/// How much longer each kernel takes in the swept tile that the estimate prefers than in the fastest, as a geometric
/// mean over all launches.
fn regret(rates: &Rates, kernels: &[Vec<Sample>]) -> f64 {
    let loss = |samples: &Vec<Sample>| {
        let chosen = samples.iter().min_by(|a, b| a.estimate(rates).total_cmp(&b.estimate(rates))).unwrap();
        (chosen.cycles / samples[0].cycles).ln() * samples[0].launches
    };
    (kernels.iter().map(loss).sum::<f64>() / kernels.iter().map(|samples| samples[0].launches).sum::<f64>()).exp()
}

/// The residuals to minimise, as log ratios. The relative times of a kernel's fast tiles weigh most and absolute times
/// less. A prior keeps poorly constrained constants near their current values.
fn residuals(rates: &Rates, kernels: &[Vec<Sample>]) -> Vec<f64> {
    let mut all: Vec<f64> =
        rates.values().iter().zip(RATES.values()).map(|(new, old)| 0.1 * (new / old).ln()).collect();
    for samples in kernels {
        let errors: Vec<f64> = samples.iter().map(|sample| (sample.estimate(rates) / sample.cycles).ln()).collect();
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        let weight = |sample: &Sample| samples[0].cycles / sample.cycles * sample.launches.powf(0.25);
        all.extend(samples.iter().zip(errors).map(|(sample, error)| weight(sample) * (error - 0.7 * mean)));
    }
    all
}

/// Levenberg and Marquardt's method, on the logarithms of the constants.
fn fit(kernels: &[Vec<Sample>]) -> Rates {
    const NUDGE: f64 = 1e-4;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut rates, mut errors, mut damping) = (RATES, residuals(&RATES, kernels), 1.0);
    for _ in 0..40 {
        let slope = |n: usize| {
            let nudged = residuals(&rates.scaled(|other| if other == n { NUDGE.exp() } else { 1.0 }), kernels);
            nudged.iter().zip(&errors).map(|(new, old)| (new - old) / NUDGE).collect()
        };
        let slopes: Vec<Vec<f64>> = (0..rates.values().len()).map(slope).collect();
        let normal: Vec<Vec<f64>> = slopes.iter().map(|a| slopes.iter().map(|b| dot(a, b)).collect()).collect();
        let gradient: Vec<f64> = slopes.iter().map(|slope| dot(slope, &errors)).collect();
        let mut step = vec![0.0; slopes.len()];
        for n in (0..slopes.len()).cycle().take(1000 * slopes.len()) {
            step[n] -= (gradient[n] + dot(&normal[n], &step) + damping * step[n]) / (normal[n][n] + damping);
        }
        let moved = rates.scaled(|n| step[n].exp());
        match residuals(&moved, kernels) {
            new if dot(&new, &new) < dot(&errors, &errors) => (rates, errors, damping) = (moved, new, damping / 3.0),
            _ => damping *= 5.0,
        }
    }
    rates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_finds_the_fastest_tiles_of_a_gpu_with_other_rates() {
        let other = RATES.scaled(|n| [0.3, 3.0, 1.0][n % 3]);
        let mut sweep = String::from("network,kernel,launches,registers,microseconds\n");
        for extents in ["1x128x384x384", "1x3136x64x576", "1x49x512x4608", "1x197x3072x768"] {
            for (rows, columns) in [(16, 32), (32, 32), (32, 64), (64, 64)] {
                for (words, split, ring) in [(16, 1, 2), (16, 1, 4), (32, 2, 3), (64, 2, 2)] {
                    let tile = format!("product{rows}x{columns}x{words}_warps2x2x{split}_ring{ring}");
                    let name = format!("{tile}_of_f32_{extents}_4x0_c4x0_4x4x2");
                    let (shape, usage) = part(&name);
                    let time = other.cycles(&shape, &usage, MULTIPROCESSORS) / CYCLES_IN_A_MICROSECOND;
                    sweep += &format!("made up,{name},1,0,{time}\n");
                }
            }
        }
        let [before, after] = calibrate(&sweep).regrets;
        assert!(after < 1.005 && before > 1.01, "{before} became {after}");
    }
}
