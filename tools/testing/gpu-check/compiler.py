"""Runs the bundle's modelc. Libraries stay in the work folder until the program or the model changes."""

import fcntl
import hashlib
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cases import Case


class CompileFailed(Exception):
    pass


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder and keeps other processes out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def words(flags: str) -> list[str]:
    """Splits as a shell does, and joins `--target` and `--numerics` with their values."""
    result: list[str] = []
    for word in shlex.split(flags):
        if result and result[-1] in ("--target", "--numerics"):
            result[-1] += f"={word}"
        else:
            result.append(word)
    return result


@dataclass(frozen=True)
class Compiler:
    program: Path
    work: Path
    flags: Sequence[str] = ("--target=cuda",)

    def with_flags(self, flags: str) -> "Compiler":
        """Adds flags. Their targets and numerics take the place of the earlier ones."""
        new = words(flags)
        given = tuple(key for key in ("--target=", "--numerics=") if any(word.startswith(key) for word in new))
        return replace(self, flags=[word for word in self.flags if not word.startswith(given)] + new)

    @property
    def device(self) -> str:
        """Where the libraries run, by PyTorch's name for it."""
        first = next(word for word in self.flags if word.startswith("--target="))
        return "cuda" if first.startswith("--target=cuda") else "cpu"

    def arguments(self, case: Case) -> list[str]:
        return [str(case.model), *case.flags, *self.flags]

    def library(self, case: Case) -> Path:
        versions = [(path.stat().st_size, path.stat().st_mtime_ns) for path in (self.program, case.model)]
        key = hashlib.sha256(repr((versions, self.arguments(case))).encode()).hexdigest()[:16]
        return self.work / "libraries" / key / f"{case.model.stem}.so"

    def build(self, case: Case) -> Path:
        library = self.library(case)
        with locked(library.parent):
            if not library.exists():
                command = [str(self.program), *self.arguments(case), "-o", str(library)]
                done = subprocess.run(command, capture_output=True, text=True, errors="replace")
                if done.returncode:
                    raise CompileFailed(f"modelc ended with status {done.returncode}: {done.stderr.strip()[:2000]}")
        return library
