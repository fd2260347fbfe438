"""Runs `modelc` under a cap on memory and time, and measures it."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

MEMORY_CAP = 2 << 30


@dataclass
class Ending:
    status: int
    """Negative for a signal. SIGXCPU stands for a hang."""
    message: str
    seconds: float
    """Of the processor, which other work on the machine changes less than the clock's."""
    peak_bytes: int


def run(*command: str | Path, most_seconds: int = 120, most_bytes: int = MEMORY_CAP) -> Ending:
    # The cap is on data and not on addresses, since the files of LLVM and of the model are only mapped.
    limits = ["prlimit", f"--data={most_bytes}", f"--cpu={most_seconds}:{most_seconds + 1}", "--core=0"]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([*limits, *command], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        message = errors.read().decode(errors="replace").strip()
    return Ending(process.returncode, message, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
