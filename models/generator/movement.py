"""Inputs, and the operators that only move elements."""

import math
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from reference.tflite_builder import options

from .graph import MOST_AXES, MOST_ELEMENTS, Graph, Shape, Value, mixed, need, operator


def with_extent(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def has_axes(x: Value) -> bool:
    return len(x.shape) > 0


@operator()
def input(g: Graph) -> Value:
    rank = g.pick("rank", range(MOST_AXES + 1), [0.2, 1, 3, 3, 10, 1])
    shape: list[int] = []
    for axis in range(rank):
        room = MOST_ELEMENTS // 3 // math.prod(shape)
        shape.insert(0, g.extent(f"from_end{axis}", min(room, 3) if axis >= 3 else room))
    open_axis = g.pick("open", [None, *range(rank)], [2 * rank + 1] + [1] * rank)
    if rank and g.flag("empty", 0.08):
        shape[g.pick("empty_axis", range(rank)) if open_axis is None else open_axis] = 0
    return g.input(shape, g.pick("type", ["float32", "int32"], [9, 1]), [] if open_axis is None else [open_axis])


@operator()
def constant(g: Graph) -> Value:
    """What is computed from it alone is folded."""
    need(g.values)
    shape = [g.extent(f"extent{axis}", 7) for axis in range(g.pick("rank", range(MOST_AXES)))]
    return Value(g.constant(g.weights(*shape)), shape)


@operator(4, empty=True, coded=True)
def transpose(g: Graph) -> Value:
    x = g.operand(lambda x: len(x.shape) > 1)
    order = g.pick("order", list(permutations(range(len(x.shape))))[1:])
    return g.emit(
        x,
        [x.shape[axis] for axis in order],
        lambda o: o("Transpose", x.at, perm=order),
        lambda t: t("TRANSPOSE", x.at, order, dtype=x.dtype),
    )


def reshaped(g: Graph, x: Value, shape: Shape) -> Value:
    inferred = g.pick("inferred", [None, *range(len(shape))])
    stated = [-1 if axis == inferred else extent for axis, extent in enumerate(shape)]
    return g.emit(
        x,
        shape,
        lambda o: o("Reshape", x.at, np.array(stated, np.int64)),
        lambda t: t("RESHAPE", x.at, np.array(stated, np.int32), dtype=x.dtype),
    )


def divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


@operator(3, coded=True)
def reshape(g: Graph) -> Value:
    """To any factors, which need have nothing in common with the old ones."""
    x = g.operand()
    shape = [math.prod(x.shape)]
    for axis in range(1, g.pick("rank", range(1, MOST_AXES + 1), [1, 2, 2, 4, 1])):
        extent = g.pick(f"from_end{axis - 1}", divisors(shape[0]), [d**-0.7 for d in divisors(shape[0])])
        shape[:1] = [shape[0] // extent, extent]
    return reshaped(g, x, shape)


@operator(2, coded=True)
def split_axis(g: Graph) -> Value:
    x = g.operand(lambda x: 0 < len(x.shape) < MOST_AXES)
    axis = g.axis(x)
    inner = g.pick("inner", divisors(x.shape[axis]))
    return reshaped(g, x, with_extent(x.shape, axis, x.shape[axis] // inner, inner))


@operator(2, coded=True)
def merge_axes(g: Graph) -> Value:
    x = g.operand(lambda x: len(x.shape) > 1)
    axis = g.pick("axis", range(len(x.shape) - 1))
    return reshaped(g, x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))


@operator(4, coded=True)
def strided_slice(g: Graph) -> Value:
    x = g.operand(has_axes)
    cuts = []
    for axis, extent in enumerate(x.shape):
        cut = range(extent)
        if extent > 1 and g.flag(f"cut{axis}"):
            first = g.pick(f"first{axis}", range(min(extent, 18)), [1 / (n + 1) for n in range(min(extent, 18))])
            spare = g.pick(f"spare{axis}", range(min(extent - first, 4)))
            cut = range(first, extent - spare)[:: g.pick(f"step{axis}", [1, 2, 3, -1, -2], [4, 2, 1, 2, 1])]
        cuts.append(cut)
    starts, steps = [cut.start for cut in cuts], [cut.step for cut in cuts]
    # An end of -1 would count from the far end.
    ends = [cut.stop if cut.stop >= 0 else -extent - 1 for cut, extent in zip(cuts, x.shape, strict=True)]
    return g.emit(
        x,
        [len(cut) for cut in cuts],
        lambda o: o("Slice", x.at, starts, ends, list(range(len(cuts))), steps),
        lambda t: t("STRIDED_SLICE", x.at, starts, ends, steps, using=options("StridedSlice"), dtype=x.dtype),
    )


@operator(4, empty=True, coded=True)
def concatenate(g: Graph) -> Value:
    x = g.operand(has_axes)
    axis = g.axis(x)

    def part(key: str) -> Value:
        def fits(y: Value) -> bool:
            return len(y.shape) == len(x.shape) and with_extent(y.shape, axis) == with_extent(x.shape, axis)

        return g.partner(key, x, fits, lambda: with_extent(x.shape, axis, g.extent(f"{key}_extent", 17)))

    parts = [part(key) for key in "yz"[: g.pick("others", [1, 2])]]
    parts.insert(g.pick("place", range(len(parts) + 1)), x)
    return g.emit(
        mixed(*parts),
        with_extent(x.shape, axis, sum(y.shape[axis] for y in parts)),
        lambda o: o("Concat", *(y.at for y in parts), axis=axis),
        lambda t: t("CONCATENATION", *(y.at for y in parts), using=options("Concatenation", axis=axis), dtype=x.dtype),
    )


@operator(empty=True)
def empty_slice(g: Graph) -> Value:
    x = g.operand(has_axes)
    axis = g.axis(x)
    shape = with_extent(x.shape, axis, 0)
    return g.emit(
        x,
        shape,
        lambda o: o("Slice", x.at, [1], [1], [axis]),
        lambda t: t("SLICE", x.at, [0] * len(shape), shape, dtype=x.dtype),
    )


@operator(2, coded=True)
def split(g: Graph) -> list[Value]:
    x = g.operand(has_axes)
    axis = g.axis(x)
    first = g.pick("first", range(1, x.shape[axis]))
    sizes = [first, x.shape[axis] - first]
    parts: list[Any]
    if g.is_onnx:
        parts = g.onnx.many("Split", 2, x.at, sizes, axis=axis)
    else:
        parts = g.tflite.many("SPLIT_V", 2, x.at, sizes, axis, using=options("SplitV", numSplits=2), dtype=x.dtype)
    shapes = (with_extent(x.shape, axis, size) for size in sizes)
    return [g.stated(replace(x, at=at, shape=shape)) for at, shape in zip(parts, shapes, strict=True)]


@operator(3, empty=True, coded=True)
def pad(g: Graph) -> Value:
    x = g.operand(has_axes)
    mode = g.pick("mode", ["constant", "reflect", "edge"], [3, 1, 1])
    need(mode == "constant" or 0 not in x.shape and x.dtype != "int16")
    margins = []
    for axis, extent in enumerate(x.shape):
        # TFLite's symmetric mode repeats the edge, so it is the same as far as one element.
        most = {"constant": 3, "reflect": min(extent - 1, 3), "edge": 3 if g.is_onnx else 1}[mode]
        margins.append([g.pick(f"{side}{axis}", range(most + 1), [7, 2, 1, 1][: most + 1]) for side in ("low", "high")])
    fill = np.array(g.pick("fill", [0, 1]) if mode == "constant" else 0, x.dtype)
    mirror = options("MirrorPad", mode=int(mode == "edge"))
    return g.emit(
        replace(x, magnitude=max(x.magnitude, 1)),
        [extent + sum(margin) for extent, margin in zip(x.shape, margins, strict=True)],
        lambda o: o("Pad", x.at, np.array(margins, np.int64).T.ravel(), fill, mode=mode),
        lambda t: (
            t("PADV2", x.at, margins, g.constant(fill, x.grid), dtype=x.dtype)
            if mode == "constant"
            else t("MIRROR_PAD", x.at, margins, using=mirror, dtype=x.dtype)
        ),
    )


@operator(empty=True)
def tile(g: Graph) -> Value:
    x = g.operand(has_axes)
    times = [g.pick(f"times{axis}", [1, 2, 3], [4, 2, 1]) for axis in range(len(x.shape))]
    return g.emit(
        x,
        [extent * count for extent, count in zip(x.shape, times, strict=True)],
        lambda o: o("Tile", x.at, times),
        lambda t: t("TILE", x.at, times, dtype=x.dtype),
    )


@operator(coded=True)
def broadcast(g: Graph) -> Value:
    x = g.operand()
    padded = (1,) * g.pick("added", range(0 if x.shape else 1, 2)) + tuple(x.shape)
    shape = [extent if extent > 1 else g.extent(f"extent{axis}", 17) for axis, extent in enumerate(padded)]
    return g.emit(x, shape, lambda o: o("Expand", x.at, shape), lambda t: t("BROADCAST_TO", x.at, shape, dtype=x.dtype))


@operator(2, coded=True)
def gather(g: Graph) -> Value:
    x = g.operand(has_axes)
    axis = g.axis(x)
    extents = [g.extent(f"count{n}", 17) for n in range(g.pick("rank", [1, 0, 2], [4, 1, 1]))]
    # Integer inputs hold 0, 1 or 2.
    if x.shape[axis] > 2 and g.flag("at_run_time"):
        indices = g.input(extents, "int32").at
    else:
        indices = np.asarray(g.numbers.integers(0, x.shape[axis], extents), np.int32)
    return g.emit(
        x,
        with_extent(x.shape, axis, *extents),
        lambda o: o("Gather", x.at, indices, axis=axis),
        lambda t: t("GATHER", x.at, indices, using=options("Gather", axis=axis), dtype=x.dtype),
    )


@operator()
def depth_to_space(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float and len(x.shape) == 4 and any(g.image(x)[1] % b**2 == 0 for b in (2, 3)))
    n, c, h, w = g.image(x)
    block = g.pick("block", [block for block in (2, 3) if c % block**2 == 0])
    return g.emit(
        x,
        g.image_shape(n, c // block**2, h * block, w * block),
        lambda o: o("DepthToSpace", x.at, blocksize=block, mode=g.pick("mode", ["DCR", "CRD"])),
        lambda t: t("DEPTH_TO_SPACE", x.at, using=options("DepthToSpace", blockSize=block)),
    )


@operator()
def space_to_depth(g: Graph) -> Value:
    x = g.operand(lambda x: x.is_float and len(x.shape) == 4)
    n, c, h, w = g.image(x)
    block = math.gcd(h, w, 6)
    need(block > 1)
    return g.emit(
        x,
        g.image_shape(n, c * block**2, h // block, w // block),
        lambda o: o("SpaceToDepth", x.at, blocksize=block),
        lambda t: t("SPACE_TO_DEPTH", x.at, using=options("SpaceToDepth", blockSize=block)),
    )
