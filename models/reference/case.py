"""A model and the input shapes to run it on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Shapes = Sequence[Sequence[int]]
Run = tuple[list[Array], list[Array]]
"""Inputs, and the outputs that they give."""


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
    feeds: Sequence[list[Array]] = ()
    """The inputs of its runs, where seeded ones will not do."""
    kernels: str | None = None
    """Which of LiteRT's kernels judge it, where the usual ones do not."""
    stand_in: bytes | None = None
    """What the interpreter runs in place of a model that it refuses."""
