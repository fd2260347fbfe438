//! The default pipeline, and the passes that a pipeline may name.

use std::sync::Arc;

use coco::spec::Device;
use coco::{Module, Result};
use mim::World;
use phase::{Manager, Pipeline, Registry};

use crate::error::guard;
use crate::{Numerics, Options, target};

pub(crate) fn default_text(numerics: Numerics) -> String {
    let winograd = if numerics == Numerics::Exact { "" } else { "winograd," };
    let clean = "lower-copy, generate-bypass-shuffle, hoist-object, fold-constants, merge-duplicates, eliminate-dead";
    format!(
        "module(func(
            fixpoint({clean}, hoist-from-loops),
            fuse,
            absorb-constants,
            narrow-products,
            fold-constants,
            assign-layouts,
            fixpoint({clean}, sink-object),
            widen-operands,
            {winograd}
            form-groups,
            pack-weights,
            pack-operands,
            plan-memory
        )),
        emit,
        world(
            kernel(simplify-indices, unroll, simplify-indices, hoist-invariants, expand-math),
            merge-kernels
        )"
    )
}

pub(crate) fn registry() -> Registry {
    let mut registry = Registry::new();
    passes::register(&mut registry, Arc::new(cpu::Cpu));
    mim::phases::register(&mut registry);
    let mut plugin = registry.plugin("cpu");
    plugin.conversion("emit-cpu", "Turns scheduled instructions into kernels", |module: &Module, cx| {
        cpu::emit(module, cx.argument("prefetch")?)
    });
    plugin.argument("prefetch", true, "Asks for weights before they are needed");
    plugin.redirect("emit", "The emitter for the spec's device", |spec| match spec.device() {
        Device::Cpu => Some("emit-cpu"),
        Device::Cuda => Some("emit-cuda"),
    });
    registry
}

fn parse(options: &Options) -> Result<Pipeline> {
    options.pipeline.clone().unwrap_or_else(|| default_text(options.numerics)).parse()
}

pub(crate) fn manager<'a>(registry: &'a Registry, options: &Options) -> Result<Manager<'a>> {
    let manager = Manager::new(registry, parse(options)?).verify(options.verify);
    options.arguments.iter().try_fold(manager, |manager, argument| manager.argument(argument))
}

/// Succeeds if the pipeline can produce what the options ask for.
pub(crate) fn check(manager: &Manager, options: &Options, spec: &coco::spec::Spec) -> Result<()> {
    match options.emit {
        crate::Emit::Coco => manager.check::<Module, Module>(spec),
        _ => manager.check::<Module, World>(spec),
    }
}

/// The passes that these options run, as text that [`Options::pipeline`] takes.
pub fn pipeline(options: &Options) -> crate::Result<String> {
    guard(|| {
        check(&manager(&registry(), options)?, options, &target::spec(options)?)?;
        Ok(parse(options)?.to_string())
    })
}

/// A table, for reading, of every pass with its options and of every plugin's arguments.
pub fn passes() -> String {
    registry().to_string()
}
