//! The forms that the passes and the schedules rely on.

use coco::{Eval, Function, Instr, Type, Work};

use crate::{NO_SETTINGS, import, model};

fn function(name: &str) -> Function {
    import(model(name), None, NO_SETTINGS).unwrap().functions.remove(0)
}

fn evals(function: &Function) -> Vec<&Eval> {
    function.body.iter().flat_map(Instr::evals).collect()
}

#[test]
fn weights_are_narrow_views_of_the_file() {
    for (name, ty) in [("onnx/conv_padded", Type::F32), ("tflite/f16_weights", Type::F16)] {
        let file = model(name);
        let function = import(file.clone(), None, NO_SETTINGS).unwrap().functions.remove(0);
        let constants: Vec<_> = function.bags.iter().filter_map(|bag| Some((bag.ty, bag.constant()?))).collect();
        assert_eq!(constants.len(), 2);
        assert!(constants.iter().all(|(own, data)| *own == ty && file.as_ptr_range().contains(&data.as_ptr())));
    }
}

#[test]
fn only_padding_that_can_be_reached_is_guarded() {
    for (name, guards) in [("onnx/conv_valid", 0), ("tflite/conv_pointwise", 0), ("onnx/conv_padded", 2)] {
        let function = function(name);
        assert_eq!(evals(&function)[0].loads().iter().map(|load| load.guards.len()).sum::<usize>(), guards, "{name}");
    }
}

#[test]
fn movement_and_whole_factors_are_copies() {
    for name in ["onnx/reshape", "onnx/slice", "onnx/concat", "onnx/depth_and_space", "tflite/join_and_split"] {
        assert!(evals(&function(name)).is_empty(), "{name}");
    }
    let pyramid = function("onnx/graph_feature_pyramid_open");
    let resizes: Vec<_> = pyramid.body.iter().filter(|instr| instr.nodes[0].starts_with("Resize")).collect();
    assert!(resizes.len() == 3 && resizes.iter().all(|instr| matches!(instr.work, Work::Copy { .. })));
}

#[test]
fn transposed_convolutions_multiply_no_zeros() {
    let taps = |name| evals(&function(name)).iter().map(|eval| format!("{:?}", eval.reduction)).collect::<String>();
    assert_eq!(taps("onnx/conv_transpose_k4_s2"), "[2, 2, 6]");
    assert_eq!(taps("onnx/conv_transpose_k3_s2"), "[1, 1, 6][1, 2, 6][2, 1, 6][2, 2, 6]");
}

#[test]
fn shape_arithmetic_and_linear_resizing_load_no_indices() {
    for name in ["tflite/graph_u_net_open", "onnx/resize_linear_half_pixel"] {
        let function = import(model(name), None, if name.ends_with("open") { &["n,h,w,3"] } else { NO_SETTINGS });
        let function = function.unwrap().functions.remove(0);
        assert!(evals(&function).iter().all(|eval| eval.value.ty() == Type::F32), "{name}");
        assert!(evals(&function).iter().flat_map(|eval| eval.loads()).all(|load| load.lookups.is_empty()), "{name}");
    }
}
