//! Phases by name, grouped under plugins.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use coco::spec::Spec;
use coco::{Error, Result};

use crate::parameter::{Parameters, listed};
use crate::unit::{AnyUnit, Kind, downcast};
use crate::{Context, Manager, Statistics, Unit};

/// A phase that keeps state while it works. One is created afresh for each unit and each round of a fixed point.
pub trait Phase {
    type Unit: Unit;

    /// Runs the phase, and returns whether it changed the unit.
    fn start(&mut self, unit: &mut Self::Unit, cx: &mut Context) -> Result<bool>;
}

type Body<T> = Box<dyn Fn(&mut dyn AnyUnit, &mut Context) -> Result<T> + Send + Sync>;
type Choice = Box<dyn Fn(&Spec) -> Option<&'static str> + Send + Sync>;

pub(crate) enum Action {
    Rewrite(Body<bool>),
    Convert(Kind, Body<Box<dyn AnyUnit>>),
}

/// A phase in a registry, to which options can be added.
pub struct Registered {
    pub(crate) name: &'static str,
    pub(crate) plugin: &'static str,
    pub(crate) kind: Kind,
    pub(crate) options: Parameters,
    pub(crate) action: Action,
    description: &'static str,
}

impl Registered {
    /// Declares `phase{name=value}`. The default's type decides which values are accepted.
    pub fn option<T: FromStr + Display>(&mut self, name: &'static str, default: T, about: &'static str) -> &mut Self {
        self.options.declare(name, default, about);
        self
    }
}

struct Redirect {
    description: &'static str,
    choose: Choice,
}

/// Every phase that a pipeline may name. It prints as a table of them.
#[derive(Default)]
pub struct Registry {
    pub(crate) phases: BTreeMap<&'static str, Registered>,
    pub(crate) plugins: BTreeMap<&'static str, Parameters>,
    redirects: BTreeMap<&'static str, Redirect>,
}

impl Registry {
    pub fn new() -> Self {
        Self::default()
    }

    /// The plugin to register phases under. It is created if it is new.
    pub fn plugin(&mut self, name: &'static str) -> Plugin<'_> {
        self.plugins.entry(name).or_default();
        Plugin { registry: self, name }
    }

    /// Runs a pipeline's text with the verifier on, as tests do.
    pub fn run<U: Unit>(&self, pipeline: &str, unit: &mut U) -> Result<Statistics> {
        Manager::new(self, pipeline.parse()?).verify(true).run(unit)
    }

    /// Redirections come first, since error messages should suggest them before the phases that they stand for.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.redirects.keys().chain(self.phases.keys()).copied()
    }

    /// Follows redirections from `name` to a phase, or to nothing.
    pub(crate) fn resolve(&self, name: &str, spec: &Spec) -> Result<Option<&Registered>> {
        let mut current = name;
        for _ in 0..=self.redirects.len() {
            if let Some(phase) = self.phases.get(current) {
                return Ok(Some(phase));
            }
            match self.redirects.get(current).map(|redirect| (redirect.choose)(spec)) {
                Some(Some(next)) => current = next,
                Some(None) => return Ok(None),
                None if current == name => {
                    let known = listed(self.names());
                    return Err(Error::usage(format!("there is no phase `{name}`; the phases are {known}")));
                }
                None => {
                    let message = format!("for this target `{name}` stands for `{current}`, which modelc lacks");
                    return Err(Error::unsupported(message));
                }
            }
        }
        Err(Error::bug(format!("`{name}` redirects in a circle")))
    }
}

pub struct Plugin<'a> {
    registry: &'a mut Registry,
    name: &'static str,
}

impl Plugin<'_> {
    /// Declares `-X plugin:name=value`. The default's type decides which values are accepted.
    pub fn argument<T: FromStr + Display>(&mut self, name: &'static str, default: T, description: &'static str) {
        self.registry.plugins.entry(self.name).or_default().declare(name, default, description);
    }

    /// Registers a function that returns whether it changed its unit.
    pub fn phase<U: Unit>(
        &mut self,
        name: &'static str,
        description: &'static str,
        start: impl Fn(&mut U, &mut Context) -> Result<bool> + Send + Sync + 'static,
    ) -> &mut Registered {
        self.add::<U>(name, description, Action::Rewrite(Box::new(move |unit, cx| start(downcast(unit), cx))))
    }

    /// Registers a [`Phase`] by the function that creates it.
    pub fn stateful<P: Phase>(
        &mut self,
        name: &'static str,
        description: &'static str,
        create: impl Fn() -> P + Send + Sync + 'static,
    ) -> &mut Registered {
        self.phase(name, description, move |unit, cx| create().start(unit, cx))
    }

    /// Registers a phase that replaces the outermost unit with one of another kind.
    pub fn conversion<U: Unit, V: Unit>(
        &mut self,
        name: &'static str,
        description: &'static str,
        convert: impl Fn(&U, &mut Context) -> Result<V> + Send + Sync + 'static,
    ) -> &mut Registered {
        let body: Body<Box<dyn AnyUnit>> = Box::new(move |unit, cx| Ok(Box::new(convert(downcast(unit), cx)?)));
        self.add::<U>(name, description, Action::Convert(Kind::of::<V>(), body))
    }

    /// Makes `name` stand for the phase that `choose` picks from each unit's spec, or for nothing.
    pub fn redirect(
        &mut self,
        name: &'static str,
        description: &'static str,
        choose: impl Fn(&Spec) -> Option<&'static str> + Send + Sync + 'static,
    ) {
        self.claim(name);
        self.registry.redirects.insert(name, Redirect { description, choose: Box::new(choose) });
    }

    fn add<U: Unit>(&mut self, name: &'static str, description: &'static str, action: Action) -> &mut Registered {
        self.claim(name);
        let (plugin, kind, options) = (self.name, Kind::of::<U>(), Parameters::default());
        self.registry.phases.entry(name).or_insert(Registered { name, plugin, kind, options, action, description })
    }

    fn claim(&self, name: &str) {
        let taken = self.registry.phases.contains_key(name) || self.registry.redirects.contains_key(name);
        assert!(!taken, "phase `{name}` is registered twice");
    }
}

impl Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (plugin, arguments) in &self.plugins {
            writeln!(f, "plugin {plugin}")?;
            for argument in &arguments.0 {
                let usage = format!("-X {plugin}:{}={}", argument.name, argument.default);
                writeln!(f, "  {usage:<35} {}", argument.description)?;
            }
            for phase in self.phases.values().filter(|phase| phase.plugin == *plugin) {
                writeln!(f, "  {:<26} {:<8} {}", phase.name, phase.kind.name, phase.description)?;
                for option in &phase.options.0 {
                    let usage = format!("{{{}={}}}", option.name, option.default);
                    writeln!(f, "    {usage:<33} {}", option.description)?;
                }
            }
        }
        if !self.redirects.is_empty() {
            writeln!(f, "redirections")?;
        }
        self.redirects.iter().try_for_each(|(name, redirect)| writeln!(f, "  {name:<35} {}", redirect.description))
    }
}
