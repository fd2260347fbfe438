"""Prints what one call costs from C and from Python, on a library of fixed shapes. It needs the package and `cc`."""

import argparse
import ctypes
import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import modelc

CALLS, ROUNDS = 2000, 300
"""Rounds are short and many, so that some escape whatever else the machine is doing."""

LOOP = """
#include <stdlib.h>
#include "model.h"

static modelc_session *session;
static modelc_tensor inputs[MODELC_INPUT_COUNT], outputs[MODELC_OUTPUT_COUNT];

int prepare(void) {
  for (int i = 0; i < MODELC_INPUT_COUNT; i++) {
    const modelc_port *port = &modelc_describe()->entries[0].inputs[i];
    size_t bytes = 8;
    for (int axis = 0; axis < port->rank; axis++) bytes *= port->dims[axis];
    inputs[i] = (modelc_tensor){calloc(bytes, 1), bytes, port->dims, port->rank, port->dtype, MODELC_HOST};
  }
  return modelc_create(&(modelc_options){sizeof(modelc_options), .threads = 1}, &session);
}

int loop(int calls) {
  int status = 0;
  while (calls--) status |= modelc_run(session, 0, inputs, outputs);
  return status;
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a tiny TFLite or ONNX model")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = modelc.compile(parser.parse_args().model, folder / "model.so", threads=1)
        shapes: list[Any] = [port.shape for port in model.inputs]
        if not all(isinstance(extent, int) for shape in shapes for extent in shape):
            parser.error("the model has an open dimension")
        (folder / "loop.c").write_text(LOOP)
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "loop.c", model.path, "-o", "loop.so"], cwd=folder, check=True)
        c = ctypes.CDLL(str(folder / "loop.so"))
    if c.prepare() or c.loop(1):
        parser.error("the model refuses inputs of zeros")

    named = {port.name: np.zeros(shape, port.dtype) for port, shape in zip(model.inputs, shapes, strict=True)}
    scope = {"model": model, "named": named, "inputs": tuple(named.values()), "outputs": model.run(named)}
    statements = "model(*inputs)", "model.run(named)", "model.run(named, out=outputs)"
    timers = {statement: timeit.Timer(statement, globals=scope) for statement in statements}
    best = dict.fromkeys(["C", *statements], float("inf"))
    for _ in range(ROUNDS):
        best["C"] = min(best["C"], timeit.timeit(lambda: c.loop(CALLS), number=1))
        for statement, timer in timers.items():
            best[statement] = min(best[statement], timer.timeit(CALLS))
    print(f"{'microseconds':32}{'a call':>8}{'over C':>8}")
    for statement, seconds in best.items():
        print(f"{statement:32}{seconds / CALLS * 1e6:8.2f}{(seconds - best['C']) / CALLS * 1e6:8.2f}")


if __name__ == "__main__":
    main()
