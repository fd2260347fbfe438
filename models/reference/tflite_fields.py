"""Cases for TFLite files as other writers leave them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Case
from .tflite_builder import ABSENT, Tflite, options


def cases() -> Iterator[Case]:
    yield without_effect()
    yield loose_alignment()


def without_effect() -> Case:
    g = Tflite()
    x, codes = g.input(1, 4, 4, 2), g.input(3, dtype=np.int8)
    custom = schema.CustomQuantizationT([1, 2])
    g.graph.tensors[codes].quantization = schema.QuantizationParametersT([-1.0], [1.0], [0.5], [1], 1, custom)
    g.graph.tensors[x].hasRank = True
    depthwise = options("DepthwiseConv2D", strideW=1, strideH=1, depthMultiplier=7)
    results = [
        g("DEPTHWISE_CONV_2D", x, g.weights(1, 2, 2, 4), g.weights(4), using=depthwise),
        g("FULLY_CONNECTED", x, g.weights(3, 2), ABSENT, using=options("FullyConnected", quantSpec=[])),
        g("RELU", x, using=options("Add", fusedActivationFunction=2)),
        g("CAST", x, using=options("Cast", inDataType=9, outDataType=4), dtype=np.int32),
        g("ARG_MAX", x, 1, using=options("ArgMax", outputType=schema.TensorType.INT64), dtype=np.int32),
        g("DEQUANTIZE", codes),
    ]
    g.graph.operators[2].customOptions, g.graph.operators[2].debugMetadataIndex = [1, 2, 3], 0
    return g.case("without_effect", *results)


def loose_alignment() -> Case:
    """C++ writers do not align an empty vector for its items."""
    g = Tflite()
    x = g.input(3)
    g.graph.tensors[x].quantization = schema.QuantizationParametersT(zeroPoint=[0])
    case = g.case("empty_vector", g("ABS", x))
    # The offset of the zero points moves on by 4 bytes, so that their one item reads as the length 0.
    table = schema.Model.GetRootAs(case.model).Subgraphs(0).Tensors(x).Quantization()._tab
    model = bytearray(case.model)
    model[table.Pos + table.Offset(10)] += 4
    return replace(case, model=bytes(model))
