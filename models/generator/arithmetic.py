"""Elementwise operators with their broadcasts, reductions and matrix products."""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from reference.tflite_builder import options

from .graph import Graph, Shape, Value, mixed, need, operator

# Each with TFLite's name. None makes a value larger than its operand or 1, or widens an error.
FUNCTIONS = {"Relu": "RELU", "Neg": "NEG", "Abs": "ABS", "Tanh": "TANH", "Sigmoid": "LOGISTIC", "Sin": "SIN"}
FUNCTIONS |= {"Cos": "COS", "HardSwish": "HARD_SWISH", "Elu": "ELU", "Gelu": "GELU"}
PAIRS = {"Add": "ADD", "Sub": "SUB", "Max": "MAXIMUM", "Min": "MINIMUM", "Mul": "MUL"}
REDUCTIONS = {"Sum": "SUM", "Mean": "MEAN", "Max": "REDUCE_MAX", "Min": "REDUCE_MIN"}


def is_real(x: Value) -> bool:
    return x.is_float and len(x.shape) > 0


@operator(4, empty=True)
def function(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float)
    name = g.pick("name", list(FUNCTIONS))
    like = x if name in ("Relu", "Neg", "Abs") else x.rounded(max(x.magnitude, 1))
    using = options("Gelu") if name == "Gelu" else None
    return g.emit(like, x.shape, lambda o: o(name, x.at), lambda t: t(FUNCTIONS[name], x.at, using=using))


@operator()
def positive_function(g: Graph) -> Value:
    """Of `|x| + 1`, which keeps clear of where the function is steep."""
    x = g.operand(lambda x: x.is_float)
    name = g.pick("name", ["Sqrt", "Log"])
    return g.emit(
        x.rounded(x.magnitude + 1),
        x.shape,
        lambda o: o(name, o("Add", o("Abs", x.at), 1.0)),
        lambda t: t(name.upper(), t("ADD", t("ABS", x.at), 1.0)),
    )


@operator()
def rounding(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float and x.exact)
    name = g.pick("name", ["Floor", "Ceil", "Round"])
    like = replace(x, magnitude=x.magnitude + 1)
    return g.emit(like, x.shape, lambda o: o(name, x.at), lambda t: t(name.upper(), x.at))


@operator(empty=True)
def cast(g: Graph) -> Value:
    x = g.operand(lambda x: x.exact)
    dtype, code = ("int32", TensorProto.INT32) if x.is_float else ("float32", TensorProto.FLOAT)
    like = replace(x, dtype=dtype)
    return g.emit(like, x.shape, lambda o: o("Cast", x.at, to=code), lambda t: t("CAST", x.at, dtype=dtype))


def broadcasting(g: Graph, x: Value, exact: bool = False) -> tuple[Value, Shape]:
    """A second operand, and the shape of the result."""

    def fits(y: Value) -> bool:
        pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
        return y.exact >= exact and all(a == b or 1 in (a, b) for a, b in pairs)

    def extent(axis: int, own: int) -> int:
        return g.pick(f"extent{axis}", [1, own]) if own != 1 else g.extent(f"extent{axis}", 5)

    def shape() -> Shape:
        kept = list(enumerate(x.shape))[len(x.shape) - g.pick("rank", range(len(x.shape) + 1)) :]
        return [extent(axis, own) for axis, own in kept]

    y = g.partner("y", x, fits, shape)
    return y, np.broadcast_shapes(x.shape, y.shape)


@operator(7, empty=True)
def pair(g: Graph) -> Value:
    x = g.operand()
    y, shape = broadcasting(g, x)
    x, y = (y, x) if g.flag("swap") else (x, y)
    name, like = g.pick("name", list(PAIRS)[: 4 + x.is_float]), mixed(x, y)
    if name not in ("Max", "Min"):
        magnitude = x.magnitude * y.magnitude if name == "Mul" else x.magnitude + y.magnitude
        like = replace(like, exact=not x.is_float, magnitude=magnitude)
    return g.emit(like, shape, lambda o: o(name, x.at, y.at), lambda t: t(PAIRS[name], x.at, y.at, dtype=x.dtype))


@operator()
def divide(g: Graph) -> Value:
    """By `|y| + 1`."""
    x = g.operand(lambda x: x.is_float)
    y, shape = broadcasting(g, x)
    return g.emit(
        x.rounded(),
        shape,
        lambda o: o("Div", x.at, o("Add", o("Abs", y.at), 1.0)),
        lambda t: t("DIV", x.at, t("ADD", t("ABS", y.at), 1.0)),
    )


@operator()
def select(g: Graph) -> Value:
    """`x` where it is less than `y`, and otherwise a constant."""
    x = g.operand(lambda x: x.exact and len(x.shape) < 5)
    y, shape = broadcasting(g, x, exact=True)
    other = np.array(1, x.dtype)
    return g.emit(
        replace(x, magnitude=max(x.magnitude, 1)),
        shape,
        lambda o: o("Where", o("Less", x.at, y.at), x.at, other),
        # LiteRT compares at most four axes.
        None
        if len(shape) > 4
        else lambda t: t("SELECT_V2", t("LESS", x.at, y.at, dtype=bool), x.at, other, dtype=x.dtype),
    )


@operator(3, empty=True)
def reduce(g: Graph) -> Value:
    x = g.operand(is_real)
    axes = [axis for axis in range(len(x.shape)) if g.flag(f"over{axis}", 0.35)] or [len(x.shape) - 1]
    name, keep = g.pick("name", list(REDUCTIONS)), g.flag("keep", 0.7)
    # The others have no result that the formats agree on.
    need(name == "Sum" or name == "Mean" and g.is_onnx or 0 not in x.shape)
    like = {"Sum": x.rounded(x.magnitude * math.prod(x.shape[axis] for axis in axes)), "Mean": x.rounded()}.get(name, x)
    return g.emit(
        like,
        [1 if axis in axes else extent for axis, extent in enumerate(x.shape) if keep or axis not in axes],
        lambda o: o(f"Reduce{name}", x.at, axes, keepdims=int(keep)),
        lambda t: t(REDUCTIONS[name], x.at, axes, using=options("Reducer", keepDims=keep)),
    )


@operator(2, empty=True)
def softmax(g: Graph) -> Value:
    x = g.operand(is_real)
    # LiteRT divides by zero.
    need(g.is_onnx or 0 not in x.shape)
    return g.emit(
        x.rounded(1),
        x.shape,
        lambda o: o("Softmax", x.at, axis=g.axis(x)),
        lambda t: t("SOFTMAX", x.at, using=options("Softmax", beta=1.0)),
    )


@operator()
def layer_norm(g: Graph) -> Value:
    x = g.operand(is_real)
    axis = g.axis(x)
    scale, bias = g.weights(*x.shape[axis:]), g.weights(*x.shape[axis:])
    # A small epsilon would magnify the rounding errors of a row that hardly varies.
    return g.emit(x.rounded(4), x.shape, lambda o: o("LayerNormalization", x.at, scale, bias, axis=axis, epsilon=0.25))


@operator(2)
def dense(g: Graph) -> Value:
    x = g.operand(is_real)
    depth, width = x.shape[-1], g.extent("width")
    weights, bias = g.weights(width, depth, terms=depth), g.weights(width)
    return g.emit(
        x.rounded(x.magnitude + 1),
        (*x.shape[:-1], width),
        lambda o: o("Add", o("MatMul", x.at, weights.T.copy()), bias),
        lambda t: t("FULLY_CONNECTED", x.at, weights, bias, using=options("FullyConnected", keepNumDims=True)),
    )


@operator(2, empty=True)
def matrix_product(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float and len(x.shape) > 1)
    *batch, rows, depth = x.shape

    def fits(y: Value) -> bool:
        return len(y.shape) > 1 and y.shape[-2] == depth and list(y.shape[:-2]) in (batch, [])

    def shape() -> Shape:
        return [*(g.pick(f"batch{n}", sorted({1, extent})) for n, extent in enumerate(batch)), depth, g.extent("width")]

    y = g.partner("y", x, fits, shape)
    return g.emit(
        x.rounded(x.magnitude * y.magnitude * depth),
        (*batch, rows, y.shape[-1]),
        lambda o: o("MatMul", x.at, y.at),
        lambda t: t("BATCH_MATMUL", x.at, y.at, using=options("BatchMatMul")),
    )
