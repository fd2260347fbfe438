"""Packs the bundle. Streams of xz may follow one another, so each suite is compressed once and then only copied."""

import argparse
import hashlib
import lzma
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import suites
from cases import Case, save

HERE = Path(__file__).resolve().parent
COMPARISON = suites.MODELS / "comparison.py"
MOST_BYTES = 50_000_000
DATA = [{"id": lzma.FILTER_LZMA2, "preset": 0}]
CODE = [{"id": lzma.FILTER_X86}, *DATA]
"""The quickest preset, since the program is compressed at every packing. Gzip would leave no room for a list."""
CHUNK = 4 << 20
"""The bytes that one thread compresses at a time."""


def members(files: Iterable[tuple[str, Path]], filters: list[dict[str, int]]) -> bytes:
    """A compressed part of an archive, without the mark that ends it."""
    plain = bytearray()
    for name, path in files:
        member, status = tarfile.TarInfo(f"gpu-bundle/{name}"), path.stat()
        member.size, member.mtime = status.st_size, int(status.st_mtime)
        member.mode = 0o755 if status.st_mode & 0o100 else 0o644
        plain += member.tobuf() + path.read_bytes() + bytes(-member.size % tarfile.BLOCKSIZE)
    with ThreadPoolExecutor() as pool:
        chunks = (plain[start : start + CHUNK] for start in range(0, len(plain), CHUNK))
        return b"".join(pool.map(partial(lzma.compress, filters=filters), chunks))


def part(cache: Path, name: str, make: Callable[[Path], list[Case]], question: bytes) -> bytes:
    """`question` is all that the suite depends on."""
    path = cache / f"{name.replace('/', '-')}-{hashlib.sha256(question).hexdigest()[:16]}.xz"
    if not path.exists():
        print(f"making {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache) as temporary:
            folder = Path(temporary)
            save(folder, make(folder))
            packed = members(((f"data/{name}/{file.name}", file) for file in sorted(folder.iterdir())), DATA)
            (folder / "part").write_bytes(packed)
            (folder / "part").replace(path)
    return path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modelc", type=Path, help="the static program")
    parser.add_argument("out", type=Path, help="the .tar.xz file")
    parser.add_argument("--cache", type=Path, required=True, help="the folder for the compressed suites")
    parser.add_argument("--fetch", type=shlex.split, required=True, help="the command that fetches a manifest's file")
    parser.add_argument("--list", type=Path, help="further models: on each line, a file and its flags")
    options = parser.parse_args()
    cache = options.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)

    def fetch(name: str) -> Path:
        return Path(subprocess.check_output([*options.fetch, name], text=True).strip())

    sources = [*sorted(suites.MODELS.glob("reference/*.py")), suites.MODELS / "requirements.txt"]
    question = b"".join(map(Path.read_bytes, [*sources, HERE / "suites.py", HERE / "cases.py", COMPARISON]))
    generated = suites.operators, suites.quantised_onnx, suites.quantised_tflite, suites.tiles
    parts = [part(cache, f"cases/{make.__name__}", make, question) for make in generated]
    checksums = (suites.MODELS / "src/manifest.rs").read_bytes()
    parts.append(part(cache, "models/manifest", partial(suites.manifest, fetch), question + checksums))
    for line in filter(None, map(str.split, options.list.read_text().splitlines() if options.list else ())):
        model = Path(line[0])
        asked = repr(line[1:]).encode() + model.read_bytes()
        name = f"models/{model.stem}-{hashlib.sha256(asked).hexdigest()[:6]}"
        parts.append(part(cache, name, partial(suites.listed, options.modelc.resolve(), line), question + asked))

    scripts = [*sorted(HERE.glob("*.py")), COMPARISON]
    program = [(path.name, path) for path in scripts if path.name not in ("pack.py", "suites.py")]
    parts += [members([*program, ("modelc", options.modelc)], CODE), lzma.compress(bytes(2 * tarfile.BLOCKSIZE))]
    size = sum(map(len, parts))
    if size > MOST_BYTES:
        options.out.unlink(missing_ok=True)
        sys.exit(f"error: the bundle would have {size / 1e6:.1f} MB, past {MOST_BYTES / 1e6:.0f}; shorten the list")
    options.out.write_bytes(b"".join(parts))
    print(f"{options.out}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
