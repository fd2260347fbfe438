"""Times one round of one interpreter, and sends back the times and the outputs of its first run."""

import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from modelc_pipe import Array, describe, feed_litert, read, send, source


class Engine(NamedTuple):
    """An interpreter whose inputs are bound, so that a run copies nothing."""

    run: Callable[[], object]
    outputs: Callable[[], list[Array]]


def litert(module: Any, path: str, threads: int, inputs: list[Array]) -> Engine:
    interpreter = module.Interpreter(model_path=path, num_threads=threads)
    feed_litert(interpreter, inputs, allocate=True)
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
    return Engine(lambda: request.infer(share_outputs=True), lambda: [t.data for t in request.output_tensors])


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(task: dict[str, Any]) -> None:
    inputs = [*map(read, task["inputs"])]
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
    peak, outputs = resident("VmHWM") - before, [array.copy() for array in engine.outputs()]
    run, clock = engine.run, time.perf_counter
    while len(times) < task["least_runs"] or clock() < loaded + task["seconds"]:
        began = clock()
        run()
        times.append(clock() - began)
    version = sys.modules[name.partition(".")[0]].__version__.partition("-")[0]
    timed = {"version": version, "load": loaded - start, "times": times, "peak": max(peak, 0)}
    send(timed | {"outputs": [*map(describe, outputs)]}, outputs)


# OpenVINO reports its use over the network unless this import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
try:
    measure(json.loads(source.readline()))
except Exception as error:  # noqa: BLE001 - each engine has its own kinds, and all are reported
    send({"error": " ".join(str(error).split())[:300] or repr(error)})
