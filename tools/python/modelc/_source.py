"""A model as a caller gives it, a path or the file's bytes, and how it is handed to the compiler."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import InvalidModelError, MachineError


@dataclass(frozen=True)
class ModelFile:
    """A model that has been read, hashed and inspected, so that one start does none of those twice."""

    content: bytes
    digest: str
    declarations: dict[str, Any]
    """The JSON of `modelc inspect --declarations`."""
    path: str | None
    """Where the compiler reads it. `None` for a model in memory."""
    data_folder: Path | None = None
    """The folder of its external data, for an ONNX model in memory."""

    def external_files(self) -> dict[Path, Path]:
        """The path of each, by its name in the model. Names that leave the folder are for the compiler to refuse."""
        if (folder := Path(self.path).parent if self.path else self.data_folder) is None:
            return {}
        names = map(Path, self.declarations.get("external_data", ()))
        return {name: folder / name for name in names if not name.is_absolute() and ".." not in name.parts}

    def has_changed(self) -> bool:
        return self.path is not None and read(self.path) != self.content


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelFile


def path_of(source: Source) -> str | None:
    if isinstance(source, ModelFile):
        return source.path
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def read(source: Source) -> bytes:
    if isinstance(source, ModelFile):
        return source.content
    if not isinstance(source, str | os.PathLike):
        return bytes(source)
    try:
        return Path(source).read_bytes()
    except OSError as error:
        kind = MachineError if isinstance(error, PermissionError) else InvalidModelError
        raise kind(f"cannot read {os.fspath(source)}: {error.strerror}") from None


def as_file(source: Source, folder: Path) -> Path:
    """An absolute path, which cannot be taken for a flag or a verb. A model in memory is written under `folder`."""
    if (given := path_of(source)) is not None:
        return Path(given).absolute()
    (model := folder.absolute() / "source" / "model").parent.mkdir()
    if isinstance(source, ModelFile) and (data := source.data_folder):
        for name, path in source.external_files().items():
            if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(data)) or not path.is_file():
                raise InvalidModelError(f"the model's data in {str(name)!r} is no file inside {data}")
            (model.parent / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, model.parent / name)
        while model.exists():
            model = model.with_name(model.name + "_")
    model.write_bytes(read(source))
    return model
