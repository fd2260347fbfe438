"""ONNX models with subgraphs, functions and sequences, and with shapes that depend on data or are empty."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .case import Case, Shapes
from .onnx_builder import Onnx, Operand

FLOAT, INT, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
Body = Callable[..., Sequence[str]]
Builder = Callable[["Nested"], Sequence[str]]

ONE = np.array([1])
BUILDERS: list[tuple[Builder, Sequence[Shapes], int]] = []
SEVERAL: Sequence[Shapes] = [()] * 6
"""Each run has other values, so that data takes each way."""


class Nested(Onnx):
    """Adds subgraphs and functions. Names are unique across all of a model's graphs."""

    def __init__(self, opset: int) -> None:
        super().__init__(opset)
        self.count = 0
        self.functions: list[onnx.FunctionProto] = []

    def fresh(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def operand(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        return self("Constant", value=numpy_helper.from_array(array))

    def many(self, operator: str, count: int, *operands: Operand, **attributes: Any) -> list[str]:
        names, results = [self.operand(operand) for operand in operands], [self.fresh() for _ in range(count)]
        self.graph.node.append(helper.make_node(operator, names, results, self.fresh(), **attributes))
        return results

    def subgraph(self, body: Body, *inputs: onnx.TypeProto) -> onnx.GraphProto:
        outer, ports = self.graph, [helper.make_value_info(self.fresh(), ty) for ty in inputs]
        inner = self.graph = helper.make_graph([], self.fresh(), ports, [])
        results = [self("Identity", result) for result in body(*[port.name for port in ports])]
        inner.output.extend(onnx.ValueInfoProto(name=result) for result in results)
        self.graph = outer
        return inner

    def branch(self, condition: str, yes: Body, no: Body) -> list[str]:
        first = self.subgraph(yes)
        return self.many("If", len(first.output), condition, then_branch=first, else_branch=self.subgraph(no))

    def loop(self, limit: Operand, condition: Operand, carried: dict[str, onnx.TypeProto], body: Body) -> list[str]:
        graph = self.subgraph(body, tensor(INT, ()), tensor(BOOL, ()), *carried.values())
        return self.many("Loop", len(graph.output) - 1, limit, condition, *carried, body=graph)

    def function(self, name: str, count: int, body: Body, **attributes: Any) -> None:
        graph = self.subgraph(body, *[tensor()] * count)
        inputs, outputs = [port.name for port in graph.input], [port.name for port in graph.output]
        defaults = [helper.make_attribute(key, value) for key, value in attributes.items()]
        self.functions.append(
            helper.make_function("own", name, inputs, outputs, graph.node, self.opsets(), attribute_protos=defaults)
        )

    def refer(self, name: str, reference: str, kind: onnx.AttributeProto.AttributeType) -> None:
        """Gives the last node an attribute that the function's caller sets."""
        self.graph.node[-1].attribute.add(name=name, ref_attr_name=reference, type=kind)

    def opsets(self) -> list[onnx.OperatorSetIdProto]:
        return [helper.make_opsetid("", self.opset), helper.make_opsetid("own", 1)]

    def number(self) -> str:
        """An input that is 0, 1 or 2."""
        return self.input(dtype=np.int64)

    def total(self, x: str) -> str:
        return self("ReduceSum", x, keepdims=0)

    def listed(self, *items: Operand) -> str:
        return self("Concat", *[self("Reshape", item, [1]) for item in items], axis=0)

    def extent(self, x: str, axis: int) -> str:
        return self("Gather", self("Shape", x), axis)


def tensor(element: int = FLOAT, shape: Sequence[int] | None = None) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(element, shape)


def case(runs: Sequence[Shapes] = SEVERAL, opset: int = 21) -> Callable[[Builder], None]:
    return lambda builder: BUILDERS.append((builder, runs, opset))


def built(builder: Builder, runs: Sequence[Shapes], opset: int) -> Case:
    g = Nested(opset)
    outputs = builder(g)
    types = {value.name: value for value in g.graph.value_info}
    g.graph.output.extend(types.get(output, onnx.ValueInfoProto(name=output)) for output in outputs)
    model = helper.make_model(g.graph, opset_imports=g.opsets(), ir_version=10, functions=g.functions)
    return Case(f"onnx/{builder.__name__}", model.SerializeToString(), runs)


def cases() -> Iterator[Case]:
    return (built(*each) for each in BUILDERS)


def rows(*counts: int) -> Sequence[Shapes]:
    """Runs of one input with three columns."""
    return [[[count, 3]] for count in counts]


@case()
def if_on_data(g: Nested) -> Sequence[str]:
    x = g.input(2, 3)
    y = g("Tanh", x)
    results = g.branch(g("Less", g.total(x), 0.0), lambda: [g("Exp", y), y], lambda: [g("Mul", x, y), y])
    return [g("Add", *results), y]


@case(rows(1, 2, 3, 4, 5, 0))
def if_with_two_shapes(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)

    def doubled() -> Sequence[str]:
        y = g("Concat", x, x, axis=0)
        return [y, g("Neg", y)]

    def turned() -> Sequence[str]:
        y = g("Transpose", x)
        return [y, g("Abs", y)]

    a, b = g.branch(g("Less", g.total(x), 0.0), doubled, turned)
    return [g("Mul", a, b), g("Shape", a)]


@case(rows(1, 2, 5))
def if_on_shape(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)
    pair = g("Equal", g.extent(x, 0), 2)
    return g.branch(pair, lambda: [g("MatMul", g.weights(4, 2), x)], lambda: [g("Relu", x)])


@case(rows(1))
def if_with_two_ranks(g: Nested) -> Sequence[str]:
    """As PyTorch exports `squeeze(0)`. What follows is valid only after the second branch."""
    x = g.input("n", 3)
    several = g("Less", 1, g.extent(x, 0))
    [y] = g.branch(several, lambda: [x], lambda: [g("Squeeze", x, [0])])
    return [g("Transpose", g("Unsqueeze", y, [0]), perm=[1, 0])]


@case()
def if_with_invalid_branch(g: Nested) -> Sequence[str]:
    x, n = g.input(2, 3), g.number()
    return g.branch(g("Less", n, 5), lambda: [g("Neg", x)], lambda: [g("Reshape", x, g("Add", g("Shape", x), 1))])


@case()
def loop_counted_by_data(g: Nested) -> Sequence[str]:
    x, weights = g.input(2, 5), g.weights(5, 5)

    def body(step: str, going: str, state: str, same: str) -> Sequence[str]:
        state = g("Tanh", g("Add", g("MatMul", state, weights), g("Cast", step, to=FLOAT)))
        return [going, state, same, g("Mul", state, same), step]

    return g.loop(g("Mul", g("Add", g.number(), 1), 2), "", {x: tensor(), g("Neg", x): tensor()}, body)


@case()
def many_sizes_from_data(g: Nested) -> Sequence[str]:
    """More than one kernel works them out, and each trip sets a dimension that the first and the last of those read."""
    x, n = g.input(20, 3), g.number()

    def body(step: str, going: str, total: str) -> Sequence[str]:
        first = g("Slice", x, [0], g.listed(g("Add", step, 1)))
        for count in range(18):
            more = g("Slice", x, [count], g.listed(g("Add", n, count + 1)))
            total = g("Add", g("Mul", total, 0.5), g.total(g("Concat", first, more, axis=0)))
        return [going, total]

    return g.loop(3, "", {g.total(x): tensor()}, body)


@case()
def loop_that_may_not_run(g: Nested) -> Sequence[str]:
    x = g.input(3)
    swapped = {x: tensor(), g("Exp", x): tensor()}
    return g.loop(g.number(), g("Less", g.total(x), 0.5), swapped, lambda _, going, a, b: [going, b, a])


@case()
def loop_until_small(g: Nested) -> Sequence[str]:
    def body(_: str, __: str, x: str) -> Sequence[str]:
        half = g("Mul", x, 0.5)
        return [g("Less", 0.02, g.total(g("Abs", half))), half, g("Sin", x)]

    return g.loop("", np.array(True), {g.input(4): tensor()}, body)


@case([[[n, 3], []] for n in (2, 0, 5, 1, 4)])
def loop_that_outgrows_its_stacks(g: Nested) -> Sequence[str]:
    x, last = g.input("n", 3), g("Mul", g.number(), 20)

    def body(step: str, _: str, y: str) -> Sequence[str]:
        return [g("Less", step, last), g("Cos", g("Add", y, x)), y, g("Slice", y, [0], g.listed(last), [1]), step]

    return g.loop("", np.array(True), {x: tensor()}, body)


@case(rows(0, 1, 4))
def loop_with_growing_cache(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)

    def body(step: str, _: str, keys: str, values: str, query: str) -> Sequence[str]:
        keys, values = g("Concat", keys, query, axis=0), g("Concat", values, g("Cos", query), axis=0)
        scores = g("Softmax", g("MatMul", query, g("Transpose", keys)))
        return [g("Less", step, 3), keys, values, g("MatMul", scores, values), g.total(scores)]

    return g.loop(9, np.array(True), {x: tensor(), g("Neg", x): tensor(), g.operand(g.weights(1, 3)): tensor()}, body)


@case()
def loop_that_shrinks(g: Nested) -> Sequence[str]:
    def body(_: str, __: str, x: str) -> Sequence[str]:
        rest = g("Add", g("Slice", x, [1], [99]), g("Slice", x, [0], [-1]))
        return [g("Less", 2, g.extent(rest, 0)), rest]

    return g.loop(g("Mul", g.number(), 4), np.array(True), {g.input(7): tensor()}, body)


@case()
def loop_over_slices(g: Nested) -> Sequence[str]:
    x = g.input(5, 2)

    def body(step: str, going: str) -> Sequence[str]:
        return [going, g("Slice", x, g.listed(step), g.listed(g("Add", step, 2))), g("Gather", x, step)]

    return g.loop(g("Add", g.number(), 1), "", {}, body)


@case()
def loops_and_branches_nested(g: Nested) -> Sequence[str]:
    x = g.input(3)

    def inner(step: str, going: str, y: str) -> Sequence[str]:
        odd = g("Equal", g("Mod", step, 2), 1)
        return [going, *g.branch(odd, lambda: [g("Concat", y, x, axis=0)], lambda: [g("Sin", y)])]

    def outer(step: str, going: str, y: str) -> Sequence[str]:
        [y] = g.loop(g("Add", step, 1), "", {y: tensor()}, inner)
        return [going, y, g.total(y)]

    return g.loop(g("Add", g.number(), 2), "", {x: tensor()}, outer)


@case([[[2], [length, 2], [2, length]] for length in (1, 4)])
def scan_both_ways(g: Nested) -> Sequence[str]:
    def body(state: str, a: str, b: str) -> Sequence[str]:
        state = g("Tanh", g("Add", state, g("Mul", a, b)))
        return [state, state, g("Sub", a, state)]

    return g.many(
        "Scan",
        3,
        g.input(2),
        g.input("n", 2),
        g.input(2, "n"),
        body=g.subgraph(body, *[tensor(FLOAT, [2])] * 3),
        num_scan_inputs=2,
        scan_input_axes=[0, -1],
        scan_input_directions=[0, 1],
        scan_output_axes=[1, 0],
        scan_output_directions=[0, 1],
    )


@case([()], opset=8)
def scan_in_batches(g: Nested) -> Sequence[str]:
    body = g.subgraph(lambda total, x: [g("Add", total, x), g("Mul", total, x)], *[tensor(FLOAT, [2])] * 2)
    return g.many("Scan", 2, "", g.input(3, 2), g.input(3, 4, 2), body=body, num_scan_inputs=1, directions=[1])


@case([()])
def local_functions(g: Nested) -> Sequence[str]:
    def leaky(x: str, ceiling: str) -> Sequence[str]:
        y = g("LeakyRelu", x)
        g.refer("alpha", "slope", onnx.AttributeProto.FLOAT)
        return [g("Clip", y, "", ceiling)]

    def twice(x: str) -> Sequence[str]:
        y = g("Leaky", x, domain="own")
        g.refer("slope", "first", onnx.AttributeProto.FLOAT)
        return [y, g("Leaky", y, 0.25, domain="own")]

    g.function("Leaky", 2, leaky, slope=0.5)
    g.function("Twice", 1, twice, first=0.3)
    x = g.input(2, 9)
    return [*g.many("Twice", 2, x, domain="own", first=0.1), *g.many("Twice", 2, x, domain="own")]


@case()
def sequence_edits(g: Nested) -> Sequence[str]:
    x = g.input(5, 3)
    pieces = g("SplitToSequence", x, 2)
    edited = g("SequenceErase", g("SequenceInsert", pieces, g("Exp", x), -1), 0)
    columns = g("SplitToSequence", x, axis=1, keepdims=0)
    pair = g("SequenceInsert", g("SequenceInsert", g("SequenceEmpty"), x), g("Neg", x))
    return [
        g("ConcatFromSequence", edited, axis=0),
        g("SequenceAt", edited, -1),
        g("SequenceLength", edited),
        g("SequenceAt", columns, g.number()),
        g("ConcatFromSequence", pair, axis=-1, new_axis=1),
        g("SequenceAt", g("SplitToSequence", x, [1, 4]), 1),
    ]


@case(rows(1, 4))
def sequence_map(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)
    body = g.subgraph(lambda item, same: [g("Mul", item, same)], tensor(), tensor())
    body.output[0].type.CopyFrom(tensor())
    mapped = g("SequenceMap", g("SequenceConstruct", x, g("Cos", x)), g("Abs", x), body=body)
    return [g("ConcatFromSequence", mapped, axis=1)]


@case([()])
def sequence_grown_by_loop(g: Nested) -> Sequence[str]:
    x = g.input(4)

    def body(step: str, going: str, items: str) -> Sequence[str]:
        item = g("Slice", x, [0], g.listed(g("Add", step, 1)))
        return [going, g("SequenceInsert", items, item), g.total(item)]

    items, totals = g.loop(3, np.array(True), {g("SequenceEmpty"): helper.make_sequence_type_proto(tensor())}, body)
    return [g("ConcatFromSequence", items, axis=0), totals]


@case([()])
def optionals(g: Nested) -> Sequence[str]:
    x = g.input(3)
    full, empty = g("Optional", x), g("Optional", type=tensor(FLOAT, [3]))

    def content(optional: str) -> str:
        filled = g("OptionalHasElement", optional)
        return g.branch(filled, lambda: [g("OptionalGetElement", optional)], lambda: [g("Neg", x)])[0]

    return [content(full), content(empty)]


@case()
def reshape_by_data(g: Nested) -> Sequence[str]:
    x, n = g.input(4, 3, 2), g.number()
    whole = g("Gather", np.array([[0, -1], [-1, 8], [2, 12]]), n)
    return [g("Exp", g("Reshape", x, whole)), g("Reshape", x, g.listed(g("Add", n, 1), -1, 2))]


@case()
def sizes_from_data(g: Nested) -> Sequence[str]:
    x, n, m = g.input(4, 3), g.number(), g.number()
    sizes = g.listed(n, m)
    return [
        g("Slice", x, g("Neg", sizes), g.listed(2**63 - 1, g("Add", n, 1))),
        g("Slice", x, g.listed(g("Neg", n)), [-(2**63)], [0], [-1]),
        g("Tile", x, sizes),
        g("Pad", x, g.listed(n, -1, m, n)),
        g("Expand", x, g.listed(n, 1, g("Add", g("Mul", g("Min", m, 1), 2), 1))),
        g("ConstantOfShape", sizes, value=numpy_helper.from_array(np.array([7], np.int32))),
        g("Range", g("Neg", n), g("Mul", m, 3), 2),
        *g.many("Split", 2, x, g.listed(n, g("Sub", 4, n))),
    ]


@case(rows(0, 1, 6))
def empty_rows(g: Nested) -> Sequence[str]:
    x = g.input("n", 3)
    product = g("MatMul", x, g.weights(3, 5))
    return [
        g("Softmax", g("Add", product, g.weights(5))),
        g("MatMul", g("Transpose", x), product),
        g("ReduceSum", x, [0]),
        g("ReduceMean", x, [0]),
        g("Concat", x, g.weights(1, 3), axis=0),
        g("Slice", x, [-1], [2**31]),
        g("Reshape", x, [-1]),
    ]


@case([[[1, 1], [1, 1], [1, 0]], [[2, 3], [2, 7], [2, 4]], [[1, 2], [1, 1], [1, 5]]])
def shape_arithmetic(g: Nested) -> Sequence[str]:
    """A decoder's positions and mask, as exporters write them."""
    x, mask, past = g.input("b", "n"), g.input("b", "all"), g.input("b", "past")
    count = g("Add", g.extent(x, 1), g.extent(past, 1))
    positions = g("Slice", g.weights(1, 16), g.listed(g.extent(past, 1)), g.listed(count), [1])
    asked = g.listed(g.extent(x, 0), -1, count)
    shape = g("Where", g("Equal", asked, -1), g("ConstantOfShape", [3], value=numpy_helper.from_array(ONE)), asked)
    half = g("Cast", g("Ceil", g("Div", g("Cast", count, to=FLOAT), 2.0)), to=INT)
    even = g("Where", g("Equal", g("Mod", count, 2), 0), count, g("Add", count, 1))
    return [
        g("Add", g("Concat", past, g("Add", x, positions), axis=1), mask),
        g("Expand", g("Range", 0, count, 1), shape),
        g("Tile", x, g("ScatterND", np.array([1, 1]), np.array([[1]]), g.listed(g("Min", half, 3)))),
        g("Range", 0, even, 1),
    ]


@case([[[batch, length, 4]] * 2 for batch, length in ((1, 1), (2, 6), (1, 0))])
def position_table(g: Nested) -> Sequence[str]:
    """Only the join shows that the first sum does not broadcast."""
    x, y = g.input("b", "n", 4), g.input("b", "m", 4)
    placed = g("Add", g("Add", x, y), g("Slice", g.weights(6, 4), [0], g.listed(g.extent(x, 1))))
    return [placed, g("Concat", x, y, axis=2)]


@case([()])
def sparse_initializer(g: Nested) -> Sequence[str]:
    for name, indices in (("flat", [1, 4]), ("places", [[0, 2], [1, 0]])):
        values = numpy_helper.from_array(g.weights(2), name)
        sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
        g.graph.sparse_initializer.append(sparse)
    return [g("Sum", g.input(2, 3), "flat", "places")]
