"""Times one round of one interpreter.

Standard input has a line of JSON, then the bytes of the inputs and of modelc's outputs. The answer is a line of JSON.
"""

import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# By the numbers of modelc.h.
TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8", 12: "u4", 13: "u8"}


class Engine(NamedTuple):
    """An interpreter whose inputs are bound, so that a run copies nothing."""

    run: Callable[[], object]
    outputs: Callable[[], list[Array]]


def litert(module: Any, path: str, threads: int, inputs: list[Array]) -> Engine:
    interpreter = module.Interpreter(model_path=path, num_threads=threads)
    ports = list(zip(interpreter.get_input_details(), inputs, strict=True))
    for port, array in ports:
        if tuple(port["shape"]) != array.shape:
            interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    for port, array in ports:
        interpreter.set_tensor(port["index"], array)
    results = [port["index"] for port in interpreter.get_output_details()]
    return Engine(interpreter.invoke, lambda: [interpreter.get_tensor(index) for index in results])


def onnxruntime(module: Any, path: str, threads: int, inputs: list[Array], dims: dict[str, int]) -> Engine:
    module.disable_telemetry_events()
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    for name, extent in dims.items():
        options.add_free_dimension_override_by_name(name, extent)
    session = module.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    for port, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(port.name, array)
    for port in session.get_outputs():
        binding.bind_output(port.name)
    return Engine(lambda: session.run_with_iobinding(binding), binding.copy_outputs_to_cpu)


def openvino(module: Any, path: str, threads: int, inputs: list[Array]) -> Engine:
    core = module.Core()
    model = core.read_model(path)
    if model.is_dynamic():
        model.reshape({place: module.PartialShape(list(array.shape)) for place, array in enumerate(inputs)})
    # Left to itself it computes in a 16-bit type where the processor has one, which is other work.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    for place, array in enumerate(inputs):
        request.set_input_tensor(place, module.Tensor(array))
    return Engine(lambda: request.infer(share_outputs=True), lambda: [t.data.copy() for t in request.output_tensors])


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def read(tensors: list[dict[str, Any]]) -> list[Array]:
    arrays = [np.empty(tensor["shape"], TYPES[tensor["type"]]) for tensor in tensors]
    for array in arrays:
        array.flat[:] = np.frombuffer(sys.stdin.buffer.read(array.nbytes), array.dtype)
    return arrays


def distance(outputs: list[Array], expected: list[Array]) -> float | None:
    """The worst relative L2 error over the finite values, or None if the sizes differ."""
    if [array.size for array in outputs] != [array.size for array in expected]:
        return None
    worst = 0.0
    for pair in zip(outputs, expected, strict=True):
        got, wanted = (np.nan_to_num(array.astype(np.float64).ravel(), posinf=0, neginf=0) for array in pair)
        scale = max(np.linalg.norm(got), np.linalg.norm(wanted))
        worst = max(worst, float(np.linalg.norm(got - wanted) / scale) if scale else 0.0)
    return worst


def measure(task: dict[str, Any], inputs: list[Array], expected: list[Array]) -> dict[str, object]:
    name = {"litert": "ai_edge_litert.interpreter"}.get(task["peer"], task["peer"])
    module, arguments = importlib.import_module(name), (os.fsdecode(bytes(task["model"])), task["threads"], inputs)
    before, start = resident("VmRSS"), time.perf_counter()
    match task["peer"]:
        case "litert":
            engine = litert(module, *arguments)
        case "onnxruntime":
            engine = onnxruntime(module, *arguments, task["dims"])
        case _:
            engine = openvino(module, *arguments)
    loaded = time.perf_counter()
    engine.run()
    times = [time.perf_counter() - loaded]
    peak, error = resident("VmHWM") - before, distance(engine.outputs(), expected)
    run, clock = engine.run, time.perf_counter
    while len(times) < task["least_runs"] or clock() < loaded + task["seconds"]:
        began = clock()
        run()
        times.append(clock() - began)
    version = sys.modules[name.partition(".")[0]].__version__.partition("-")[0]
    return {"version": version, "load": loaded - start, "times": times, "peak": max(peak, 0), "distance": error}


def main() -> None:
    # Interpreters print, so the answer gets a descriptor of its own.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        # OpenVINO reports its use over the network unless this import fails.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        task = json.loads(sys.stdin.buffer.readline())
        inputs, expected = read(task["inputs"]), read(task["outputs"])
        try:
            answer = measure(task, inputs, expected)
        except Exception as error:  # noqa: BLE001 - each engine has its own kinds, and all are reported
            answer = {"failure": " ".join(str(error).split())[:300] or repr(error)}
        print(json.dumps(answer), file=answers)


main()
