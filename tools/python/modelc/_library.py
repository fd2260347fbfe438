"""The package's verbs, which take a model to a library and a library to a `Model`."""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from . import _cache, _compiler, _source, _temporary
from ._flags import Flags, command_line
from ._model import Model, Processor, Settings
from ._source import Source
from .errors import ArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack


def load(
    path: str | os.PathLike[str],
    *,
    prefix: str = "modelc",
    threads: int = 0,
    run_on: Processor | None = None,
    device: int = 0,
    seed: int = 0,
    share_with: Model | None = None,
) -> Model:
    """Loads a compiled library. That runs native code, so trust the file as you would a module.

    `threads` counts the caller, and 0 means the cores that this process may use. `run_on` insists on a kind of
    processor, and `device` is the GPU's number. With `share_with`, the model uses that one's workers.
    `seed` repeats the draws of random operators, and 0 takes a new one.
    """
    return Model(Path(path), Settings(prefix, threads, run_on, device, seed), share_with)


def compile(
    model: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    threads: int = 0,
    run_on: Processor | None = None,
    device: int = 0,
    seed: int = 0,
    share_with: Model | None = None,
    **flags: Unpack[Flags],
) -> Model:
    """Compiles a TFLite or ONNX model, from its path or its bytes, and loads it: `build`, then `load`."""
    path, prefix = build(model, output, **flags), flags.get("prefix") or "modelc"
    return load(path, prefix=prefix, threads=threads, run_on=run_on, device=device, seed=seed, share_with=share_with)


def build(model: Source, output: str | os.PathLike[str] | None = None, **flags: Unpack[Flags]) -> Path:
    """Writes a library and its header, and gives its path. With no `output`, the library is the cache's."""
    if output is not None:
        _compile_to(model, flags, Path(output).absolute())
        return Path(output)
    if _asks_for_diagnostics(flags):
        # The caller asks to see the compiler at work, so it runs whatever the cache holds.
        with _temporary.folder() as folder:
            _compile_to(model, flags, library := folder / "library.so")
            content = library.read_bytes()
        return _cache.stored(hashlib.sha256(content).hexdigest(), content)
    return _cache.compiled(model, command_line(flags))


def library_path(model: Source) -> Path | None:
    """The path, if a stand-in is given a library. Its name decides, so that a downloaded "model" never runs as code."""
    return Path(model) if isinstance(model, str | os.PathLike) and Path(model).suffix == ".so" else None


def prefix_of_library(flags: Flags) -> str:
    """The one flag that still counts after compiling."""
    if others := sorted(flags.keys() - {"prefix"}):
        raise ArgumentError(f"a library is compiled already, so it takes no {', '.join(others)}")
    return flags.get("prefix") or "modelc"


def dump(model: Source, emit: Literal["coco", "mim", "llvm", "asm", "ptx", "pipeline"], **flags: Unpack[Flags]) -> str:
    """The text of `--emit`, or of `--print-pipeline`. It is for reading, and its form may change."""
    if emit in ("shared", "static", "object"):
        raise ArgumentError("a library is no text; write one with `build`")
    return _run(model, flags, "--print-pipeline" if emit == "pipeline" else f"--emit={emit}")


def _compile_to(model: Source, flags: Flags, output: Path) -> None:
    summary = _run(model, flags, "-o", output, bar=not _asks_for_diagnostics(flags))
    if flags.get("stats"):
        sys.stderr.write(summary)


def _asks_for_diagnostics(flags: Flags) -> bool:
    return bool(flags.get("stats") or flags.get("print_after"))


def _run(model: Source, flags: Flags, *arguments: str | Path, bar: bool = False) -> str:
    with _temporary.folder() as folder:
        return _compiler.run(_source.as_file(model, folder), *command_line(flags), *arguments, bar=bar)
