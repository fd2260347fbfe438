"""The folder of libraries that outlast a process. Each is named for all that decides its bytes, and appears whole."""

import fcntl
import hashlib
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import _compiler, _onnx_file, _source
from ._source import Source
from .errors import MachineError


def folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME", "")
    default = Path(shared if os.path.isabs(shared) else os.path.expanduser("~/.cache"), "modelc")
    return Path(os.environ.get("MODELC_CACHE") or default, "libraries").absolute()


def compiled(source: Source, words: list[str]) -> Path:
    """The library for this model and command line, which is compiled on first use."""
    key = _key(source, words)

    def write(library: Path) -> None:
        _compiler.run(_source.as_file(source, library.parent), *words, "-o", library)
        if _key(source, words) != key:
            raise MachineError("the model's files or the compiler changed during the compile; try again")

    return _entry(key, write)


def stored(digest: str, content: bytes) -> Path:
    """A file with this content, which is written on first use."""
    return _entry(digest, lambda library: library.write_bytes(content))


def _entry(key: str, write: Callable[[Path], object]) -> Path:
    path = folder() / f"{key}.so"
    try:
        if path.exists():
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            if not path.exists():
                write(library := Path(scratch, "library.so"))
                with library.open("rb") as written:
                    os.fsync(written)
                library.replace(path)
        return path
    except OSError as error:
        raise MachineError(f"cannot use the cache: {error}; name another folder with MODELC_CACHE") from None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Lets one of many workers do the work while the others wait."""
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough if a child was forked meanwhile, since that shares the lock.
            fcntl.flock(lock, fcntl.LOCK_UN)


def _key(source: Source, words: list[str]) -> str:
    content = _source.read(source)
    files = [Path(word.partition("@")[2]) for word in words if word.startswith("--data-layout=@")]
    if not isinstance(source, _source.CONTENT):
        # The compiler refuses a name that leaves the model's folder, so no such file is read here either.
        names = map(Path, _onnx_file.external_files(content))
        files += [Path(source).parent / name for name in names if not name.is_absolute() and ".." not in name.parts]
    is_native = "--target=native" in words or not any(word.startswith("--target=") for word in words)
    machine = _compiler.native() if is_native else platform.machine()
    parts = (_compiler.identity(), machine, words, hashlib.sha256(content).digest(), [_digest(path) for path in files])
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _digest(path: Path) -> bytes | None:
    """Nothing for a file that cannot be read, which the compiler then reports."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.digest()
