"""Convolution, pooling and resizing."""

import math
from dataclasses import dataclass

from ai_edge_litert import schema_py_generated as schema

from reference.tflite_builder import SAME, VALID, options

from .graph import Graph, Value, need, operator
from .movement import divisors

# Keeps the evaluator quick.
MOST_MULTIPLY_ADDS = 1_000_000


def is_image(x: Value) -> bool:
    return x.is_float and len(x.shape) == 4


@dataclass
class Window:
    """Each list has the height's, then the width's."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]
    """ONNX's: both starts, then both ends."""
    padding: int
    """TFLite's."""
    result: list[int]


def window(g: Graph, x: Value, dilates: bool) -> Window:
    same = g.flag("padded", 0.7)
    w = Window([], [], [], [], SAME if same else VALID, [])
    for side, extent in zip("hw", g.image(x)[2:], strict=True):
        kernel = g.pick(f"kernel_{side}", [1, 2, 3, 5], [3, 1, 5, 1])
        stride = g.pick(f"stride_{side}", [1, 2, 3], [6, 3, 1])
        dilation = g.pick(f"dilation_{side}", [1, 2], [5, 1]) if dilates else 1
        span = (kernel - 1) * dilation + 1
        low = high = 0
        if same and g.is_onnx:
            low, high = (g.pick(f"{end}_{side}", range(kernel)) for end in ("low", "high"))
        elif same:
            high = span - 1
        need(extent + low + high >= span)
        w.kernel.append(kernel)
        w.strides.append(stride)
        w.dilations.append(dilation)
        w.pads.insert(len(w.result), low)
        w.pads.append(high)
        w.result.append((extent + low + high - span) // stride + 1)
    return w


def with_fixed_channels(g: Graph, x: Value) -> Value:
    """TFLite has no option for a convolution's groups: they follow from its channels, so a library fixes those."""
    if g.is_onnx or not (g.base or g.has_late_extents or any(port.open_axes for port in g.inputs)):
        return x
    return g.emit(x, x.shape, None, lambda t: t("SLICE", x.at, [0] * 4, [-1, -1, -1, x.shape[3]], dtype=x.dtype))


@operator(7)
def convolution(g: Graph) -> Value:
    x = with_fixed_channels(g, g.operand(is_image))
    batch, channels, _, _ = g.image(x)
    kind = g.pick("kind", ["dense", "depthwise", "grouped"], [5, 3, 1])
    groups = g.pick("groups", divisors(channels)) if kind == "grouped" else 1 if kind == "dense" else channels
    width = groups * g.extent("width", 2 if kind == "depthwise" else 65 // groups)
    w, depth = window(g, x, dilates=True), channels // groups
    terms = depth * math.prod(w.kernel)
    need(batch * width * math.prod(w.result) * terms <= MOST_MULTIPLY_ADDS)
    weights, bias = g.weights(width, depth, *w.kernel, terms=terms), g.weights(width)
    using = options("DepthwiseConv2D" if kind == "depthwise" else "Conv2D", padding=w.padding)
    (using.strideH, using.strideW), (using.dilationHFactor, using.dilationWFactor) = w.strides, w.dilations
    return g.emit(
        x.rounded(x.magnitude + 1),
        g.image_shape(batch, width, *w.result),
        lambda o: o("Conv", x.at, weights, bias, group=groups, strides=w.strides, dilations=w.dilations, pads=w.pads),
        lambda t: (
            t("DEPTHWISE_CONV_2D", x.at, weights.transpose(1, 2, 3, 0), bias, using=using)
            if kind == "depthwise"
            else t("CONV_2D", x.at, weights.transpose(0, 2, 3, 1), bias, using=using)
        ),
    )


@operator()
def transposed_convolution(g: Graph) -> Value:
    x = g.operand(is_image)
    batch, channels, *sides = g.image(x)
    width = g.extent("width", 17)
    strides = [g.pick(f"stride_{side}", [1, 2, 3]) for side in "hw"]
    kernel = [stride + g.pick(f"overlap_{side}", [0, 1, 2]) for side, stride in zip("hw", strides, strict=True)]
    need(math.prod([*x.shape, width, *kernel]) <= MOST_MULTIPLY_ADDS)
    shape = g.image_shape(batch, width, *((n - 1) * s + k for n, s, k in zip(sides, strides, kernel, strict=True)))
    weights = g.weights(channels, width, *kernel, terms=channels * math.prod(kernel))
    using = options("TransposeConv", padding=VALID, strideH=strides[0], strideW=strides[1])
    return g.emit(
        x.rounded(),
        shape,
        lambda o: o("ConvTranspose", x.at, weights, strides=strides),
        lambda t: t("TRANSPOSE_CONV", shape, weights.transpose(1, 2, 3, 0), x.at, using=using),
    )


@operator(3)
def pool(g: Graph) -> Value:
    x = g.operand(is_image)
    name, w = g.pick("name", ["Max", "Average"]), window(g, x, dilates=False)
    using = schema.Pool2DOptionsT(w.padding, *w.strides[::-1], *w.kernel[::-1])
    return g.emit(
        x if name == "Max" else x.rounded(),
        g.image_shape(*g.image(x)[:2], *w.result),
        lambda o: o(f"{name}Pool", x.at, kernel_shape=w.kernel, strides=w.strides, pads=w.pads),
        lambda t: t(f"{name.upper()}_POOL_2D", x.at, using=using),
    )


@operator(2)
def resize(g: Graph) -> Value:
    x = g.operand(is_image)
    batch, channels, *sides = g.image(x)
    linear = g.flag("linear")
    # Between other sizes, the nearest of two pixels can turn on rounding.
    factors = [g.pick(f"factor_{side}", [1, 2, 4, 0.5, 1.5][: 3 + 2 * linear]) for side in "hw"]
    size = [math.ceil(extent * factor) for extent, factor in zip(sides, factors, strict=True)]
    using = options("ResizeBilinear" if linear else "ResizeNearestNeighbor", halfPixelCenters=True)
    return g.emit(
        x.rounded() if linear else x,
        g.image_shape(batch, channels, *size),
        lambda o: o("Resize", x.at, "", "", [batch, channels, *size], mode="linear" if linear else "nearest"),
        lambda t: t("RESIZE_BILINEAR" if linear else "RESIZE_NEAREST_NEIGHBOR", x.at, size, using=using),
    )
