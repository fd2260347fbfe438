"""A model as a caller gives it: a path, or the file's bytes."""

import os
from pathlib import Path

from .errors import InvalidModelError, MachineError

Source = str | os.PathLike[str] | bytes | bytearray | memoryview
CONTENT = (bytes, bytearray, memoryview)


def read(source: Source) -> bytes:
    if isinstance(source, CONTENT):
        return bytes(source)
    try:
        return Path(source).read_bytes()
    except OSError as error:
        kind = MachineError if isinstance(error, PermissionError) else InvalidModelError
        raise kind(f"cannot read {os.fspath(source)}: {error.strerror}") from None


def as_file(source: Source, folder: Path) -> Path:
    """Bytes are written into the folder. The path is absolute, so it passes for neither a flag nor a verb."""
    if not isinstance(source, CONTENT):
        return Path(source).absolute()
    (folder / "model").write_bytes(source)
    return folder.absolute() / "model"
