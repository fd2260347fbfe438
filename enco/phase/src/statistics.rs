//! Counters and timings. Each parallel run collects its own, and they are merged afterwards.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// How often a phase ran, and for how long over all threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    pub runs: u64,
    pub time: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// By phase, then by name.
    counters: BTreeMap<(String, String), u64>,
    /// In the order of first runs.
    timings: Vec<(String, Timing)>,
}

impl Statistics {
    /// The sum of the counters of this name, over every phase that has one.
    pub fn counter(&self, name: &str) -> Option<u64> {
        self.counters().filter(|row| row.1 == name).map(|row| row.2).reduce(u64::saturating_add)
    }

    /// Each counter's phase, name and value.
    pub fn counters(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        self.counters.iter().map(|((phase, name), &value)| (phase.as_str(), name.as_str(), value))
    }

    pub fn timings(&self) -> impl Iterator<Item = (&str, Timing)> {
        self.timings.iter().map(|(phase, timing)| (phase.as_str(), *timing))
    }

    pub fn count(&mut self, phase: &str, name: &str, amount: u64) {
        let counter = self.counters.entry((phase.into(), name.into())).or_default();
        *counter = counter.saturating_add(amount);
    }

    pub fn time(&mut self, phase: &str, timing: Timing) {
        match self.timings.iter_mut().find(|row| row.0 == phase) {
            Some((_, sum)) => *sum = Timing { runs: sum.runs + timing.runs, time: sum.time + timing.time },
            None => self.timings.push((phase.into(), timing)),
        }
    }

    pub fn merge(&mut self, other: &Statistics) {
        other.counters().for_each(|(phase, name, value)| self.count(phase, name, value));
        other.timings().for_each(|(phase, timing)| self.time(phase, timing));
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<28} {:>12}  phase", "counter", "value")?;
        for (phase, name, value) in self.counters() {
            writeln!(f, "{name:<28} {value:>12}  {phase}")?;
        }
        writeln!(f, "\n{:<28} {:>12}  runs", "phase", "ms")?;
        for (phase, Timing { runs, time }) in self.timings() {
            writeln!(f, "{phase:<28} {:>12.1}  {runs}", time.as_secs_f64() * 1e3)?;
        }
        Ok(())
    }
}
