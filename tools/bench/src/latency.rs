//! Times one round of a library, from loading it to its steady runs.

use std::path::Path;
use std::time::{Duration, Instant};

use coco::{Error, Result};
use modelc_runtime::{Library, Options, Tensor};
use serde::Serialize;

use remote::from_runtime;

/// The fewest runs of a round, however slow the model is.
pub(crate) const LEAST_RUNS: usize = 6;

/// What an engine did in one round, or the best of several.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Latency {
    pub load_seconds: f64,
    pub first_run_seconds: f64,
    pub median_seconds: f64,
    pub p99_seconds: f64,
    /// The runs that the median and the percentile are of.
    pub runs: usize,
    /// How far loading and running raised the process's resident memory.
    pub peak_bytes: u64,
}

impl Latency {
    /// `times` has every run, the first included.
    pub(crate) fn of(load_seconds: f64, times: &[f64], peak_bytes: u64) -> Result<Latency> {
        let &first_run_seconds = times.first().ok_or_else(|| Error::bug("a round has no run"))?;
        let steady = sorted(steady(times));
        Ok(Latency {
            load_seconds,
            first_run_seconds,
            median_seconds: median(&steady),
            p99_seconds: steady[(steady.len() * 99).div_ceil(100) - 1],
            runs: steady.len(),
            peak_bytes,
        })
    }

    /// The runs of the round with the lower median, since other work on the machine only ever adds time.
    #[must_use]
    pub fn best(self, other: Latency) -> Latency {
        Latency {
            load_seconds: self.load_seconds.min(other.load_seconds),
            first_run_seconds: self.first_run_seconds.min(other.first_run_seconds),
            peak_bytes: self.peak_bytes.max(other.peak_bytes),
            ..if other.median_seconds < self.median_seconds { other } else { self }
        }
    }
}

/// Leaves out the first third of the runs, in which caches fill and clocks rise.
pub(crate) fn steady<T>(runs: &[T]) -> &[T] {
    &runs[runs.len() / 3..]
}

pub(crate) fn sorted(times: &[f64]) -> Vec<f64> {
    let mut times = times.to_vec();
    times.sort_by(f64::total_cmp);
    times
}

pub(crate) fn median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// A library that modelc wrote, which nothing in this process keeps loaded, and inputs for its main entry.
pub struct Subject<'a> {
    pub library: &'a Path,
    pub prefix: &'a str,
    pub inputs: &'a [Tensor<'a>],
}

impl Subject<'_> {
    pub(crate) fn load(&self) -> Result<Library> {
        // SAFETY: running this library is what the user asks for.
        unsafe { remote::load(self.library, self.prefix, from_runtime) }
    }

    /// Loads the library afresh, and runs it for about this long.
    pub fn round(&self, threads: usize, length: Duration) -> Result<Latency> {
        if remote::is_remote(self.library) {
            let round = remote::time(self.library, self.inputs, threads, (length, LEAST_RUNS))?;
            return Latency::of(round.load_seconds, &round.seconds, round.peak_bytes);
        }
        let (before, start) = (resident_bytes()?, Instant::now());
        let mut session = self.load()?.session(&Options::default().threads(threads)).map_err(from_runtime)?;
        let load_seconds = start.elapsed().as_secs_f64();
        let mut run = || {
            let start = Instant::now();
            session.run(self.inputs).map(|_| start.elapsed().as_secs_f64()).map_err(from_runtime)
        };
        let (start, mut times) = (Instant::now(), vec![run()?]);
        // A session gives nothing back, and needs nothing more for the same shapes, so this is its peak.
        let peak_bytes = resident_bytes()?.saturating_sub(before);
        while times.len() < LEAST_RUNS || start.elapsed() < length {
            times.push(run()?);
        }
        Latency::of(load_seconds, &times, peak_bytes)
    }
}

/// Counts the pages themselves: the figure in `status` may lag by hundreds of kilobytes.
fn resident_bytes() -> Result<u64> {
    let text = files::read_text(Path::new("/proc/self/smaps_rollup"))?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix("Rss:")?.trim().strip_suffix(" kB")?.parse().ok());
    kibibytes.map(|count: u64| count * 1024).ok_or_else(|| Error::machine("Linux does not give the resident memory"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_third_of_the_runs_is_left_out() {
        let times: Vec<f64> = [9000.0; 100].into_iter().chain((1..=200).rev().map(f64::from)).collect();
        let latency = Latency::of(0.5, &times, 7).unwrap();
        assert_eq!((latency.first_run_seconds, latency.runs), (9000.0, 200));
        assert_eq!((latency.median_seconds, latency.p99_seconds), (100.5, 198.0));
    }

    #[test]
    fn the_best_round_keeps_its_own_percentile() {
        let slow = Latency::of(1.0, &[4.0, 5.0, 5.0], 9).unwrap();
        let fast = Latency::of(2.0, &[8.0, 1.0, 7.0], 3).unwrap();
        assert_eq!(
            slow.best(fast.clone()),
            Latency { load_seconds: 1.0, first_run_seconds: 4.0, peak_bytes: 9, ..fast }
        );
    }
}
