//! Writes the host program as an LLVM module: the tables of `support/program.h` and `modelc.h`, and the exports.

mod constant;
mod entry;

use std::fmt::Write;

use mim::program::{Entry, Port, Size};

pub use self::constant::c;
use self::constant::{Constant, Pointer, Tables};
use crate::block::Block;
use crate::system::Format;
use crate::variant::Variant;
use crate::weights::{self, WeightSection};
use crate::{ptx, timing, web};

/// The functions of `modelc.h`: name, result and parameters.
pub const EXPORTS: [(&str, &str, &str); 6] = [
    ("describe", "ptr", ""),
    ("create", "i32", "ptr %options, ptr %session"),
    ("run", "i32", "ptr %session, i32 %entry, ptr %inputs, ptr %outputs"),
    ("reset", "i32", "ptr %session"),
    ("error", "ptr", "ptr %session"),
    ("destroy", "void", "ptr %session"),
];

/// The `Device` of `support/cuda.c`.
const CUDA: &str = "support.cuda";

const DETAILS: &str = "modelc.details";

/// The text that `modelc_describe` gives is a module of its own, since it tells the sizes of the others.
pub fn details(text: &str) -> String {
    Constant::characters(text).define(DETAILS)
}

/// An array of 32-bit numbers.
pub fn numbers(symbol: &str, numbers: &[usize]) -> String {
    let items = Vec::from_iter(numbers.iter().map(|number| format!("i32 {number}"))).join(", ");
    Constant { ty: format!("[{} x i32]", numbers.len()), value: format!("[{items}]") }.define(symbol)
}

/// `modules` has the PTX of each variant for a GPU.
pub fn module(
    variants: &[Variant],
    modules: &[Option<String>],
    section: &WeightSection,
    is_timed: bool,
    prefix: &str,
) -> String {
    let (mut tables, entries) = (Tables::default(), &variants[0].world.program.entries);
    let model = c::modelc_model {
        abi: c::ABI_VERSION as u32,
        entry_count: entries.len() as u32,
        entries: tables.array(entries, |tables, entry| tables.describe_entry(entry, &entry.inputs, &entry.outputs)),
        details: Pointer::to(DETAILS),
    };
    let program = c::Program {
        model: tables.global(model),
        variants: tables.array(variants, |tables, variant| {
            tables.variant(variant, modules[variant.number].as_deref(), section, is_timed)
        }),
        variant_count: variants.len() as i64,
    };
    let mut text = tables.text + &Constant::from(program).define("modelc_program");
    for symbol in [weights::SYMBOL, CUDA, DETAILS] {
        _ = writeln!(text, "@{symbol} = external hidden constant i8");
    }
    text.extend(is_timed.then(timing::pointers));
    for variant in variants {
        for (id, _) in &variant.on_host {
            _ = writeln!(text, "declare hidden i32 @{}(ptr, ptr, i64, i64, i64)", variant.symbol(*id));
        }
    }
    for (name, result, parameters) in EXPORTS {
        let (bind, value) = if result == "void" { ("", "") } else { ("%result = ", "%result") };
        _ = writeln!(text, "declare hidden {result} @support.{name}({parameters})");
        _ = writeln!(text, "define {result} @{prefix}_{name}({parameters}) nounwind {{");
        _ = writeln!(text, "  {bind}tail call {result} @support.{name}({parameters})\n  ret {result} {value}\n}}");
    }
    text
}

impl Tables {
    fn variant(&mut self, variant: &Variant, ptx: Option<&str>, section: &WeightSection, is_timed: bool) -> c::Variant {
        let (program, [state, weights], mut steps) = (&variant.world.program, &section.placements[variant.number], 0);
        let start = || match variant.platform.system.format {
            Format::Wasm => Pointer::at(web::module::WEIGHTS_ADDRESS),
            _ => Pointer::to(weights::SYMBOL),
        };
        c::Variant {
            entries: self.array(&program.entries, |tables, entry| {
                steps += entry.steps.len();
                tables.entry(variant, entry, weights, is_timed.then_some(steps - entry.steps.len()))
            }),
            features: self.array(&variant.features, |tables, feature| c::Feature {
                leaf: feature.register.leaf.into(),
                subleaf: feature.register.subleaf.into(),
                word: feature.register.word.into(),
                bit: feature.bit.into(),
                saved_state: feature.saved_state.into(),
                message: tables
                    .string(&format!("this machine lacks {}; compile the model for its processor", feature.name)),
            }),
            feature_count: variant.features.len() as i64,
            weights: start().plus(weights.base),
            weight_bytes: program.weights.bytes as i64,
            initial_state: start().plus(state.base),
            state_bytes: program.state.bytes as i64,
            carried_count: program.carried().len() as i64,
            seed_offset: program.seed.map_or(-1, |offset| offset as i64),
            cuda: ptx.map_or_else(Pointer::null, |ptx| self.cuda(variant, ptx, is_timed)),
            layout: variant.block.as_ref().map_or_else(Pointer::null, |block| self.layout(block)),
        }
    }

    fn layout(&mut self, block: &Block) -> Pointer {
        let [scratch, state, sizes, dims, bindings, buffers, carried, session, end] = block.starts;
        let carried_places = self.array(&block.carried, |_, &place| place);
        self.global(c::Layout { scratch, state, sizes, dims, bindings, buffers, carried, session, end, carried_places })
    }

    fn cuda(&mut self, variant: &Variant, ptx: &str, is_timed: bool) -> Pointer {
        let launches = self.array(&variant.on_gpu, |tables, (id, _)| {
            let kernel = &variant.world.kernels[id.0 as usize];
            let (launch, slots) = (kernel.launch.expect("the kernel has been compiled for a GPU"), kernel.slots());
            c::Launch {
                name: tables.string(&ptx::symbol(*id, kernel)),
                threads: launch.threads.into(),
                shared_bytes: launch.shared_bytes.into(),
                overlaps: launch.overlaps.into(),
                buffer_count: kernel.buffers.len() as i64,
                slots: tables.array(&slots, |_, &slot| i64::from(slot)),
                slot_count: slots.len() as i64,
            }
        });
        let cuda = c::Cuda {
            device: Pointer::to(CUDA),
            ptx: self.string(ptx),
            capability: variant.world.spec.capability().unwrap_or(0).into(),
            launches,
            launch_count: variant.on_gpu.len() as i64,
            timer: if is_timed { Pointer::to(timing::GPU_TIMER) } else { Pointer::null() },
        };
        self.global(cuda)
    }

    fn describe_entry<'a>(
        &mut self,
        entry: &Entry,
        inputs: impl IntoIterator<Item = &'a Port>,
        outputs: impl IntoIterator<Item = &'a Port>,
    ) -> c::modelc_entry {
        let (inputs, outputs) = (Vec::from_iter(inputs), Vec::from_iter(outputs));
        let describe = |tables: &mut Self, port| tables.describe_port(entry, port);
        c::modelc_entry {
            name: self.string(&entry.name),
            input_count: inputs.len() as u32,
            output_count: outputs.len() as u32,
            inputs: self.array(inputs, describe),
            outputs: self.array(outputs, describe),
        }
    }

    fn describe_port(&mut self, entry: &Entry, port: &Port) -> c::modelc_port {
        let name = |size| if let Size::Slot(slot) = size { entry.dims.get(slot as usize)?.name.as_ref() } else { None };
        let (scale, zero_point) = port.quantisation.unwrap_or_default();
        c::modelc_port {
            name: self.string(&port.name),
            dims: self.array(&port.shape, |_, size| size.fixed().unwrap_or(-1)),
            dim_names: self
                .array(&port.shape, |tables, &size| name(size).map_or_else(Pointer::null, |name| tables.string(name))),
            rank: port.shape.len() as i32,
            dtype: port.ty.code(),
            scale,
            zero_point,
        }
    }
}
