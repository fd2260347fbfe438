"""ONNX Runtime's common calls on a compiled model: `import modelc.onnxruntime as ort`."""

from __future__ import annotations

import ctypes
import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _library, _onnx_file, _source
from ._flags import Flags
from ._model import Port
from ._onnx_file import ModelMetadata as ModelMetadata
from ._source import Source
from .errors import ArgumentError, InvalidModelError, UnsupportedError

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """The threads and the overrides count. The rest tune ONNX Runtime's own engine, and change no result."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    _dims: dict[str, int] = field(default_factory=dict)
    _config: dict[str, str] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        self._dims[name] = extent

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._config[key]

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise UnsupportedError("modelc cannot call custom operators")


@dataclass(slots=True)
class RunOptions:
    """A compiled model logs nothing, so these change nothing."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Such entries tune ONNX Runtime's own engine."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def set_default_logger_severity(level: int) -> None:
    """A compiled model logs nothing."""


def get_available_providers() -> list[str]:
    """CUDA is among them where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return [_CPU]
    return [_CUDA, _CPU]


def get_device() -> str:
    return "GPU" if _CUDA in get_available_providers() else "CPU"


class InferenceSession:
    """Compiles the model, or finds it in the cache. Keywords beyond ONNX Runtime's are `modelc.Flags`."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **flags: Unpack[Flags],
    ) -> None:
        options = sess_options or SessionOptions()
        if options.enable_profiling:
            raise UnsupportedError("enable_profiling is not supported; use `modelc bench --profile`")
        if options.optimized_model_filepath:
            raise UnsupportedError("optimized_model_filepath is not supported; `modelc.build` writes the library")
        content = _source.read(path_or_bytes)
        if content[4:8] == b"TFL3":
            raise InvalidModelError("the model is a TFLite file; use modelc.litert or modelc.compile")
        self._source, self._options, self._flags = path_or_bytes, options, flags
        self.set_providers(providers, provider_options)
        self._metadata = _onnx_file.metadata(content)

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """As in ONNX Runtime, one that is not available gets a warning, and the CPU comes last."""
        flags, device = self._flags.copy(), _gpu(providers or [], provider_options)
        if device is not None:
            flags.setdefault("target", ["cuda", "native"])
        if self._options._dims:
            flags["dim"] = {**self._options._dims, **flags.get("dim", {})}
        threads = self._options.intra_op_num_threads
        self._model = _library.compile(self._source, threads=threads, device=device or 0, **flags)
        self._device = device or 0

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """A list becomes an array of its port's type. An array must have that type already."""
        ports, feed = self._model.outputs, dict(input_feed)
        for port in self._model.inputs:
            if isinstance(feed.get(port.name), list):
                feed[port.name] = np.array(feed[port.name], port.dtype)
        if not output_names:
            return self._model._run_in_order(0, feed)
        names = [port.name for port in ports]
        for name in output_names:
            if name not in names:
                raise ArgumentError(f'no output is named "{name}"; the outputs are {names}')
        outputs = self._model.run(feed)
        return [outputs[name] for name in output_names]

    def get_inputs(self) -> list[NodeArg]:
        return [_argument(port) for port in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_argument(port) for port in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none, since initializers are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CUDA: {"device_id": str(self._device)}, _CPU: {}} if self._model.processor == "cuda" else {_CPU: {}}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    def io_binding(self) -> NoReturn:
        raise UnsupportedError("io_binding is not supported; `modelc.Model.run` takes DLPack tensors and `out`")


def _argument(port: Port) -> NodeArg:
    return NodeArg(port.name, f"tensor({_TYPE_NAMES.get(port.dtype.name, port.dtype.name)})", list(port.shape))


def _gpu(
    providers: Sequence[str | tuple[str, Mapping[str, Any]]], options: Sequence[Mapping[str, Any]] | None
) -> int | None:
    """The GPU's number, if CUDA is the first of the providers that is available."""
    if isinstance(providers, str) or options and len(options) != len(providers):
        raise ArgumentError("providers must be a list, and provider_options one of the same length")
    for provider, separate in zip(providers, options or [{}] * len(providers), strict=True):
        name, settings = (provider, separate) if isinstance(provider, str) else provider
        if name == _CPU:
            return None
        if name not in get_available_providers():
            warnings.warn(f"{name} is not available; the providers are {get_available_providers()}", stacklevel=4)
        elif "user_compute_stream" in settings:
            raise UnsupportedError("user_compute_stream is not supported; a run waits for the default stream")
        else:
            return int(settings.get("device_id", 0))
    return None
