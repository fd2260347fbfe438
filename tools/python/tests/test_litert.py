"""`modelc.litert` beside LiteRT, whose answers are the expected ones."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from numpy.testing import assert_equal

import modelc
import modelc.litert
import samples
from reference.tflite_builder import Tflite, options
from reference.tflite_builtins import sparse
from reference.tflite_quantised_builder import Quantised
from samples import X, typed

BIAS = np.arange(4, dtype=np.float32)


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


def test_a_resize_may_change_the_rank() -> None:
    g = Tflite()
    g.graph.outputs = [y := g("NEG", x := g.input(6))]

    def steps(interpreter: Any) -> Iterator[Any]:
        for value in X, X.T:
            interpreter.resize_tensor_input(x, value.shape)
            interpreter.allocate_tensors()
            interpreter.set_tensor(x, value)
            interpreter.invoke()
            yield interpreter.get_tensor(y)

    agree(steps, model_content=g.encode())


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
    # Both numerics may give these bits.
    reference = modelc.litert.OpResolverType.BUILTIN_REF
    own = modelc.litert.Interpreter(model_content=g.encode(), experimental_op_resolver_type=reference)
    own.allocate_tensors()
    assert own._allocated().details["numerics"] == "exact"
    assert modelc.compile(g.encode(), numerics="exact").outputs[0].quantisation == modelc.Quantisation(1 / 256, -128)


def test_every_public_name_and_keyword_is_there():
    names = {name for name, each in vars(litert).items() if getattr(each, "__module__", "") == litert.__name__}
    assert {name for name in names if name[0] != "_"} == set(modelc.litert.__all__)
    keywords = [*inspect.signature(litert.Interpreter).parameters]
    assert [*inspect.signature(modelc.litert.Interpreter).parameters] == [*keywords, "flags"]
    interpreter = modelc.litert.Interpreter(model_content=samples.dense())
    for real, own in (litert.Interpreter, interpreter), (litert.SignatureRunner, interpreter.get_signature_runner()):
        assert {name for name in dir(real) if name[0] != "_"} <= set(dir(own))


@pytest.mark.parametrize("compressed", [False, True])
def test_every_tensor_is_described_and_constants_are_read(compressed):
    g = Tflite()
    g.graph.outputs = [g("NEG", g.input(-2, 3))]
    sparse(g, np.eye(4, dtype=np.float32), {1: 2}, [0, 1, 2], [1])
    weights = g.operand(np.arange(6, dtype=np.int8).reshape(3, 2))
    g.graph.tensors[weights].quantization = schema.QuantizationParametersT(scale=[1, 2, 3], zeroPoint=[0, 0, 0])

    def steps(interpreter):
        yield from (interpreter.get_tensor_details(number) for number in range(interpreter.num_subgraphs()))
        with pytest.raises(ValueError, match="subgraph_index"):
            interpreter.get_tensor_details(9)

    keywords = {"experimental_compress_quantization_zero_points": compressed}
    for model in g.encode(), samples.counter():
        agree(steps, model_content=model, experimental_disable_delegate_clustering=True, **keywords)
    agree(lambda interpreter: [interpreter.get_tensor(weights)], model_content=g.encode())


def test_inner_tensors_are_preserved():
    def steps(interpreter):
        yield from batches(interpreter, [2])
        yield [(each["shape"], interpreter.get_tensor(each["index"])) for each in interpreter.get_tensor_details()[:7]]

    agree(steps, "BUILTIN_REF", model_content=samples.dense(), experimental_preserve_all_tensors=True)


def test_a_library_stands_for_its_model(tmp_path):
    def resized(interpreter):
        yield from batches(interpreter, [1, 3])
        yield interpreter.get_signature_runner()(x=X, bias=BIAS)

    def counted(interpreter):
        yield interpreter.get_signature_list()
        yield [interpreter.get_signature_runner("add")(step=BIAS[:2]), interpreter.get_signature_runner("peek")()]

    for model, shape, steps in (samples.dense(), {"x": [None, 3]}, resized), (samples.counter(), {}, counted):
        own = modelc.litert.Interpreter(modelc.build(model, tmp_path / "model.so", shape=shape))
        real = litert.Interpreter(model_content=model)
        # The builder stores no shapes for outputs, so only allocating gives LiteRT any.
        own.allocate_tensors(), real.allocate_tensors()
        assert_equal([typed(each) for each in steps(own)], [typed(each) for each in steps(real)])
    own.resize_tensor_input(0, [5])
    with pytest.raises(modelc.ArgumentError, match="--shape"):
        own.allocate_tensors()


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
    with pytest.raises(modelc.UnsupportedError, match="custom operators"):
        modelc.litert.InterpreterWithCustomOps(["Register"], model_content=samples.dense())
    with pytest.raises(modelc.ArgumentError, match="tensor 3 is no input or output"):
        modelc.litert.Interpreter(model_content=samples.dense()).get_tensor(3)
