"""The modules whose `cases` cover the operators."""

from collections.abc import Iterator
from types import ModuleType

from . import (
    onnx_attention,
    onnx_attributes,
    onnx_breadth,
    onnx_open,
    onnx_operators,
    onnx_quantised,
    onnx_structure,
    recurrent,
    sequential,
    tflite_builtins,
    tflite_control,
    tflite_fields,
    tflite_operators,
    tflite_quantised_layers,
    tflite_quantised_operators,
    tflite_quantised_recurrent,
)
from .case import Case

ONNX = onnx_operators, onnx_breadth, onnx_structure, onnx_open, onnx_attention, onnx_attributes
UNQUANTISED = *ONNX, tflite_operators, tflite_builtins, tflite_control, tflite_fields
SEQUENTIAL = sequential, recurrent
QUANTISED_TFLITE = tflite_quantised_layers, tflite_quantised_operators, tflite_quantised_recurrent
OPERATORS = (*UNQUANTISED, *SEQUENTIAL, onnx_quantised, *QUANTISED_TFLITE)


def cases(*families: ModuleType) -> Iterator[Case]:
    for family in families:
        yield from family.cases()
