"""An ONNX model that is compiled for the ranks that it is fed.

ONNX Runtime checks nothing of an input that is declared with no rank or as a scalar, while a library knows every rank.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _library, _source
from .._flags import Shape
from .._model import Model
from .._onnx_file import Declared
from .._source import Source
from ..errors import ArgumentError, InvalidModelError, UnsupportedError

_Shapes = tuple[tuple[int | None, ...], ...]
# Bounds the sessions that a model which needs fixed extents keeps loaded.
_MAX_MODELS = 16


class RankSpecialiser:
    def __init__(self, source: Source, inputs: list[Declared], keywords: dict[str, Any]) -> None:
        """The keywords are `modelc.compile`'s, and their `shape` goes by name."""
        self._source, self._keywords = source, keywords
        self._unranked = [port for port in inputs if not port.shape and port.name not in keywords["shape"]]
        self._models: dict[_Shapes, Model | None] = {}
        """By the shapes of the loose inputs. Nothing stands for shapes that did not compile."""
        is_ranked = all(port.shape is not None for port in self._unranked)
        self.declared = self._compile(((),) * len(self._unranked)) if is_ranked else None
        """The model as its file declares it, if that gives every rank."""
        # A program may delete or replace the file once its session is made.
        if self._unranked and not _source.external_files(source, content := _source.read(source)):
            self._source = content

    def model_for(self, feed: Mapping[str, Any]) -> Model:
        """Open extents serve most calls. Failing that come the exact ones, and then scalars for single elements."""
        if self.declared and not self._unranked:
            return self.declared
        exact = tuple(tuple(np.shape(feed[port.name])) for port in self._unranked)
        pairs = [
            (shape, p.shape == () and math.prod(shape) == 1) for p, shape in zip(self._unranked, exact, strict=True)
        ]
        opened = tuple(shape if is_scalar else (None,) * len(shape) for shape, is_scalar in pairs)
        scalars = tuple(() if is_scalar else shape for shape, is_scalar in pairs)
        *preferred, last = dict.fromkeys([opened, exact, scalars])
        for shapes in preferred:
            try:
                if model := self._models[shapes] if shapes in self._models else self._compile(shapes):
                    return model
            except (ArgumentError, InvalidModelError, UnsupportedError):
                self._models[shapes] = None
        return self._models.get(last) or self._compile(last)

    def _compile(self, shapes: _Shapes) -> Model:
        changed: dict[str, Shape] = {p.name: s for p, s in zip(self._unranked, shapes, strict=True) if s != p.shape}
        model = _library.compile(self._source, **self._keywords | {"shape": self._keywords["shape"] | changed})
        # Other threads may be reading, so the table is replaced whole.
        self._models = dict([*self._models.items(), (shapes, model)][-_MAX_MODELS:])
        return model
