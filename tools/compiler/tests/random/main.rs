//! Random functions, for several vector widths and a GPU, and with optional passes left out.

mod graph;

use coco::Result;
use coco::spec::{Key, Spec};

use graph::Graph;
use harness::check_seeds;

/// This machine's instructions, with the vectors and registers of AVX-512, AVX2 or NEON. The small cache brings
/// Groups and blocking within reach of small tensors.
fn spec(graph: &mut Graph) -> Result<Spec> {
    let (bits, registers) = [(512, 32), (256, 16), (128, 32)][graph.random.usize(..3)];
    let spec = harness::spec("native").with(Key::VectorBits, bits)?.with(Key::VectorRegisters, registers)?;
    if graph.random.bool() { spec.with(Key::L2CacheBytes, 8192) } else { Ok(spec) }
}

fn check(seed: u64) -> Result<()> {
    let mut graph = Graph::new(seed);
    let (input, spec, mut passes) = (graph.input(), spec(&mut graph)?, harness::default_pipeline(Default::default()));
    let optional = ["generate-bypass-shuffle", "hoist-object", "fuse", "assign-layouts", "pack-weights", "lower-copy"];
    if let Some(pass) = optional.get(graph.random.usize(..4 * optional.len())) {
        passes = passes.replace(&format!("{pass},"), "");
    }
    let runs = [vec![input]];
    harness::compare(&graph.function, spec, &passes, 1 + seed as usize % 2, &runs)?;
    let on_gpu = harness::gpu_spec(&mut graph.random);
    harness::compare(&graph.function, on_gpu, &passes, 1, &runs).map_err(|error| error.within("on a GPU"))
}

#[test]
fn libraries_agree_with_the_evaluator() {
    check_seeds(0..60, check);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_libraries_agree_with_the_evaluator() {
    check_seeds(60..300, check);
}
