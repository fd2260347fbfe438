"""Runs a model in LiteRT or ONNX Runtime for `modelc diff`, one sample after another on one session."""

import json
import os
import re
import sys
from collections.abc import Callable
from typing import TypedDict

import numpy as np
from modelc_pipe import Array, describe, feed_litert, read, send, source

Run = Callable[[int, list[Array]], tuple[list[Array], dict[str, Array]]]
"""From an entry's number and its inputs to the outputs and the wanted inner tensors."""


class Entry(TypedDict):
    name: str
    graph: int
    inputs: list[str]
    outputs: list[str]
    wanted: list[str]


def litert(path: str, entries: list[Entry], plain: bool) -> tuple[str, Run]:
    import ai_edge_litert
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    keeps = any(entry["wanted"] for entry in entries)
    # A delegate keeps its inner tensors to itself.
    optimised = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if keeps else OpResolverType.AUTO
    with open(path, "rb") as file:
        interpreter = Interpreter(
            model_content=file.read(),
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF if plain else optimised,
            experimental_preserve_all_tensors=keeps,
        )
    shapes: list[tuple[int, ...]] | None = None

    def main_graph(inputs: list[Array]) -> list[Array]:
        nonlocal shapes
        earlier, shapes = shapes, [array.shape for array in inputs]
        feed_litert(interpreter, inputs, allocate=shapes != earlier)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

    def signature(entry: Entry, inputs: list[Array]) -> list[Array]:
        # The main graph cannot run while a runner lives.
        results = interpreter.get_signature_runner(entry["name"])(**dict(zip(entry["inputs"], inputs, strict=True)))
        return [results[name] for name in entry["outputs"]]

    def run(number: int, inputs: list[Array]) -> tuple[list[Array], dict[str, Array]]:
        entry = entries[number]
        outputs = signature(entry, inputs) if number else main_graph(inputs)
        graph, wanted, inner = entry["graph"], set(entry["wanted"]), {}
        for tensor in interpreter.get_tensor_details(graph) if wanted else []:
            name = tensor["name"] or f"#{graph}.{tensor['index']}"
            if name in wanted and all(tensor["shape"]):
                inner[name] = interpreter.get_tensor(tensor["index"], graph)
        return outputs, inner

    return ai_edge_litert.__version__, run


def onnx_runtime(path: str, rewired: bytes, entry: Entry) -> tuple[str, Run]:
    """Unless it is empty, `rewired` is the model with further ports."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Without this, 8-bit products saturate on a processor that lacks VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # Without this, it quantises the floats that it multiplies by dequantised 4-bit weights.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    model, wanted = rewired or path, set(entry["wanted"])
    if wanted:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if rewired:
        folder = os.path.dirname(os.path.abspath(path))
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        # Its optimiser fails on some valid graphs, quantised ones among them.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    # NumPy has no type for a sequence, or for the elements of some inner tensors.
    plain = re.compile(r"tensor\((bool|double|float(16)?|u?int(8|16|32|64))\)")
    count = len(entry["outputs"])
    names = [port.name for n, port in enumerate(session.get_outputs()) if n < count or plain.fullmatch(port.type)]

    def run(_: int, inputs: list[Array]) -> tuple[list[Array], dict[str, Array]]:
        arrays = session.run(names, {port.name: each for port, each in zip(session.get_inputs(), inputs, strict=True)})
        named = zip(names, arrays, strict=True)
        return arrays[:count], {name: array for name, array in named if name in wanted}

    return onnxruntime.__version__, run


def serve() -> None:
    request = json.loads(source.readline())
    path, entries, reference = os.fsdecode(bytes(request["model"])), request["entries"], request["reference"]
    rewired, is_onnx = source.read(request["rewired"]), reference == "onnxruntime"
    version, run = onnx_runtime(path, rewired, entries[0]) if is_onnx else litert(path, entries, reference != "litert")
    send({"version": version})
    for line in source:
        sample = json.loads(line)
        outputs, tensors = run(sample["entry"], [*map(read, sample["inputs"])])
        outputs = [np.asarray(output) for output in outputs]
        tensors = {name: np.asarray(array) for name, array in tensors.items() if np.asarray(array).dtype.kind in "biuf"}
        heads = {"outputs": [*map(describe, outputs)], "tensors": [*map(describe, tensors.values(), tensors)]}
        send(heads, [*outputs, *tensors.values()])


try:
    serve()
except Exception as error:  # noqa: BLE001 - each interpreter has its own kinds, and all are reported
    send({"error": f"{type(error).__name__}: {error}".strip()})
    sys.exit(str(error))
