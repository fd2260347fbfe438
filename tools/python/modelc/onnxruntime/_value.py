"""`OrtValue`, which wraps a NumPy array, and ONNX's names and numbers for element types."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _dtype
from .._unsupported import unsupported
from ..errors import ArgumentError, UnsupportedError
from ._memory import OrtMemoryInfo, require_host

SPARSE = unsupported("sparse tensors as inputs or outputs")

# NumPy's names for the values of `TensorProto.DataType` that a port may have.
_TYPES = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool"}
_TYPES |= {10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16"}
_CODES = {name: code for code, name in _TYPES.items()}
_DLPACK_HOST = 1, 0


def numpy_type(element_type: int | DTypeLike) -> np.dtype[Any]:
    """From ONNX's number for a type, or from anything that NumPy takes for one."""
    name = _TYPES.get(element_type) if isinstance(element_type, int) else np.dtype(element_type).name
    if name not in _CODES:
        raise UnsupportedError(f"modelc does not support tensors of element type {element_type}")
    return _dtype.named(name)


def type_name(dtype: np.dtype[Any]) -> str:
    return f"tensor({dict(float32='float', float64='double').get(dtype.name, dtype.name)})"


class OrtValue:
    """A dense tensor in the host's memory. It shares that of the array it was made from, if that is dense."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = np.asarray(array, numpy_type(array.dtype), order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        require_host(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> OrtValue:
        dtype = numpy_type(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise ArgumentError(f"an array of {data.dtype} cannot be read as {dtype}")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        require_host(memory_info.name if memory_info else device_type)
        return cls(np.zeros(shape, numpy_type(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any) -> OrtValue:
        """Takes a tensor, or its capsule."""
        if not hasattr(data, "__dlpack__"):
            capsule = data
            data = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: _DLPACK_HOST)
        require_host("cuda" if data.__dlpack_device__()[0] == 2 else "cpu")
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        return self._array.view()

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        given, own = np.asarray(data), self._array
        if (given.dtype, given.size) != (own.dtype, own.size):
            raise ArgumentError(f"a value of {own.size} {own.dtype} cannot take {given.size} {given.dtype}")
        own[...] = given.reshape(own.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return _CODES[self._array.dtype.name]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    has_value = is_tensor
    is_tensor_sequence = is_sparse_tensor
    as_sparse_tensor = ort_value_from_sparse_tensor = SPARSE

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self._array.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_HOST


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
