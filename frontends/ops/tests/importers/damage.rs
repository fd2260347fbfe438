//! No truncated or mutated file makes an importer panic, or yields a module that the verifier refuses.

use std::panic::catch_unwind;

use coco::ErrorKind;
use modelc_ops::Numerics;
use models::Case;
use rayon::prelude::*;

use crate::{CASES, NO_SETTINGS, assert_refused, import, import_as, model, read};

#[test]
fn truncated_files_are_recognised_and_refused() {
    let (onnx, tflite) = (model("onnx/graph_squeeze_excite"), model("tflite/graph_squeeze_excite"));
    // A flatbuffer may end with bytes that nothing reads.
    for (whole, unread) in [(onnx, 0), (tflite, 16)] {
        for length in 8..whole.len() - unread {
            let part = whole.slice(..length);
            assert_ne!(onnx::recognise(&part), tflite::recognise(&part));
            assert_refused(import(part, None, NO_SETTINGS), ErrorKind::Invalid, "truncated");
        }
    }
}

#[test]
fn other_files_are_not_recognised() {
    let texts: [&[u8]; 5] =
        [b"", b"<!DOCTYPE html>", b"version 1\noid sha256:00", b"PK\x03\x04\x14\0\0\0", b"\x89PNG\r\n"];
    assert!(texts.iter().all(|text| !onnx::recognise(text) && !tflite::recognise(text)));
}

/// Changes a few bytes of each case, this many times.
fn mutate(cases: &[Case], rounds: u64) {
    mutate_as(Numerics::Standard, cases, rounds);
}

pub fn mutate_as(numerics: Numerics, cases: &[Case], rounds: u64) {
    let faults = cases.par_iter().flat_map_iter(|case| {
        let whole = read(&case.model);
        // Weights seldom hold small bytes, and numbers that matter mostly do.
        let places: Vec<usize> =
            (0..whole.len()).filter(|&at| whole[at..].iter().take(3).all(|&byte| byte < 0x80)).collect();
        (0..rounds).filter_map(move |round| {
            let (mut generator, mut bytes) = (fastrand::Rng::with_seed(round), whole.to_vec());
            let mut random = |count: usize| generator.usize(..count);
            for _ in 0..=random(2) {
                let byte = &mut bytes[places[random(places.len())]];
                *byte = [0, 1, 2, 0x7f, 0x80, 0xff, byte.wrapping_add(1), byte.wrapping_sub(1)][random(8)];
            }
            match catch_unwind(|| import_as(numerics, bytes.into(), case.model.parent(), &case.shapes)) {
                Ok(Err(error)) if error.kind == ErrorKind::Bug => Some(format!("{} {round}: {error}", case.name)),
                Err(_) => Some(format!("{} {round}: a panic", case.name)),
                Ok(_) => None,
            }
        })
    });
    let faults: Vec<String> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn mutated_files_are_imported_or_refused() {
    mutate(&CASES, 40);
}

#[test]
#[ignore = "takes a minute"]
fn many_mutated_files_are_imported_or_refused() {
    mutate(&CASES, 1000);
}

#[test]
fn mutated_node_cases() {
    mutate(&models::conformance::cases().unwrap(), 24);
}

#[test]
fn mutated_quantised_onnx_files() {
    let mut cases = models::quantised_onnx().unwrap();
    cases.retain(|case| !case.name.contains("large_"));
    mutate(&cases, 100);
}
