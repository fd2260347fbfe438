//! What libFuzzer calls for each input. `MODELC_PARSER` names the parser, and `run.sh` builds and starts it.
//!
//! A parser may refuse any input. A panic or an error that blames modelc ends the process, which is a finding.

mod mutate;

use std::ffi::{c_int, c_uint};
use std::sync::LazyLock;

use bytes::Bytes;
use coco::spec::Spec;
use coco::{ErrorKind, Result};
use fastrand::Rng;
use ops::{Numerics, PortFlags};
use phase::Pipeline;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("MODELC_PARSER").as_deref() {
    Ok("onnx") => onnx,
    Ok("tflite") => tflite,
    Ok("spec") => spec,
    Ok("pipeline") => pipeline,
    _ => panic!("MODELC_PARSER must be onnx, tflite, spec or pipeline"),
});

/// # Safety
///
/// `data` points to `size` bytes that stay unchanged during the call.
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
pub unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> c_int {
    // SAFETY: the caller promises it.
    PARSER(unsafe { std::slice::from_raw_parts(data, size) });
    0
}

unsafe extern "C" {
    /// libFuzzer's own mutation, with the arguments and the result of [`custom_mutator`].
    fn LLVMFuzzerMutate(data: *mut u8, size: usize, room: usize) -> usize;
}

/// Changes an input in place, and gives its new size.
///
/// # Safety
///
/// `data` points to `size` bytes, and has room for `room`. Nothing else uses them during the call.
#[unsafe(export_name = "LLVMFuzzerCustomMutator")]
pub unsafe extern "C" fn custom_mutator(data: *mut u8, size: usize, room: usize, seed: c_uint) -> usize {
    // SAFETY: the caller promises it.
    let (bytes, mut rng) = (unsafe { std::slice::from_raw_parts_mut(data, size) }, Rng::with_seed(seed.into()));
    if tflite::recognise(bytes) && size <= room && rng.bool() {
        mutate::word(bytes, &mut rng);
        return size;
    }
    let changed = (onnx::recognise(bytes) && rng.u8(..4) > 0).then(|| mutate::message(bytes, &mut rng)).flatten();
    match changed.filter(|changed| (1..=room).contains(&changed.len())) {
        Some(changed) => {
            // SAFETY: it fits the room, and is another allocation.
            unsafe { data.copy_from_nonoverlapping(changed.as_ptr(), changed.len()) };
            changed.len()
        }
        // SAFETY: it asks for what the caller promises.
        None => unsafe { LLVMFuzzerMutate(data, size, room) },
    }
}

fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.kind, ErrorKind::Bug, "{error}")).ok()
}

/// The mode follows from the bytes, so that each input stays a plain model file.
fn numerics(file: &[u8]) -> Numerics {
    if file.iter().fold(0, |sum, byte| sum ^ byte) & 1 == 0 { Numerics::Standard } else { Numerics::Exact }
}

fn onnx(file: &[u8]) {
    let bytes = Bytes::copy_from_slice(file);
    if onnx::recognise(file) && accepted(onnx::outline(bytes.clone())).is_some() {
        accepted(onnx::metadata(bytes.clone()));
        accepted(onnx::declarations(bytes.clone()));
        accepted(
            onnx::import(bytes, None, &PortFlags::default(), numerics(file), true)
                .and_then(|(module, _)| module.verify()),
        );
    }
}

fn tflite(file: &[u8]) {
    let bytes = Bytes::copy_from_slice(file);
    accepted(tflite::outline(bytes.clone()));
    accepted(tflite::metadata(bytes.clone()));
    accepted(tflite::declarations(bytes.clone(), true));
    accepted(tflite::import(bytes, &PortFlags::default(), numerics(file)).and_then(|module| module.verify()));
}

fn spec(text: &[u8]) {
    let Some(specs) = accepted(Spec::parse_list(&String::from_utf8_lossy(text))) else { return };
    for spec in &specs {
        assert_eq!(spec.to_string().parse().as_ref(), Ok(spec));
        for inner in [spec, &spec.host()] {
            accepted(specs[0].combine_with(inner).and_then(|combined| combined.verify()));
        }
    }
}

fn pipeline(text: &[u8]) {
    if let Some(pipeline) = accepted(String::from_utf8_lossy(text).parse::<Pipeline>()) {
        assert_eq!(pipeline.to_string().parse(), Ok(pipeline));
    }
}
