"""Writes the tensors and the index of a folder of cases, which `src/reference.rs` reads."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx

from .case import Array, Run


def write(folder: Path, cases: Iterable[tuple[dict[str, object], Sequence[Run]]]) -> None:
    """Each case is its row of the index and its runs. The index comes last, so a folder that has one is whole."""
    index = []
    with (folder / "tensors.bin").open("wb") as data:

        def store(array: Array) -> dict[str, object]:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            return {"dtype": dtype, "shape": array.shape, "size": data.write(array.tobytes())}

        for row, runs in cases:
            stored = [{"inputs": [*map(store, inputs)], "outputs": [*map(store, outputs)]} for inputs, outputs in runs]
            index.append({**row, "runs": stored})
    (folder / "index.part").write_text(json.dumps(index))
    (folder / "index.part").rename(folder / "index.json")
