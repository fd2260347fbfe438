"""A loaded model: the extension's session, its description, and the open file that lets it be pickled."""

from __future__ import annotations

import hashlib
import json
import mmap
import os
import weakref
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import _cache, _temporary
from ._native import Session
from .errors import ArgumentError, ClosedError, LoadError

if TYPE_CHECKING:
    import numpy as np

Processor = Literal["cpu", "cuda"]


class Quantisation(NamedTuple):
    """An element's real value is `scale * (stored - zero_point)`."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class Port:
    """An input or output. An extent that is open is its name, or `None`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    quantisation: Quantisation | None


@dataclass(frozen=True)
class Entry:
    """One callable graph: the ONNX graph, or a TFLite signature."""

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


class Settings(NamedTuple):
    """The options that a model was loaded with, which its copies and pickles keep."""

    prefix: str
    threads: int = 0
    run_on: Processor | None = None
    device: int = 0
    seed: int = 0


class _File:
    """An open library file, which stays readable when its path is deleted or replaced."""

    def __init__(self, path: Path) -> None:
        try:
            # Without the flag, opening a named pipe would wait for a writer.
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise LoadError(f"cannot load {path}: {error.strerror}") from None
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self.path = Path(f"/proc/self/fd/{self.descriptor}")
        if not self.path.is_file():
            raise LoadError(f"cannot load {path}: it is not a file")

    def mapped(self) -> mmap.mmap:
        return mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ)

    @cached_property
    def digest(self) -> str:
        with self.mapped() as content:
            return hashlib.sha256(content).hexdigest()


class Model(Session):
    """A session of a compiled library, as `compile` and `load` give it. Any thread may call it; calls take turns."""

    path: Path
    """Where the library was loaded from."""
    _file: _File | None
    _settings: Settings

    def __new__(cls, path: Path, settings: Settings, share_with: Model | None = None) -> Model:
        for name, bits in ("threads", 32), ("device", 32), ("seed", 64):
            if not 0 <= (number := getattr(settings, name)) < 2**bits:
                raise ArgumentError(f"{name} cannot be {number}")
        file = _File(path)
        # `dlopen` reuses a loaded library of the same path even if the file was replaced, so each gets a new path.
        with _temporary.folder() as folder:
            (link := folder / "library.so").symlink_to(file.path)
            self = super().__new__(cls, link, str(path), settings, share_with)
        self.path, self._file, self._settings = path, file, settings
        return self

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        """The first is the main graph, and further TFLite signatures follow it."""

        def ports(rows: list[Any]) -> tuple[Port, ...]:
            return tuple(Port(name, dtype, shape, steps and Quantisation(*steps)) for name, dtype, shape, steps in rows)

        return tuple(Entry(name, ports(inputs), ports(outputs)) for name, inputs, outputs in self._describe())

    @property
    def inputs(self) -> tuple[Port, ...]:
        """Those of the first entry."""
        return self.entries[0].inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        """Those of the first entry."""
        return self.entries[0].outputs

    @property
    def details(self) -> dict[str, Any]:
        """The compiler's version, the source's hash, the numerics, the targets and the memory needed."""
        return dict(json.loads(self._details))

    @property
    def closed(self) -> bool:
        return self._file is None

    def close(self) -> None:
        """Waits for a call in progress, then stops the workers and frees the memory. Outputs stay valid."""
        super().close()
        self._file = None

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_file(self) -> _File:
        if (file := self._file) is None:
            raise ClosedError("the model is closed")
        return file

    def __copy__(self) -> Model:
        """Another session of the same library, with fresh state, which can run at the same time as this one."""
        file = self._open_file()
        other = Model(file.path, self._settings)
        other.path = self.path
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        file = self._open_file()
        with file.mapped() as content:
            return _restore, (file.digest, content[:], self._settings)

    def __repr__(self) -> str:
        def ports(each: tuple[Port, ...]) -> str:
            return ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in each)

        return f"<{'closed ' if self.closed else ''}modelc.Model ({ports(self.inputs)}) -> ({ports(self.outputs)})>"


def _restore(digest: str, content: bytes, settings: Settings) -> Model:
    """Workers on one machine load the same file, and so share its weights."""
    return Model(_cache.stored(digest, content), settings)
