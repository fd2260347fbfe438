//! The cases as libraries for Cortex-M, under qemu. Each run also checks the memory and the stack that its library states.

use std::sync::LazyLock;

use modelc_compiler::{Artifact, Emit, ErrorKind, Numerics, Options, stages};
use models::Case;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use serde_json::Value;

use crate::harness::{CASES, Outcome, build, case, compare_all, each, lend, load, run_on};
use crate::quantised_onnx;
use crate::quantised_tflite::{EXACT, STREAMING};

/// One case in so many runs on each core in `make test`.
const SLICE: usize = 24;

pub static TINY: LazyLock<Vec<Case>> = LazyLock::new(|| models::tiny_networks().unwrap());

fn on(core: &str) -> Options {
    Options::default().target(core)
}

fn check(case: &Case, options: &Options) -> Outcome<Artifact> {
    let artifact = build(case, options)?;
    compare_all(case, &run_on(&load(artifact.bytes())?, 1, case)?)?;
    Ok(artifact)
}

/// Whether the model has dimensions for which a microcontroller is refused. One whose shapes are fixed must not be.
fn is_unbounded(case: &Case, options: &Options) -> Outcome<bool> {
    let options = case.shapes.iter().fold(options.clone(), Options::shape);
    let is_open =
        stages::import(&case.model, &options)?.module.functions.iter().any(|function| !function.dims.is_empty());
    let refusal = is_open.then(|| modelc_compiler::compile(&case.model, &options).err()).flatten();
    Ok(refusal.is_some_and(|error| error.kind() == ErrorKind::Usage && error.to_string().contains("planned ahead")))
}

fn check_cases(core: &str, has_floats: bool, first: usize, step: usize) {
    let options = on(core);
    let bounded = |cases: &'static [Case], test: &(dyn Fn(&Case) -> Outcome + Sync)| {
        each(
            cases.iter().skip(first).step_by(step),
            |case| if is_unbounded(case, &options)? { Ok(()) } else { test(case) },
        );
    };
    bounded(&EXACT, &|case| check(case, &options).map(drop));
    bounded(&quantised_onnx::CASES, &|case| quantised_onnx::check(case, &options, 1e-4));
    if has_floats {
        bounded(&CASES, &|case| check(case, &options).map(drop));
    }
}

#[test]
fn some_cases_are_right() {
    for (way, core) in ["cortex-m4", "cortex-m55", "cortex-m0plus"].into_iter().enumerate() {
        check_cases(core, true, way * SLICE / 3, SLICE);
    }
}

#[test]
#[ignore = "compiles every case again"]
fn every_case_is_right_on_the_m4() {
    check_cases("cortex-m4", true, 0, 1);
}

#[test]
#[ignore = "compiles every case again"]
fn every_case_is_right_on_the_m55() {
    check_cases("cortex-m55", true, 0, 1);
}

#[test]
#[ignore = "compiles every quantised case again"]
fn every_quantised_case_is_right_on_the_m0() {
    check_cases("cortex-m0plus", false, 0, 1);
}

#[test]
fn every_core_runs_floats_and_a_streaming_network() {
    let cores = "m0 m3 m4+nofp m7 m23 m33 m33+nodsp+nofp m52 m55+nofp m55+nomve m85";
    for core in cores.split(' ').map(|core| format!("cortex-{core}")) {
        each([case("onnx/unary"), &STREAMING[0]], |case| {
            check(case, &on(&core)).map(drop).map_err(|it| format!("{core}: {it}").into())
        });
    }
}

/// The symbols that a library needs, after checking that it has nothing to be written.
fn needs(artifact: &Artifact) -> Outcome<Vec<String>> {
    let member = ArchiveFile::parse(artifact.bytes())?.members().next().ok_or("no member")??;
    let file = object::File::parse(member.data(artifact.bytes())?)?;
    let is_written = |kind| matches!(kind, SectionKind::Data | SectionKind::UninitializedData | SectionKind::Tls);
    assert!(!file.sections().any(|section| is_written(section.kind())));
    Ok(file.symbols().filter(ObjectSymbol::is_undefined).map(|symbol| symbol.name().unwrap().into()).collect())
}

#[test]
fn tiny_models_are_exact_within_their_memory_code_and_instructions() {
    for (case, (ram, multiply_adds)) in
        TINY.iter().zip([(12_000, 2_656_768.0), (45_000, 7_489_664.0), (30_000, 12_501_632.0)])
    {
        let name = &case.name;
        for (core, most) in [("cortex-m4", 2.5), ("cortex-m55", 0.6), ("cortex-m0plus", f64::INFINITY)] {
            let artifact = check(case, &on(core)).unwrap();
            let report: Value = serde_json::from_str(artifact.report()).unwrap();
            let figure = |kind: &str, key: &str| report[kind][key].as_u64().unwrap();
            let [session, ports, stack] =
                ["session_bytes", "port_bytes", "stack_bytes"].map(|key| figure("memory", key));
            let code = figure("flash", "code_bytes");
            assert!(
                session + ports <= ram && stack <= 2048 && code <= 30_000,
                "{name} {core}: {session} {stack} {code}"
            );
            let is_integer =
                |name: &String| ["lmul", "div", "lsl", "lsr", "asr"].iter().any(|part| name.contains(part));
            let needs = needs(&artifact).unwrap();
            assert!(
                needs.iter().all(|it| it.starts_with("__aeabi_") && is_integer(it) && !it.contains(['f'])),
                "{needs:?}"
            );

            // A count is the same on every machine.
            let folder = tempfile::tempdir().unwrap();
            artifact.write(folder.path().join("model.a")).unwrap();
            let count =
                remote::count(&folder.path().join("model.a"), "modelc", &[lend(&case.runs[0].inputs[0]).unwrap()]);
            let share = count.unwrap() as f64 / multiply_adds;
            assert!((0.1..=most).contains(&share), "{name} {core}: {share}");
        }
    }
}

/// The bytes of temporaries, if the limit allows a plan, and else the least that the refusal names.
fn within(case: &Case, options: &Options, limit: u64) -> Result<u64, u64> {
    let options = options.clone().numerics(Numerics::Exact).max_memory(limit);
    if let Err(error) = modelc_compiler::compile(&case.model, &options.clone().emit(Emit::Mim)) {
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        return Err(error.to_string().rsplit(' ').nth(1).unwrap().parse().unwrap());
    }
    let report: Value = serde_json::from_str(check(case, &options).unwrap().report()).unwrap();
    Ok(report["memory"]["session_bytes"].as_u64().or(report["memory"]["arena_bytes"].as_u64()).unwrap())
}

#[test]
fn a_limit_on_memory_is_kept_or_refused_with_the_least_on_any_target() {
    for (case, options) in [(&TINY[1], on("cortex-m4")), (&TINY[2], Options::default()), (&TINY[0], on("wasm-simd"))] {
        let (least, most) = (within(case, &options, 1000).unwrap_err(), within(case, &options, 1 << 30).unwrap());
        assert_eq!(within(case, &options, least - 1), Err(least));
        for limit in [least, (least + most) / 2] {
            assert!(within(case, &options, limit).unwrap() <= limit && limit < most, "{}: {limit}", case.name);
        }
    }
}
