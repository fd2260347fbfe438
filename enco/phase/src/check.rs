//! Validates a pipeline before any of it runs.

use coco::spec::Spec;
use coco::{Error, Result};

use crate::manager::EVERY_PHASE;
use crate::parameter::listed;
use crate::pipeline::{FIXPOINT, Pipeline, Step};
use crate::registry::Action;
use crate::unit::Kind;
use crate::{Manager, Registered, Unit};

impl Manager<'_> {
    /// Checks that every name and option exists, that every phase is nested under its kind of unit, and that the
    /// pipeline turns a `U` with this spec into a `V`. Running checks this too; call it first to fail before building
    /// the unit.
    pub fn check<U: Unit, V: Unit>(&self, spec: &Spec) -> Result<()> {
        let mut checker = Checker { manager: self, spec, named: Vec::new() };
        let mut kind = Kind::of::<U>();
        let mut reached = kind.name == V::KIND;
        for step in &self.pipeline.steps {
            kind = checker.step(step, kind, true)?;
            reached |= kind.name == V::KIND;
        }
        if !reached {
            return Err(self.unconverted(kind, V::KIND, spec));
        }
        match self.print_after.iter().find(|name| *name != EVERY_PHASE && !checker.named.contains(&name.as_str())) {
            Some(name) => {
                let known = listed(checker.named);
                Err(Error::usage(format!("cannot print after `{name}`: the pipeline's phases are {known}")))
            }
            None => Ok(()),
        }
    }

    /// The error for a pipeline that has a `kind` where it needs a `wanted`.
    fn unconverted(&self, kind: Kind, wanted: &str, spec: &Spec) -> Error {
        let converts = |name: &&str| match self.registry.resolve(name, spec) {
            Ok(Some(Registered { kind: from, action: Action::Convert(to, _), .. })) => {
                from.name == kind.name && to.name == wanted
            }
            _ => false,
        };
        let name = self.registry.names().find(converts);
        let advice = name.map_or(String::new(), |name| format!(": `{name}` is missing"));
        Error::usage(format!("the pipeline needs a {wanted} where it has a {}{advice}", kind.name))
    }
}

struct Checker<'a> {
    manager: &'a Manager<'a>,
    spec: &'a Spec,
    /// The phases met so far, as written and as resolved.
    named: Vec<&'a str>,
}

impl<'a> Checker<'a> {
    /// Returns the kind of the unit after the step.
    fn step(&mut self, step: &'a Step, kind: Kind, outermost: bool) -> Result<Kind> {
        if let Some(body) = &step.body {
            return self.group(step, body, kind, outermost).map(|()| kind);
        }
        let phase = self.manager.registry.resolve(&step.name, self.spec)?;
        for name in [step.name.as_str()].into_iter().chain(phase.map(|phase| phase.name)) {
            if !self.named.contains(&name) {
                self.named.push(name);
            }
        }
        let Some(phase) = phase else { return Ok(kind) };
        fits(phase, step, kind)?;
        match phase.action {
            Action::Rewrite(_) => Ok(kind),
            Action::Convert(to, _) if outermost => Ok(to),
            Action::Convert(..) => Err(nested_conversion(step)),
        }
    }

    fn group(&mut self, step: &'a Step, body: &'a Pipeline, kind: Kind, outermost: bool) -> Result<()> {
        let name = step.name.as_str();
        let anchor = if outermost { Some(kind) } else { kind.inner() };
        let (inside, options) = match anchor {
            _ if name == FIXPOINT => (kind, &self.manager.fixpoint),
            Some(anchor) if anchor.name == name => (anchor, &Default::default()),
            _ => {
                let made = |phase: &Registered| matches!(phase.action, Action::Convert(to, _) if to.name == name);
                if outermost && self.manager.registry.phases.values().any(made) {
                    return Err(self.manager.unconverted(kind, name, self.spec));
                }
                let known = listed(anchor.map(|anchor| anchor.name).into_iter().chain([FIXPOINT]));
                let place = if outermost { "at the top".into() } else { format!("in `{}(…)`", kind.name) };
                return Err(Error::usage(format!("`{name}(…)` cannot stand {place}; the groups there are {known}")));
            }
        };
        options.check(&step.options, &format!("`{name}`"), "option")?;
        body.steps.iter().try_for_each(|step| self.step(step, inside, false).map(drop))
    }
}

/// Succeeds if the phase runs on this kind and takes the step's options.
pub(crate) fn fits(phase: &Registered, step: &Step, kind: Kind) -> Result<()> {
    if phase.kind.name != kind.name {
        let (name, right, wrong) = (&step.name, phase.kind.name, kind.name);
        return Err(Error::usage(format!("phase `{name}` runs on a {right}, but the pipeline gives it a {wrong}")));
    }
    phase.options.check(&step.options, &format!("phase `{}`", step.name), "option")
}

pub(crate) fn nested_conversion(step: &Step) -> Error {
    Error::usage(format!("phase `{}` replaces the whole unit, so it belongs outside all brackets", step.name))
}
