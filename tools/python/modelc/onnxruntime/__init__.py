"""ONNX Runtime's interface on a compiled model: `import modelc.onnxruntime as ort`."""

from typing import Any

from .. import _native
from .._unsupported import unsupported
from ._binding import IOBinding
from ._declarations import ModelMetadata
from ._memory import OrtAllocatorType, OrtArenaCfg, OrtDevice, OrtDeviceMemoryType, OrtMemoryInfo, OrtMemType
from ._options import (
    ADAPTERS,
    CONTEXTS,
    PLUGINS,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession, NodeArg, set_seed
from ._value import SPARSE, OrtValue, copy_tensors

__all__ = [
    "AdapterFormat", "ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel", "IOBinding", "InferenceSession",
    "LoraAdapter", "ModelCompiler", "ModelMetadata", "ModelPackage", "ModelPackageComponentContext",
    "ModelPackageContext", "ModelPackageOptions", "ModelPackageWriteMode", "NodeArg", "OrtAllocatorType", "OrtArenaCfg",
    "OrtCompileApiFlags", "OrtDevice", "OrtDeviceMemoryType", "OrtDeviceVendorId", "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph", "OrtEpContextData", "OrtEpContextDataBuffer", "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy", "OrtExternalInitializerInfo", "OrtHardwareDevice", "OrtHardwareDeviceType",
    "OrtMemType", "OrtMemoryInfo", "OrtMemoryInfoDeviceType", "OrtSparseFormat", "OrtSyncStream", "OrtValue",
    "RunOptions", "SessionIOBinding", "SessionOptions", "SparseTensor", "copy_tensors", "create_and_register_allocator",
    "create_and_register_allocator_v2", "cuda_version", "disable_telemetry_events", "enable_telemetry_events",
    "get_all_providers", "get_available_providers", "get_build_info", "get_device", "get_ep_devices",
    "get_version_string", "has_collective_ops", "package_name", "preload_dlls", "print_debug_info",
    "register_execution_provider_library", "set_default_logger_callback", "set_default_logger_severity",
    "set_default_logger_verbosity", "set_global_thread_pool_sizes", "set_seed", "unregister_execution_provider_library",
    "version",
]  # fmt: skip

# The release whose interface this follows, since programs compare it with those that they need.
__version__ = version = "1.32.0"
package_name = "onnxruntime"
# No CUDA toolkit is used, only the driver.
cuda_version = ""


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"modelc {_native.__version__}, in place of ONNX Runtime {__version__}"


def print_debug_info() -> None:
    print(f"{get_build_info()}, with {', '.join(get_available_providers())}")


def has_collective_ops() -> bool:
    return False


def _no_op(*arguments: Any, **keywords: Any) -> None:
    """A compiled library has no log, telemetry or DLLs, and manages its own memory and threads."""


disable_telemetry_events = enable_telemetry_events = preload_dlls = set_global_thread_pool_sizes = _no_op
set_default_logger_callback = set_default_logger_severity = set_default_logger_verbosity = _no_op
create_and_register_allocator = create_and_register_allocator_v2 = _no_op

SessionIOBinding = unsupported("SessionIOBinding", "use InferenceSession.io_binding")
AdapterFormat = LoraAdapter = ADAPTERS
SparseTensor = OrtSparseFormat = SPARSE
ModelCompiler = OrtCompileApiFlags = OrtExternalInitializerInfo = OrtEpContextData = OrtEpContextDataBuffer = CONTEXTS
ModelPackage = unsupported("model packages", "name the model's file")
ModelPackageContext = ModelPackageComponentContext = ModelPackageOptions = ModelPackageWriteMode = ModelPackage
get_ep_devices = register_execution_provider_library = unregister_execution_provider_library = PLUGINS
OrtEpDevice = OrtEpAssignedNode = OrtEpAssignedSubgraph = OrtExecutionProviderDevicePolicy = OrtSyncStream = PLUGINS
OrtHardwareDevice = OrtHardwareDeviceType = OrtMemoryInfoDeviceType = OrtDeviceVendorId = PLUGINS

# It is imported last, since it re-exports the names above.
from . import capi as capi  # noqa: E402
