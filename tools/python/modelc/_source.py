"""A model as a caller gives it: a path, or the file's bytes."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import _onnx_file
from .errors import InvalidModelError, MachineError


@dataclass(frozen=True)
class Detached:
    """An ONNX model whose external data is in a folder of its own."""

    content: bytes
    folder: Path


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Detached


def read(source: Source) -> bytes:
    if isinstance(source, Detached):
        return source.content
    if not isinstance(source, str | os.PathLike):
        return bytes(source)
    try:
        return Path(source).read_bytes()
    except OSError as error:
        kind = MachineError if isinstance(error, PermissionError) else InvalidModelError
        raise kind(f"cannot read {os.fspath(source)}: {error.strerror}") from None


def describe(source: Source) -> str:
    return repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "a model"


def external_files(source: Source, content: bytes) -> dict[Path, Path]:
    """Their paths, by their names in the model. The compiler refuses a name that leaves the folder, so none is here."""
    if not isinstance(source, str | os.PathLike | Detached):
        return {}
    folder = source.folder if isinstance(source, Detached) else Path(source).parent
    names = map(Path, _onnx_file.external_files(content))
    return {name: folder / name for name in names if not name.is_absolute() and ".." not in name.parts}


def as_file(source: Source, folder: Path) -> Path:
    """Bytes are written under the folder. The path is absolute, so it passes for neither a flag nor a verb."""
    if isinstance(source, str | os.PathLike):
        return Path(source).absolute()
    (model := folder.absolute() / "source" / "model").parent.mkdir()
    if isinstance(source, Detached):
        for name, path in external_files(source, source.content).items():
            if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(source.folder)) or not path.is_file():
                raise InvalidModelError(f"the model's data in {str(name)!r} is no file inside {source.folder}")
            (model.parent / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, model.parent / name)
        while model.exists():
            model = model.with_name(model.name + "_")
    model.write_bytes(read(source))
    return model
