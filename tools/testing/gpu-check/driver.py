"""The few calls of NVIDIA's driver that the check makes for itself."""

import ctypes as c
from functools import cache


def call(name: str, *arguments: object) -> None:
    if status := getattr(c.CDLL("libcuda.so.1"), name)(*arguments):
        raise RuntimeError(f"{name} gave error {status}")


@cache
def hold_context() -> None:
    """Keeps the first GPU's primary context alive, which each session would otherwise create at half a second's cost.

    It does not become current, so a library still has to see to that."""
    device, context = c.c_int(), c.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", c.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", c.byref(context), device)


def current_context() -> int | None:
    context = c.c_void_p()
    call("cuCtxGetCurrent", c.byref(context))
    return context.value
