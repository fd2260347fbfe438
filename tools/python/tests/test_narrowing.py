"""`weights`, `quantise` and `max_error`, against NumPy and against ONNX Runtime on the float model."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper

import modelc
from paths import BUILT
from reference.tflite_builder import Tflite, options
from samples import graph, port


def normal(seed: int, *shape: int) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def error(got: Any, expected: Any) -> float:
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def matmul(weights: Any) -> bytes:
    ports = [port("x", ["n", len(weights)])], [port("y", None)]
    return graph([helper.make_node("MatMul", ["x", "w"], ["y"])], *ports, w=weights).SerializeToString()


def network() -> bytes:
    """Padding of a signed and of an unsigned tensor, a depthwise window, a residual, a concatenation and pooling."""
    node, same = helper.make_node, {"pads": [1] * 4}
    nodes = [
        node("Conv", ["x", "first", "bias"], ["a"], **same),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "window"], ["c"], group=16, **same),
        node("HardSwish", ["c"], ["d"]),
        node("Conv", ["d", "dense"], ["e"], **same),
        node("Add", ["e", "b"], ["f"]),
        node("Concat", ["f", "b"], ["g"], axis=1),
        node("Conv", ["g", "mix"], ["h"]),
        node("MaxPool", ["h"], ["i"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["i"], ["j"]),
        node("Gemm", ["j", "last"], ["y"]),
    ]
    shapes = {"first": (16, 3, 3, 3), "window": (16, 1, 3, 3), "dense": (16, 16, 3, 3), "mix": (8, 32, 1, 1)}
    weights = {
        name: normal(n, *shape) / np.float32(np.prod(shape[1:]) ** 0.5)
        for n, (name, shape) in enumerate(shapes.items())
    }
    ports = [port("x", ["n", 3, 8, 8])], [port("y", ["n", 10])]
    return graph(nodes, *ports, bias=normal(5, 16), last=normal(6, 128, 10), **weights).SerializeToString()


def expected(model: bytes, x: Any) -> Any:
    return onnxruntime.InferenceSession(model).run(None, {"x": x})[0]


def stacked(folder: Path, x: Any) -> Path:
    np.savez(path := folder / "samples.npz", x=x)
    return path


def stored(weights: Any, kind: str) -> Any:
    """What a model multiplies by, which a product with the identity shows."""
    return modelc.compile(matmul(weights), weights=kind, verify=True)(np.eye(len(weights), dtype=np.float32))


def test_each_format_rounds_as_it_says() -> None:
    w = normal(0, 96, 80) * np.geomspace(1e-3, 1e3, 80, dtype=np.float32)
    assert_allclose(stored(w, "f16"), w.astype(np.float16), rtol=0)
    assert_allclose(stored(w, "bf16"), w, rtol=2**-8)
    step = abs(w).max(0) / 127
    assert_allclose(stored(w, "int8"), np.round(w / step) * step, rtol=1e-5)
    blocks, own = (each.reshape(3, 32, 80) for each in (stored(w, "int4"), w))
    assert max(len(set(block)) for column in blocks.T for block in column.T) <= 16
    step = abs(own).max(1, keepdims=True) / 7
    assert error(blocks / step, own / step) < error(np.round(own / step), own / step)


def test_a_large_weight_coarsens_only_its_own_block() -> None:
    w = normal(0, 256, 80)
    w[0] = 100
    assert abs(stored(w, "int8") - w)[32:].max() < abs(w[32:]).max() / 250


def test_weights_that_a_format_cannot_hold_stay() -> None:
    w = normal(0, 96, 80) * np.float32(1e5)
    assert_allclose(stored(w, "f16"), w, rtol=0)
    w[0, 0] = np.inf
    assert np.isinf(modelc.compile(matmul(w), weights="int8")(np.ones((1, 96), np.float32))[0, 0])


@pytest.mark.parametrize("kind, bits, bound", [("f16", 16, 1e-3), ("int8", 8, 0.02), ("int4", 4.5, 0.2)])
def test_a_table_that_a_product_shares_is_stored_once(kind: str, bits: float, bound: float) -> None:
    table, node = normal(0, 500, 64), helper.make_node
    nodes = [node("Gather", ["t", "x"], ["rows"]), node("Gemm", ["rows", "t"], ["y"], transB=1)]
    source = graph(nodes, [port("x", [3], TensorProto.INT64)], [port("y", [3, 500])], t=table).SerializeToString()
    model, x = modelc.compile(source, weights=kind, verify=True), np.array([7, 499, 0])
    assert 0 < error(model(x), table[x] @ table.T) < bound
    assert model.details["memory"]["weight_bytes"] < 1.3 * table.size * bits / 8


@pytest.mark.parametrize("target", ["native", "x86-64-v2"])
def test_a_quantised_network_stays_near_the_float_one(tmp_path: Path, target: str) -> None:
    flags = {"quantise": "int8", "calibrate": stacked(tmp_path, normal(1, 40, 3, 8, 8)), "target": target}
    model, x = modelc.compile(network(), verify=True, **flags), normal(2, 5, 3, 8, 8)
    assert 1e-3 < error(model(x), expected(network(), x)) < 0.04
    assert model.inputs[0].dtype == model.outputs[0].dtype == np.float32
    precision, held_out = model.details["precision"], normal(1, 40, 3, 8, 8)[3::4, None]
    assert (precision["layers"], precision["calibration_samples"], precision["held_out_samples"]) == (5, 30, 10)
    worst = max(error(model(each), expected(network(), each)) for each in held_out)
    assert precision["outputs"][0]["error"] == pytest.approx(worst, rel=0.05)
    assert modelc.dump(network(), "coco", **flags).count("acc0 + cast.i32(") >= 4
    assert modelc.build(network(), tmp_path / "again.so", verify=True, **flags).read_bytes() == model.path.read_bytes()


def test_tflite_is_quantised_too(tmp_path: Path) -> None:
    g, w, x = Tflite(), normal(0, 24, 64), normal(1, 20, 1, 64)
    g.graph.outputs = [g("FULLY_CONNECTED", g.input(1, 64), w, using=options("FullyConnected"))]
    np.save(tmp_path / "x.npy", x)
    model = modelc.compile(g.encode(), quantise="int8", calibrate=tmp_path / "x.npy")
    assert 1e-3 < error(model(x[3]), x[3] @ w.T) < 0.03


def test_a_wild_sample_does_not_set_the_ranges(tmp_path: Path) -> None:
    w, x = normal(0, 64, 24), normal(1, 40, 64)
    x[0] *= 1000
    model = modelc.compile(matmul(w), quantise="int8", calibrate=stacked(tmp_path, x))
    assert error(model(x[1:]), x[1:] @ w) < 0.03


def test_the_bias_makes_up_for_the_rounded_weights(tmp_path: Path) -> None:
    w, x = normal(0, 64, 200), 3 + normal(1, 400, 64) / 2
    w -= w.mean(0)
    residue = modelc.compile(matmul(w), quantise="int8", calibrate=stacked(tmp_path, x))(x) - x @ w
    step = abs(w).max(0) / 127
    assert np.linalg.norm(residue.mean(0)) < 0.3 * np.linalg.norm(x.mean(0) @ (np.round(w / step) * step - w))


def test_a_bound_leaves_only_the_layer_that_breaks_it(tmp_path: Path) -> None:
    # The second layer takes differences of nearly equal values, which 8 bits cannot tell apart.
    eye, node = np.eye(32, dtype=np.float32), helper.make_node
    nodes = [
        node("MatMul", ["x", "u"], ["a"], "first"),
        node("Add", ["a", "offset"], ["b"]),
        node("MatMul", ["b", "v"], ["c"], "fragile"),
        node("MatMul", ["c", "u"], ["y"], "last"),
    ]
    constants = {"u": normal(0, 32, 32) / 5, "v": eye - np.roll(eye, 1, 0), "offset": np.float32([60])}
    source = graph(nodes, [port("x", [1, 32])], [port("y", [1, 32])], **constants).SerializeToString()
    flags, x = {"quantise": "int8", "calibrate": stacked(tmp_path, normal(1, 40, 32))}, normal(2, 1, 32)
    assert error(modelc.compile(source, **flags)(x), expected(source, x)) > 0.05
    model = modelc.compile(source, max_error=0.05, **flags)
    assert model.details["precision"]["left_wider"] == ["MatMul fragile"]
    assert 0 < error(model(x), expected(source, x)) < 0.05
    assert modelc.compile(source, max_error=0, **flags).details["precision"]["layers"] == 0


def test_samples_are_taken_in_every_form_and_are_part_of_the_caches_key(tmp_path: Path) -> None:
    source, x = matmul(normal(0, 64, 24)), normal(1, 8, 1, 64)
    (folder := tmp_path / "folder").mkdir()
    for number, each in enumerate(x):
        np.save(folder / f"{number}.npy", each)
    np.savez(tmp_path / "apart.npz", *x)
    forms = [folder, {"x": folder}, tmp_path / "apart.npz", stacked(tmp_path, x)]
    (only,) = {modelc.build(source, quantise="int8", calibrate=form).read_bytes() for form in forms}
    np.save(folder / "0.npy", 2 * x[0])
    assert modelc.build(source, quantise="int8", calibrate=folder).read_bytes() != only
    (folder / "1.npy").write_bytes(b"\x93NUMPY")
    with pytest.raises(modelc.Error, match=r"1\.npy"):
        modelc.build(source, quantise="int8", calibrate=folder)


@pytest.mark.parametrize(
    "flags, cause",
    [
        ({"quantise": "int8"}, "give --calibrate"),
        ({"quantise": "f16", "calibrate": "."}, "takes int8"),
        ({"calibrate": "."}, "need --quantise or --weights"),
        ({"weights": "int8", "max_error": 0.1}, "needs samples"),
        ({"mean": 0.5}, "only with --picture or --calibrate"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(flags: Any, cause: str) -> None:
    with pytest.raises(modelc.ArgumentError, match=cause):
        modelc.build(matmul(normal(0, 4, 4)), **flags)


def test_diff_measures_the_cost_and_judges_it_by_the_bound(tmp_path: Path) -> None:
    (tmp_path / "model.onnx").write_bytes(network())
    stacked(tmp_path, x := normal(1, 12, 3, 8, 8))
    np.save(tmp_path / "x.npy", x[:1])

    def diff(*flags: str) -> Any:
        line = "diff model.onnx --quantise int8 --calibrate samples.npz -i x.npy --against interpreter --json"
        return subprocess.run([BUILT / "modelc", *line.split(), *flags], cwd=tmp_path, capture_output=True, text=True)

    done = diff("--max-error", "0.1")
    result = json.loads(done.stdout)
    assert done.returncode == 0 and result["layers"] and result["outputs"][0]["tolerance"]["relative"] == 0.1
    assert 1e-3 < result["outputs"][0]["relative_l2"] < 0.1
    assert diff("--tolerance", "1e-3").returncode == 1
