//! Invalid and unsupported models get the right kind of error, which names the node and the cause.

use coco::ErrorKind::{self, Invalid, Unsupported};

use crate::{NO_SETTINGS, assert_refused, import, limits, read};

const EXPECTED: &[(&str, ErrorKind, &str)] = &[
    (
        "onnx/unknown_operators",
        Unsupported,
        "operators: StringSplit, which works on strings (2), com.microsoft.Tokenizer (1);",
    ),
    ("onnx/foreign_relu", Unsupported, "custom.Relu (1)"),
    ("onnx/resize_mode", Unsupported, "Resize n0: `mode` = `area`"),
    ("onnx/extra_output", Unsupported, "output 1 of AveragePool n0"),
    ("onnx/equation", Invalid, "Einsum n0: the result of `abcd->ae` repeats a letter, or has one of its own"),
    ("onnx/training", Unsupported, "BatchNormalization n0: training mode"),
    ("onnx/rank_from_data", Unsupported, "Reshape n0: a list of sizes must have a fixed length"),
    ("onnx/strings", Unsupported, "Cast n0: element type 8 (strings)"),
    ("onnx/open_squeeze", Unsupported, "Squeeze n0: its result's rank depends on open dimensions"),
    ("onnx/channels", Invalid, "Conv n0: the input and the filter differ in channels (3 against 5)"),
    ("onnx/zero_stride", Invalid, "Conv n0: a stride of 0"),
    ("onnx/large_kernel", Invalid, "Conv n0: the image is smaller than the window"),
    ("onnx/broadcast", Invalid, "Add n0: shape [3] does not broadcast to [1, 3, 4, 4]"),
    ("onnx/mixed_types", Invalid, "Add n0: its operands mix f32 and i64"),
    ("onnx/element_count", Invalid, "Reshape n0: shape [1, 3, 4, 4] cannot become [5, -1]"),
    ("onnx/overflow", Invalid, "is too large"),
    ("onnx/axis", Invalid, "Softmax n0: there is no axis 4"),
    ("onnx/order", Invalid, "Transpose n0: the axes [0, 1, 1, 2] name one axis twice"),
    ("onnx/position", Invalid, "Gather n0: a position lies outside"),
    ("onnx/attribute_type", Invalid, "LeakyRelu n0: `alpha` has the wrong type"),
    ("onnx/missing_input", Invalid, "MatMul n0: its input 1 is missing"),
    ("onnx/undefined", Invalid, "Relu n0: nothing defines `nowhere`"),
    ("onnx/cycle", Invalid, "Add n0: its inputs come from a cycle"),
    ("onnx/short_initializer", Invalid, "Add n0: initializer c0: it holds 12 bytes"),
    ("onnx/zero_scale", Invalid, "tensor `n0_QuantizeLinear_0`: it has the scale 0;"),
    ("onnx/negative_scale", Invalid, "DequantizeLinear n0: tensor `c0`: it has the scale -0.5;"),
    ("onnx/infinite_scale", Invalid, "QLinearMatMul n0: tensor `c0`: it has the scale inf;"),
    ("onnx/scale_count", Invalid, "tensor `c0`: the scales or zero points do not fit the data (2 against 3)"),
    ("onnx/zero_count", Invalid, "tensor `c1`: the scales or zero points do not fit the data (2 against 3)"),
    ("onnx/zero_range", Invalid, "initializer zero: it holds 300, which is out of the range of u8"),
    ("onnx/block_count", Invalid, "MatMulNBits n0: tensor `c0`: shape [1] cannot become [2, 1]"),
    ("onnx/nibble_port", Unsupported, "a port cannot hold 4-bit integers"),
    ("onnx/old_opset", Unsupported, "opset 6"),
    ("tflite/unknown_operators", Unsupported, "CALL (2), FlexErf, which needs TensorFlow (1), custom RELU (1);"),
    ("tflite/strings", Unsupported, "GATHER on strings (1), SKIP_GRAM (1)"),
    ("tflite/missing_in_a_subgraph", Unsupported, "STABLEHLO_CBRT (1)"),
    ("tflite/recursion", Invalid, "STABLEHLO_COMPOSITE makes subgraph 0 call itself"),
    ("tflite/sparse_position", Invalid, "DENSIFY t1: tensor 0 `t0`: a row of its sparse storage does not fit"),
    ("tflite/shared_variable", Unsupported, "signatures `main` and `write` give a variable two shapes"),
    ("tflite/growing_variable", Unsupported, "a variable keeps its shape"),
    ("tflite/unset_variable", Invalid, "READ_VARIABLE t1: nothing assigns variable `v`"),
    ("tflite/complex_port", Unsupported, "output t1: a port cannot be COMPLEX64"),
    ("tflite/complex_quotient", Unsupported, "DIV t2: it is not supported on complex elements"),
    ("tflite/fused_tanh", Unsupported, "ADD t2: the fused activation 4"),
    ("tflite/channels", Invalid, "CONV_2D t3: the input and the filter differ in channels"),
    ("tflite/bias", Invalid, "CONV_2D t3: the bias does not fit"),
    ("tflite/no_options", Invalid, "MAX_POOL_2D t1: a kernel size of 0"),
    ("tflite/tensor_number", Invalid, "RELU t0: there is no tensor 99"),
    ("tflite/cycle", Invalid, "ADD t1: tensor 2 `t2`: it has no data, and no earlier operator computes it"),
    ("tflite/overflow", Invalid, "input t0: a tensor of shape"),
    ("tflite/slice", Invalid, "SLICE t3: a position lies outside"),
    ("tflite/buffer_past_the_end", Invalid, "ADD t2: tensor 1 `t1`: the file is truncated"),
    ("tflite/zero_scale", Invalid, "tensor `t0`: its scale 0 is not a positive, finite number"),
    ("tflite/negative_scale", Invalid, "tensor `t0`: its scale -0.5"),
    ("tflite/infinite_scale", Invalid, "QUANTIZE t1: tensor `t1`: its scale inf"),
    ("tflite/nan_scale", Invalid, "tensor `t1`: its scale NaN"),
    ("tflite/bias_scale", Invalid, "tensor `t2`: its scale -1"),
    ("tflite/zero_point", Invalid, "tensor `t0`: its zero point 128 is outside -128 to 127"),
    ("tflite/scale_count", Invalid, "tensor `t1`: it has 3 scales along axis 0, but its shape is [4, 3]"),
    ("tflite/zero_point_count", Invalid, "tensor `t1`: it has 4 scales and 2 zero points"),
    ("tflite/scale_axis", Invalid, "tensor `t1`: its scales lie along axis 1, not 0"),
    ("tflite/no_scale", Invalid, "RELU t1: tensor `t1`: it is INT8 without a scale"),
    ("tflite/short_nibbles", Invalid, "tensor 0 `t0`: it holds 3 bytes, but 4-bit elements of shape [3] need 2"),
    ("tflite/quantised_sine", Unsupported, "quantised SIN (1)"),
];

#[test]
fn faulty_models_are_refused() {
    let cases = models::faulty().unwrap();
    assert!(cases.iter().map(|case| &case.name).eq(EXPECTED.iter().chain(limits::EXPECTED).map(|(name, ..)| name)));
    for (case, (_, kind, words)) in cases.iter().zip(EXPECTED) {
        assert_refused(import(read(&case.model), None, NO_SETTINGS), *kind, words);
    }
}
