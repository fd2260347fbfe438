//! Times each kernel of a model, and sets it against what the machine could do.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use coco::spec::{Device, Spec};
use coco::{CostAnalysis, Error, OpCounts, Result};
use mim::World;
use modelc_compiler::stages;
use modelc_runtime::{Options, Session, Tensor};
use serde::Serialize;

use crate::latency::{LEAST_RUNS, median, sorted, steady};
use crate::timeline::{self, Call, GpuTimer, Part, Recorder, Timer};
use crate::{Peaks, Rounds, Subject};
use remote::from_runtime;

/// Bounds the memory that the records of a small model's runs take.
const MOST_RUNS: usize = 3000;

/// The peak that a kernel would meet first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Arithmetic,
    Memory,
}

/// A step of the main entry. Times and amounts are for one run of the model.
#[derive(Clone, Debug, Serialize)]
pub struct Kernel {
    pub step: usize,
    pub nodes: String,
    pub schedule: String,
    pub extents: Vec<i64>,
    pub reduction: Vec<i64>,
    pub tasks: i64,
    /// Other than 1 in a loop or a branch.
    pub calls: usize,
    pub seconds: f64,
    /// The time past what the peaks allow.
    pub lost_seconds: f64,
    /// The share of the threads' time that they spent inside the kernel.
    pub busy: f64,
    pub multiply_adds: f64,
    pub bytes: f64,
    pub bound: Bound,
    pub share_of_peak: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// On a GPU the peaks are the best rates that any of these kernels reached.
    pub on_gpu: bool,
    pub peaks: Peaks,
    /// The median run of the ordinary library, which takes turns with the timed one.
    pub run_seconds: f64,
    pub kernel_seconds: f64,
    /// The one that loses the most time is first.
    pub kernels: Vec<Kernel>,
}

/// A build of the model with the ordinary library's kernels, each called through a timer.
pub struct Profiler {
    world: World,
    /// Of the main entry, those that its data defines included.
    dim_count: usize,
    library: PathBuf,
}

impl Profiler {
    /// Writes the library at `library`. `spec` is that of the variant to time, unless it is the first.
    pub fn build(
        model: &Path,
        options: &modelc_compiler::Options,
        artifact: Option<&modelc_compiler::Artifact>,
        spec: Option<&Spec>,
        library: PathBuf,
    ) -> Result<Profiler> {
        let mut module = stages::narrow(&stages::import(model, options)?, options, artifact)?;
        module.spec = spec.cloned().unwrap_or(module.spec);
        stages::optimise(&mut module, options)?;
        let dim_count = module.functions[0].dims.len();
        let world = stages::emit(module, options)?;
        llvm::link_timed(&world, &library)?;
        Ok(Profiler { world, dim_count, library })
    }

    /// `ordinary` is the same model, compiled with the same options.
    pub fn profile(&self, ordinary: &Subject, threads: usize, rounds: Rounds) -> Result<Profile> {
        let entry = &self.world.program.entries[0];
        let timed = Subject { library: &self.library, prefix: "modelc", inputs: ordinary.inputs }.load()?;
        let fault = |error: libloading::Error| Error::bug(format!("cannot reach the timer: {error}"));
        // SAFETY: this is the library that `timed` keeps loaded. The symbols are pointers of these types, and nothing
        // reads them before a session runs.
        unsafe {
            let mapping = libloading::Library::new(&self.library).map_err(fault)?;
            mapping.get::<*mut Timer>(llvm::TIMER).map_err(fault)?.write(timeline::timer);
            mapping.get::<*mut GpuTimer>(llvm::GPU_TIMER).map_err(fault)?.write(timeline::gpu_timer);
        }
        let recorder = Recorder::new(self.dim_count.min(entry.slots as usize));
        let (mut run_seconds, mut best) = (f64::INFINITY, None);
        for _ in 0..rounds.count {
            run_seconds = run_seconds.min(ordinary.round(threads, rounds.length)?.median_seconds);
            let mut session = timed.session(&Options::default().threads(threads)).map_err(from_runtime)?;
            let round = self.round(&mut session, ordinary.inputs, &recorder, rounds.length)?;
            best = best.into_iter().chain([round]).min_by(|a, b| total(&a.0).total_cmp(&total(&b.0)));
        }
        let (parts, calls) = best.ok_or_else(|| Error::usage("a profile needs at least one round"))?;

        let mut tallies = vec![Tally::default(); parts.len()];
        calls.iter().for_each(|call| tallies[call.step].add(call, &entry.steps[call.step].cost));
        let weights: f64 = tallies.iter().map(|tally| tally.amounts.weight_bytes / tally.calls.max(1) as f64).sum();
        let (on_gpu, footprint) =
            (self.world.spec.device() == Device::Cuda, tallies.iter().map(Tally::footprint).fold(weights, f64::max));
        let peaks = if on_gpu { best_reached(&tallies, &parts, footprint) } else { Peaks::measure(threads, footprint) };
        let threads = if on_gpu { 1 } else { threads };
        let kernel = |(number, (tally, part)): (usize, (Tally, &Part))| {
            let (step, (bound, least)) = (&entry.steps[number], tally.least_seconds(&peaks, weights));
            let extents =
                |nest: &Vec<_>| nest.iter().filter_map(|index| CostAnalysis::extent(index, &tally.dims)).collect();
            let [extents, reduction] = step.cost.nest.each_ref().map(extents);
            (tally.calls > 0 && part.wall > 0.0).then(|| Kernel {
                step: number,
                nodes: step.label.clone(),
                schedule: self.world.kernels[step.kernel.0 as usize].name.clone(),
                extents,
                reduction,
                tasks: tally.tasks,
                calls: tally.calls,
                seconds: part.wall,
                lost_seconds: (part.wall - least).max(0.0),
                busy: part.busy / part.wall / threads as f64,
                multiply_adds: tally.amounts.multiply_adds,
                bytes: tally.amounts.weight_bytes + tally.amounts.tensor_bytes,
                bound,
                share_of_peak: least / part.wall,
            })
        };
        let mut kernels: Vec<_> = tallies.into_iter().zip(&parts).enumerate().filter_map(kernel).collect();
        kernels.sort_by(|a, b| b.lost_seconds.total_cmp(&a.lost_seconds));
        Ok(Profile { on_gpu, peaks, run_seconds, kernel_seconds: total(&parts), kernels })
    }

    /// Each step's part in a typical run, and the calls of the last run.
    fn round(
        &self,
        session: &mut Session,
        inputs: &[Tensor],
        recorder: &Recorder,
        length: Duration,
    ) -> Result<(Vec<Part>, Vec<Call>)> {
        let steps = self.world.program.entries[0].steps.len();
        let (start, mut runs, mut calls) = (Instant::now(), Vec::new(), Vec::new());
        while runs.len() < LEAST_RUNS || start.elapsed() < length && runs.len() < MOST_RUNS {
            session.run(inputs).map_err(from_runtime)?;
            calls = recorder.take();
            runs.push(timeline::divide(&calls, steps));
        }
        Ok((typical(steady(&runs)), calls))
    }
}

fn best_reached(tallies: &[Tally], parts: &[Part], footprint: f64) -> Peaks {
    let best = |amount: fn(&OpCounts) -> f64| {
        let timed = tallies.iter().zip(parts).filter(|(_, part)| part.wall > 0.0);
        timed.map(|(tally, part)| amount(&tally.amounts) / part.wall).fold(1.0, f64::max)
    };
    let bytes_per_second = vec![(footprint as usize, best(|amounts| amounts.tensor_bytes + amounts.weight_bytes))];
    Peaks { multiply_adds_per_second: best(|amounts| amounts.multiplies.max(amounts.operations)), bytes_per_second }
}

fn total(parts: &[Part]) -> f64 {
    parts.iter().map(|part| part.wall).sum()
}

/// The mean of the fifth of the runs that lie nearest the median. Unlike each step's own median, it adds up to a run.
fn typical(runs: &[Vec<Part>]) -> Vec<Part> {
    let middle = median(&sorted(&runs.iter().map(|run| total(run)).collect::<Vec<_>>()));
    let mut nearest: Vec<_> = runs.iter().map(|run| ((total(run) - middle).abs(), run)).collect();
    nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
    nearest.truncate(runs.len().div_ceil(5));
    let mean = |step: usize, field: fn(&Part) -> f64| {
        nearest.iter().map(|(_, run)| field(&run[step])).sum::<f64>() / nearest.len() as f64
    };
    let part = |step| Part { wall: mean(step, |part| part.wall), busy: mean(step, |part| part.busy) };
    (0..runs[0].len()).map(part).collect()
}

/// What a step did in one run.
#[derive(Clone, Default)]
struct Tally {
    calls: usize,
    tasks: i64,
    amounts: OpCounts,
    /// Those of its last call.
    dims: Vec<i64>,
}

impl Tally {
    fn add(&mut self, call: &Call, cost: &CostAnalysis) {
        self.tasks = self.tasks.max(call.end_task);
        if let Some(dims) = &call.dims {
            self.calls += 1;
            self.amounts += cost.counts(dims).unwrap_or_default();
            self.dims.clone_from(dims);
        }
    }

    fn footprint(&self) -> f64 {
        self.amounts.tensor_bytes / self.calls.max(1) as f64
    }

    /// Tensors may come from the nearest cache that holds one call's, but weights only from one that holds all the
    /// model's `weights`.
    fn least_seconds(&self, peaks: &Peaks, weights: f64) -> (Bound, f64) {
        let OpCounts { multiplies, operations, weight_bytes, tensor_bytes, .. } = self.amounts;
        // Other operations may have units of their own, so the two kinds are not added.
        let arithmetic = multiplies.max(operations) / peaks.multiply_adds_per_second;
        let memory = tensor_bytes / peaks.bandwidth(self.footprint()) + weight_bytes / peaks.bandwidth(weights);
        if arithmetic >= memory { (Bound::Arithmetic, arithmetic) } else { (Bound::Memory, memory) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typical_run_ignores_disturbed_ones() {
        let run = |walls: [f64; 2]| walls.map(|wall| Part { wall, busy: wall }).to_vec();
        let runs = [[1.0, 2.0], [90.0, 2.0], [1.0, 3.0], [1.0, 70.0], [1.0, 1.0]].map(run);
        assert_eq!(typical(&runs), run([1.0, 3.0]));
    }

    #[test]
    fn the_slower_of_arithmetic_and_memory_bounds_a_kernel() {
        let peaks = Peaks { multiply_adds_per_second: 100.0, bytes_per_second: vec![(10, 50.0), (1000, 5.0)] };
        let amounts = OpCounts {
            multiply_adds: 1600.0,
            multiplies: 400.0,
            operations: 7.0,
            weight_bytes: 50.0,
            tensor_bytes: 100.0,
        };
        let tally = Tally { calls: 1, amounts, ..Tally::default() };
        assert_eq!(tally.least_seconds(&peaks, 50.0), (Bound::Arithmetic, 4.0));
        assert_eq!(tally.least_seconds(&peaks, 2000.0), (Bound::Memory, 12.0));
    }
}
