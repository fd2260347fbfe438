"""Builds the wheel for pip: maturin makes the extension, and this adds the native `modelc` command.

The command is built with LLVM and lld inside it, unless `MODELC_BINARY` names a ready one.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import maturin

CARRIED = Path("tools/python/modelc/bin/modelc")
# maturin installs what lies in this folder's `data` under the environment's prefix, where CMake looks for packages.
DATA = Path("modelc._native.data")
BUILD = "cargo build --locked --release --package modelc --features static --message-format json-render-diagnostics"


class UnsupportedOperation(Exception):
    """What PEP 517 has a backend raise for a source archive that it does not make."""


def build_sdist(sdist_directory: str, config_settings: Mapping[str, Any] | None = None) -> NoReturn:
    raise UnsupportedOperation("modelc has no source archive for pip; install it from its repository")


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    require("cargo", "install Rust from https://rustup.rs")
    CARRIED.parent.mkdir(exist_ok=True)
    try:
        if ready := os.environ.get("MODELC_BINARY"):
            if not os.path.isfile(ready):
                sys.exit(f"error: MODELC_BINARY names {os.path.abspath(ready)}, which is no file")
            shutil.copyfile(ready, CARRIED)
        else:
            require("llvm-strip-22", "install Debian's package llvm-22-dev")
            subprocess.run(["llvm-strip-22", built(), "-o", CARRIED], check=True)
        CARRIED.chmod(0o755)
        shutil.copytree("tools/cmake", DATA / "data/share/cmake/modelc", dirs_exist_ok=True)
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
    finally:
        shutil.rmtree(CARRIED.parent)
        shutil.rmtree(DATA, ignore_errors=True)


def require(program: str, remedy: str) -> None:
    if not shutil.which(program):
        sys.exit(f"error: building modelc needs `{program}`, which is not on PATH; {remedy}")


def built() -> str:
    """The path of the command. Cargo's own words go to standard error, which pip shows if the build fails."""
    done = subprocess.run(BUILD.split(), stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit("error: cargo could not build modelc; its message is above")
    paths = (json.loads(line).get("executable") for line in done.stdout.splitlines())
    return str(next(path for path in paths if path))
