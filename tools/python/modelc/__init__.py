"""Compiles TFLite and ONNX models into native libraries, and runs those on NumPy arrays and DLPack tensors."""

from ._flags import Flags
from ._generate import Generation, generate
from ._install import install
from ._library import build, compile, dump, load
from ._model import Entry, Model, Port, Quantisation
from ._native import __version__
from .errors import (
    ArgumentError,
    ClosedError,
    CompilerError,
    DataError,
    Error,
    InvalidModelError,
    LoadError,
    MachineError,
    UnsupportedError,
)

__all__ = [
    "ArgumentError",
    "ClosedError",
    "CompilerError",
    "DataError",
    "Entry",
    "Error",
    "Flags",
    "Generation",
    "InvalidModelError",
    "LoadError",
    "MachineError",
    "Model",
    "Port",
    "Quantisation",
    "UnsupportedError",
    "__version__",
    "build",
    "compile",
    "dump",
    "generate",
    "install",
    "load",
]
