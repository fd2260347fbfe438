"""Compiles truncated and byte-flipped copies of real models, and runs those that compile."""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .process import run

# A run may refuse its seeded inputs, an index in them, or the memory that a damaged shape asks for.
COMPILE_STATUSES, RUN_STATUSES = {0, 3, 4}, {0, 2, 3, 4, 5}


def damaged(whole: bytes, seed: int) -> bytes:
    random = np.random.default_rng(seed)
    if random.random() < 0.1:
        return whole[: random.integers(len(whole))]
    data = np.frombuffer(whole, np.uint8).copy()
    # Most of a file is weights, where a flip changes nothing but the answer. Its structure is runs of small bytes.
    structure = np.flatnonzero(np.convolve(data < 0x80, np.ones(12, int), "same") >= 11)
    for _ in range(random.integers(1, 5)):
        place = random.choice(structure) if random.random() < 0.9 else random.integers(len(data))
        data[place] ^= 1 << random.integers(8) if random.random() < 0.7 else random.integers(1, 256)
    return data.tobytes()


def outcome(modelc: Path, model: Path, seed: int, keep: Path) -> str:
    data = damaged(model.read_bytes(), seed)
    with tempfile.TemporaryDirectory() as folder:
        copy, library = Path(folder) / "model", Path(folder) / "model.so"
        copy.write_bytes(data)
        verb, allowed, ending = "compile", COMPILE_STATUSES, run(modelc, copy, "-o", library)
        if ending.status == 0:
            verb, allowed, ending = "run", RUN_STATUSES, run(modelc, "run", library)
    if ending.status in allowed:
        return f"{verb} status {ending.status}"
    keep.mkdir(parents=True, exist_ok=True)
    saved = keep / f"{model.stem}_{seed}{model.suffix}"
    saved.write_bytes(data)
    print(f"{saved}: {verb} ends with {ending.status}: {ending.message[:300]}", flush=True)
    return "failed"


def main() -> int:
    parser = argparse.ArgumentParser(prog="strain.damage", description=__doc__)
    parser.add_argument("modelc", type=Path)
    parser.add_argument("models", type=Path, nargs="+", help="they take turns")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the first copy's")
    parser.add_argument("--keep", type=Path, required=True, help="for the copies that fail")
    given = parser.parse_args()

    def check(seed: int) -> str:
        return outcome(given.modelc, given.models[seed % len(given.models)], seed, given.keep)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        counts = Counter(pool.map(check, range(given.seed, given.seed + given.count)))
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
