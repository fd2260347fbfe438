"""Cases for quantised and hybrid layers with weights."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Case
from .tflite_builder import ABSENT, SAME, VALID, Operand, Value, options
from .tflite_quantised_builder import Quantised

TYPES = (np.int8, np.uint8, np.int16)
CHANNELS = ((3, 17), (5, 24), (17, 5), (24, 67), (67, 3), (32, 16), (1, 8))


def cases() -> Iterator[Case]:
    for family in (convolutions, depthwise, transposed, dense):
        for dtype in TYPES:
            yield from family(Quantised(dtype))
    for others in (
        old_bias_axis,
        extreme_sums,
        ties,
        narrow_weights,
        products,
        hybrid,
        block_shapes,
        embeddings,
        pruned,
    ):
        yield from others()


def exposed(path: Path) -> Case:
    """A real model whose layers' results are outputs too, since noise may leave its own outputs at rest."""
    q = Quantised()
    q.model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    q.graph, kinds = q.model.subgraphs[0], schema.BuiltinOperator
    q.ranges = [None] * len(q.graph.inputs)
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in q.model.operatorCodes]
    wanted = (kinds.CONV_2D, kinds.DEPTHWISE_CONV_2D, kinds.FULLY_CONNECTED)
    layers = [Value(node.outputs[0]) for node in q.graph.operators if codes[node.opcodeIndex] in wanted]
    q.graph.outputs = [*q.graph.outputs, *layers]
    feeds = [q.feed(number, ()) for number in range(40)]
    return Case(f"tflite/{path.stem}", q.encode(), [()] * len(feeds), feeds=feeds, kernels="BUILTIN_REF")


def scales(q: Quantised, count: int) -> Any:
    return q.random.uniform(0.004, 0.012, count)


def layer(
    q: Quantised,
    operator: str,
    x: Value,
    shape: Sequence[int],
    using: Any,
    *,
    first: Sequence[Sequence[int]] = (),
    each: bool = True,
    bias: Any = None,
    bits: int = 8,
) -> Value:
    """Its result's scale suits the depth of its sums. `bias` is the type of that, or `False` for none."""
    axis = 3 if operator == "DEPTHWISE_CONV_2D" else 0
    own = scales(q, shape[axis] if each and q.dtype != np.uint8 else 1) * 2.0 ** (8 - bits)
    if bits < 8:
        weights = q.mark(q.packed(*shape, bits=bits), own, 0, axis)
    elif q.dtype == np.uint8:
        weights = q.constant(*shape, scales=own, zero=int(q.random.integers(100, 150)), dtype=np.uint8)
    else:
        weights = q.constant(*shape, scales=own, axis=axis, dtype=np.int8 if bits == 8 else np.int16)
    wide, step = q.dtype == np.int16, q.graph.tensors[x].quantization.scale[0]
    offsets = ABSENT
    if bias is not False:
        values = q.random.integers(-9000, 9000, shape[axis]) * (256 if wide else 1) * 2.0 ** (bits - 8)
        offsets = q.mark(q.operand(values.astype(bias or (np.int64 if wide else np.int32))), own * step)
    if bias is not None and wide and hasattr(using, "quantizedBiasType"):
        using.quantizedBiasType = schema.TensorType.INT32 if bias is np.int32 else schema.TensorType.INT64
    grid = (0.04 * float(np.sqrt(np.prod(shape) / shape[axis])), int(q.random.integers(-60, 60)))
    operands: list[Operand] = [*first, weights, x] if first else [x, weights]
    return q.apply(operator, *operands, *([] if first and bias is False else [offsets]), grid=grid, using=using)


def window(table: str, padding: int, stride: int, dilation: int = 1, activation: int = 0, **more: Any) -> Any:
    dilations = {} if table == "TransposeConv" else {"dilationHFactor": dilation, "dilationWFactor": dilation}
    fields = {"padding": padding, "strideH": stride, "strideW": stride, "fusedActivationFunction": activation}
    return options(table, **fields, **dilations, **more)


def convolutions(q: Quantised) -> Iterator[Case]:
    forms = [(3, SAME, 2, 1), (3, SAME, 1, 2), (3, VALID, 1, 1), (1, SAME, 1, 1), (2, SAME, 1, 1), (3, SAME, 1, 1)]
    results: list[Value] = []
    for n, (inputs, outputs) in enumerate(CHANNELS[:3] if q.dtype == np.int16 else CHANNELS):
        x = q.coded(1 + n % 2, 7, 9, inputs, grid=(0.05, [-7, -128, 127, 0, 40][n % 5]))
        for size, padding, stride, dilation in (forms[n % 6], forms[(n + 3) % 6]):
            using = window("Conv2D", padding, stride, dilation, activation=[0, 1, 3, 0, 0, 0, 2][len(results) % 7])
            results.append(layer(q, "CONV_2D", x, (outputs, size, size, inputs), using, each=n != 2))
    x = q.coded(1, 6, 5, 10)
    results.append(layer(q, "CONV_2D", x, (6, 3, 3, 5), window("Conv2D", SAME, 1)))
    results.append(layer(q, "CONV_2D", x, (7, 5, 1, 10), window("Conv2D", SAME, 3), bias=np.int32))
    yield q.finish("conv", *results)

    q = Quantised(q.dtype)
    x = layer(q, "CONV_2D", q.coded(-1, -5, -6, 5), (17, 3, 3, 5), window("Conv2D", SAME, 2))
    yield q.finish("conv_open", x, runs=[[(1, 5, 6, 5)], [(2, 8, 11, 5)]])


def depthwise(q: Quantised) -> Iterator[Case]:
    forms = [(3, SAME, 1, 1), (3, SAME, 2, 1), (5, SAME, 1, 1), (3, SAME, 1, 2), (2, VALID, 2, 1)]
    results: list[Value] = []
    for n, (channels, multiplier) in enumerate([(3, 1), (5, 3), (17, 1), (24, 1), (67, 1), (1, 8), (64, 1)]):
        x = q.coded(1 + n % 2, 9, 11, channels, grid=(0.05, [-7, -128, 127, 0][n % 4]))
        for size, padding, stride, dilation in (forms[n % 5], forms[(n + 2) % 5])[: 1 if q.dtype == np.int16 else 2]:
            using = window("DepthwiseConv2D", padding, stride, dilation, len(results) % 4, depthMultiplier=multiplier)
            results.append(layer(q, "DEPTHWISE_CONV_2D", x, (1, size, size, channels * multiplier), using, each=n != 2))
    yield q.finish("depthwise", *results)


def old_bias_axis() -> Iterator[Case]:
    """Old converters give a bias the axis of its filter. LiteRT no longer takes that, so it runs the mended file."""
    q = Quantised()
    using = window("DepthwiseConv2D", SAME, 1, depthMultiplier=1)
    case = q.finish("old_bias_axis", layer(q, "DEPTHWISE_CONV_2D", q.coded(1, 4, 4, 5), (1, 3, 3, 5), using))
    q.graph.tensors[q.graph.operators[0].inputs[2]].quantization.quantizedDimension = 3
    case.model, case.stand_in = q.encode(), case.model
    yield case


def transposed(q: Quantised) -> Iterator[Case]:
    x = q.coded(2, 4, 5, 5)
    results: list[Value] = []
    for size, padding, stride, space, bias in [
        (3, SAME, 2, (8, 10), None),
        (2, VALID, 2, (8, 10), False),
        (3, VALID, 1, (6, 7), np.int32),
    ]:
        using = window("TransposeConv", padding, stride, activation=len(results))
        results.append(layer(q, "TRANSPOSE_CONV", x, (17, size, size, 5), using, first=[[2, *space, 17]], bias=bias))
    yield q.finish("transpose_conv", *results)


def dense(q: Quantised) -> Iterator[Case]:
    results = []
    for n, (inputs, outputs) in enumerate((*CHANNELS, (300, 10))):
        x = q.coded([1, 7, 2][n % 3], inputs, grid=(0.05, [-7, -128, 127, 0][n % 4]))
        using = options("FullyConnected", fusedActivationFunction=[0, 1, 0, 3][n % 4])
        bias = [None, None, False, np.int32][n % 4]
        results.append(layer(q, "FULLY_CONNECTED", x, (outputs, inputs), using, each=n % 2 == 0, bias=bias))
    x = q.coded(2, 3, 10)
    results.append(layer(q, "FULLY_CONNECTED", x, (9, 10), options("FullyConnected", keepNumDims=True)))
    results.append(layer(q, "FULLY_CONNECTED", x, (9, 15), options("FullyConnected")))
    if q.dtype == np.int16:
        for each in (False, True):
            using = options("FullyConnected")
            results.append(layer(q, "FULLY_CONNECTED", x, (9, 10), using, each=each, bias=np.int64, bits=16))
    yield q.finish("dense", *results)


def extreme_sums() -> Iterator[Case]:
    """Weights at the ends of their type saturate sums of pairs. Factors of a half give ties, and some are above 1."""
    q = Quantised()
    x, results = q.coded(1, 4, 5, 24, grid=(0.5, -128)), []
    ends = q.random.choice([-128, 127, 127], (8, 3, 3, 24)).astype(np.int8)
    ends[0], ends[1] = 127, -128
    biases = np.array([0, 0, 2_000_000_000, -2_000_000_000, 1, -1, 99999, 0], np.int32)
    own = np.array([1e-5, 1e-5, 2e-8, 2e-8, 1e-12, 3e-5, 2**-15, 1e-4])
    operands = q.mark(q.operand(ends), own), q.mark(q.operand(biases), own * 0.5)
    results.append(q.apply("CONV_2D", x, *operands, grid=(0.5, 3), using=window("Conv2D", SAME, 1)))
    small = q.coded(1, 6, 6, 3, grid=(0.5, 1), within=(-9, 9))
    for factors in ([0.5, 0.25, 0.125, 1, 2.5], [0.25, 0.125, 0.3, 0.0625, 0.01], [0.25]):
        for operator, shape in (("CONV_2D", (5, 1, 1, 3)), ("FULLY_CONNECTED", (5, 3))):
            weights = q.mark(q.operand(q.integers(shape, np.int8, (-3, 3))), factors)
            bias = q.mark(q.operand(np.arange(5, dtype=np.int32)), np.array(factors) / 2)
            using = window("Conv2D", SAME, 1) if len(shape) == 4 else options("FullyConnected")
            results.append(q.apply(operator, small, weights, bias, grid=(0.5, -2), using=using))
    shifted = q.constant(7, 24, scales=0.01, zero=-20)
    results.append(q.apply("FULLY_CONNECTED", x, shifted, ABSENT, grid=(9, 0), using=options("FullyConnected")))
    yield q.finish("extreme_sums", *results)


def ties() -> Iterator[Case]:
    for dtype in TYPES:
        q = Quantised(dtype)
        zero, kind = q.grid(1, 0)[1], np.uint8 if dtype == np.uint8 else np.int8
        a, b, c = q.tie(0.5, 0.05, 0.001)
        x = q.mark(q.input(1, 5, 5, 3, dtype=dtype, within=(zero - 9, zero + 9)), a, zero)
        weights = q.mark(q.operand(q.integers((1, 1, 1, 3), kind, (zero + 1, zero + 5))), b, zero)
        bias = q.mark(q.operand(np.zeros(3, np.int64 if dtype == np.int16 else np.int32)), a * b)
        matrix, single = q.onto((b, zero), kind, "RESHAPE", weights, [1, 3]), q.mark(q.operand([0]), a * b)
        wide = {"quantizedBiasType": schema.TensorType.INT32} if dtype == np.int16 else {}
        nodes: list[tuple[str, list[Operand], Any]] = [
            ("CONV_2D", [x, weights, single], window("Conv2D", SAME, 1, **wide)),
            ("DEPTHWISE_CONV_2D", [x, weights, bias], window("DepthwiseConv2D", SAME, 1, depthMultiplier=1)),
            ("TRANSPOSE_CONV", [[1, 5, 5, 1], weights, x, single], window("TransposeConv", SAME, 1, **wide)),
            ("FULLY_CONNECTED", [x, matrix, single], options("FullyConnected", **wide)),
            ("PRELU", [x, weights], None),
            ("LEAKY_RELU", [x], options("LeakyRelu", alpha=b)),
        ]
        if dtype != np.int16:
            nodes.append(("MUL", [x, weights], options("Mul")))
        if dtype == np.int8:
            nodes.append(("BATCH_MATMUL", [x, matrix], options("BatchMatMul", adjY=True)))
        yield q.finish("ties", *(q.onto((c, zero), dtype, name, *own, using=using) for name, own, using in nodes))


def narrow_weights() -> Iterator[Case]:
    for dtype in (np.int8, np.int16):
        q = Quantised(dtype)
        x = q.coded(1, 5, 6, 5)
        results = [layer(q, "CONV_2D", x, (7, 3, 3, 5), window("Conv2D", SAME, 1), bits=4)]
        results += [layer(q, "FULLY_CONNECTED", x, (7, 15), options("FullyConnected"), bits=bits) for bits in (4, 2)]
        if dtype == np.int16:
            for code in (schema.TensorType.INT32, schema.TensorType.INT64):
                using = options("FullyConnected")
                results.append(layer(q, "FULLY_CONNECTED", x, (7, 15), using, bias=False, bits=4))
                using.quantizedBiasType = code
        if dtype == np.int8:
            using = window("DepthwiseConv2D", SAME, 1, depthMultiplier=1)
            results.append(layer(q, "DEPTHWISE_CONV_2D", x, (1, 3, 3, 5), using, bits=4))
            results.append(q("DEQUANTIZE", q.mark(q.packed(3, 5, bits=4), 0.3, 2)))
        yield q.finish("narrow_weights", *results)


def products() -> Iterator[Case]:
    for dtype in (np.int8, np.int16):
        q = Quantised(dtype)
        a, b, results = q.coded(2, 1, 17, 17), q.coded(3, 17, 17, grid=(0.02, 30)), []
        for first, second in product((False, True), repeat=2):
            using = options("BatchMatMul", adjX=first, adjY=second)
            results.append(q.apply("BATCH_MATMUL", a, b, grid=(0.6, 5), using=using))
        weights, using = q.constant(17, 5, scales=0.01), options("BatchMatMul")
        results.append(q.apply("BATCH_MATMUL", a, weights, grid=(0.3, 5), using=using))
        if dtype == np.int8:
            results.append(q("BATCH_MATMUL", a, b, using=using, dtype=np.int32))
        yield q.finish("batch_matmul", *results)


def hybrid() -> Iterator[Case]:
    q = Quantised(np.float32)
    x, results = q.input(2, 5, 6, 5), []
    for own in (0.01, scales(q, 7), [0.01] * 7):
        weights = q.constant(7, 3, 3, 5, scales=own)
        results.append(q("CONV_2D", x, weights, q.weights(7), using=window("Conv2D", SAME, 2, activation=3)))
    using = window("DepthwiseConv2D", SAME, 1, depthMultiplier=2)
    weights = q.constant(1, 3, 3, 10, scales=scales(q, 10), axis=3)
    results.append(q("DEPTHWISE_CONV_2D", x, weights, q.weights(10), using=using))
    weights, using = q.constant(3, 3, 3, 5, scales=scales(q, 3)), window("TransposeConv", SAME, 2)
    results.append(q("TRANSPOSE_CONV", [2, 10, 12, 3], weights, x, q.weights(3), using=using))
    weights = q.mark(q.packed(7, 1, 1, 5, bits=4), scales(q, 7))
    results.append(q("CONV_2D", x, weights, q.weights(7), using=window("Conv2D", SAME, 1)))
    yield q.finish("hybrid_conv", *results)

    q = Quantised(np.float32)
    # One row is all zeros, and one has no negative element.
    x, results = q("MUL", q.input(2, 3, 24), np.array([[1], [0], [3]], np.float32), using=options("Mul")), []
    for asymmetric in (False, True):
        using = options("FullyConnected", asymmetricQuantizeInputs=asymmetric, fusedActivationFunction=int(asymmetric))
        for weights in (
            q.constant(17, 12, scales=0.01),
            q.constant(17, 24, scales=scales(q, 17)),
            q.constant(17, 24, scales=0.01, dtype=np.uint8),
            q.mark(q.packed(17, 24, bits=4), scales(q, 17)),
        ):
            results.append(q("FULLY_CONNECTED", x, weights, q.weights(17), using=using))
        for flip, shape in ((False, (24, 5)), (True, (2, 3, 5))):
            using = options("BatchMatMul", adjX=flip, asymmetricQuantizeInputs=asymmetric)
            results.append(q("BATCH_MATMUL", x, q.constant(*shape, scales=0.01), using=using))
    yield q.finish("hybrid_dense", *results)

    q = Quantised(np.float32)
    x, using = q.input(3, 96), options("FullyConnected", asymmetricQuantizeInputs=True)
    # The reference kernels have no scales by blocks.
    operands = x, blocked(q, 12, 96, 32), q.weights(12)
    results = [q("FULLY_CONNECTED", *operands, using=own) for own in (using, options("FullyConnected"))]
    yield q.finish("blocked_dense", *results, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def blocked(q: Quantised, rows: int, columns: int, size: int) -> Value:
    weights = q.packed(rows, columns, bits=4)
    own = q.operand(q.random.uniform(0.01, 0.2, (rows, columns // size)).astype(np.float16))
    details = schema.BlockwiseQuantizationT(scales=own, zeroPoints=-1, blockSize=size)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    q.graph.tensors[weights].quantization = schema.QuantizationParametersT(detailsType=kind, details=details)
    return weights


def block_shapes() -> Iterator[Case]:
    q = Quantised(np.float32)
    x, rows = q.input(3, 32), q.input(5, dtype=np.int32, within=(0, 5))

    def weights(stored: Value, block: list[int], grid: list[int], zeros: bool = False) -> Value:
        own = q.operand(q.random.uniform(0.01, 0.2, grid).astype(np.float32))
        zero = q.operand(q.random.integers(0, 8, grid).astype(np.int32)) if zeros else -1
        details = schema.BlockwiseQuantizationT(own, zero, 32, block)
        kind = schema.QuantizationDetails.BlockwiseQuantization
        q.graph.tensors[stored].quantization = schema.QuantizationParametersT(detailsType=kind, details=details)
        return stored

    tables = [
        weights(q.packed(6, 32, bits=4), [2, 16], [3, 2]),
        weights(q.packed(6, 32, bits=4), [1, 8], [6, 4], zeros=True),
        weights(q.packed(6, 32, bits=2), [1, 16], [1, 2]),
        weights(q.operand(q.integers((6, 32), np.uint8)), [3, 32], [2, 1]),
    ]
    results = [q("DEQUANTIZE", weights(q.packed(4, 6, 2, bits=4), [2, 3, 1], [2, 2, 2]))]
    for table, asymmetric in zip(tables, (False, True, True, False), strict=True):
        using = options("FullyConnected", asymmetricQuantizeInputs=asymmetric)
        results += [q("FULLY_CONNECTED", x, table, q.weights(6), using=using), q("EMBEDDING_LOOKUP", rows, table)]
    yield q.finish("block_shapes", *results)


def pruned() -> Iterator[Case]:
    """The second channel's scale is 0, and so is the only scale of some constants."""
    own = np.array([0.01, 0, 0.004])
    for dtype in (np.int8, np.int16, np.float32):
        q = Quantised(dtype)
        x = q.input(1, 4, 4, 3) if dtype == np.float32 else q.coded(1, 4, 4, 3)
        apply: Any = q if dtype == np.float32 else partial(q.apply, grid=(0.3, 5))
        sums = q.integers([3], np.int64 if dtype == np.int16 else np.int32, (-900, 900))
        bias = q.weights(3) if dtype == np.float32 else q.mark(q.operand(sums), own * q.grid(0.05, 0)[0])
        depthwise = window("DepthwiseConv2D", SAME, 1, depthMultiplier=1)
        results = [
            apply("CONV_2D", x, q.constant(3, 2, 2, 3, scales=own), bias, using=window("Conv2D", SAME, 1)),
            apply("DEPTHWISE_CONV_2D", x, q.constant(1, 2, 2, 3, scales=own, axis=3), bias, using=depthwise),
            apply("FULLY_CONNECTED", x, q.constant(3, 3, scales=own), bias, using=options("FullyConnected")),
            q("DEQUANTIZE", q.constant(3, 2, scales=own)),
        ]
        if dtype == np.int8:
            results.append(apply("MUL", x, q.constant(3, scales=0.0), using=options("Mul")))
        yield q.finish("pruned", *results)


def embeddings() -> Iterator[Case]:
    q = Quantised()
    rows = q.input(5, dtype=np.int32, within=(0, 8))
    tables = [
        q.constant(9, 3, 5, scales=0.1),
        q.constant(9, 7, scales=scales(q, 9)),
        q.constant(9, 7, scales=0.1, dtype=np.uint8),
        q.mark(q.packed(9, 6, bits=4), scales(q, 9)),
        q.mark(q.packed(9, 8, bits=2), 0.3),
        blocked(q, 9, 64, 32),
    ]
    stored = q.apply("EMBEDDING_LOOKUP", rows, q.constant(9, 7, scales=0.05, zero=-7))
    yield q.finish("embedding", stored, *(q("EMBEDDING_LOOKUP", rows, table) for table in tables))
