"""Temporary folders."""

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
    """Any `OSError`, in making the folder or in the block, becomes a `MachineError`."""
    try:
        with tempfile.TemporaryDirectory(prefix="modelc-") as name:
            yield Path(name)
    except OSError as error:
        raise MachineError(f"cannot use a temporary folder: {error}; name another with TMPDIR") from None


@functools.cache
def process_folder() -> Path:
    """A folder that is removed when this process exits. A forked child shares it, and does not remove it."""
    name, owner = tempfile.mkdtemp(prefix="modelc-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(name, ignore_errors=True)

    return Path(name).absolute()
