"""Cases for ONNX's quantised operators: odd channel counts, zero points off centre, and values that saturate.

Without VNNI, ONNX Runtime's products of signed weights saturate. So its integer operators get signed weights of 7 bits,
and the extreme ones go to unsigned weights and to the graphs that it runs in floats.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import DTypeLike
from onnx import TensorProto, helper
from onnxruntime import quantization

from .case import Array, Case
from .onnx_breadth import MICROSOFT
from .onnx_builder import Onnx, Operand

INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(code) for code in (TensorProto.INT4, TensorProto.UINT4))


class Quantised(Onnx):
    """A quantised tensor is a list of its integers, its scale and its zero point."""

    def __init__(self, dtype: DTypeLike = np.uint8, opset: int = 21) -> None:
        super().__init__(opset)
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.microsoft: Callable[..., str] = partial(self, **MICROSOFT)

    def levels(self, span: float, place: float = 0.43) -> list[Operand]:
        """The integers span this range of values, with zero at this place in it."""
        limits = np.iinfo(self.dtype)
        steps = int(limits.max) - int(limits.min)
        return [span / steps, np.array(limits.min + round(steps * place), self.dtype)]

    def data(self, *shape: int | str, span: float = 1.7, place: float = 0.43) -> list[Operand]:
        """Inputs run from -1 to 1, so many saturate."""
        levels = self.levels(span, place)
        return [self("QuantizeLinear", self.input(*shape), *levels), *levels]

    def integers(self, shape: Sequence[int], dtype: DTypeLike, most: int = 128) -> Array:
        values = np.clip(self.random.integers(-most - 9, most + 9, shape), -most, most - 1)
        return np.asarray(values + (128 if np.dtype(dtype) == np.uint8 else 0)).astype(dtype)

    def scales(self, *shape: int) -> Array:
        return np.asarray(self.random.uniform(0.002, 0.004, shape), np.float32)

    def filter(self, *shape: int, axis: int | None = None, zeros: bool = True) -> list[Operand]:
        """Weights of the data's type for ONNX Runtime's integer operators."""
        each = [] if axis is None else [shape[axis]]
        stored = self.integers(shape, self.dtype, 128 if self.dtype == np.uint8 else 64)
        zero = (
            self.integers(each, self.dtype, 20) if zeros else np.full(each, 131 * (self.dtype == np.uint8), self.dtype)
        )
        return [stored, self.scales(*each), zero]

    def real(self, *shape: int | str, span: float = 1.7, place: float = 0.43) -> str:
        return self("DequantizeLinear", *self.data(*shape, span=span, place=place))

    def constant(self, *shape: int, axis: int | None = None, dtype: DTypeLike = np.int8) -> tuple[str, Array]:
        """Dequantised weights, and their scales."""
        each = [] if axis is None else [shape[axis]]
        scales, zeros = self.scales(*each), self.integers(each, dtype, 20)
        return self("DequantizeLinear", self.integers(shape, dtype), scales, zeros, axis=axis or 0), scales

    def sums(self, *shape: int) -> Array:
        return self.random.integers(-9000, 9000, shape, np.int32)

    def stored(self, x: str, span: float = 3.1, place: float = 0.38) -> str:
        return self("QuantizeLinear", x, *self.levels(span, place))

    def codes(self, dtype: DTypeLike, *shape: int) -> Array:
        return (self.random.integers(0, 16, shape) - 8 * (dtype == INT4)).astype(dtype)

    def bytes(self, *shape: int) -> Array:
        return self.random.integers(0, 256, shape, np.uint8)


def cases() -> Iterator[Case]:
    for name in ("uint8", "int8"):
        for family in (convolutions, products, arithmetic, movement, linear, microsoft):
            yield family(Quantised(name), f"{family.__name__}_{name}")
    yield convolutions(Quantised(np.uint16), "convolutions_uint16")
    yield arithmetic(Quantised(np.int16), "arithmetic_int16")
    yield from (
        open_dimensions(),
        dynamic(),
        transformer(),
        recurrent(),
        blocks(),
        microsoft_blocks(),
        rounded_blocks(),
        *large_blocks(),
    )
    yield pruned()


def convolutions(g: Quantised, name: str) -> Case:
    x, unit = g.real(2, 6, 7, 9), g.levels(1.7)[0]

    def convolve(operator: str, *shape: int, axis: int | None = 0, **attributes: Any) -> str:
        weights, scales = g.constant(*shape, axis=axis)
        bias = g("DequantizeLinear", g.sums(shape[axis or 0]), np.asarray(scales * unit, np.float32), axis=0)
        return g(operator, x, weights, bias, **attributes)

    unsigned, odd = g.constant(17, 6, 1, 1, axis=0, dtype=np.uint8)[0], g.constant(17)[0]
    return g.case(
        name,
        g.stored(convolve("Conv", 19, 6, 3, 3, pads=[1, 2, 1, 0])),
        g.stored(g("Relu", convolve("Conv", 9, 2, 3, 2, axis=None, group=3, strides=[2, 1], dilations=[1, 2]))),
        g.stored(g("Clip", convolve("Conv", 6, 1, 3, 3, group=6, pads=[1, 1, 1, 1]), -0.21, 0.33)),
        g.stored(g("Conv", x, unsigned, g.weights(17))),
        g.stored(g("Conv", x, unsigned, odd)),
        g.stored(g("Conv", x, g.constant(5, 6, 1, 1, axis=1)[0])),
        g.stored(convolve("ConvTranspose", 6, 5, 3, 3, axis=1, strides=[2, 2])),
        g.stored(g("ConvTranspose", x, g.constant(6, 3, 2, 2, axis=1)[0], g.weights(6), group=2, strides=[2, 2])),
        convolve("Conv", 7, 6, 1, 3),
    )


def products(g: Quantised, name: str) -> Case:
    x, matrix, (weights, scales) = g.real(2, 5, 37), g.real(7, 37), g.constant(19, 37, axis=0)
    bias = g("DequantizeLinear", g.sums(19), np.asarray(scales * g.levels(1.7)[0], np.float32), axis=0)
    zeros = g.integers([19], g.dtype, 20)
    return g.case(
        name,
        g.stored(g("MatMul", x, g.constant(37, 19, axis=1)[0])),
        g.stored(g("Add", g("MatMul", x, g("Transpose", weights)), bias)),
        g.stored(g("MatMul", x, g.real(2, 37, 3, place=0.7)), 9),
        g.stored(g("MatMul", x, g.constant(37)[0])),
        g.stored(g("Gemm", matrix, weights, bias, transB=1)),
        g.stored(g("Gemm", matrix, weights, bias, transB=1, alpha=0.7, beta=2.0)),
        g.stored(g("Gemm", weights, matrix, g.weights(19, 1), transB=1)),
        g.stored(g("Gemm", matrix, g.constant(7, 3, axis=1)[0], transA=1)),
        g("QuantizeLinear", g("Relu", g("Gemm", matrix, weights, transB=1)), g.scales(19), zeros),
    )


def arithmetic(g: Quantised, name: str) -> Case:
    x, y, row = g.real(2, 5, 7, 9), g.real(2, 5, 7, 9, span=1.3, place=0.8), g.real(5, 1, 1, span=1.9)
    windows: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 1]}
    results = [
        *(g(operator, x, other) for operator in ("Add", "Sub", "Mul") for other in (y, row, g.weights(9))),
        g("Relu", g("Add", x, y)),
        g("Clip", x, -0.3, 0.4),
        *(g(operator, x) for operator in ("Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Relu", "Softmax")),
        g("Tanh", g("Exp", x)),
        g("AveragePool", x, **windows),
        g("AveragePool", x, count_include_pad=1, **windows),
        g("GlobalAveragePool", y),
        g("ReduceMean", y, [1, -1], keepdims=0),
    ]
    return g.case(name, *map(g.stored, results), g.stored(x, 1.1, 0.0))


def movement(g: Quantised, name: str) -> Case:
    x, same, other = g.real(2, 4, 5, 7), g.real(2, 3, 5, 7), g.real(2, 1, 5, 7, span=1.2, place=0.1)
    rows = g("Sub", g.input(2, 3, dtype=np.int64), 1)
    pooled, positions = g.many("MaxPool", 2, x, kernel_shape=[3, 2], pads=[1, 1, 1, 0])
    results = [
        pooled,
        g("Transpose", g("Reshape", x, [8, 35])),
        g("Slice", x, [1], [6], [3], [2]),
        *g.many("Split", 2, x, [1, 3], axis=1),
        g("Pad", x, [0, 0, 1, 2, 0, 0, 1, 0]),
        g("Pad", x, [0, 0, 1, 2, 0, 0, 1, 0], 0.3),
        g("Resize", x, "", [1.0, 1, 2, 2]),
        g("Resize", x, "", [1.0, 1, 2, 3], mode="linear"),
        g("DepthToSpace", x, blocksize=2),
        g("ReduceMax", x, [2]),
        g("Concat", x, same, axis=1),
        g("Concat", x, other, g.input(2, 2, 5, 7), axis=1),
        g("Gather", x, rows, axis=2),
        *(g("Gather", g.constant(5, 7, axis=own)[0], rows, axis=axis) for own in (0, 1) for axis in (0, 1)),
    ]
    return g.case(
        name, *(g.stored(result, 1.7, 0.43) for result in results), g("Cast", positions, to=TensorProto.FLOAT)
    )


def linear(g: Quantised, name: str) -> Case:
    x, matrix, y = g.data(2, 6, 7, 9), g.data(2, 5, 37), g.levels(3.1, 0.38)
    (kernel, _, kernel_zero), (right, _, right_zero) = g.filter(9, 2, 3, 3), g.filter(37, 19, axis=1)
    return g.case(
        name,
        g("QLinearConv", *x, *g.filter(19, 6, 3, 3, axis=0, zeros=False), *y, g.sums(19), pads=[1, 2, 1, 0]),
        g("QLinearConv", *x, *g.filter(6, 1, 3, 3), *y, group=6, pads=[1, 1, 1, 1], strides=[2, 2]),
        g("QLinearMatMul", *matrix, *g.filter(37, 19, axis=1), *y),
        g("ConvInteger", x[0], kernel, x[2], kernel_zero, group=3, pads=[1, 1, 1, 1]),
        g("MatMulInteger", matrix[0], right, matrix[2], right_zero),
    )


def microsoft(g: Quantised, name: str) -> Case:
    x, other, row, y = g.data(2, 5, 7, 9), g.data(2, 5, 7, 9, span=1.3, place=0.8), g.data(9), g.levels(3.1, 0.38)
    matrix, node, (right, *levels) = g.data(7, 37), g.microsoft, g.filter(37, 19, axis=1)
    windows: dict[str, Any] = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 1]}
    return g.case(
        name,
        *(node(operator, *x, *b, *y) for operator in ("QLinearAdd", "QLinearMul") for b in (other, row)),
        node("QLinearSigmoid", *x, *g.levels(0.9, 0.0)),
        node("QLinearLeakyRelu", *x, *y, alpha=0.3),
        *(node("QLinearSoftmax", *x, *g.levels(255 / 256, 0.0), axis=2, opset=opset) for opset in (11, 13)),
        node("QLinearConcat", *y, *x, *other, axis=1),
        node("QLinearWhere", g("Less", g.input(7, 1), 0.0), *x, *other, *y),
        *(node("QLinearAveragePool", *x, *y, channels_last=last, **windows) for last in (0, 1)),
        *(node("QLinearGlobalAveragePool", *other, *y, channels_last=last) for last in (0, 1)),
        node(
            "QLinearConv", *x, *g.filter(11, 9, 3, 3, axis=0, zeros=False), *y, g.sums(11), channels_last=1, **windows
        ),
        node("NhwcMaxPool", x[0], **windows),
        node("QGemm", *matrix, *g.filter(19, 37, axis=0), g.sums(19), *y, transB=1, alpha=0.7),
        node("QGemm", *matrix, *g.filter(7, 3), g.sums(37, 1), transA=1),
        node("MatMulIntegerToFloat", matrix[0], right, matrix[1], levels[0], matrix[2], levels[1], g.weights(19)),
        node("DequantizeLinear", node("QuantizeLinear", g.input(3, 5), *y), *y),
    )


def pruned() -> Case:
    """The second channel's scale is 0."""
    g = Quantised()
    own, zeros = np.array([0.003, 0, 0.002], np.float32), np.full(3, 128, np.uint8)
    x, codes, sums = g.data(1, 3, 5, 5), g.integers((3, 3, 2, 2), np.uint8), g.sums(3)
    real, bias = g("DequantizeLinear", *x), g("DequantizeLinear", sums, own * np.float32(1.7 / 255), axis=0)
    learnt = g("QuantizeLinear", g("Round", g.input(3, 3, 2, 2)), own, zeros, axis=0)
    weights = [g("DequantizeLinear", each, own, zeros, axis=0) for each in (codes, learnt)]
    return g.case(
        "pruned",
        *(g.stored(g("Conv", real, each, bias)) for each in weights),
        g("QLinearConv", *x, codes, own, zeros, *g.levels(3.1), sums),
        learnt,
        g("QuantizeLinear", g("Add", real, real), 0.0, zeros[0]),
        g("DequantizeLinear", x[0], 0.0, x[2]),
    )


def open_dimensions() -> Case:
    g = Quantised(np.int8)
    x = g("Conv", g.real("n", 3, "h", "w"), g.constant(5, 3, 3, 3, axis=0)[0], pads=[1, 1, 1, 1])
    x = g("DequantizeLinear", g.stored(x), *g.levels(3.1, 0.38))
    pooled = g("AveragePool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    results = [x, pooled, g("GlobalAveragePool", x), g("Add", x, g.real("n", 1, "h", "w"))]
    runs = [[[n, 3, h, w], [n, 1, h, w]] for n, h, w in [(1, 3, 4), (2, 9, 19)]]
    return g.case("open_dimensions", *(g.stored(result, 2.3) for result in results), runs=runs)


def dynamic() -> Case:
    g = Quantised()
    x, wide = g.input(3, 37), g.input(2, "rows", 67)
    ranges = [x, wide, g("Abs", wide), g("Neg", g("Abs", x)), g("Mul", x, 0.0), g("Mul", x, 1e30), g.input()]
    return g.case(
        "dynamic",
        *(result for each in ranges for result in g.many("DynamicQuantizeLinear", 3, each)),
        g.microsoft("DynamicQuantizeMatMul", wide, *g.filter(67, 19, axis=1), g.weights(19)),
        g.microsoft("DynamicQuantizeMatMul", x, g.integers([37, 5], np.int8, 64), g.scales()),
        g.microsoft("MatMulInteger16", *[g.random.integers(-(2**14), 2**14, (5, 5), np.int16)] * 2),
        runs=[[[3, 37], [2, rows, 67], []] for rows in (1, 5)],
    )


def transformer() -> Case:
    g = Quantised()
    (x, scale, zero), (weights, scales, zeros) = g.data(2, 5, 9), g.filter(9, 36, axis=1)
    mask, ids = (
        np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32),
        [g.input(2, 5, dtype=np.int32) for _ in range(2)],
    )
    tables = zip(g.filter(3, 9), g.filter(7, 9), g.filter(3, 9), g.filter(9), g.filter(9), strict=True)
    stored, table_scales, table_zeros = tables
    attend: Callable[..., list[str]] = partial(g.many, "QAttention", num_heads=3, **MICROSOFT)
    return g.case(
        "transformer",
        *attend(1, x, weights, g.weights(36), scale, scales, mask, zero, zeros),
        *attend(2, x, weights, g.weights(36), scale, scales, "", zero, zeros, g.input(2, 2, 3, 4, 4), unidirectional=1),
        *g.many("QEmbedLayerNormalization", 2, *ids, *stored, mask, *table_scales, *table_zeros, **MICROSOFT),
    )


def recurrent() -> Case:
    g = Quantised()
    x, results = g.input(4, 2, 7), []
    for count, direction, each in [(1, "forward", []), (2, "bidirectional", [20])]:
        weights = [g.integers([count, depth, 20], np.uint8) for depth in (7, 5)]
        levels = [part for _ in weights for part in (g.scales(count, *each), np.full([count, *each], 125, np.uint8))]
        states = [g.input(count, 2, 5), g.input(count, 2, 5)]
        operands: list[Operand] = [x, *weights, g.weights(count, 40), "", *states, "", *levels]
        results += g.many("DynamicQuantizeLSTM", 3, *operands, hidden_size=5, direction=direction, **MICROSOFT)
    return g.case("recurrent", *results)


def blocks() -> Case:
    g = Quantised()
    x, matrix, rows = g.input(2, 3, 37), g.input(5, 37), g("Sub", g.input(2, 3, dtype=np.int64), 1)

    def blocked(dtype: DTypeLike, shape: list[int], axis: int, size: int, zeros: bool = True) -> str:
        each = [-(-extent // size) if n == axis else extent for n, extent in enumerate(shape)]
        operands = [g.codes(dtype, *shape), g.weights(*each, scale=0.1), g.codes(dtype, *each)][: 2 + zeros]
        return g("DequantizeLinear", *operands, axis=axis, block_size=size)

    zero = g.codes(INT4)
    return g.case(
        "blocks",
        *(g("MatMul", x, blocked(dtype, [37, 19], 0, 16, zeros)) for dtype in (INT4, UINT4) for zeros in (False, True)),
        g("MatMul", x, blocked(INT4, [37, 19], 0, 5)),
        g("MatMul", g.input(3, 38), blocked(UINT4, [38, 19], 1, 4)),
        g("MatMul", x, g("DequantizeLinear", g.codes(INT4, 37, 19), g.scales(19))),
        g("MatMul", g.real(3, 37), g("DequantizeLinear", g.codes(INT4, 37, 19), g.scales(19))),
        g("Gemm", matrix, blocked(UINT4, [19, 37], 1, 32), g.weights(19), transB=1, alpha=0.7, beta=2.0),
        g("Gemm", matrix, blocked(INT4, [5, 3], 0, 2), transA=1),
        *(g("Gather", blocked(INT4, [7, 37], own, 4), rows, axis=axis) for own in (0, 1) for axis in (0, 1)),
        g("DequantizeLinear", g("QuantizeLinear", x, 0.1, zero), 0.1, zero),
    )


def microsoft_blocks() -> Case:
    g = Quantised()
    x, node, rows = g.input(2, 3, 70), g.microsoft, g("Sub", g.input(2, 3, dtype=np.int64), 1)

    def product(bits: int, *rest: Operand) -> str:
        weights = g.bytes(19, 3, 4 * bits)
        return node("MatMulNBits", x, weights, g.weights(19, 3, scale=0.1), *rest, K=70, N=19, bits=bits, block_size=32)

    gather: Callable[..., str] = partial(node, "GatherBlockQuantized", block_size=16)
    return g.case(
        "microsoft_blocks",
        *(product(bits) for bits in (2, 4, 8)),
        product(4, g.bytes(19, 2), "", g.weights(19)),
        product(8, g.bytes(19, 3)),
        product(4, g.weights(19, 3, scale=8)),
        gather(g.codes(INT4, 7, 37), rows, g.weights(7, 3)),
        gather(g.codes(UINT4, 7, 37), rows, g.weights(7, 3), g.codes(UINT4, 7, 3)),
        gather(g.bytes(7, 24), rows, g.weights(7, 3)),
        gather(g.bytes(7, 32), rows, g.weights(7, 4), g.bytes(7, 2)),
        gather(g.bytes(7, 32), rows, g.weights(7, 2), g.bytes(7, 2), bits=8),
        *(node("MatMulBnb4", x, g.bytes(665), g.scales(42), K=70, N=19, block_size=32, quant_type=n) for n in (0, 1)),
    )


def rounded_blocks() -> Case:
    """Products that may round their activations to 8 bits, which here lose nothing: each block reaches 127 steps."""
    g = Quantised()
    least = np.where(np.arange(200) % 16 == 3, 127, -127).astype(np.float32)
    x = g("Mul", g("Max", g("Round", g("Mul", g.input(2, "rows", 200), 20.0)), least), 1 / 64)
    x = g("Min", x, 127 / 64)

    def product(bits: int, size: int, has_zeros: bool) -> str:
        blocks = -(-200 // size)
        operands = [g.bytes(43, blocks, size * bits // 8), g.weights(43, blocks, scale=0.01)]
        operands += [g.bytes(43, -(-blocks * bits // 8))] if has_zeros else []
        return g.microsoft("MatMulNBits", x, *operands, K=200, N=43, bits=bits, block_size=size, accuracy_level=4)

    kinds = [(4, 32, False), (4, 16, True), (4, 128, True), (8, 32, False), (8, 64, True), (2, 32, True)]
    return g.case("rounded_blocks", *(product(*kind) for kind in kinds), runs=[[(2, rows, 200)] for rows in (7, 1)])


def large_blocks() -> Iterator[Case]:
    """Each has half a megabyte of weights, in blocks of 32 bytes."""
    for name in ("product", "bytes", "dequantised", "table"):
        g = Quantised()
        scales = g.weights(1024, 16, scale=0.1)
        if name == "product":
            weights = [g.bytes(1024, 16, 32), scales, g.bytes(1024, 8)]
            y = g.microsoft("MatMulNBits", g.input(2, 1024), *weights, K=1024, N=1024, block_size=64)
        elif name == "bytes":
            y = g.microsoft(
                "MatMulNBits", g.input(2, 512), g.bytes(1024, 16, 32), scales, K=512, N=1024, block_size=32, bits=8
            )
        else:
            matrix = g("DequantizeLinear", g.codes(INT4, 1024, 1024), scales, block_size=64)
            rows = name == "table"
            y = (
                g("Gather", matrix, g.input(5, dtype=np.int64))
                if rows
                else g("Gemm", g.input(2, 1024), matrix, transB=1)
            )
        yield g.case(f"large_{name}", y)


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, shape: Sequence[int]) -> None:
        random = np.random.default_rng(2)
        self.samples = iter([{name: random.uniform(-1, 1, shape).astype(np.float32)} for _ in range(4)])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.samples, None)


def from_float(path: Path, shape: Sequence[int]) -> Iterator[Case]:
    """A classifier in each form that ONNX Runtime's quantiser gives it. The output is the last layer's features."""
    with tempfile.TemporaryDirectory() as folder:
        plain, result = Path(folder) / "plain.onnx", Path(folder) / "result.onnx"
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(plain)
        name = onnxruntime.InferenceSession(path, options).get_inputs()[0].name
        model = onnx.version_converter.convert_version(onnx.load(plain), 13)
        last = [node for node in model.graph.node if node.op_type in ("MatMul", "Gemm")][-1]
        del model.graph.output[:]
        model.graph.output.append(helper.make_tensor_value_info(last.input[0], TensorProto.FLOAT, [None, None]))
        onnx.save(model, plain)
        unsigned, formats = quantization.QuantType.QUInt8, quantization.QuantFormat
        forms: dict[str, dict[str, Any]] = {
            "sandwiches": {"quant_format": formats.QDQ, "per_channel": True},
            "operators": {"quant_format": formats.QOperator, "activation_type": unsigned, "weight_type": unsigned},
        }
        for form, settings in forms.items():
            quantization.quantize_static(plain, result, Samples(name, shape), **settings)
            yield Case(f"onnx/{form}", result.read_bytes(), [[shape]])
        quantization.quantize_dynamic(plain, result, weight_type=unsigned)
        yield Case("onnx/dynamic", result.read_bytes(), [[shape]])
