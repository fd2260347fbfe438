//! Describes a compile as JSON: briefly inside the library, and in full for the caller.

use coco::spec::Spec;
use mim::World;
use mim::program::{Entry, InPlace, Port, Program, Size};
use ops::metadata::Metadata;
use phase::Statistics;
use serde_json::{Value, json};

use crate::source::Format;
use crate::{Numerics, Options};

const COMPILER: &str = concat!("modelc ", env!("CARGO_PKG_VERSION"));

/// What a library says of itself. It holds nothing that differs between two compiles of one file for the same specs.
/// Each variant has a program unless the compile stops at coco.
pub(crate) fn details(
    format: Format,
    sha256: &str,
    metadata: &Metadata,
    variants: &[(&Spec, Option<&Program>)],
    options: &Options,
) -> Value {
    let format = match format {
        Format::Tflite => "tflite",
        Format::Onnx => "onnx",
    };
    let numerics = match options.numerics {
        Numerics::Standard => "standard",
        Numerics::Exact => "exact",
        Numerics::Relaxed => "relaxed",
    };
    let target = |&(spec, program): &(&Spec, Option<&Program>)| {
        json!({
            "triple": spec.triple(),
            "processor": spec.processor(),
            "features": spec.features(),
            "vector_bits": spec.vector_bits(),
            "spec": spec.to_string(),
            "memory": program.map(memory),
        })
    };
    let mut details = json!({
        "compiler": COMPILER,
        "source": { "format": format, "sha256": sha256 },
        "metadata": metadata,
        "numerics": numerics,
        "targets": variants.iter().map(target).collect::<Value>(),
    });
    if let Some(program) = variants[0].1 {
        details["memory"] = memory(program);
        details["entries"] = entries(&Vec::from_iter(variants.iter().flat_map(|(_, program)| *program)));
    }
    details
}

/// The least details with which the tools can run a library in another process.
pub(crate) fn outline(worlds: &[World]) -> coco::Result<Value> {
    let targets: Value = worlds.iter().map(|world| json!({ "spec": world.spec.to_string() })).collect();
    let mut details = json!({ "compiler": COMPILER, "targets": targets, "entries": entries(&[&worlds[0].program]) });
    llvm::Block::of(&worlds[0])?.iter().for_each(|block| add_block(&mut details, block));
    Ok(details)
}

fn entries(programs: &[&Program]) -> Value {
    let entry = |(number, entry): (usize, &Entry)| {
        let is_common = |pair: &&InPlace| programs.iter().all(|it| it.entries[number].in_place.contains(pair));
        let named = |input: &Port, output: &Port| json!({ "input": input.name, "output": output.name });
        let ports = |pair: &InPlace| {
            Some(named(entry.inputs.get(pair.input as usize)?, entry.outputs.get(pair.output as usize)?))
        };
        json!({
            "name": entry.name,
            "inputs": entry.inputs.iter().map(|each| port(entry, each)).collect::<Value>(),
            "outputs": entry.outputs.iter().map(|each| port(entry, each)).collect::<Value>(),
            "in_place": entry.in_place.iter().filter(is_common).filter_map(ports).collect::<Value>(),
            "carried": entry.carries.iter().map(|carry| named(&carry.input, &carry.output)).collect::<Value>(),
        })
    };
    programs[0].entries.iter().enumerate().map(entry).collect()
}

fn memory(program: &Program) -> Value {
    let most = |size: fn(&Entry) -> Size| {
        program.entries.iter().try_fold(0, |most, entry| Some(size(entry).fixed()?.max(most)))
    };
    json!({
        "weight_bytes": program.weights.bytes,
        "state_bytes": program.state.bytes,
        "arena_bytes": most(|entry| entry.arena_bytes),
        "scratch_bytes_per_thread": most(|entry| entry.scratch_bytes),
    })
}

/// Adds what a microcontroller's session and ports take.
pub(crate) fn add_block(details: &mut Value, block: &llvm::Block) {
    details["memory"]["session_bytes"] = block.bytes.into();
    details["memory"]["least_session_bytes"] = block.least_bytes.into();
    details["memory"]["port_bytes"] = block.port_bytes.into();
}

/// The details, with what each variant adds to the library's file.
pub(crate) fn with_costs(mut details: Value, costs: &[llvm::Cost]) -> Value {
    for (number, cost) in costs.iter().enumerate() {
        details["targets"][number]["cost"] =
            json!({ "code_bytes": cost.code_bytes, "weight_bytes": cost.weight_bytes });
        cost.stack_bytes.into_iter().for_each(|bytes| details["memory"]["stack_bytes"] = bytes.into());
    }
    details
}

/// The details, with the statistics.
pub(crate) fn report(mut details: Value, statistics: &Statistics) -> String {
    let counters =
        statistics.counters().map(|(pass, name, value)| json!({ "pass": pass, "name": name, "value": value }));
    let timings = statistics
        .timings()
        .map(|(pass, timing)| json!({ "pass": pass, "runs": timing.runs, "seconds": timing.time.as_secs_f64() }));
    details["statistics"] = json!({ "counters": counters.collect::<Value>(), "timings": timings.collect::<Value>() });
    details.to_string()
}

fn port(entry: &Entry, port: &Port) -> Value {
    let extent = |&size: &Size| match size {
        Size::Fixed(extent) => Value::from(extent),
        Size::Slot(slot) => entry.dims.get(slot as usize).and_then(|dim| dim.name.as_deref()).unwrap_or("?").into(),
    };
    let mut json =
        json!({ "name": port.name, "type": port.ty.name(), "shape": port.shape.iter().map(extent).collect::<Value>() });
    if let Some((scale, zero_point)) = port.quantisation {
        (json["scale"], json["zero_point"]) = (scale.into(), zero_point.into());
    }
    json
}
