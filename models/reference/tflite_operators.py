"""Cases for TFLite's operators. A case has one output for each variant that it tries."""

import struct
from collections.abc import Iterator

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Case
from .tflite_builder import ABSENT, SAME, VALID, Tflite, options


def cases() -> Iterator[Case]:
    for family in (
        elementwise,
        convolution,
        transposed_convolution,
        pooling,
        products,
        reductions,
        movement,
        resizing,
        open_dimensions,
        storage,
    ):
        yield from family()


def elementwise() -> Iterator[Case]:
    g = Tflite()
    x = g("MUL", g.input(2, 3, 21), 8.0)
    names = "ABS NEG EXP FLOOR CEIL ROUND SIGN TANH LOGISTIC SIN COS SQUARE"
    positive = g("ABS", x)
    roots = [g(name, positive) for name in ("LOG", "SQRT", "RSQRT")]
    yield g.case("unary", *(g(name, x) for name in names.split()), *roots, g("CAST", x, dtype=np.int32))

    g = Tflite()
    x = g("MUL", g.input(2, 3, 5, 7), 8.0)
    yield g.case(
        "activations",
        *(g(name, x) for name in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "ELU")),
        *(g("GELU", x, using=options("Gelu", approximate=approximate)) for approximate in (False, True)),
        g("LEAKY_RELU", x, using=options("LeakyRelu", alpha=0.2)),
        g("PRELU", x, g.weights(1, 1, 7)),
    )

    g = Tflite()
    a, b = g("MUL", g.input(2, 1, 7), 8.0), g.input(3, 1)
    comparisons = ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")
    tests = [g(name, a, b, dtype=np.bool_) for name in comparisons]
    fused = enumerate(("Add", "Sub", "Mul", "Div"))
    yield g.case(
        "binary",
        *(g(name.upper(), a, b, using=options(name, fusedActivationFunction=i)) for i, name in fused),
        *(g(name, a, b) for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")),
        g("POW", g("ABS", a), b),
        g("ADD_N", a, a, g.input(2, 1, 7)),
        *tests,
        *(g(name, tests[0], tests[5], dtype=np.bool_) for name in ("LOGICAL_AND", "LOGICAL_OR")),
        g("SELECT_V2", g("LOGICAL_NOT", tests[0], dtype=np.bool_), a, b),
    )
    g = Tflite()
    x = g.input(1)
    chosen = [g(name, g("LESS", x, 0.5, dtype=np.bool_), x, [2.0]) for name in ("SELECT", "SELECT_V2", "SELECT_V2")]
    g.graph.tensors[chosen[2]].shape = [1, 1]
    yield g.case("select_one_element", *chosen)


def convolution() -> Iterator[Case]:
    # The input's shape, the filter's, the padding, the strides and the dilations.
    variants = {
        "conv_pointwise": ([2, 5, 7, 21], [33, 1, 1, 21], VALID, (1, 1), (1, 1)),
        "conv_same": ([1, 9, 13, 7], [21, 3, 3, 7], SAME, (1, 1), (1, 1)),
        "conv_stem": ([1, 20, 17, 3], [24, 5, 5, 3], SAME, (2, 2), (1, 1)),
        "conv_uneven": ([3, 11, 9, 1], [1, 2, 3, 1], VALID, (3, 1), (1, 1)),
        "conv_dilated": ([1, 8, 9, 3], [7, 2, 3, 3], SAME, (1, 1), (3, 2)),
        "conv_grouped": ([1, 6, 7, 6], [21, 3, 3, 2], SAME, (1, 2), (1, 1)),
        "depthwise": ([2, 9, 11, 33], [1, 3, 3, 33], SAME, (1, 1), (1, 1)),
        "depthwise_strided": ([1, 10, 12, 24], [1, 5, 5, 24], SAME, (2, 2), (1, 1)),
        "depthwise_dilated": ([1, 7, 7, 3], [1, 3, 3, 3], SAME, (1, 1), (4, 2)),
        "depthwise_multiplied": ([1, 6, 6, 7], [1, 3, 2, 21], VALID, (1, 1), (1, 1)),
    }
    for number, (name, (x, w, padding, strides, dilations)) in enumerate(variants.items()):
        g = Tflite()
        depthwise = name.startswith("depthwise")
        using = options("DepthwiseConv2D" if depthwise else "Conv2D", padding=padding)
        using.strideH, using.strideW = strides
        using.dilationHFactor, using.dilationWFactor = dilations
        using.fusedActivationFunction = number % 4
        operands = g.input(*x), g.weights(*w, scale=3), g.weights(w[3 if depthwise else 0])
        yield g.case(name, g("DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", *operands, using=using))
    for name, operator, kind, w in (
        ("conv", "CONV_2D", "Conv2D", [6, 1, 1, 3]),
        ("depthwise", "DEPTHWISE_CONV_2D", "DepthwiseConv2D", [1, 1, 1, 6]),
    ):
        g, using = Tflite(), options(kind, strideW=1, strideH=1)
        yield g.case(
            f"{name}_free_channels", g(operator, g.input(1, 2, 2, -6), g.weights(*w), g.weights(6), using=using)
        )
    for name, setting, batches in (("changed", "3,2,2,3", [3]), ("opened", "?,2,2,3", [2, 1, 5])):
        g, using = Tflite(), options("Conv2D", strideW=1, strideH=1)
        y = g("CONV_2D", g.input(1, 2, 2, 3), g.weights(4, 1, 1, 3), g.weights(4), using=using)
        y = g("FULLY_CONNECTED", g("RESHAPE", y, [-1, 16]), g.weights(5, 16), g.weights(5))
        yield g.case(f"fixed_batch_{name}", y, runs=[[(batch, 2, 2, 3)] for batch in batches], settings=[setting])


def transposed_convolution() -> Iterator[Case]:
    # The kernel, the stride, the padding, and the result's height and width for an input of 5 by 4.
    variants = {
        "k2_s2": (2, 2, VALID, (10, 8)),
        "k4_s2": (4, 2, SAME, (10, 8)),
        "k3_s2": (3, 2, SAME, (9, 8)),
        "k3_s2_valid": (3, 2, VALID, (11, 10)),
        "k3_s1": (3, 1, SAME, (5, 4)),
    }
    for number, (name, (kernel, stride, padding, size)) in enumerate(variants.items()):
        g = Tflite()
        using = options("TransposeConv", padding=padding, strideW=stride, strideH=stride)
        using.fusedActivationFunction = number % 2
        bias = [g.weights(7)] if number else []
        operands = g.weights(7, kernel, kernel, 3), g.input(2, 5, 4, 3)
        yield g.case(f"transpose_conv_{name}", g("TRANSPOSE_CONV", [2, *size, 7], *operands, *bias, using=using))
    for name, kernel, padding, size in (("same", 2, 1, (10, 8)), ("valid", 3, 2, (11, 9)), ("k4", 4, 1, (10, 8))):
        g = Tflite()
        x, w = g.input(1, 5, 4, 16), g.weights(3, kernel, kernel, 16)
        result = g("Convolution2DTransposeBias", x, w, g.weights(3), using=struct.pack("<3i", padding, 2, 2))
        g.graph.tensors[result].shape = [1, *size, 3]
        yield g.case(f"transpose_bias_{name}", result)


def pooling() -> Iterator[Case]:
    windows = [(VALID, 2, 2, 2, 2, 0), (SAME, 2, 2, 3, 3, 1), (SAME, 1, 3, 4, 2, 0), (VALID, 1, 1, 9, 10, 0)]
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        g = Tflite()
        x = g.input(2, 10, 9, 21)
        yield g.case(name.lower(), *(g(name, x, using=schema.Pool2DOptionsT(*window)) for window in windows))


def products() -> Iterator[Case]:
    g = Tflite()
    x, w = g.input(2, 3, 14), g.weights(33, 14)
    yield g.case(
        "fully_connected",
        g("FULLY_CONNECTED", x, w, g.weights(33), using=options("FullyConnected", fusedActivationFunction=1)),
        g("FULLY_CONNECTED", x, w, ABSENT, using=options("FullyConnected", keepNumDims=True)),
        g("FULLY_CONNECTED", x, g.weights(1, 21), using=options("FullyConnected")),
    )
    g = Tflite()
    x = g.input(2, 1, 5, 7)
    yield g.case(
        "batch_mat_mul",
        g("BATCH_MATMUL", x, g.input(3, 7, 4), using=options("BatchMatMul")),
        g("BATCH_MATMUL", x, g.weights(3, 5), using=options("BatchMatMul", adjX=True, adjY=True)),
    )


def reductions() -> Iterator[Case]:
    g = Tflite()
    x = g.input(2, 3, 5, 21)
    names = enumerate(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"))
    yield g.case(
        "reduce",
        *(g(name, x, [1, -2], using=options("Reducer", keepDims=i % 2 == 1)) for i, name in names),
        g("MEAN", x, [3, -1], using=options("Reducer", keepDims=True)),
        g("SUM", x, 0, using=options("Reducer")),
    )
    g = Tflite()
    x = g.input(2, 3, 21)
    yield g.case(
        "softmax",
        *(g("SOFTMAX", x, using=options("Softmax", beta=beta)) for beta in (1.0, 3.5)),
        g("LOG_SOFTMAX", x),
        g("L2_NORMALIZATION", x, using=options("L2Norm")),
    )


def movement() -> Iterator[Case]:
    g = Tflite()
    x = g.input(2, 1, 6, 7)
    yield g.case(
        "reshape",
        g("RESHAPE", x, [4, -1]),
        g("RESHAPE", x, using=options("Reshape", newShape=[7, 12])),
        g("SQUEEZE", x, using=options("Squeeze")),
        g("SQUEEZE", x, using=options("Squeeze", squeezeDims=[-3])),
        g("EXPAND_DIMS", x, -1),
        g("TRANSPOSE", x, [2, 0, 3, 1]),
        g("BROADCAST_TO", x, [2, 3, 6, 7]),
        g("TILE", x, [1, 3, 2, 1]),
    )
    g = Tflite()
    x = g.input(3, 8, 21)
    masks: list[dict[str, int]] = [
        {},
        {"beginMask": 2, "endMask": 5},
        {"shrinkAxisMask": 1},
        {"ellipsisMask": 1},
        {"newAxisMask": 2},
    ]
    yield g.case(
        "slice",
        g("SLICE", x, [1, 0, 4], [1, -1, 9]),
        *(g("STRIDED_SLICE", x, [1, 2, -2], [3, 99, 0], [1, 2, -3], using=options("StridedSlice", **m)) for m in masks),
        g("STRIDED_SLICE", x, [-1], [0], [1], using=options("StridedSlice", shrinkAxisMask=1)),
        g("STRIDED_SLICE", x, [1, 2, 3], [1, 4, 5], [1, 1, 1], using=options("StridedSlice", offset=True)),
        g("GATHER", x, [7, 0, 2], using=options("Gather", axis=1)),
        g("GATHER", x, g.input(3, 5, dtype=np.int32), using=options("Gather", axis=2, batchDims=1)),
    )
    g = Tflite()
    a, b = g.input(2, 3, 6), g.input(2, 7, 6)
    yield g.case(
        "join_and_split",
        g("CONCATENATION", a, b, a, using=options("Concatenation", axis=-2)),
        g("PACK", a, g.weights(2, 3, 6), using=options("Pack", valuesCount=2, axis=-1)),
        *g.many("UNPACK", 3, a, using=options("Unpack", num=3, axis=1)),
        *g.many("SPLIT", 2, -1, a, using=options("Split", numSplits=2)),
        *g.many("SPLIT_V", 3, b, [1, -1, 2], 1, using=options("SplitV", numSplits=3)),
    )
    g = Tflite()
    x = g.input(2, 4, 6, 12)
    pads = [[0, 0], [1, 2], [3, 0], [0, 9]]
    yield g.case(
        "pad_and_blocks",
        g("PAD", x, pads),
        g("PADV2", x, pads, -2.5),
        *(g("MIRROR_PAD", x, pads, using=options("MirrorPad", mode=mode)) for mode in (0, 1)),
        g("DEPTH_TO_SPACE", x, using=options("DepthToSpace", blockSize=2)),
        g("SPACE_TO_DEPTH", x, using=options("SpaceToDepth", blockSize=2)),
        g("SPACE_TO_BATCH_ND", x, [2, 3], [[1, 1], [0, 3]]),
        g("BATCH_TO_SPACE_ND", g.input(12, 3, 2, 7), [2, 3], [[1, 0], [0, 2]]),
    )


def resizing() -> Iterator[Case]:
    for operator, table in (
        ("RESIZE_BILINEAR", "ResizeBilinear"),
        ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
    ):
        for name, corners, half in (("plain", False, False), ("corners", True, False), ("half_pixel", False, True)):
            g = Tflite()
            x, using = g.input(2, 6, 14, 7), options(table, alignCorners=corners, halfPixelCenters=half)
            results = [g(operator, x, size, using=using) for size in ([12, 28], [1, 46], [9, 4], [11, 42])]
            yield g.case(f"{operator.lower()}_{name}", *results, g(operator, g.input(1, 1, 1, 3), [5, 3], using=using))
    g = Tflite()
    x, using = g.input(2, -6, -14, 3), options("ResizeNearestNeighbor", alignCorners=True, halfPixelCenters=True)
    results = [g("RESIZE_NEAREST_NEIGHBOR", x, size, using=using) for size in ([12, 28], [1, 46], [6, 14], [9, 4])]
    yield g.case("resize_nearest_both", *results, runs=[[(2, 6, 14, 3)], [(2, 1, 7, 3)]], settings=["2,?,?,3"])


def open_dimensions() -> Iterator[Case]:
    for name, runs, settings in (("stored", [()], []), ("opened", [[(2, 5, 9, 3)], [(1, 8, 3, 3)]], ["n,?,?,3"])):
        g = Tflite()
        x = g.input(-1, -4, -6, 3)
        shape = g("SHAPE", x, using=options("Shape", outType=schema.TensorType.INT32), dtype=np.int32)
        n = g("STRIDED_SLICE", shape, [0], [1], [1], using=options("StridedSlice", shrinkAxisMask=1), dtype=np.int32)
        target = g("PACK", n, -1, 3, using=options("Pack", valuesCount=3), dtype=np.int32)
        size = g("MUL", g("SLICE", shape, [1], [2], dtype=np.int32), 2, dtype=np.int32)
        yield g.case(
            f"shape_arithmetic_{name}",
            g("RESHAPE", x, target),
            g("RESIZE_BILINEAR", x, size, using=options("ResizeBilinear", halfPixelCenters=True)),
            g("RESIZE_NEAREST_NEIGHBOR", x, size, using=options("ResizeNearestNeighbor", halfPixelCenters=True)),
            g("AVERAGE_POOL_2D", x, using=schema.Pool2DOptionsT(SAME, 2, 2, 3, 3)),
            g("FILL", size, 1.5),
            runs=runs,
            settings=settings,
        )


def storage() -> Iterator[Case]:
    g = Tflite()
    w, bias = (g("DEQUANTIZE", g.weights(*shape).astype(np.float16)) for shape in ((21, 3, 3, 7), (21,)))
    using = options("Conv2D", strideW=1, strideH=1)
    yield g.case("f16_weights", g("CONV_2D", g.input(1, 5, 6, 7), w, bias, using=using))

    g = Tflite()
    result = g("ADD", g.input(3, 7), g.weights(7))
    buffer, place = g.model.buffers[1], 1024
    data, buffer.data = buffer.data.tobytes(), None
    buffer.offset, buffer.size = place, len(data)
    case = g.case("buffer_after_flatbuffer", result)
    case.model = case.model.ljust(place, b"\0") + data + b"PK\x05\x06" + bytes(18)
    yield case

    g = Tflite()
    a, b = g.input(-1, 3), g.input(3)
    g.graph.outputs = [g("SUB", a, b), g("RELU", b)]
    port = schema.TensorMapT
    outputs = [port("rectified", g.graph.outputs[1]), port("difference", g.graph.outputs[0])]
    main = schema.SignatureDefT([port("offset", b), port("rows", a)], outputs, "subtract", 0)
    g.subgraph()
    x = g.input(5)
    y = g("NEG", x)
    g.model.signatureDefs = [schema.SignatureDefT([port("x", x)], [port("y", y)], "negate", 1), main]
    yield g.case("signatures", y, runs=[[(4, 3), (3,)]], settings=["rows=4,3"])
