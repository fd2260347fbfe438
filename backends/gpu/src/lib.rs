//! Schedules that turn coco instructions into GPU kernels.
//!
//! Matrix products and convolutions (`contraction`) and `attention` pass tiles of their operands through shared memory
//! (`tiled`), in sizes that `cost` chooses. Every other Eval runs in `teams`, with one team of threads for each vector
//! of results. Any other Group takes a thread block for each tile, and an `ordered` Eval a thread for each independent
//! slice. `placement` finds the few instructions that stay on the host.

mod attention;
mod block;
mod contraction;
mod cost;
mod hardware;
mod kernel;
mod layouts;
mod nests;
mod ordered;
mod placement;
mod products;
mod teams;
mod tiled;

use coco::schedule::{Candidate, Nest, Nesting, Schedule};
use coco::spec::{Device, Spec};
use coco::{Backend, Eval, Function, Index, Module, Ranges, Result, Type, Uses};
use mim::World;

use contraction::Contraction;
pub use cost::calibration::{Calibration, calibrate};
use hardware::Hardware;

/// The features that the schedules may use, and the switches for tuning them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub tensor_cores: bool,
    /// Whether tensor cores may round `f32` factors to `tf32`.
    pub relaxed: bool,
    /// See [`mim::Launch::overlaps`]. It needs `sm_90`.
    pub overlap: bool,
    /// The rank, by estimated time, of the tile that each product takes. 0 is the fastest.
    pub choice: usize,
    /// Whether a kernel's name also encodes the cost model's inputs, for calibration.
    pub describe: bool,
}

/// Lowers the module to mim. Also returns a description of each instruction that stays on the host.
pub fn emit(module: &Module, settings: Settings) -> Result<(World, Vec<String>)> {
    let mut hosted = Vec::new();
    let place = |function: &Function| {
        let (positions, parts): (Vec<usize>, Vec<&str>) = placement::on_host(function).into_iter().unzip();
        let words =
            |(&position, part): (&usize, &str)| format!("{part} of {:?}", function.body[position].nodes.join(", "));
        hosted.extend(positions.iter().zip(parts).map(words));
        positions
    };
    let world = lowering::world(module, place, |function, job, spec| match spec.device() {
        Device::Cpu => Ok(cpu::kernel(function, job, spec, false)),
        Device::Cuda => kernel::write(function, job, spec, settings),
    })?;
    Ok((world, hosted))
}

/// The [`Backend`] for any GPU that a spec describes.
pub struct Gpu {
    /// See [`Settings::relaxed`].
    pub relaxed: bool,
}

impl Gpu {
    fn hardware(&self, spec: &Spec) -> Hardware {
        Hardware::new(spec, Settings { tensor_cores: true, relaxed: self.relaxed, ..Settings::default() })
    }
}

impl Backend for Gpu {
    fn candidates(&self, function: &Function, eval: &Eval, outer: &Ranges, _: &Spec) -> Vec<Candidate> {
        layouts::candidates(function, eval, outer)
    }

    fn integer_factor(&self, _: &Spec) -> Type {
        Type::I8
    }

    fn nests(&self, function: &mut Function, uses: &Uses, kind: Nesting, spec: &Spec) -> Vec<Nest> {
        match kind {
            Nesting::Chains { longest } => nests::chains(function, uses, longest, spec, &self.hardware(spec)),
            Nesting::Reductions => nests::versions::nests(function, &self.hardware(spec)),
            // The layouts come first, so that the products' operands lie as their tiles need.
            Nesting::Attention => Vec::new(),
        }
    }

    /// The schedule only says how constants are packed: along the reduction, or along the last output axis.
    fn schedule(&self, function: &Function, eval: &Eval, outer: &Ranges, spec: &Spec) -> Eval {
        let eval = if eval.is_rectangular() { lowering::arrange(function, eval, outer) } else { eval.clone() };
        let dot = Contraction::of(function, &eval, outer, &self.hardware(spec)).is_some()
            || teams::reads_along_reduction(function, &eval, outer);
        let width = eval.extents.last().and_then(Index::fixed).unwrap_or(1).max(1);
        let vector = eval.extents.len().saturating_sub(1);
        Eval { schedule: Some(Schedule { dot, ..Schedule::along(vector, width) }), ..eval }
    }
}
