"""Compiles an ONNX model for the ranks of the inputs that it is fed.

ONNX Runtime takes any shape for an input that is declared with no rank or as a scalar; such inputs are called unranked
here. A compiled library has fixed ranks, so each combination of them needs its own.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .. import _library
from .._flags import Shape
from .._model import Model
from .._source import ModelFile
from ..errors import ArgumentError, InvalidModelError, UnsupportedError
from ._declarations import ValueInfo

_Shapes = tuple[tuple[int | None, ...], ...]
# The most libraries kept loaded. A model that compiles only for fixed extents needs one for each shape.
_MAX_MODELS = 16


class RankSpecialiser:
    def __init__(self, file: ModelFile, inputs: list[ValueInfo], keywords: dict[str, Any]) -> None:
        """The keywords are `modelc.compile`'s, and their `shape` goes by name."""
        self._keywords = keywords
        self._unranked = [port for port in inputs if not port.shape and port.name not in keywords["shape"]]
        self._models: dict[_Shapes, Model | None] = {}
        """By the shapes of the unranked inputs. `None` marks shapes that did not compile."""
        is_ranked = all(port.shape is not None for port in self._unranked)
        self.declared = self._compile(file, ((),) * len(self._unranked)) if is_ranked else None
        """The model as its file declares it, if that gives every rank."""
        # Later compiles use the bytes in memory where they can, since a program may delete or replace the file.
        self._file = (file if file.external_files() else replace(file, path=None)) if self._unranked else None

    def model_for(self, feed: Mapping[str, Any]) -> Model:
        """Tries open extents, which serve later calls too; then the exact shapes; then scalars for single elements."""
        if self._file is None:
            return cast(Model, self.declared)
        exact = tuple(tuple(np.shape(feed[port.name])) for port in self._unranked)
        ports = zip(self._unranked, exact, strict=True)
        pairs = [(shape, port.shape == [] and math.prod(shape) == 1) for port, shape in ports]
        opened = tuple(shape if is_scalar else (None,) * len(shape) for shape, is_scalar in pairs)
        scalars = tuple(() if is_scalar else shape for shape, is_scalar in pairs)
        *preferred, last = dict.fromkeys([opened, exact, scalars])
        for shapes in preferred:
            try:
                if model := self._models[shapes] if shapes in self._models else self._compile(self._file, shapes):
                    return model
            except (ArgumentError, InvalidModelError, UnsupportedError):
                self._models[shapes] = None
        return self._models.get(last) or self._compile(self._file, last)

    def _compile(self, file: ModelFile, shapes: _Shapes) -> Model:
        ports = zip(self._unranked, shapes, strict=True)
        changed: dict[str, Shape] = {port.name: shape for port, shape in ports if list(shape) != port.shape}
        model = _library.compile(file, **self._keywords | {"shape": self._keywords["shape"] | changed})
        # Other threads may be reading, so the table is replaced whole.
        self._models = dict([*self._models.items(), (shapes, model)][-_MAX_MODELS:])
        return model
