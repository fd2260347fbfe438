"""Operators whose order of work, indices or shapes depend on data or on earlier runs."""

from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto

from reference.tflite_builder import Tflite, options
from reference.tflite_control import handle, read

from .arithmetic import is_real
from .graph import Graph, Value, mixed, need, operator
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


@operator(2, empty=True, coded=True)
def slice_by_data(g: Graph) -> Value:
    """Its result's extents depend on data, and so do those of all that follows."""
    x = g.operand(lambda x: has_axes(x) and 0 not in x.shape)
    axis = g.axis(x)
    shape = with_extent(x.shape, axis, x.shape[axis] - g.pick("spare", range(min(x.shape[axis] + 1, 4))))
    return g.emit(
        x,
        shape,
        lambda o: o("Slice", x.at, [0], g.hidden(np.array([shape[axis]], np.int64)), [axis]),
        lambda t: t("SLICE", x.at, [0] * len(shape), g.hidden(np.array(shape, np.int32)), dtype=x.dtype),
    )


@operator(empty=True)
def compress(g: Graph) -> Value:
    x = g.operand(lambda x: has_axes(x) and 0 not in x.shape)
    axis = g.axis(x)
    marks = (g.numbers.random(x.shape[axis]) < 0.7).astype(np.int32)

    def tflite(t: Tflite) -> object:
        places = t("WHERE", t("GREATER", g.hidden(marks), 0, dtype=bool), dtype="int64")
        places = t("RESHAPE", places, [-1], dtype="int64")
        return t("GATHER", x.at, places, using=options("Gather", axis=axis), dtype=x.dtype)

    need(g.is_onnx or marks.any())
    return g.emit(
        x,
        with_extent(x.shape, axis, int(marks.sum())),
        lambda o: o("Compress", x.at, o("Greater", g.hidden(marks), np.array(0, np.int32)), axis=axis),
        tflite,
    )


@operator()
def scatter_sums(g: Graph) -> Value:
    """Several updates may meet, at indices that come from data."""
    x = g.operand(is_real)
    axis = g.axis(x)
    shape = with_extent(x.shape, axis, g.extent("count", 5))
    y = g.partner("y", x, lambda y: tuple(y.shape) == shape, lambda: shape)
    indices = g.numbers.integers(0, x.shape[axis], shape)
    return g.emit(
        x.rounded(x.magnitude + y.magnitude * shape[axis]),
        x.shape,
        lambda o: o("ScatterElements", x.at, g.hidden(indices), y.at, axis=axis, reduction="add"),
    )


@operator()
def delay(g: Graph) -> Value:
    """Gives what `x` was in the run before, from a variable."""
    # A custom operator brings LiteRT's delegate, which reads a variable after it is assigned.
    need(not (g.base and g.base.settings) and not any(code.customCode for code in g.tflite.model.operatorCodes or ()))
    x = g.operand(lambda x: is_real(x) and not any(port.open_axes for port in g.inputs))

    def tflite(t: Tflite) -> object:
        with t.nested() as start:
            t.many("ASSIGN_VARIABLE", 0, handle(t, g.made.label), g.weights(*x.shape))
        t.many("CALL_ONCE", 0, using=options("CallOnce", initSubgraphIndex=start))
        before = read(t, handle(t, g.made.label), *x.shape)
        t.many("ASSIGN_VARIABLE", 0, handle(t, g.made.label), x.at)
        return before

    before = g.emit(replace(x, magnitude=max(x.magnitude, 1)), x.shape, None, tflite)
    g.starts.clear()
    g.has_state = True
    return before
