//! The default pipeline, and the passes that a pipeline may name.

use std::sync::Arc;

use coco::schedule::{Candidate, Nest, Nesting, Window, Winograd};
use coco::spec::{Device, Spec};
use coco::{Backend, Eval, Function, Instr, Module, Ranges, Result, Type, Uses};
use mim::World;
use phase::{Manager, Pipeline, Registry};

use crate::error::guard;
use crate::{Numerics, Options, target};

const CLEAN: &str =
    "lower-copy, generate-bypass-shuffle, hoist-object, fold-constants, merge-duplicates, eliminate-dead";

/// The passes that make one Eval of each layer, with its bias and its activation.
pub(crate) fn whole_layers() -> Result<Pipeline> {
    format!("module(func(fixpoint({CLEAN}), fuse, absorb-constants))").parse()
}

fn default_text(numerics: Numerics) -> String {
    let winograd = if numerics == Numerics::Exact { "" } else { "winograd," };
    format!(
        "module(func(
            fixpoint({CLEAN}, hoist-from-loops),
            fuse,
            scale-in-integers,
            fit-weights,
            absorb-constants,
            narrow-products,
            merge-projections,
            fuse-attention,
            fold-constants,
            assign-layouts,
            fixpoint({CLEAN}, sink-object),
            split-wide,
            widen-operands,
            relax-products,
            {winograd}
            order-layers,
            form-groups,
            pack-weights,
            block-reductions,
            pack-operands,
            plan-memory
        )),
        emit,
        world(
            kernel(simplify-indices, unroll, simplify-indices, hoist-invariants, expand-math, interleave),
            merge-kernels
        )"
    )
}

pub(crate) fn registry(numerics: Numerics) -> Registry {
    let mut registry = Registry::new();
    passes::register(&mut registry, Arc::new(ByDevice(gpu::Gpu { relaxed: numerics == Numerics::Relaxed })));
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
    let mut plugin = registry.plugin("gpu");
    plugin.conversion(
        "emit-cuda",
        "Divides the work between a GPU and its host, and writes the kernels",
        move |module: &Module, cx| {
            let relaxed = numerics == Numerics::Relaxed;
            let settings = gpu::Settings {
                tensor_cores: cx.argument("tensor-cores")? || relaxed,
                relaxed,
                overlap: cx.argument("overlap")?,
                choice: cx.argument("choice")?,
                describe: cx.argument("describe")?,
            };
            let (world, hosted) = gpu::emit(module, settings)?;
            let steps = world.program.entries.iter().flat_map(|entry| &entry.steps);
            cx.count("launches", steps.filter(|step| world.kernels[step.kernel.0 as usize].launch.is_some()).count());
            cx.count("on-host", hosted.len());
            hosted.iter().for_each(|work| cx.count(&format!("on-host {work}"), 1));
            Ok(world)
        },
    );
    plugin.argument("tensor-cores", true, "Multiplies f16 and 8-bit integers on tensor cores");
    plugin.argument("overlap", true, "From sm_90 on, starts each kernel while the one before still runs");
    plugin.argument("choice", 0, "Gives each product the tile that has this many estimated to be faster");
    plugin.argument("describe", false, "Adds to each product's kernel name all that its tile is chosen by");
    registry
}

/// Hands each question to the backend of the spec's device.
struct ByDevice(gpu::Gpu);

impl ByDevice {
    fn backend(&self, spec: &Spec) -> &dyn Backend {
        match spec.device() {
            Device::Cpu => &cpu::Cpu,
            Device::Cuda => &self.0,
        }
    }
}

impl Backend for ByDevice {
    fn candidates(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Vec<Candidate> {
        self.backend(spec).candidates(function, eval, outer, spec)
    }

    fn integer_factor(&self, spec: &Spec) -> Type {
        self.backend(spec).integer_factor(spec)
    }

    fn has_short_sums(&self, spec: &Spec) -> bool {
        self.backend(spec).has_short_sums(spec)
    }

    fn multiplies_bf16(&self, spec: &Spec) -> bool {
        self.backend(spec).multiplies_bf16(spec)
    }

    fn cycles(&self, function: &Function, instr: &Instr, spec: &Spec) -> f64 {
        self.backend(spec).cycles(function, instr, spec)
    }

    fn nests(&self, function: &mut Function, uses: &Uses, kind: Nesting, spec: &Spec) -> Vec<Nest> {
        self.backend(spec).nests(function, uses, kind, spec)
    }

    fn winograd(
        &self,
        function: &Function,
        eval: &Eval,
        window: &Window,
        points: Option<i64>,
        spec: &Spec,
    ) -> Option<Winograd> {
        self.backend(spec).winograd(function, eval, window, points, spec)
    }

    fn schedule(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Eval {
        self.backend(spec).schedule(function, eval, outer, spec)
    }
}

/// Whether products of bytes are faster on any target where their weights suit short sums.
pub(crate) fn has_short_sums(options: &Options) -> Result<bool> {
    Ok(target::specs(options)?.iter().any(|spec| ByDevice(gpu::Gpu { relaxed: false }).has_short_sums(spec)))
}

fn parse(options: &Options) -> Result<Pipeline> {
    options.pipeline.clone().unwrap_or_else(|| default_text(options.numerics)).parse()
}

pub(crate) fn manager<'a>(registry: &'a Registry, options: &Options) -> Result<Manager<'a>> {
    let manager = Manager::new(registry, parse(options)?).verify(options.verify);
    // Whoever narrows the weights wants them small.
    let growth = options.narrows().then_some("enco:growth=10");
    let relaxed = (options.numerics == Numerics::Relaxed).then_some("enco:relaxed=true");
    let mut arguments = growth.into_iter().chain(relaxed).chain(options.arguments.iter().map(String::as_str));
    arguments.try_fold(manager, Manager::argument)
}

/// Succeeds if the pipeline can produce what the options ask for.
pub(crate) fn check(manager: &Manager, options: &Options, specs: &[Spec]) -> Result<()> {
    specs.iter().try_for_each(|spec| match options.emit {
        crate::Emit::Coco => manager.check::<Module, Module>(spec),
        _ => manager.check::<Module, World>(spec),
    })
}

/// The passes that these options run, as text that [`Options::pipeline`] takes.
pub fn pipeline(options: &Options) -> crate::Result<String> {
    guard(|| {
        check(&manager(&registry(options.numerics), options)?, options, &target::specs(options)?)?;
        Ok(parse(options)?.to_string())
    })
}

/// A table, for reading, of every pass with its options and of every plugin's arguments.
pub fn passes() -> String {
    registry(Numerics::Standard).to_string()
}
