"""The extension module, whose source is in `../src`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, type_check_only

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

__all__ = ["Session", "__version__"]
__version__: str

@type_check_only
class _DLPack(Protocol):
    def __dlpack__(self) -> object: ...
    def __dlpack_device__(self) -> object: ...

_Tensor: TypeAlias = NDArray[Any] | np.generic | _DLPack
_Inputs: TypeAlias = Mapping[str, _Tensor] | Sequence[_Tensor]
_Outputs: TypeAlias = Mapping[str, _Tensor | None] | Sequence[_Tensor | None]
_Port: TypeAlias = tuple[str, np.dtype[Any], tuple[int | str | None, ...], tuple[float, int] | None]

@disjoint_base
class Session:
    def __new__(
        cls,
        path: Path,
        name: str,
        settings: tuple[str, int, str | None, int, int],
        share_with: Session | None,
    ) -> Self: ...
    def __call__(self, /, *inputs: _Tensor, **named: _Tensor) -> Any:
        """Runs the first entry. It gives an array if that has one output, and otherwise a tuple of them."""
    def run(self, inputs: _Inputs, *, out: _Outputs | None = None, entry: str | None = None) -> dict[str, Any]:
        """Runs an entry, by default the first, and gives its outputs by name. Those in `out` are written in place."""
    def reset(self) -> None:
        """Returns recurrent state and variables to their first values."""
    def close(self) -> None: ...
    @property
    def processor(self) -> Literal["cpu", "cuda"]: ...
    @property
    def _details(self) -> str: ...
    def _describe(self) -> list[tuple[str, list[_Port], list[_Port]]]: ...
    def _run_in_order(self, index: int, inputs: _Inputs, out: _Outputs | None = None) -> list[Any]: ...
