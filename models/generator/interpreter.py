"""Runs a case in its format's interpreter, on its own inputs where it has any."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from reference import interpreters
from reference.case import Case, Run, Shapes

from .graph import all_nodes

Runs = list[Run]


def interpret(case: Case) -> Runs:
    random = np.random.default_rng(0)
    if case.name.startswith("tflite"):
        return list(interpreters.litert(case, random))
    return list(interpreters.onnx_runtime(case.model, case.runs, random, case.feeds))


class Refused(Exception):
    """The interpreter takes the model or its inputs for invalid."""


def check_shapes(case: Case, shapes: Shapes) -> None:
    """ONNX Runtime lets pass what ONNX does not, such as joining empty tensors that do not fit."""
    if not case.name.startswith("onnx"):
        return
    model = onnx.load_from_string(case.model)
    # Inference does not follow shapes out of a body.
    operators = {
        node.op_type for node in all_nodes([*model.graph.node, *(n for each in model.functions for n in each.node)])
    }
    is_empty = any(0 in shape for shape in [*shapes, *(array.shape for array in case.feeds[0])])
    if is_empty and "Concat" in operators and operators & {"If", "Loop"}:
        raise Refused
    for port, shape in zip(model.graph.input, shapes, strict=False):
        for dim, extent in zip(port.type.tensor_type.shape.dim, shape, strict=False):
            dim.dim_value = extent
    try:
        onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        raise Refused from error


class Interpreter:
    """Interprets in a process of its own, since a few valid graphs crash LiteRT."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        command, folder, pipe = [sys.executable, "-m", __name__], Path(__file__).parents[1], subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def stop(self) -> None:
        self.process.communicate()

    def run(self, case: Case) -> Runs | None:
        """None if it crashed."""
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump(case, self.process.stdin)
            self.process.stdin.flush()
            answer: Runs | str = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            self.stop()
            self.start()
            return None
        if isinstance(answer, str):
            raise Refused(answer)
        return answer


def serve() -> None:
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        answer: Runs | str
        try:
            answer = interpret(pickle.load(sys.stdin.buffer))
        except Exception as error:
            answer = str(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    serve()
