"""Builds quantised TFLite models, with inputs that reach the ends of their types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import DTypeLike

from .case import Array, Case, Shapes
from .tflite_builder import Operand, Tflite, Value

Grid = tuple[float, int]
"""A scale and a zero point."""


class Quantised(Tflite):
    """Activations have the type `dtype`. Their grids are written for `int8`, and stretched to that type."""

    def __init__(self, dtype: Any = np.int8) -> None:
        super().__init__()
        self.dtype = dtype
        self.name = np.dtype(dtype).name
        self.ranges: list[tuple[int, int] | None] = []

    def grid(self, scale: float, zero: int) -> Grid:
        """The grid of this type that spans about as much as this one of `int8`."""
        return (scale / 256, 0) if self.dtype == np.int16 else (scale, zero + 128 * (self.dtype == np.uint8))

    def mark(self, value: Value, scales: Any, zeros: Any = 0, axis: int = 0) -> Value:
        scales = np.atleast_1d(scales).tolist()
        zeros = np.broadcast_to(zeros, len(scales)).tolist()
        stated = schema.QuantizationParametersT(scale=scales, zeroPoint=zeros, quantizedDimension=axis)
        self.graph.tensors[value].quantization = stated
        return value

    def input(self, *shape: int, dtype: DTypeLike = np.float32, within: tuple[int, int] | None = None) -> Value:
        self.ranges.append(within)
        return super().input(*shape, dtype=dtype)

    def coded(self, *shape: int, grid: Grid = (0.05, -7), within: tuple[int, int] | None = None) -> Value:
        return self.mark(self.input(*shape, dtype=self.dtype, within=within), *self.grid(*grid))

    def integers(self, shape: Sequence[int], dtype: Any, within: tuple[int, int] | None = None) -> Array:
        """One in eight is an end of the range."""
        low, high = within or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = self.random.integers(low, high, shape, endpoint=True)
        return np.where(self.random.random(shape) < 1 / 8, self.random.choice([low, high], shape), values).astype(dtype)

    def constant(self, *shape: int, scales: Any, zero: int = 0, axis: int = 0, dtype: Any = np.int8) -> Value:
        # LiteRT's hybrid kernels cannot negate the byte -128.
        values = self.integers(shape, np.int8, (-127, 127)) if self.dtype == np.float32 else self.integers(shape, dtype)
        return self.mark(self.operand(values.view(dtype)), scales, zero, axis)

    def packed(self, *shape: int, bits: int) -> Value:
        count = -(-int(np.prod(shape)) * bits // 8)
        value = self.operand(self.random.integers(0, 256, count).astype(np.uint8))
        self.graph.tensors[value].shape = list(shape)
        self.graph.tensors[value].type = getattr(schema.TensorType, f"INT{bits}")
        return value

    def variable(self, *shape: int, grid: Grid, dtype: Any) -> Value:
        return self.mark(self.tensor(shape, dtype, isVariable=True), *grid)

    def apply(self, operator: str, *operands: Operand, grid: Grid = (0.05, -7), using: Any = None) -> Value:
        return self.onto(self.grid(*grid), self.dtype, operator, *operands, using=using)

    def onto(self, grid: Grid, dtype: Any, operator: str, *operands: Operand, using: Any = None) -> Value:
        """The result has exactly this grid."""
        return self.mark(self(operator, *operands, using=using, dtype=dtype), *grid)

    def tie(self, target: float, first: float, last: float, *, fixed: bool = False) -> tuple[float, float, float]:
        """Scales near `first` and `last`, and one between, for which `a * b / c` is `target` only in `float32`.

        It is a hair less in `float64`, so a kernel rounds its halves by the precision that it works this out in.
        """
        while True:
            a, c = (self.random.uniform(0.9, 1.1, 2) * [first, last]).astype(np.float32)
            c = np.float32(last) if fixed else c
            b = np.float32(target * c / a)
            if float(a * b) / float(c) == target > float(a) * float(b) / float(c) * (1 + (1e-8 if fixed else 4e-8)):
                return float(a), float(b), float(c)

    def feed(self, number: int, shapes: Shapes) -> list[Array]:
        """The integers of the second run are all ends of their ranges."""
        feed = []
        for place, (port, within) in enumerate(zip(self.graph.inputs, self.ranges, strict=True)):
            tensor = self.graph.tensors[port]
            shape = shapes[place] if shapes else tensor.shape
            name = next(name for name, code in vars(schema.TensorType).items() if code == tensor.type)
            dtype = np.dtype(name.lower())
            if dtype.kind == "f":
                feed.append((self.weights(*shape) * (1 + number) + number / 3).astype(dtype))
                continue
            values = self.integers(shape, dtype, within)
            if number == 1:
                values = self.random.choice(within or [np.iinfo(dtype).min, np.iinfo(dtype).max], shape).astype(dtype)
            elif dtype.itemsize == 1 and values.size >= 256 and not within:
                values.flat[:256] = self.random.permutation(256).astype(dtype)
            feed.append(values)
        return feed

    def finish(
        self, name: str, *outputs: Value, runs: Sequence[Shapes] = ((), (), ()), kernels: str = "BUILTIN_REF"
    ) -> Case:
        settings = [
            f"t{port}=" + ",".join("?" if extent < 0 else str(extent) for extent in signature)
            for port in self.graph.inputs
            if (signature := self.graph.tensors[port].shapeSignature)
        ]
        case = self.case(f"{name}_{self.name}", *outputs, runs=runs, settings=settings)
        case.feeds, case.kernels = [self.feed(number, shapes) for number, shapes in enumerate(runs)], kernels
        return case
