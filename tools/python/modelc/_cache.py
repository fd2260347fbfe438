"""The folder of libraries that outlast a process. Each is named for all that decides its bytes, and appears whole.

An entry is a library and an empty lock, whose time is that of its last use: to touch the library itself would copy it
out of a container's image.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import _compiler, _progress, _source, _temporary
from ._source import Source
from .errors import ArgumentError, MachineError

_DEFAULT_BYTES = 8 << 30
# Another process may be about to load an entry that it used this recently.
_GRACE_SECONDS = 60


def folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME", "")
    default = Path(shared if os.path.isabs(shared) else os.path.expanduser("~/.cache"), "modelc")
    return Path(os.environ.get("MODELC_CACHE") or default, "libraries").absolute()


def compiled(source: Source, arguments: list[str]) -> Path:
    """The library for this model and command line, which is compiled on first use."""
    key, name = _key(source, arguments), _source.describe(source)

    def write(library: Path) -> None:
        _progress.announce(f"compiling {name}; later starts will find it in the cache")
        start = time.monotonic()
        _compiler.run(_source.as_file(source, library.parent), *arguments, "-o", library, bar=True)
        if _key(source, arguments) != key:
            raise MachineError("the model's files or the compiler changed during the compile; try again")
        _progress.LOG.info("modelc: compiled %s in %.1f s", name, time.monotonic() - start)

    return _entry(key, write, lambda: _progress.announce(f"waiting for {name}, which is being compiled elsewhere"))


def stored(digest: str, content: bytes) -> Path:
    """A file with this content, which is written on first use."""
    return _entry(digest, lambda library: library.write_bytes(content), lambda: None)


_uncached: dict[Path, Path] = {}
"""Where this process holds each entry that the cache could not take."""


def _entry(key: str, write: Callable[[Path], object], before_waiting: Callable[[], None]) -> Path:
    path, limit = folder() / f"{key}.so", _limit()
    if found := _find(path):
        return found
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(path.with_suffix(".lock"), before_waiting))
        if found := _find(path):
            return found
        write(library := stack.enter_context(_temporary.folder()) / "library.so")
        try:
            _store(library, path)
        except OSError as error:
            advice = "so the library will not outlast this process; name another folder with MODELC_CACHE"
            _progress.LOG.warning("modelc: cannot write to %s (%s), %s", path.parent, error.strerror, advice)
            _uncached[path] = library.replace(_temporary.process_folder() / path.name)
            return _uncached[path]
    _evict(path, limit)
    return path


def _find(path: Path) -> Path | None:
    with suppress(OSError):
        path.with_suffix(".lock").touch()
    return next((each for each in (path, _uncached.get(path)) if each and os.access(each, os.R_OK)), None)


def _store(library: Path, path: Path) -> None:
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        with shutil.copyfile(library, partial).open("rb") as written:
            os.fsync(written)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path, before_waiting: Callable[[], None]) -> Iterator[None]:
    """Lets one of many workers do the work while the others wait."""
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            before_waiting()
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough if a child was forked meanwhile, since that shares the lock.
            fcntl.flock(lock, fcntl.LOCK_UN)


def _limit() -> int:
    text = os.environ.get("MODELC_CACHE_BYTES") or str(_DEFAULT_BYTES)
    if not text.isdecimal():
        raise ArgumentError(f"MODELC_CACHE_BYTES is {text!r}, but must be a number of bytes")
    return int(text)


def _evict(newest: Path, limit: int) -> None:
    """Removes the entries that were used longest ago until the rest fit. A model that is loaded keeps its file open."""
    entries: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    for path in newest.parent.glob("[0-9a-f]" * len(newest.stem) + ".*"):
        with suppress(OSError):
            entries[path.stem][path] = path.stat()

    def last_use(files: dict[Path, os.stat_result]) -> float:
        return max((status.st_mtime for status in files.values()), default=0)

    excess = sum(status.st_size for files in entries.values() for status in files.values()) - limit
    for files in sorted(entries.values(), key=last_use):
        if excess <= 0 or last_use(files) > time.time() - _GRACE_SECONDS or newest in files:
            return
        for path, status in files.items():
            with suppress(OSError):
                path.unlink()
                excess -= status.st_size


def _key(source: Source, arguments: list[str]) -> str:
    content = _source.read(source)
    files = [Path(argument.partition("@")[2]) for argument in arguments if argument.startswith("--data-layout=@")]
    files += _source.external_files(source, content).values()
    is_native = "--target=native" in arguments or not any(argument.startswith("--target=") for argument in arguments)
    machine = _compiler.native() if is_native else platform.machine()
    parts = (
        _compiler.identity(),
        machine,
        arguments,
        hashlib.sha256(content).digest(),
        [_digest(path) for path in files],
    )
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
