"""The options of a session and of a run."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._unsupported import unsupported
from ..errors import ArgumentError
from ._declarations import ValueInfo

PLUGINS = unsupported("plug-in providers and their devices", "name CPUExecutionProvider or CUDAExecutionProvider")
CONTEXTS = unsupported("ONNX Runtime's compiled models", "`modelc.build` writes a library that InferenceSession takes")
ADAPTERS = unsupported("LoRA adapters", "merge them into the model's weights")


class _NoEntryError(ArgumentError, RuntimeError, KeyError):
    """ONNX Runtime raises `RuntimeError` for it."""


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise _NoEntryError(f"the options have no entry {key}")
    return entries[key]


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
    """Only the thread count, the dimension overrides, the providers and the external data's folder have an effect."""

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
    use_per_session_threads: bool = True
    _dims: dict[str, int] = field(default_factory=dict)
    _denotations: dict[str, int] = field(default_factory=dict)
    _config: dict[str, str] = field(default_factory=dict)
    _providers: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list)

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        self._dims[name] = extent

    def add_free_dimension_override_by_denotation(self, denotation: str, extent: int) -> None:
        self._denotations[denotation.lower()] = extent

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def _overridden(self, port: ValueInfo) -> list[int | None] | None:
        """The input's shape, if an override fixes an axis of it. One that fits no axis changes nothing."""
        fixed = [extent if isinstance(extent, int) else None for extent in port.shape or ()]
        shape = [
            n if isinstance(n, int) else self._denotations.get(denotation.lower(), self._dims.get(n or ""))
            for n, denotation in zip(port.shape or (), port.denotations, strict=True)
        ]
        return shape if shape != fixed else None

    register_custom_ops_library = unsupported("custom operators")
    set_load_cancellation_flag = unsupported("cancelling a compile")
    add_initializer = add_external_initializers = add_external_initializers_from_files_in_memory = unsupported(
        "initializers from memory", "save them with the model"
    )
    add_provider_for_devices = set_provider_selection_policy = set_provider_selection_policy_delegate = PLUGINS
    set_ep_context_data_read_func = clear_ep_context_data_read_func = CONTEXTS


@dataclass(slots=True)
class RunOptions:
    """`terminate` fails the runs that have not started. The rest tune ONNX Runtime's engine and its log."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    _config: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    add_active_adapter = ADAPTERS
