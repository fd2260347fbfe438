"""ONNX models whose dimensions are open in the ways that exporters leave them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from onnx import TensorProto, helper

from .case import Case, Shapes
from .onnx_builder import Operand
from .onnx_structure import FLOAT, SEVERAL, Builder, Nested, built, rows, tensor

BUILDERS: list[tuple[Builder, Sequence[Shapes], int]] = []
LIST = helper.make_sequence_type_proto(tensor())


def case(runs: Sequence[Shapes] = SEVERAL, opset: int = 21) -> Callable[[Builder], None]:
    return lambda builder: BUILDERS.append((builder, runs, opset))


def cases() -> Iterator[Case]:
    return (built(*each) for each in BUILDERS)


def each(*shapes: Sequence[int]) -> Sequence[Shapes]:
    """Runs of one input."""
    return [[shape] for shape in shapes]


def declared(g: Nested, value: str, rank: int) -> str:
    g.graph.value_info.append(helper.make_tensor_value_info(value, FLOAT, [None] * rank))
    return value


def from_data(g: Nested, choices: Operand, x: str, axis: int) -> str:
    """The one of three choices that an extent picks, in a way that only the run can follow."""
    return g("Gather", choices, g("Add", g("Div", g.number(), 3), g("Mod", g.extent(x, axis), 3)))


def deep(g: Nested, x: str, bias: str) -> str:
    """Nine layers on four features."""
    for _ in range(9):
        x = g("Tanh", g("Add", g("MatMul", x, g.weights(4, 4)), bias))
    return x


@case([[[length, 3], []] for length in (5, 1, 4, 6)])
def slice_back_to_the_greatest_integer(g: Nested) -> Sequence[str]:
    x, ends = g.input("n", 3), [2**63 - 1, 2**31 - 1, 2**31]
    chosen = g.listed(from_data(g, ends, x, 0))
    lists: list[Operand] = [*([end] for end in ends), chosen]
    return [g("Slice", x, [-1], end, [0], [step]) for end in lists for step in (-1, -2)]


@case([[[2, 3, 4], [length]] for length in (0, 4, 1)])
def reshape_to_zero_from_another_shape(g: Nested) -> Sequence[str]:
    x, length = g.input(2, 3, 4), g.extent(g.input("n"), 0)
    return [g("Exp", g("Reshape", x, g.listed(length, -1))), g("Reshape", x, g.listed(-1, length, 2))]


@case(rows(0, 2, 1))
def reshape_to_zero_from_its_own_shape(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)
    turned = g("Reshape", x, g.listed(-1, g.extent(x, 0)))
    return [turned, g("ReduceSum", turned, [0]), g("Reshape", x, g.listed(3, g.extent(x, 0)), allowzero=1)]


@case(each([2, 3, 4], [1, 1, 4]))
def reshape_whose_zero_is_ruled_out(g: Nested) -> Sequence[str]:
    x = g.input("b", "n", 4)
    batch, length = g.extent(x, 0), g.extent(x, 1)
    flat = g("MatMul", g("Reshape", x, g.listed(g("Mul", batch, length), -1)), g.weights(4, 4))
    return [g("Add", g("Reshape", flat, g.listed(batch, length, -1)), x)]


@case([[[a, 4], [b, 4], [c, 1]] for a, b, c in ((0, 1, 1), (1, 0, 0), (1, 1, 0), (3, 1, 3), (1, 1, 2), (0, 0, 0))])
def broadcast_one_against_none(g: Nested) -> Sequence[str]:
    a, b, c = g.input("a", 4), g.input("b", 4), g.input("c", 1)
    product = g("Mul", a, b)
    batches = g("MatMul", g("Unsqueeze", a, [1]), g("Unsqueeze", b, [2]))
    return [product, g("Add", g("Sub", c, product), b), g("Expand", a, g("Shape", c)), batches]


@case([[[2, 5], [1, 3]], [[1, 1], [4, 2]], [[3, 3], [3, 3]]])
def namesakes_that_differ(g: Nested) -> Sequence[str]:
    x, y = g.input("n", "n"), g.input("n", "n")
    return [g("Add", x, g("ReduceMean", y, [1])), g("Shape", y)]


@case([[[2, 6, 4], [2, 6, 1], [1, 1, 4]], [[3, 4, 4], [3, 4, 1], [3, 2, 4]]])
def namesakes_in_a_deep_model(g: Nested) -> Sequence[str]:
    """The mask meets the frame as it is. The state is expanded to half of it."""
    x, mask, state = g.input("b", "n", 4), g.input("b", "n", 1), g.input("b", "n", 4)
    half = g("Slice", deep(g, x, mask), [0], [2**31], [1], [2])
    return [g("Concat", half, g("Expand", state, g("Shape", half)), axis=2)]


@case(each([2, 3, 1, 1], [5, 3, 1, 1]))
def squeeze_keeps_a_batch(g: Nested) -> Sequence[str]:
    return [declared(g, g("Relu", g("MatMul", g("Squeeze", g.input("n", 3, 1, 1)), g.weights(3, 2))), 2)]


@case(each([1, 3, 1], [1, 3, 1]))
def squeeze_drops_a_batch(g: Nested) -> Sequence[str]:
    return [g("Reshape", g("Softmax", declared(g, g("Squeeze", g.input("n", 3, "m")), 1), axis=0), [1, -1])]


@case(each([1, 3, 4, 2], [5, 3, 1, 2], [2, 3, 6, 1]))
def squeeze_drops_any_axis(g: Nested) -> Sequence[str]:
    return [declared(g, g("Neg", g("Squeeze", g.input("a", 3, "b", "c"))), 3)]


@case(each([2, 5], [1, 2]))
def squeeze_as_a_branch(g: Nested) -> Sequence[str]:
    x = g.input("n", "t")
    [y] = g.branch(g("Equal", g.extent(x, 1), 1), lambda: [g("Squeeze", x, [1])], lambda: [x])
    return [declared(g, g("Relu", y), 2)]


@case(rows(4, 1, 2))
def list_only_appended_to(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)

    def body(step: str, going: str, items: str, state: str, states: str) -> Sequence[str]:
        row = g("Gather", x, step)
        state = g("Tanh", g("Add", state, row))
        return [going, g("SequenceInsert", items, row), state, g("SequenceInsert", states, state)]

    first = g.operand(g.weights(3))
    carried = {g("SequenceEmpty"): LIST, first: tensor(), g("SequenceConstruct", first): LIST}
    items, _, states = g.loop(g.extent(x, 0), np.array(True), carried, body)
    return [g("ConcatFromSequence", items, axis=0, new_axis=1), g("ConcatFromSequence", states, axis=0)]


@case(rows(4, 1, 2))
def list_grown_by_open_loop(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)

    def body(step: str, going: str, items: str, sums: str) -> Sequence[str]:
        row = g("Tanh", g("Gather", x, step))
        total = g("Add", g("SequenceAt", sums, 0), row)
        return [going, g("SequenceInsert", items, row), g("SequenceInsert", sums, total, 0)]

    carried = {g("SequenceEmpty"): LIST, g("SequenceConstruct", g.weights(3)): LIST}
    items, sums = g.loop(g.extent(x, 0), np.array(True), carried, body)
    return [
        *(g("ConcatFromSequence", items, axis=axis, new_axis=new) for axis in (0, -1) for new in (0, 1)),
        g("ConcatFromSequence", g("SequenceErase", sums), axis=0, new_axis=1),
        g("SequenceAt", items, -1),
        g("SequenceLength", sums),
    ]


@case(rows(4, 1, 3))
def list_of_different_shapes(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)

    def body(step: str, going: str, items: str) -> Sequence[str]:
        first = g("Slice", x, [0], g.listed(g("Add", step, 1)))
        return [going, g("SequenceInsert", items, g("Transpose", first))]

    [items] = g.loop(g.extent(x, 0), np.array(True), {g("SequenceEmpty"): LIST}, body)
    return [g("ConcatFromSequence", items, axis=1), g("SequenceAt", items, 0)]


@case()
def list_that_data_fills(g: Nested) -> Sequence[str]:
    """Some rows are kept, and data ends a loop of a fixed limit."""
    x = g.input(6, 2)

    def body(step: str, _: str, items: str) -> Sequence[str]:
        row = g("Gather", x, step)
        kept = g.branch(g("Less", g.total(row), 0.0), lambda: [g("SequenceInsert", items, row)], lambda: [items])
        return [g("Less", g.total(row), 0.8), *kept]

    [items] = g.loop(6, np.array(True), {g("SequenceConstruct", g.weights(2)): LIST}, body)
    return [g("ConcatFromSequence", items, axis=0, new_axis=1)]


@case(rows(2, 5))
def list_split_from_open_axis(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)
    lists = g("SplitToSequence", x), g("SplitToSequence", g("Transpose", x), axis=1, keepdims=0)
    return [y for items in lists for y in (g("SequenceAt", items, 1), g("ConcatFromSequence", items, axis=-1))]


@case(each([1, 2, 3, 5], [2, 2, 4, 6], [1, 2, 5, 5]))
def conv_transpose_to_a_stated_shape(g: Nested) -> Sequence[str]:
    x, common = g.input("n", 2, "h", "w"), {"strides": [2, 2], "output_shape": [6, 10]}
    return [
        g("ConvTranspose", x, g.weights(2, 3, size, size), g.weights(3), auto_pad=padding, **common)
        for size, padding in ((3, "SAME_UPPER"), (3, "NOTSET"), (4, "SAME_LOWER"))
    ]


@case(each([1, 2, 300], [1, 2, 1200], [1, 2, 899], [1, 2, 310]))
def resize_by_odd_scales(g: Nested) -> Sequence[str]:
    x = g.input(1, 2, "n")
    return [g("Resize", x, "", [1, 1, scale], mode=mode) for scale in (1 / 300, 0.7) for mode in ("linear", "nearest")]


@case(each([1, 2, 5, 3], [1, 2, 10, 3], [1, 2, 4, 20]))
def resize_that_may_keep_the_shape(g: Nested) -> Sequence[str]:
    x = g.input(1, 2, "h", "w")
    return [g("Resize", x, "", [1, 1, 1.1, 1.25], mode=mode) for mode in ("nearest", "linear", "cubic")]


@case([[[1, 2, *size], [], []] for size in ((12, 16), (7, 9), (25, 5), (8, 8))])
def resize_by_scales_from_data(g: Nested) -> Sequence[str]:
    x = g.input(1, 2, "h", "w")
    scale = from_data(g, [0.4, 1.05, 2.3], x, 2)
    spatial = g.listed(1.0, 1.0, scale, scale)
    whole = from_data(g, np.array([[1, 1, 2, 1], [1, 1, 0.5, 3], [1, 1, 1, 1]]), x, 2)
    return [
        g("Resize", x, "", spatial),
        g("Resize", x, "", spatial, mode="linear", coordinate_transformation_mode="pytorch_half_pixel"),
        g("Resize", x, "", spatial, mode="linear", antialias=1),
        g("Resize", x, "", spatial, mode="cubic"),
        g("Resize", x, "", whole, mode="linear"),
    ]


@case([[[1, 2, height, 5], []] for height in (6, 7, 8)], opset=10)
def upsample_by_scales_from_data(g: Nested) -> Sequence[str]:
    x = g.input(1, 2, "h", 5)
    scale = from_data(g, [0.6, 2.0, 1.7], x, 2)
    return [g("Resize", x, g.listed(1.0, 1.0, scale, scale), mode=mode) for mode in ("nearest", "linear")]


@case(each([1, 2, 12, 20], [1, 2, 5, 3], [1, 2, 8, 9], [1, 2, 16, 3]))
def resize_keeping_an_open_aspect(g: Nested) -> Sequence[str]:
    x = g.input(1, 2, "h", "w")
    return [
        g("Resize", x, "", "", [8, 9], axes=[2, 3], keep_aspect_ratio_policy=policy, mode=mode)
        for policy in ("not_larger", "not_smaller")
        for mode in ("nearest", "linear")
    ]


@case(each([1, 3, 9, 8], [1, 3, 5, 11]))
def resize_integers(g: Nested) -> Sequence[str]:
    """One channel is of one colour, which the dropped fractions show in."""
    x = g("Add", g("Floor", g("Mul", g.input(1, 3, "h", "w"), np.array([128.0, 0, 64]).reshape(3, 1, 1))), 101.0)
    results = []
    for element in (TensorProto.UINT8, TensorProto.INT8, TensorProto.INT32):
        y = g("Cast", g("Cast", x, to=TensorProto.INT32), to=element)
        results += [
            g("Resize", y, "", "", [1, 3, 13, 7], mode="linear"),
            g("Resize", g("Transpose", y, perm=[0, 2, 3, 1]), "", [1, 1.7, 2, 1], mode="linear"),
            g("Resize", g("Squeeze", y, [0]), "", "", [3, 7, 13], mode="linear"),
        ]
    pixels = g("Cast", g("Abs", x), to=TensorProto.UINT8)
    return [*results, g("Resize", pixels, "", "", [1, 3, 4, 5], mode="linear", antialias=1)]


@case([[[1, 60]]])
def phase_of_a_negative_mean(g: Nested) -> Sequence[str]:
    """The side that an exported `atan2` takes in the first bin, as in a vocoder's source."""
    signal = g("Sub", g("Mul", g.input(1, "n"), 0.01), 1.0)
    spectra = g("STFT", signal, 5, np.hanning(21)[:-1], 20)
    return [g("Greater", g("Gather", g("Gather", spectra, 0, axis=2), 1, axis=2), 0.0)]
