"""Re-exports the public names, and maps ONNX Runtime's exceptions to modelc's of the same cause."""

from ... import errors
from ..._unsupported import unsupported
from .. import *  # noqa: F403
from .._options import SessionOptions

Fail = errors.Error
InvalidArgument = errors.ArgumentError
InvalidGraph = InvalidProtobuf = NoModel = NoSuchFile = errors.InvalidModelError
NotImplemented = errors.UnsupportedError
DeviceReset = EPFail = errors.MachineError
EngineError = errors.CompilerError
RuntimeException = errors.DataError


class _NeverRaised(errors.Error):
    """Stands for the faults that a compiled model cannot have."""


ModelLoadCanceled = ModelLoaded = ModelRequiresCompilation = NotFound = _NeverRaised

get_default_session_options = SessionOptions
OrtValueVector = unsupported("OrtValueVector", "use run_with_ort_values")
quantize_matmul_2bits = quantize_matmul_4bits = quantize_matmul_8bits = quantize_matmul_bnb4 = unsupported(
    "ONNX Runtime's block quantisers", "run them without modelc.install()"
)
quantize_qdq_matmul_2bits = quantize_qdq_matmul_4bits = quantize_matmul_4bits
