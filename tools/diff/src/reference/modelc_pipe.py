"""What the scripts of `modelc diff` and `modelc bench` share: their end of `python.rs`, and the feeding of LiteRT.

Each message is a line of JSON, followed by the bytes of the tensors that it describes.
"""

import json
import math
import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

source = sys.stdin.buffer
# Whatever the packages print goes to standard error, and so stays out of the messages.
sink = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)


def read(head: dict[str, Any]) -> Array:
    name = head["type"]
    if name == "bf16":
        raise TypeError("NumPy has no bf16")
    dtype = np.dtype(name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")
    return np.frombuffer(source.read(math.prod(head["shape"]) * dtype.itemsize), dtype).reshape(head["shape"]).copy()


def describe(array: Array, name: str = "") -> dict[str, Any]:
    kind = "bool" if array.dtype.kind == "b" else f"{array.dtype.kind}{array.dtype.itemsize * 8}"
    return {"name": name, "type": kind, "shape": array.shape}


def send(message: dict[str, Any], arrays: Iterable[Array] = ()) -> None:
    sink.writelines([json.dumps(message).encode() + b"\n", *(array.tobytes() for array in arrays)])
    sink.flush()


def feed_litert(interpreter: Any, inputs: list[Array], allocate: bool) -> None:
    """Allocating is needed at first and for new shapes, and resets the model's state."""
    ports = list(zip(interpreter.get_input_details(), inputs, strict=True))
    if allocate:
        for port, array in ports:
            if tuple(port["shape"]) != array.shape:
                interpreter.resize_tensor_input(port["index"], array.shape)
        interpreter.allocate_tensors()
    for port, array in ports:
        interpreter.set_tensor(port["index"], array)
