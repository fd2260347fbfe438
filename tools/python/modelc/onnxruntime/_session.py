"""`InferenceSession`, which compiles or loads a model and runs it."""

from __future__ import annotations

import copy
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from .. import _cache, _library, _source
from .._flags import Flags, default_targets, keep_own_ports
from .._model import Model, Port
from .._source import ModelFile, Source
from .._unsupported import unsupported
from ..errors import ArgumentError, DataError, Error, InvalidModelError, UnsupportedError
from . import _providers
from ._binding import IOBinding
from ._declarations import ModelMetadata, ValueInfo
from ._memory import HOST, OrtMemoryInfo
from ._options import PLUGINS, RunOptions, SessionOptions
from ._providers import CPU, CUDA, Providers
from ._specialise import RankSpecialiser
from ._value import OrtValue, numpy_type, type_name

# The constructor's keywords that tune ONNX Runtime's own engine.
_TUNING = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"

_seed = 0


def set_seed(seed: int) -> None:
    """Later sessions repeat the draws of random operators that have no seed of their own."""
    global _seed
    # To a library, 0 means a fresh seed.
    _seed = seed % (2**64 - 1) + 1


class _BadValueError(DataError, ArgumentError):
    """ONNX Runtime raises `InvalidArgument` for an index that is out of range."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """Compiles a model, finds it in the cache, or loads a `.so`. Keywords beyond ONNX Runtime's are `modelc.Flags`."""

    _model: Model | None
    """`None` if an input has no declared rank."""
    _specialiser: RankSpecialiser | None
    """`None` for a library."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **keywords: Any,
    ) -> None:
        options = self._options = copy.deepcopy(sess_options) or SessionOptions()
        if options.enable_profiling:
            raise UnsupportedError("enable_profiling is not supported; use `modelc bench --profile`")
        if options.optimized_model_filepath:
            raise UnsupportedError("optimized_model_filepath is not supported; `modelc.build` writes the library")
        self._flags = cast(Flags, {name: value for name, value in keywords.items() if name in Flags.__annotations__})
        keep_own_ports(self._flags)
        if unknown := sorted(keywords.keys() - self._flags.keys() - _TUNING):
            warnings.warn(f"InferenceSession ignores {', '.join(unknown)}, as ONNX Runtime's does", stacklevel=2)
        # Wrappers of ONNX Runtime read this.
        self._model_path = _source.path_of(path_or_bytes)
        self._source, self._seed = path_or_bytes, _seed
        self._inputs: list[ValueInfo] = []
        self._outputs: list[ValueInfo] = []
        # The paths are absolute, since the working folder may change before a later compile.
        folder = options._config.get(_DATA_FOLDER)
        self._data_folder = Path(folder).absolute() if folder else None
        if self._model_path and not _library.library_path(path_or_bytes):
            self._source = Path(self._model_path).absolute()
        self.set_providers(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """As in ONNX Runtime, one that is not available gets a warning, and the CPU comes last."""
        providers = providers or self._options._providers
        device = _providers.gpu(providers, provider_options)
        threads = max(self._options.intra_op_num_threads, 0)
        settings: dict[str, Any] = {"threads": threads, "device": device or 0, "seed": self._seed}
        if providers and device is None and "target" not in self._flags:
            settings["run_on"] = "cpu"
        if library := _library.library_path(self._source):
            model = _library.load(library, prefix=_library.prefix_of_library(self._flags), **settings)
            _require_onnx(model.details["source"]["format"])
            self._model, self._specialiser = model, None
            self._metadata = ModelMetadata(custom_metadata_map=model.details.get("metadata", {}).get("properties", {}))
        else:
            file = self._inspect()
            self._specialiser = RankSpecialiser(file, self._inputs, settings | self._compile_flags(device is not None))
            self._model = self._specialiser.declared
        self._device = device
        self._dtypes = {port.name: port.dtype for port in self._model.inputs} if self._model else {}
        self._dtypes = self._dtypes or {port.name: numpy_type(port.element_type) for port in self._inputs}

    def _inspect(self) -> ModelFile:
        """Reads the model, and notes what it declares."""
        file = _cache.inspect(self._source)
        _require_onnx(file.declarations["format"])
        self._inputs, self._outputs = ([ValueInfo(**p) for p in file.declarations[k]] for k in ("inputs", "outputs"))
        self._metadata = ModelMetadata(**file.declarations["metadata"])
        return replace(file, path=None, data_folder=self._data_folder) if self._data_folder else file

    def _compile_flags(self, wants_gpu: bool) -> dict[str, Any]:
        flags: dict[str, Any] = dict(self._flags)
        if wants_gpu and not any(target.startswith("cuda") for target in default_targets()):
            flags.setdefault("target", ["cuda", *(default_targets() or ["native"])])
        shapes = flags.get("shape") or {}
        if not isinstance(shapes, Mapping):
            if len(self._inputs) != 1:
                raise ArgumentError("shape must be a dict by name, unless the model has one input")
            shapes = {self._inputs[0].name: shapes}
        overridden = {port.name: shape for port in self._inputs if (shape := self._options._overridden(port))}
        flags["shape"] = {**overridden, **shapes}
        return flags

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """A list becomes an array of its port's type. An array must have that type already."""
        return self._run(output_names, self._arrays(input_feed), run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(each) for each in self._run(output_names, self._arrays(input_dict_ort_values), run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and a failure's message or an empty one."""
        feed = self._arrays(input_feed)

        def work() -> None:
            try:
                outputs, failure = self._run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error) or repr(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ArgumentError("the binding is another session's")
        iobinding._run(run_options)

    def _arrays(self, input_feed: Mapping[str, Any]) -> dict[str, Any]:
        feed = dict(input_feed)
        for name, dtype in self._dtypes.items():
            value = feed.get(name)
            if value is None:
                raise ArgumentError(f'input "{name}" is missing')
            if isinstance(value, list):
                feed[name] = np.array(value, dtype)
            elif isinstance(value, OrtValue):
                feed[name] = value.numpy()
        return feed

    def _run(self, names: Sequence[str] | None, feed: dict[str, Any], options: RunOptions | None) -> list[Any]:
        if options and options.terminate:
            raise Error("the run's options say to terminate")
        model = self._specialiser.model_for(feed) if self._specialiser else cast(Model, self._model)
        for port in model.inputs:
            if not port.shape and isinstance(value := feed[port.name], np.ndarray) and value.size == 1:
                feed[port.name] = value.reshape(())
        known = [port.name for port in model.outputs]
        for name in names or ():
            if name not in known:
                raise ArgumentError(f'no output is named "{name}"; the outputs are {known}')
        try:
            outputs = model._run_in_order(0, feed)
        except DataError as error:
            raise _BadValueError(*error.args) from None
        return [outputs[known.index(name)] for name in names] if names else outputs

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self._inputs, self._model.inputs if self._model else None)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._outputs, self._model.outputs if self._model else None)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none, since initializers are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [HOST for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [HOST for _ in self.get_outputs()]

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        on_gpu = self._model.processor == "cuda" if self._model else self._device is not None
        return {CUDA: {"device_id": str(self._device or 0)}, CPU: {}} if on_gpu else {CPU: {}}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def enable_fallback(self) -> None:
        """A run that fails is never tried again on another provider."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """The profile's path, which is empty in any session that does not profile."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def get_tuning_results(self) -> list[Any]:
        """The compiler chooses every kernel, so nothing is tuned."""
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        if results and error_on_invalid:
            raise UnsupportedError("modelc does not support the tuning results of ONNX Runtime's kernels")

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Such options tune providers that modelc lacks."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """A library looks after the graphs that it captures."""

    create_ortvalue_from_shape_and_type = OrtValue.ortvalue_from_shape_and_type
    get_input_epdevices = get_provider_graph_assignment_info = PLUGINS
    run_with_ortvaluevector = unsupported("OrtValueVector", "use run_with_ort_values")


def _require_onnx(format: str) -> None:
    if format != "onnx":
        raise InvalidModelError("the model is a TFLite one; use modelc.litert or modelc.compile")


def _node_args(declared: list[ValueInfo], ports: Sequence[Port] | None) -> list[NodeArg]:
    """Each extent is the compiler's where that is a number, and otherwise the file's name or number for it."""
    if ports is None:
        return [NodeArg(own.name, type_name(numpy_type(own.element_type)), [*(own.shape or ())]) for own in declared]
    stated = {each.name: each.shape for each in declared}

    def shape(port: Port) -> list[int | str | None]:
        own = stated.get(port.name)
        pairs = zip(port.shape, own if own and len(own) == len(port.shape) else port.shape, strict=True)
        return [found if isinstance(found, int) or given is None else given for found, given in pairs]

    return [NodeArg(port.name, type_name(port.dtype), shape(port)) for port in ports]
