"""Small networks with awkward sizes, which make a compiler fuse, choose layouts and get rid of data movement."""

import math
from collections.abc import Callable, Iterator

from .case import Case
from .layers import Layers, Map, OnnxLayers, Size, TfliteLayers
from .onnx_builder import Onnx


def residual(net: Layers, x: Map) -> list[Map]:
    x = net.max_pool(net.apply("Relu", net.conv(x, 21, 7, stride=2)))
    for channels, stride in ((21, 1), (40, 2)):
        y = net.conv(net.apply("Relu", net.conv(x, channels, 3, stride)), channels, 3)
        x = net.apply("Relu", net.apply("Add", y, x if stride == 1 else net.conv(x, channels, 1, stride)))
    return [net.rows([net.conv(net.mean(x), 7)], 7, softmax=True)]


def inverted_residual(net: Layers, x: Map) -> list[Map]:
    for wide, kernel, dilation in ((33, 3, 1), (48, 5, 1), (21, 3, 2)):
        y = net.apply("HardSwish", net.conv(x, wide))
        y = net.apply("Relu", net.conv(y, wide, kernel, dilation=dilation, groups=wide))
        x = net.apply("Add", x, net.conv(y, x.channels))
    return [x]


def squeeze_excite(net: Layers, x: Map) -> list[Map]:
    x = net.apply("Relu", net.conv(x, 33, 3, groups=3))
    gate = net.apply("Sigmoid", net.conv(net.apply("Relu", net.conv(net.mean(x), 7)), 33))
    return [net.conv(net.apply("Mul", x, gate), 1)]


def padded_shortcut(net: Layers, x: Map) -> list[Map]:
    x = net.apply("Relu", net.conv(x, 24, 5))
    for channels, stride in ((28, 1), (42, 2)):
        y = net.conv(net.conv(x, x.channels, 3, stride, groups=x.channels), channels)
        x = net.apply("Relu", net.apply("Add", y, net.pad_channels(x if stride == 1 else net.max_pool(x), channels)))
    return [x]


def shuffle_units(net: Layers, x: Map) -> list[Map]:
    _, height, width = net.sizes[0]
    x = net.conv(x, 42, 3)
    for _ in range(3):
        kept, y = net.halves(x)
        y = net.apply("Relu", net.conv(net.conv(net.apply("Relu", net.conv(y, 21)), 21, 3, groups=21), 21))
        x = net.shuffle(net.concat(kept, y), height, width)
    return [net.conv(x, 7)]


def ssd_heads(net: Layers, x: Map) -> list[Map]:
    maps = []
    for channels in (16, 21, 33):
        x = net.apply("Relu", net.conv(x, channels, 3, stride=2))
        maps.append(x)
    scores = net.rows([net.conv(y, 3 * 2, 3) for y in maps], 2, softmax=True)
    return [scores, net.rows([net.conv(y, 3 * 4, 3) for y in maps], 4, softmax=False)]


def feature_pyramid(net: Layers, x: Map) -> list[Map]:
    fine = net.apply("Relu", net.conv(x, 7, 3))
    middle = net.apply("Relu", net.conv(fine, 21, 3, stride=2))
    coarse = net.conv(net.apply("Relu", net.conv(middle, 33, 3, stride=2)), 16)
    middle = net.apply("Add", net.conv(middle, 16), net.double(coarse, linear=False))
    fine = net.apply("Add", net.conv(fine, 16), net.double(middle, linear=False))
    return [net.conv(net.concat(fine, net.double(middle, linear=False)), 3, 3), coarse]


def u_net(net: Layers, x: Map) -> list[Map]:
    top = net.apply("Relu", net.conv(x, 7, 3))
    middle = net.apply("Relu", net.conv(net.max_pool(top), 16, 3))
    bottom = net.apply("Relu", net.conv(net.max_pool(middle), 21, 3))
    middle = net.apply("Relu", net.conv(net.concat(net.double(bottom, linear=True), middle), 16, 3))
    return [net.conv(net.concat(top, net.apply("Relu", net.transposed(middle, 3))), 1, 3)]


def dense_branches(net: Layers, x: Map) -> list[Map]:
    for channels, dilation in ((1, 1), (16, 2), (7, 3)):
        x = net.concat(x, net.apply("Relu", net.conv(x, channels, 3, dilation=dilation)))
    return [x, net.conv(x, 33)]


# Each network, its input's channels, and sizes: it is built for the first alone, and open for all of them.
NETWORKS: list[tuple[Callable[[Layers, Map], list[Map]], int, list[Size]]] = [
    (residual, 3, [(2, 33, 29), (1, 12, 40)]),
    (inverted_residual, 7, [(1, 13, 21), (3, 2, 5)]),
    (squeeze_excite, 21, [(3, 7, 9), (1, 1, 4)]),
    (padded_shortcut, 3, [(1, 12, 14)]),
    (shuffle_units, 3, [(2, 7, 9)]),
    (ssd_heads, 3, [(1, 30, 41), (2, 9, 16)]),
    (feature_pyramid, 1, [(1, 12, 20), (2, 8, 4)]),
    (u_net, 3, [(2, 12, 20), (1, 16, 4)]),
    (dense_branches, 3, [(1, 9, 11)]),
]


def windows(name: str, kernels: list[list[int]], sizes: list[list[int]]) -> Case:
    """Dense convolutions of stride 1, padded evenly, at one end and not at all. The sizes start with the batch."""
    g, channels = Onnx(), 17
    extents: list[int | str] = [*sizes[0]] if len(sizes) == 1 else [*"nhw"[: len(sizes[0])]]
    batch, *space = extents
    x = g("Conv", g.input(batch, 3, *space), g.weights(channels, 3, *[1] * len(space)))
    for place, kernel in enumerate(kernels):
        before, after = [([k // 2 for k in kernel],) * 2, ([0] * len(kernel), kernel), ([0] * len(kernel),) * 2][
            place % 3
        ]
        w = g.weights(channels + 3, channels, *kernel, scale=0.15)
        x, channels = g("LeakyRelu", g("Conv", x, w, g.weights(channels + 3), pads=before + after)), channels + 3
    y = g("Conv", x, g.weights(16, channels, *[1] * len(space)))
    return g.case(f"graph_windows_{name}", y, runs=[[(n, 3, *rest)] for n, *rest in sizes])


def missing_data(name: str, sizes: list[list[int]]) -> Case:
    """A few pixels mark missing data, and must change only the results whose windows hold them."""
    g, sides = Onnx(), len(sizes[0]) - 1
    extents: list[int | str] = [*sizes[0]] if len(sizes) == 1 else [*"nhw"[: sides + 1]]
    batch, *space = extents
    picture, chance = g.input(batch, 3, *space), g.input(batch, 1, *space)
    marks = chance
    for place, mark in enumerate([math.nan, math.inf, 1e10, -9999.0]):
        marks = g("Where", g("Less", g("Abs", g("Sub", chance, place / 4)), 0.0015), mark, marks)
    marked = g("Where", g("Equal", marks, chance), 0.0, 1.0)
    x, outputs = g("Conv", g("Concat", picture, marks, axis=1), g.weights(17, 4, *[1] * sides)), []
    for pad, bias in ((1, [g.weights(20)]), (0, [])):
        y = g("Conv", x, g.weights(20, 17, *[3] * sides, scale=0.15), *bias, pads=[pad] * 2 * sides)
        y = g("Conv", y, g.weights(16, 20, *[1] * sides, scale=0.2))
        touched = g("MaxPool", marked, kernel_shape=[3] * sides, pads=[pad] * 2 * sides)
        outputs += [y, g("Where", g("Less", touched, 0.5), y, 0.0)]
    return g.case(f"graph_missing_{name}", *outputs, runs=[[(n, 3, *rest), (n, 1, *rest)] for n, *rest in sizes])


def cases() -> Iterator[Case]:
    yield missing_data("1d_open", [[2, 1500], [1, 700]])
    yield missing_data("2d", [[2, 45, 51]])
    for name, kernels, shapes in (
        ("1d", [[3], [2], [5], [7]], [[2, 41], [1, 6], [1, 150]]),
        ("2d", [[3, 3], [2, 2], [3, 3], [5, 5], [1, 3], [3, 1]], [[2, 13, 22], [1, 5, 3], [1, 31, 27]]),
    ):
        yield windows(name, kernels, shapes[:1])
        yield windows(f"{name}_open", kernels, shapes)
    for network, channels, sizes in NETWORKS:
        variants = {"": sizes[:1], "_open": sizes} if len(sizes) > 1 else {"": sizes}
        for suffix, chosen in variants.items():
            for net in (OnnxLayers(chosen), TfliteLayers(chosen)):
                yield net.case(f"graph_{network.__name__}{suffix}", channels, network(net, net.input(channels)))
