"""Models that an importer must refuse: each is invalid, or needs something that modelc lacks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto

from . import excessive
from .case import Case
from .onnx_breadth import MICROSOFT, i32
from .onnx_builder import Onnx, Operand
from .tflite_builder import Tflite, Value, options
from .tflite_builtins import sparse
from .tflite_control import handle, read


def cases() -> Iterator[Case]:
    yield from onnx_cases()
    yield from tflite_cases()
    yield from excessive.cases()


def onnx_cases() -> Iterator[Case]:
    def image(g: Onnx) -> str:
        return g.input(1, 3, 4, 4)

    def short_initializer(g: Onnx) -> str:
        result = g("Add", g.input(3), g.weights(3))
        g.graph.initializer[0].dims[0] = 4
        return result

    def wide_zero_point(g: Onnx) -> str:
        g.graph.initializer.add(name="zero", data_type=TensorProto.UINT8, int32_data=[300])
        return g("QuantizeLinear", image(g), 1.0, "zero")

    def repeated_attribute(g: Onnx) -> str:
        result = g("Elu", image(g), alpha=1.0)
        g.graph.node[0].attribute.append(onnx.helper.make_attribute("alpha", 2.0))
        return result

    def group_query(g: Onnx, *rest: Operand, **attributes: Any) -> str:
        operands = [g.input(1, 1, 48), "", "", *[g.input(1, 1, 2, 16)] * 2, i32([2]), i32(3), *rest]
        return g("GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1, **attributes, **MICROSOFT)

    codes, zero = np.ones((2, 3), np.uint8), np.array(0, np.uint8)
    builders: dict[str, Callable[[Onnx], str]] = {
        "unknown_operators": lambda g: g(
            "StringSplit", g("StringSplit", g("Tokenizer", g("Relu", image(g)), domain="com.microsoft"))
        ),
        "foreign_relu": lambda g: g("Relu", image(g), domain="custom"),
        "resize_mode": lambda g: g("Resize", image(g), "", [1.0, 1, 2, 2], mode="area"),
        "extra_output": lambda g: g.many("AveragePool", 2, image(g), kernel_shape=[2, 2])[1],
        "equation": lambda g: g("Einsum", image(g), equation="abcd->ae"),
        "training": lambda g: g("BatchNormalization", image(g), *[g.weights(3)] * 4, training_mode=1),
        "rank_from_data": lambda g: g("Reshape", image(g), g.input("n", dtype=np.int64)),
        "strings": lambda g: g("Cast", image(g), to=TensorProto.STRING),
        "channels": lambda g: g("Conv", image(g), g.weights(2, 5, 1, 1)),
        "zero_stride": lambda g: g("Conv", image(g), g.weights(2, 3, 1, 1), strides=[0, 1]),
        "large_kernel": lambda g: g("Conv", image(g), g.weights(2, 3, 5, 5)),
        "broadcast": lambda g: g("Add", image(g), g.weights(3)),
        "mixed_types": lambda g: g("Add", image(g), 1),
        "element_count": lambda g: g("Reshape", image(g), [5, -1]),
        "overflow": lambda g: g("Expand", g.input(1), [2**40, 2**40, 2**40]),
        "axis": lambda g: g("Softmax", image(g), axis=4),
        "order": lambda g: g("Transpose", image(g), perm=[0, 1, 1, 2]),
        "position": lambda g: g("Gather", image(g), 3, axis=1),
        "attribute_type": lambda g: g("LeakyRelu", image(g), alpha="steep"),
        "missing_input": lambda g: g("MatMul", image(g)),
        "undefined": lambda g: g("Relu", "nowhere"),
        "cycle": lambda g: g("Relu", g("Add", image(g), "n1_Relu_0")),
        "short_initializer": short_initializer,
        "negative_scale": lambda g: g("DequantizeLinear", codes, [0.5, -0.5, 1.0]),
        "infinite_scale": lambda g: g("QLinearMatMul", codes, np.inf, zero, codes.T, 1.0, zero, 1.0, zero),
        "scale_count": lambda g: g("DequantizeLinear", codes, [0.5, 0.5]),
        "zero_count": lambda g: g("MatMulInteger", codes.T, codes, zero, np.zeros(2, np.uint8)),
        "zero_range": wide_zero_point,
        "block_count": lambda g: g(
            "MatMulNBits", g.input(1, 16), np.zeros((2, 1, 8), np.uint8), [1.0], K=16, N=2, block_size=16, **MICROSOFT
        ),
        "nibble_port": lambda g: g("QuantizeLinear", image(g), 1.0, output_dtype=TensorProto.INT4),
        "unknown_attribute": lambda g: g("FastGelu", image(g), exact_erf=1, **MICROSOFT),
        "unknown_input": lambda g: g("Relu", image(g), 1.0),
        "unknown_in_a_structure": lambda g: g("Identity", image(g), copies=2),
        "repeated_attribute": repeated_attribute,
        "window_cache": lambda g: group_query(g, local_window_size=2, sliding_window_cache=1),
        "normalised_queries": lambda g: group_query(g, *[""] * 7, g.weights(16), g.weights(16)),
    }
    for name, build in builders.items():
        g = Onnx()
        yield g.case(name, build(g), runs=[])
    g = Onnx(6)
    yield g.case("old_training", g("Dropout", image(g), is_test=0), runs=[])
    g = Onnx(99)
    yield g.case("newer_attribute", g("LayerNormalization", image(g), g.weights(4), centred=0), runs=[])
    g = Onnx()
    case = g.case("newer_field", g("Relu", image(g)), runs=[])
    model = onnx.load_from_string(case.model)
    model.ir_version = 99
    model.graph.node[0].MergeFromString(bytes([11 << 3, 1]))
    yield replace(case, model=model.SerializeToString())


def tflite_cases() -> Iterator[Case]:
    def image(g: Tflite) -> Value:
        return g.input(1, 4, 4, 3)

    def quantised(g: Tflite, x: Value, scales: list[float], zeros: list[int], axis: int = 0) -> Value:
        stated = schema.QuantizationParametersT(scale=scales, zeroPoint=zeros, quantizedDimension=axis)
        g.graph.tensors[x].quantization = stated
        return x

    def codes(g: Tflite, scale: float = 0.5, zero: int = 3) -> Value:
        return quantised(g, g.input(2, 3, dtype=np.int8), [scale], [zero])

    def dense(g: Tflite, scales: list[float], zeros: list[int], axis: int = 0, bias: float = 0.1) -> Value:
        x, weights = codes(g), quantised(g, g.operand(np.ones((4, 3), np.int8)), scales, zeros, axis)
        offsets = quantised(g, g.operand([1, 2, 3, 4]), [bias], [0])
        return quantised(g, g("FULLY_CONNECTED", x, weights, offsets, dtype=np.int8), [0.5], [0])

    def short_nibbles(g: Tflite) -> Value:
        weights = quantised(g, g.operand(np.ones(3, np.int8)), [0.5], [0])
        g.graph.tensors[weights].type = schema.TensorType.INT4
        return g("DEQUANTIZE", weights)

    def strings(g: Tflite) -> Value:
        words = g.operand([0])
        g.graph.tensors[words].type = schema.TensorType.STRING
        return g("SKIP_GRAM", g("GATHER", words, 0))

    def missing_in_a_subgraph(g: Tflite) -> Value:
        with g.nested() as inner:
            g.graph.outputs = [g("STABLEHLO_CBRT", g.input(3))]
        return g("STABLEHLO_COMPOSITE", g.input(3), using=schema.StableHLOCompositeOptionsT("root", inner))

    def sparse_position(g: Tflite) -> Value:
        weights = sparse(g, np.eye(2, dtype=np.float32), {}, [0, 1], [1])
        g.graph.tensors[weights].sparsity.dimMetadata[1].arrayIndices.values[1] = 2
        return g("DENSIFY", weights)

    def shared_variable(g: Tflite) -> Value:
        with g.nested() as other:
            g.many("ASSIGN_VARIABLE", 0, handle(g, "v"), g.input(4))
        g.model.signatureDefs = [schema.SignatureDefT([], [], "write", other)]
        return read(g, handle(g, "v"), 3)

    def growing_variable(g: Tflite) -> Value:
        for size in (3, 4):
            g.many("ASSIGN_VARIABLE", 0, handle(g, "v"), g.input(size))
        return read(g, handle(g, "v"), 4)

    def buffer_past_the_end(g: Tflite) -> Value:
        result = g("ADD", image(g), g.weights(3))
        g.model.buffers[1] = schema.BufferT(None, 2**63, 2**63 + 4)
        return result

    def newer(g: Tflite, table: Callable[[Value], Any]) -> Value:
        """The table gets one more field than the schema has."""
        result = g("ABS", codes(g), using=options("Abs"), dtype=np.int8)
        own = table(quantised(g, result, [0.5], [0]))
        pack = own.Pack

        def end(builder: Any) -> Any:
            builder.current_vtable.append(0)
            builder.PrependInt8Slot(len(builder.current_vtable) - 1, 1, 0)
            return builder.EndObject()

        def extended(builder: Any) -> Any:
            with patch.object(schema, type(own).__name__.removesuffix("T") + "End", end):
                return pack(builder)

        own.Pack = extended
        return result

    def multi_axis(g: Tflite) -> Value:
        x = codes(g)
        stated = g.graph.tensors[x].quantization
        stated.detailsType, stated.details = 3, schema.MultiAxisQuantizationT()
        return g("DEQUANTIZE", x)

    spec = options("FullyConnected", quantSpec=[0, 0, 1, 0, 0, 36, 1])
    conv = options("Conv2D", strideW=1, strideH=1)
    builders: dict[str, Callable[[Tflite], Value]] = {
        "unknown_operators": lambda g: g("FlexErf", g("RELU", g("CALL", g("CALL", image(g))), using=b""), using=b""),
        "strings": strings,
        "missing_in_a_subgraph": missing_in_a_subgraph,
        "recursion": lambda g: g("STABLEHLO_COMPOSITE", image(g), using=schema.StableHLOCompositeOptionsT("self", 0)),
        "sparse_position": sparse_position,
        "shared_variable": shared_variable,
        "growing_variable": growing_variable,
        "unset_variable": lambda g: read(g, handle(g, "v"), 3),
        "complex_port": lambda g: g("CAST", image(g), dtype=np.complex64),
        "complex_quotient": lambda g: g("REAL", g("DIV", *[g("CAST", image(g), dtype=np.complex64)] * 2)),
        "fused_tanh": lambda g: g("ADD", image(g), 1.0, using=options("Add", fusedActivationFunction=4)),
        "channels": lambda g: g("CONV_2D", image(g), g.weights(2, 1, 1, 2), g.weights(2), using=conv),
        "bias": lambda g: g("CONV_2D", image(g), g.weights(2, 1, 1, 3), g.weights(3), using=conv),
        "no_options": lambda g: g("MAX_POOL_2D", image(g)),
        "tensor_number": lambda g: g("RELU", Value(99)),
        "cycle": lambda g: g("RELU", g("ADD", image(g), Value(2))),
        "overflow": lambda g: g("RELU", g.input(2**30, 2**30, 2**30)),
        "slice": lambda g: g("SLICE", image(g), [0, 3, 0, 0], [1, 2, 1, 1]),
        "buffer_past_the_end": buffer_past_the_end,
        "zero_scale": lambda g: quantised(g, g("RELU", codes(g), dtype=np.int8), [0.0], [0]),
        "negative_scale": lambda g: codes(g, -0.5),
        "infinite_scale": lambda g: quantised(g, g("QUANTIZE", image(g), dtype=np.uint8), [np.inf], [0]),
        "nan_scale": lambda g: dense(g, [0.1, 0.1, np.nan, 0.1], [0]),
        "bias_scale": lambda g: dense(g, [0.1], [0], bias=-1),
        "zero_point": lambda g: g("DEQUANTIZE", codes(g, zero=128)),
        "scale_count": lambda g: dense(g, [0.1] * 3, [0] * 3),
        "zero_point_count": lambda g: dense(g, [0.1] * 4, [0] * 2),
        "scale_axis": lambda g: dense(g, [0.1] * 3, [0] * 3, axis=1),
        "no_scale": lambda g: g("RELU", codes(g), dtype=np.int8),
        "short_nibbles": short_nibbles,
        "quantised_sine": lambda g: g("SIN", codes(g)),
        "quant_spec": lambda g: g("FULLY_CONNECTED", image(g), g.weights(2, 3), using=spec),
        "multi_axis": multi_axis,
        "unknown_input": lambda g: g("RELU", image(g), 1.0),
        "newer_option": lambda g: newer(g, lambda _: g.graph.operators[0].builtinOptions),
        "newer_operator_field": lambda g: newer(g, lambda _: g.graph.operators[0]),
        "newer_tensor_field": lambda g: newer(g, lambda y: g.graph.tensors[y]),
        "newer_quantisation": lambda g: newer(g, lambda y: g.graph.tensors[y].quantization),
    }
    for name, build in builders.items():
        g = Tflite()
        yield g.case(name, build(g), runs=[])
