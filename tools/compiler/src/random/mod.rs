//! Random functions through the whole pipeline, with every access checked, against coco's evaluator.

mod graph;

use coco::spec::{Key, Spec};
use coco::{Module, Result};
use mim::World;
use modelc_runtime::{DataType, Library, Tensor};
use rayon::prelude::*;

use crate::{Options, pipeline, target};
use graph::Graph;

/// This machine's instructions, with the vectors and registers of AVX-512, AVX2 or NEON. The small cache brings
/// Groups and blocking within reach of small tensors.
fn spec(graph: &mut Graph) -> Result<Spec> {
    let (bits, registers) = [(512, 32), (256, 16), (128, 32)][graph.random.usize(..3)];
    let spec = target::spec(&Options::default())?.with(Key::VectorBits, bits)?.with(Key::VectorRegisters, registers)?;
    if graph.random.bool() { spec.with(Key::L2CacheBytes, 8192) } else { Ok(spec) }
}

fn check(seed: u64) -> Result<()> {
    let mut graph = Graph::new(seed);
    let (input, spec) = (graph.input(), spec(&mut graph)?);
    let expected = coco::evaluate::run(&graph.function, std::slice::from_ref(&input))?;

    let mut passes = pipeline::default_text().replace("kernel(", "kernel(check-accesses,");
    // Any pass may be left out.
    let optional = ["generate-bypass-shuffle", "hoist-object", "fuse", "assign-layouts", "pack-weights", "lower-copy"];
    if let Some(pass) = optional.get(graph.random.usize(..4 * optional.len())) {
        passes = passes.replace(&format!("{pass},"), "");
    }
    let (registry, options) = (pipeline::registry(), Options::default().pipeline(passes).verify(true));
    let (world, _): (World, _) =
        pipeline::manager(&registry, &options)?.convert(Module { spec, functions: vec![graph.function] })?;
    let folder = files::temporary_folder()?;
    let path = folder.path().join("model.so");
    llvm::link(&world, &llvm::Options { details: "{}".into(), prefix: "modelc".into() }, &path, &|_, _| {})?;

    // SAFETY: modelc has just written the file, in a folder that nothing else knows.
    let library = unsafe { Library::load(&path) }.unwrap();
    let mut session = library.session(&modelc_runtime::Options::default().threads(1 + seed as usize % 2)).unwrap();
    let (shape, data): (Vec<usize>, Vec<u8>) =
        (input.shape.iter().map(|&extent| extent as usize).collect(), input.data.to_vec());
    let outputs = session
        .run(&[Tensor::from_bytes(DataType::F32, &shape, &data).unwrap()])
        .map_err(|error| coco::Error::bug(error.to_string()))?;
    for (output, expected) in outputs.iter().zip(expected) {
        let (output, expected) = (output.view::<f32>().unwrap(), expected.to_f64());
        let scale = expected.iter().fold(1.0, |scale, value| value.abs().max(scale));
        let close = |(got, wanted): (&f32, &f64)| (f64::from(*got) - wanted).abs() <= 1e-4 * scale;
        if output.len() != expected.len() || !output.iter().zip(&expected).all(close) {
            return Err(coco::Error::bug("the results differ"));
        }
    }
    Ok(())
}

fn check_all(seeds: std::ops::Range<u64>) {
    let failure = |seed| {
        Some(format!("seed {seed}: {}\n{}", phase::catch_panic(|| check(seed)).err()?, Graph::new(seed).function))
    };
    let failures: Vec<String> = seeds.into_par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn libraries_agree_with_the_evaluator() {
    check_all(0..200);
}

#[test]
#[ignore = "takes minutes"]
fn many_more_libraries_agree_with_the_evaluator() {
    check_all(200..3000);
}
