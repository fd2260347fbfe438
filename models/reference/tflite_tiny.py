"""Networks with the layers of MLPerf Tiny's three classifiers, and seeded weights."""

from collections.abc import Iterator

from .case import Case
from .tflite_builder import SAME, VALID, Value, options
from .tflite_quantised_builder import Quantised
from .tflite_quantised_layers import layer, window

RELU = 1


class Network(Quantised):
    def finish_with(self, name: str, x: Value, space: tuple[int, int], channels: int, classes: int) -> Case:
        """The pooled features are an output too, since the scores alone would hide most faults."""
        using = options("Pool2D", padding=VALID, strideH=1, strideW=1, filterHeight=space[0], filterWidth=space[1])
        own = self.graph.tensors[x].quantization
        pooled = self.apply("AVERAGE_POOL_2D", x, grid=(own.scale[0], own.zeroPoint[0]), using=using)
        sums = layer(self, "FULLY_CONNECTED", pooled, (classes, channels), options("FullyConnected"), each=False)
        scores = self.apply("SOFTMAX", sums, grid=(1 / 256, -128), using=options("Softmax", beta=1.0))
        return self.finish(name, scores, pooled)

    def convolve(self, x: Value, shape: tuple[int, ...], stride: int = 1, activation: int = RELU) -> Value:
        return layer(self, "CONV_2D", x, shape, window("Conv2D", SAME, stride, activation=activation))

    def separable(self, x: Value, inputs: int, outputs: int, stride: int = 1) -> Value:
        using = window("DepthwiseConv2D", SAME, stride, activation=RELU, depthMultiplier=1)
        return self.convolve(layer(self, "DEPTHWISE_CONV_2D", x, (1, 3, 3, inputs), using), (outputs, 1, 1, inputs))


def cases() -> Iterator[Case]:
    q = Network()
    x = q.convolve(q.coded(1, 49, 10, 1), (64, 10, 4, 1), 2)
    for _ in range(4):
        x = q.separable(x, 64, 64)
    yield q.finish_with("kws", x, (25, 5), 64, 12)

    q, inputs = Network(), 8
    x = q.convolve(q.coded(1, 96, 96, 3), (inputs, 3, 3, 3), 2)
    for outputs in (16, 32, 32, 64, 64, *[128] * 6, 256, 256):
        x, inputs = q.separable(x, inputs, outputs, 2 if outputs > inputs > 8 else 1), outputs
    yield q.finish_with("vww", x, (3, 3), 256, 2)

    q, inputs = Network(), 16
    x = q.convolve(q.coded(1, 32, 32, 3), (inputs, 3, 3, 3))
    for outputs in (16, 32, 64):
        branch = q.convolve(q.convolve(x, (outputs, 3, 3, inputs), outputs // inputs), (outputs, 3, 3, outputs), 1, 0)
        x = q.convolve(x, (outputs, 1, 1, inputs), 2, 0) if outputs > inputs else x
        using = options("Add", fusedActivationFunction=RELU)
        x, inputs = q.apply("ADD", x, branch, grid=(0.6, -128), using=using), outputs
    yield q.finish_with("resnet8", x, (8, 8), 64, 10)
