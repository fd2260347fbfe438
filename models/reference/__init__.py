"""Builds small test models, and asks LiteRT and ONNX Runtime for the outputs of any model."""
