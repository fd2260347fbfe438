//! Writes the host program as an LLVM module: the tables of `support/program.h` and `modelc.h`, and the exports.

use std::fmt::Write;
use std::ops::RangeInclusive;

use mim::program::{Action, Entry, KernelId, Place, Port, Program, Region, Size};

use crate::Options;
use crate::features::Feature;
use crate::images::{FIRST_STATE, WEIGHTS};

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

pub fn kernel_symbol(id: KernelId) -> String {
    // The dot keeps it apart from any name that a prefix can make.
    format!("kernel.{}", id.0)
}

/// The kernels that the program calls, each once, in rising order.
pub fn called_kernels(program: &Program) -> Vec<KernelId> {
    let called = |entry: &Entry| entry.steps.iter().map(|step| step.kernel).chain(entry.measure).collect::<Vec<_>>();
    let mut ids: Vec<_> = program.entries.iter().flat_map(called).collect();
    ids.sort();
    ids.dedup();
    ids
}

pub fn module(program: &Program, features: &[&Feature], options: &Options) -> String {
    let mut tables = Tables::default();
    let described: Vec<_> = program.entries.iter().map(|entry| tables.describe_entry(entry)).collect();
    let count = int(described.len() as i32);
    let model = record([int(ABI), count, tables.array(described), tables.string(&options.details)]);
    let entries = program.entries.iter().map(|entry| tables.entry(entry)).collect();
    let probes = features.iter().map(|feature| tables.feature(feature)).collect();
    let root = record([
        tables.array(vec![model]),
        tables.array(entries),
        tables.array(probes),
        long(features.len() as i64),
        address(WEIGHTS),
        address(FIRST_STATE),
        long(program.state.bytes as i64),
    ]);
    let mut text = tables.text;
    _ = writeln!(text, "@modelc_program = hidden constant {} {}", root.ty, root.value);
    for image in [WEIGHTS, FIRST_STATE] {
        _ = writeln!(text, "@{image} = external hidden constant i8");
    }
    for id in called_kernels(program) {
        _ = writeln!(text, "declare hidden i32 @{}(ptr, ptr, i64, i64)", kernel_symbol(id));
    }
    for (name, result, parameters) in EXPORTS {
        let (bind, value) = if result == "void" { ("", "") } else { ("%result = ", "%result") };
        _ = writeln!(text, "declare hidden {result} @support.{name}({parameters})");
        _ = writeln!(text, "define {result} @{}_{name}({parameters}) nounwind {{", options.prefix);
        _ = writeln!(text, "  {bind}tail call {result} @support.{name}({parameters})\n  ret {result} {value}\n}}");
    }
    text
}

/// A constant, as LLVM writes its type and its value.
struct Datum {
    ty: String,
    value: String,
}

fn datum(ty: &str, value: impl ToString) -> Datum {
    Datum { ty: ty.into(), value: value.to_string() }
}

fn int(value: i32) -> Datum {
    datum("i32", value)
}

fn long(value: i64) -> Datum {
    datum("i64", value)
}

fn address(symbol: &str) -> Datum {
    datum("ptr", format!("@{symbol}"))
}

fn null() -> Datum {
    datum("ptr", "null")
}

fn list(items: &[Datum]) -> String {
    items.iter().map(|item| format!("{} {}", item.ty, item.value)).collect::<Vec<_>>().join(", ")
}

fn record<const N: usize>(fields: [Datum; N]) -> Datum {
    let types: Vec<_> = fields.iter().map(|field| field.ty.as_str()).collect();
    Datum { ty: format!("{{{}}}", types.join(", ")), value: format!("{{{}}}", list(&fields)) }
}

fn size(size: Size) -> Datum {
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

fn place(entry: &Entry, place: &Place) -> Datum {
    record([long(region(entry, place.region)), size(place.offset)])
}

#[derive(Default)]
struct Tables {
    text: String,
    count: usize,
}

impl Tables {
    /// Defines a global, and gives its address.
    fn define(&mut self, ty: String, value: String) -> Datum {
        self.count += 1;
        _ = writeln!(self.text, "@table.{} = private unnamed_addr constant {ty} {value}", self.count);
        address(&format!("table.{}", self.count))
    }

    /// An empty array has an address too, since callers may take null for a failure.
    fn array(&mut self, items: Vec<Datum>) -> Datum {
        match items.first() {
            Some(first) => self.define(format!("[{} x {}]", items.len(), first.ty), format!("[{}]", list(&items))),
            None => self.define("i64".into(), "0".into()),
        }
    }

    fn string(&mut self, text: &str) -> Datum {
        let escape = |byte: u8| match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
            _ => format!("\\{byte:02X}"),
        };
        let escaped: String = text.bytes().map(escape).collect();
        self.define(format!("[{} x i8]", text.len() + 1), format!("c\"{escaped}\\00\""))
    }

    fn feature(&mut self, feature: &Feature) -> Datum {
        let refusal = format!("this machine lacks {}; compile the model for its processor", feature.name);
        let [leaf, subleaf, word, bit, saved_state] =
            [feature.leaf, feature.subleaf, feature.word, feature.bit, feature.saved_state].map(|n| long(n.into()));
        record([leaf, subleaf, word, bit, saved_state, self.string(&refusal)])
    }

    fn describe_entry(&mut self, entry: &Entry) -> Datum {
        let [inputs, outputs] = [&entry.inputs, &entry.outputs].map(|ports| {
            let described = ports.iter().map(|port| self.describe_port(entry, port)).collect();
            self.array(described)
        });
        let name = self.string(&entry.name);
        record([name, inputs, outputs, int(entry.inputs.len() as i32), int(entry.outputs.len() as i32)])
    }

    fn describe_port(&mut self, entry: &Entry, port: &Port) -> Datum {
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

    fn shape(&mut self, port: &Port, is_late: bool) -> Datum {
        let dims = self.array(port.shape.iter().copied().map(size).collect());
        record([dims, long(port.ty.bytes() as i64), self.string(port.ty.name()), long(is_late.into())])
    }

    /// The kinds are numbered as in `program.h`.
    fn action(&mut self, entry: &Entry, action: &Action) -> Datum {
        let none = Size::Fixed(0);
        let (kind, number, amount, targets, text) = match action {
            Action::Run(steps) => (0, steps.start.into(), Size::Fixed(steps.end.into()), Vec::new(), ""),
            Action::Define { from, slots, label } => {
                let target = |(slot, range): &(u32, RangeInclusive<i64>)| {
                    record([long((*slot).into()), long(*range.start()), long(*range.end())])
                };
                (1, region(entry, from.region), from.offset, slots.iter().map(target).collect(), &label[..])
            }
            Action::Require(check) => (2, check.slot.into(), none, Vec::new(), &check.message[..]),
            Action::Jump { to, unless } => (3, (*to).into(), *unless, Vec::new(), ""),
            Action::Reserve { region: reserved, bytes } => (4, region(entry, *reserved), *bytes, Vec::new(), ""),
        };
        let count = long(targets.len() as i64);
        record([long(kind), long(number), size(amount), self.array(targets), count, self.string(text)])
    }

    fn entry(&mut self, entry: &Entry) -> Datum {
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
            let (kernel, cycles) = (address(&kernel_symbol(step.kernel)), step.cycles.min(1 << 48) as i64);
            let label = self.string(&step.label);
            steps.push(record([kernel, long(places.len() as i64), size(step.tasks), long(cycles), label]));
            places.extend(step.buffers.iter().map(|buffer| place(entry, buffer)));
        }
        let whole = [Action::Run(0..entry.steps.len() as u32)];
        let script = if entry.script.is_empty() { &whole } else { &entry.script[..] };
        let actions = script.iter().map(|action| self.action(entry, action)).collect();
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
            entry.measure.map_or_else(null, |id| address(&kernel_symbol(id))),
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
