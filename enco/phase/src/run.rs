//! Runs a checked pipeline. The results, counters and first error do not depend on the thread count.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use coco::spec::Spec;
use coco::{Error, Result};
use rayon::prelude::*;

use crate::check::{fits, nested_conversion};
use crate::context::Cache;
use crate::manager::EVERY_PHASE;
use crate::pipeline::{FIXPOINT, Pipeline, Step};
use crate::registry::Action;
use crate::unit::AnyUnit;
use crate::{Context, Manager, Progress, Registered, Statistics, Timing};

/// Turns a panic in `work` into a bug. Whatever `work` was changing must then be dropped unread.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Err(Error::bug(text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("an internal check failed")))
    })
}

/// Runs the top-level steps, between which a conversion may replace the unit.
pub(crate) struct Runner<'a> {
    manager: &'a Manager<'a>,
    steps: &'a [Step],
    position: usize,
    cache: Cache,
    pub statistics: Statistics,
}

impl<'a> Runner<'a> {
    pub fn new(manager: &'a Manager<'a>, unit: &dyn AnyUnit) -> Result<Self> {
        manager.verified(unit).map_err(|error| error.within("before the first phase"))?;
        let steps = &manager.pipeline.steps;
        Ok(Self { manager, steps, position: 0, cache: Cache::default(), statistics: Statistics::default() })
    }

    /// Runs steps up to the next conversion.
    pub fn rewrite(&mut self, unit: &mut dyn AnyUnit) -> Result<()> {
        while let Some(step) = self.steps.first() {
            if self.conversion(unit)?.is_some() {
                break;
            }
            let position = self.advance();
            match &step.body {
                Some(body) if step.name != FIXPOINT => self.scope().sequence(body, position, unit)?,
                _ => self.scope().step(step, position, unit)?,
            };
        }
        Ok(())
    }

    /// Passes over the steps that [`Runner::rewrite`] would run.
    pub fn skip(&mut self, unit: &dyn AnyUnit) -> Result<()> {
        while !self.steps.is_empty() && self.conversion(unit)?.is_none() {
            self.advance();
        }
        Ok(())
    }

    /// Runs the conversion at which [`Runner::rewrite`] stopped.
    pub fn convert(&mut self, mut unit: Box<dyn AnyUnit>) -> Result<Box<dyn AnyUnit>> {
        let Some((step, phase @ Registered { action: Action::Convert(_, body), .. })) = self.conversion(&*unit)? else {
            return Err(Error::usage(format!("the pipeline ends with a {}", unit.kind().name)));
        };
        let (position, spec) = (self.advance(), unit.own_spec().clone());
        fits(phase, step, unit.kind())?;
        let converted = self.scope().start(phase, step, position, &spec, |cx| body(&mut *unit, cx))?;
        self.cache = Cache::default();
        self.manager.finish(phase, step, &*converted)?;
        Ok(converted)
    }

    /// The next step, if it is a conversion.
    fn conversion(&self, unit: &dyn AnyUnit) -> Result<Option<(&'a Step, &'a Registered)>> {
        let Some(step @ Step { body: None, .. }) = self.steps.first() else { return Ok(None) };
        let phase = self.manager.registry.resolve(&step.name, unit.own_spec())?;
        Ok(phase.filter(|phase| matches!(phase.action, Action::Convert(..))).map(|phase| (step, phase)))
    }

    /// Moves past the next step, and returns its position.
    fn advance(&mut self) -> usize {
        let position = self.position;
        self.position += self.steps.split_off_first().map_or(0, Step::phases);
        position
    }

    fn scope(&mut self) -> Scope<'_> {
        Scope { manager: self.manager, outer: None, cache: &mut self.cache, statistics: &mut self.statistics }
    }
}

/// The state for running steps on one unit.
struct Scope<'a> {
    manager: &'a Manager<'a>,
    /// The combined spec of the units around this one.
    outer: Option<&'a Spec>,
    cache: &'a mut Cache,
    statistics: &'a mut Statistics,
}

/// The phases that changed something.
type Changes = Vec<&'static str>;

impl Scope<'_> {
    fn sequence(&mut self, pipeline: &Pipeline, mut position: usize, unit: &mut dyn AnyUnit) -> Result<Changes> {
        let mut changes = Changes::new();
        for step in &pipeline.steps {
            changes.extend(self.step(step, position, unit)?);
            position += step.phases();
        }
        Ok(changes)
    }

    fn step(&mut self, step: &Step, position: usize, unit: &mut dyn AnyUnit) -> Result<Changes> {
        match &step.body {
            None => self.phase(step, position, unit),
            Some(body) if step.name == FIXPOINT => {
                self.fixpoint(body, self.manager.fixpoint.read(&step.options, "max")?, position, unit)
            }
            Some(body) => self.nest(body, position, unit),
        }
    }

    fn fixpoint(&mut self, body: &Pipeline, cap: u32, position: usize, unit: &mut dyn AnyUnit) -> Result<Changes> {
        let (mut changes, mut unsettled) = (Changes::new(), Changes::new());
        for _ in 0..cap {
            unsettled = self.sequence(body, position, unit)?;
            if unsettled.is_empty() {
                return Ok(changes);
            }
            changes.extend(&unsettled);
        }
        unsettled.sort_unstable();
        unsettled.dedup();
        Err(Error::bug(format!("no fixed point after {cap} rounds; never settled: {}", unsettled.join(", "))))
    }

    fn nest(&mut self, body: &Pipeline, position: usize, unit: &mut dyn AnyUnit) -> Result<Changes> {
        let (manager, spec) = (self.manager, self.spec(unit)?);
        let units = unit.nested();
        self.cache.nested.resize_with(units.len(), Cache::default);
        let jobs: Vec<_> = units.into_iter().zip(&mut self.cache.nested).collect();
        let run = |(unit, cache): (&mut dyn AnyUnit, &mut Cache)| {
            let mut statistics = Statistics::default();
            let mut scope = Scope { manager, outer: Some(&spec), cache, statistics: &mut statistics };
            scope.sequence(body, position, unit).map(|changes| (changes, statistics))
        };
        let results: Vec<Result<_>> = if manager.print_after.is_empty() {
            jobs.into_par_iter().map(run).collect()
        } else {
            jobs.into_iter().map(run).collect()
        };
        let mut all = Changes::new();
        for result in results {
            let (changes, statistics) = result?;
            all.extend(changes);
            self.statistics.merge(&statistics);
        }
        if !all.is_empty() {
            self.cache.analyses.clear();
        }
        Ok(all)
    }

    fn phase(&mut self, step: &Step, position: usize, unit: &mut dyn AnyUnit) -> Result<Changes> {
        let spec = self.spec(unit)?;
        let Some(phase) = self.manager.registry.resolve(&step.name, &spec)? else { return Ok(Changes::new()) };
        // Checked again, since this unit's spec may redirect the name to another phase than the outermost spec did.
        fits(phase, step, unit.kind())?;
        let Action::Rewrite(body) = &phase.action else { return Err(nested_conversion(step)) };
        let changed = self.start(phase, step, position, &spec, |cx| body(unit, cx))?;
        if changed {
            *self.cache = Cache::default();
        }
        self.manager.finish(phase, step, unit)?;
        Ok(changed.then_some(phase.name).into_iter().collect())
    }

    /// Runs a phase: reports progress, times it, and adds its name to the message of a bug.
    fn start<T>(
        &mut self,
        phase: &Registered,
        step: &Step,
        position: usize,
        spec: &Spec,
        work: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Result<T> {
        let manager = self.manager;
        (manager.progress)(Progress { phase: phase.name, position, total: manager.pipeline.phases() });
        let arguments = manager.arguments.get(phase.plugin).map_or(&[][..], Vec::as_slice);
        let mut cx = Context {
            phase: phase.name,
            spec,
            options: (&phase.options, &step.options),
            arguments: (&manager.registry.plugins[phase.plugin], arguments),
            cache: self.cache,
            statistics: self.statistics,
        };
        let began = Instant::now();
        let result = catch_panic(|| work(&mut cx));
        self.statistics.time(phase.name, Timing { runs: 1, time: began.elapsed() });
        result.map_err(|error| match error.kind {
            coco::ErrorKind::Bug => error.within(format_args!("in pass `{}`", phase.name)),
            _ => error,
        })
    }

    fn spec(&self, unit: &dyn AnyUnit) -> Result<Spec> {
        self.outer.map_or_else(|| Ok(unit.own_spec().clone()), |outer| outer.combine_with(unit.own_spec()))
    }
}

impl Manager<'_> {
    /// Prints and verifies the unit after a phase.
    fn finish(&self, phase: &Registered, step: &Step, unit: &dyn AnyUnit) -> Result<()> {
        let wanted = |name: &String| [EVERY_PHASE, phase.name, &step.name].contains(&name.as_str());
        let finish = || {
            if self.print_after.iter().any(wanted) {
                (self.print)(&format!("// after {}\n{}\n", phase.name, unit.to_string().trim_end()));
            }
            self.verified(unit)
        };
        catch_panic(finish).map_err(|error| error.within(format_args!("after pass `{}`", phase.name)))
    }

    fn verified(&self, unit: &dyn AnyUnit) -> Result<()> {
        if self.verify { catch_panic(|| unit.check()).map_err(|error| Error::bug(error.message)) } else { Ok(()) }
    }
}
