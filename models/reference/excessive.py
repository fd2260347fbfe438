"""Models that are past a limit, or that are made to exhaust an importer. Those named `slow_` use its whole budget."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

from .case import Case
from .onnx_structure import Nested, tensor
from .tflite_builder import Tflite, Value, options
from .tflite_builtins import sparse
from .tflite_control import handle, read

GRAPH = onnx.AttributeProto.GRAPH


def cases() -> Iterator[Case]:
    yield from onnx_cases()
    yield from tflite_cases()


def onnx_cases() -> Iterator[Case]:
    def call(g: Nested, level: int, x: str, **attributes: onnx.GraphProto) -> str:
        return g(f"F{level}", x, domain="own", **attributes)

    def functions(g: Nested, depth: int, calls: int) -> str:
        def body(x: str) -> Sequence[str]:
            for _ in range(calls):
                x = call(g, level - 1, x)
            return [x]

        g.function("F0", 1, lambda x: [g("Relu", x)])
        for level in range(1, depth):
            g.function(f"F{level}", 1, body)
        return call(g, depth - 1, g.input(2))

    def recursion(g: Nested) -> str:
        g.function("F0", 1, lambda x: [call(g, 1, x)])
        g.function("F1", 1, lambda x: [call(g, 0, x)])
        return call(g, 0, g.input(2))

    def handed_branch(g: Nested, condition: str) -> Sequence[str]:
        result = g("If", condition)
        for name in ("then_branch", "else_branch"):
            g.refer(name, "arm", GRAPH)
        return [result]

    def unknown_in_a_default(g: Nested) -> str:
        g.function("F0", 1, lambda x: handed_branch(g, x), arm=g.subgraph(lambda: [g("Unknown")]))
        return call(g, 0, g.input(dtype=np.bool_))

    def doubling_graph(g: Nested) -> str:
        g.function("F0", 1, lambda x: [x])
        for level in range(1, 30):
            g.function(
                f"F{level}", 1, lambda x, n=level: [call(g, n - 1, x, arm=g.subgraph(lambda: handed_branch(g, x)))]
            )
        return call(g, 29, g.input(dtype=np.bool_), arm=g.subgraph(lambda: [g("Constant", value_floats=[0.0] * 9999)]))

    def loops(g: Nested, x: str, depth: int) -> str:
        if depth == 0:
            return g("Sin", x)
        return g.loop(2, "", {x: tensor()}, lambda _, going, y: [going, loops(g, y, depth - 1)])[0]

    def sparse_constant(g: Nested) -> str:
        values, indices = numpy_helper.from_array(g.weights(1), "few"), numpy_helper.from_array(np.array([0]))
        g.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**20, 2**20]))
        return g("Relu", "few")

    def long_name(g: Nested) -> str:
        pieces = g("SplitToSequence", g.input(2**16))
        g.graph.node[-1].name = "n" * 2**18
        return g("SequenceAt", pieces, 0)

    builders: dict[str, Callable[[Nested], str]] = {
        "rank": lambda g: g("Unsqueeze", g.input(2), list(range(32))),
        "tensor_bytes": lambda g: g("Expand", g.input(1), [2**23, 2**23]),
        "function_depth": lambda g: functions(g, 33, 1),
        "function_calls": lambda g: functions(g, 30, 2),
        "recursive_functions": recursion,
        "unknown_in_a_default": unknown_in_a_default,
        "sparse_constant": sparse_constant,
        "sums_in_a_shape": lambda g: g("Size", g("Pad", g.input(*[None] * 30), [1] * 60)),
        "vast_and_empty": lambda g: g("Relu", g.input(2**40, 0)),
        "padding": lambda g: g("Pad", g.input(2), [2**63 - 1, 1 - 2**63]),
        "resize": lambda g: g("Resize", g.input(2**34), "", "", [2**35], mode="linear"),
        "slow_long_name": long_name,
        "slow_doubling_graph": doubling_graph,
        "slow_nested_loops": lambda g: loops(g, g.input(2), 28),
    }
    for name, build in builders.items():
        yield Case(f"onnx/{name}", encode(build), [])

    plain = encode(lambda g: g("Relu", g.input(2)))
    # Protobuf merges the fields of a message that occurs again.
    yield Case("onnx/nodes", plain + field(7, field(1, b"") * 2**18), [])
    yield Case("onnx/attributes", plain + field(7, field(1, field(5, b"") * 2**22)), [])
    nest = b""
    for _ in range(40):
        nest = field(1, field(5, field(6, nest)))
    yield Case("onnx/subgraph_depth", plain + field(7, nest), [])


def encode(build: Callable[[Nested], str]) -> bytes:
    g = Nested(21)
    result = build(g)
    g.graph.output.add(name=result)
    model = helper.make_model(g.graph, opset_imports=g.opsets(), ir_version=10, functions=g.functions)
    return bytes(model.SerializeToString())


def field(number: int, content: bytes) -> bytes:
    """A field of a message, which may be deeper or longer than the `onnx` package would quickly make it."""
    # A tensor's raw data is encoded as a message is, after a key of one byte.
    return bytes([number << 3 | 2]) + bytes(onnx.TensorProto(raw_data=content).SerializeToString()[1:])


def tflite_cases() -> Iterator[Case]:
    def composites(g: Tflite, depth: int, calls: int) -> Value:
        x = g.input(2)
        if depth > 0:
            with g.nested() as inner:
                g.graph.outputs = [composites(g, depth - 1, calls)]
            for _ in range(calls):
                x = g("STABLEHLO_COMPOSITE", x, using=schema.StableHLOCompositeOptionsT("inner", inner))
        return x

    def repeated(g: Tflite, x: Value, build: Callable[[], Value]) -> Value:
        with g.nested() as condition:
            g.graph.outputs = [g("LESS", g.input(), 1.0, dtype=np.bool_)]
        with g.nested() as body:
            g.graph.outputs = [build()]
        return g("WHILE", x, using=options("While", condSubgraphIndex=condition, bodySubgraphIndex=body))

    def loops(g: Tflite, depth: int) -> Value:
        return g("SIN", g.input()) if depth == 0 else repeated(g, g.input(), lambda: loops(g, depth - 1))

    def choices(g: Tflite, depth: int) -> Value:
        x = g.input(dtype=np.int32)
        if depth == 0:
            return x
        with g.nested() as plain:
            g.graph.outputs = [g.input(dtype=np.int32)]
        with g.nested() as inner:
            g.graph.outputs = [choices(g, depth - 1)]
        return g("STABLEHLO_CASE", x, x, using=schema.StablehloCaseOptionsT([plain] * 63 + [inner]), dtype=np.int32)

    def once(g: Tflite, build: Callable[[], Value]) -> Value:
        with g.nested() as start:
            g.many("ASSIGN_VARIABLE", 0, handle(g, "v"), build())
        g.many("CALL_ONCE", 0, using=options("CallOnce", initSubgraphIndex=start))
        return read(g, handle(g, "v"))

    def stretched(g: Tflite, rows: int) -> Value:
        weights = sparse(g, np.eye(2, dtype=np.float32), {}, [0, 1], [1])
        g.graph.tensors[weights].shape[0] = g.graph.tensors[weights].sparsity.dimMetadata[0].denseSize = rows
        return g("DENSIFY", weights)

    builders: dict[str, Callable[[Tflite], Value]] = {
        "rank": lambda g: g("RELU", g.input(*[1] * 33)),
        "tensor_bytes": lambda g: g("RELU", g.input(2**23, 2**23)),
        "subgraph_depth": lambda g: composites(g, 33, 1),
        "subgraph_calls": lambda g: composites(g, 30, 2),
        "block_depth": lambda g: choices(g, 30),
        "state": lambda g: g("RELU", g.tensor([2**15, 2**14], np.float32, isVariable=True)),
        "sparse_constant": lambda g: stretched(g, 2**30),
        "sparse_rows": lambda g: stretched(g, 2**20),
        "endless_initialiser": lambda g: once(g, lambda: repeated(g, g.operand(0.0), lambda: g("SIN", g.input()))),
        "long_initialiser": lambda g: once(g, lambda: g("SUM", g("FILL", [2**15, 2**15], 1.0), [0, 1])),
        "large_initialiser": lambda g: once(g, lambda: g("SLICE", g("FILL", [2**30], 1.0), [0], [1])),
        "slow_nested_loops": lambda g: loops(g, 30),
    }
    for name, build in builders.items():
        g = Tflite()
        yield g.case(name, build(g), runs=[])
