"""Moves the latest lines into the body of a branch, a loop or a function. Bodies nest when it does so again."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from reference.tflite_builder import Value as Tensor
from reference.tflite_builder import options

from .graph import Graph, Value, all_nodes, need, operator


@dataclass
class Body:
    nodes: list[Any]
    results: list[Value]
    """What the lines gave. Those of the branch's other arm are negated, where they are floats."""
    carried: tuple[Value, Value] | None
    """An operand, and the result that takes its place on the next trip, clipped so that it cannot grow."""


def read_and_made(g: Graph, nodes: list[Any]) -> tuple[list[Any], set[Any]]:
    if not g.is_onnx:
        return [Tensor(at) for node in nodes for at in node.inputs], {at for node in nodes for at in node.outputs}
    inner = [at.name for node in all_nodes(nodes) for attribute in node.attribute for at in attribute.g.input]
    made = {at for node in all_nodes(nodes) for at in node.output}
    return [at for node in all_nodes(nodes) for at in node.input], made | set(inner)


def free(g: Graph, nodes: list[Any]) -> list[Any]:
    """What the nodes read from outside. A TFLite body has its own constants."""
    read, made = read_and_made(g, nodes)
    outer = [at for at in dict.fromkeys(read) if at not in made and at not in ("", -1)]
    return outer if g.is_onnx else [at for at in outer if not g.tflite.graph.tensors[at].buffer]


@operator(6, empty=True, coded=True)
def enclose(g: Graph) -> list[Value]:
    # The last start is this line's own, and those of the lines that it takes in become one.
    lines = g.pick("lines", range(1, min(len(g.starts), 5))) + 1
    first = g.starts[-lines]
    nodes = [copy.deepcopy(node) for node in g.nodes[first:] if not g.is_onnx or node.op_type]
    read, made = read_and_made(g, nodes)
    inside = {name: x for name, x in g.values.items() if x.at in made}
    need(inside and (g.is_onnx or all(0 not in x.shape for x in g.values.values()) and free(g, nodes)))
    kind = g.pick("kind", ["branch", "loop", "function"][: 2 + g.is_onnx], [2, 3, 1][: 2 + g.is_onnx])
    # ONNX Runtime takes no 4-bit operand for a function that calls another.
    has_nibbles = any(each.data_type in (TensorProto.INT4, TensorProto.UINT4) for each in g.onnx.graph.initializer)
    need(not (kind == "function" and has_nibbles and g.shell.functions))
    body = Body(nodes, list(inside.values()), None)
    if kind == "loop":
        operands = {name: x for name, x in g.values.items() if x.is_float and x.at in read and name not in inside}
        pairs = [
            (a, b)
            for a, x in operands.items()
            for b, y in inside.items()
            if x.at in free(g, nodes) and y.is_float and tuple(x.shape) == tuple(y.shape) and y.exact >= x.exact
        ]
        if pair := g.pick("carried", [None, *pairs], [1] + [4] * len(pairs)):
            body.carried = operands[pair[0]], inside[pair[1]]
    # The builder names an ONNX node by its place, so the places stay.
    for node in g.nodes[first:] if g.is_onnx else ():
        node.Clear()
    if not g.is_onnx:
        del g.nodes[first:]
    ats = WRITERS[g.is_onnx, kind](g, body)
    del g.starts[len(g.starts) - lines + 1 :]
    for name in inside:
        del g.values[name]
    return [g.stated(replace(x, at=at)) for x, at in zip(body.results, ats, strict=True)]


def trips(g: Graph, dtype: str) -> Any:
    count = np.array(g.pick("trips", [1, 2, 3]), dtype)
    return g.hidden(count) if g.flag("counted_by_data") else g.builder.operand(count)


def onnx_body(g: Graph, nodes: list[NodeProto], inputs: list[ValueInfoProto], outputs: list[str]) -> GraphProto:
    return helper.make_graph(nodes, g.made.label, inputs, [ValueInfoProto(name=name) for name in outputs])


def onnx_branch(g: Graph, body: Body) -> list[str]:
    negated = [helper.make_node("Neg" if x.is_float else "Identity", [x.at], [f"{x.at}_else"]) for x in body.results]
    then = onnx_body(g, body.nodes, [], [x.at for x in body.results])
    otherwise = onnx_body(g, body.nodes + negated, [], [node.output[0] for node in negated])
    condition = g.onnx("Less", g.input([], "float32").at, 0.0)
    return g.onnx.many("If", len(body.results), condition, then_branch=then, else_branch=otherwise)


def onnx_loop(g: Graph, body: Body) -> list[str]:
    """Each result is stacked, and its last row taken."""
    o, info = g.onnx, helper.make_tensor_value_info
    trip, going, on, before, after = (f"{g.made.label}_{part}" for part in ("trip", "going", "on", "before", "after"))
    inputs, outputs, starts = [info(trip, TensorProto.INT64, []), info(going, TensorProto.BOOL, [])], [on], []
    nodes = [*body.nodes, helper.make_node("Identity", [going], [on])]
    if body.carried:
        x, y = body.carried
        for node in all_nodes(nodes):
            node.input[:] = [before if at == x.at else at for at in node.input]
        nodes.append(helper.make_node("Clip", [y.at, o.operand(-1.0), o.operand(1.0)], [after]))
        inputs, outputs, starts = [*inputs, info(before, TensorProto.FLOAT, None)], [on, after], [x.at]
    outputs += [x.at for x in body.results]
    graph = onnx_body(g, nodes, inputs, outputs)
    stacks = o.many("Loop", len(outputs) - 1, trips(g, "int64"), np.array(True), *starts, body=graph)
    return [o("Gather", stack, -1) for stack in stacks[len(starts) :]]


def onnx_function(g: Graph, body: Body) -> list[str]:
    name, operands, results = g.made.label, free(g, body.nodes), [x.at for x in body.results]
    opsets = [helper.make_opsetid("", g.onnx.opset), helper.make_opsetid("own", 1)]
    g.shell.functions.append(helper.make_function("own", name, operands, results, body.nodes, opsets))
    return g.onnx.many(name, len(results), *operands, domain="own")


def tflite_body(g: Graph, outer: Any, nodes: list[Any], inputs: list[Tensor]) -> None:
    """Starts the current subgraph. It has all the outer one's tensors, so that their numbers hold."""
    graph = g.tflite.graph
    graph.tensors, graph.operators, graph.inputs = copy.deepcopy(outer.tensors), list(nodes), inputs


def tflite_branch(g: Graph, body: Body) -> list[Tensor]:
    t, outer, operands, arms = g.tflite, g.tflite.graph, free(g, body.nodes), []
    for negates in False, True:
        with t.nested() as arm:
            tflite_body(g, outer, body.nodes, operands)
            t.graph.outputs = [t("NEG", x.at) if negates and x.is_float else x.at for x in body.results]
        arms.append(arm)
    condition = t("LESS", g.input([], "float32").at, 0.0, dtype=bool)
    using = options("If", thenSubgraphIndex=arms[0], elseSubgraphIndex=arms[1])
    return t.many("IF", len(body.results), condition, *operands, using=using, dtype=[x.dtype for x in body.results])


def tflite_loop(g: Graph, body: Body) -> list[Tensor]:
    """It carries the trips that are left, the operands, and the latest results."""
    t, outer, operands = g.tflite, g.tflite.graph, free(g, body.nodes)
    starts = [trips(g, "int32"), *operands, *(g.constant(np.zeros(x.shape, x.dtype), x.grid) for x in body.results)]
    formal = [Tensor(len(outer.tensors) + place) for place in range(len(starts))]
    for start in starts:
        outer.tensors.append(copy.deepcopy(outer.tensors[start]))
        outer.tensors[-1].buffer, outer.tensors[-1].name = 0, f"t{len(outer.tensors) - 1}"
    inputs = [formal[0], *operands, *formal[1 + len(operands) :]]
    with t.nested() as condition:
        tflite_body(g, outer, [], inputs)
        t.graph.outputs = [t("GREATER", inputs[0], 0, dtype=bool)]
    with t.nested() as step:
        tflite_body(g, outer, body.nodes, inputs)
        kept = [
            t("RELU_N1_TO_1", body.carried[1].at) if body.carried and at == body.carried[0].at else at
            for at in operands
        ]
        t.graph.outputs = [t("SUB", inputs[0], 1, dtype="int32"), *kept, *(x.at for x in body.results)]
    t.many("WHILE", 0, *starts, using=options("While", condSubgraphIndex=condition, bodySubgraphIndex=step))
    g.nodes[-1].outputs = formal
    return formal[1 + len(operands) :]


WRITERS: dict[tuple[bool, str], Callable[[Graph, Body], list[Any]]] = {
    (True, "branch"): onnx_branch,
    (True, "loop"): onnx_loop,
    (True, "function"): onnx_function,
    (False, "branch"): tflite_branch,
    (False, "loop"): tflite_loop,
}
