"""Lays a run's tensors in PyTorch's memory, between guard bytes that show a write out of place."""

from collections.abc import Sequence

import numpy as np
import torch

from cases import Run
from comparison import Mismatch, Rule, compare
from library import CUDA, HOST, Array, Buffer, Call, Session

GUARD = 256
FILLER = 0xFF
"""As a float it is a NaN, so a result that reads a guard, or an output that is not written, shows."""


class Placed:
    """Room for an array like `like`, which starts `shift` elements past a well-aligned address."""

    def __init__(self, like: Array, device: str, shift: int = 0) -> None:
        self.like, self.start = like, GUARD + shift * like.itemsize
        self.whole = torch.full((self.start + like.nbytes + GUARD,), FILLER, dtype=torch.uint8, device=device)
        self.bytes = self.whole[self.start : self.start + like.nbytes]
        memory = CUDA if device == "cuda" else HOST
        self.buffer = Buffer(self.whole, self.whole.data_ptr() + self.start, like.shape, like.dtype, memory)

    def write(self, array: Array) -> None:
        self.bytes.copy_(torch.from_numpy(np.frombuffer(array.tobytes(), np.uint8).copy()))

    def read(self) -> Array:
        whole, end = self.whole.cpu().numpy(), self.start + self.like.nbytes
        if (whole[: self.start] != FILLER).any() or (whole[end:] != FILLER).any():
            raise Mismatch(f"bytes beside a tensor of shape {list(self.like.shape)} were written")
        return np.frombuffer(whole[self.start : end].tobytes(), self.like.dtype).reshape(self.like.shape)


class PlacedRun:
    """A run whose inputs lie on the first of `devices` and whose outputs lie on the second."""

    def __init__(self, session: Session, run: Run, devices: tuple[str, str], shift: int = 0) -> None:
        self.on_gpu = "cuda" in devices
        self.inputs = [Placed(array, devices[0], shift) for array in run.inputs]
        self.outputs = [Placed(array, devices[1], shift) for array in run.outputs]
        self.call = Call(session, [one.buffer for one in self.inputs], [one.buffer for one in self.outputs])
        self.load(run)

    def load(self, run: Run) -> None:
        """Puts another run of the same shapes in the same buffers."""
        self.run = run
        for placed, array in zip(self.inputs, run.inputs, strict=True):
            placed.write(array)
        for placed in self.outputs:
            placed.bytes.fill_(FILLER)
        if self.on_gpu:
            torch.cuda.current_stream().synchronize()

    def check(self, rules: Sequence[Rule], label: str) -> float:
        """Runs, and reads the outputs without waiting for the library's stream: the call promises that it has."""
        self.call()
        error = compare([placed.read() for placed in self.outputs], self.run.outputs, rules, label)
        if self.call.shapes() != [array.shape for array in self.run.outputs]:
            raise Mismatch(f"{label}: the outputs are said to have the shapes {self.call.shapes()}")
        for placed, array in zip(self.inputs, self.run.inputs, strict=True):
            if placed.read().tobytes() != array.tobytes():
                raise Mismatch(f"{label}: an input was written")
        return error
