"""The on-disk cache of compiled libraries, and of what the compiler says that a model's file declares.

A file is named by the hash of all that decides its content, and appears by an atomic rename. Each library has an empty
lock file beside it, whose time records its last use: touching the library would copy it out of a container's image.
"""

import fcntl
import hashlib
import json
import os
import platform
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import _compiler, _flags, _progress, _source, _temporary
from ._source import ModelFile, Source
from .errors import ArgumentError, MachineError

_DEFAULT_BYTES = 8 << 30
# Another process may be about to load an entry that it used this recently.
_GRACE_SECONDS = 60
_CHANGED = "the model's files or the compiler changed during the compile; try again"


def folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME", "")
    default = Path(shared if os.path.isabs(shared) else os.path.expanduser("~/.cache"), "modelc")
    return Path(os.environ.get("MODELC_CACHE") or default, "libraries").absolute()


def inspect(source: Source) -> ModelFile:
    if isinstance(source, ModelFile):
        return source
    content = _source.read(source)
    file = ModelFile(content, hashlib.sha256(content).hexdigest(), {}, _source.path_of(source))
    return replace(file, declarations=declarations(file))


def declarations(file: ModelFile, *options: str) -> dict[str, Any]:
    """The compiler is asked on first use. It answers quickly, so this takes no lock, and fails to store in silence."""
    path = folder() / f"{_hash(_compiler.identity(), file.digest, options)}.json"
    with suppress(OSError):
        os.utime(path)
    with suppress(OSError):
        return dict(json.loads(path.read_bytes()))
    with _temporary.folder() as temporary:
        text = _compiler.run("inspect", _source.as_file(file, temporary), "--declarations", *options)
        if file.has_changed():
            raise MachineError(_CHANGED)
        with suppress(OSError):
            (answer := temporary / path.name).write_bytes(text.encode())
            path.parent.mkdir(parents=True, exist_ok=True)
            _store(answer, path)
    return dict(json.loads(text))


def compiled(file: ModelFile, arguments: list[str]) -> Path:
    """The library for this model and command line, which is compiled on first use."""
    key, name = _key(file, arguments), repr(file.path) if file.path else "a model"

    def write(library: Path) -> None:
        _progress.announce(f"compiling {name}; later starts will find it in the cache")
        start = time.monotonic()
        _compiler.run(_source.as_file(file, library.parent), *arguments, "-o", library, bar=True)
        if file.has_changed() or _key(file, arguments) != key:
            raise MachineError(_CHANGED)
        _progress.LOG.info("modelc: compiled %s in %.1f s", name, time.monotonic() - start)

    return _entry(key, write, lambda: _progress.announce(f"waiting for {name}, which is being compiled elsewhere"))


def stored(digest: str, content: bytes) -> Path:
    """A file with this content, which is written on first use."""
    return _entry(digest, lambda library: library.write_bytes(content), lambda: None)


_uncached: dict[Path, Path] = {}
"""The libraries that could not be written to the cache: each one's path there, and its temporary path."""


def _entry(key: str, write: Callable[[Path], object], before_waiting: Callable[[], None]) -> Path:
    """The library of this key. If it is missing, one process calls `write` while any others wait."""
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


def _store(file: Path, path: Path) -> None:
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        with shutil.copyfile(file, partial).open("rb") as written:
            os.fsync(written)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path, before_waiting: Callable[[], None]) -> Iterator[None]:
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


def _key(file: ModelFile, arguments: list[str]) -> str:
    others = [Path(each) for each in _flags.named_paths(arguments) if each]
    # A folder of samples may hold a folder for each.
    others += [each for path in others if os.path.isdir(path) for each in sorted([*path.glob("*"), *path.glob("*/*")])]
    others += file.external_files().values()
    is_native = "--target=native" in arguments or not any(each.startswith("--target=") for each in arguments)
    machine = _compiler.native() if is_native else platform.machine()
    return _hash(_compiler.identity(), machine, arguments, file.digest, [(path.name, _digest(path)) for path in others])


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _digest(path: Path) -> bytes | None:
    """`None` for a file that cannot be read, which the compiler then reports."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.digest()
