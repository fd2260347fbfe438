"""Reads what LiteRT tells of a TFLite file: its signatures, and its tensors' numbers, names and constant values."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _dtype
from .._flatbuffer import Table, replace_list
from ..errors import ArgumentError, InvalidModelError, UnsupportedError

Shape = tuple[int, ...]

# NumPy's names for the values of the schema's `TensorType` that a port may have.
_TYPES = {0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8"}
_TYPES |= {10: "float64", 12: "uint64", 15: "uint32", 16: "uint16", 18: "bfloat16"}
# What LiteRT calls the others.
_INNER_TYPES = {5: "bytes", 8: "complex64", 11: "complex128", 20: "uint8"} | dict.fromkeys([17, 19, 21, 22], "int8")


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    dtype: str
    shape: Shape
    shape_signature: Shape
    """Has -1 for each extent that may change. It is empty if the file does not say."""
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    quantized_dimension: int
    sparsity: dict[str, Any] = field(default_factory=dict)
    shape_field: int | None = None
    """Where the file refers to the shape."""

    def accepts(self, shape: Shape) -> bool:
        free = self.shape_signature or self.shape
        return len(free) == len(shape) and all(old in (-1, new) for old, new in zip(free, shape, strict=True))


@dataclass(frozen=True)
class Graph:
    """A subgraph that is an entry of the library. Its signature gives `key`, and the ports' numbers by name."""

    key: str | None
    position: int
    """The signature's place among those of the file."""
    subgraph: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    named_inputs: dict[str, int]
    named_outputs: dict[str, int]


@contextmanager
def _model(content: bytes) -> Iterator[Table]:
    if content[4:8] != b"TFL3":
        raise InvalidModelError("the file is no TFLite model")
    try:
        yield Table(content, 0)
    except (struct.error, IndexError):
        raise InvalidModelError("the TFLite file is cut short or damaged") from None


def graphs(content: bytes) -> list[Graph]:
    """In the order of the library's entries: subgraph 0, then those of the other signatures."""
    with _model(content) as model:
        subgraphs, signatures = model.tables(2), model.tables(7)
        numbers = [each.number(4, "I") for each in signatures]
        signed = [_graph(subgraphs[number], number, signatures[place], place) for place, number in enumerate(numbers)]
        main = signed.pop(numbers.index(0)) if 0 in numbers else _graph(subgraphs[0], 0, None, -1)
        return [main, *signed]


def subgraph_count(content: bytes) -> int:
    with _model(content) as model:
        return len(model.tables(2))


def tensors(content: bytes, subgraph: int) -> list[Tensor]:
    with _model(content) as model:
        return [_tensor(index, table) for index, table in enumerate(_subgraph(model, subgraph).tables(0))]


def constant(content: bytes, subgraph: int, index: int) -> NDArray[Any] | None:
    """Nothing for a tensor that is computed, or that is stored as anything but a dense array."""
    with _model(content) as model:
        tables = _subgraph(model, subgraph).tables(0)
        if not 0 <= index < len(tables) or tables[index].number(1, "b") not in _TYPES:
            return None
        tensor, buffer = _tensor(index, tables[index]), model.tables(4)[tables[index].number(2, "I")]
        # A file over 2 GiB has its buffers after the tables.
        data = buffer.data(0) or memoryview(content)[buffer.number(1, "Q") :][: buffer.number(2, "Q")]
        if not data or tensor.sparsity:
            return None
        return np.frombuffer(data, _dtype.named(tensor.dtype)).reshape(tensor.shape).copy()


def resized(content: bytes, shapes: Mapping[Tensor, Shape]) -> bytes:
    """The file with other stored shapes, as LiteRT allows even where the model leaves nothing free."""
    changed = bytearray(content)
    for tensor, shape in shapes.items():
        if shape == tensor.shape:
            continue
        if tensor.shape_field is None:
            raise UnsupportedError(f'input "{tensor.name}" is stored without a shape, so it cannot be resized')
        replace_list(changed, tensor.shape_field, shape)
    return bytes(changed)


def preserving(content: bytes) -> bytes:
    """The file with each result in its main graph as a further output, if a port may have its type."""
    with _model(content) as model:
        main, changed = model.tables(2)[0], bytearray(content)
        tables, outputs = main.tables(0), main.numbers(2, "i")
        results = {index for operator in main.tables(3) for index in operator.numbers(2, "i")} - {-1, *outputs}
        if (place := main.field(2)) is not None:
            replace_list(changed, place, [*outputs, *sorted(n for n in results if tables[n].number(1, "b") in _TYPES)])
        return bytes(changed)


def _subgraph(model: Table, number: int) -> Table:
    subgraphs = model.tables(2)
    if not 0 <= number < len(subgraphs):
        raise ArgumentError(f"subgraph_index is {number}, but the model has {len(subgraphs)} subgraphs")
    return subgraphs[number]


def _graph(subgraph: Table, number: int, signature: Table | None, position: int) -> Graph:
    tables, inputs, outputs = subgraph.tables(0), subgraph.numbers(1, "i"), subgraph.numbers(2, "i")
    found = {index: _tensor(index, tables[index]) for index in inputs + outputs}
    for index, tensor in found.items():
        if (code := tables[index].number(1, "b")) not in _TYPES:
            raise UnsupportedError(f'port "{tensor.name}" has TensorType {code}, which a port cannot have')

    def ports(indices: tuple[int, ...]) -> tuple[Tensor, ...]:
        return tuple(found[index] for index in indices)

    def names(field: int) -> dict[str, int]:
        return (
            dict(sorted((each.text(0), each.number(1, "I")) for each in signature.tables(field))) if signature else {}
        )

    key = signature.text(2) if signature else None
    return Graph(key, position, number, ports(inputs), ports(outputs), names(0), names(1))


def _tensor(index: int, table: Table) -> Tensor:
    name, dtype, steps = table.text(3), (_TYPES | _INNER_TYPES).get(table.number(1, "b"), "object"), table.table(4)
    scales, zeros, axis = (steps.numbers(2, "f"), steps.numbers(3, "q"), steps.number(6, "i")) if steps else ((), (), 0)
    shape, shape_signature = table.numbers(0, "i"), table.numbers(7, "i")
    return Tensor(
        index, name, dtype, shape, shape_signature, scales, zeros, axis, _sparsity(table.table(6)), table.field(0)
    )


def _sparsity(table: Table | None) -> dict[str, Any]:
    def indices(level: Table, kind: int) -> NDArray[np.int32]:
        vector = level.table(kind + 1)
        return np.array(vector.numbers(0, "iHB"[level.number(kind, "B") - 1]) if vector else (), np.int32)

    def describe(level: Table) -> dict[str, Any]:
        if not level.number(0, "b"):
            return {"format": 0, "dense_size": level.number(1, "i")}
        return {"format": 1, "array_segments": indices(level, 2), "array_indices": indices(level, 4)}

    if table is None:
        return {}
    order, blocks = (np.array(table.numbers(number, "i"), np.int32) for number in (0, 1))
    return {"traversal_order": order, "block_map": blocks, "dim_metadata": [*map(describe, table.tables(2))]}
