//! TFLite's quantised operators give what LiteRT's reference kernels do: every bit, or within one step.

use std::sync::LazyLock;

use coco::Quantisation;
use modelc_ops::Numerics::{Exact, Standard};
use models::{Case, Tensor};

use crate::agreement::check_as;
use crate::damage::mutate_as;
use crate::{NO_SETTINGS, import, read};

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| models::quantised_tflite().unwrap());

#[test]
fn exact_is_bit_for_bit() {
    check_as(Exact, &CASES, Tensor::TOLERANCE);
}

#[test]
fn standard_is_within_one_step() {
    check_as(Standard, &CASES.iter().map(Case::within_a_step).collect::<Vec<_>>(), Tensor::TOLERANCE);
}

#[test]
fn ports_and_objects_have_their_scales() {
    let case = CASES.iter().find(|case| case.name == "tflite/old_bias_axis_int8").unwrap();
    let function = import(read(&case.model), None, NO_SETTINGS).unwrap().functions.remove(0);
    let of = |name: &str| {
        let mut sources = function.objects.iter().flat_map(|object| &object.source);
        sources.find(|source| source.name == name).unwrap().quantisation.clone()
    };
    assert_eq!(
        function.inputs[0].quantisation,
        Some(Quantisation { scales: vec![0.05], zero_points: vec![-7], axis: 0 })
    );
    assert_eq!(function.outputs[0].quantisation.as_ref().unwrap().scales, [0.12]);
    assert_eq!([of("t0"), of("t3")], [&function.inputs[0], &function.outputs[0]].map(|port| port.quantisation.clone()));
    assert_eq!(
        [of("t1"), of("t2")].map(|own| own.map(|own| (own.scales.len(), own.axis))),
        [Some((5, 3)), Some((5, 0))]
    );
}

#[test]
fn mutated_files_are_imported_or_refused() {
    [Standard, Exact].into_iter().for_each(|numerics| mutate_as(numerics, &CASES, 20));
}

#[test]
#[ignore = "takes a minute"]
fn many_mutated_files_are_imported_or_refused() {
    [Standard, Exact].into_iter().for_each(|numerics| mutate_as(numerics, &CASES, 400));
}
