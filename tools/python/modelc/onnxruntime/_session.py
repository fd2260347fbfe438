"""`InferenceSession`."""

from __future__ import annotations

import copy
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from .. import _library, _onnx_file, _source
from .._flags import Flags, default_targets
from .._model import Model, Port
from .._onnx_file import Declared, ModelMetadata
from .._source import Detached, Source
from .._unsupported import unsupported
from ..errors import ArgumentError, DataError, Error, InvalidModelError, UnsupportedError
from . import _providers
from ._binding import IOBinding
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
    """Nothing if an input has no declared rank."""
    _specialiser: RankSpecialiser | None
    """Nothing for a library."""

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
        if unknown := sorted(keywords.keys() - self._flags.keys() - _TUNING):
            warnings.warn(f"InferenceSession ignores {', '.join(unknown)}, as ONNX Runtime's does", stacklevel=2)
        # Wrappers of ONNX Runtime read this.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._source, self._seed = path_or_bytes, _seed
        self._inputs: list[Declared] = []
        self._outputs: list[Declared] = []
        self._metadata: ModelMetadata | None = None
        if not _library.library_path(path_or_bytes):
            content = _source.read(path_or_bytes)
            _require_onnx("tflite" if content[4:8] == b"TFL3" else "onnx")
            # The compiler says better what a file is that is no model.
            with suppress(InvalidModelError):
                (self._inputs, self._outputs), self._metadata = _onnx_file.ports(content), _onnx_file.metadata(content)
            if folder := options._config.get(_DATA_FOLDER):
                self._source = Detached(content, Path(folder).absolute())
            elif self._model_path:
                # A later compile may follow a change of folder.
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
        else:
            self._specialiser = RankSpecialiser(
                self._source, self._inputs, settings | self._compile_flags(device is not None)
            )
            self._model = self._specialiser.declared
        self._device = device
        self._dtypes = {port.name: port.dtype for port in self._model.inputs} if self._model else {}
        self._dtypes = self._dtypes or {port.name: numpy_type(port.element_type) for port in self._inputs}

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
        return self._metadata or _metadata(cast(Model, self._model))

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
        """There is no profile's path, as in any session that does not profile."""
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


def _metadata(library: Model) -> ModelMetadata:
    properties = library.details.get("metadata", {}).get("properties", {})
    return ModelMetadata("", "", _onnx_file.NO_VERSION, "", "", "", properties)


def _node_args(declared: list[Declared], ports: Sequence[Port] | None) -> list[NodeArg]:
    """An extent is the compiler's if that is fixed, and otherwise what the file says of it."""
    if ports is None:
        return [NodeArg(own.name, type_name(numpy_type(own.element_type)), [*(own.shape or ())]) for own in declared]
    stated = {each.name: each.shape for each in declared}

    def shape(port: Port) -> list[int | str | None]:
        own = stated.get(port.name)
        pairs = zip(port.shape, own if own and len(own) == len(port.shape) else port.shape, strict=True)
        return [found if isinstance(found, int) or given is None else given for found, given in pairs]

    return [NodeArg(port.name, type_name(port.dtype), shape(port)) for port in ports]
