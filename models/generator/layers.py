"""ONNX's larger layers, which the passes fuse, absorb or group as wholes."""

import math

import numpy as np
from onnx import TensorProto

from reference.onnx_builder import Onnx

from .graph import Graph, Value, need, operator
from .windows import MOST_MULTIPLY_ADDS, is_image

# A small one would magnify the rounding errors of a row that hardly varies.
EPSILON = 0.25


@operator(2)
def normalisation(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float and len(x.shape) > 2)
    name, channels = g.pick("name", ["Batch", "Instance"], [3, 1]), x.shape[1]
    operands = [g.weights(channels), g.weights(channels), g.weights(channels), g.weights(channels) + 2]
    operands = operands[: 4 if name == "Batch" else 2]
    like = x.rounded(x.magnitude + 3)
    return g.emit(like, x.shape, lambda o: o(f"{name}Normalization", x.at, *operands, epsilon=EPSILON))


@operator(2)
def attention(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float and len(x.shape) > 1)
    (*batch, rows, depth), width, causal = x.shape, g.extent("width", 33), g.flag("causal")
    need(math.prod(batch) * rows * max(rows, depth) * width <= MOST_MULTIPLY_ADDS // 4)
    order = [*range(len(batch)), len(batch) + 1, len(batch)]

    def onnx(o: Onnx) -> str:
        queries, keys, values = (o("MatMul", x.at, g.weights(depth, width, terms=depth)) for _ in range(3))
        scores = o("Mul", o("MatMul", queries, o("Transpose", keys, perm=order)), 1 / (width * x.magnitude**2 + 1))
        if causal:
            scores = o("Add", scores, o("Trilu", o("Expand", -math.inf, o("Shape", scores, start=-2)), 1))
        return o("MatMul", o("Softmax", scores), values)

    return g.emit(x.rounded(), [*batch, rows, width], onnx)


@operator(2)
def bottleneck(g: Graph) -> Value:
    """A convolution that widens, one that narrows, and a shortcut."""
    x = g.operand(is_image)
    channels, width, size = g.image(x)[1], g.extent("width", 65), g.pick("kernel", [1, 3])
    need(math.prod(x.shape) * width * size**2 <= MOST_MULTIPLY_ADDS)

    def onnx(o: Onnx) -> str:
        wide = o("Conv", x.at, g.weights(width, channels, size, size, terms=channels * size**2), pads=[size // 2] * 4)
        return o("Add", x.at, o("Conv", o("Relu", wide), g.weights(channels, width, 1, 1, terms=width)))

    return g.emit(x.rounded(2 * x.magnitude), x.shape, onnx)


@operator()
def recurrent(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float and len(x.shape) == 3)
    (steps, batch, depth), units = x.shape, g.extent("units", 17)
    name, gates = g.pick("name", [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction, sides = g.pick("direction", [("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    # Small weights on the state keep errors from growing with the steps.
    weights = [g.weights(sides, gates * units, n, terms=terms) for n, terms in ((depth, depth), (units, 4 * units))]
    return g.emit(
        x.rounded(x.magnitude + 1),
        [steps, sides, batch, units],
        lambda o: o(name, x.at, *weights, g.weights(sides, 2 * gates * units), hidden_size=units, direction=direction),
    )


@operator(2)
def half_layers(g: Graph) -> Value:
    """In `f16`, on whole numbers so small that no sum is rounded."""
    x = g.operand(lambda x: x.is_float and x.exact and len(x.shape) > 1)
    width, convolves = g.extent("width", 65), len(x.shape) == 4 and g.flag("convolves")
    kernel = [width, x.shape[1], 3, 3] if convolves else [x.shape[-1], width]
    terms = math.prod(kernel) // width
    need(4 * terms <= 2048 and math.prod(x.shape) * width * (9 if convolves else 1) <= MOST_MULTIPLY_ADDS)
    weights = np.round(g.weights(*kernel)).astype(np.float16)

    def onnx(o: Onnx) -> str:
        whole = o("Cast", o("Round", o("Clip", o("Mul", x.at, 4.0), -4.0, 4.0)), to=TensorProto.FLOAT16)
        sums = o("Conv", whole, weights, pads=[1] * 4) if convolves else o("MatMul", whole, weights)
        return o("Cast", o("Relu", sums), to=TensorProto.FLOAT)

    shape = [x.shape[0], width, *x.shape[2:]] if convolves else [*x.shape[:-1], width]
    return g.emit(x.rounded(4 * terms**0.5), shape, onnx)
