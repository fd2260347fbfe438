"""Flags, failures and the command."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import modelc
import samples
from samples import WEIGHTS, X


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
    with pytest.raises(modelc.ArgumentError, match="absent"):
        modelc.build("run", plugin_arguments=["cpu:absent=1"])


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


def test_the_command_uses_this_python_and_keeps_its_status(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("MODELC_PYTHON", raising=False)
    (path := tmp_path / "model.onnx").write_bytes(samples.product())
    command: list[Any] = [sys.executable, "-m", "modelc"]
    library = modelc.build(path)
    assert subprocess.run([*command, "diff", path, "--against=onnxruntime", "--library", library]).returncode == 0
    assert subprocess.run([*command, tmp_path / "absent.onnx"]).returncode == 3
