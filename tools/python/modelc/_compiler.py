"""Runs the native compiler in a process of its own, which keeps LLVM and its threads out of this one."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from . import errors

BINARY = Path(__file__).parent / "bin" / "modelc"

_FAILURES = {2: errors.ArgumentError, 3: errors.InvalidModelError, 4: errors.UnsupportedError, 5: errors.MachineError}


def run(*arguments: str | os.PathLike[str]) -> str:
    """Gives its standard output. What it writes to standard error is passed on, or else is the exception's message."""
    try:
        done = subprocess.run([BINARY, *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise errors.MachineError(f"cannot run the compiler: {error}") from None
    aside = done.stderr.decode(errors="replace")
    if done.returncode < 0:
        raise errors.MachineError(f"the compiler was stopped by signal {-done.returncode}")
    if done.returncode:
        message = aside.strip().removeprefix("error: ") or f"the compiler ended with status {done.returncode}"
        raise _FAILURES.get(done.returncode, errors.CompilerError)(message)
    if aside:
        sys.stderr.write(aside)
    return done.stdout.decode(errors="replace")


def identity() -> bytes:
    """Tells builds of one version apart without reading 100 MB: the linker puts the file's hash in its first page."""
    with BINARY.open("rb") as binary:
        status = os.fstat(binary.fileno())
        return f"{status.st_size} {int(status.st_mtime)} ".encode() + binary.read(4096)


@functools.cache
def native() -> str:
    """What the target `native` means on this machine."""
    return run("targets", "native")
