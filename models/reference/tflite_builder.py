"""Builds TFLite models an operator at a time. Results are stored without shapes, so a reader has to infer them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import DTypeLike

from .case import Array, Case, Shapes

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID


class Value(int):
    """A tensor's number."""


ABSENT = Value(-1)
RESOURCE = np.object_
"""Stands for the type of a variable's handle."""

Operand = Value | Array | float | Sequence[float] | Sequence[Sequence[int]]
"""A tensor, or a constant. Python's integers become `int32`, and its floats `float32`."""


def options(table: str, **fields: Any) -> Any:
    """Makes the schema's `<table>Options`."""
    return getattr(schema, f"{table}OptionsT")(**fields)


class Tflite:
    def __init__(self) -> None:
        self.random = np.random.default_rng(1)
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.graph: Any = None
        self.subgraph()

    def subgraph(self) -> None:
        """Starts another subgraph."""
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    @contextmanager
    def nested(self) -> Iterator[int]:
        """Builds another subgraph, whose number it gives, and then goes on with this one."""
        outer = self.graph
        self.subgraph()
        yield len(self.model.subgraphs) - 1
        self.graph = outer

    def tensor(self, shape: Sequence[int], dtype: DTypeLike, **fields: Any) -> Value:
        code = getattr(schema.TensorType, "RESOURCE" if dtype is RESOURCE else np.dtype(dtype).name.upper())
        number = len(self.graph.tensors)
        self.graph.tensors.append(schema.TensorT(shape=list(shape), type=code, name=f"t{number}", **fields))
        return Value(number)

    def input(self, *shape: int, dtype: DTypeLike = np.float32) -> Value:
        """A negative extent is free, and stored as its magnitude."""
        signature = [max(extent, -1) for extent in shape] if any(extent < 0 for extent in shape) else None
        value = self.tensor([abs(extent) for extent in shape], dtype, shapeSignature=signature)
        self.graph.inputs.append(value)
        return value

    def weights(self, *shape: int, scale: float = 1) -> Array:
        return np.asarray(self.random.uniform(-scale, scale, shape), np.float32)

    def operand(self, value: Operand) -> Value:
        if isinstance(value, Value):
            return value
        array = np.asarray(value)
        if not isinstance(value, np.ndarray):
            array = array.astype(np.float32 if array.dtype == np.float64 else np.int32)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.shape, array.dtype, buffer=len(self.model.buffers) - 1)

    def many(
        self, operator: str, count: int, *operands: Operand, using: Any = None, dtype: Any = np.float32
    ) -> list[Value]:
        """`using` is an options table, or the bytes of a custom operator's options. `dtype` may be a list."""
        custom = isinstance(using, bytes)
        code = getattr(schema.BuiltinOperator, "CUSTOM" if custom else operator)
        version = 2 if operator == "BROADCAST_TO" else 1  # LiteRT has no first version of it.
        # Old writers fill only the deprecated field, so that is all that this one fills where it is enough.
        self.model.operatorCodes.append(
            schema.OperatorCodeT(min(code, 127), operator if custom else None, version, code if code > 127 else 0)
        )
        inputs = [self.operand(operand) for operand in operands]
        outputs = [self.tensor([], each) for each in (dtype if isinstance(dtype, list) else [dtype] * count)]
        node = schema.OperatorT(len(self.model.operatorCodes) - 1, inputs, outputs)
        if custom:
            node.customOptions = list(using)
        elif tag := getattr(schema.BuiltinOptions2, type(using).__name__.removesuffix("T"), None):
            node.builtinOptions2Type, node.builtinOptions2 = tag, using
        elif using is not None:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, type(using).__name__.removesuffix("T"))
            node.builtinOptions = using
        self.graph.operators.append(node)
        return outputs

    def __call__(self, operator: str, *operands: Operand, using: Any = None, dtype: DTypeLike = np.float32) -> Value:
        return self.many(operator, 1, *operands, using=using, dtype=dtype)[0]

    def encode(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def case(self, name: str, *outputs: Value, runs: Sequence[Shapes] = ((),), settings: Sequence[str] = ()) -> Case:
        self.graph.outputs = list(outputs)
        return Case(f"tflite/{name}", self.encode(), runs, settings)
