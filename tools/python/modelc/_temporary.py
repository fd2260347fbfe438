"""Temporary folders, whose failures are the package's own."""

import atexit
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import MachineError


@contextmanager
def folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="modelc-") as name:
            yield Path(name)
    except OSError as error:
        raise MachineError(f"cannot use a temporary folder: {error}; name another with TMPDIR") from None


@functools.cache
def process_folder() -> Path:
    """One that stays until this process ends. A forked child uses it too, and leaves it be."""
    name, owner = tempfile.mkdtemp(prefix="modelc-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(name, ignore_errors=True)

    return Path(name).absolute()
