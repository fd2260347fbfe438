"""Compiles a TFLite model again when its inputs are resized, as seldom as possible."""

from collections import Counter
from collections.abc import Mapping

from .. import _library
from .._flags import Flags
from .._model import Model
from ..errors import ArgumentError, UnsupportedError
from ._file import TfliteFile
from ._graph import Shape, Tensor


class ResizableModel:
    """Fixed shapes give the fastest code, so an axis is opened only once it has had two extents."""

    def __init__(self, file: TfliteFile, threads: int, flags: Flags) -> None:
        self.file, self.threads, self.flags = file, threads, flags
        self.model: Model | None = None
        self.shapes: dict[Tensor, tuple[int | None, ...]] = {}
        """What `model` takes, with `None` for an open axis."""
        self.may_open = True

    def has_dynamic_axes(self) -> bool:
        return any(None in shape for shape in self.shapes.values())

    def model_for(self, shapes: Mapping[Tensor, Shape]) -> Model:
        """A model that takes inputs of these shapes."""
        # `--shape` goes by name, so it cannot tell apart the inputs of two signatures that have the same one.
        names = Counter(tensor.name for tensor in shapes)
        wanted = {
            each: self._widened(each, shape) if names[each.name] == 1 else shape for each, shape in shapes.items()
        }
        if self.model is None or wanted != self.shapes:
            try:
                self.model = self._compile(wanted)
            except (ArgumentError, UnsupportedError):
                if wanted == shapes:
                    raise
                # Some operators need fixed extents.
                wanted = dict(shapes)
                self.model, self.may_open = self._compile(wanted), False
            self.shapes = wanted
        return self.model

    def _widened(self, tensor: Tensor, shape: Shape) -> tuple[int | None, ...]:
        """The shape, with `None` on each axis that the model leaves free and whose extent has changed."""
        before = self.shapes.get(tensor, shape)
        if not self.may_open or not len(before) == len(tensor.shape_signature) == len(tensor.shape) == len(shape):
            return shape
        axes = zip(shape, before, tensor.shape_signature, strict=True)
        return tuple(None if free == -1 and extent != old else extent for extent, old, free in axes)

    def _compile(self, shapes: Mapping[Tensor, tuple[int | None, ...]]) -> Model:
        stored, opened = {}, {}
        for number, (tensor, shape) in enumerate(shapes.items()):
            stored[tensor] = tuple(tensor.shape[axis] if each is None else each for axis, each in enumerate(shape))
            if None in shape:
                opened[tensor.name] = [f"d{number}_{axis}" if each is None else each for axis, each in enumerate(shape)]
        flags = self.flags.copy()
        flags["shape"] = opened
        return _library.compile(self.file.with_shapes(stored), threads=self.threads, **flags)
