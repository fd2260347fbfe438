"""Calls on NumPy arrays: arguments, outputs, types and errors."""

import tracemalloc
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

import modelc
import samples
from samples import WEIGHTS, X
from test_dlpack import Foreign

IDS = np.array([1, 0, 1])


@pytest.fixture(scope="module")
def product() -> modelc.Model:
    return modelc.compile(samples.product())


@pytest.fixture(scope="module")
def lookup() -> modelc.Model:
    return modelc.compile(samples.lookup())


def test_inputs_go_by_position_or_name(lookup: modelc.Model) -> None:
    named: dict[str, Any] = {"ids": IDS, "table": X}
    results = [lookup(X, IDS), lookup(X, ids=IDS), lookup(**named)]
    for inputs in named, MappingProxyType(named), [X, IDS], (X, IDS):
        outputs = lookup.run(inputs)
        results.append((outputs["rows"], outputs["found"]))
    for rows, found in results:
        assert_array_equal(rows, X[IDS], strict=True)
        assert_array_equal(found, np.array([[0, 2]]), strict=True)


def test_outputs_outlive_later_calls_and_the_model() -> None:
    with modelc.compile(samples.lookup()) as model:
        rows, found = model(X, IDS)
        for _ in range(3):
            model(-X, 1 - IDS)
    assert_array_equal(rows, X[IDS])
    assert_array_equal(found, [[0, 2]])
    assert rows.flags.writeable and found.flags.writeable


def test_empty_tensors(lookup: modelc.Model) -> None:
    rows, found = lookup(X, IDS[:0])
    assert (rows.shape, found.shape) == ((0, 3), (1, 0))


def test_scattered_and_misaligned_inputs_are_copied(product: modelc.Model) -> None:
    misaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    assert not misaligned.flags.aligned
    for x in np.asfortranarray(X), X[::-1], np.broadcast_to(X[0], (5, 3)), misaligned:
        assert_array_equal(product(x), x @ WEIGHTS, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_dense_tensors_are_not_copied(product: modelc.Model, wrap: Any) -> None:
    x, y = np.ones((100_000, 3), np.float32), np.zeros((100_000, 4), np.float32)
    tracemalloc.start()
    given = product.run([wrap(x)], out={"y": (out := wrap(y))})["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert given is out and peak < 10_000
    assert_array_equal(y, x @ WEIGHTS)
    assert product(x).flags.owndata


def test_some_outputs_may_be_given(lookup: modelc.Model) -> None:
    found = np.zeros((1, 2), np.int64)
    assert_array_equal(lookup.run([X, IDS], out=[None, found])["rows"], X[IDS])
    assert_array_equal(found, [[0, 2]])
    with pytest.raises(modelc.ArgumentError, match=r'output "found" has shape \[1, 3\], but must have \[1, 2\]'):
        lookup.run([X, IDS], out={"found": np.zeros((1, 3), np.int64)})


def test_every_type_and_scalars() -> None:
    types = [np.dtype(code) for code in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 ?".split()] + [np.dtype(ml_dtypes.bfloat16)]
    codes = {each.name: helper.np_dtype_to_tensor_dtype(each) for each in types}
    nodes = [helper.make_node("Identity", [name], [f"{name}'"]) for name in codes]
    inputs, outputs = ([samples.port(name + mark, [], code) for name, code in codes.items()] for mark in ("", "'"))
    model = modelc.compile(samples.graph(nodes, inputs, outputs).SerializeToString())
    assert [port.dtype for port in model.inputs] == types
    scalars = [each.type(3) for each in types]
    foreign = [Foreign(np.array(each)) for each in scalars[:-1]] + [np.array(scalars[-1])]
    for results in model(*scalars), model(*foreign):
        assert [(each.dtype, each.shape, each) for each in results] == [(each.dtype, (), each) for each in scalars]


def read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


Y = X @ WEIGHTS
WRONG: dict[str, Callable[[Any], object]] = {
    r'no input is named "z"; the inputs are \["x"\]': lambda model: model(z=X),
    r'no output is named "z"; the outputs are \["y"\]': lambda model: model.run([X], out={"z": Y}),
    r'no entry is named "z"; the entries are \[': lambda model: model.run([X], entry="z"),
    'input "x" is missing': lambda model: model(),
    'input "x" is given twice': lambda model: model(X, x=X),
    "2 inputs are too many": lambda model: model(X, X),
    'input "x" has dtype float64, but must have float32': lambda model: model(X.astype(float)),
    'input "x" has dtype >f4, but must have float32': lambda model: model(X.astype(">f4")),
    'input "x" must be a NumPy array or a DLPack tensor, not a list': lambda model: model(X.tolist()),
    'input "x" has 2 in dimension 1, but must have 3': lambda model: model(X.T),
    'input "x" has rank 0, but must have 2': lambda model: model(X[0, 0]),
    'output "y" has dtype int32': lambda model: model.run([X], out=[Y.astype(np.int32)]),
    r'output "y" has shape \[4, 2\], but must have \[2, 4\]': lambda model: model.run([X], out=[Y.reshape(4, 2)]),
    'output "y" is read-only': lambda model: model.run([X], out=[read_only(Y.copy())]),
    'output "y" must be contiguous': lambda model: model.run([X], out=[np.asfortranarray(Y)]),
    'output "y" overlaps input "x"': lambda model: model.run([Y.ravel()[:6].reshape(2, 3)], out=[Y]),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_call_says_why(product: modelc.Model, message: str) -> None:
    with pytest.raises(modelc.ArgumentError, match=message):
        WRONG[message](product)
    assert_array_equal(product(X), X @ WEIGHTS)


def test_an_array_is_not_taken_for_a_list_of_inputs(product: Any) -> None:
    with pytest.raises(TypeError, match="must be in a dict, list or tuple"):
        product.run(X)


def test_bad_data_leaves_the_model_usable(lookup: modelc.Model) -> None:
    with pytest.raises(modelc.DataError, match="index is out of range"):
        lookup(X, IDS + 5)
    assert_array_equal(lookup(X, IDS)[0], X[IDS])


def test_entries_share_state_until_it_is_reset() -> None:
    model, step = modelc.compile(samples.counter()), np.array([1, 2], np.float32)
    assert [entry.name for entry in model.entries] == ["add", "peek"]
    assert [model(step).tolist() for _ in range(2)] == [[11, 22], [12, 24]]
    assert model.run({}, entry="peek")["negated"].tolist() == [-12, -24]
    model.reset()
    assert model(step).tolist() == [11, 22]


def test_a_model_describes_itself(lookup: modelc.Model) -> None:
    assert lookup.inputs[1] == modelc.Port("ids", np.dtype(np.int64), ("count",), None)
    assert [port.shape for port in lookup.outputs] == [("count", 3), (1, None)]
    assert lookup.details["compiler"] == f"modelc {modelc.__version__}"
    assert lookup.processor == "cpu"
    assert "table: float32[2, 3]" in repr(lookup)
