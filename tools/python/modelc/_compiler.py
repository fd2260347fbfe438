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
    """Gives its standard output. Its standard error is passed on, or becomes the exception's message if it fails.

    With `bar`, a terminal shows a progress bar, and there is no output.
    """
    command, stdout = [BINARY, *arguments], subprocess.PIPE
    if bar and _progress.is_terminal():
        command, stdout = [*command, "--progress-on-stdout"], sys.stderr.fileno()
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE)
    except OSError as error:
        raise errors.MachineError(f"cannot run the compiler: {error}") from None
    check(done.returncode, done.stderr)
    return (done.stdout or b"").decode(errors="replace")


def check(status: int, stderr: bytes) -> None:
    """Raises the failure that the status stands for, or else passes the standard error on."""
    text = stderr.decode(errors="replace")
    if status < 0:
        raise errors.MachineError(f"the compiler was stopped by signal {-status}")
    if status:
        message = text.strip().removeprefix("error: ") or f"the compiler ended with status {status}"
        raise _FAILURES.get(status, errors.CompilerError)(message)
    if text:
        sys.stderr.write(text)


def identity() -> bytes:
    """Identifies the compiler's build without reading 100 MB: the linker puts a build ID in the file's first page."""
    try:
        with BINARY.open("rb") as binary:
            return f"{os.fstat(binary.fileno()).st_size} ".encode() + binary.read(4096)
    except OSError as error:
        raise errors.MachineError(f"cannot run the compiler: {error}") from None


@functools.cache
def native() -> str:
    """What the target `native` means on this machine."""
    return run("targets", "native")
