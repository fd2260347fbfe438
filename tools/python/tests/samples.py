"""The small models that the tests share. Each is compiled once, since they all use one cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper

from reference.tflite_builder import RESOURCE, Tflite, options

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def typed(value: Any) -> Any:
    """The value, in a form whose comparison also covers its arrays' types and shapes."""
    if isinstance(value, dict):
        return [(key, typed(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return [typed(each) for each in value]
    return (value.dtype, value.shape, value.copy()) if isinstance(value, np.ndarray) else value


def port(name: str, shape: Sequence[int | str | None], dtype: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def graph(nodes: Any, inputs: Any, outputs: Any, **constants: Any) -> onnx.ModelProto:
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    whole = helper.make_graph(nodes, "sample", inputs, outputs, stored)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 21)], ir_version=10, producer_name="tests")


def product(weights: Any = WEIGHTS, name: str = "x") -> bytes:
    """y = x @ weights, for any batch."""
    node = helper.make_node("MatMul", [name, "w"], ["y"])
    return graph([node], [port(name, ["batch", 3])], [port("y", ["batch", 4])], w=weights).SerializeToString()


def lookup() -> bytes:
    """rows = table[ids], and `found` says where `ids` is not zero, so that data decides its shape."""
    nodes = [helper.make_node("Gather", ["table", "ids"], ["rows"]), helper.make_node("NonZero", ["ids"], ["found"])]
    inputs = [port("table", [2, 3]), port("ids", ["count"], TensorProto.INT64)]
    model = graph(nodes, inputs, [port("rows", ["count", 3]), port("found", [1, None], TensorProto.INT64)])
    helper.set_model_props(model, {"labels": "cat,dog"})
    model.doc_string, model.graph.doc_string, model.domain, model.model_version = "About", "Inner", "org.example", 300
    return model.SerializeToString()


def slow() -> bytes:
    """Takes the sine of `x` as many times as `trips` says, so a test chooses how long a call lasts."""
    step = [helper.make_node("Sin", ["before"], ["after"]), helper.make_node("Identity", ["go"], ["on"])]
    carried = [port("trip", [], TensorProto.INT64), port("go", [], TensorProto.BOOL), port("before", [1])]
    body = helper.make_graph(step, "body", carried, [port("on", [], TensorProto.BOOL), port("after", [1])])
    loop = helper.make_node("Loop", ["trips", "", "x"], ["y"], body=body)
    return graph([loop], [port("trips", [], TensorProto.INT64), port("x", [1])], [port("y", [1])]).SerializeToString()


def noise() -> bytes:
    """Draws numbers in the shape of `x`, with no seed of its own."""
    node = helper.make_node("RandomUniformLike", ["x"], ["y"])
    return graph([node], [port("x", [2, 3])], [port("y", [2, 3])]).SerializeToString()


def signature(key: str, subgraph: int, inputs: dict[str, int], outputs: dict[str, int]) -> Any:
    maps = ([schema.TensorMapT(*each) for each in ports.items()] for ports in (inputs, outputs))
    return schema.SignatureDefT(*maps, key, subgraph)


def dense(batch: int = -1) -> bytes:
    """Two inputs and two outputs, in another order than their signature's. A negative batch is free."""
    g = Tflite()
    x, bias = g.input(batch, 3), g.input(4)
    y = g("ADD", g("FULLY_CONNECTED", x, WEIGHTS.T.copy(), using=options("FullyConnected")), bias)
    flat = g("RESHAPE", y, [-1])
    g.graph.outputs = [y, flat]
    g.model.signatureDefs = [signature("serve", 0, {"x": x, "bias": bias}, {"y": y, "flat": flat})]
    return g.encode()


def counter() -> bytes:
    """Signature `add` adds its input to a variable and gives the sum. `peek` gives the variable, negated."""
    g = Tflite()

    def variable() -> Any:
        return g("VAR_HANDLE", using=options("VarHandle", container="", sharedName="sum"), dtype=RESOURCE)

    def read() -> Any:
        value = g("READ_VARIABLE", variable())
        g.graph.tensors[value].shape = [2]
        return value

    with g.nested() as start:
        g.many("ASSIGN_VARIABLE", 0, variable(), [10.0, 20.0])
    g.many("CALL_ONCE", 0, using=options("CallOnce", initSubgraphIndex=start))
    step = g.input(2)
    total = g("ADD", read(), step)
    g.many("ASSIGN_VARIABLE", 0, variable(), total)
    g.graph.outputs = [total]
    with g.nested() as peek:
        g.graph.outputs = [negated := g("NEG", read())]
    g.model.signatureDefs = [
        signature("peek", peek, {}, {"negated": negated}),
        signature("add", 0, {"step": step}, {"total": total}),
    ]
    return g.encode()
