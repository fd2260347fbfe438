"""Measures how compile time and memory grow with a graph's depth: `python -m strain.depth MODELC [NODES [NAME]]`."""

import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from onnx import GraphProto, ValueInfoProto, helper

from reference.onnx_builder import Onnx
from reference.tflite_builder import SAME, Tflite, options

from .process import Ending, run

# Of the time and of the memory, for ten times the nodes.
MOST_GROWTH = 12
# A machine's speed drifts, so the small graph's time is a mean of this many compiles before the large one and after it.
SMALL_COMPILES = 2


def elementwise(g: Onnx, x: str) -> str:
    return g("Tanh", g("Add", g("Mul", x, g.weights(8)), g.weights(8)))


def residual(g: Onnx, x: str) -> str:
    wide = g("Relu", g("Conv", x, g.weights(8, 8, 3, 3), g.weights(8), pads=[1] * 4))
    return g("Add", x, g("Conv", wide, g.weights(8, 8, 1, 1)))


def attention(g: Onnx, x: str) -> str:
    normal = g("LayerNormalization", x, g.weights(8), g.weights(8))
    scores = g("MatMul", g("MatMul", normal, g.weights(8, 8)), g("Transpose", normal, perm=[0, 1, 3, 2]))
    return g("Add", x, g("MatMul", g("Softmax", scores), normal))


def movement(g: Onnx, x: str) -> str:
    first, second = g.many("Split", 2, g("Transpose", x, perm=[0, 2, 3, 1]), axis=1, num_outputs=2)
    return g("Reshape", g("Reshape", g("Concat", second, g("Neg", first), axis=1), [8, 64]), [1, 8, 8, 8])


def views(g: Onnx, x: str) -> str:
    return g("Transpose", g("Identity", x), perm=[0, 2, 3, 1])


def fan_out(g: Onnx, x: str) -> str:
    """Every layer reads the input, and is an output of its own."""
    result = g("Add", g("MatMul", x, g.weights(8, 8)), g.graph.input[0].name)
    g.graph.output.add(name=g("ReduceSum", result))
    return result


def shapes(g: Onnx, x: str) -> str:
    rows = g("Slice", g("Shape", x), [0], [1])
    flat = g("MatMul", g("Reshape", x, g("Concat", rows, [64, 8], axis=0)), g.weights(8, 8))
    return g("Reshape", flat, g("Concat", rows, [8, 8, 8], axis=0))


def scrambles(g: Onnx, x: str) -> str:
    """No two of its shapes have a factor in common, so its maps never simplify."""
    rows = g("Reshape", g("Slice", g("Reshape", x, [512]), [0], [510]), [17, 30])
    mixed = g("Reshape", g("Transpose", g("Reshape", g("Transpose", g("Neg", rows)), [51, 10])), [510])
    return g("Reshape", g("Pad", mixed, [1, 1]), [1, 8, 8, 8])


def kept(g: Onnx, x: str) -> str:
    """Every layer's result stays alive until the end."""
    return g("MatMul", x, g.weights(8, 8))


def quantised(g: Onnx, x: str) -> str:
    grid = 0.05, np.array(100, np.uint8)
    weights = g("DequantizeLinear", (g.weights(8, 8, 1, 1) * 100).astype(np.int8), 0.01)
    return g("Conv", g("DequantizeLinear", g("QuantizeLinear", x, *grid), *grid), weights)


def branches(g: Onnx, x: str) -> str:
    def arm(operator: str) -> GraphProto:
        result = f"{x}_{operator}"
        return helper.make_graph([helper.make_node(operator, [x], [result])], "arm", [], [ValueInfoProto(name=result)])

    condition = g("Less", g("ReduceMax", x, keepdims=0), 0.5)
    return g("If", condition, then_branch=arm("Neg"), else_branch=arm("Tanh"))


def loops(g: Onnx, x: str) -> str:
    inputs = [ValueInfoProto(name=f"{x}_{name}") for name in ("trip", "going", "before")]
    step = helper.make_node("Tanh", [f"{x}_before"], [f"{x}_after"])
    body = helper.make_graph([step], "body", inputs, [inputs[1], ValueInfoProto(name=f"{x}_after")])
    return g("MatMul", g("Loop", 2, "", x, body=body), g.weights(8, 8))


def onnx_model(layer: Callable[[Onnx, str], str], nodes: int) -> bytes:
    g = Onnx()
    x = g.input("batch" if layer is shapes else 1, 8, 8, 8)
    results = [x]
    while len(g.graph.node) < (nodes // 2 if layer is kept else nodes):
        results.append(layer(g, results[-1]))
    for result in reversed(results[:-1]) if layer is kept else ():
        results.append(g("Max", results[-1], result))
    return g.case("deep", results[-1]).model


def tflite_model(nodes: int) -> bytes:
    g, steps = Tflite(), {"strideW": 1, "strideH": 1, "padding": SAME}
    x = g.input(1, 8, 8, 8)
    while len(g.graph.operators) < nodes:
        using = options("DepthwiseConv2D", depthMultiplier=1, **steps)
        window = g("DEPTHWISE_CONV_2D", x, g.weights(1, 3, 3, 8), g.weights(8), using=using)
        mixed = g("CONV_2D", window, g.weights(8, 1, 1, 8), np.zeros(8, np.float32), using=options("Conv2D", **steps))
        x = g("ADD", x, g("RELU6", mixed))
    return g.case("deep", x).model


KINDS = elementwise, residual, attention, quantised, movement, views, scrambles, fan_out, kept, shapes, branches, loops
LAYERS = {layer.__name__: layer for layer in KINDS}


def write_graph(path: Path, name: str, nodes: int) -> None:
    path.write_bytes(onnx_model(LAYERS[name], nodes) if name in LAYERS else tflite_model(nodes))


def compile_graph(modelc: Path, model: Path) -> Ending:
    return run(modelc, model, "-o", model.with_suffix(".so"), most_seconds=600, most_bytes=16 << 30)


def measure(modelc: Path, name: str, nodes: int) -> tuple[Ending, Ending]:
    """Of a graph with a tenth of the nodes, and of one with all."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder) / "small", Path(folder) / "large"
        # A child's peak is at least its parent's, so this process must stay small.
        with ProcessPoolExecutor(1) as builder:
            list(builder.map(write_graph, (small, large), (name, name), (nodes // 10, nodes)))
        endings = [compile_graph(modelc, it) for it in [small] * SMALL_COMPILES + [large] + [small] * SMALL_COMPILES]
    whole = endings.pop(SMALL_COMPILES)
    return replace(endings[0], seconds=fmean(it.seconds for it in endings)), whole


def main() -> int:
    modelc, nodes = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 50_000
    print(f"| Graph | {nodes // 10:,} nodes | {nodes:,} nodes | Time grows | Memory grows |\n|---|--:|--:|--:|--:|")
    holds = True
    for name in sys.argv[3:] or [*LAYERS, "separable"]:
        small, large = endings = measure(modelc, name, nodes)
        cells = [f"{it.seconds:.1f} s, {it.peak_bytes >> 20} MiB" if it.status == 0 else "failed" for it in endings]
        growth = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
        print(f"| `{name}` | {cells[0]} | {cells[1]} | {growth[0]:.1f} | {growth[1]:.1f} |", flush=True)
        holds &= small.status == large.status == 0 and max(growth) <= MOST_GROWTH
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
