"""A library given in place of a TFLite model. Its inputs can be resized only along the axes that were left open."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import _library
from .._flags import Flags
from .._model import Entry, Model, Port
from ..errors import ArgumentError, InvalidModelError
from ._graph import Graph, Shape, Tensor


class PrebuiltModel:
    def __init__(self, path: Path, threads: int, flags: Flags) -> None:
        self.model = _library.load(path, prefix=_library.prefix_of_library(flags), threads=threads)
        origins = self.model.details["source"].get("entries")
        if origins is None:
            raise InvalidModelError(f"{path} does not number its tensors; compile a TFLite model with this modelc")
        self.graphs = [_graph(entry, origin) for entry, origin in zip(self.model.entries, origins, strict=True)]

    def has_dynamic_axes(self) -> bool:
        return any(-1 in tensor.shape_signature for graph in self.graphs for tensor in graph.inputs)

    def model_for(self, shapes: Mapping[Tensor, Shape]) -> Model:
        for tensor, shape in shapes.items():
            if not tensor.accepts(shape):
                found = f'input "{tensor.name}" was compiled as {tensor.shape_signature}, so cannot be {list(shape)}'
                raise ArgumentError(f"{found}; leave the axis open with --shape")
        return self.model


def _graph(entry: Entry, origin: dict[str, Any]) -> Graph:
    ports = zip(origin["outputs"] + origin["inputs"], entry.outputs + entry.inputs, strict=True)
    tensors = {each["index"]: _tensor(each, port) for each, port in ports}
    return Graph(origin, tensors, entry.name if origin["signature"] else None)


def _tensor(origin: dict[str, Any], port: Port) -> Tensor:
    """An open axis starts with one element."""
    signature = [extent if isinstance(extent, int) else -1 for extent in port.shape]
    scales, zeros = ([port.quantisation.scale], [port.quantisation.zero_point]) if port.quantisation else ([], [])
    return Tensor(origin["index"], origin["name"], port.dtype.name, [*map(abs, signature)], signature, scales, zeros)
