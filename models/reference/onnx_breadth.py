"""Cases for what ONNX's own tests leave out: old opsets, dropped operators, `com.microsoft`, and open dimensions."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto

from .case import Array, Case
from .onnx_builder import Onnx

MICROSOFT: dict[str, Any] = {"domain": "com.microsoft"}


def cases() -> Iterator[Case]:
    for family in (functions, old_opsets, sampling, quantised, open_dimensions, fused, fused_attention):
        yield from family()
    yield from (random_numbers(), random_trips(), small_activations(), half_normalisation())


def microsoft(g: Onnx, **shared: Any) -> Callable[..., list[str]]:
    """As `g.many`, in that domain and with these attributes."""
    return partial(g.many, **shared, **MICROSOFT)


def i32(values: Any) -> Array:
    return np.array(values, np.int32)


def functions() -> Iterator[Case]:
    g = Onnx()
    x = g.input(67)
    small, large = g("Mul", x, 1e-4), g("Mul", x, 40.0)
    yield g.case(
        "inverse_and_hyperbolic",
        *(g(name, each) for name in ["Tan", "Asin", "Acos", "Atanh"] for each in [x, small]),
        *(g(name, each) for name in ["Atan", "Sinh", "Cosh", "Asinh", "Acosh"] for each in [x, small, large]),
        g("Pow", g("Add", g.input(3, dtype=np.int64), [49, 81, 3]), [0.5, 1.5, 6.0]),
        g("Mod", large, 0.7, fmod=1),
        g("Pow", g.input(67, dtype=np.int64), g.input(67, dtype=np.int64)),
    )


def random_numbers() -> Case:
    """It has no runs, since no other implementation draws the same numbers."""
    g = Onnx()
    like = g("Expand", 0.3, [100, 200])
    return g.case(
        "random",
        g("RandomUniform", shape=[100, 200], low=2.0, high=6.0, seed=1.0),
        g("RandomUniformLike", like, low=2.0, high=6.0, seed=1.0),
        g("RandomNormalLike", like, mean=1.0, scale=3.0),
        g("RandomNormal", shape=[100, 200], mean=1.0, scale=3.0),
        g("Bernoulli", like),
        g("Cast", g("Multinomial", np.log([[1, 2, 5]]), sample_size=20000), to=TensorProto.FLOAT),
        runs=[],
    )


def random_trips() -> Case:
    """Each trip of a loop adds a draw to the last's, negated: zero would mean that two trips drew alike."""
    body = Onnx()
    body.input(dtype=np.int64)
    going, last = body.input(dtype=np.bool_), body.input(8)
    results = body("Identity", going), body("Sub", body("RandomUniform", shape=[8], seed=3.0), last)
    body.graph.output.extend(ValueInfoProto(name=name) for name in results)
    g = Onnx()
    return g.case(
        "random_trips", g("Loop", np.array(2), np.array(True), np.zeros(8, np.float32), body=body.graph), runs=[]
    )


def small_activations() -> Case:
    """It has no runs, since ONNX Runtime's own results lose their digits near zero."""
    g = Onnx()
    x = g.input("n")
    return g.case("small_activations", *(g(name, x) for name in ["Softplus", "Mish", "Elu", "Selu"]), runs=[])


def half_normalisation() -> Case:
    """The squares pass the range of `f16`, which matters only after the model's own cast."""
    g = Onnx()
    x = g("Mul", g.input(5, 24, dtype=np.float16), np.array(900, np.float16))
    mean = g("ReduceMean", g("Pow", x, np.array(2, np.float16)), [-1])
    wide = g("Cast", g.input(40, dtype=np.float16), to=TensorProto.FLOAT)
    rounded = g("Cast", g("Mul", wide, 2e5), to=TensorProto.FLOAT16)
    return g.case(
        "half_normalisation",
        g("Div", x, g("Sqrt", g("Add", mean, np.array(1e-3, np.float16)))),
        g("Div", g("MatMul", x, g.weights(24, 6, scale=300).astype(np.float16)), g("Sqrt", mean)),
        g("IsInf", g("Cast", g("Concat", rounded, rounded, axis=0), to=TensorProto.FLOAT)),
    )


def old_opsets() -> Iterator[Case]:
    g = Onnx(7)
    x = g.input(1, 3, 6, 7)
    yield g.case(
        "dropped",
        g("Affine", x, alpha=2.0, beta=0.5),
        g("Scale", x, scale=3.0),
        g("ScaledTanh", x, alpha=2.0, beta=0.5),
        g("ParametricSoftplus", x, alpha=2.0, beta=0.5),
        g("ImageScaler", x, scale=2.0, bias=[1.0, 2.0, 3.0]),
        g("Crop", x, border=[1, 2, 3, 1]),
        g("Crop", x, border=[1, 2, 0, 0], scale=[3, 4]),
        g("MeanVarianceNormalization", x, across_channels=1),
        g("MeanVarianceNormalization", x, normalize_variance=0),
        g("ThresholdedRelu", x, alpha=0.2),
    )

    g = Onnx(11)
    x = g.input(2, 5, 6, 7)
    yield g.case(
        "opset_11_rows",
        g("Hardmax", x),
        g("Hardmax", x, axis=2),
        g("ArgMin", x, axis=1, keepdims=0),
        g("ReduceLogSumExp", x, axes=[1, 3]),
        g("LpPool", x, kernel_shape=[2, 3], p=3, pads=[1, 0, 0, 1]),
        g("LRN", x, size=3, alpha=0.5),
        *g.many("MaxPool", 2, x, kernel_shape=[2, 3], strides=[2, 1], pads=[1, 1, 0, 1], storage_order=1),
    )


def sampling() -> Iterator[Case]:
    g = Onnx()
    x, grid = g.input(2, 3, 5, 6), g("Mul", g.input(2, 4, 7, 2), 1.9)
    variants = [*product(["nearest", "linear"], ["reflection"], [0, 1]), ("linear", "zeros", 1), ("cubic", "border", 0)]
    sample = partial(g, "GridSample", x, grid)
    yield g.case("grid_sample", *(sample(mode=m, padding_mode=p, align_corners=c) for m, p, c in variants))

    g = Onnx()
    x = g.input(2, 3, 9, 11)
    boxes = g("Add", g.input(3, 4), np.array([[0, 1, 8, 7], [2, 2, 15, 12], [4, 3, 6, 6]], np.float32))
    align = partial(g, "RoiAlign", x, boxes, [1, 0, 1], output_height=2, output_width=3, spatial_scale=0.9)
    numbered = g("Concat", np.array([[1], [0], [1]], np.float32), boxes, axis=1)
    yield g.case(
        "regions",
        align(),
        align(sampling_ratio=2, coordinate_transformation_mode="output_half_pixel"),
        g("MaxRoiPool", x, numbered, pooled_shape=[2, 3], spatial_scale=0.9),
    )

    # Boxes of many sizes, some of them past the image's edge, over enough channels for vectors.
    g = Onnx()
    x, corners, images = g.input(3, 9, 10, 12), g("Abs", g.input("n", 4)), g.input("n", dtype=np.int64)
    boxes = g("MatMul", corners, np.array([[9, 0, 9, 0], [0, 8, 0, 8], [0, 0, 9, 0], [0, 0, 0, 7]], np.float32))
    numbered = g("Concat", g("Cast", g("Unsqueeze", images, [1]), to=TensorProto.FLOAT), boxes, axis=1)
    align = partial(g, "RoiAlign", x, boxes, images, output_height=3, output_width=2)
    yield g.case(
        "regions_of_many_sizes",
        align(),
        align(mode="max"),
        g("MaxRoiPool", x, numbered, pooled_shape=[3, 2]),
        runs=[[(3, 9, 10, 12), (n, 4), (n,)] for n in (13, 1)],
    )

    g = Onnx()
    x, offsets, mask = g.input(2, 12, 5, 6), g("Mul", g.input(2, 24, 3, 6), 2.5), g.input(2, 12, 3, 6)
    settings: dict[str, Any] = {"pads": [1, 0, 1, 1], "strides": [2, 1], "group": 3, "offset_group": 2}
    deformed = g("DeformConv", x, g.weights(6, 4, 3, 2), offsets, g.weights(6), mask, **settings)
    yield g.case("sampling_many_channels", deformed, g("GridSample", x, g.input(2, 7, 5, 2)))

    # Strides and dilations with and without a common factor, gaps between blocks, and a block near the image's size.
    g = Onnx()
    fold = partial(g, "Col2Im")
    yield g.case(
        "overlap_add",
        fold(g.input(2, 2 * 10, 6), [1, 30], [1, 10], strides=[1, 4]),
        fold(g.input(1, 12, 4 * 3), [15, 20], [4, 3], strides=[3, 6], dilations=[2, 4], pads=[2, 1, 0, 1]),
        fold(g.input(1, 2 * 13, 3 * 2), [13, 14], [2, 13], strides=[5, 1]),
        fold(g.input(1, 11, 2), [1, 33], [1, 11], strides=[1, 2], dilations=[1, 3]),
    )

    g = Onnx()
    x = g.input(1, 2, "h", "w")
    yield g.case(
        "resize_filters",
        g("Resize", x, "", [1.0, 1, 2, 1.5], mode="cubic"),
        g("Resize", x, "", "", [1, 2, 4, 5], mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
        g("Resize", x, "", "", [1, 2, 4, 5], mode="linear", antialias=1),
        runs=[[[1, 2, 9, 12]], [[1, 2, 14, 8]]],
    )


def quantised() -> Iterator[Case]:
    g = Onnx()
    x, scale, zero = g.many("DynamicQuantizeLinear", 3, g.input(1, 4, 6, 6))
    weights = g.random.integers(-60, 60, (6, 2, 3, 3), np.int8)
    scales, none = g.random.uniform(0.01, 0.02, 6).astype(np.float32), np.zeros(6, np.int8)
    result = (0.05, np.array(120, np.uint8), i32(range(6)))
    matrix, zeros = g.random.integers(0, 255, (6, 5), np.uint8), g.random.integers(0, 255, 5, np.uint8)
    yield g.case(
        "quantised_products",
        g("QLinearConv", x, scale, zero, weights, scales, none, *result, group=2, pads=[1, 1, 1, 1]),
        g("MatMulInteger", x, matrix, zero, zeros),
        g("DequantizeLinear", x, scale, zero),
    )


def open_dimensions() -> Iterator[Case]:
    g = Onnx(23)
    q, k, v = g.input("n", 4, "new", 8), g.input("n", 2, "new", 8), g.input("n", 2, "new", 8)
    past = [g.input("n", 2, "old", 8), g.input("n", 2, "old", 8)]
    count = g("Gather", g("Shape", q), 2)
    steps = g("Range", 0, count, 1)
    positions = g("Expand", steps, g("Gather", g("Shape", q), [0, 2]))
    yield g.case(
        "open_attention",
        *g.many("Attention", 3, q, k, v, "", *past, is_causal=1),
        g("RotaryEmbedding", q, g.weights(9, 3), g.weights(9, 3), positions, rotary_embedding_dim=6),
        g("Einsum", k, v, past[0], equation="nhid,nhie,nhjd->nje"),
        g("ArgMax", q, axis=2),
        g("Range", count, -1, -2),
        g("Range", 0.5, g("Cast", count, to=TensorProto.FLOAT), 0.25),
        g("OneHot", steps, g("Cast", count, to=TensorProto.FLOAT), [0.0, 2.0]),
        g("Trilu", q, 1),
        g("RMSNormalization", q, g.weights(8)),
        runs=[[[n, 4, new, 8], *[[n, 2, new, 8]] * 2, *[[n, 2, old, 8]] * 2] for n, new, old in [(1, 1, 5), (2, 7, 3)]],
    )


def fused() -> Iterator[Case]:
    g = Onnx()
    x, row = g.input(2, 5, 8), partial(g.weights, 8)
    node: Callable[..., str] = partial(g, **MICROSOFT)
    image, matrix = g.input(1, 3, 6, 6), g.input(5, 8)
    tokens, segments = g.input(2, 5, dtype=np.int32), g.input(2, 5, dtype=np.int32)
    tables = [g.weights(3, 8), g.weights(7, 8), g.weights(3, 8)]
    mask = i32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    conv = partial(node, "FusedConv", image, g.weights(4, 3, 3, 3), g.weights(4))
    skipped = g.many("SkipLayerNormalization", 4, x, g.input(2, 5, 8), row(), row(), row(), **MICROSOFT)
    yield g.case(
        "microsoft_fused",
        *(node(name, x) for name in ["Gelu", "FastGelu", "QuickGelu"]),
        *(node(name, x, row()) for name in ["BiasGelu", "FastGelu"]),
        node("FusedMatMul", x, x, transB=1, alpha=0.5),
        node("FusedMatMul", x, x, transA=1, transBatchA=1, transBatchB=1),
        node("FusedGemm", matrix, g.weights(8, 8), row(), activation="LeakyRelu", activation_alpha=0.2),
        conv(activation="Clip", activation_params=[0.0, 0.5]),
        conv(g.input(1, 4, 4, 4), activation="Relu"),
        skipped[0],
        skipped[3],
        node("SkipSimplifiedLayerNormalization", x, x, row(), row(), epsilon=1e-3),
        g("SimplifiedLayerNormalization", x, row()),
        *g.many("EmbedLayerNormalization", 3, tokens, segments, *tables, row(), row(), mask, **MICROSOFT),
    )


def fused_attention() -> Iterator[Case]:
    g = Onnx()
    x, many = g.input(2, 3, 8), microsoft(g, num_heads=2)
    packed = (x, g.weights(8, 24), g.weights(24))
    masks = [i32([2, 3]), i32([2, 3, 0, 1]), i32([[1, 0, 1], [1, 1, 0]]), i32(np.tril(np.ones((2, 3, 3))))]
    k, v, past = g.input(2, 3, 8), g.input(2, 3, 8), [g.input(2, 2, 4, 4), g.input(2, 2, 4, 4)]
    angles = [g.weights(9, 2), g.weights(9, 2)]
    yield g.case(
        "microsoft_attention",
        *(many("Attention", 1, *packed, mask)[0] for mask in masks),
        *many("Attention", 2, *packed, "", g.input(2, 2, 2, 4, 4), unidirectional=1),
        *many(
            "Attention", 1, x, g.weights(8, 20), g.weights(20), "", "", g.input(1, 2, 3, 3), qkv_hidden_sizes=[4, 4, 12]
        ),
        *many("MultiHeadAttention", 1, x, k, v, g.weights(24), masks[2], scale=0.3),
        *many("MultiHeadAttention", 1, x, *past),
        *many("MultiHeadAttention", 3, x, k, v, "", "", "", *past, unidirectional=1),
        g("RotaryEmbedding", x, [2], *angles, **MICROSOFT),
        g("RotaryEmbedding", past[0], np.array([[0, 1, 2, 3], [5, 4, 8, 1]]), *angles, interleaved=1, **MICROSOFT),
    )

    g = Onnx()
    many = partial(microsoft(g, num_heads=4, kv_num_heads=2), "GroupQueryAttention", 3)
    past, angles = [g.input(2, 2, 5, 16), g.input(2, 2, 5, 16)], [g.weights(9, 8), g.weights(9, 8)]
    step, prompt = [g.input(2, 1, 64), g.input(2, 1, 32), g.input(2, 1, 32)], g.input(2, 4, 128)
    yield g.case(
        "microsoft_group_query",
        *many(*step, *past, i32([5, 5]), i32(6), *angles, do_rotary=1),
        many(*step, *past, i32([2, 4]), i32(5), local_window_size=3)[0],
        *many(prompt, "", "", "", "", i32([3, 3]), i32(4), softcap=2.0),
    )
