"""Runs a model on seeded inputs in its format's own interpreter."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.random import Generator
from numpy.typing import DTypeLike

from .case import Array, Case, Run, Shapes


def run(model: bytes, path: Path, runs: Sequence[Shapes], random: Generator) -> list[Run]:
    """State lasts from one run to the next. Without runs, the model is not loaded."""
    if not runs:
        return []
    is_tflite = model[4:8] == b"TFL3"
    return list(litert(Case(path.stem, model, runs), random) if is_tflite else onnx_runtime(path, runs, random))


def run_case(case: Case, path: Path, random: Generator) -> list[Run]:
    """As `run`, with the inputs and the kernels that a case may ask for."""
    if case.stand_in and case.name.startswith("onnx/"):
        return list(onnx_runtime(case.stand_in, case.runs, random))
    return list(litert(case, random)) if case.feeds else run(case.model, path, case.runs, random)


def seeded(shape: Sequence[int], dtype: DTypeLike, random: Generator) -> Array:
    """Floats lie between -1 and 1. Integers are 0, 1 or 2, so that they can serve as indices."""
    floating = np.issubdtype(dtype, np.floating)
    return np.asarray(random.uniform(-1, 1, shape) if floating else random.integers(0, 3, shape)).astype(dtype)


def sentences(batch: int, length: int, random: Generator) -> list[Array]:
    """BERT's token ids, attention mask and token types. Each row has three more places of padding than the last."""
    places = np.tile(np.arange(length), (batch, 1))
    mask = places < length - 3 * np.arange(batch)[:, None]
    ids = random.integers(1000, 30000, places.shape) * mask
    return [array.astype(np.int64) for array in (ids, mask, places > length // 2)]


def litert(case: Case, random: Generator) -> Iterator[Run]:
    model = case.stand_in or case.model
    # The built-in kernels define the operators, but only the default delegate has MediaPipe's custom ones.
    root = schema.Model.GetRootAs(model)
    custom = any(root.OperatorCodes(i).CustomCode() for i in range(root.OperatorCodesLength()))
    resolver = OpResolverType.AUTO if custom else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    if case.kernels:
        resolver = OpResolverType[case.kernels]
    interpreter = Interpreter(model_content=model, num_threads=1, experimental_op_resolver_type=resolver)
    for number, shapes in enumerate(case.runs):
        for port, shape in zip(interpreter.get_input_details(), shapes, strict=False):
            interpreter.resize_tensor_input(port["index"], shape)
        # Allocating resets the variables.
        if shapes or number == 0:
            interpreter.allocate_tensors()
        ports = interpreter.get_input_details()
        inputs = case.feeds[number] if case.feeds else [seeded(port["shape"], port["dtype"], random) for port in ports]
        for port, values in zip(ports, inputs, strict=True):
            interpreter.set_tensor(port["index"], values)
        interpreter.invoke()
        yield inputs, [np.asarray(interpreter.get_tensor(port["index"])) for port in interpreter.get_output_details()]


def onnx_runtime(
    model: Path | bytes, runs: Sequence[Shapes], random: Generator, feeds: Sequence[list[Array]] = ()
) -> Iterator[Run]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    ports = session.get_inputs()
    names = [port.type.removeprefix("tensor(").removesuffix(")").upper() for port in ports]
    dtypes = [onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name)) for name in names]
    for number, shapes in enumerate(runs):
        wanted = zip(shapes or [port.shape for port in ports], dtypes, strict=True)
        inputs = feeds[number] if feeds else [seeded(shape, dtype, random) for shape, dtype in wanted]
        yield inputs, session.run(None, {port.name: values for port, values in zip(ports, inputs, strict=True)})
