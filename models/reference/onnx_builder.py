"""Builds ONNX models a node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from .case import Array, Case, Shapes

Operand = str | Array | float | Sequence[float]
"""A value's name, or a constant. Python's integers become `int64`, and its floats `float32`."""


class Onnx:
    def __init__(self, opset: int = 21) -> None:
        self.opset = opset
        self.random = np.random.default_rng(1)
        self.graph = helper.make_graph([], "main", [], [])

    def input(self, *shape: int | str | None, dtype: DTypeLike = np.float32) -> str:
        name = f"x{len(self.graph.input)}"
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def weights(self, *shape: int, scale: float = 1) -> Array:
        return np.asarray(self.random.uniform(-scale, scale, shape), np.float32)

    def operand(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def many(self, operator: str, count: int, *operands: Operand, **attributes: Any) -> list[str]:
        node = f"n{len(self.graph.node)}"
        results = [f"{node}_{operator}_{i}" for i in range(count)]
        names = [self.operand(operand) for operand in operands]
        self.graph.node.append(helper.make_node(operator, names, results, node, **attributes))
        return results

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        return self.many(operator, 1, *operands, **attributes)[0]

    def case(self, name: str, *outputs: str, runs: Sequence[Shapes] = ((),), settings: Sequence[str] = ()) -> Case:
        self.graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs)
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        return Case(f"onnx/{name}", model.SerializeToString(), runs, settings)
