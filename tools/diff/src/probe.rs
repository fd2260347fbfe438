//! Builds a library that shows what each kernel writes.
//!
//! The passes run as for any library. Only then is each instruction followed by Copies of the bags that it wrote into
//! new outputs, so the kernels, their schedules, the packed weights and the arena are those that ship.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use coco::evaluate::Tensor;
use coco::index::Var;
use coco::{Bag, BagId, Control, Error, Function, Instr, Module, Port, Result, Role, Type, Work};
use llvm::web;
use mim::World;
use mim::program::Entry;
use modelc_compiler::stages;
use modelc_runtime::{DataType, Library, Options, Session};
use object::{Object, ObjectSection};

use crate::{Model, tensors, variants};

/// One instruction, or one whole block of control flow.
pub(crate) struct Segment {
    pub positions: Range<usize>,
    /// The bags that are copied out after it. Their outputs follow the model's own, in order.
    pub bags: Vec<BagId>,
}

pub struct Probe {
    /// The entries before the passes.
    pub(crate) imported: Vec<Function>,
    /// The entries after them, and without the Copies.
    pub(crate) functions: Vec<Function>,
    pub(crate) segments: Vec<Vec<Segment>>,
    library: Library,
}

impl Probe {
    /// `library` is a file to take the weights from, if they have the same size.
    pub fn build(model: &Model, library: Option<&Path>) -> Result<Self> {
        Self::build_altered(model, library, |_| {}, |_| {})
    }

    /// As [`Probe::build`], with changes to the passes' result and to the kernels, by which tests plant faults.
    pub fn build_altered(
        model: &Model,
        library: Option<&Path>,
        alter_function: impl FnOnce(&mut Function),
        alter_world: impl FnOnce(&mut World),
    ) -> Result<Self> {
        let mut module = model.narrowed.clone();
        stages::optimise(&mut module, &model.options)?;
        alter_function(&mut module.functions[0]);
        let [imported, functions] = [model.functions(), &module.functions].map(tensors::with_named_outputs);
        let segments: Vec<_> = functions.iter().map(segments).collect();
        module.functions.iter_mut().zip(&segments).for_each(|(function, own)| add_copies(function, own));
        // The Copies read elements that are not yet written, which the verifier would refuse.
        let mut world = stages::emit(module, &model.options.clone().verify(false))?;
        alter_world(&mut world);
        let library = match library {
            Some(file) => variants::link(&among_variants(world, model)?, |own| take_weights(file, own))?,
            None => variants::link(&[world], |_| Ok(()))?,
        };
        Ok(Self { imported, functions, segments, library })
    }

    pub(crate) fn session(&self, threads: usize) -> Result<Session> {
        session(&self.library, threads)
    }
}

pub(crate) fn session(library: &Library, threads: usize) -> Result<Session> {
    let options = Options::default().threads(threads).seed(Model::SEED);
    library.session(&options).map_err(|error| Error::machine(error.to_string()))
}

/// The probe's World among stubs of the library's other variants. Variants share weights, so only then is the probe's
/// weight section laid out as the library's is. The stubs never run, and have only their weights and the World's ports.
fn among_variants(world: World, model: &Model) -> Result<Vec<World>> {
    let idle =
        |entry: &Entry| Entry { steps: Vec::new(), script: Vec::new(), shape_kernels: Vec::new(), ..entry.clone() };
    let (entries, mut worlds): (Vec<_>, _) = (world.program.entries.iter().map(idle).collect(), Vec::new());
    for (_, spec) in model.variants.specs.iter().enumerate().filter(|&(number, _)| number != model.variants.running) {
        let mut module = Module { spec: spec.clone(), ..model.narrowed.clone() };
        stages::optimise(&mut module, &model.options)?;
        let mut stub = stages::emit(module, &model.options)?;
        stub.program.entries = entries.clone();
        worlds.push(stub);
    }
    worlds.insert(model.variants.running, world);
    Ok(worlds)
}

/// The entry's outputs, and then the copies.
pub(crate) fn run(session: &mut Session, entry: usize, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let fault =
        |error: modelc_runtime::Error| Error::machine(format!("the build that shows its layers failed: {error}"));
    let lacking = || Error::bug("the runtime and the compiler have different types");
    let mut given = Vec::new();
    for input in inputs {
        let shape: Vec<usize> = input.shape.iter().map(|&extent| extent as usize).collect();
        let dtype = DataType::from_code(input.ty.code()).ok_or_else(lacking)?;
        given.push(modelc_runtime::Tensor::from_bytes(dtype, &shape, &input.data).map_err(fault)?);
    }
    let own = |output: &modelc_runtime::Tensor| {
        let (ty, shape) = (Type::from_code(output.dtype().code()).ok_or_else(lacking)?, output.shape());
        Ok(Tensor { ty, shape: shape.iter().map(|&n| n as i64).collect(), data: output.bytes().to_vec().into() })
    };
    session.run_entry(entry, &given).map_err(fault)?.iter().map(own).collect()
}

pub(crate) fn segments(function: &Function) -> Vec<Segment> {
    // Where each dimension gets its last value. An output's shape cannot follow a later change.
    let mut settled = vec![0; function.dims.len()];
    for (position, instr) in function.body.iter().enumerate() {
        if let Work::Control(Control::Define { dims, .. }) = &instr.work {
            dims.iter().for_each(|&dim| settled[dim] = position);
        }
    }
    let (mut segments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (position, instr) in function.body.iter().enumerate() {
        match instr.work {
            Work::Control(Control::If(_) | Control::Loop) => depth += 1,
            Work::Control(Control::End) => depth -= 1,
            _ => {}
        }
        if depth > 0 {
            continue;
        }
        let positions = std::mem::replace(&mut start, position + 1)..position + 1;
        let outlives = |bag: &Bag| bag.role != Role::Local && (bag.role != Role::Temporary || positions.len() == 1);
        let mut changes = |var| matches!(var, Var::Dim(dim) if settled[dim] > position);
        let mut bags: Vec<BagId> = function.body[positions.clone()].iter().flat_map(|i| i.writes(function)).collect();
        bags.retain(|&bag| outlives(&function[bag]) && !function[bag].shape.iter().any(|n| n.any_var(&mut changes)));
        bags.sort_unstable();
        bags.dedup();
        segments.push(Segment { positions, bags });
    }
    segments
}

fn add_copies(function: &mut Function, segments: &[Segment]) {
    let body = std::mem::take(&mut function.body);
    for segment in segments {
        function.body.extend_from_slice(&body[segment.positions.clone()]);
        for &bag in &segment.bags {
            let copy = function.add_bag(Bag::new(function[bag].ty, function[bag].shape.clone(), Role::Output));
            let work = Work::Copy { from: function.add_whole(bag), into: function.add_whole(copy) };
            function.body.push(Instr { work, nodes: Vec::new() });
            function.outputs.push(Port { name: format!("copy {}", copy.0), bag: copy, quantisation: None });
        }
    }
}

fn take_weights(from: &Path, into: &Path) -> Result<()> {
    let [relaxed, own] = [from, into].map(web::relaxed_module);
    if relaxed.is_file() && own.is_file() {
        take_weights(&relaxed, &own)?;
    }
    let section = |file: &[u8]| object::File::parse(file).ok()?.section_by_name(llvm::WEIGHTS_SECTION)?.file_range();
    let span = |file: &[u8]| web::weights_range(file).or_else(|| section(file));
    let theirs = files::read(from)?;
    let Some(((start, size), (place, room))) = span(&theirs).zip(span(&files::read(into)?)) else { return Ok(()) };
    let Some(weights) = theirs.get(start as usize..start.saturating_add(size) as usize).filter(|_| size == room) else {
        return Ok(());
    };
    let written = File::options().write(true).open(into).and_then(|file| file.write_all_at(weights, place));
    written.map_err(|error| Error::machine(format!("cannot write {}: {error}", into.display())))
}
