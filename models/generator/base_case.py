"""Starts a graph from one result of a case of `reference`, so that generated graphs reach every operator."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from reference import families
from reference.case import Case
from reference.tflite_builder import Value as Tensor

from .graph import MOST_AXES, MOST_ELEMENTS, MOST_MAGNITUDE, Graph, Value, need, operator
from .interpreter import Runs, interpret

MOST_BYTES = 200_000
MOST_RUNS = 3
STATEFUL = {
    getattr(schema.BuiltinOperator, name)
    for name in ("VAR_HANDLE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
}


@functools.cache
def cases(form: str) -> dict[str, Case]:
    """Those that are one small file with one entry, which the interpreter takes as it is."""
    found = (case for case in families.cases(*families.OPERATORS) if case.name.startswith(form))
    plain = [case for case in found if case.runs and not (case.files or case.stand_in) and len(case.model) < MOST_BYTES]
    return {case.name: case for case in plain if form == "onnx" or can_grow(parsed(case))}


def can_grow(model: schema.ModelT) -> bool:
    """Signatures and data after the flatbuffer would not survive, and LiteRT takes every subgraph for a case's."""
    codes = {code.builtinCode for code in model.operatorCodes or ()}
    is_appended = any(buffer.offset for buffer in model.buffers)
    return not (model.signatureDefs or is_appended or schema.BuiltinOperator.STABLEHLO_CASE in codes)


def parsed(case: Case) -> schema.ModelT:
    return schema.ModelT.InitFromPackedBuf(case.model, 0)


def name_of(port: Any) -> str:
    return port.name if isinstance(port.name, str) else str(port.name.decode())


@functools.cache
def results(form: str, name: str) -> Runs:
    return interpret(cases(form)[name])


@operator(0, empty=True, coded=True)
def base_case(g: Graph) -> Value:
    form = "onnx" if g.is_onnx else "tflite"
    case = cases(form)[g.pick("case", list(cases(form)))]
    runs = results(form, case.name)
    place, number = g.pick("result", range(len(runs[0][1]))), g.pick("run", range(len(runs)))
    y = runs[number][1][place]
    need(y.dtype.name in ("float32", "float64", "bool") or y.dtype.kind in "iu")
    # ONNX leaves a quantised result's last step open.
    need(not (g.is_onnx and y.dtype.kind in "iu" and y.dtype.itemsize < 4))
    kept = [n for n, (_, outputs) in enumerate(runs) if outputs[place].shape == y.shape][:MOST_RUNS]
    g.base = replace(case, runs=[case.runs[n] for n in kept], feeds=[runs[n][0] for n in kept])
    if g.is_onnx:
        g.shell = onnx.load_from_string(case.model)
        g.onnx.graph, g.onnx.opset = g.shell.graph, g.shell.opset_import[0].version
        at = g.onnx.graph.output[place].name
        g.onnx.graph.ClearField("output")
    else:
        g.tflite.model = parsed(case)
        g.tflite.graph = g.tflite.model.subgraphs[0]
        g.tflite.graph.inputs, at = list(g.tflite.graph.inputs), Tensor(g.tflite.graph.outputs[place])
        codes = {code.builtinCode for code in g.tflite.model.operatorCodes or ()}
        g.has_state = bool(codes & STATEFUL) or any(tensor.isVariable for tensor in g.tflite.graph.tensors)
    # It may not stay the only input.
    only = g.onnx.graph.input[:1] if g.is_onnx else [g.tflite.graph.tensors[at] for at in g.tflite.graph.inputs[:1]]
    g.base.settings = [text if "=" in text else f"{name_of(only[0])}={text}" for text in case.settings]
    g.starts.clear()
    magnitude = max(float(np.abs(runs[n][1][place].astype(float)).max(initial=1)) for n in kept)
    x = Value(at, y.shape, y.dtype.name, exact=y.dtype.kind != "f", magnitude=magnitude)
    fits = y.ndim <= MOST_AXES and y.size <= MOST_ELEMENTS and math.isfinite(magnitude) and magnitude <= MOST_MAGNITUDE
    g.is_closed = not (x.is_float and fits and g.onnx.opset >= 21)
    return x
