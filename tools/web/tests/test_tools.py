"""The verbs that take a module."""

import json

import numpy as np
import pytest

import samples
from modules import build, modelc, succeeds
from samples import WEIGHTS, X


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return build(tmp_path_factory.mktemp("product"), samples.product())


def test_run(module, tmp_path):
    np.save(tmp_path / "x.npy", X)
    succeeds("run", module, "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), X @ WEIGHTS)


def test_diff_finds_another_models_module(module, tmp_path):
    source, other = module.with_name("source"), build(tmp_path, samples.product(WEIGHTS + 1))
    succeeds("diff", source, "--target", "wasm", "--layers")
    succeeds("diff", source, "--library", module)
    assert modelc("diff", source, "--library", other).returncode == 1


def test_diff_names_the_layer_of_a_damaged_weight(module, tmp_path):
    for file in module.parent.glob("*.wasm"):
        assert file.read_bytes().count(WEIGHTS[2].tobytes()) == 1
        (tmp_path / file.name).write_bytes(file.read_bytes().replace(WEIGHTS[2].tobytes(), WEIGHTS[0].tobytes()))
    result = modelc("diff", module.with_name("source"), "--library", tmp_path / module.name, "--layers")
    assert (result.returncode, "MatMul" in result.stdout) == (1, True), result.stdout + result.stderr


def test_bench(module):
    assert (
        json.loads(succeeds("bench", module, "--dim", "batch=4", "--json"))["results"][0]["modelc"]["median_seconds"]
        > 0
    )


def test_inspect(module):
    shown = succeeds("inspect", module)
    assert "relaxed-simd" in shown
    assert "batch" in shown


def test_a_missing_node_is_named(module, monkeypatch):
    monkeypatch.setenv("MODELC_NODE", "no-such-node")
    result = modelc("bench", module, "--dim", "batch=4")
    assert (result.returncode != 0, "install Node" in result.stderr) == (True, True)
