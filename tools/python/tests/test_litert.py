"""`modelc.litert` beside LiteRT, whose answers are the expected ones."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from numpy.testing import assert_equal

import modelc
import modelc.litert
import samples
from reference.tflite_builder import Tflite, options
from reference.tflite_quantised_builder import Quantised
from samples import X

BIAS = np.arange(4, dtype=np.float32)


def typed(value: Any) -> Any:
    """The value, in a form whose comparison also covers its arrays' types and shapes."""
    if isinstance(value, dict):
        return [(key, typed(each)) for key, each in value.items()]
    if isinstance(value, list):
        return [typed(each) for each in value]
    return (value.dtype, value.shape, value.copy()) if isinstance(value, np.ndarray) else value


def agree(steps: Callable[[Any], Iterator[Any]], resolver: str = "AUTO", **source: Any) -> None:
    def follow(package: Any) -> list[Any]:
        kind = package.OpResolverType[resolver]
        return [typed(each) for each in steps(package.Interpreter(experimental_op_resolver_type=kind, **source))]

    assert_equal(follow(modelc.litert), follow(litert))


def details(interpreter: Any) -> Any:
    """The builder stores no shapes for outputs, and so no signatures, which LiteRT then makes up."""
    outputs = [{**each, "shape_signature": None} for each in interpreter.get_output_details()]
    return interpreter.get_input_details() + outputs


def batches(interpreter: Any, sizes: list[int]) -> Iterator[Any]:
    yield details(interpreter)
    x, bias = (each["index"] for each in interpreter.get_input_details())
    for size in sizes:
        interpreter.resize_tensor_input(x, [size, 3])
        interpreter.allocate_tensors()
        yield details(interpreter)
        interpreter.set_tensor(x, np.resize(X, (size, 3)))
        interpreter.tensor(bias)()[:] = BIAS
        interpreter.invoke()
        yield [interpreter.get_tensor(each["index"]) for each in details(interpreter)]
        yield interpreter.tensor(interpreter.get_output_details()[0]["index"])().copy()


def test_a_free_axis_is_compiled_twice_whatever_its_extents(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("MODELC_CACHE", str(tmp_path))
    (path := tmp_path / "model.tflite").write_bytes(samples.dense())
    agree(lambda interpreter: batches(interpreter, [1, 2, 5, 1]), model_path=str(path), num_threads=2)
    assert len(list(tmp_path.glob("*/*.so"))) == 2


def test_a_model_that_cannot_be_opened_is_compiled_for_each_shape(monkeypatch: pytest.MonkeyPatch) -> None:
    refused = []

    def only_fixed(content: bytes, **options: Any) -> modelc.Model:
        if options["shape"]:
            refused.append(options["shape"])
            raise modelc.UnsupportedError("this operator needs a fixed extent")
        return modelc.compile(content, **options)

    monkeypatch.setattr("modelc._library.compile", only_fixed)
    agree(lambda interpreter: batches(interpreter, [1, 2, 1]), model_content=samples.dense())
    assert len(refused) == 1


def test_a_resize_that_loses_state_warns() -> None:
    interpreter = modelc.litert.Interpreter(model_content=samples.counter())
    add = interpreter.get_signature_runner("add")
    add(step=BIAS[1:3])
    with pytest.warns(UserWarning, match="first values"):
        assert add(step=BIAS[1:2])["total"].tolist() == [11, 21]


def test_a_fixed_axis_is_resized_too() -> None:
    agree(lambda interpreter: batches(interpreter, [3]), model_content=samples.dense(batch=1))


def test_signatures_resize_their_inputs() -> None:
    def steps(interpreter: Any) -> Iterator[Any]:
        yield interpreter.get_signature_list()
        runner = interpreter.get_signature_runner()
        yield runner.get_input_details()
        yield runner(x=X[:1], bias=BIAS)
        yield runner(bias=BIAS, x=X)
        yield {name: each["shape"] for name, each in runner.get_output_details().items()}

    agree(steps, model_content=samples.dense())


def test_signatures_share_variables() -> None:
    def steps(interpreter: Any) -> Iterator[Any]:
        yield interpreter.get_signature_list()
        add, peek = (interpreter.get_signature_runner(key) for key in ("add", "peek"))
        yield [add(step=BIAS[1:3]), peek(), add(step=BIAS[:2]), peek()]

    agree(steps, model_content=samples.counter())


def test_recurrent_state_is_reset() -> None:
    g = Tflite()
    x, state = g.input(1, 3), g.tensor([1, 4], np.float32, isVariable=True)
    weights = samples.WEIGHTS.T.copy(), np.eye(4, dtype=np.float32), BIAS
    g.graph.outputs = [y := g("RNN", x, *weights, state, using=options("RNN"))]

    def steps(interpreter: Any) -> Iterator[Any]:
        interpreter.allocate_tensors()
        for action in int, int, interpreter.allocate_tensors, interpreter.reset_all_variables:
            action()
            interpreter.set_tensor(x, X[:1])
            interpreter.invoke()
            yield interpreter.get_tensor(y)

    agree(steps, model_content=g.encode())


def test_quantised_ports_and_reference_kernels() -> None:
    g = Quantised()
    x = g.mark(g.input(1, 256, dtype=np.int8), 0.05, -3)
    g.graph.outputs = [y := g.mark(g("LOGISTIC", x, dtype=np.int8), 1 / 256, -128)]

    def steps(interpreter: Any) -> Iterator[Any]:
        interpreter.allocate_tensors()
        interpreter.set_tensor(x, np.arange(-128, 128, dtype=np.int8)[None])
        interpreter.invoke()
        yield from (details(interpreter), interpreter.get_signature_list(), interpreter.get_tensor(y))

    agree(steps, "BUILTIN_REF", model_content=g.encode())
    assert modelc.compile(g.encode(), numerics="exact").outputs[0].quantisation == modelc.Quantisation(1 / 256, -128)


@pytest.mark.parametrize("package", [litert, modelc.litert])
def test_both_raise_the_same_types(package: Any, tmp_path: Path) -> None:
    wrong: list[dict[str, Any]] = [{}, {"model_path": str(tmp_path / "absent")}, {"model_content": samples.product()}]
    wrong += [{"model_content": samples.dense()[:100]}, {"model_content": samples.dense(), "num_threads": 0}]
    for arguments in wrong:
        with pytest.raises(ValueError):
            package.Interpreter(**arguments)
    interpreter = package.Interpreter(model_content=samples.dense())
    with pytest.raises(RuntimeError):
        interpreter.invoke()
    with pytest.raises(ValueError, match="allocate"):
        interpreter.set_tensor(0, X[:1])
    with pytest.raises(RuntimeError):
        interpreter.resize_tensor_input(0, [1, 4], strict=True)
    interpreter.allocate_tensors()
    for index, value in (0, X), (0, X[0]), (0, X[:1].astype(float)), (99, X[:1]):
        with pytest.raises(ValueError):
            interpreter.set_tensor(index, value)
    with pytest.raises(ValueError, match="signature_key"):
        interpreter.get_signature_runner("other")
    with pytest.raises(ValueError):
        interpreter.get_signature_runner("serve")(x=X)


def test_what_cannot_be_honoured_is_refused() -> None:
    with pytest.raises(modelc.UnsupportedError, match="delegates"):
        modelc.litert.Interpreter(model_content=samples.dense(), experimental_delegates=[object()])
    with pytest.raises(modelc.UnsupportedError, match="inner tensors"):
        modelc.litert.Interpreter(model_content=samples.dense(), experimental_preserve_all_tensors=True)
    with pytest.raises(modelc.ArgumentError, match="tensor 2 is no input or output"):
        modelc.litert.Interpreter(model_content=samples.dense()).get_tensor(2)
