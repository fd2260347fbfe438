"""Calls on DLPack tensors, in host memory and in the memory of the emulated GPU."""

import ctypes
import subprocess
import sys
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import modelc
import samples
from paths import BUILT
from samples import WEIGHTS, X


class Foreign:
    """Shows an array through DLPack alone."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)


class Old(Foreign):
    """A producer from before DLPack 1.0."""

    def __dlpack__(self, stream: None = None) -> Any:  # type: ignore[override]
        return self.array.__dlpack__()


class OnGpu(Foreign):
    """A copy of an array in the GPU's memory. Its capsule is NumPy's, with the address and the device changed."""

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self.driver, self.address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
        context = ctypes.c_void_p()
        assert not self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        assert not self.driver.cuCtxPushCurrent_v2(context)
        assert not self.driver.cuMemAlloc_v2(ctypes.byref(self.address), ctypes.c_size_t(array.nbytes))
        assert not self.driver.cuMemcpyHtoD_v2(self.address, array.tobytes(), ctypes.c_size_t(array.nbytes))

    def read(self) -> Any:
        copy = np.empty_like(self.array)
        assert not self.driver.cuMemcpyDtoH_v2(copy.ctypes, self.address, ctypes.c_size_t(copy.nbytes))
        return copy

    def __dlpack_device__(self) -> Any:
        return 2, 0

    def __dlpack__(self, **options: Any) -> Any:
        assert options["stream"] == 1
        capsule = self.array.__dlpack__()
        kind = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
        words = kind(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        words[0], words[1] = self.address.value, 2
        return capsule


@pytest.mark.parametrize("wrap", [Foreign, Old])
def test_host_tensors_are_borrowed_and_given_back(wrap: type[Foreign]) -> None:
    model = modelc.compile(samples.product())
    for x in X.copy(), X[1:], X[:0], X[::-1], np.asfortranarray(X), np.tile(X, 2)[:, ::2]:
        y = np.zeros((len(x), 4), np.float32)
        counts = sys.getrefcount(x), sys.getrefcount(y)
        model.run([wrap(x)], out=[wrap(y)])
        assert counts == (sys.getrefcount(x), sys.getrefcount(y))
        assert_array_equal(y, x @ WEIGHTS)


def test_wrong_tensors_are_refused() -> None:
    class Elsewhere(Foreign):
        def __dlpack_device__(self) -> Any:
            return 8, 0

    model, y = modelc.compile(samples.product()), X @ WEIGHTS
    with pytest.raises(modelc.ArgumentError, match='input "x" has dtype int32, but must have float32'):
        model(Foreign(X.astype(np.int32)))
    with pytest.raises(modelc.ArgumentError, match='input "x" is on DLPack device type 8'):
        model(Elsewhere(X))
    with pytest.raises(modelc.ArgumentError, match='output "y" must be contiguous'):
        model.run([X], out=[Foreign(np.asfortranarray(y))])
    y.flags.writeable = False
    with pytest.raises(modelc.ArgumentError, match='output "y" is read-only'):
        model.run([X], out=[Foreign(y)])


def on_the_emulator() -> None:
    import modelc.onnxruntime as ort

    ctypes.CDLL(str(BUILT / "libmodelc_gpu_emulator.so"))
    model = modelc.compile(samples.product(), target=["cuda", "native"])
    assert model.processor == "cuda"
    x, y = OnGpu(X), OnGpu(np.zeros((2, 4), np.float32))
    assert model.run([x], out=[y])["y"] is y
    assert not y.array.any()
    for result in y.read(), model(x), model(X):
        assert_array_equal(result, X @ WEIGHTS)
    with pytest.raises(modelc.ArgumentError, match='input "x" must be contiguous'):
        model(OnGpu(np.asfortranarray(X)))
    y.address.value = 0
    with pytest.raises(modelc.ArgumentError, match='output "y" has no memory'):
        model.run([x], out=[y])
    with pytest.raises(modelc.ArgumentError, match='input "x" must be in host memory'):
        modelc.load(model.path, run_on="cpu")(x)
    with pytest.raises(modelc.MachineError, match="GPU"):
        modelc.load(model.path, run_on="cuda", device=7)

    session = ort.InferenceSession(samples.product(), providers=[("CUDAExecutionProvider", {"device_id": 0})])
    assert session.get_providers() == ort.get_available_providers() == ["CUDAExecutionProvider", "CPUExecutionProvider"]
    assert_array_equal(session.run(None, {"x": X})[0], X @ WEIGHTS)


def test_cuda_tensors_are_used_in_place() -> None:
    """A driver stays loaded, so this has a process of its own."""
    script = f"import sys; sys.path = {sys.path}; import test_dlpack; test_dlpack.on_the_emulator()"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
