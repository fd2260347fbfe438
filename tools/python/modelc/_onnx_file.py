"""Reads the little of an ONNX file that a library does not tell: its external data's files, and its metadata."""

from collections.abc import Iterator
from dataclasses import dataclass

from .errors import InvalidModelError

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
    graph = dict(_fields(model[7]))
    return ModelMetadata(
        producer_name=_text(model, 2),
        domain=_text(model, 4),
        # ONNX Runtime gives the greatest number for a version that is left out.
        version=_varint(model[5], 0)[0] if 5 in model else 2**63 - 1,
        description=_text(model, 6),
        graph_name=_text(graph, 2),
        graph_description=_text(graph, 10),
        custom_metadata_map=dict(_pair(value) for number, value in fields if number == 14),
    )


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
