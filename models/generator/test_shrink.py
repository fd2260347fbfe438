"""Plants a fault behind the judge, and follows it to a saved recipe. `JUDGE` names the modelc-fuzz program."""

import os
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np

from .graph import OPERATORS
from .judge import Judge, decode, difference, encode
from .recipe import parse
from .shrink import save, shrink
from .trial import generate, replay


class Faulty(Judge):
    """Its libraries get one element wrong wherever the model has a transposition."""

    def ask(self, request: dict[str, object]) -> dict[str, Any]:
        answer = super().ask(request)
        if b"Transpose" in Path(str(request["model"])).read_bytes().replace(b"ConvTranspose", b""):
            output = decode(answer["library"][0][0]).copy()
            output.reshape(-1)[-1:] += 1
            answer["library"][0][0] = encode(output)
        return answer


class Test(unittest.TestCase):
    def setUp(self) -> None:
        self.judge = Faulty(Path(os.environ["JUDGE"]))
        self.addCleanup(self.judge.stop)

    def test_a_failure_shrinks_to_its_cause_and_replays(self) -> None:
        trials = (generate(seed, self.judge.compiler) for seed in range(1000))
        long = (t for t in trials if t.form == "onnx" and "transpose" in [line.operator for line in t.recipe[4:]])
        # An empty output hides the fault, and an input of one axis needs a further line before its transposition.
        trial = next(t for t in long if all(array.ndim > 1 for array in t.case.feeds[0]) and self.judge.fault(t))
        small, fault = shrink(trial, self.judge.fault(trial) or "", self.judge)
        self.assertIn("the library differs from the evaluator", fault)
        self.assertEqual([line.operator for line in small.recipe], ["settings", "input", "transpose"])
        self.assertEqual([array.shape for array in small.case.feeds[0]], [(1, 1)])
        with tempfile.TemporaryDirectory() as name:
            save(small, fault, Path(name), Path(name))
            again = replay(parse(next(Path(name).glob("*.txt")).read_text()), self.judge.compiler)
            self.assertEqual(again and again.case.model, next(Path(name).glob("*.onnx")).read_bytes())

    def test_every_operator_is_reached(self) -> None:
        lines = (line for seed in range(400) for line in generate(seed, self.judge.compiler).recipe[1:])
        self.assertEqual({line.operator for line in lines}, set(OPERATORS))

    def test_only_rounding_is_forgiven(self) -> None:
        wanted = np.array([1, 2], np.float32)
        self.assertIsNone(difference([wanted + 1e-6], [wanted], "run"))
        for got in (wanted + 1e-3, wanted * np.nan, wanted[None], wanted.astype(np.int32)):
            self.assertIsNotNone(difference([got], [wanted], "run"))
