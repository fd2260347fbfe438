"""Fills a folder with cases: `python -m reference FOLDER KIND [ARGUMENT...]`. `src/reference.rs` has the kinds."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from . import families, faulty, graphs, interpreters, onnx_quantised, tflite_quantised_layers, tflite_tiny
from .case import Case, Run
from .folder import write


def judge(folder: Path, case: Case, path: Path) -> tuple[dict[str, object], list[Run]]:
    try:
        runs = interpreters.run_case(case, folder / path, np.random.default_rng(0))
    except Exception as error:
        error.add_note(f"in case {case.name}")
        raise
    return {"name": case.name, "model": str(path), "shapes": case.settings}, runs


def save(folder: Path, case: Case) -> Path:
    form, name = case.name.split("/")
    for file, content in {f"{name}.{form}": case.model, **case.files}.items():
        (folder / file).write_bytes(content)
    return Path(f"{name}.{form}")


def fill(folder: str, cases: Iterable[Case]) -> None:
    home = Path(folder)
    write(home, (judge(home, case, save(home, case)) for case in cases))


def main() -> None:
    match sys.argv[1:]:
        case [folder, "cases"]:
            fill(folder, families.cases(*families.UNQUANTISED, graphs, *families.SEQUENTIAL))
        case [folder, "quantised-onnx"]:
            fill(folder, onnx_quantised.cases())
        case [folder, "quantise-onnx", model, shape]:
            fill(folder, onnx_quantised.from_float(Path(model), json.loads(shape)))
        case [folder, "faulty"]:
            fill(folder, faulty.cases())
        case [folder, "quantised-tflite"]:
            fill(folder, families.cases(*families.QUANTISED_TFLITE))
        case [folder, "tiny"]:
            fill(folder, tflite_tiny.cases())
        case [folder, "quantised-layers", model]:
            fill(folder, [tflite_quantised_layers.exposed(Path(model))])
        case [folder, "text-encoder", model, shapes]:
            path, random = Path(model), np.random.default_rng(0)
            feeds = [interpreters.sentences(batch, length, random) for batch, length in json.loads(shapes)]
            results = list(interpreters.onnx_runtime(path, [()] * len(feeds), random, feeds))
            write(Path(folder), [({"name": path.stem, "model": model, "shapes": []}, results)])
        case [folder, "model", model, runs]:
            path = Path(model)
            write(Path(folder), [judge(Path(folder), Case(path.stem, path.read_bytes(), json.loads(runs)), path)])
        case _:
            sys.exit(__doc__)


main()
