"""The cache: its keys, its bound, machines that cannot write it, and what a first start shows."""

import errno
import logging
import os
import pickle
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper

import modelc
import modelc.litert
import modelc.onnxruntime
import samples
from modelc import _compiler
from samples import WEIGHTS, X


@pytest.fixture
def compiles(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> list[object]:
    """Starts with an empty cache, and records each run of the compiler that writes a library."""
    runs: list[object] = []
    run = _compiler.run

    def record(*words: Any, **keywords: Any) -> str:
        runs.extend([words] if "-o" in words else [])
        return run(*words, **keywords)

    monkeypatch.setattr(_compiler, "run", record)
    monkeypatch.setenv("MODELC_CACHE", str(tmp_path / "cache"))
    return runs


def test_concurrent_first_uses_compile_once(compiles: list[object], tmp_path: Path) -> None:
    (path := tmp_path / "model.onnx").write_bytes(samples.product())
    with ThreadPoolExecutor(4) as pool:
        [library] = set(pool.map(modelc.build, [path, samples.product()] * 2))
    assert len(compiles) == 1
    assert sorted(each.suffix for each in library.parent.iterdir()) == [".json", ".lock", ".so"]


def test_a_warm_start_runs_no_program(compiles, tmp_path, monkeypatch):
    onnx_path, tflite_path = tmp_path / "model.onnx", tmp_path / "model.tflite"
    for path, content in (onnx_path, samples.product()), (tflite_path, samples.dense()):
        path.write_bytes(content)
        modelc.build(path)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert_array_equal(modelc.compile(onnx_path)(X), X @ WEIGHTS)
    assert_array_equal(modelc.onnxruntime.InferenceSession(onnx_path).run(None, {"x": X})[0], X @ WEIGHTS)
    modelc.litert.Interpreter(tflite_path).allocate_tensors()


def test_a_library_needs_no_compiler(tmp_path, monkeypatch):
    product, dense = modelc.build(samples.product()), modelc.build(samples.dense())
    monkeypatch.setattr(_compiler, "BINARY", tmp_path / "absent")
    assert_array_equal(pickle.loads(pickle.dumps(modelc.load(product)))(X), X @ WEIGHTS)
    assert_array_equal(modelc.onnxruntime.InferenceSession(product).run(None, {"x": X})[0], X @ WEIGHTS)
    assert [*modelc.litert.Interpreter(dense).get_signature_list()] == ["serve"]
    with pytest.raises(modelc.MachineError, match="cannot run the compiler"):
        modelc.build(samples.product())


@pytest.mark.parametrize("during", ["inspect", "-o"])
def test_a_model_that_changes_meanwhile_is_not_cached(during, compiles, tmp_path, monkeypatch):
    (path := tmp_path / "model.onnx").write_bytes(samples.product())
    run = _compiler.run

    def replace_model(*arguments, **keywords):
        if during in arguments:
            path.write_bytes(samples.product(name="other"))
        return run(*arguments, **keywords)

    monkeypatch.setattr(_compiler, "run", replace_model)
    with pytest.raises(modelc.MachineError, match="changed during"):
        modelc.build(path)
    assert not [*tmp_path.glob("cache/*/*.json" if during == "inspect" else "cache/*/*.so")]


def test_the_key_covers_all_that_decides_a_library(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    from modelc._cache import _key, inspect

    spec, model = tmp_path / "spec", inspect(samples.product())
    keys = [_key(model, []), _key(inspect(samples.product(-WEIGHTS)), []), _key(model, ["--numerics=exact"])]
    for bits in 128, 256:
        spec.write_text(f'dl_spec<"modelc.vector_bits" = {bits}>')
        keys.append(_key(model, [f"--data-layout=@{spec}"]))
    portable = _key(model, ["--target=x86-64"])
    monkeypatch.setattr(_compiler, "native", lambda: "another processor")
    keys.append(_key(model, []))
    assert _key(model, ["--target=x86-64"]) == portable
    monkeypatch.setattr(_compiler, "BINARY", binary := tmp_path / "modelc")
    for build in b"one", b"two":
        binary.write_bytes(build)
        keys.append(_key(model, []))
    assert len(set(keys)) == len(keys)
    # Another installation of the same build has another time.
    os.utime(binary, (0, 0))
    assert _key(model, []) == keys[-1]


def test_changed_external_data_is_compiled_again(compiles: list[object], tmp_path: Path) -> None:
    path = tmp_path / "model.onnx"
    onnx.save(
        onnx.load_from_string(samples.product()), path, save_as_external_data=True, location="w", size_threshold=0
    )
    for weights in WEIGHTS, -WEIGHTS, WEIGHTS:
        (tmp_path / "w").write_bytes(weights.tobytes())
        assert_array_equal(modelc.compile(path)(X), X @ weights)
    assert len(compiles) == 2


def test_external_data_is_found_wherever_a_tensor_lies():
    from modelc._cache import inspect

    def tensor(name):
        return TensorProto(name=name, external_data=[{"key": "location", "value": name}], data_location="EXTERNAL")

    def nodes(name):
        inner = helper.make_graph([], "inner", [], [], [tensor(f"{name}_subgraph")])
        return [helper.make_node("Custom", [], [], value=tensor(f"{name}_attribute"), body=inner)]

    model = samples.graph(nodes("main"), [], [])
    model.graph.sparse_initializer.add(values=tensor("values"), indices=tensor("indices"))
    model.functions.add(node=nodes("function"), attribute_proto=[helper.make_attribute("a", tensor("default"))])
    expected = "default function_attribute function_subgraph indices main_attribute main_subgraph values".split()
    assert inspect(model.SerializeToString()).declarations["external_data"] == expected


def test_where_the_cache_is(monkeypatch: pytest.MonkeyPatch) -> None:
    from modelc._cache import folder

    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("XDG_CACHE_HOME", "/shared")
    monkeypatch.delenv("MODELC_CACHE")
    assert folder() == Path("/shared/modelc/libraries")
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert folder() == Path("/home/someone/.cache/modelc/libraries")


def test_a_cache_filled_for_a_target_serves_another_machine(compiles, tmp_path, monkeypatch):
    target = "x86-64-v2" if os.uname().machine == "x86_64" else "cortex-a53"
    monkeypatch.setenv("MODELC_TARGET", target)
    for model in samples.product(), samples.dense():
        assert [each["processor"] for each in modelc.compile(model).details["targets"]] == [target]
    monkeypatch.setenv("MODELC_CACHE", str(shutil.move(tmp_path / "cache", tmp_path / "image")))
    monkeypatch.setattr(_compiler, "native", lambda: "another processor")
    assert_array_equal(modelc.onnxruntime.InferenceSession(samples.product()).run(None, {"x": X})[0], X @ WEIGHTS)
    modelc.litert.Interpreter(model_content=samples.dense()).allocate_tensors()
    assert len(compiles) == 2
    modelc.build(samples.product(), target="native")
    assert len(compiles) == 3


@pytest.mark.parametrize("fault", ["no folder", "no room"])
def test_a_cache_that_cannot_be_written_stops_nothing(fault, compiles, tmp_path, monkeypatch, caplog):
    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if fault == "no folder":
        (tmp_path / "cache").touch()
    else:
        monkeypatch.setattr(os, "fsync", full)
    for _ in range(2):
        assert_array_equal(pickle.loads(pickle.dumps(modelc.compile(samples.product())))(X), X @ WEIGHTS)
    assert len(compiles) == 1 and "name another folder with MODELC_CACHE" in caplog.text
    assert all(each.suffix == ".lock" for each in tmp_path.glob("cache/*/*"))


def test_what_the_cache_could_not_take_ends_with_its_process(tmp_path):
    (tmp_path / "model").write_bytes(samples.product())
    script = (
        "import modelc, os, sys; path = modelc.build('model'); os.fork() or sys.exit(); os.wait(); modelc.load(path)"
    )
    environment = {**os.environ, "MODELC_CACHE": "model", "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert os.listdir(tmp_path) == ["model"]


def test_the_entries_used_longest_ago_make_room(compiles, monkeypatch):
    first, second = (modelc.build(samples.product(n * WEIGHTS)) for n in (1, 2))
    loaded = modelc.load(second)
    (foreign := first.parent / "notes.txt").write_text("mine")
    for path in first.parent.iterdir():
        os.utime(path, (0, 1 if path.stem == first.stem else 2))
    monkeypatch.setenv("MODELC_CACHE_BYTES", str(first.stat().st_size * 5 // 2))
    assert modelc.build(samples.product()) == first
    third = modelc.build(samples.product(3 * WEIGHTS))
    left = {path.stem for path in first.parent.iterdir() if path.suffix != ".json"}
    assert left == {first.stem, third.stem, foreign.stem}
    assert_array_equal(loaded(X), 2 * X @ WEIGHTS)

    monkeypatch.setenv("MODELC_CACHE_BYTES", "0")
    for path in *first.parent.glob(f"{first.stem}.*"), *first.parent.glob("*.json"):
        os.utime(path, (0, 0))
    assert modelc.build(samples.product(2 * WEIGHTS)).exists() and third.exists() and not first.exists()
    assert len([*first.parent.glob("*.json")]) == 1
    monkeypatch.setenv("MODELC_CACHE_BYTES", "plenty")
    with pytest.raises(modelc.ArgumentError, match="number of bytes"):
        modelc.build(samples.product())


def test_a_first_start_is_logged(compiles, tmp_path, caplog):
    (path := tmp_path / "model.onnx").write_bytes(samples.product())
    caplog.set_level(logging.INFO)
    for _ in range(2):
        modelc.onnxruntime.InferenceSession(path)
    assert [(each.name, each.levelname) for each in caplog.records] == [("modelc", "WARNING"), ("modelc", "INFO")]
    assert all(str(path) in message for message in caplog.messages)


def test_a_terminal_shows_a_bar_and_an_error_stays_in_its_exception(compiles, tmp_path):
    (tmp_path / "model").write_bytes(samples.product())
    (tmp_path / "start.py").write_text(
        "import modelc\n"
        "modelc.compile('model')\n"
        "try: modelc.compile('model', shape={'z': [1]})\n"
        "except modelc.ArgumentError as error: print('caught', error)\n"
        "try: modelc.compile('model', numerics='rough')\n"
        "except modelc.ArgumentError as error: print('caught', error)\n"
    )
    command = ["script", "--quiet", "--return", "--command", shlex.join([sys.executable, "start.py"]), "typescript"]
    environment = {**os.environ, "TERM": "xterm"}
    screen = subprocess.check_output(command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, text=True)
    assert "modelc: compiling 'model'" in screen and "[>   " in screen
    assert "caught --shape z=1: no input" in screen and screen.count("no input") == 1
    assert "caught invalid value 'rough'" in screen and "wrote" not in screen
