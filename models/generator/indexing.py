"""Operators whose order of work, or whose indices, depend on data."""

from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import GraphProto, TensorProto, helper

from reference.onnx_builder import Onnx
from reference.tflite_builder import Tflite, options

from .arithmetic import is_real
from .graph import Graph, Value, mixed, operator
from .movement import has_axes, with_extent


@operator()
def cumulative_sum(g: Graph) -> Value:
    x = g.operand(is_real)
    axis, exclusive, reverse = g.axis(x), g.flag("exclusive"), g.flag("reverse")
    return g.emit(
        x.rounded(x.magnitude * x.shape[axis]),
        x.shape,
        lambda o: o("CumSum", x.at, axis, exclusive=int(exclusive), reverse=int(reverse)),
        lambda t: t("CUMSUM", x.at, axis, using=options("Cumsum", exclusive=exclusive, reverse=reverse)),
    )


@operator()
def arg_max(g: Graph) -> Value:
    x = g.operand(lambda x: is_real(x) and x.exact)
    axis = g.axis(x)
    return g.emit(
        replace(x, dtype="int32", magnitude=x.shape[axis]),
        with_extent(x.shape, axis),
        lambda o: o("Cast", o("ArgMax", x.at, axis=axis, keepdims=0), to=TensorProto.INT32),
        lambda t: t(
            "ARG_MAX", x.at, [axis], using=options("ArgMax", outputType=schema.TensorType.INT32), dtype="int32"
        ),
    )


@operator()
def top_values(g: Graph) -> Value:
    x = g.operand(is_real)
    count = g.extent("count", x.shape[-1])

    def tflite(t: Tflite) -> object:
        values, indices = t.many("TOPK_V2", 2, x.at, count)
        t.graph.tensors[indices].type = schema.TensorType.INT32
        return values

    return g.emit(x, (*x.shape[:-1], count), lambda o: o.many("TopK", 2, x.at, [count])[0], tflite)


@operator()
def gather_elements(g: Graph) -> Value:
    x = g.operand(has_axes)
    axis = g.axis(x)
    shape = with_extent(x.shape, axis, g.extent("count", 17))
    indices = g.numbers.integers(-x.shape[axis], x.shape[axis], shape)
    return g.emit(x, shape, lambda o: o("GatherElements", x.at, indices, axis=axis))


@operator()
def scatter_rows(g: Graph) -> Value:
    """Into a value that others may still read."""
    x = g.operand(is_real)
    rows = g.numbers.permutation(x.shape[0])[: g.extent("count", x.shape[0]), None].astype(np.int64)
    shape = (len(rows), *x.shape[1:])
    y = g.partner("y", x, lambda y: tuple(y.shape) == shape, lambda: shape)
    return g.emit(mixed(x, y), x.shape, lambda o: o("ScatterND", x.at, rows, y.at))


@operator()
def loop(g: Graph) -> Value:
    """Carries `x` through a body that also reads it from outside."""
    x = g.operand(is_real)
    trips, name = g.pick("trips", [0, 1, 2, 3]), g.made.label
    trip, going, carried, rolled, result = (f"{name}_{part}" for part in ("trip", "going", "in", "rolled", "out"))
    axis = g.axis(x)

    def onnx(o: Onnx) -> str:
        order = o.operand(np.roll(np.arange(x.shape[axis]), 1))
        nodes = [helper.make_node("Gather", [carried, order], [rolled], axis=axis)]
        nodes += [
            helper.make_node("Sub", [rolled, x.at], [result]),
            helper.make_node("Identity", [going], [f"{going}_on"]),
        ]
        info = helper.make_tensor_value_info
        inputs = [
            info(trip, TensorProto.INT64, []),
            info(going, TensorProto.BOOL, []),
            info(carried, TensorProto.FLOAT, None),
        ]
        outputs = [info(f"{going}_on", TensorProto.BOOL, []), info(result, TensorProto.FLOAT, None)]
        return o("Loop", trips, np.array(True), x.at, body=helper.make_graph(nodes, name, inputs, outputs))

    return g.emit(x.rounded(x.magnitude * (trips + 1)), x.shape, onnx)


@operator()
def branch(g: Graph) -> Value:
    """An input decides at run time whether `x` is negated or rectified."""
    x = g.operand(lambda x: x.is_float)

    def arm(operator: str) -> GraphProto:
        name = f"{g.made.label}_{operator}"
        result = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(operator, [x.at], [name])], name, [], [result])

    def onnx(o: Onnx) -> str:
        return o("If", o("Less", g.input([], "float32", None).at, 0.0), then_branch=arm("Neg"), else_branch=arm("Relu"))

    return g.emit(x, x.shape, onnx)
