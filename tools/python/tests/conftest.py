"""Lays the package out from the dev profile's builds, as the wheel does, and gives the tests a cache of their own."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from paths import BUILT, ROOT


def pytest_configure(config: pytest.Config) -> None:
    folder = Path(tempfile.mkdtemp(prefix="modelc-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(folder))
    package = folder / "site" / "modelc"
    shutil.copytree(ROOT / "tools/python/modelc", package, ignore=shutil.ignore_patterns("bin"))
    (package / "bin").mkdir()
    (package / "bin/modelc").symlink_to((BUILT / "modelc").resolve(strict=True))
    (package / "_native.abi3.so").symlink_to((BUILT / "libmodelc_python.so").resolve(strict=True))
    sys.path.insert(0, str(package.parent))
    os.environ.update(PYTHONPATH=str(package.parent), MODELC_CACHE=str(folder / "cache"))
    # ONNX Runtime otherwise reports to its maker from the moment that it is imported.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
