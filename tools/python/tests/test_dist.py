"""Uses the files of `make dist` away from the checkout, and checks what a build says when it cannot be done."""

import os
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import modelc
import samples
from paths import ROOT

pytestmark = pytest.mark.slow

SCRIPT = """
import numpy as np, modelc, modelc.litert, modelc.onnxruntime
x, bias = np.ones((1, 3), np.float32), np.ones(4, np.float32)
print(modelc.load("product.so")(x).tolist())
print(modelc.compile("dense.tflite")(x, bias)[0].tolist())
print(modelc.onnxruntime.InferenceSession("product.onnx").run(None, {"x": x})[0].tolist())
print(modelc.litert.Interpreter("dense.tflite").get_signature_runner()(x=x, bias=bias)["y"].tolist())
"""


def test_the_installed_wheel_needs_nothing_else(tmp_path: Path) -> None:
    pip: list[Any] = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    [wheel] = ROOT.glob("dist/*.whl")
    assert wheel.name.endswith(f"-cp310-abi3-manylinux_2_28_{os.uname().machine}.whl")
    audit = " ".join(subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True).split())
    assert int(audit.split('consistent with the following platform tag: "manylinux_2_')[1].split("_")[0]) <= 28
    assert not (ROOT / "tools/python/modelc/bin").exists()

    venv.create(tmp_path / "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/modelc"
    subprocess.run([*pip, "--python", python, "install", wheel], env={**os.environ, "PYTHONPATH": ""}, check=True)
    (tmp_path / "product.onnx").write_bytes(samples.product())
    (tmp_path / "dense.tflite").write_bytes(samples.dense())

    def run(*words: Any) -> list[str]:
        return subprocess.check_output(words, cwd=tmp_path, env={"PATH": "", "HOME": tmp_path}, text=True).splitlines()

    assert "product.so" in run(command, "product.onnx")[-1]
    assert run(python, "-m", "modelc", "--version") == run(command, "--version")
    sums = samples.WEIGHTS.sum(axis=0, keepdims=True)
    assert run(python, "-c", SCRIPT) == [str(sums.tolist()), str((sums + 1).tolist())] * 2
    [package] = tmp_path.glob("venv/lib/*/site-packages/modelc")
    assert (package / "py.typed").exists() and (package / "_native.pyi").exists()
    assert (tmp_path / "venv/share/cmake/modelc/modelcConfig.cmake").exists()


def test_the_unpacked_tarball_needs_only_glibc_2_28(tmp_path: Path) -> None:
    [tarball] = ROOT.glob("dist/*.tar.gz")
    subprocess.run(["tar", "xf", tarball, "--strip-components", "1"], cwd=tmp_path, check=True)
    old = ROOT / "target/glibc-2.28"
    command = [
        old / "sysroot/lib64/ld-2.28.so",
        "--inhibit-cache",
        "--library-path",
        f"{old}/sysroot/lib64:{old}/lib",
        "bin/modelc",
    ]
    x, bias = np.ones((1, 3), np.float32), np.ones(4, np.float32)
    sums = samples.WEIGHTS.sum(axis=0, keepdims=True)
    for model, inputs, expected in (samples.product(), [x], sums), (samples.dense(), [x, bias], sums + 1):
        (tmp_path / "model").write_bytes(model)
        for words in (
            ["model", "-o", "model.so"],
            ["run", "model.so"],
            ["model", "-o", "model.dll"],
            ["model", "-o", "model.dylib"],
        ):
            subprocess.run([*command, *words], cwd=tmp_path, env={"PATH": ""}, check=True)
        outputs = modelc.load(tmp_path / "model.so").run(inputs)
        np.testing.assert_array_equal(next(iter(outputs.values())), expected)
    assert (tmp_path / "share/man/man1/modelc.1").exists()


def test_a_failed_build_says_what_is_missing(tmp_path: Path) -> None:
    def failure() -> str:
        command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", str(tmp_path), str(ROOT)]
        environment = {**os.environ, "PATH": str(tmp_path), "MODELC_BINARY": ""}
        done = subprocess.run(command, env=environment, capture_output=True)
        assert done.returncode
        return done.stderr.decode()

    assert "needs `cargo`, which is not on PATH" in failure()
    for program in "cargo", "llvm-strip-22":
        (tmp_path / program).write_text("#!/bin/sh\necho 'error: install libexample-dev' >&2\nexit 101\n")
        (tmp_path / program).chmod(0o755)
    assert "error: install libexample-dev" in failure()


def test_the_stub_matches_the_extension(tmp_path: Path) -> None:
    assert subprocess.run([sys.executable, "-m", "mypy.stubtest", "modelc._native"], cwd=tmp_path).returncode == 0
