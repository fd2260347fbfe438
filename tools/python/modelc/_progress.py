"""Tells whoever waits that a compile is under way: on the terminal if there is one, and otherwise in the log."""

import fcntl
import io
import logging
import os
import subprocess
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import suppress

LOG = logging.getLogger("modelc")


def is_terminal() -> bool:
    """A program that has replaced `sys.stderr` gets the log."""
    return sys.stderr is sys.__stderr__ and os.isatty(2)


def announce(message: str) -> None:
    if is_terminal():
        print(f"modelc: {message}", file=sys.stderr, flush=True)
    else:
        # A program that sets up no logging shows nothing below this level.
        LOG.warning("modelc: %s", message)


def run_with_bar(command: Sequence[str | os.PathLike[str]]) -> subprocess.CompletedProcess[bytes]:
    """Gives the compiler a terminal of its own, so that its bar is passed on and its error is kept for an exception."""
    reading, writing = os.openpty()
    with open(reading, "rb", buffering=0) as screen:
        with open(writing, "wb") as terminal:
            tty.setraw(writing)
            fcntl.ioctl(terminal, termios.TIOCSWINSZ, fcntl.ioctl(sys.stderr, termios.TIOCGWINSZ, bytes(8)))
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=terminal)
        error = b""
        with child:
            try:
                for text in _pieces(screen):
                    bar, *rest = (b"", text) if error else text.partition(b"error: ")
                    error += b"".join(rest)
                    print(bar.decode(errors="replace"), end="", file=sys.stderr, flush=True)
            except BaseException:
                child.terminate()
                raise
    return subprocess.CompletedProcess(command, child.returncode, b"", error)


def _pieces(screen: io.FileIO) -> Iterator[bytes]:
    # A terminal reports its end as an error.
    with suppress(OSError):
        while text := screen.read(1 << 16):
            yield text
