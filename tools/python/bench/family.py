"""Prints how a library for a family of processors compares with one for this machine. It needs the package."""

import argparse
import os
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

import modelc

SECONDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1,2", help="fixes open extents")
    given = parser.parse_args()
    shapes = dict(setting.rsplit("=", 1) for setting in given.shape)
    targets = "native", os.uname().machine.replace("_", "-")
    models = [modelc.compile(given.model, target=target, shape=shapes, threads=1) for target in targets]
    ports: list[Any] = list(models[0].inputs)
    inputs = [np.ones(port.shape, port.dtype) for port in ports]

    def timed(model: modelc.Model) -> float:
        # The first run takes the caches back from the other library.
        model(*inputs)
        start = time.perf_counter()
        model(*inputs)
        return time.perf_counter() - start

    # They alternate run by run, so that whatever else the machine does slows both.
    ratios, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        native, family = map(timed, models)
        ratios.append(family / native)
    sizes = " | ".join(f"{os.path.getsize(model.path) / 1e6:.2f}" for model in models)
    print(f"| `{given.model.stem}` | {statistics.median(ratios):.2f} | {sizes} |")


if __name__ == "__main__":
    main()
