"""Reads the little of an ONNX file that a library does not tell: its external data, metadata and declared ports."""

from collections.abc import Iterator
from dataclasses import dataclass

from .errors import InvalidModelError

NO_VERSION = 2**63 - 1
"""What ONNX Runtime gives for a model's version that is left out."""
_EMPTY = memoryview(b"")
# For each of ONNX's messages, the numbers of the fields that lead to a tensor's `external_data`.
_WAYS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "pair"},
}


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Declared:
    """A port as the file states it."""

    name: str
    element_type: int
    shape: tuple[int | str | None, ...] | None
    """Nothing if even the rank is left open."""
    denotations: tuple[str, ...] = ()


def external_files(content: bytes) -> list[str]:
    """Their names, relative to the model's folder. A TFLite file has none."""
    if content[4:8] == b"TFL3" or b"location" not in content:
        return []
    names, pending = set(), [("model", memoryview(content))]
    while pending:
        kind, message = pending.pop()
        if kind == "pair":
            key, value = _pair(message)
            names |= {value} if key == "location" else set()
        else:
            pending += [(_WAYS[kind][number], value) for number, value in _fields(message) if number in _WAYS[kind]]
    return sorted(names)


def metadata(content: bytes) -> ModelMetadata:
    fields = list(_fields(memoryview(content)))
    model = dict(fields)
    graph = _inner(model, 7)
    return ModelMetadata(
        producer_name=_text(model, 2),
        domain=_text(model, 4),
        version=_number(model, 5, NO_VERSION),
        description=_text(model, 6),
        graph_name=_text(graph, 2),
        graph_description=_text(graph, 10),
        custom_metadata_map=dict(_pair(value) for number, value in fields if number == 14),
    )


def ports(content: bytes) -> tuple[list[Declared], list[Declared]]:
    """The inputs, without those that have an initializer, and the outputs."""
    graph = list(_fields(dict(_fields(memoryview(content))).get(7, _EMPTY)))
    constants = {_text(dict(_fields(value)), 8) for number, value in graph if number == 5}
    constants |= {_text(_inner(dict(_fields(value)), 1), 8) for number, value in graph if number == 15}
    inputs, outputs = ([_declared(value) for number, value in graph if number == field] for field in (11, 12))
    return [port for port in inputs if port.name not in constants], outputs


def _declared(message: memoryview) -> Declared:
    port = dict(_fields(message))
    tensor = _inner(_inner(port, 2), 1)
    axes = [dict(_fields(value)) for _, value in _fields(tensor.get(2, _EMPTY))]
    # A negative extent, which is stored as a huge one, is open.
    shape = tuple(n if (n := _number(axis, 1, 2**63)) < 2**63 else _text(axis, 2) or None for axis in axes)
    denotations = tuple(_text(axis, 3) for axis in axes)
    return Declared(_text(port, 1), _number(tensor, 1, 0), shape if 2 in tensor else None, denotations)


def _inner(fields: dict[int, memoryview], number: int) -> dict[int, memoryview]:
    return dict(_fields(fields.get(number, _EMPTY)))


def _number(fields: dict[int, memoryview], number: int, default: int) -> int:
    return _varint(fields[number], 0)[0] if number in fields else default


def _pair(message: memoryview) -> tuple[str, str]:
    fields = dict(_fields(message))
    return _text(fields, 1), _text(fields, 2)


def _text(fields: dict[int, memoryview], number: int) -> str:
    return bytes(fields.get(number, b"")).decode(errors="replace")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the bytes of each field of a protobuf message."""
    end = 0
    while end < len(message):
        tag, start = _varint(message, end)
        match tag & 7:
            case 0:
                end = _varint(message, start)[1]
            case 1:
                end = start + 8
            case 2:
                length, start = _varint(message, start)
                end = start + length
            case 5:
                end = start + 4
            case _:
                raise InvalidModelError("the file is neither a TFLite nor an ONNX model")
        yield tag >> 3, message[start:end]


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise InvalidModelError("the file is cut short, or is neither a TFLite nor an ONNX model")
