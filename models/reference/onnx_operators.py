"""Cases for ONNX's operators. A case has one output for each variant that it tries."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .case import Case
from .onnx_builder import Onnx

LAST = 2**63 - 1


def cases() -> Iterator[Case]:
    for family in (
        elementwise,
        convolution,
        transposed_convolution,
        pooling,
        products,
        reductions,
        normalisation,
        movement,
        padding,
        resizing,
        shape_arithmetic,
        open_dimensions,
        storage,
    ):
        yield from family()


def elementwise() -> Iterator[Case]:
    g = Onnx()
    x = g("Mul", g.input(2, 3, 21), 6.0)
    names = "Abs Neg Exp Floor Ceil Round Sign Erf Tanh Sigmoid Sin Cos Reciprocal Identity Dropout"
    yield g.case("unary", *(g(name, x) for name in names.split()), g("Log", g("Abs", x)), g("Sqrt", x))

    g = Onnx()
    x = g("Mul", g.input(2, 3, 21), 6.0)
    names = "Relu LeakyRelu Elu Selu HardSigmoid HardSwish Softplus Softsign Mish Gelu"
    yield g.case(
        "activations",
        *(g(name, x) for name in names.split()),
        g("LeakyRelu", x, alpha=1.5),
        g("Elu", x, alpha=0.5),
        g("HardSigmoid", x, alpha=0.3, beta=0.4),
        g("Gelu", x, approximate="tanh"),
        g("PRelu", x, g.weights(3, 1)),
        g("Softplus", g("Mul", x, 40.0)),
        g("Sigmoid", g("Mul", x, 40.0)),
    )

    g = Onnx(7)
    x = g.input(3, 7)
    yield g.case("clip_7", g("Clip", x, min=-0.5, max=0.25), g("Clip", x, max=0.0))
    g = Onnx(13)
    x = g.input(3, 7)
    yield g.case("clip_13", g("Clip", x, -0.5, 0.25), g("Clip", x, "", g.input()), g("Clip", x, 0.5, -0.5))

    g = Onnx()
    a, b, c = g.input(2, 1, 7), g.input(3, 1), g.input()
    less, greater = g("Less", a, b), g("Greater", a, c)
    yield g.case(
        "binary",
        *(g(name, a, b) for name in ("Add", "Sub", "Mul", "Div", "Equal", "LessOrEqual", "GreaterOrEqual")),
        *(g(name, a, b, c) for name in ("Max", "Min", "Sum", "Mean")),
        *(g(name, less, greater) for name in ("And", "Or", "Xor")),
        g("Where", g("Not", less), a, c),
        g("Pow", g("Abs", a), b),
        g("Pow", a, 2.0),
        g("Pow", a, 3),
    )

    for dtype in (np.int32, np.int64, np.float16, np.float64):
        g = Onnx()
        a, b = g.input(3, 7, dtype=dtype), g.operand(np.array([5, -3, 2, 1, -1, 7, 4], dtype))
        difference = g("Sub", g("Mul", a, b), np.array(3, dtype))
        yield g.case(f"arithmetic_{dtype.__name__}", difference, g("Div", difference, b), g("Max", a, b))

    g = Onnx()
    x = g("Mul", g.input(33), 100.0)
    types = (TensorProto.INT8, TensorProto.INT64, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BOOL)
    yield g.case("cast", *(g("Cast", x, to=to) for to in types))


def convolution() -> Iterator[Case]:
    variants: dict[str, tuple[list[int], list[int], dict[str, Any]]] = {
        "pointwise": ([2, 21, 5, 7], [33, 21, 1, 1], {}),
        "pointwise_strided": ([1, 32, 9, 8], [70, 32, 1, 1], {"strides": [2, 2]}),
        "padded": ([1, 7, 9, 13], [21, 7, 3, 3], {"pads": [1, 1, 1, 1]}),
        "wide": ([1, 40, 12, 17], [72, 40, 3, 3], {"pads": [1, 1, 1, 1]}),
        "stem": ([2, 3, 21, 19], [16, 3, 7, 7], {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
        "uneven": ([1, 3, 11, 9], [5, 3, 2, 3], {"pads": [0, 2, 1, 0], "strides": [3, 1], "dilations": [1, 2]}),
        "only_padding": ([1, 3, 2, 2], [1, 3, 1, 1], {"pads": [2, 2, 2, 2]}),
        "same_upper": ([1, 1, 8, 7], [7, 1, 4, 3], {"auto_pad": "SAME_UPPER", "strides": [1, 2]}),
        "same_lower": ([1, 3, 8, 8], [7, 3, 4, 3], {"auto_pad": "SAME_LOWER", "strides": [1, 2]}),
        "valid": ([3, 3, 5, 5], [1, 3, 5, 5], {"auto_pad": "VALID"}),
        "grouped": ([2, 6, 7, 7], [21, 2, 3, 3], {"group": 3, "pads": [1, 1, 1, 1]}),
        "depthwise": ([1, 33, 9, 11], [33, 1, 5, 5], {"group": 33, "pads": [2, 2, 2, 2], "strides": [2, 1]}),
        "depthwise_dilated": ([2, 16, 7, 7], [16, 1, 3, 3], {"group": 16, "pads": [4] * 4, "dilations": [4, 4]}),
        "depthwise_multiplied": ([1, 7, 6, 6], [21, 1, 3, 3], {"group": 7}),
        "1d": ([2, 7, 33], [3, 7, 5], {"pads": [4, 0], "dilations": [2]}),
        "3d": ([1, 3, 4, 5, 6], [7, 3, 2, 3, 3], {"pads": [1, 0, 1, 0, 1, 1], "strides": [1, 2, 1]}),
    }
    for number, (name, (x, w, attributes)) in enumerate(variants.items()):
        g = Onnx()
        bias = [g.weights(w[0])] if number % 3 else []
        yield g.case(f"conv_{name}", g("Conv", g.input(*x), g.weights(*w), *bias, **attributes))
    g = Onnx()
    yield g.case("conv_input_weights", g("Conv", g.input(1, 3, 6, 6), g.input(7, 3, 3, 3), g.input(7)))


def transposed_convolution() -> Iterator[Case]:
    variants: dict[str, tuple[list[int], dict[str, Any]]] = {
        "k2_s2": ([2, 2], {"strides": [2, 2]}),
        "k4_s2": ([4, 4], {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        "k3_s2": ([3, 3], {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        "k3_s1": ([3, 2], {"pads": [1, 0, 2, 1]}),
        "k1_s3": ([1, 2], {"strides": [3, 3], "output_padding": [2, 0]}),
        "dilated": ([3, 2], {"strides": [2, 3], "dilations": [2, 2], "pads": [0, 1, 2, 0]}),
        "grouped": ([2, 3], {"strides": [2, 2], "group": 3}),
        "grouped_whole": ([4, 2], {"strides": [2, 2], "group": 2, "output_padding": [1, 0]}),
        "same_upper": ([3, 3], {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        "same_lower": ([3, 3], {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        "shape_cropped": ([3, 3], {"strides": [2, 2], "output_shape": [10, 8]}),
        "shape_extended": ([3, 3], {"strides": [3, 2], "output_shape": [16, 10]}),
        "1d": ([5], {"strides": [3]}),
    }
    for name, (kernel, attributes) in variants.items():
        g = Onnx()
        x, bias = g.input(2, 6, *[5, 4][: len(kernel)]), g.weights(7 * attributes.get("group", 1))
        yield g.case(f"conv_transpose_{name}", g("ConvTranspose", x, g.weights(6, 7, *kernel), bias, **attributes))


def pooling() -> Iterator[Case]:
    windows: list[dict[str, Any]] = [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [3, 2], "strides": [3, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "dilations": [2, 2], "pads": [1, 2, 0, 1]},
        {"kernel_shape": [2, 4], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    ]
    for name, operator, extra in (
        ("max_pool", "MaxPool", {}),
        ("average_pool", "AveragePool", {}),
        ("average_pool_with_padding", "AveragePool", {"count_include_pad": 1}),
    ):
        g = Onnx(22)
        x = g.input(2, 7, 10, 9)
        yield g.case(name, *(g(operator, x, **window, **extra) for window in windows))
    g = Onnx(11)
    x = g.input(1, 3, 1, 5)
    names = ("MaxPool", "AveragePool")
    yield g.case("pool_past_the_image", *(g(name, x, kernel_shape=[2, 2], strides=[2, 2]) for name in names))
    g = Onnx(22)
    result = g("AveragePool", g.input(1, 3, 1), kernel_shape=[4], pads=[3, 3], dilations=[2])
    yield g.case("pool_of_padding", g("Add", result, 1.0))
    g = Onnx(7)
    x, line = g.input(2, 21, 5, 7), g.input(1, 3, 9)
    yield g.case(
        "pool_7",
        g("GlobalAveragePool", x),
        g("GlobalMaxPool", x),
        g("GlobalAveragePool", line),
        g("AveragePool", line, kernel_shape=[3], pads=[1, 1]),
    )


def products() -> Iterator[Case]:
    g = Onnx()
    a = g.input(7, 21)
    yield g.case(
        "gemm",
        g("Gemm", a, g.weights(33, 21), g.weights(33), transB=1),
        g("Gemm", a, g.weights(7, 3), g.weights(21, 1), transA=1, alpha=0.5, beta=-2.0),
        g("Gemm", a, g.input(21, 5)),
        g("Gemm", g.input(1, 130), g.weights(130, 70), g.input(1, 70)),
    )
    g = Onnx()
    a, vector = g.input(2, 1, 5, 7), g.input(7)
    yield g.case(
        "mat_mul",
        g("MatMul", a, g.weights(7, 33)),
        g("MatMul", a, g.input(3, 7, 4)),
        g("MatMul", a, vector),
        g("MatMul", vector, g.weights(2, 7, 3)),
        g("MatMul", vector, vector),
    )


def reductions() -> Iterator[Case]:
    names = [f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare")]
    g = Onnx(11)
    x = g.input(2, 3, 5, 21)
    yield g.case("reduce_11", *(g(name, x, axes=[-2, 1], keepdims=i % 2) for i, name in enumerate(names)))
    g = Onnx(13)
    x = g.input(2, 3, 5, 21)
    yield g.case("reduce_13", g("ReduceSum", x, [-1]), g("ReduceMean", x, axes=[2, 3]), g("ReduceMax", x, keepdims=0))
    g = Onnx(18)
    x = g.input(2, 3, 5, 21)
    yield g.case(
        "reduce_18",
        g("ReduceMean", x, [0, -1], keepdims=0),
        g("ReduceMin", x),
        g("ReduceSum", x, noop_with_empty_axes=1),
        g("ReduceSum", g.input(3, 7, dtype=np.int32), [1]),
    )
    for opset in (11, 13):
        g = Onnx(opset)
        x = g("Mul", g.input(2, 3, 5, 21), 5.0)
        masked = g("Add", g("Add", x, 200.0), [-np.inf] + [0.0] * 20)
        variants = [g("Softmax", x, axis=axis) for axis in (0, 2)]
        yield g.case(f"softmax_{opset}", g("Softmax", x), *variants, g("LogSoftmax", x), g("Softmax", masked))


def normalisation() -> Iterator[Case]:
    for opset in (7, 15):
        g = Onnx(opset)
        scale, bias, mean, variance = (g.weights(7) for _ in range(4))
        inputs = g.input(2, 7, 3, 5), g.input(3, 7)
        results = (g("BatchNormalization", x, scale, bias, mean, abs(variance), epsilon=0.01) for x in inputs)
        yield g.case(f"batch_normalization_{opset}", *results)
    g = Onnx()
    x = g.input(2, 7, 3, 21)
    yield g.case(
        "normalization",
        g("InstanceNormalization", x, g.weights(7), g.weights(7)),
        g("LayerNormalization", x, g.weights(21), g.weights(21)),
        g("LayerNormalization", x, g.weights(3, 21), axis=2, epsilon=0.1),
    )


def movement() -> Iterator[Case]:
    g = Onnx()
    x = g.input(2, 1, 6, 7)
    yield g.case(
        "reshape",
        g("Reshape", x, [0, -1, 3]),
        g("Reshape", g("Transpose", x), [4, 21]),
        g("Reshape", g.input(1, 1), np.array([], np.int64)),
        *(g("Flatten", x, axis=axis) for axis in (0, -1, 4)),
        g("Squeeze", x),
        g("Squeeze", x, [-3]),
        g("Unsqueeze", x, [-1, 0]),
        g("Transpose", x, perm=[2, 0, 3, 1]),
        g("Expand", x, [3, 1, 5, 1, 1]),
        g("Tile", x, [1, 3, 2, 1]),
    )
    g = Onnx(9)
    x = g.input(2, 1, 6, 7)
    yield g.case(
        "movement_9",
        g("Squeeze", x, axes=[1]),
        g("Unsqueeze", x, axes=[0, 3]),
        g("Slice", x, starts=[1, -3], ends=[LAST, -1], axes=[2, 3]),
        *g.many("Split", 2, x, axis=3, split=[2, 5]),
        *g.many("Split", 3, x, axis=2),
    )
    g = Onnx()
    x = g.input(3, 8, 21)
    yield g.case(
        "slice",
        g("Slice", x, [1, -100], [LAST, 5]),
        g("Slice", x, [1], [100], [-1], [3]),
        g("Slice", x, [-1, 6], [-LAST - 1, 1], [2, 1], [-1, -2]),
        g("Slice", x, [-100], [-200], [1], [-1]),
        *g.many("Split", 3, x, axis=1, num_outputs=3),
        *g.many("Split", 2, x, [20, 1], axis=-1),
    )
    g = Onnx()
    a, b = g.input(2, 3, 5), g.input(2, 7, 5)
    nothing = g("Slice", b, [4], [2], [1])
    yield g.case(
        "concat", g("Concat", a, b, nothing, a, g.weights(2, 1, 5), axis=1), g("Concat", a, a, axis=-1), nothing
    )
    g = Onnx()
    x = g.input(2, 12, 4, 6)
    blocks = [g("DepthToSpace", x, blocksize=2, mode=mode) for mode in ("DCR", "CRD")]
    yield g.case("depth_and_space", *blocks, g("SpaceToDepth", x, blocksize=2))
    g = Onnx()
    x = g.input(3, 5, 7)
    yield g.case(
        "gather",
        g("Gather", x, -1, axis=1),
        g("Gather", x, np.array([[0, -2], [6, 3]]), axis=-1),
        g("Gather", x, g("Sub", g.input(2, 4, dtype=np.int64), 1)),
    )
    g = Onnx()
    x = g.input(3)
    y = g("Relu", x)
    yield g.case("passed_through", x, y, g("Identity", y), g("Identity", g.weights(2)))


def padding() -> Iterator[Case]:
    g = Onnx(7)
    x = g.input(1, 3, 4, 5)
    pads = [0, 0, 1, 2, 0, 4, 0, 1]
    yield g.case("pad_7", g("Pad", x, pads=pads), g("Pad", x, pads=pads, value=1.5))
    g = Onnx()
    x = g.input(1, 3, 4, 5)
    yield g.case(
        "pad",
        *(g("Pad", x, [0, 0, 1, 2, 0, 0, 3, 1], mode=mode) for mode in ("reflect", "edge", "wrap")),
        g("Pad", x, [0, 0, -1, 2, 0, 1, 1, -2], -3.0),
        g("Pad", x, [1, 2], g.input(), [-2]),
    )


def resizing() -> Iterator[Case]:
    transforms = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")
    for transform in transforms:
        for mode in ("nearest", "linear"):
            g = Onnx()
            x = g.input(1, 3, 6, 14)
            roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] if mode == "nearest" else ["floor"]
            results = []
            for rounding in roundings:
                how = {"mode": mode, "coordinate_transformation_mode": transform, "nearest_mode": rounding}
                results += [g("Resize", x, "", [1.0, 1.0, *scales], **how) for scales in ((2, 3), (0.6, 1.7))]
                results += [g("Resize", x, "", "", [1, 3, *sizes], **how) for sizes in ((1, 46), (9, 4))]
            yield g.case(f"resize_{mode}_{transform}", *results)
    for opset, mode in product((7, 9, 10), ("nearest", "linear")):
        g = Onnx(opset)
        x, operator = g.input(2, 3, 5, 4), "Resize" if opset == 10 else "Upsample"
        factors = [[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 1.5, 3.0]] + [[1.0, 1.0, 0.7, 0.5]] * (opset == 10)
        results = [g(operator, x, mode=mode, scales=f) if opset == 7 else g(operator, x, f, mode=mode) for f in factors]
        yield g.case(f"upsample_{mode}_{opset}", *results)
    g = Onnx()
    x = g.input(1, 3, 6, 10)
    policies = ("stretch", "not_larger", "not_smaller")
    yield g.case(
        "resize_axes",
        g("Resize", x, "", [2.0], axes=[-1], mode="linear"),
        *(g("Resize", x, "", "", [7, 9], axes=[3, 2], keep_aspect_ratio_policy=policy) for policy in policies),
    )
    g = Onnx(11)
    nothing = np.array([], np.float32)
    x = g.input(1, 3, 4, 5)
    yield g.case(
        "resize_11",
        g("Resize", x, nothing, nothing, [1, 3, 8, 10]),
        g("Resize", x, nothing, [1.0, 1, 2, 2]),
        g("Resize", x, nothing, [1.0, 1, 3, 0.5], coordinate_transformation_mode="tf_half_pixel_for_nn"),
    )


def shape_arithmetic() -> Iterator[Case]:
    fixed: tuple[int | str, ...] = (2, 6, 4, 5)
    for name, dimensions in (("fixed", fixed), ("open", ("n", 6, "h", "w"))):
        g = Onnx()
        x = g.input(*dimensions)
        shape = g("Shape", x)
        n, c, h, w = (g("Unsqueeze", g("Gather", shape, axis), [0]) for axis in range(4))
        plane = g("Cast", g("Shape", x, start=-2), to=TensorProto.FLOAT)
        scaled = g("Cast", g("Floor", g("Mul", plane, 1.5)), to=TensorProto.INT64)
        target = g("Concat", n, [-1], h, w, axis=0)
        ones = g("ConstantOfShape", g("Shape", target), value=numpy_helper.from_array(np.array([1])))
        yield g.case(
            f"shape_arithmetic_{name}",
            g("Reshape", x, g("Concat", n, g("Div", c, 2), [-1], axis=0)),
            g("Reshape", x, g("Concat", [-1], g("Mul", h, w), axis=0)),
            g("Reshape", x, [0, 0, -1]),
            g("Slice", x, [1], g("Sub", w, 1), [3]),
            g("Resize", x, "", "", g("Concat", g("Slice", shape, [0], [2]), scaled, axis=0), mode="linear"),
            g("Expand", g.weights(3, 1, 1), g("Where", g("Equal", target, -1), ones, target)),
            g("ConstantOfShape", g("Concat", w, n, axis=0), value=numpy_helper.from_array(g.weights(1))),
            g("Div", x, g("Cast", g("Size", x), to=TensorProto.FLOAT)),
            shape,
            runs=[[(2, 6, 4, 5)], [(1, 6, 7, 3)]] if name == "open" else [()],
        )


def open_dimensions() -> Iterator[Case]:
    g = Onnx()
    a, b = g.input("a", 3, "?"), g.input(None, 1, -1)
    runs = [[(2, 3, 5), (2, 1, 5)], [(1, 3, 4), (7, 1, 1)], [(3, 3, 1), (1, 1, 21)]]
    yield g.case("open_broadcast", g("Add", a, b), runs=runs)

    g = Onnx()
    a, b = g.input("n", "a", 3), g.input("m", "b", 3)
    joined = g("Concat", a, b, axis=1)
    yield g.case(
        "open_rows",
        joined,
        g("Softmax", joined, axis=1),
        g("ReduceMean", joined, [0, 1]),
        g("MatMul", a, g("Transpose", b, perm=[0, 2, 1])),
        g("Slice", joined, [-2], [LAST], [1]),
        g("Slice", joined, [-1], [-LAST], [1], [-2]),
        g("Pad", a, [0, 2, 0, 0, 1, 0]),
        runs=[[(2, 5, 3), (2, 1, 3)], [(1, 21, 3), (1, 33, 3)]],
    )

    g = Onnx(22)
    x = g.input("n", 3, "h", "w")
    yield g.case(
        "open_windows",
        g("Conv", x, g.weights(7, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2]),
        g("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1),
        g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]),
        g("ConvTranspose", x, g.weights(3, 5, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1]),
        g("Resize", x, "", [1.0, 1.0, 2.0, 0.5], mode="linear"),
        g("Resize", x, "", [1.0, 1.0, 1.5, 3.0]),
        g("Resize", x, "", "", [9, 46], axes=[2, 3], coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
        g("Resize", x, "", "", [9, 4], axes=[2, 3], nearest_mode="round_prefer_ceil"),
        g("Resize", x, "", "", [5, 9], axes=[2, 3], mode="linear", coordinate_transformation_mode="align_corners"),
        runs=[[(1, 3, 8, 14)], [(2, 3, 3, 5)]],
    )

    g = Onnx()
    result = g("Flatten", g("Relu", g.input("n", 3, "w")))
    yield g.case("open_set_by_shape", result, runs=[[(2, 3, 7)], [(5, 3, 7)]], settings=["x0=batch,3,7"])


def storage() -> Iterator[Case]:
    g = Onnx()
    lists = [
        helper.make_tensor(f"list{code}", code, [3], [1, 0, 1] if code == TensorProto.BOOL else [1, 5, 100])
        for code in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16)
    ]
    g.graph.initializer.extend(lists)
    x = g.input(3)
    constants = [g("Constant", value_float=0.0), g("Constant", value_ints=[1, 2, 3]), g("Constant", value=lists[0])]
    values = [tensor.name for tensor in lists] + constants
    yield g.case("typed_lists", *(g("Add", x, g("Cast", value, to=TensorProto.FLOAT)) for value in values))

    g = Onnx()
    listed = g.input(7)
    g.graph.initializer.append(numpy_helper.from_array(g.weights(7), listed))
    result = g("Add", g("Relu", g.input(3, 7)), listed)
    g.graph.node.reverse()
    yield g.case("unsorted_with_listed_initializer", result)

    g = Onnx()
    result = g("MatMul", g.input(3, 21), g.weights(21, 7))
    weights = g.graph.initializer[0]
    data = weights.raw_data
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in (("location", "weights.bin"), ("offset", 4), ("length", len(data))):
        weights.external_data.add(key=key, value=str(value))
    case = g.case("external_data", result)
    case.files["weights.bin"] = bytes(4) + data + bytes(9)
    yield case
