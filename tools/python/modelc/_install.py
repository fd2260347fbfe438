"""Registers modelc's stand-ins in `sys.modules` under the names of ONNX Runtime and LiteRT."""

import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any

_ORIGIN = "modelc"


def install() -> None:
    """After this, importing `onnxruntime`, `ai_edge_litert` or `tflite_runtime` gives modelc's stand-in.

    Their tools, such as `onnxruntime.quantization`, still come from the real package if it is installed.
    """
    from . import litert, onnxruntime

    def public(module: Any) -> dict[str, Any]:
        return {name: getattr(module, name) for name in [*module.__all__, "__version__", "__file__"]}

    if _claim("onnxruntime", public(onnxruntime)):
        _add("onnxruntime.capi", {}, [])
        inner = {name: value for name, value in vars(onnxruntime.capi._pybind_state).items() if name[0] != "_"}
        for name in "_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection":
            _add(f"onnxruntime.capi.{name}", inner, None)
    for package, version in ("ai_edge_litert", litert.__version__), ("tflite_runtime", "2.14.0"):
        if _claim(package, {"__version__": version, "__file__": litert.__file__}):
            _add(f"{package}.interpreter", public(litert), None)


def _claim(package: str, names: dict[str, Any]) -> bool:
    """Replaces the package. Gives false if it was replaced already."""
    if loaded := sys.modules.get(package):
        if loaded.__spec__ and loaded.__spec__.origin == _ORIGIN:
            return False
        warnings.warn(f"code that imported {package} before modelc.install() keeps the real one", stacklevel=3)
    real = PathFinder.find_spec(package)
    _add(package, names, list(real and real.submodule_search_locations or []))
    # Importing a submodule that is already loaded does not make it an attribute of its package, so that is done here.
    for name, module in list(sys.modules.items()):
        if name.rpartition(".")[0] == package:
            setattr(sys.modules[package], name.rpartition(".")[2], module)
    return True


def _add(name: str, names: dict[str, Any], folders: list[str] | None) -> None:
    spec = ModuleSpec(name, None, origin=_ORIGIN)
    spec.submodule_search_locations = folders
    module = sys.modules[name] = module_from_spec(spec)
    vars(module).update(names)
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], last, module)
