"""A temporary folder whose failures are the package's own."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import MachineError


@contextmanager
def scratch() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="modelc-") as folder:
            yield Path(folder)
    except OSError as error:
        raise MachineError(f"cannot use a temporary folder: {error}; name another with TMPDIR") from None
