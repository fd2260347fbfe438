"""The package's public functions: `build` compiles a model to a library, and `load` opens one as a `Model`."""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _cache, _compiler, _source, _temporary
from ._flags import Flags, command_line
from ._model import Model, Processor, Settings
from ._source import Source
from .errors import ArgumentError

if TYPE_CHECKING:
    from typing_extensions import Unpack


class LoadOptions(TypedDict, total=False):
    threads: int
    """Counts the caller. 0, the default, means the cores that this process may use."""
    run_on: Processor | None
    """Insists on a kind of processor."""
    device: int
    """The GPU's number."""
    seed: int
    """Repeats the draws of random operators. 0, the default, takes a new one."""
    share_with: Model | None
    """Another model, whose worker threads this one uses too."""


class CompileOptions(Flags, LoadOptions):
    pass


def load(path: str | os.PathLike[str], *, prefix: str = "modelc", **options: Unpack[LoadOptions]) -> Model:
    """Loads a compiled library. That runs native code, so trust the file as you would a module."""
    settings: dict[str, Any] = dict(options)
    share_with = settings.pop("share_with", None)
    return Model(Path(path), Settings(prefix, **settings), share_with)


def compile(model: Source, output: str | os.PathLike[str] | None = None, **options: Unpack[CompileOptions]) -> Model:
    """Compiles a TFLite or ONNX model, from its path or its bytes, and loads it: `build`, then `load`."""
    flags: dict[str, Any] = dict(options)
    settings = {name: flags.pop(name) for name in options if name in LoadOptions.__annotations__}
    return load(build(model, output, **flags), prefix=flags.get("prefix") or "modelc", **settings)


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
    return _cache.compiled(_cache.inspect(model), command_line(flags))


def library_path(model: Source) -> Path | None:
    """The path, if it names a `.so`. The content is not consulted, so a downloaded "model" never runs as code."""
    return Path(model) if isinstance(model, str | os.PathLike) and Path(model).suffix == ".so" else None


def prefix_of_library(flags: Flags) -> str:
    """`prefix` is the only flag that applies to a compiled library."""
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
