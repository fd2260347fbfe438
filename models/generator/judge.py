"""Runs a trial in its format's interpreter and, through `modelc-fuzz`, as a library and in coco's evaluator."""

import base64
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from reference import interpreters
from reference.case import Array

from .trial import Compiler, Trial

# Of the largest magnitude in the output, or of 1. Rounding stays some twenty times below it.
TOLERANCE = 5e-5
# Only a compile or a run that never ends takes this long.
MOST_SECONDS = 300


def encode(array: Array) -> dict[str, object]:
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return {"dtype": code, "shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def decode(tensor: dict[str, Any]) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(tensor["dtype"])
    return np.frombuffer(base64.b64decode(tensor["data"]), dtype).reshape(tensor["shape"])


def difference(outputs: list[Array], expected: list[Array]) -> str | None:
    if len(outputs) != len(expected):
        return f"there are {len(outputs)} outputs, not {len(expected)}"
    for place, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"output {place} is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
        tolerance = TOLERANCE * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
        wrong = np.flatnonzero(~(np.abs(got.astype(np.float64) - wanted) <= tolerance))
        if wrong.size:
            first = f"element {wrong[0]} is {got.flat[wrong[0]]}, not {wanted.flat[wrong[0]]}"
            return f"output {place} of shape {list(got.shape)} has {wrong.size} wrong elements; {first}"
    return None


class Judge:
    """The compiler runs in a process of its own, so that a crash is one more kind of failure."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.start()

    def start(self) -> None:
        # Each core has a judge of its own.
        environment = os.environ | {"RAYON_NUM_THREADS": "1"}
        self.process = subprocess.Popen([self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers = self.process.stdin, self.process.stdout
        self.compiler = Compiler(**json.loads(self.answers.readline()))

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()

    def ask(self, request: dict[str, object]) -> dict[str, Any]:
        self.requests.write(json.dumps(request).encode() + b"\n")
        self.requests.flush()
        answered, _, _ = select.select([self.answers], [], [], MOST_SECONDS)
        if answered and (line := self.answers.readline()):
            return dict(json.loads(line))
        self.stop()
        fault = f"it crashed with status {self.process.returncode}" if answered else "it never ended"
        self.start()
        return {"error": fault, "unsupported": False}

    def fault(self, trial: Trial) -> str | None:
        """Up to its first colon, the text says what kind of failure it is."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"model.{trial.form}"
            path.write_bytes(trial.model)
            shapes = [shape for _, shape, _ in trial.inputs]
            try:
                [(inputs, expected)] = interpreters.run(trial.model, path, [shapes], np.random.default_rng(0))
            except Exception as error:
                return f"the interpreter refuses the graph: {error}"
            request = trial.settings | {"model": str(path), "inputs": [encode(array) for array in inputs]}
            answer = self.ask(request | {"shapes": shape_flags(trial, True)})
            # Some operators need fixed extents, as docs/operators.md says.
            if answer.get("unsupported"):
                answer = self.ask(request | {"shapes": shape_flags(trial, False)})
        if "error" in answer:
            return f"modelc fails: {answer['error']}"
        library, evaluator = ([decode(tensor) for tensor in answer[key]] for key in ("library", "evaluator"))
        for subject, outputs, reference, wanted in (
            ("evaluator", evaluator, "interpreter", expected),
            ("library", library, "evaluator", evaluator),
            ("library", library, "interpreter", expected),
        ):
            if text := difference(outputs, wanted):
                return f"the {subject} differs from the {reference}: {text}"
        return None


def shape_flags(trial: Trial, leave_open: bool) -> list[str]:
    return [
        f"{name}={','.join('?' if leave_open and axis == open_axis else str(n) for axis, n in enumerate(shape))}"
        for name, shape, open_axis in trial.inputs
        if open_axis is not None
    ]
