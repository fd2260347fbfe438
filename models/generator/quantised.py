"""ONNX's operators between `DequantizeLinear` and `QuantizeLinear`, which modelc runs on integers.

Every scale is a power of two and every sum stays below 2^24, so floats hold each step exactly. The interpreter's float
operators must then give the very same bits, and no rounding step needs forgiving.
"""

import math
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

from reference.case import Array

from .graph import Graph, Shape, Value, need, operator
from .movement import divisors
from .windows import MOST_MULTIPLY_ADDS, is_image, window

TYPES = ["uint8", "int8"]
# Taking the remainder by it shows any error in a sum, however small.
PRIME = 251


@dataclass
class Operand:
    at: str
    """The dequantised floats."""
    scale: Array


def levels(g: Graph, key: str) -> tuple[Array, Array]:
    """A scale and a zero point. Mostly they are the last result's, so that no requantising comes between two steps."""
    if not (g.levels and g.flag(f"{key}_as_before", 0.7)):
        dtype = g.pick(f"{key}_type", TYPES)
        zero = g.pick(f"{key}_zero", [128, 0, 117, 255], [2, 2, 3, 0.5]) + np.iinfo(dtype).min
        return np.array(2.0 ** -g.pick(f"{key}_bits", [6, 7]), np.float32), np.array(zero, dtype)
    return g.levels


def operand(g: Graph, x: Value, key: str = "x") -> Operand:
    need(g.is_onnx)
    (scale, stated), o = levels(g, key), g.onnx
    zero: Array | str = stated
    if g.flag(f"{key}_zero_from_data", 0.1):
        zero = o("QuantizeLinear", o("ReduceMax", x.at, keepdims=0), scale * 8, stated)
    return Operand(o("DequantizeLinear", o("QuantizeLinear", x.at, scale, zero), scale, zero), scale)


def weights(g: Graph, shape: Shape, axis: int, terms: int) -> Operand:
    """Their scale brings a sum of this many terms to about the size of one input."""
    dtype, zeros = g.pick("weights", TYPES[::-1], [3, 1]), g.pick("weight_zero", ["middle", "near", "any"], [4, 1, 1])
    each = (shape[axis],) if g.flag("per_channel") else ()
    spread, low = {"middle": 0, "near": 9, "any": 127}[zeros], np.iinfo(dtype).min
    need(math.prod(shape) <= 100_000 and terms * 255 * (128 + spread) < 2**24 - 2**12)
    zero = (g.numbers.integers(128 - spread, 129 + spread, each) + low).astype(dtype)
    # Many weights are extreme, so that a pair of products that saturates 16 bits is sure to occur.
    stored = (np.clip(g.numbers.integers(-20, 276, shape), 0, 255) + low).astype(dtype)
    scale = np.asarray(2.0 ** -(g.numbers.integers(0, 2, each) + round(math.log2(80 * terms**0.5))), np.float32)
    return Operand(g.onnx("DequantizeLinear", stored, scale, np.asarray(zero), axis=axis), scale)


def bias(g: Graph, count: int, scale: Array) -> str:
    if not g.flag("bias", 0.8):
        return ""
    return g.onnx("DequantizeLinear", g.numbers.integers(-4000, 4000, count, np.int32), np.asarray(scale), axis=0)


def result(g: Graph, at: str, shape: Shape, unit: float | None = None) -> Value:
    """Quantises the floats. If they are multiples of `unit`, it may show their sums instead."""
    o = g.onnx
    if unit and g.flag("shows_sums", 0.3):
        whole = o("Cast", o("Mul", at, 1 / unit), to=TensorProto.INT64)
        at = o("Mul", o("Cast", o("Mod", whole, PRIME), to=TensorProto.FLOAT), 2.0**-7)
        return g.emit(Value(at, shape, magnitude=2), shape, lambda _: at)
    match g.pick("activation", ["none", "relu", "clip"], [3, 2, 1]):
        case "relu":
            at = o("Relu", at)
        case "clip":
            at = o("Clip", at, -0.3, 0.7)
    scale, zero = levels(g, "y")
    at = o("DequantizeLinear", o("QuantizeLinear", at, scale, zero), scale, zero)
    y = g.emit(Value(at, shape, magnitude=255 * float(scale)), shape, lambda _: at)
    g.levels = scale, zero
    return y


def is_exact(x: Value) -> bool:
    return x.is_float and x.exact and len(x.shape) > 0


@operator(10)
def quantised_convolution(g: Graph) -> Value:
    image = g.operand(lambda x: is_image(x) and x.exact)
    x, (batch, channels, _, _) = operand(g, image), g.image(image)
    kind = g.pick("kind", ["dense", "depthwise", "grouped"], [5, 3, 1])
    groups = g.pick("groups", divisors(channels)) if kind == "grouped" else 1 if kind == "dense" else channels
    width = groups * g.extent("width", 2 if kind == "depthwise" else 65 // groups)
    w, depth = window(g, image, dilates=True), channels // groups
    terms = depth * math.prod(w.kernel)
    need(batch * width * math.prod(w.result) * terms <= MOST_MULTIPLY_ADDS)
    kernel = weights(g, [width, depth, *w.kernel], 0, terms)
    units = x.scale * kernel.scale
    at = g.onnx(
        "Conv",
        x.at,
        kernel.at,
        bias(g, width, units),
        group=groups,
        strides=w.strides,
        dilations=w.dilations,
        pads=w.pads,
    )
    return result(g, at, [batch, width, *w.result], float(units.min()))


@operator()
def quantised_transposed_convolution(g: Graph) -> Value:
    image = g.operand(lambda x: is_image(x) and x.exact)
    x, (batch, channels, *sides) = operand(g, image), g.image(image)
    width, stride = g.extent("width", 17), g.pick("stride", [1, 2])
    size = stride + g.pick("overlap", [0, 1, 2])
    need(math.prod([*image.shape, width, size, size]) <= MOST_MULTIPLY_ADDS)
    kernel = weights(g, [channels, width, size, size], 1, channels * size * size)
    units = x.scale * kernel.scale
    at = g.onnx("ConvTranspose", x.at, kernel.at, bias(g, width, units), strides=[stride] * 2)
    return result(g, at, [batch, width, *((n - 1) * stride + size for n in sides)], float(units.min()))


@operator(5)
def quantised_product(g: Graph) -> Value:
    left = g.operand(is_exact)
    x, depth, width = operand(g, left), left.shape[-1], g.extent("width", 129)
    need(math.prod(left.shape) * width <= MOST_MULTIPLY_ADDS)
    match g.pick("right", ["weights", "input", "transposed"][: 2 + (len(left.shape) == 2)]):
        case "weights":
            right = weights(g, [depth, width], 1, depth)
            at = g.onnx("MatMul", x.at, right.at)
        case "transposed":
            right = weights(g, [width, depth], 0, depth)
            at = g.onnx("Gemm", x.at, right.at, bias(g, width, x.scale * right.scale), transB=1)
        case _:
            need(depth * 255 * 255 < 2**24)
            right = operand(g, g.input([depth, width], "float32"), "right")
            at = g.onnx("MatMul", x.at, right.at)
    return result(g, at, [*left.shape[:-1], width], float((x.scale * right.scale).min()))


@operator(4)
def quantised_pair(g: Graph) -> Value:
    a = g.operand(is_exact)
    b = g.partner("other", a, lambda x: x.exact and x.shape == a.shape, lambda: a.shape)
    name = g.pick("name", ["Add", "Sub", "Mul"], [4, 1, 1])
    return result(g, g.onnx(name, operand(g, a).at, operand(g, b, "other").at), a.shape)


@operator(3)
def quantised_pool(g: Graph) -> Value:
    image = g.operand(lambda x: is_image(x) and x.exact)
    x, name, w = operand(g, image), g.pick("name", ["Max", "Average"]), window(g, image, dilates=False)
    at = g.onnx(f"{name}Pool", x.at, kernel_shape=w.kernel, strides=w.strides, pads=w.pads)
    if name == "Average":
        # With this scale a mean of up to 25 elements is a fraction with an odd denominator, so never near a half.
        zero = levels(g, "mean")[1]
        at = g.onnx("DequantizeLinear", g.onnx("QuantizeLinear", at, x.scale * 17 / 16, zero), x.scale, zero)
    return result(g, at, [*image.shape[:2], *w.result])


@operator()
def blocked_product(g: Graph) -> Value:
    """Of floats and 4-bit weights."""
    x = g.operand(lambda x: g.is_onnx and x.is_float and len(x.shape) > 0)
    depth, width, size = x.shape[-1], g.extent("width", 129), g.pick("block", [16, 2, 32, 5])
    need(math.prod(x.shape) * width <= MOST_MULTIPLY_ADDS)
    signed, blocks = g.flag("signed"), (math.ceil(depth / size), width)
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.INT4 if signed else TensorProto.UINT4)
    codes, zeros = ((g.numbers.integers(0, 16, shape) - 8 * signed).astype(dtype) for shape in [(depth, width), blocks])
    operands = [codes, g.weights(*blocks, terms=depth) / 16, zeros][: 2 + g.flag("zeros")]
    return g.emit(
        x.rounded(),
        [*x.shape[:-1], width],
        lambda o: o("MatMul", x.at, o("DequantizeLinear", *operands, axis=0, block_size=size)),
    )
