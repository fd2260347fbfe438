"""NumPy's element types by name."""

import importlib
from typing import Any

import numpy as np


def named(name: str) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)
    return dtype
