"""Builds small test models, and asks LiteRT and ONNX Runtime for the outputs of any model."""

import os

# ONNX Runtime would otherwise report to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
