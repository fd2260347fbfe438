"""Runs a case in its format's interpreter, on its own inputs where it has any."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

from reference import interpreters
from reference.case import Array, Case

Runs = list[tuple[list[Array], list[Array]]]
"""The inputs and the outputs of each."""


def interpret(case: Case) -> Runs:
    random = np.random.default_rng(0)
    if case.name.startswith("tflite"):
        return list(interpreters.litert(case, random))
    if not case.feeds:
        return [interpreters.onnx_runtime(case.model, shapes, random) for shapes in case.runs]  # type: ignore
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(case.model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return [(feed, session.run(None, dict(zip(names, feed, strict=True)))) for feed in case.feeds]


class Refused(Exception):
    """The interpreter takes the model or its inputs for invalid."""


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
