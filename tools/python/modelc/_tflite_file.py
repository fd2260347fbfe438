"""Reads what LiteRT tells of a TFLite file's ports and a library does not: tensors' numbers, names and signatures."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import InvalidModelError, UnsupportedError

Shape = tuple[int, ...]

# NumPy's names for the values of the schema's `TensorType` that a port may have.
_TYPES = {0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8"}
_TYPES |= {10: "float64", 12: "uint64", 15: "uint32", 16: "uint16", 18: "bfloat16"}


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    dtype: str
    shape: Shape
    free_shape: Shape
    """Has -1 for each extent that may change. It is empty if the file does not say."""
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    quantized_dimension: int
    shape_field: int | None
    """Where the file refers to the shape."""


@dataclass(frozen=True)
class Graph:
    """A subgraph that is an entry of the library. Its signature gives `key`, and the ports' numbers by name."""

    key: str | None
    position: int
    """The signature's place among those of the file."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    named_inputs: dict[str, int]
    named_outputs: dict[str, int]


def graphs(content: bytes) -> list[Graph]:
    """In the order of the library's entries: subgraph 0, then those of the other signatures."""
    if content[4:8] != b"TFL3":
        raise InvalidModelError("the file is no TFLite model")
    try:
        model = _Table(content, 0)
        subgraphs, signatures = model.tables(2), model.tables(7)
        numbers = [each.number(4, "I") for each in signatures]
        signed = [_graph(subgraphs[number], signatures[place], place) for place, number in enumerate(numbers)]
        main = signed.pop(numbers.index(0)) if 0 in numbers else _graph(subgraphs[0], None, -1)
        return [main, *signed]
    except (struct.error, IndexError):
        raise InvalidModelError("the TFLite file is cut short or damaged") from None


def resized(content: bytes, shapes: Mapping[Tensor, Shape]) -> bytes:
    """The file with other stored shapes, as LiteRT allows even where the model leaves nothing free."""
    changed = bytearray(content)
    for tensor, shape in shapes.items():
        if shape == tensor.shape:
            continue
        if tensor.shape_field is None:
            raise UnsupportedError(f'input "{tensor.name}" is stored without a shape, so it cannot be resized')
        # References point forwards, so a new list may go at the end.
        changed += bytes(-len(changed) % 4)
        struct.pack_into("<I", changed, tensor.shape_field, len(changed) - tensor.shape_field)
        changed += struct.pack(f"<I{len(shape)}i", len(shape), *shape)
    return bytes(changed)


def _graph(subgraph: _Table, signature: _Table | None, position: int) -> Graph:
    tables, inputs, outputs = subgraph.tables(0), subgraph.numbers(1, "i"), subgraph.numbers(2, "i")
    tensors = {index: _tensor(index, tables[index]) for index in inputs + outputs}

    def ports(indices: tuple[int, ...]) -> tuple[Tensor, ...]:
        return tuple(tensors[index] for index in indices)

    def names(field: int) -> dict[str, int]:
        return (
            dict(sorted((each.text(0), each.number(1, "I")) for each in signature.tables(field))) if signature else {}
        )

    return Graph(signature.text(2) if signature else None, position, ports(inputs), ports(outputs), names(0), names(1))


def _tensor(index: int, table: _Table) -> Tensor:
    name, code, place = table.text(3), table.number(1, "b"), table.field(4)
    if code not in _TYPES:
        raise UnsupportedError(f'port "{name}" has TensorType {code}, which a port cannot have')
    steps = None if place is None else _Table(table.content, place)
    scales, zeros, axis = (steps.numbers(2, "f"), steps.numbers(3, "q"), steps.number(6, "i")) if steps else ((), (), 0)
    shape, free_shape = table.numbers(0, "i"), table.numbers(7, "i")
    return Tensor(index, name, _TYPES[code], shape, free_shape, scales, zeros, axis, table.field(0))


class _Table:
    """The FlatBuffers table that the offset at `reference` leads to. Fields go by their numbers in the schema."""

    def __init__(self, content: bytes, reference: int) -> None:
        self.content = content
        self.start = self._follow(reference)
        self.layout = self.start - self._read("i", self.start)

    def field(self, number: int) -> int | None:
        slot = 4 + 2 * number
        offset = self._read("H", self.layout + slot) if slot < self._read("H", self.layout) else 0
        return self.start + offset if offset else None

    def number(self, number: int, code: str) -> int:
        place = self.field(number)
        return 0 if place is None else self._read(code, place)

    def numbers(self, number: int, code: str) -> tuple[Any, ...]:
        first, count = self._vector(number)
        return struct.unpack_from(f"<{count}{code}", self.content, first)

    def text(self, number: int) -> str:
        return bytes(self.numbers(number, "B")).decode(errors="replace")

    def tables(self, number: int) -> list[_Table]:
        first, count = self._vector(number)
        return [_Table(self.content, first + 4 * item) for item in range(count)]

    def _vector(self, number: int) -> tuple[int, int]:
        if (place := self.field(number)) is None:
            return 0, 0
        start = self._follow(place)
        return start + 4, self._read("I", start)

    def _follow(self, place: int) -> int:
        return place + self._read("I", place)

    def _read(self, code: str, place: int) -> int:
        return int(struct.unpack_from("<" + code, self.content, place)[0])
