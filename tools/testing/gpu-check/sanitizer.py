"""The stage `sanitizer`: small models under each tool of compute-sanitizer.

As a program, `LIBRARY CASE NUMERICS`, it is what the tool watches. It leaves PyTorch out, whose kernels would be
watched too."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import accuracy
from cases import named
from comparison import Mismatch
from compiler import Compiler
from workers import Job

TOOLS = ("racecheck", "memcheck", "initcheck", "synccheck")
CASES = (
    ("onnx/tiles_float32", "standard"),
    ("onnx/tiles_float32", "relaxed"),
    ("onnx/tiles_float16", "standard"),
    ("onnx/tiles_float16", "relaxed"),
    ("onnx/graph_inverted_residual_open", "standard"),
    ("onnx/softmax_13", "standard"),
    ("onnx/open_attention", "standard"),
    ("tflite/conv_int8", "standard"),
    ("tflite/depthwise_int8", "exact"),
)


def jobs(stage: str, compiler: Compiler) -> Iterator[Job]:
    for tool in TOOLS:
        for name, numerics in CASES:
            if numerics != "relaxed" or compiler.device == "cuda":
                yield Job(stage, f"{tool} {name} {numerics}", "sanitizer.watch", (compiler, tool, name, numerics))


def watch(compiler: Compiler, tool: str, name: str, numerics: str) -> None:
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        raise Mismatch("compute-sanitizer is not installed")
    library = compiler.with_flags(f"--numerics {numerics}").build(named(name))
    command = [program, "--tool", tool, "--error-exitcode", "99", "--print-limit", "4", "--show-backtrace", "no"]
    command += [sys.executable, __file__, str(library), name, numerics]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    # A race that is only a warning leaves the status alone, so the tool's last line counts too.
    if done.returncode or not re.search(r"SUMMARY: 0 (errors|hazards)", done.stdout):
        text = re.sub(r"(?m)^=+ *(COMPUTE-SANITIZER)?", "", done.stdout).strip()
        raise Mismatch(f"status {done.returncode}: {text if len(text) < 2500 else f'{text[:1800]} … {text[-600:]}'}")


def main(library: str, name: str, numerics: str) -> None:
    case = named(name)
    try:
        accuracy.run_case(Path(library), case, accuracy.rules(case, numerics))
    except Mismatch as mismatch:
        sys.exit(str(mismatch))


if __name__ == "__main__":
    main(*sys.argv[1:])
