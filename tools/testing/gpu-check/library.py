"""Calls a compiled library through its C interface, with NumPy alone."""

import ctypes as c
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

HOST, CUDA = 0, 1
"""Where a tensor lies."""
ON_ANY, ON_CPU, ON_CUDA = 0, 1, 2
"""What a session runs on."""
UNSUPPORTED = 4

NAMES = "float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64".split()
DTYPES = {code: np.dtype(name) for code, name in enumerate(NAMES, 1) if name != "-"}
CODES = {dtype: code for code, dtype in DTYPES.items()}


class Port(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("dims", c.POINTER(c.c_int64)),
        ("dim_names", c.c_void_p),
        ("rank", c.c_int32),
        ("dtype", c.c_int32),
        ("scale", c.c_float),
        ("zero_point", c.c_int32),
    ]


class Entry(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("inputs", c.POINTER(Port)),
        ("outputs", c.POINTER(Port)),
        ("input_count", c.c_uint32),
        ("output_count", c.c_uint32),
    ]


class Model(c.Structure):
    _fields_ = [("abi", c.c_uint32), ("entry_count", c.c_uint32), ("entries", c.POINTER(Entry))]


class Tensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("bytes", c.c_size_t),
        ("dims", c.POINTER(c.c_int64)),
        ("rank", c.c_int32),
        ("dtype", c.c_int32),
        ("memory", c.c_int32),
    ]


class Options(c.Structure):
    _fields_ = [
        ("size", c.c_uint32),
        ("threads", c.c_uint32),
        ("run_on", c.c_uint32),
        ("device", c.c_uint32),
        ("stream", c.c_void_p),
        ("chosen", c.POINTER(c.c_uint32)),
    ]


class Refused(Exception):
    """A call gave a status other than success."""

    def __init__(self, call: str, status: int, words: bytes | None) -> None:
        self.status, self.words = status, (words or b"").decode(errors="replace")
        super().__init__(f"{call} gave status {status}: {self.words}")


@dataclass
class Buffer:
    """Dense memory of the caller's, which stays alive as long as `owner` does."""

    owner: object
    address: int
    shape: Sequence[int]
    dtype: np.dtype[Any]
    memory: int

    @classmethod
    def of(cls, array: Array) -> Self:
        array = np.require(array, requirements=["C", "A"])
        return cls(array, array.ctypes.data, array.shape, array.dtype, HOST)

    def tensor(self) -> Tensor:
        dims, size = (c.c_int64 * len(self.shape))(*self.shape), math.prod(self.shape) * self.dtype.itemsize
        return Tensor(self.address, size, dims, len(self.shape), CODES[self.dtype], self.memory)


class Session:
    """A session on the main entry of a library."""

    def __init__(self, path: Path, run_on: int = ON_ANY, device: int = 0, stream: int | None = None) -> None:
        self.code = code = c.CDLL(str(path))
        code.modelc_describe.restype = c.POINTER(Model)
        code.modelc_error.restype = c.c_char_p
        code.modelc_destroy.restype = None
        self.entry = code.modelc_describe().contents.entries[0]
        self.handle, self.chosen = c.c_void_p(), c.c_uint32()
        options = Options(c.sizeof(Options), 0, run_on, device, stream, c.pointer(self.chosen))
        if status := code.modelc_create(c.byref(options), c.byref(self.handle)):
            raise Refused("modelc_create", status, code.modelc_error(None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.code.modelc_destroy(self.handle)


class Call:
    """A run whose arguments are laid out once, so that repeating it costs only the call itself."""

    def __init__(self, session: Session, inputs: Sequence[Buffer], outputs: Sequence[Buffer] | None = None) -> None:
        """Without `outputs`, the session lends their storage."""
        entry, self.session, self.buffers = session.entry, session, (inputs, outputs)
        if len(inputs) != entry.input_count or outputs is not None and len(outputs) != entry.output_count:
            raise ValueError(f"the library has {entry.input_count} inputs and {entry.output_count} outputs")
        self.inputs = (Tensor * entry.input_count)(*(buffer.tensor() for buffer in inputs))
        self.outputs = (Tensor * entry.output_count)(*(buffer.tensor() for buffer in outputs or ()))
        self.run = partial(session.code.modelc_run, session.handle, 0, self.inputs, self.outputs)

    def __call__(self) -> None:
        if status := self.run():
            raise Refused("modelc_run", status, self.session.code.modelc_error(self.session.handle))

    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(tensor.dims[axis] for axis in range(tensor.rank)) for tensor in self.outputs]


def run(session: Session, inputs: Sequence[Array]) -> list[Array]:
    """Runs on the host's memory, and copies the outputs that the session lends."""
    call = Call(session, [Buffer.of(array) for array in inputs])
    call()
    results = []
    for tensor, shape in zip(call.outputs, call.shapes(), strict=True):
        if tensor.memory != HOST:
            raise ValueError("an output that was asked for on the host is lent on the device")
        dtype = DTYPES[tensor.dtype]
        size = math.prod(shape) * dtype.itemsize
        results.append(np.frombuffer(c.string_at(tensor.data, size) if size else b"", dtype).reshape(shape))
    return results
