"""Flags, failures, the cache and the command."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import modelc
import samples
from modelc import _compiler
from samples import WEIGHTS, X


@pytest.fixture
def compiles(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> list[object]:
    """Starts with an empty cache, and records each run of the compiler that writes a library."""
    runs: list[object] = []
    run = _compiler.run

    def record(*words: Any) -> str:
        runs.extend([words] if "-o" in words else [])
        return run(*words)

    monkeypatch.setattr(_compiler, "run", record)
    monkeypatch.setenv("MODELC_CACHE", str(tmp_path / "cache"))
    return runs


def test_flags_reach_the_compiler_and_names_stay_text(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    name = "-x=$(y) z"
    Path("run").write_bytes(samples.product(name=name))
    model = modelc.compile(
        "run",
        "-out.so",
        shape={name: ["n", 3]},
        dim={"n": (1, 2)},
        numerics="exact",
        prefix="mine",
        verify=True,
        plugin_arguments=["cpu:prefetch=false"],
    )
    assert_array_equal(model(**{name: X}), X @ WEIGHTS)
    assert model.details["numerics"] == "exact" and "mine_run" in Path("-out.h").read_text()
    with pytest.raises(modelc.ArgumentError, match=r"\(n\), but the most is 2"):
        model(np.tile(X, (2, 1)))


def test_a_library_for_another_machine_is_built_but_not_loaded() -> None:
    target = "cortex-a53" if os.uname().machine == "x86_64" else "x86-64-v2"
    with pytest.raises(modelc.MachineError, match="this machine is"):
        modelc.load(modelc.build(samples.product(), target=target, shape=[1, 3]))


def test_dumps_and_reports(capsys: pytest.CaptureFixture[str]) -> None:
    assert "define" in modelc.dump(samples.product(), "llvm", shape=[1, 3])
    pipeline = modelc.dump(samples.product(), "pipeline")
    model = modelc.compile(samples.product(), pipeline=pipeline, stats=True, print_after="fuse", dim={"batch": 2})
    assert_array_equal(model(X), X @ WEIGHTS)
    report = capsys.readouterr().err
    assert "after fuse" in report and "fused-instructions" in report


def test_failures_have_their_types_and_the_compilers_words(tmp_path: Path) -> None:
    node = onnx.helper.make_node("Mystery", ["x"], ["y"], domain="org.example")
    unknown = samples.graph([node], [samples.port("x", [1])], [samples.port("y", [1])])
    unknown.opset_import.add(domain="org.example", version=1)
    with pytest.raises(modelc.UnsupportedError, match="Mystery"):
        modelc.compile(unknown.SerializeToString())
    with pytest.raises(modelc.InvalidModelError, match="absent.onnx: No such file"):
        modelc.compile(tmp_path / "absent.onnx")
    for junk in b"", b"no model", b"a location that is no model":
        with pytest.raises(modelc.InvalidModelError, match="empty|neither"):
            (tmp_path / "junk").write_bytes(junk)
            modelc.compile(tmp_path / "junk")
    with pytest.raises(modelc.ArgumentError, match="no input is named `z`"):
        modelc.compile(samples.product(), shape={"z": [1]})
    with pytest.raises(modelc.ArgumentError, match="there is no folder"):
        modelc.compile(samples.product(), tmp_path / "absent/model.so")
    with pytest.raises(TypeError, match="'targets' is no flag"):
        modelc.compile(samples.product(), targets="native")  # type: ignore[call-arg]


def test_a_dump_writes_no_library(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    kind: Any
    for kind in "shared", "static", "object":
        with pytest.raises(modelc.ArgumentError, match="no text"):
            modelc.dump(samples.product(), kind)
    assert not list(tmp_path.iterdir())


def test_a_missing_temporary_folder_is_the_machines_fault(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    library = modelc.build(samples.product())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(modelc.MachineError, match="TMPDIR"):
        modelc.build(samples.product(), tmp_path / "model.so")
    with pytest.raises(modelc.MachineError, match="TMPDIR"):
        modelc.load(library)


def test_concurrent_first_uses_compile_once(compiles: list[object], tmp_path: Path) -> None:
    (path := tmp_path / "model.onnx").write_bytes(samples.product())
    with ThreadPoolExecutor(4) as pool:
        [library] = set(pool.map(modelc.build, [path, samples.product()] * 2))
    assert len(compiles) == 1
    assert {each.name for each in library.parent.iterdir()} == {library.name, library.with_suffix(".lock").name}


def test_the_key_covers_all_that_decides_a_library(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    from modelc._cache import _key

    spec, model = tmp_path / "spec", samples.product()
    keys = [_key(model, []), _key(samples.product(-WEIGHTS), []), _key(model, ["--numerics=exact"])]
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


def test_changed_external_data_is_compiled_again(compiles: list[object], tmp_path: Path) -> None:
    path = tmp_path / "model.onnx"
    onnx.save(
        onnx.load_from_string(samples.product()), path, save_as_external_data=True, location="w", size_threshold=0
    )
    for weights in WEIGHTS, -WEIGHTS, WEIGHTS:
        (tmp_path / "w").write_bytes(weights.tobytes())
        assert_array_equal(modelc.compile(path)(X), X @ weights)
    assert len(compiles) == 2


def test_where_the_cache_is(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    from modelc._cache import folder

    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("XDG_CACHE_HOME", "/shared")
    (file := tmp_path / "file").touch()
    monkeypatch.setenv("MODELC_CACHE", str(file))
    with pytest.raises(modelc.MachineError, match="name another folder with MODELC_CACHE"):
        modelc.compile(samples.product())
    monkeypatch.delenv("MODELC_CACHE")
    assert folder() == Path("/shared/modelc/libraries")
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert folder() == Path("/home/someone/.cache/modelc/libraries")


def test_the_command_uses_this_python_and_keeps_its_status(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("MODELC_PYTHON", raising=False)
    (path := tmp_path / "model.onnx").write_bytes(samples.product())
    command: list[Any] = [sys.executable, "-m", "modelc"]
    library = modelc.build(path)
    assert subprocess.run([*command, "diff", path, "--against=onnxruntime", "--library", library]).returncode == 0
    assert subprocess.run([*command, tmp_path / "absent.onnx"]).returncode == 3
