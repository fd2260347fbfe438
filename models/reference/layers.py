"""The layers of convolutional networks, in both formats, so that a test network is written once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Case
from .onnx_builder import Onnx
from .tflite_builder import SAME, VALID, Tflite, options

Size = tuple[int, int, int]
"""A batch, a height and a width."""


@dataclass
class Map:
    """A feature map: the builder's value, and its number of channels."""

    value: Any
    channels: int


class Layers(ABC):
    """With more than one size, the batch, the height and the width are open."""

    def __init__(self, sizes: Sequence[Size]) -> None:
        self.sizes = sizes

    @abstractmethod
    def input(self, channels: int) -> Map: ...

    @abstractmethod
    def conv(self, x: Map, channels: int, kernel: int = 1, stride: int = 1, dilation: int = 1, groups: int = 1) -> Map:
        """Pads so that only the stride shrinks the map."""

    @abstractmethod
    def transposed(self, x: Map, channels: int) -> Map:
        """Doubles the map with a kernel of 2."""

    @abstractmethod
    def apply(self, name: str, *operands: Map) -> Map:
        """`Relu`, `HardSwish`, `Sigmoid`, `Add` or `Mul`."""

    @abstractmethod
    def max_pool(self, x: Map) -> Map: ...

    @abstractmethod
    def mean(self, x: Map) -> Map: ...

    @abstractmethod
    def double(self, x: Map, linear: bool) -> Map: ...

    @abstractmethod
    def pad_channels(self, x: Map, channels: int) -> Map: ...

    @abstractmethod
    def concat(self, *parts: Map) -> Map: ...

    @abstractmethod
    def halves(self, x: Map) -> list[Map]: ...

    @abstractmethod
    def shuffle(self, x: Map, height: int, width: int) -> Map:
        """Interleaves the two halves of the channels."""

    @abstractmethod
    def rows(self, maps: Sequence[Map], width: int, softmax: bool) -> Map:
        """Lists the pixels of all the maps as rows of this width."""

    @abstractmethod
    def case(self, name: str, channels: int, outputs: Sequence[Map]) -> Case: ...


class OnnxLayers(Layers):
    def __init__(self, sizes: Sequence[Size]) -> None:
        super().__init__(sizes)
        self.g = Onnx()

    def input(self, channels: int) -> Map:
        n, h, w = self.sizes[0]
        value = self.g.input(n, channels, h, w) if len(self.sizes) == 1 else self.g.input("n", channels, "h", "w")
        return Map(value, channels)

    def conv(self, x: Map, channels: int, kernel: int = 1, stride: int = 1, dilation: int = 1, groups: int = 1) -> Map:
        g, depth = self.g, x.channels // groups
        w = g.weights(channels, depth, kernel, kernel, scale=2 / kernel / depth**0.5)
        pads = [kernel // 2 * dilation] * 4
        y = g("Conv", x.value, w, strides=[stride] * 2, dilations=[dilation] * 2, pads=pads, group=groups)
        scale, bias, mean, variance = (g.weights(channels, scale=0.3) for _ in range(4))
        return Map(g("BatchNormalization", y, scale + 1, bias, mean, variance + 1), channels)

    def transposed(self, x: Map, channels: int) -> Map:
        w, bias = self.g.weights(x.channels, channels, 2, 2), self.g.weights(channels)
        return Map(self.g("ConvTranspose", x.value, w, bias, strides=[2, 2]), channels)

    def apply(self, name: str, *operands: Map) -> Map:
        return Map(self.g(name, *(x.value for x in operands)), operands[0].channels)

    def max_pool(self, x: Map) -> Map:
        return Map(self.g("MaxPool", x.value, kernel_shape=[2, 2], strides=[2, 2]), x.channels)

    def mean(self, x: Map) -> Map:
        return Map(self.g("GlobalAveragePool", x.value), x.channels)

    def double(self, x: Map, linear: bool) -> Map:
        return Map(self.g("Resize", x.value, "", [1.0, 1, 2, 2], mode="linear" if linear else "nearest"), x.channels)

    def pad_channels(self, x: Map, channels: int) -> Map:
        return Map(self.g("Pad", x.value, [0, channels - x.channels], "", [1]), channels)

    def concat(self, *parts: Map) -> Map:
        return Map(self.g("Concat", *(x.value for x in parts), axis=1), sum(x.channels for x in parts))

    def halves(self, x: Map) -> list[Map]:
        return [Map(half, x.channels // 2) for half in self.g.many("Split", 2, x.value, axis=1, num_outputs=2)]

    def shuffle(self, x: Map, height: int, width: int) -> Map:
        swapped = self.g("Transpose", self.g("Reshape", x.value, [0, 2, -1, height, width]), perm=[0, 2, 1, 3, 4])
        return Map(self.g("Reshape", swapped, [0, -1, height, width]), x.channels)

    def rows(self, maps: Sequence[Map], width: int, softmax: bool) -> Map:
        g = self.g
        y = g(
            "Concat", *(g("Reshape", g("Transpose", x.value, perm=[0, 2, 3, 1]), [0, -1, width]) for x in maps), axis=1
        )
        return Map(g("Softmax", y) if softmax else y, width)

    def case(self, name: str, channels: int, outputs: Sequence[Map]) -> Case:
        return self.g.case(name, *(x.value for x in outputs), runs=[[(n, channels, h, w)] for n, h, w in self.sizes])


class TfliteLayers(Layers):
    def __init__(self, sizes: Sequence[Size]) -> None:
        super().__init__(sizes)
        self.g = Tflite()

    def input(self, channels: int) -> Map:
        return Map(self.g.input(*(-extent for extent in self.sizes[0]), channels), channels)

    def shape(self, x: Map, factors: Sequence[int]) -> Any:
        """The map's shape times these factors, computed as converters write it."""
        shape = self.g("SHAPE", x.value, using=options("Shape", outType=schema.TensorType.INT32), dtype=np.int32)
        return self.g("MUL", shape, factors, dtype=np.int32)

    def conv(self, x: Map, channels: int, kernel: int = 1, stride: int = 1, dilation: int = 1, groups: int = 1) -> Map:
        g, depth = self.g, x.channels // groups
        depthwise = groups > 1 and depth == 1
        shape = (1, kernel, kernel, channels) if depthwise else (channels, kernel, kernel, depth)
        using = options("DepthwiseConv2D" if depthwise else "Conv2D", padding=SAME, strideW=stride, strideH=stride)
        using.dilationWFactor = using.dilationHFactor = dilation
        w, bias = g.weights(*shape, scale=2 / kernel / depth**0.5), g.weights(channels, scale=0.3)
        return Map(g("DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", x.value, w, bias, using=using), channels)

    def transposed(self, x: Map, channels: int) -> Map:
        g = self.g
        shape = g("ADD", self.shape(x, [1, 2, 2, 0]), [0, 0, 0, channels], dtype=np.int32)
        operands = g.weights(channels, 2, 2, x.channels), x.value, g.weights(channels)
        using = options("TransposeConv", padding=VALID, strideW=2, strideH=2)
        return Map(g("TRANSPOSE_CONV", shape, *operands, using=using), channels)

    def apply(self, name: str, *operands: Map) -> Map:
        operator = {"HardSwish": "HARD_SWISH", "Sigmoid": "LOGISTIC"}.get(name, name.upper())
        return Map(self.g(operator, *(x.value for x in operands)), operands[0].channels)

    def max_pool(self, x: Map) -> Map:
        return Map(self.g("MAX_POOL_2D", x.value, using=schema.Pool2DOptionsT(VALID, 2, 2, 2, 2)), x.channels)

    def mean(self, x: Map) -> Map:
        return Map(self.g("MEAN", x.value, [1, 2], using=options("Reducer", keepDims=True)), x.channels)

    def double(self, x: Map, linear: bool) -> Map:
        size = self.g("SLICE", self.shape(x, [1, 2, 2, 1]), [1], [2], dtype=np.int32)
        using = options("ResizeBilinear" if linear else "ResizeNearestNeighbor", halfPixelCenters=True)
        return Map(
            self.g("RESIZE_BILINEAR" if linear else "RESIZE_NEAREST_NEIGHBOR", x.value, size, using=using), x.channels
        )

    def pad_channels(self, x: Map, channels: int) -> Map:
        return Map(self.g("PAD", x.value, [[0, 0], [0, 0], [0, 0], [0, channels - x.channels]]), channels)

    def concat(self, *parts: Map) -> Map:
        value = self.g("CONCATENATION", *(x.value for x in parts), using=options("Concatenation", axis=3))
        return Map(value, sum(x.channels for x in parts))

    def halves(self, x: Map) -> list[Map]:
        halves = self.g.many("SPLIT", 2, 3, x.value, using=options("Split", numSplits=2))
        return [Map(half, x.channels // 2) for half in halves]

    def shuffle(self, x: Map, height: int, width: int) -> Map:
        g = self.g
        swapped = g("TRANSPOSE", g("RESHAPE", x.value, [-1, height, width, 2, x.channels // 2]), [0, 1, 2, 4, 3])
        return Map(g("RESHAPE", swapped, [-1, height, width, x.channels]), x.channels)

    def rows(self, maps: Sequence[Map], width: int, softmax: bool) -> Map:
        g = self.g
        batch = g("SLICE", self.shape(maps[0], [1, 0, 0, 0]), [0], [3], dtype=np.int32)
        shape = g("ADD", batch, [0, -1, width], dtype=np.int32)
        y = g("CONCATENATION", *(g("RESHAPE", x.value, shape) for x in maps), using=options("Concatenation", axis=1))
        return Map(g("SOFTMAX", y, using=options("Softmax", beta=1.0)) if softmax else y, width)

    def case(self, name: str, channels: int, outputs: Sequence[Map]) -> Case:
        runs = [[(*size, channels)] for size in self.sizes]
        settings = [f"n,h,w,{channels}"] if len(runs) > 1 else []
        return self.g.case(name, *(x.value for x in outputs), runs=runs, settings=settings)
