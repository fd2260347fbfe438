"""Execution providers, of which modelc has the CPU's and CUDA's."""

import ctypes
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import ArgumentError, UnsupportedError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """CUDA is among them where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return [CPU]
    return [CUDA, CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def gpu(providers: Providers, options: Sequence[Mapping[str, Any]] | None) -> int | None:
    """The GPU's number, if CUDA is the first of the providers that is available."""
    if isinstance(providers, str) or options and len(options) != len(providers):
        raise ArgumentError("providers must be a list, and provider_options one of the same length")
    for provider, separate in zip(providers, options or [{}] * len(providers), strict=True):
        name, settings = (provider, separate) if isinstance(provider, str) else provider
        if name == CPU:
            return None
        if name not in get_available_providers():
            warnings.warn(f"{name} is not available; the providers are {get_available_providers()}", stacklevel=4)
        elif "user_compute_stream" in settings:
            raise UnsupportedError("user_compute_stream is not supported; a run waits for the default stream")
        else:
            return int(settings.get("device_id", 0))
    return None
