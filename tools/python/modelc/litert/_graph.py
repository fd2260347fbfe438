"""A TFLite model's tensors and signatures, built from the JSON in which the compiler describes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _dtype

Shape = tuple[int, ...]

# The types that a port may have, for which TFLite's names are NumPy's.
PORT_TYPES = {"bool", "float16", "bfloat16", "float32", "float64"}
PORT_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
# The NumPy types that LiteRT reports for the others. Any that is not here is `object`.
_OTHER_TYPES = {"string": "bytes", "complex64": "complex64", "complex128": "complex128", "uint4": "uint8"}
_OTHER_TYPES |= dict.fromkeys(["int4", "int2", "float8_e4m3fn", "float8_e5m2"], "int8")


@dataclass(frozen=True, eq=False)
class Tensor:
    """The fields are those of a tensor in `modelc inspect --declarations`."""

    index: int
    name: str
    type: str
    shape: list[int]
    shape_signature: list[int]
    """Has -1 for each extent that may change. It is empty if the file does not say."""
    scales: list[float]
    zero_points: list[int]
    quantized_dimension: int = 0
    sparsity: dict[str, Any] | None = None
    shape_offset: int | None = None
    """Where in the file the reference to the shape lies."""
    data_range: list[int] | None = None
    """Where in the file a constant's elements start and end."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return _dtype.named(self.type if self.type in PORT_TYPES else _OTHER_TYPES.get(self.type, "object"))

    def accepts(self, shape: Shape) -> bool:
        own = self.shape_signature or self.shape
        return len(own) == len(shape) and all(old in (-1, new) for old, new in zip(own, shape, strict=True))


class Graph:
    """A subgraph that is an entry of the library, with its signature if it has one."""

    def __init__(self, entry: Mapping[str, Any], tensors: Mapping[int, Tensor], signature_key: str | None) -> None:
        """`entry` is one of `source.entries` in a library's details, and `tensors` has its ports by their indices."""
        signature, sides = entry["signature"] or {}, ("inputs", "outputs")
        self.subgraph: int = entry["subgraph"]
        self.inputs, self.outputs = (tuple(tensors[port["index"]] for port in entry[side]) for side in sides)
        self.signature_key = signature_key
        self.signature_index: int = signature.get("index", -1)
        self.named_inputs, self.named_outputs = (dict(sorted(signature.get(side, {}).items())) for side in sides)
