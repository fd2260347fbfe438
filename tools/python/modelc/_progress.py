"""Announces that a compile is under way: on the terminal if there is one, and otherwise in the log."""

import logging
import os
import sys

LOG = logging.getLogger("modelc")


def is_terminal() -> bool:
    """False in a program that has replaced `sys.stderr`, such as a notebook."""
    return sys.stderr is sys.__stderr__ and os.isatty(2)


def announce(message: str) -> None:
    if is_terminal():
        print(f"modelc: {message}", file=sys.stderr, flush=True)
    else:
        # A program that sets up no logging shows nothing below this level.
        LOG.warning("modelc: %s", message)
