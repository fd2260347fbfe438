"""Reads and writes a folder of cases, in the form that the package `reference` gives them, with rules added."""

import io
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from comparison import Rule
from library import CODES, DTYPES, Array


@dataclass
class Run:
    inputs: list[Array]
    outputs: list[Array]


@dataclass
class Case:
    name: str
    model: Path
    runs: list[Run]
    """They share a session, so state lasts from one to the next."""
    flags: list[str] = field(default_factory=list)
    rules: dict[str, list[Rule]] = field(default_factory=dict)
    """For each mode of `--numerics` that the case is checked in, a rule for each output."""


def load(folder: Path) -> list[Case]:
    data = io.BytesIO((folder / "tensors.bin").read_bytes())

    def arrays(tensors: list[dict[str, Any]]) -> list[Array]:
        return [np.frombuffer(data.read(t["size"]), DTYPES[t["dtype"]]).reshape(t["shape"]).copy() for t in tensors]

    cases = []
    for row in json.loads((folder / "index.json").read_text()):
        runs = [Run(arrays(run["inputs"]), arrays(run["outputs"])) for run in row["runs"]]
        flags = [*row.get("flags", ()), *(f"--shape={shape}" for shape in row.get("shapes", ()))]
        rules = {mode: [Rule(**rule) for rule in rules] for mode, rules in row.get("rules", {}).items()}
        cases.append(Case(row["name"], folder / row["model"], runs, flags, rules))
    return cases


def save(folder: Path, cases: Iterable[Case]) -> None:
    """The models lie in the folder already. The index is written last, so a folder that has one is whole."""
    index = []
    with (folder / "tensors.bin").open("wb") as data:

        def store(array: Array) -> dict[str, object]:
            return {"dtype": CODES[array.dtype], "shape": array.shape, "size": data.write(array.tobytes())}

        for case in cases:
            runs = [{"inputs": [*map(store, run.inputs)], "outputs": [*map(store, run.outputs)]} for run in case.runs]
            rules = {mode: [*map(asdict, rules)] for mode, rules in case.rules.items()}
            index.append(dict(name=case.name, model=case.model.name, flags=case.flags, rules=rules, runs=runs))
    (folder / "index.part").write_text(json.dumps(index))
    (folder / "index.part").replace(folder / "index.json")


def bundled(group: str) -> list[Case]:
    """The bundle's `cases` or `models`."""
    folders = sorted((Path(__file__).resolve().parent / "data" / group).iterdir())
    return [case for folder in folders for case in load(folder)]


def named(name: str) -> Case:
    for case in bundled("cases"):
        if case.name == name:
            return case
    raise LookupError(f"the bundle has no case {name}")
