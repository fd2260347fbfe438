"""Runs the native compiler in a process of its own, which keeps LLVM and its threads out of this one."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from . import _progress, errors

BINARY = Path(__file__).parent / "bin" / "modelc"

_FAILURES = {2: errors.ArgumentError, 3: errors.InvalidModelError, 4: errors.UnsupportedError, 5: errors.MachineError}


def run(*arguments: str | os.PathLike[str], bar: bool = False) -> str:
    """Gives its standard output. What it writes to standard error is passed on, or else is the exception's message.

    With `bar`, a terminal shows its progress in place of that output.
    """
    command = [BINARY, *arguments]
    try:
        if bar and _progress.is_terminal():
            done = _progress.run_with_bar(command)
        else:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise errors.MachineError(f"cannot run the compiler: {error}") from None
    stderr = done.stderr.decode(errors="replace")
    if done.returncode < 0:
        raise errors.MachineError(f"the compiler was stopped by signal {-done.returncode}")
    if done.returncode:
        message = stderr.strip().removeprefix("error: ") or f"the compiler ended with status {done.returncode}"
        raise _FAILURES.get(done.returncode, errors.CompilerError)(message)
    if stderr:
        sys.stderr.write(stderr)
    return done.stdout.decode(errors="replace")


def identity() -> bytes:
    """Tells builds of one version apart without reading 100 MB: the linker puts the file's hash in its first page."""
    with BINARY.open("rb") as binary:
        return f"{os.fstat(binary.fileno()).st_size} ".encode() + binary.read(4096)


@functools.cache
def native() -> str:
    """What the target `native` means on this machine."""
    return run("targets", "native")
