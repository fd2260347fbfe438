"""ONNX Runtime's internal modules that programs import. All three names are one module here."""

from . import onnxruntime_pybind11_state

_pybind_state = onnxruntime_inference_collection = onnxruntime_pybind11_state
