//! The pass manager: a pipeline with its settings, and the entry points that run it.

use std::any::Any;
use std::collections::BTreeMap;

use coco::{Error, Result};

use crate::parameter::{Parameters, Setting, listed};
use crate::run::Runner;
use crate::unit::AnyUnit;
use crate::{Pipeline, Registry, Statistics, Unit};

/// A phase that is about to run. Fixed points and nested units make positions recur.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress<'a> {
    pub phase: &'a str,
    /// How many phases come before this one in the pipeline's text.
    pub position: usize,
    pub total: usize,
}

type Printer<'a> = Box<dyn Fn(&str) + Sync + 'a>;
type ProgressCallback<'a> = Box<dyn Fn(Progress) + Sync + 'a>;

pub struct Manager<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) pipeline: Pipeline,
    pub(crate) fixpoint: Parameters,
    /// By plugin.
    pub(crate) arguments: BTreeMap<&'static str, Vec<Setting>>,
    pub(crate) verify: bool,
    pub(crate) print_after: Vec<String>,
    pub(crate) print: Printer<'a>,
    pub(crate) progress: ProgressCallback<'a>,
}

/// What `print_after` takes to mean every phase.
pub(crate) const EVERY_PHASE: &str = "all";

/// The default limit on a fixed point's rounds: far more than converging phases need, yet quickly reached by those that
/// diverge.
const ROUNDS: u32 = 64;

impl<'a> Manager<'a> {
    pub fn new(registry: &'a Registry, pipeline: Pipeline) -> Self {
        let mut fixpoint = Parameters::default();
        fixpoint.declare("max", std::num::NonZero::new(ROUNDS).expect("not zero"), "The most rounds");
        Self {
            registry,
            pipeline,
            fixpoint,
            arguments: BTreeMap::new(),
            verify: false,
            print_after: Vec::new(),
            print: Box::new(|_| {}),
            progress: Box::new(|_| {}),
        }
    }

    /// Adds `plugin:name=value`, or `plugin:name` for `true`.
    pub fn argument(mut self, text: &str) -> Result<Self> {
        let found =
            text.split_once(':').and_then(|(plugin, rest)| Some((self.registry.plugins.get_key_value(plugin)?, rest)));
        let Some(((&plugin, declared), argument)) = found else {
            let known = listed(self.registry.plugins.keys().copied());
            return Err(Error::usage(format!("-X takes PLUGIN:ARG, not `{text}`; the plugins are {known}")));
        };
        let (name, value) = argument.split_once('=').unwrap_or((argument, "true"));
        let setting = [(name.to_owned(), value.to_owned())];
        declared.check(&setting, &format!("plugin `{plugin}`"), "argument")?;
        self.arguments.entry(plugin).or_default().extend(setting);
        Ok(self)
    }

    /// Runs the verifier on the input and after every phase.
    pub fn verify(self, verify: bool) -> Self {
        Self { verify, ..self }
    }

    /// Passes `print` a dump after each run of these phases; `all` names every one. Nested units then run sequentially,
    /// so that dumps come in a fixed order, and appear even if a later phase hangs.
    pub fn print_after(self, phases: &[String], print: impl Fn(&str) + Sync + 'a) -> Self {
        Self { print_after: phases.to_vec(), print: Box::new(print), ..self }
    }

    /// Calls `progress`, from any thread, before each phase.
    pub fn on_progress(self, progress: impl Fn(Progress) + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Runs the pipeline in place, as far as its first conversion.
    pub fn run<U: Unit>(&self, unit: &mut U) -> Result<Statistics> {
        self.check::<U, U>(unit.spec())?;
        let mut runner = Runner::new(self, unit)?;
        runner.rewrite(unit)?;
        Ok(runner.statistics)
    }

    /// Runs the pipeline, with its conversions, until the unit is a `V` and the phases on that are done.
    pub fn convert<U: Unit, V: Unit>(&self, unit: U) -> Result<(V, Statistics)> {
        self.finish_with(unit, |runner, unit| runner.rewrite(unit))
    }

    /// As [`Manager::convert`], for a unit that has been through [`Manager::run`].
    pub fn resume<U: Unit, V: Unit>(&self, unit: U) -> Result<(V, Statistics)> {
        self.finish_with(unit, |runner, unit| runner.skip(unit))
    }

    fn finish_with<U: Unit, V: Unit>(
        &self,
        unit: U,
        begin: fn(&mut Runner, &mut dyn AnyUnit) -> Result<()>,
    ) -> Result<(V, Statistics)> {
        self.check::<U, V>(unit.spec())?;
        let mut runner = Runner::new(self, &unit)?;
        let mut unit: Box<dyn AnyUnit> = Box::new(unit);
        begin(&mut runner, &mut *unit)?;
        while unit.kind().name != V::KIND {
            unit = runner.convert(unit)?;
            runner.rewrite(&mut *unit)?;
        }
        let unit = (unit as Box<dyn Any>).downcast().map_err(|_| Error::bug("two kinds of unit share a name"))?;
        Ok((*unit, runner.statistics))
    }
}
