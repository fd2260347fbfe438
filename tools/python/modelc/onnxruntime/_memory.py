"""Descriptions of devices and allocators. They change nothing: every value is in the host's memory."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass

from .._unsupported import unsupported
from ..errors import UnsupportedError


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        remedy = "use 'cpu', or give DLPack tensors to `modelc.Model.run`"
        raise UnsupportedError(f"modelc does not support an OrtValue or a binding on {device_type!r}; {remedy}")


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType

    device_mem_type = OrtDeviceMemoryType.DEFAULT
    device_vendor_id = 0
    create_v2 = unsupported("OrtMemoryInfo.create_v2", "use the constructor")


HOST = OrtMemoryInfo("Cpu", OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, OrtMemType.DEFAULT)


class OrtArenaCfg:
    """A library plans its own memory, so these are only kept."""

    max_mem = 0
    arena_extend_strategy = initial_chunk_size_bytes = max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = max_power_of_two_extend_bytes = -1

    def __init__(self, first: Mapping[str, int] | int, *rest: int) -> None:
        names = "max_mem", "arena_extend_strategy", "initial_chunk_size_bytes", "max_dead_bytes_per_chunk"
        vars(self).update(first if isinstance(first, Mapping) else zip(names, (first, *rest), strict=True))


@dataclass(frozen=True)
class OrtDevice:
    """The host, for which ONNX Runtime's type, vendor and kind of memory are all 0."""

    _number: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        require_host(ort_device_name)
        return OrtDevice(device_id)

    def device_id(self) -> int:
        return self._number

    def device_type(self) -> int:
        return 0

    device_vendor_id = device_mem_type = device_type
