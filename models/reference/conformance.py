"""Fills a folder with ONNX's own operator tests: every node case whose ports are numeric tensors."""

import re
import sys
import warnings
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from onnx.reference import ReferenceEvaluator

from .case import Run
from .folder import write

ELEMENT_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}
"""Those of `modelc.h`."""

LEFT_OUT = re.compile("_expanded|bernoulli|random|training_dropout|image_decoder")
"""Functions' bodies, which repeat their cases, and what has no one right answer or needs a codec."""

STRUCTURAL = re.compile(
    "ax[ei]s|(block_|image_|output_)?shape|depth|(dft|frame)_length|frame_step|[Kk]|pads|repeats|roi|scales|sizes?"
    "|split|starts|ends|steps|training_mode"
)
"""The tests feed these operands at run time, while exporters write them as constants."""


def in_scope(case: TestCase) -> bool:
    assert case.model is not None
    graph = case.model.graph
    numeric = all(port.type.tensor_type.elem_type in ELEMENT_TYPES for port in [*graph.input, *graph.output])
    return numeric and not LEFT_OUT.search(case.name) and not any(node.domain for node in graph.node)


def array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def fix_structure(model: onnx.ModelProto, values: list[Any]) -> list[Any]:
    """Makes initializers of the structural inputs, and returns the values of the others."""
    graph, version = model.graph, max(opset.version for opset in model.opset_import if not opset.domain)
    structural = {
        name
        for node in graph.node
        for name, formal in zip(node.input, onnx.defs.get_schema(node.op_type, version).inputs, strict=False)
        if STRUCTURAL.fullmatch(formal.name)
    }
    fed = []
    for port, value in zip(list(graph.input), values, strict=True):
        if port.name in structural:
            graph.initializer.append(numpy_helper.from_array(value, port.name))
            graph.input.remove(port)
        else:
            fed.append(value)
    return fed


def block_formats() -> Iterator[TestCase]:
    """ONNX tests only a few formats of `DequantizePacked`, and ONNX Runtime lacks the operator."""
    sizes = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}
    sizes |= {"q2_k": 84, "q4_k": 144, "q5_k": 176, "q6_k": 210}
    for name, size in sizes.items():
        shape = [3, 256 if name.endswith("_k") else 32]
        node = helper.make_node("DequantizePacked", ["x"], ["y"], format=f"gguf:{name}", shape=shape)
        x = helper.make_tensor_value_info("x", onnx.TensorProto.UINT8, [3 * size])
        y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, shape)
        model = helper.make_model(helper.make_graph([node], name, [x], [y]))
        data = np.random.default_rng(0).integers(0, 256, 3 * size, np.uint8)
        run = ([data], [array(y) for y in ReferenceEvaluator(model).run(None, {"x": data})])
        yield TestCase(f"block_format_{name}", name, None, None, model, [run], "node", 1e-6, 0)


def with_defaults(cases: list[TestCase]) -> Iterator[TestCase]:
    """The first case of each operator that leaves out an attribute, with every default stated, as optimisers do."""
    seen = set()
    for case in cases:
        assert case.model is not None
        node, version = case.model.graph.node[0], case.model.opset_import[0].version
        attributes = onnx.defs.get_schema(node.op_type, version).attributes
        stated = {attribute.name for attribute in node.attribute}
        defaults = [
            own.default_value for name, own in attributes.items() if name not in stated and own.default_value.name
        ]
        if defaults and node.op_type not in seen:
            seen.add(node.op_type)
            model = deepcopy(case.model)
            model.graph.node[0].attribute.extend(defaults)
            yield replace(case, name=f"{case.name}_with_defaults", model=model)


def save(folder: Path, case: TestCase) -> tuple[dict[str, object], list[Run]]:
    assert case.model is not None and case.data_sets is not None
    inputs, outputs = ([array(value) for value in values] for values in case.data_sets[0])
    inputs = fix_structure(case.model, inputs)
    name = case.name.removeprefix("test_")
    onnx.save(case.model, folder / f"{name}.onnx")
    return {"name": name, "model": f"{name}.onnx", "shapes": [], "tolerance": [case.rtol, case.atol]}, [
        (inputs, outputs)
    ]


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    cases = list(filter(in_scope, [*collect_testcases(), *block_formats()]))
    write(folder, (save(folder, case) for case in [*cases, *with_defaults(cases)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
