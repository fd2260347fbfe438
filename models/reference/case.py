"""A model and the input shapes to run it on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Shapes = Sequence[Sequence[int]]


@dataclass
class Case:
    name: str
    model: bytes
    runs: Sequence[Shapes] = ((),)
    """The inputs' shapes for each run; none stands for those in the file."""
    settings: Sequence[str] = ()
    """The `--shape` settings to compile with."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Files that lie beside the model."""
