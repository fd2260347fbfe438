"""TFLite's quantised operators, whose results with `exact` numerics are the bits of LiteRT's reference kernels."""

import math
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from reference.tflite_builder import ABSENT, Operand, options
from reference.tflite_builder import Value as Tensor
from reference.tflite_quantised_builder import Grid

from .graph import Graph, Shape, Value, need, operator
from .windows import MOST_MULTIPLY_ADDS, window, with_fixed_channels


def grid(g: Graph, dtype: str, key: str = "y") -> Grid:
    """With `standard` numerics a scale is a power of two, so that it does not matter which multiply-adds are fused."""
    scale = 2.0 ** -g.pick(f"{key}_bits", [6, 7, 5]) * (g.numbers.uniform(0.7, 1) if g.is_exact else 1)
    if dtype == "int16":
        return float(np.float32(scale / 256)), 0
    return float(np.float32(scale)), g.pick(f"{key}_zero", [128, 0, 117, 255], [2, 2, 3, 0.5]) + np.iinfo(dtype).min


def coded(g: Graph, ranks: range | list[int] = range(1, 5)) -> Value:
    """A quantised operand, which it makes of a float one if need be."""
    x = g.operand(lambda x: not g.is_onnx and len(x.shape) in ranks and (x.grid or x.is_float and x.exact))
    need(not g.base)
    if x.grid:
        return x
    dtype = g.pick("type", ["int8", "uint8", "int16"], [4, 2, 1])
    like = replace(x, dtype=dtype, grid=grid(g, dtype, "x"))
    return g.emit(like, x.shape, None, lambda t: t("QUANTIZE", x.at, dtype=dtype))


def result(g: Graph, x: Value, shape: Shape, name: str, *operands: Operand, using: object = None) -> Value:
    return g.emit(x, shape, None, lambda t: t(name, *operands, using=using, dtype=x.dtype))


def regridded(g: Graph, x: Value) -> Value:
    return replace(x, grid=grid(g, x.dtype))


def activation(g: Graph) -> int:
    return int(g.pick("activation", [schema.ActivationFunctionType.NONE, schema.ActivationFunctionType.RELU]))


def weights_and_bias(g: Graph, x: Value, shape: Shape, axis: int) -> tuple[Tensor, Tensor]:
    assert x.grid
    need(math.prod(shape) <= 100_000)
    unsigned, t, terms = x.dtype == "uint8", g.tflite, math.prod(shape) // shape[axis]
    count = shape[axis] if not unsigned and g.flag("per_channel") else 1
    scales = 2.0 ** -(g.numbers.integers(0, 2, count) + round(math.log2(80 * terms**0.5)))
    scales *= g.numbers.uniform(0.7, 1, count) if g.is_exact else 1
    stored = np.clip(g.numbers.integers(-150, 150, shape), -127, 127) + 128 * unsigned
    weights = t.mark(t.operand(stored.astype("uint8" if unsigned else "int8")), scales, 121 * unsigned, axis)
    bias = g.numbers.integers(-4000, 4000, shape[axis], "int64" if x.dtype == "int16" else "int32")
    return weights, t.mark(t.operand(bias), scales * x.grid[0])


@operator(8, coded=True)
def coded_convolution(g: Graph) -> Value:
    x = with_fixed_channels(g, coded(g, [4]))
    (batch, channels, _, _), depthwise = g.image(x), g.flag("depthwise", 0.4)
    width = channels * g.extent("multiplier", 2) if depthwise else g.extent("width", 65)
    w, depth = window(g, x, dilates=True), 1 if depthwise else channels
    need(batch * width * math.prod(w.result) * depth * math.prod(w.kernel) <= MOST_MULTIPLY_ADDS)
    shape, axis = ([1, *w.kernel, width], 3) if depthwise else ([width, *w.kernel, depth], 0)
    using = options("DepthwiseConv2D", depthMultiplier=width // channels) if depthwise else options("Conv2D")
    (using.strideH, using.strideW), (using.dilationHFactor, using.dilationWFactor) = w.strides, w.dilations
    using.padding, using.fusedActivationFunction = w.padding, activation(g)
    name, operands = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", weights_and_bias(g, x, shape, axis)
    return result(g, regridded(g, x), [batch, *w.result, width], name, x.at, *operands, using=using)


@operator(3, coded=True)
def coded_dense(g: Graph) -> Value:
    x, width = coded(g), g.extent("width")
    need(math.prod(x.shape) * width <= MOST_MULTIPLY_ADDS)
    weights, bias = weights_and_bias(g, x, [width, x.shape[-1]], 0)
    operands = weights, bias if g.flag("bias", 0.8) else ABSENT
    using = options("FullyConnected", keepNumDims=True, fusedActivationFunction=activation(g))
    return result(g, regridded(g, x), [*x.shape[:-1], width], "FULLY_CONNECTED", x.at, *operands, using=using)


@operator(3, coded=True)
def coded_pair(g: Graph) -> Value:
    x = coded(g)
    like = replace(x, grid=grid(g, x.dtype, "other")) if g.flag("own_grid") else x
    y = g.partner("other", like, lambda y: y.shape == x.shape, lambda: x.shape[g.pick("first", range(len(x.shape))) :])
    name = g.pick("name", ["Add", "Sub", "Mul"], [4, 1, 1])
    using = options(name, fusedActivationFunction=activation(g), **{} if name == "Mul" else {"potScaleInt16": False})
    return result(g, regridded(g, x), x.shape, name.upper(), x.at, y.at, using=using)


@operator(2, coded=True)
def coded_pool(g: Graph) -> Value:
    x = coded(g, [4])
    name, w = g.pick("name", ["MAX", "AVERAGE"]), window(g, x, dilates=False)
    using = schema.Pool2DOptionsT(w.padding, *w.strides[::-1], *w.kernel[::-1])
    return result(g, x, [x.shape[0], *w.result, x.shape[3]], f"{name}_POOL_2D", x.at, using=using)


@operator(2, coded=True)
def coded_function(g: Graph) -> Value:
    x = coded(g)
    # In `standard`, a function that is computed in floats may be a step off.
    name = g.pick("name", ["QUANTIZE", "RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH"][: 6 if g.is_exact else 3])
    least = np.iinfo(x.dtype).min
    own = {"LOGISTIC": (1 / 256, least), "TANH": (1 / 128, least + 128)}.get(name)
    like = replace(x, grid=(2**-15, 0) if x.dtype == "int16" else own) if own else regridded(g, x)
    using = options("LeakyRelu", alpha=0.1) if name == "LEAKY_RELU" else None
    return result(g, like, x.shape, name, x.at, using=using)


@operator(coded=True)
def coded_mean(g: Graph) -> Value:
    x = coded(g)
    need(g.is_exact)
    axis = g.axis(x)
    shape = [1 if n == axis else extent for n, extent in enumerate(x.shape)]
    return result(g, regridded(g, x), shape, "MEAN", x.at, [axis], using=options("Reducer", keepDims=True))


@operator(3, coded=True)
def dequantise(g: Graph) -> Value:
    x = g.operand(lambda x: x.grid)
    return result(g, Value(None, x.shape, magnitude=8), x.shape, "DEQUANTIZE", x.at)
