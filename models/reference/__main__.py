"""Fills a folder with cases: `FOLDER cases`, `FOLDER faulty`, or `FOLDER model PATH RUNS` for one model."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx

from . import (
    faulty,
    graphs,
    interpreters,
    onnx_breadth,
    onnx_operators,
    onnx_quantised,
    onnx_structure,
    recurrent,
    sequential,
    tflite_builtins,
    tflite_control,
    tflite_operators,
    tflite_quantised_layers,
    tflite_quantised_operators,
    tflite_quantised_recurrent,
)
from .case import Array, Case


def write(folder: Path, cases: Iterable[tuple[Case, Path]]) -> None:
    """Writes `tensors.bin`, then the `index.json` that describes it."""
    index = []
    with (folder / "tensors.bin").open("wb") as data:

        def store(array: Array) -> dict[str, object]:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            return {"dtype": dtype, "shape": array.shape, "size": data.write(array.tobytes())}

        for case, path in cases:
            random = np.random.default_rng(0)
            try:
                results = interpreters.run_case(case, folder / path, random)
            except Exception as error:
                error.add_note(f"in case {case.name}")
                raise
            runs = [{"inputs": [*map(store, inputs)], "outputs": [*map(store, outputs)]} for inputs, outputs in results]
            index.append({"name": case.name, "model": str(path), "shapes": case.settings, "runs": runs})
    (folder / "index.part").write_text(json.dumps(index))
    (folder / "index.part").rename(folder / "index.json")


def save(folder: Path, cases: Iterable[Case]) -> Iterable[tuple[Case, Path]]:
    for case in cases:
        form, name = case.name.split("/")
        path = Path(f"{name}.{form}")
        (folder / path).write_bytes(case.model)
        for file, content in case.files.items():
            (folder / file).write_bytes(content)
        yield case, path


def main() -> None:
    match sys.argv[1:]:
        case [folder, "cases"]:
            cases = [
                *onnx_operators.cases(),
                *onnx_breadth.cases(),
                *tflite_operators.cases(),
                *tflite_builtins.cases(),
                *tflite_control.cases(),
                *graphs.cases(),
                *onnx_structure.cases(),
                *sequential.cases(),
                *recurrent.cases(),
            ]
            write(Path(folder), save(Path(folder), cases))
        case [folder, "quantised-onnx"]:
            write(Path(folder), save(Path(folder), onnx_quantised.cases()))
        case [folder, "quantise-onnx", model, shape]:
            write(Path(folder), save(Path(folder), onnx_quantised.from_float(Path(model), json.loads(shape))))
        case [folder, "faulty"]:
            write(Path(folder), save(Path(folder), faulty.cases()))
        case [folder, "quantised-tflite"]:
            families = tflite_quantised_layers, tflite_quantised_operators, tflite_quantised_recurrent
            write(Path(folder), save(Path(folder), (case for family in families for case in family.cases())))
        case [folder, "quantised-layers", model]:
            write(Path(folder), save(Path(folder), [tflite_quantised_layers.exposed(Path(model))]))
        case [folder, "model", model, runs]:
            path = Path(model)
            write(Path(folder), [(Case(path.stem, path.read_bytes(), json.loads(runs)), path)])
        case _:
            sys.exit(__doc__)


main()
