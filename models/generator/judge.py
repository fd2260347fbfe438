"""Runs a trial in its format's interpreter and, through `modelc-fuzz`, as a library and in coco's evaluator."""

import base64
import json
import os
import select
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from comparison import Mismatch, Rule, compare
from reference.case import Array

from .interpreter import Interpreter, Refused, check_shapes
from .trial import Compiler, Trial, replay

# Of the largest magnitude in the output, or of 1. Rounding stays some twenty times below it.
TOLERANCE = 5e-5
# Only a compile or a run that never ends takes this long.
MOST_SECONDS = 300
UNJUDGED = "crashed their interpreter, and so were compared only with the evaluator"
REFUSAL = "modelc refuses the graph"


def encode(array: Array) -> dict[str, object]:
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return {"dtype": code, "shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def decode(tensor: dict[str, Any]) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(tensor["dtype"])
    return np.frombuffer(base64.b64decode(tensor["data"]), dtype).reshape(tensor["shape"])


def difference(outputs: list[Array], expected: list[Array], label: str) -> str | None:
    try:
        compare(outputs, expected, [Rule(of_largest=TOLERANCE)] * len(expected), label)
    except Mismatch as mismatch:
        return str(mismatch)
    return None


def hostile(array: Array, random: np.random.Generator) -> Array:
    """A third of its elements are the worst of their type."""
    if array.dtype.kind == "f":
        worst = [np.nan, np.inf, -np.inf, np.finfo(array.dtype).max, np.finfo(array.dtype).smallest_subnormal]
    elif array.dtype.kind in "iu":
        worst = [np.iinfo(array.dtype).min, np.iinfo(array.dtype).max, 100, -(array.dtype.kind == "i")]
    else:
        return array
    chosen = random.choice(np.array(worst, array.dtype), array.shape)
    return np.where(random.random(array.shape) < 1 / 3, chosen, array)


class Judge:
    """The compiler runs in a process of its own, so that a crash is one more kind of failure."""

    def __init__(self, program: Path, driver: Path | None = None) -> None:
        self.command = [program, *([driver] if driver else [])]
        self.interpreter = Interpreter()
        self.start()
        self.remark: str | None = None
        """What was unusual about the latest trial."""

    def start(self) -> None:
        # Each core has a judge of its own.
        environment = os.environ | {"RAYON_NUM_THREADS": "1", "MODELC_EMULATOR_CAPABILITY": "90"}
        self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers = self.process.stdin, self.process.stdout
        self.compiler = Compiler(**json.loads(self.answers.readline()))

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def stop(self) -> None:
        """It ends with its standard input, and then writes any coverage."""
        self.process.communicate()
        self.interpreter.stop()

    def ask(self, request: dict[str, object]) -> dict[str, Any]:
        self.requests.write(json.dumps(request).encode() + b"\n")
        self.requests.flush()
        answered, _, _ = select.select([self.answers], [], [], MOST_SECONDS)
        if answered and (line := self.answers.readline()):
            answer = dict(json.loads(line))
            # A fault on a GPU lasts as long as the process.
            if "error" in answer and not answer["unsupported"]:
                self.kill()
                self.start()
            return answer
        self.kill()
        fault = f"it crashed with status {self.process.returncode}" if answered else "it never ended"
        self.start()
        return {"error": fault, "unsupported": False}

    def fault(self, trial: Trial) -> str | None:
        """Up to its first colon, the text says what kind of failure it is."""
        self.remark = None
        fault = self.attempt(trial)
        if not (fault and fault.startswith(REFUSAL)):
            return fault
        # Some operators need fixed extents, as docs/operators.md says.
        self.remark = "were refused until their extents were fixed"
        plain = replay(trial.recipe, self.compiler, hides=False)
        assert plain
        plain.case.settings, plain.settings["dims"], plain.resized = plain.fixed_shapes, [], None
        return self.attempt(plain)

    def attempt(self, trial: Trial) -> str | None:
        case, random = trial.case, np.random.default_rng(0)
        risky = [[hostile(array, random) for array in feed] for feed in case.feeds if trial.has_hostile_run]
        try:
            runs = self.interpreter.run(case)
        except Refused as error:
            return f"the interpreter refuses the graph: {error}"
        if trial.resized:
            more = None
            with suppress(Refused):
                shapes = [array.shape for array in trial.resized]
                check_shapes(case, shapes)
                more = runs and self.interpreter.run(replace(case, runs=[shapes], feeds=[trial.resized]))
            runs, risky = (runs + more, risky) if runs and more else (runs, [*risky, trial.resized])
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(trial.case.model)
            request = trial.settings | {"model": file.name, "shapes": trial.case.settings}
            request["runs"] = [[*map(encode, inputs)] for inputs in ([run[0] for run in runs] if runs else case.feeds)]
            request["risky"] = [[*map(encode, inputs)] for inputs in risky]
            # LiteRT's integers are those of `exact`, so it can judge `standard` only through the evaluator's two.
            request["defined_by_exact"] = trial.case.kernels is not None
            answer = self.ask(request)
        if "error" in answer:
            return f"{REFUSAL if answer['unsupported'] else 'modelc fails'}: {answer['error']}"
        outputs = {name: [[*map(decode, run)] for run in each] for name, each in answer.items()}
        outputs["interpreter"] = [expected for _, expected in runs or ()]
        pairs = [("evaluator", "interpreter"), ("library", "evaluator"), ("library", "interpreter")]
        if not runs:
            self.remark, pairs = UNJUDGED, [("library", "evaluator")]
        elif "exact evaluator" in outputs:
            pairs = [("exact evaluator", "interpreter"), ("library", "evaluator")]
        for subject, reference in pairs:
            for number, (got, wanted) in enumerate(zip(outputs[subject], outputs[reference], strict=True)):
                if text := difference(got, wanted, f"in run {number}"):
                    return f"the {subject} differs from the {reference}: {text}"
        return None
