//! Passes over coco. Each keeps what a function computes, unless `relaxed` lets it round, and may run on any
//! function that verifies.

mod absorb_constants;
mod assign_layouts;
mod bypass_shuffle;
mod eliminate_dead;
mod fit_weights;
mod fold_constants;
mod fuse;
mod hoist_from_loops;
mod hoist_object;
mod lower_copy;
mod merge_duplicates;
mod merge_projections;
mod narrow_products;
mod nests;
mod order_layers;
mod pack_operands;
mod pack_weights;
mod plan_memory;
mod rebind;
mod relax_products;
mod retype;
mod scale_in_integers;
mod sink_object;
mod split_wide;
mod staging;
mod widen_operands;
mod winograd;
mod zero_point;

use std::sync::Arc;

use coco::schedule::Nesting;
use coco::spec::Device;
use coco::{Backend, Function, Result, Uses};
pub use eliminate_dead::compact;
pub use pack_weights::row_major;
use phase::{Analysis, Context, Registry};
pub use relax_products::relaxed_gain;

/// Registers the passes under the plugin `enco`.
pub fn register(registry: &mut Registry, backend: Arc<dyn Backend>) {
    let mut plugin = registry.plugin("enco");
    plugin.argument("in-place", true, "Lets a result overwrite an operand that dies");
    plugin.argument("growth", 100, "The percentage of the weights' size that a pass may add to them, for speed");
    plugin.argument("relaxed", false, "Lets products round their factors to bf16, as --numerics relaxed does");
    plugin.phase("lower-copy", "Turns each Copy into a Shuffle", lower_copy::run);
    plugin.phase("generate-bypass-shuffle", "Makes Shuffles read past other Shuffles", bypass_shuffle::run);
    plugin.phase("hoist-object", "Reads a Shuffle's source in place of its destination", hoist_object::run);
    plugin.phase("sink-object", "Writes a Shuffle's destination in place of its source", sink_object::run);
    plugin.phase("fold-constants", "Computes what depends on constants alone", fold_constants::run);
    plugin.phase("merge-duplicates", "Computes equal results once", merge_duplicates::run);
    plugin.phase("hoist-from-loops", "Computes before a loop what its trips do not change", hoist_from_loops::run);
    plugin.phase("eliminate-dead", "Removes what no output needs", eliminate_dead::run);
    let fuse = plugin.phase("fuse", "Inlines producers into loads and consumers into epilogues", fuse::run);
    fuse.option("depth", 32, "The most instructions that become one");
    plugin.phase("fit-weights", "Stores weights narrower or wider, where no value changes", |function, cx| {
        on_cpu(cx, |cx| fit_weights::run(function, cx))
    });
    plugin.phase("scale-in-integers", "Rounds without the floats that a core lacks", scale_in_integers::run);
    plugin.phase("absorb-constants", "Moves scales into weights and biases into sums", absorb_constants::run);
    plugin.phase("merge-projections", "Makes one product of those that share an input", |function, cx| {
        with_memory_to_spare(cx, |cx| merge_projections::run(function, cx))
    });
    plugin.phase("order-layers", "Orders instructions for less memory, where that is the goal", order_layers::run);
    plugin.phase("split-wide", "Splits what reads more tensors than a GPU's kernel takes", split_wide::run);
    plugin.phase("widen-operands", "Keeps 16-bit floats wide where they are read many times", |function, cx| {
        with_memory_to_spare(cx, |cx| widen_operands::run(function, cx))
    });
    let costs = backend.clone();
    plugin.phase("narrow-products", "Fits sums of integer products to the dot product", move |function, cx| {
        narrow_products::run(function, cx, &*costs)
    });
    let costs = backend.clone();
    plugin.phase("relax-products", "Rounds factors to bf16, where that is allowed and faster", move |function, cx| {
        with_memory_to_spare(cx, |cx| relax_products::run(function, cx, &*costs))
    });
    let costs = backend.clone();
    let winograd = plugin.phase("winograd", "Computes convolutions with fewer products", move |function, cx| {
        with_memory_to_spare(cx, |cx| winograd::run(function, cx, &*costs))
    });
    winograd.option("points", 0, "4, 6 or 8 uses so many points a side, whatever they cost");
    let costs = backend.clone();
    let groups = plugin.phase("form-groups", "Runs chains of Evals tile by tile", move |function, cx| {
        let longest = cx.option("length")?;
        nests::run(function, cx, &*costs, Nesting::Chains { longest })
    });
    groups.option("length", 16, "The most Evals in a Group");
    let costs = backend.clone();
    plugin.phase("assign-layouts", "Chooses each temporary's axis order", move |function, cx| {
        assign_layouts::run(function, cx, &*costs)
    });
    let costs = backend.clone();
    plugin.phase("fuse-attention", "Runs attention in blocks of keys, with a running softmax", move |function, cx| {
        nests::run(function, cx, &*costs, Nesting::Attention)
    });
    let costs = backend.clone();
    plugin.phase("block-reductions", "Cuts deep sums into blocks, and gives products versions", move |function, cx| {
        nests::run(function, cx, &*costs, Nesting::Reductions)
    });
    plugin.phase("pack-weights", "Records schedules, and lays constants out for them", move |function, cx| {
        pack_weights::run(function, cx, &*backend)
    });
    plugin.phase("pack-operands", "Copies computed operands of contractions into panels", |function, cx| {
        with_memory_to_spare(cx, |cx| pack_operands::run(function, cx))
    });
    plugin.phase("plan-memory", "Places the temporaries in one arena", plan_memory::run);
}

/// Runs a pass only for a CPU. Such passes add memory traffic or kernels to save instructions, which is a loss on a
/// GPU.
fn on_cpu(cx: &mut Context, pass: impl FnOnce(&mut Context) -> Result<bool>) -> Result<bool> {
    if cx.spec().device() == Device::Cpu { pass(cx) } else { Ok(false) }
}

/// As [`on_cpu`], for a pass that takes memory to save time.
fn with_memory_to_spare(cx: &mut Context, pass: impl FnOnce(&mut Context) -> Result<bool>) -> Result<bool> {
    if cx.spec().arena_bytes().is_none() { on_cpu(cx, pass) } else { Ok(false) }
}

/// The size of the constants, and the bytes that a pass may add to them. Interpreters hold two copies of the weights, so by
/// default a process still stays smaller than theirs.
fn room(function: &Function, cx: &mut Context) -> Result<[i64; 2]> {
    let constants = function.bags.iter().filter_map(|bag| Some(bag.constant()?.len() as i64)).sum::<i64>();
    let percent: i64 = if cx.spec().optimises_size() { 0 } else { cx.argument("growth")? };
    Ok([constants, constants.saturating_mul(percent) / 100 + if percent < 100 { 0 } else { FREE_BYTES }])
}

/// So few bytes are worth any time that they save, unless less growth is asked for.
const FREE_BYTES: i64 = 2 << 20;

struct CachedUses(Uses);

impl Analysis for CachedUses {
    type Unit = Function;

    fn compute(function: &Function, _: &mut Context) -> Result<Self> {
        Ok(CachedUses(Uses::of(function)))
    }
}

impl std::ops::Deref for CachedUses {
    type Target = Uses;

    fn deref(&self) -> &Uses {
        &self.0
    }
}

/// Removes the marked instructions and adds their number to the counter. Returns whether there were any.
fn remove(function: &mut Function, marked: &[bool], counter: &str, cx: &mut Context) -> bool {
    let before = function.body.len();
    let mut marks = marked.iter();
    function.body.retain(|_| marks.next() != Some(&true));
    cx.count(counter, before - function.body.len());
    function.body.len() < before
}
