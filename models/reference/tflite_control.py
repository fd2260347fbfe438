"""Cases for TFLite's branches, loops, variables and complex intermediates. Their runs share one interpreter."""

from collections.abc import Iterator

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Case
from .tflite_builder import RESOURCE, Tflite, Value, options

INT, BOOL, COMPLEX = np.int32, np.bool_, np.complex64
RUNS = [(), (), (), ()]


def cases() -> Iterator[Case]:
    for family in (branches, loops, variables, complex_numbers):
        yield from family()


def scaling(g: Tflite, factor: float) -> int:
    with g.nested() as number:
        g.graph.outputs = [g("MUL", g.input(2, 5), factor)]
    return number


def branches() -> Iterator[Case]:
    g = Tflite()
    x, choice = g.input(2, 5), g.input(dtype=INT)
    with g.nested() as joined:
        a = g.input(2, 5)
        g.graph.outputs = [g("CONCATENATION", a, a, using=options("Concatenation")), g("TANH", a)]
    with g.nested() as plain:
        a = g.input(2, 5)
        g.graph.outputs = [g("NEG", a), g("EXP", a)]
    with g.nested() as decomposition:
        a, b = g.input(2, 5), g.input(5)
        g.graph.outputs = [g("ADD", a, b), g("MUL", a, b)]
    composite = schema.StableHLOCompositeOptionsT("example.both", decomposition, [0], 0, 1)
    using = options("If", thenSubgraphIndex=joined, elseSubgraphIndex=plain)
    yield g.case(
        "branches",
        *g.many("IF", 2, g("EQUAL", choice, 1, dtype=BOOL), x, using=using),
        *g.many("IF", 2, np.array(False), x, using=using),
        *g.many("STABLEHLO_COMPOSITE", 2, x, g.weights(5), using=composite),
        runs=RUNS,
    )
    # LiteRT takes every other subgraph of the file for a branch, so this has a file of its own.
    g = Tflite()
    arms = schema.StablehloCaseOptionsT([scaling(g, factor) for factor in (2.0, -3.0, 0.5)])
    choice = g("CAST", g("MUL", g.input(), 4.0), dtype=INT)
    yield g.case("stablehlo_case", g("STABLEHLO_CASE", choice, g.input(2, 5), using=arms), runs=RUNS * 4)


def loops() -> Iterator[Case]:
    g = Tflite()

    def carried() -> list[Value]:
        return [g.input(dtype=INT), g.input(dtype=INT), g.input(1, 5), g.input(5, 5), g.input(-1, 5)]

    with g.nested() as condition:
        step, limit, *_ = carried()
        g.graph.outputs = [g("LESS", step, limit, dtype=BOOL)]
    with g.nested() as body:
        step, limit, h, w, history = carried()
        h = g("TANH", g("FULLY_CONNECTED", h, w, using=options("FullyConnected")))
        history = g("CONCATENATION", history, h, using=options("Concatenation"))
        g.graph.outputs = [g("ADD", step, 1, dtype=INT), limit, h, w, history]
    x, limit = g.input(1, 5), g("MUL", g.input(dtype=INT), 2, dtype=INT)
    using = options("While", condSubgraphIndex=condition, bodySubgraphIndex=body)
    types = [INT, INT, np.float32, np.float32, np.float32]
    step, _, h, _, history = g.many("WHILE", 5, 0, limit, x, g.weights(5, 5), x, using=using, dtype=types)
    yield g.case("while", step, h, history, runs=[*RUNS, *RUNS])


def handle(g: Tflite, name: str, container: str = "") -> Value:
    return g("VAR_HANDLE", using=options("VarHandle", container=container, sharedName=name), dtype=RESOURCE)


def read(g: Tflite, variable: Value, *shape: int) -> Value:
    value = g("READ_VARIABLE", variable)
    g.graph.tensors[value].shape = list(shape)
    return value


def initialise(g: Tflite) -> None:
    """Two variables of one name, in different containers."""
    with g.nested() as start:
        g.many("ASSIGN_VARIABLE", 0, handle(g, "v", "frozen"), g.weights(5, 5))
        g.many("ASSIGN_VARIABLE", 0, handle(g, "v"), g("EXP", g.weights(4, 5)))
    g.many("CALL_ONCE", 0, using=options("CallOnce", initSubgraphIndex=start))


def variables() -> Iterator[Case]:
    g = Tflite()
    initialise(g)
    x, window = g.input(1, 5), handle(g, "v")
    before = read(g, window, 4, 5)
    row = g("FULLY_CONNECTED", x, read(g, handle(g, "v", "frozen"), 5, 5), using=options("FullyConnected"))
    moved = g("CONCATENATION", g("SLICE", before, [1, 0], [3, 5]), row, using=options("Concatenation"))
    g.many("ASSIGN_VARIABLE", 0, window, moved)
    g.many("ASSIGN_VARIABLE", 0, handle(g, "scratch"), x)
    # A variable that no run assigns is a constant of both signatures.
    with g.nested() as other:
        g.graph.outputs = [read(g, handle(g, "v", "frozen"), 5, 5)]
        weights = schema.TensorMapT("weights", g.graph.outputs[0])
    g.model.signatureDefs = [schema.SignatureDefT([], [weights], "weights", other)]
    yield g.case("variables", before, g("NEG", read(g, window, 4, 5)), read(g, handle(g, "scratch"), 1, 5), runs=RUNS)

    g = Tflite()
    initialise(g)
    with g.nested() as other:
        given = g.input(4, 5)
        g.many("ASSIGN_VARIABLE", 0, handle(g, "v"), given)
    g.model.signatureDefs = [schema.SignatureDefT([schema.TensorMapT("value", given)], [], "write", other)]
    yield g.case("shared_variable", g("ADD", read(g, handle(g, "v"), 4, 5), g.input(4, 5)))

    g = Tflite()
    initialise(g)
    with g.nested() as condition:
        step, _ = g.input(dtype=INT), g.input(dtype=RESOURCE)
        g.graph.outputs = [g("LESS", step, 2, dtype=BOOL)]
    with g.nested() as body:
        step, variable = g.input(dtype=INT), g.input(dtype=RESOURCE)
        g.many("ASSIGN_VARIABLE", 0, variable, g("TRANSPOSE", g("SIN", read(g, variable, 5, 5)), [1, 0]))
        g.graph.outputs = [g("ADD", step, 1, dtype=INT), variable]
    using = options("While", condSubgraphIndex=condition, bodySubgraphIndex=body)
    step, _ = g.many("WHILE", 2, g.input(dtype=INT), handle(g, "v", "frozen"), using=using, dtype=[INT, RESOURCE])
    yield g.case("variable_in_a_loop", step, read(g, handle(g, "v", "frozen"), 5, 5), runs=[*RUNS, *RUNS])


def complex_numbers() -> Iterator[Case]:
    g = Tflite()
    spectrum = g("RFFT2D", g.input(3, 1, 8), [1, 8], dtype=COMPLEX)
    rows = g("SQUEEZE", spectrum, using=options("Squeeze", squeezeDims=[-2]), dtype=COMPLEX)
    flat = g("RESHAPE", spectrum, [-1], dtype=COMPLEX)
    product = g("MUL", g("MUL", rows, rows, dtype=COMPLEX), g("CAST", g.input(5), dtype=COMPLEX), dtype=COMPLEX)
    shifted = g("MUL", rows, np.array([1j, 2, 1 - 1j, 0, -3j], COMPLEX), dtype=COMPLEX)
    yield g.case(
        "complex",
        g("COMPLEX_ABS", flat),
        *(g(name, z) for name in ("REAL", "IMAG", "CAST") for z in (product, shifted)),
        g("SHAPE", rows, using=options("Shape", outType=schema.TensorType.INT32), dtype=INT),
    )
