"""`modelc.install()`, in processes of their own."""

import subprocess
import sys

import samples

SCRIPT = """
import importlib.util, pickle, modelc, modelc.litert, modelc.onnxruntime
modelc.install()
modelc.install()
import onnxruntime, tflite_runtime.interpreter
from ai_edge_litert.interpreter import Interpreter
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert onnxruntime.InferenceSession is InferenceSession is modelc.onnxruntime.InferenceSession
assert tflite_runtime.interpreter.Interpreter is Interpreter is modelc.litert.Interpreter
assert _pybind_state.get_available_providers() == onnxruntime.get_available_providers()
assert InvalidArgument is modelc.ArgumentError and importlib.util.find_spec("onnxruntime") and onnxruntime.__version__
"""


def test_imports_give_the_stand_ins_and_the_real_tools(tmp_path):
    (tmp_path / "model.onnx").write_bytes(samples.product())
    tools = """
from ai_edge_litert import schema_py_generated
from onnxruntime.quantization import quantize_dynamic
quantize_dynamic("model.onnx", "quantised.onnx")
assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
"""
    subprocess.run([sys.executable, "-c", SCRIPT + tools], cwd=tmp_path, check=True)
    assert b"MatMulInteger" in (tmp_path / "quantised.onnx").read_bytes()


def test_installing_late_warns():
    done = subprocess.run([sys.executable, "-c", "import onnxruntime" + SCRIPT], capture_output=True, check=True)
    assert done.stderr.count(b"imported onnxruntime before modelc.install()") == 1
