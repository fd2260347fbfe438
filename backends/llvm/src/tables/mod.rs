//! Writes the host program as an LLVM module: the tables of `support/program.h` and `modelc.h`, and the exports.

mod constant;

use std::fmt::Write;
use std::ops::RangeInclusive;

use coco::spec::Device;
use mim::program::{Action, Entry, KernelId, Place, Port, Region, Size};

use self::constant::{Constant, Tables, address, datum, int, long, null, record};
use crate::features::Feature;
use crate::variant::Variant;
use crate::weights::{self, Placement, WeightSection};
use crate::{ptx, timing};

/// The functions of `modelc.h`: name, result and parameters.
pub const EXPORTS: [(&str, &str, &str); 6] = [
    ("describe", "ptr", ""),
    ("create", "i32", "ptr %options, ptr %session"),
    ("run", "i32", "ptr %session, i32 %entry, ptr %inputs, ptr %outputs"),
    ("reset", "i32", "ptr %session"),
    ("error", "ptr", "ptr %session"),
    ("destroy", "void", "ptr %session"),
];

const ABI: i32 = 1;

/// The `Device` of `support/cuda.c`.
const CUDA: &str = "support.cuda";

const DETAILS: &str = "modelc.details";

/// The text that `modelc_describe` gives is a module of its own, since it tells the sizes of the others.
pub fn details(text: &str) -> String {
    let Constant { ty, value } = constant::characters(text);
    format!("@{DETAILS} = hidden constant {ty} {value}\n")
}

/// `modules` has the PTX of each variant for a GPU.
pub fn module(
    variants: &[Variant],
    modules: &[Option<String>],
    section: &WeightSection,
    is_timed: bool,
    prefix: &str,
) -> String {
    let mut tables = Tables::default();
    let described: Vec<_> =
        variants[0].world.program.entries.iter().map(|entry| tables.describe_entry(entry)).collect();
    let count = int(described.len() as i32);
    let model = record([int(ABI), count, tables.array(described), address(DETAILS)]);
    let rows = variants
        .iter()
        .zip(modules)
        .map(|(variant, ptx)| tables.variant(variant, ptx.as_deref(), section, is_timed))
        .collect();
    let root = record([tables.array(vec![model]), tables.array(rows), long(variants.len() as i64)]);
    let mut text = tables.text;
    _ = writeln!(text, "@modelc_program = hidden constant {} {}", root.ty, root.value);
    for symbol in [weights::SYMBOL, CUDA, DETAILS] {
        _ = writeln!(text, "@{symbol} = external hidden constant i8");
    }
    text.extend(is_timed.then(timing::pointers));
    for (variant, (id, _)) in
        variants.iter().flat_map(|variant| variant.on_host.iter().map(move |kernel| (variant, kernel)))
    {
        _ = writeln!(text, "declare hidden i32 @{}(ptr, ptr, i64, i64)", variant.symbol(*id));
    }
    for (name, result, parameters) in EXPORTS {
        let (bind, value) = if result == "void" { ("", "") } else { ("%result = ", "%result") };
        _ = writeln!(text, "declare hidden {result} @support.{name}({parameters})");
        _ = writeln!(text, "define {result} @{prefix}_{name}({parameters}) nounwind {{");
        _ = writeln!(text, "  {bind}tail call {result} @support.{name}({parameters})\n  ret {result} {value}\n}}");
    }
    text
}

fn size(size: Size) -> Constant {
    match size {
        Size::Fixed(number) => record([long(number), long(-1)]),
        Size::Slot(slot) => record([long(0), long(slot.into())]),
    }
}

fn region(entry: &Entry, region: Region) -> i64 {
    match region {
        Region::Arena => 0,
        Region::Weights => 1,
        Region::State => 2,
        Region::Scratch => 3,
        Region::Input(index) => 4 + i64::from(index),
        Region::Output(index) => 4 + entry.inputs.len() as i64 + i64::from(index),
        Region::Block(index) => 4 + (entry.inputs.len() + entry.outputs.len()) as i64 + i64::from(index),
    }
}

fn offset(place: &Place, weights: &Placement) -> Constant {
    match (place.region, place.offset) {
        (Region::Weights, Size::Fixed(offset)) => size(Size::Fixed(weights.offset(offset))),
        (_, offset) => size(offset),
    }
}

impl Tables {
    fn variant(&mut self, variant: &Variant, ptx: Option<&str>, section: &WeightSection, is_timed: bool) -> Constant {
        let (program, placements, mut steps) = (&variant.world.program, &section.placements[variant.number], 0);
        let entry = |entry: &Entry| {
            steps += entry.steps.len();
            self.entry(variant, entry, &placements[1], is_timed.then_some(steps - entry.steps.len()))
        };
        let entries = program.entries.iter().map(entry).collect();
        let probes = variant.features.iter().map(|feature| self.feature(feature)).collect();
        let [state, weights] = placements
            .each_ref()
            .map(|image| datum("ptr", format!("getelementptr (i8, ptr @{}, i64 {})", weights::SYMBOL, image.base)));
        record([
            self.array(entries),
            self.array(probes),
            long(variant.features.len() as i64),
            weights,
            long(program.weights.bytes as i64),
            state,
            long(program.state.bytes as i64),
            long(program.seed.map_or(-1, |offset| offset as i64)),
            ptx.map_or_else(null, |ptx| self.cuda(variant, ptx, is_timed)),
        ])
    }

    fn cuda(&mut self, variant: &Variant, ptx: &str, is_timed: bool) -> Constant {
        let launch = |(id, _): &(KernelId, _)| {
            let kernel = &variant.world.kernels[id.0 as usize];
            let (launch, slots) = (kernel.launch.expect("the kernel has been compiled for a GPU"), kernel.slots());
            record([
                self.string(&ptx::symbol(*id, kernel)),
                long(launch.threads.into()),
                long(launch.shared_bytes.into()),
                long(launch.overlaps.into()),
                long(kernel.buffers.len() as i64),
                self.array(slots.iter().map(|&slot| long(slot.into())).collect()),
                long(slots.len() as i64),
            ])
        };
        let launches = variant.on_gpu.iter().map(launch).collect();
        let cuda = record([
            address(CUDA),
            self.string(ptx),
            long(variant.world.spec.capability().unwrap_or(0).into()),
            self.array(launches),
            long(variant.on_gpu.len() as i64),
            if is_timed { address(timing::GPU_TIMER) } else { null() },
        ]);
        self.array(vec![cuda])
    }

    fn feature(&mut self, feature: &Feature) -> Constant {
        let refusal = format!("this machine lacks {}; compile the model for its processor", feature.name);
        let [leaf, subleaf, word, bit, saved_state] =
            [feature.leaf, feature.subleaf, feature.word, feature.bit, feature.saved_state].map(|n| long(n.into()));
        record([leaf, subleaf, word, bit, saved_state, self.string(&refusal)])
    }

    fn describe_entry(&mut self, entry: &Entry) -> Constant {
        let [inputs, outputs] = [&entry.inputs, &entry.outputs].map(|ports| {
            let described = ports.iter().map(|port| self.describe_port(entry, port)).collect();
            self.array(described)
        });
        let name = self.string(&entry.name);
        record([name, inputs, outputs, int(entry.inputs.len() as i32), int(entry.outputs.len() as i32)])
    }

    fn describe_port(&mut self, entry: &Entry, port: &Port) -> Constant {
        let (mut extents, mut names) = (Vec::new(), Vec::new());
        for &size in &port.shape {
            let (extent, name) = match size {
                Size::Fixed(extent) => (extent, None),
                Size::Slot(slot) => (-1, entry.dims.get(slot as usize).and_then(|dim| dim.name.as_ref())),
            };
            extents.push(long(extent));
            names.push(name.map_or_else(null, |name| self.string(name)));
        }
        let (scale, zero_point) = port.quantisation.unwrap_or_default();
        record([
            self.string(&port.name),
            self.array(extents),
            self.array(names),
            int(port.shape.len() as i32),
            int(port.ty.code()),
            int(scale.to_bits() as i32),
            int(zero_point),
        ])
    }

    fn shape(&mut self, port: &Port, is_late: bool) -> Constant {
        let dims = self.array(port.shape.iter().copied().map(size).collect());
        record([dims, long(port.ty.bytes() as i64), self.string(port.ty.name()), long(is_late.into())])
    }

    /// The kinds are numbered as in `program.h`.
    fn action(&mut self, entry: &Entry, action: &Action, weights: &Placement) -> Constant {
        let none = Size::Fixed(0);
        let offset = match action {
            Action::Define { from: place, .. } | Action::Transfer { place, .. } => offset(place, weights),
            _ => size(none),
        };
        let (kind, number, amount, targets, text) = match action {
            Action::Run(steps) => (0, steps.start.into(), Size::Fixed(steps.end.into()), Vec::new(), ""),
            Action::Define { from, slots, label, .. } => {
                let target = |(slot, range): &(u32, RangeInclusive<i64>)| {
                    record([long((*slot).into()), long(*range.start()), long(*range.end())])
                };
                (1, region(entry, from.region), none, slots.iter().map(target).collect(), &label[..])
            }
            Action::Require(check) => (2, check.slot.into(), none, Vec::new(), &check.message[..]),
            Action::Jump { to, unless } => (3, (*to).into(), *unless, Vec::new(), ""),
            Action::Reserve { region: reserved, bytes } => (4, region(entry, *reserved), *bytes, Vec::new(), ""),
            Action::Transfer { to, place, bytes } => {
                (if *to == Device::Cpu { 5 } else { 6 }, region(entry, place.region), *bytes, Vec::new(), "")
            }
        };
        let count = long(targets.len() as i64);
        let shape_kernels =
            if let Action::Define { shape_kernels, .. } = action { shape_kernels.clone() } else { 0..0 };
        let (first, end) = (long(shape_kernels.start as i64), long(shape_kernels.end as i64));
        record([
            long(kind),
            long(number),
            size(amount),
            offset,
            self.array(targets),
            count,
            first,
            end,
            self.string(text),
        ])
    }

    /// In a timed library, `timed_from` is the number of its first step.
    fn entry(&mut self, variant: &Variant, entry: &Entry, weights: &Placement, timed_from: Option<usize>) -> Constant {
        let late = |n: u32| {
            entry
                .script
                .iter()
                .any(|action| matches!(action, Action::Reserve { region, .. } if *region == Region::Output(n)))
        };
        let outputs = entry.outputs.iter().zip(0..).map(|(port, n)| (port, late(n)));
        let ports = entry
            .inputs
            .iter()
            .map(|port| (port, false))
            .chain(outputs)
            .map(|(port, late)| self.shape(port, late))
            .collect();
        let dims = entry.dims.iter().map(|dim| record([long(dim.min.max(0)), long(dim.max)])).collect();
        let checks =
            entry.checks.iter().map(|check| record([long(check.slot.into()), self.string(&check.message)])).collect();
        let (mut steps, mut places) = (Vec::new(), Vec::new());
        for step in &entry.steps {
            let launch = variant.on_gpu.binary_search_by_key(&step.kernel, |(id, _)| *id).ok();
            let kernel = match (launch, timed_from) {
                (Some(_), _) => null(),
                (None, None) => address(&variant.symbol(step.kernel)),
                (None, Some(first)) => {
                    let (symbol, text) = timing::timed_wrapper(first + steps.len(), &variant.symbol(step.kernel));
                    self.text += &text;
                    address(&symbol)
                }
            };
            let (number, cycles) = (long(launch.unwrap_or(0) as i64), long(step.cycles.min(1 << 48) as i64));
            steps.push(record([
                kernel,
                number,
                long(places.len() as i64),
                size(step.tasks),
                cycles,
                self.string(&step.label),
            ]));
            let place = |place: &Place| {
                record([long(region(entry, place.region)), offset(place, weights), long(launch.is_some().into())])
            };
            places.extend(step.buffers.iter().map(place));
        }
        let whole = [Action::Run(0..entry.steps.len() as u32)];
        let script = if entry.script.is_empty() { &whole } else { &entry.script[..] };
        let actions = script.iter().map(|action| self.action(entry, action, weights)).collect();
        let reserved = script
            .iter()
            .filter_map(|action| if let Action::Reserve { region, .. } = action { Some(*region) } else { None });
        let regions = entry.steps.iter().flat_map(|step| &step.buffers).map(|place| place.region).chain(reserved);
        let blocks = regions.filter_map(|region| if let Region::Block(n) = region { Some(n + 1) } else { None }).max();
        let place_count = long(places.len() as i64);
        record([
            self.array(ports),
            self.array(dims),
            long(entry.dims.len() as i64),
            long(entry.slots.into()),
            self.array(entry.shape_kernels.iter().map(|&id| address(&variant.symbol(id))).collect()),
            long(entry.shape_kernels.len() as i64),
            self.array(checks),
            long(entry.checks.len() as i64),
            size(entry.arena_bytes),
            size(entry.scratch_bytes),
            self.array(steps),
            long(entry.steps.len() as i64),
            self.array(places),
            place_count,
            self.array(actions),
            long(script.len() as i64),
            long(blocks.unwrap_or(0).into()),
        ])
    }
}
