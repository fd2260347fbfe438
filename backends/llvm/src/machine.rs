//! Drives LLVM: the text of a module goes in, and optimised text, assembly or an object comes out.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::fmt::Display;
use std::sync::Once;

use coco::spec::{Device, Spec};
use coco::{Error, Result};
use inkwell::OptimizationLevel;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::llvm_sys::LLVMDiagnosticSeverity::LLVMDSError;
use inkwell::llvm_sys::core::{
    LLVMContextSetDiagnosticHandler, LLVMDisposeMessage, LLVMGetDiagInfoDescription, LLVMGetDiagInfoSeverity,
};
use inkwell::llvm_sys::prelude::LLVMDiagnosticInfoRef;
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::{FlagBehavior, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, FileType, InitializationConfig, RelocMode, Target, TargetTriple};

use crate::platform::Platform;
use crate::ptx;
use crate::system::{Format, NONE};

/// Kernels arrive vectorised and unrolled, so LLVM only has to tidy them.
const PASSES: &str = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

/// A command line, which is LLVM's only way to take these. A schedule orders its statements so that a tile fits the
/// registers, and LLVM's defaults make an unrolled tile spill: sinking regroups it by accumulator; the instruction
/// scheduler moves loads early, by two heuristics and when it works from the top; and the allocator, going forwards,
/// may evict an accumulator for a constant of another loop. Scheduling x86-64 again after allocation only costs time,
/// since its processors reorder. A GPU addresses its shared memory in 32 bits.
const SETTINGS: [&CStr; 8] = [
    c"modelc",
    c"-instcombine-code-sinking=false",
    c"-misched-cyclicpath=false",
    c"-misched-cluster=false",
    c"-misched-prera-direction=bottomup",
    c"-greedy-reverse-local-assignment",
    c"-post-RA-scheduler=false",
    c"-nvptx-short-ptr",
];

/// What LLVM writes code for, unless a function's attributes say more.
pub struct Machine {
    /// `None` for a GPU.
    platform: Option<&'static Platform>,
    processor: String,
    features: String,
}

impl Machine {
    pub fn of(spec: &Spec) -> Result<Machine> {
        if spec.device() == Device::Cpu {
            let plain = Machine::from(Platform::of(spec)?);
            // A Cortex-M core's name is also the version of its instruction set.
            let is_named = spec.is_microcontroller() && spec.processor() != "generic";
            return Ok(if is_named { Machine { processor: spec.processor().into(), ..plain } } else { plain });
        }
        let features = format!("+ptx{}", ptx::versions(spec)?.1);
        Ok(Machine { platform: None, processor: spec.processor().into(), features })
    }
}

impl From<&'static Platform> for Machine {
    fn from(platform: &'static Platform) -> Machine {
        let features = platform.reservation().map_or(String::new(), |name| format!("+{name}"));
        Machine { platform: Some(platform), processor: platform.instructions.baseline.into(), features }
    }
}

#[derive(Clone, Copy)]
pub enum Form {
    Optimised,
    Assembly,
    Object,
}

/// The attributes of a function that is compiled for a spec.
pub fn attributes(spec: &Spec) -> String {
    let reservation = Platform::of(spec).ok().and_then(Platform::reservation);
    let mut features: Vec<_> = spec.features().into_iter().chain(reservation).map(|name| format!("+{name}")).collect();
    if spec.is_microcontroller() {
        // The core's name brings every optional part.
        features.insert(0, "-fpregs,-fp64,-fp16,-dsp".into());
    }
    // Where the matrix instructions leave few slots free, a pair of loads takes one more than two single ones.
    features.extend(spec.has_feature("i8mm").then(|| "+disable-ldp".into()));
    let (features, processor, bits) = (features.join(","), spec.processor(), spec.vector_bits());
    format!(r#"nounwind "target-features"="{features}" "tune-cpu"="{processor}" "prefer-vector-width"="{bits}""#)
}

pub struct Compiled {
    pub bytes: Vec<u8>,
    /// The frames of all the module's functions together. They are counted only for a microcontroller.
    pub stack_bytes: u64,
}

/// Each call has a context of its own, so any number may run at once.
pub fn compile(target: &Machine, mut text: String, form: Form) -> Result<Compiled> {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(set_up);
    let triples = target.platform.map(|platform| platform.system.triples(platform.instructions.word));
    let triple = TargetTriple::create(triples.as_ref().map_or(ptx::TRIPLE, |[_, versioned]| versioned));
    let is_bare = target.platform.is_some_and(|platform| platform.system == NONE);
    let is_fixed = is_bare || target.platform.is_some_and(|platform| platform.system.format == Format::Wasm);
    let (level, relocation) = (OptimizationLevel::Default, if is_fixed { RelocMode::Static } else { RelocMode::PIC });
    let machine = Target::from_triple(&triple)
        .map_err(llvm_error)?
        .create_target_machine(&triple, &target.processor, &target.features, level, relocation, CodeModel::Small)
        .ok_or_else(|| llvm_error("no target machine"))?;

    // The parser needs the layout before it meets an instruction.
    let layout = machine.get_target_data().get_data_layout();
    text.insert_str(0, &format!("target datalayout = \"{}\"\n", layout.as_str().to_string_lossy()));
    // It also reads a zero byte just past the end of the text.
    text.push('\0');
    let (stack_bytes, context) = (Cell::new(0), Context::create());
    if is_bare {
        let total = (&raw const stack_bytes).cast_mut().cast();
        // SAFETY: the total outlives the context.
        unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(add_frame), total) };
    }
    let source = MemoryBuffer::create_from_memory_range(&text.as_bytes()[..text.len() - 1], "model");
    let module = context.create_module_from_ir(source).map_err(llvm_error)?;
    module.set_triple(&triple);
    if let Some(platform) = target.platform {
        add_unwinding_and_protection(&context, &module, platform);
    }
    module.verify().map_err(llvm_error)?;
    module.run_passes(PASSES, &machine, PassBuilderOptions::create()).map_err(llvm_error)?;
    let write = |file| Ok(machine.write_to_memory_buffer(&module, file).map_err(llvm_error)?.as_slice().to_vec());
    let bytes: Result<_> = match form {
        Form::Optimised => Ok(module.to_string().into_bytes()),
        Form::Assembly => write(FileType::Assembly),
        Form::Object => write(FileType::Object),
    };
    match stack_bytes.get() {
        u64::MAX => Err(llvm_error("it has no code for something in a kernel")),
        stack_bytes => Ok(Compiled { bytes: bytes?, stack_bytes }),
    }
}

/// LLVM's C interface tells a frame's size only in a warning. An error makes the total the greatest number.
extern "C" fn add_frame(diagnostic: LLVMDiagnosticInfoRef, total: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the `Cell` that it was given. The description is ours to free.
    let (text, severity, total) = unsafe {
        let description = LLVMGetDiagInfoDescription(diagnostic);
        let text = CStr::from_ptr(description).to_string_lossy().into_owned();
        LLVMDisposeMessage(description);
        (text, LLVMGetDiagInfoSeverity(diagnostic), &*total.cast::<Cell<u64>>())
    };
    let size = text.split_once("stack frame size (").and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok());
    total.set(total.get().saturating_add(size.unwrap_or(if severity == LLVMDSError { u64::MAX } else { 0 })));
}

/// Lets profilers and crash reporters unwind from any instruction, and keeps the process's protection on. Firmware
/// has neither, and wants its frames counted.
fn add_unwinding_and_protection<'a>(context: &'a Context, module: &Module<'a>, platform: &Platform) {
    const ASYNCHRONOUS: u64 = 2;
    // Windows has its stack probed by a call, and like Apple's systems follows the frame pointers.
    const PROBES: (&str, &str) = ("probe-stack", "inline-asm");
    const FRAMES: (&str, &str) = ("frame-pointer", "non-leaf");
    let protection = &platform.instructions.protection;
    let (flags, attributes) = match platform.system.format {
        _ if platform.system == NONE => (&[][..], vec![("warn-stack-size", "0")]),
        Format::Elf => (protection.flags, [protection.attributes, &[PROBES]].concat()),
        Format::Coff => (&[][..], vec![FRAMES]),
        Format::MachO(_) => (&[][..], vec![PROBES, FRAMES]),
        Format::Wasm => return,
    };
    for flag in flags {
        module.add_basic_value_flag(flag, FlagBehavior::Override, context.i32_type().const_int(1, false));
    }
    let unwinding = context.create_enum_attribute(Attribute::get_named_enum_kind_id("uwtable"), ASYNCHRONOUS);
    let named = attributes.iter().map(|(key, value)| context.create_string_attribute(key, value));
    for attribute in named.chain((platform.system != NONE).then_some(unwinding)) {
        let defined = module.get_functions().filter(|function| function.count_basic_blocks() > 0);
        defined.for_each(|function| function.add_attribute(AttributeLoc::Function, attribute));
    }
}

fn set_up() {
    Target::initialize_x86(&InitializationConfig::default());
    Target::initialize_aarch64(&InitializationConfig::default());
    Target::initialize_arm(&InitializationConfig::default());
    Target::initialize_nvptx(&InitializationConfig::default());
    Target::initialize_webassembly(&InitializationConfig::default());
    let arguments = SETTINGS.map(CStr::as_ptr);
    // SAFETY: the strings are static and counted, and no thread compiles before this returns.
    unsafe { LLVMParseCommandLineOptions(arguments.len() as i32, arguments.as_ptr(), c"".as_ptr()) };
}

fn llvm_error(cause: impl Display) -> Error {
    Error::bug(format!("LLVM: {cause}"))
}
