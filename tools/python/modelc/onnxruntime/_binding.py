"""`IOBinding`: inputs and outputs that are named once, for many runs."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..errors import ArgumentError
from ._memory import require_host
from ._options import RunOptions
from ._value import OrtValue, numpy_type

if TYPE_CHECKING:
    from ._session import InferenceSession


class IOBinding:
    """Bound memory is read and written at each run, and not before."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        """`None` for one that each run allocates."""
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_host(device_type)
        self._inputs[name] = _value_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_host(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ArgumentError(f'output "{name}" has a buffer, so it needs an element_type and a shape')
        else:
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """In the order of their binding."""
        if missing := [name for name in self._outputs if name not in self._results]:
            raise ArgumentError(f"the outputs {missing} have no values before run_with_iobinding")
        return [self._results[name] for name in self._outputs]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The host's memory is always up to date."""

    synchronize_outputs = synchronize_inputs

    def _run(self, options: RunOptions | None) -> None:
        """Results are copied, not written in place, since programs bind one buffer as both an input and an output."""
        if not self._outputs:
            raise ArgumentError("no output is bound")
        results = self._session.run_with_ort_values(list(self._outputs), self._inputs, options)
        for (name, bound), result in zip(self._outputs.items(), results, strict=True):
            if bound is not None:
                if bound.shape() != result.shape():
                    raise ArgumentError(f'output "{name}" has shape {bound.shape()}, but must have {result.shape()}')
                bound.update_inplace(result)
            self._results[name] = bound or result


def _value_at(address: int, element_type: int | DTypeLike, shape: Sequence[int]) -> OrtValue:
    dtype = numpy_type(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))
