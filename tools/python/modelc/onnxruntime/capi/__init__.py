"""The inner modules of ONNX Runtime that programs reach into. One stands for them all."""

from . import onnxruntime_pybind11_state

_pybind_state = onnxruntime_inference_collection = onnxruntime_pybind11_state
