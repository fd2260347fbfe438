//! One World of a library: the spec that holds in each of its kernels, and their code.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use coco::spec::{Device, Spec};
use coco::{Error, Result};
use mim::World;
use mim::program::{Entry, KernelId, Program};
use rayon::prelude::*;

use crate::block::Block;
use crate::features::{self, Feature};
use crate::machine::{self, Compiled, Form, Machine};
use crate::platform::Platform;
use crate::targets::check_device;
use crate::{emit, ptx};

pub struct Variant<'a> {
    pub world: &'a World,
    /// Its position in the library.
    pub number: usize,
    /// The host's platform, even for a GPU's variant.
    pub platform: &'static Platform,
    /// The extensions that the host's processor must have.
    pub features: Vec<Feature>,
    /// Only a microcontroller's has one.
    pub block: Option<Block>,
    /// The kernels that the program calls on the host and on the GPU, in rising order.
    pub on_host: Vec<(KernelId, Spec)>,
    pub on_gpu: Vec<(KernelId, Spec)>,
}

/// Counts the compiled kernels, and reports that count and the total after each.
pub struct Progress<'a> {
    pub done: AtomicUsize,
    pub total: usize,
    pub report: &'a (dyn Fn(usize, usize) + Sync),
}

/// The kernels that the program calls, each once, in rising order.
fn called_kernels(program: &Program) -> Vec<KernelId> {
    let called = |entry: &Entry| {
        entry.steps.iter().map(|step| step.kernel).chain(entry.shape_kernels.clone()).collect::<Vec<_>>()
    };
    let mut ids: Vec<_> = program.entries.iter().flat_map(called).collect();
    ids.sort();
    ids.dedup();
    ids
}

impl<'a> Variant<'a> {
    pub fn new(number: usize, world: &'a World) -> Result<Self> {
        world.spec.verify()?;
        let host = world.spec.combine_with(&world.spec.host())?;
        let platform = Platform::of(&host)?;
        check_device(&world.spec)?;
        let with_spec = |id: KernelId| Ok((id, world.spec.combine_with(&world.kernels[id.0 as usize].spec)?));
        let kernels = called_kernels(&world.program).into_iter().map(with_spec).collect::<Result<Vec<_>>>()?;
        let (on_host, on_gpu): (Vec<_>, Vec<_>) =
            kernels.into_iter().partition(|(_, spec)| spec.device() == Device::Cpu);
        let mut features = Vec::new();
        for spec in [&host].into_iter().chain(on_host.iter().map(|(_, spec)| spec)) {
            features.extend(features::features_of(platform.instructions, spec)?);
        }
        features.retain(|_| !host.is_microcontroller());
        features.sort_by_key(|feature| feature.name);
        features.dedup_by_key(|feature| feature.name);
        let block = Block::of(world)?;
        Ok(Variant { world, number, platform, features, block, on_host, on_gpu })
    }

    /// The symbol of a kernel on the host. The dots keep it apart from any name that a prefix can make.
    pub fn symbol(&self, id: KernelId) -> String {
        format!("kernel.{}.{}", self.number, id.0)
    }

    pub fn compile(&self, kernels: &[(KernelId, Spec)], form: Form, progress: &Progress) -> Result<Vec<Compiled>> {
        let compile = |(id, spec): &(KernelId, Spec)| {
            let kernel = &self.world.kernels[id.0 as usize];
            let text = match spec.device() {
                Device::Cpu => emit::module(&self.symbol(*id), kernel, spec),
                Device::Cuda => emit::gpu::module(&ptx::symbol(*id, kernel), kernel, spec),
            };
            let compiled = Machine::of(spec).and_then(|machine| machine::compile(&machine, text?, form));
            (progress.report)(progress.done.fetch_add(1, Ordering::Relaxed) + 1, progress.total);
            compiled.map_err(|error: Error| error.within(format_args!("kernel {} ({})", id.0, kernel.name)))
        };
        // The largest go first, so that the threads finish together.
        let mut queue: Vec<_> = kernels.iter().enumerate().collect();
        queue.sort_by_key(|(_, (id, _))| Reverse(self.world.kernels[id.0 as usize].nodes.iter().len()));
        // Gathering every result first makes the error that is reported the same in every compile.
        let results: BTreeMap<_, _> = queue.into_iter().par_bridge().map(|(n, kernel)| (n, compile(kernel))).collect();
        results.into_values().collect()
    }

    /// `None` for a CPU.
    pub fn ptx(&self, progress: &Progress) -> Result<Option<String>> {
        let spec = &self.world.spec;
        let texts = || {
            Ok::<_, Error>(Vec::from_iter(
                self.compile(&self.on_gpu, Form::Assembly, progress)?.into_iter().map(|it| it.bytes),
            ))
        };
        let join = || ptx::join(spec, &texts()?);
        (spec.device() == Device::Cuda).then(join).transpose()
    }
}
