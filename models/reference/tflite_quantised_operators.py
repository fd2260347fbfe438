"""Cases for quantised operators without weights. Each result comes straight from the inputs, by one operator."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from flatbuffers import flexbuffers

from .case import Case
from .tflite_builder import SAME, VALID, options
from .tflite_control import handle
from .tflite_quantised_builder import Quantised

COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")


def cases() -> Iterator[Case]:
    for family in (conversions, arithmetic, functions, softmax, reductions, images, movement):
        for dtype in (np.int8, np.uint8, np.int16):
            yield from family(Quantised(dtype))
    for others in (shifted_sums, variables, detection):
        yield from others()


def conversions(q: Quantised) -> Iterator[Case]:
    real, x = q.input(3, 67), q.coded(5, 67)
    # Whole numbers and halves, which a scale of 1 leaves as ties.
    halves = q("MUL", q("CAST", q.input(67, dtype=np.int8)), 0.5, using=options("Mul"))
    results = [q.apply("QUANTIZE", real, grid=(0.01, -20)), q.onto((1, 3), q.dtype, "QUANTIZE", halves)]
    results.append(q.mark(q("QUANTIZE", real, dtype=q.dtype), [0.01, 0.02, 0.004], [1, 20, 0]))
    q.graph.tensors[results[-1]].shape = [3, 67]
    results += [q("DEQUANTIZE", x), q("DEQUANTIZE", q.constant(2, 3, 4, scales=[0.1, 0.2, 0.3], zero=5, axis=1))]
    results += [q.apply("QUANTIZE", x, grid=grid) for grid in ((0.05, 40), (0.1, 3), (0.021, -100), (0.05, -7))]
    if q.dtype == np.int16:
        results += [q.onto((0.04, -3), np.int8, "QUANTIZE", x), q.onto((1e-5, 70000), np.int32, "QUANTIZE", x)]
        wide = q.mark(q.input(67, dtype=np.int32, within=(-(10**6), 10**6)), 1e-4, 11)
        results += [q.onto((0.7, 1), np.int8, "QUANTIZE", wide), q.onto((0.003, 0), np.int16, "QUANTIZE", wide)]
    else:
        other, zero = (np.uint8, 121) if q.dtype == np.int8 else (np.int8, -7)
        results += [q.onto((scale, zero), other, "QUANTIZE", x) for scale in (0.05, 0.07)]
    yield q.finish("conversions", *results)


def arithmetic(q: Quantised) -> Iterator[Case]:
    a, b, row = q.coded(2, 9, 17), q.coded(2, 9, 17, grid=(0.031, 100)), q.coded(17, grid=(0.05, -128))
    one = q.mark(q.operand(np.array([q.grid(1, 12)[1] + 3], q.dtype)), *q.grid(0.2, 12))
    results = []
    for operator, scale in (("ADD", 0.08), ("SUB", 0.1), ("MUL", 0.3)):
        for activation, pair in enumerate([(a, b), (row, a), (one, b), (a, row)]):
            using = options(operator.title(), fusedActivationFunction=activation)
            results.append(q.apply(operator, *pair, grid=(scale / (1 + activation), 11), using=using))
    # No divisor is zero, and no dividend so small that LiteRT shifts by more than the width.
    shift, stretch = q.grid(1, 0)[1], 256 if q.dtype == np.int16 else 1
    sides = [(low * stretch + shift, high * stretch + shift) for low, high in ((-128, -20), (8, 127))]
    for above, below in product(sides, repeat=2):
        dividend, divisor = q.coded(2, 9, 17, within=above), q.coded(9, 17, grid=(0.02, -3), within=below)
        results.append(q.apply("DIV", dividend, divisor, grid=(0.1, 5), using=options("Div")))
    slopes = (q.constant(17, scales=0.01),) if q.dtype == np.int16 else (b, row)
    results += [q.apply("PRELU", a, slope, grid=(0.09, -30)) for slope in slopes]
    results += [q.apply(operator, a, q.coded(17)) for operator in ("MAXIMUM", "MINIMUM")]
    if q.dtype == np.int8:
        results += [q.apply("SQUARED_DIFFERENCE", a, other, grid=(0.5, -128)) for other in (b, row)]
    about_zero = (q.grid(1, -7)[1] - 5, q.grid(1, -7)[1] + 5)
    near, close = q.coded(9, 17, grid=(0.1, -7), within=about_zero), q.coded(17, within=about_zero)
    results += [q(operator, *pair, dtype=np.bool_) for operator in COMPARISONS for pair in ((a, b), (near, close))]
    yield q.finish("arithmetic", *results)


def shifted_sums() -> Iterator[Case]:
    q = Quantised(np.int16)
    a, b = q.coded(5, 67, grid=(2**-4, 0)), q.coded(5, 67, grid=(2**-6, 0))
    results = [
        q.apply(operator, *pair, grid=(2**-4, 0), using=options(operator.title(), potScaleInt16=shifts))
        for operator, pair, shifts in product(("ADD", "SUB"), ((a, b), (b, a)), (True, False))
    ]
    yield q.finish("shifted_sums", *results)


def functions(q: Quantised) -> Iterator[Case]:
    wide, signed, results = q.dtype == np.int16, q.dtype != np.uint8, []
    least = int(np.iinfo(q.dtype).min)
    size = 1501 if wide else 259
    for grid in ((0.05, -7), (2**-4, 100), (0.011, -60), (2**-3, 0))[: 4 if wide else 3]:
        x = q.coded(size, grid=grid)
        results.append(q.onto((2**-15, 0) if wide else (1 / 256, least), q.dtype, "LOGISTIC", x))
        results.append(q.onto((2**-15, 0) if wide else (1 / 128, least + 128), q.dtype, "TANH", x))
        if not wide:
            results.append(q.apply("HARD_SWISH", x, grid=(grid[0] * 0.6, -100)))
    x = q.coded(size)
    clamps = ("RELU", "RELU6") if wide else ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")
    results += [q.apply(operator, x, grid=(0.03, -50)) for operator in clamps] + [q.apply("RELU6", x)]
    for slope in (0.1, -0.5, 1.5):
        results.append(q.apply("LEAKY_RELU", x, grid=(0.04, -50), using=options("LeakyRelu", alpha=slope)))
    for approximate in (False, True):
        results.append(q.apply("GELU", x, grid=(0.03, -110), using=options("Gelu", approximate=approximate)))
    if q.dtype == np.int8:
        results.append(q.apply("ELU", x, grid=(0.03, -90)))
    if signed:
        results += [q.apply("ABS", x, grid=grid) for grid in ((0.05, -128), (0.03, -100))] + [q.apply("NEG", x)]
        results += [q.apply("EXP", x, grid=(0.4, -128)), q.apply("LOG", x, grid=(0.03, 20))]
        positive = q.coded(size, grid=(0.05, -128), within=(0, 32767) if wide else None)
        results += [q.apply(operator, positive, grid=(0.013, -120)) for operator in ("SQRT", "RSQRT")]
    yield q.finish("functions", *results)


def softmax(q: Quantised) -> Iterator[Case]:
    least, results = int(np.iinfo(q.dtype).min), []
    for shape, scale, beta in [((40, 3), 0.02, 1), ((2, 9, 17), 0.05, 0.7), ((9, 67), 0.3, 1), ((3, 1001), 0.1, 2)]:
        x, using = q.coded(*shape, grid=(scale, 9)), options("Softmax", beta=beta)
        if q.dtype == np.int16:
            results.append(q.onto((2**-15, 0), np.int16, "SOFTMAX", x, using=using))
            continue
        # LiteRT stops where the powers add up to 512.
        if shape[-1] > 512:
            x = q.coded(3, 501, grid=(scale, 9))
        results.append(q.onto((1 / 256, least), q.dtype, "SOFTMAX", x, using=using))
        results.append(q.onto((2**-16, -32768), np.int16, "SOFTMAX", x, using=using))
        results.append(q.onto((1 / 16, least + 255), q.dtype, "LOG_SOFTMAX", x))
        results.append(q.onto((1 / 128, least + 128), q.dtype, "L2_NORMALIZATION", x, using=options("L2Norm")))
    yield q.finish("softmax", *results)


def reductions(q: Quantised) -> Iterator[Case]:
    x, results = q.coded(2, 7, 5, 17), []
    for axes, keep in [([1, 2], True), ([1, 2], False), ([-1], False), ([0, 2], True)]:
        using = options("Reducer", keepDims=keep)
        results += [q.apply("MEAN", x, axes, grid=grid, using=using) for grid in ((0.05, -7), (0.013, 20))]
        results.append(q.apply("SUM", x, axes, grid=(0.4, -30), using=using))
    using = options("Reducer")
    results += [q.apply(operator, x, [0, 2], using=using) for operator in ("REDUCE_MAX", "REDUCE_MIN")]
    if q.dtype != np.uint8:
        few = q.coded(2, 2, 67, 3, grid=(0.01, 4))
        results += [q.apply("REDUCE_PROD", few, axes, grid=(0.005, 3), using=using) for axes in ([3], [0, 1])]
    if q.dtype != np.int16:
        using = options("ArgMax", outputType=2)
        results.append(q("ARG_MAX", x, 3, using=using, dtype=np.int32))
    yield q.finish("reductions", *results)

    q = Quantised(q.dtype)
    x = q.coded(1, -3, -4, 5)
    mean = q.apply("MEAN", x, [1, 2], grid=(0.02, 9), using=options("Reducer"))
    resized = q.apply("RESIZE_BILINEAR", x, [7, 6], using=options("ResizeBilinear", halfPixelCenters=True))
    yield q.finish("open_images", mean, resized, runs=[[(1, 3, 4, 5)], [(1, 1, 1, 5)], [(1, 9, 13, 5)]])


def images(q: Quantised) -> Iterator[Case]:
    x, results = q.coded(2, 7, 9, 17), []
    for operator, (size, stride, padding, activation) in product(
        ("AVERAGE_POOL_2D", "MAX_POOL_2D"), [(3, 2, SAME, 0), (2, 2, VALID, 3), (4, 1, SAME, 2), (7, 7, VALID, 0)]
    ):
        sizes = {"filterHeight": size, "filterWidth": size, "strideH": stride, "strideW": stride}
        using = options("Pool2D", padding=padding, fusedActivationFunction=activation, **sizes)
        results.append(q.apply(operator, x, using=using))
    for space, form in product(([14, 18], [10, 4]), ({}, {"alignCorners": True}, {"halfPixelCenters": True})):
        results.append(q.apply("RESIZE_BILINEAR", x, space, using=options("ResizeBilinear", **form)))
    results.append(q.apply("RESIZE_NEAREST_NEIGHBOR", x, [10, 18], using=options("ResizeNearestNeighbor")))
    yield q.finish("images", *results)


def movement(q: Quantised) -> Iterator[Case]:
    x, pads = q.coded(2, 4, 6, 3), [[0, 0], [1, 2], [2, 0], [0, 1]]
    other = q.coded(2, 4, 6, 5, grid=(0.08, 30) if q.dtype == np.uint8 else (0.05, -7))
    filler = q.mark(q.operand(np.array(9, q.dtype)), *q.grid(0.05, -7))
    yield q.finish(
        "movement",
        q.apply("PAD", x, pads),
        q.apply("PADV2", x, pads, filler),
        q.apply("MIRROR_PAD", x, pads, using=options("MirrorPad")),
        q.apply("SPACE_TO_BATCH_ND", x, [2, 3], [[1, 1], [0, 3]]),
        q.apply("BATCH_TO_SPACE_ND", x, [2, 1], [[1, 0], [0, 2]]),
        q.apply("CONCATENATION", x, other, using=options("Concatenation", axis=3)),
        q.apply("TRANSPOSE", x, [3, 1, 0, 2]),
        q.apply("RESHAPE", x, [8, -1]),
        q.apply("SLICE", x, [1, 0, 2, 1], [1, 3, 3, 2]),
        q.apply("GATHER", x, [2, 0], using=options("Gather", axis=1)),
        q.apply("PACK", x, x, using=options("Pack", valuesCount=2, axis=1)),
    )


def variables() -> Iterator[Case]:
    q = Quantised()
    with q.nested() as start:
        q.many("ASSIGN_VARIABLE", 0, handle(q, "v"), q.constant(3, 5, scales=0.05, zero=-7))
    q.many("CALL_ONCE", 0, using=options("CallOnce", initSubgraphIndex=start))
    x, window = q.coded(1, 5), handle(q, "v")
    before = q.apply("READ_VARIABLE", window)
    q.graph.tensors[before].shape = [3, 5]
    joined = q.apply("CONCATENATION", before, x, using=options("Concatenation"))
    q.many("ASSIGN_VARIABLE", 0, window, q.apply("SLICE", joined, [1, 0], [3, 5]))
    yield q.finish("variables", joined)


def detection() -> Iterator[Case]:
    q = Quantised(np.uint8)
    scales = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    limits = {"max_detections": 7, "max_classes_per_detection": 1, "num_classes": 4}
    using = bytes(flexbuffers.Dumps({**scales, **limits, "nms_score_threshold": 0.1, "nms_iou_threshold": 0.3}))
    anchors = q.mark(q.operand(q.integers((40, 4), np.uint8, (10, 255))), 0.004)
    operands = q.coded(1, 40, 4, grid=(0.01, 5)), q.coded(1, 40, 5, grid=(1 / 256, -128)), anchors
    yield q.finish("detection", *q.many("TFLite_Detection_PostProcess", 4, *operands, using=using), runs=[()])
