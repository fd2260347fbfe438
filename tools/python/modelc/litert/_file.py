"""What the interpreter reads from a TFLite file, and its two edits to one. The compiler gives every offset."""

import hashlib
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _cache
from .._source import ModelFile, Source
from ..errors import ArgumentError, InvalidModelError, UnsupportedError
from ._graph import PORT_TYPES, Graph, Shape, Tensor


class TfliteFile:
    def __init__(self, source: Source) -> None:
        # A program may delete or replace the file once its interpreter is made.
        self._file = replace(_cache.inspect(source), path=None)
        if self._file.declarations["format"] != "tflite":
            raise InvalidModelError("the file is no TFLite model")
        self.subgraphs: list[dict[str, Any]] = self._file.declarations["subgraphs"]
        self.graphs = [self._graph(entry) for entry in self._file.declarations["entries"]]

    def _graph(self, entry: dict[str, Any]) -> Graph:
        ports = {each["index"]: Tensor(**each) for each in self.subgraphs[entry["subgraph"]]["tensors"]}
        for port in ports.values():
            if port.type not in PORT_TYPES:
                raise UnsupportedError(f'port "{port.name}" has type {port.type}, which a port cannot have')
        signature = entry["signature"]
        return Graph(entry, ports, signature and self._file.declarations["signature_keys"][signature["index"]])

    @cached_property
    def _all_tensors(self) -> list[list[Tensor]]:
        """Loaded on first use: per-channel scales make the list long, and most programs need only the ports."""
        subgraphs = _cache.declarations(self._file, "--all-tensors")["subgraphs"]
        return [[Tensor(**each) for each in subgraph["tensors"]] for subgraph in subgraphs]

    def tensors(self, subgraph: int) -> list[Tensor]:
        if not 0 <= subgraph < len(self.subgraphs):
            raise ArgumentError(f"subgraph_index is {subgraph}, but the model has {len(self.subgraphs)} subgraphs")
        return self._all_tensors[subgraph]

    def constant(self, subgraph: int, index: int) -> NDArray[Any] | None:
        """`None` for a tensor that is computed, or that is stored as anything but a dense array."""
        tensors = self.tensors(subgraph)
        tensor = tensors[index] if 0 <= index < len(tensors) else None
        if not tensor or not tensor.data_range or tensor.sparsity or tensor.type not in PORT_TYPES:
            return None
        data = memoryview(self._file.content)[slice(*tensor.data_range)]
        return np.frombuffer(data, tensor.dtype).reshape(tensor.shape).copy()

    def with_shapes(self, shapes: Mapping[Tensor, Shape]) -> ModelFile:
        """The file with other stored shapes. Unlike `--shape`, this can change a rank, and needs no unique names."""
        vectors = {}
        for tensor, shape in shapes.items():
            if list(shape) != tensor.shape:
                if tensor.shape_offset is None:
                    raise UnsupportedError(f'input "{tensor.name}" is stored without a shape, so it cannot be resized')
                vectors[tensor.shape_offset] = shape
        if not vectors:
            return self._file
        # The edits identify the new file, which spares hashing the weights again.
        digest = hashlib.sha256(repr((self._file.digest, vectors)).encode()).hexdigest()
        return replace(self._file, content=self._with_vectors(vectors), digest=digest)

    def with_results_as_outputs(self) -> bytes:
        """The file with each result in its main graph as a further output, if a port may have its type."""
        main, outputs = self.subgraphs[0], [tensor.index for tensor in self.graphs[0].outputs]
        results = set(main["results"]) - set(outputs)
        outputs += [each.index for each in self.tensors(0) if each.index in results and each.type in PORT_TYPES]
        return self._with_vectors({} if main["outputs_offset"] is None else {main["outputs_offset"]: outputs})

    def _with_vectors(self, vectors: Mapping[int, Sequence[int]]) -> bytes:
        """Appends each vector of integers to the file, and points the reference at its offset to it."""
        content = bytearray(self._file.content)
        for offset, numbers in vectors.items():
            content += bytes(-len(content) % 4)
            struct.pack_into("<I", content, offset, len(content) - offset)
            content += struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers)
        return bytes(content)
