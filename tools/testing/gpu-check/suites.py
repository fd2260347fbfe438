"""Makes the bundle's cases, each with the rules that the project's tests judge it by. It needs LiteRT, so it stays
behind. Each function fills the folder that it is given with models and returns their cases."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import reference.case
from cases import Case, Run, load
from comparison import FLOAT, HALF, Rule
from library import Array
from reference import interpreters
from reference.onnx_builder import Onnx

MODELS = Path(__file__).resolve().parents[3] / "models"
QUANTISED_CLASSIFIER = 0.05
"""Rounding steps add up over its fifty layers."""
DRIFT = 0.15
"""The tolerance by which `modelc diff` shows that a model quantises what it computes."""


def ask(folder: Path, *arguments: str) -> list[Case]:
    command = [sys.executable, "-m", "reference", str(folder), *arguments]
    done = subprocess.run(command, cwd=MODELS, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"error: the reference failed on {' '.join(arguments)}:\n{done.stderr}")
    return load(folder)


def judged(cases: list[Case], relative: float = FLOAT, **modes: Rule) -> list[Case]:
    """Each mode's rule is for the outputs of the types that quantised tensors have."""

    def rule(output: Array, narrow: Rule) -> Rule:
        return narrow if output.dtype.kind in "iu" and output.itemsize <= 2 else Rule(relative)

    for case in cases:
        outputs = case.runs[0].outputs if case.runs else []
        for mode, narrow in (modes or {"standard": Rule()}).items():
            case.rules[mode] = [rule(output, narrow) for output in outputs]
    return cases


def operators(folder: Path) -> list[Case]:
    return judged(ask(folder, "cases"))


def quantised_onnx(folder: Path) -> list[Case]:
    """ONNX Runtime scales in `f32`, so not even `exact` gives all of its bits."""
    rule = Rule(steps=1, rarely=True)
    return judged(ask(folder, "quantised-onnx"), standard=rule, exact=rule)


def quantised_tflite(folder: Path) -> list[Case]:
    return judged(ask(folder, "quantised-tflite"), standard=Rule(steps=1), exact=Rule())


def tiles(folder: Path) -> list[Case]:
    """A network with each kind of product, which fills several of a GPU's tiles and leaves some partly empty."""

    def case(dtype: type[np.floating[Any]], relative: float) -> Case:
        net, random = Onnx(), np.random.default_rng(0)

        def weights(terms: int, *shape: int) -> Array:
            return net.weights(*shape, scale=2 / terms**0.5).astype(dtype)

        x = net("Conv", net.input(1, 32, 13, 14, dtype=dtype), weights(288, 72, 32, 3, 3), weights(9, 72), pads=[1] * 4)
        x = net("Conv", net("Relu", x), weights(9, 72, 1, 3, 3), group=72, pads=[1] * 4)
        image = net("Conv", x, weights(72, 96, 72, 1, 1))
        rows = net("MatMul", net("Reshape", image, [96, 182]), weights(182, 182, 80))
        scores = net("MatMul", net("Flatten", net("GlobalAveragePool", image)), weights(96, 96, 50))
        tokens = net("Transpose", net("Reshape", image, [96, 182]), perm=[1, 0])
        heads = [net("Reshape", net("MatMul", tokens, weights(960, 96, 64)), [182, 2, 32]) for _ in range(3)]
        orders = [1, 0, 2], [1, 2, 0], [1, 0, 2]
        q, k, v = (net("Transpose", head, perm=order) for head, order in zip(heads, orders, strict=True))
        attended = net("MatMul", net("Softmax", net("MatMul", q, k)), v)
        built = net.case(f"tiles_{np.dtype(dtype)}", net("Softmax", rows), scores, attended)
        path = folder / f"{Path(built.name).name}.onnx"
        path.write_bytes(built.model)
        runs = [Run(*run) for run in interpreters.run(built.model, path, [()] * 3, random)]
        return judged([Case(built.name, path, runs)], relative)[0]

    return [case(np.float32, FLOAT), case(np.float16, HALF)]


def manifest(fetch: Callable[[str], Path], folder: Path) -> list[Case]:
    """The manifest's models of under 3 MB, as `tools/compiler/tests/models` runs them."""

    def public(name: str, runs: list[list[list[int]]]) -> Case:
        path = Path(shutil.copy(fetch(name), folder))
        [case] = judged(ask(folder, "model", str(path), json.dumps(runs)))
        return replace(case, name=f"{path.suffix[1:]}/{name}")

    shape = [1, 3, 48, 192]
    fixed = [f"--shape={','.join(map(str, shape))}"]
    cases = [public(f"{name}_f16", [[]]) for name in ("selfie_seg", "face_detect", "face_landmark", "palm_detect")]
    classifier = public("ppocr_cls", [[shape], [[3, 3, 48, 100]]])
    cases += [classifier, replace(classifier, name=f"{classifier.name}_fixed", runs=classifier.runs[:1], flags=fixed)]
    cases += judged(ask(folder, "quantised-layers", str(fetch("wake_word_int8"))), exact=Rule())
    forms = ask(folder, "quantise-onnx", str(classifier.model), json.dumps(shape))
    forms = [replace(case, name=case.name.replace("/", "/ppocr_cls_"), flags=fixed) for case in forms]
    return cases + judged(forms, QUANTISED_CLASSIFIER, standard=Rule(), exact=Rule())


def listed(modelc: Path, line: list[str], folder: Path) -> list[Case]:
    """A model with its flags, judged by the tolerances that `modelc diff` chooses for it."""
    source, flags = Path(line[0]), line[1:]
    path = Path(shutil.copyfile(source, folder / source.name))
    model, random = path.read_bytes(), np.random.default_rng(0)
    tflite = model[4:8] == b"TFL3"

    def answer(field: str, verb: str, *more: str) -> Any:
        command = [str(modelc), verb, str(path), *flags, *more, "--json"]
        done = subprocess.run(command, capture_output=True, env=os.environ | {"MODELC_PYTHON": sys.executable})
        if not (value := json.loads(done.stdout or "{}").get(field)):
            sys.exit(f"error: modelc {verb} failed on {source}:\n{(done.stderr + done.stdout).decode()[:2000]}")
        return value

    entry = answer("entries", "inspect")[0]
    shapes = [port["shape"] for port in entry["inputs"]]
    if not all(isinstance(extent, int) for shape in shapes for extent in shape):
        sys.exit(f"error: {source} has open dimensions; fix them in the list with --shape or --dim")

    def rules(*more: str) -> list[Rule]:
        tolerances = [output["tolerance"] for output in answer("outputs", "diff", "--samples=1", "--no-layers", *more)]
        real = [{key: port[key] for key in ("scale", "zero_point") if key in port} for port in entry["outputs"]]
        return [Rule(**{"steps": None, **one, **other}) for one, other in zip(tolerances, real, strict=True)]

    modes = {"standard": rules()}
    recipe = reference.case.Case(path.stem, model, [shapes if flags else ()])
    if tflite and any(rule.relative == DRIFT for rule in modes["standard"]):
        modes["exact"], recipe.kernels = rules("--numerics=exact", "--against=litert-reference"), "BUILTIN_REF"
    if tflite:
        # Seeded integers are tiny, which leaves a quantised network at rest.
        [(inputs, _)] = interpreters.litert(recipe, random)
        is_code = [array.dtype in (np.int8, np.uint8) for array in inputs]
        noise = [random.integers(0, 256, array.shape).astype(array.dtype) for array in inputs]
        recipe.feeds = [[noise[port] if is_code[port] else inputs[port] for port in range(len(inputs))]]
    runs = [Run(*run) for run in interpreters.run_case(recipe, path, random)]
    return [Case(f"{'tflite' if tflite else 'onnx'}/{path.stem}", path, runs, flags, modes)]
