"""Cases for TFLite's lookups, integer operators, random operators, sparse weights and StableHLO operators."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Array, Case
from .tflite_builder import SAME, VALID, Tflite, Value, options

INT, LONG, BOOL = np.int32, np.int64, np.bool_


def cases() -> Iterator[Case]:
    for family in (arithmetic, positions, lookups, volumes, slabs, windows, randomness, sparse_weights):
        yield from family()


def integers(g: Tflite, *shape: int, scale: float = 9) -> Value:
    """An input of either sign."""
    return g("CAST", g("MUL", g.input(*shape), float(scale)), dtype=INT)


def arithmetic() -> Iterator[Case]:
    g = Tflite()
    a, b, whole = g("MUL", g.input(3, 7), 8.0), g.input(3, 7), integers(g, 3, 7, scale=999)
    edges = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf], np.float32)
    grid = [g("ADD", axis, np.float32(-0.0).reshape(1)) for axis in np.meshgrid(edges, edges)]
    yield g.case(
        "arithmetic",
        *(g(name, a, b) for name in ("FLOOR_DIV", "FLOOR_MOD", "ATAN2")),
        g("ATAN2", *grid),
        *(
            g(name, whole, [-7, -2, -1, 1, 3, 5, 64], dtype=INT)
            for name in ("FLOOR_DIV", "FLOOR_MOD", "DIV", "BITWISE_XOR")
        ),
        g("RIGHT_SHIFT", whole, [-1, 0, 1, 3, 31, 32, 99], dtype=INT),
        g("POW", whole, [0, 1, 2, 3, 0, 1, 2], dtype=INT),
        *(g(name, whole, dtype=INT) for name in ("ABS", "NEG", "SIGN", "ZEROS_LIKE", "RANK")),
        g("ADD", whole, 1, using=options("Add", fusedActivationFunction=3), dtype=INT),
        g("MEAN", whole, 1, using=options("Reducer"), dtype=INT),
        *(g("CAST", whole, dtype=dtype) for dtype in (BOOL, np.uint8, np.int16, LONG, np.float16, np.float64)),
        *(g("BITCAST", a, dtype=dtype) for dtype in (INT, np.uint8, np.int16)),
        g("BITCAST", g("BITCAST", whole, dtype=np.int8), dtype=np.uint32),
        *(g("FAKE_QUANT", a, using=options("FakeQuant", min=low, max=5.0, numBits=4)) for low in (-2.3, 1.0)),
    )
    g = Tflite()
    x, y = g.input(3, 4, 5), g.input(3, 4, 5)
    mask = g("LESS", x, -0.6, dtype=BOOL)
    yield g.case(
        "logic",
        *(g("SELECT", condition, x, y) for condition in (mask, np.array([True, False, True]), np.array(False))),
        g("REDUCE_ANY", mask, [2], using=options("Reducer", keepDims=True), dtype=BOOL),
        g("REDUCE_ALL", g("LOGICAL_NOT", mask, dtype=BOOL), [0, -2], using=options("Reducer"), dtype=BOOL),
    )


def positions() -> Iterator[Case]:
    g = Tflite()
    x, ties, few = g.input(3, 4, 21), g.input(5, 9, dtype=INT), g.input(2, 3, dtype=INT)
    extrema = [
        g(name, operand, axis, using=options(table, outputType=code), dtype=dtype)
        for name, table in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"))
        for operand, axis, code, dtype in (
            (x, -1, schema.TensorType.INT32, INT),
            (ties, 0, schema.TensorType.INT64, LONG),
        )
    ]
    yield g.case(
        "positions",
        *extrema,
        *(g("ONE_HOT", g("SUB", few, 1, dtype=INT), 4, 2.5, -1.0, using=options("OneHot", axis=n)) for n in (-1, 0, 1)),
        g("RANGE", 9, -2, -3, dtype=INT),
        g("RANGE", 0.5, 4.1, 0.7),
        *(g("REVERSE_V2", x, axes) for axes in ([1], [1, 2])),
        g("REVERSE_SEQUENCE", x, [4, 0, 3], using=options("ReverseSequence", seqDim=1, batchDim=0)),
        g("MATRIX_DIAG", g.input(2, 3)),
        g("MATRIX_SET_DIAG", x, g.input(3, 4)),
        g("MATRIX_SET_DIAG", g.input(5, 2), g.input(2)),
        g("BROADCAST_ARGS", [3, 1, 5], [4, 1], dtype=INT),
    )
    g = Tflite()
    x, size = g.input(4, 6), g("ADD", g.input(2, dtype=INT), 1, dtype=INT)
    count = g("SUM", size, 0, using=options("Reducer"), dtype=INT)
    yield g.case(
        "sizes_from_data",
        g("RANGE", 0, count, 1, dtype=INT),
        g("FILL", size, 1.5),
        g("SLICE", x, [1, 2], size),
        g("TILE", x, size),
        g("ONE_HOT", size, count, 1.0, 0.0, using=options("OneHot", axis=-1)),
        runs=[(), (), ()],
    )


def lookups() -> Iterator[Case]:
    g = Tflite()
    x, rows = g.input(3, 4, 5), g.input(6, dtype=INT)
    places = [[0, 0, 0], [0, 0, 1], [0, 2, 0], [1, 0, 0], [1, 0, 1], [1, 0, 2]]
    bags = rows, places, [2, 3, 4], g("EXP", g.input(6)), x
    buckets = options("Bucketize", boundaries=[-0.5, 0, 0.25, 1])
    yield g.case(
        "lookups",
        *(g("GATHER_ND", x, g.input(2, 4, depth, dtype=dtype)) for depth, dtype in ((1, INT), (2, LONG), (3, INT))),
        g("EMBEDDING_LOOKUP", rows, g.weights(3, 2, 7)),
        *(g("EMBEDDING_LOOKUP_SPARSE", *bags, using=options("EmbeddingLookupSparse", combiner=n)) for n in range(3)),
        *g.many("HASHTABLE_LOOKUP", 2, rows, [-4, 0, 2], g.weights(3, 2), dtype=[np.float32, np.uint8]),
        *(g("BUCKETIZE", operand, using=buckets, dtype=INT) for operand in (x, rows)),
    )
    g = Tflite()
    x = g("MUL", g.input(60), 350.0)
    wanted, keys = g("CAST", x, dtype=INT), list(range(-300, 300, 2))
    yield g.case(
        "long_tables",
        *g.many("HASHTABLE_LOOKUP", 2, wanted, keys, g.weights(300, 2), dtype=[np.float32, np.uint8]),
        *(g("BUCKETIZE", operand, using=options("Bucketize", boundaries=keys), dtype=INT) for operand in (x, wanted)),
    )
    g = Tflite()
    hashes = []
    for width, kind in ((1, 1), (2, 2), (3, 1), (4, 2), (7, 2)):
        weights = [g.input(5)] if width > 1 else []
        using = options("LSHProjection", type=kind)
        hashes.append(g("LSH_PROJECTION", g.weights(3, 6), integers(g, 5, width), *weights, using=using, dtype=INT))
    yield g.case("lsh_projection", *hashes)


def volumes() -> Iterator[Case]:
    g = Tflite()
    x, w = g.input(2, 4, 5, 6, 3), g.weights(2, 3, 2, 3, 7)
    strided = options("Conv3D", padding=SAME, strideD=2, strideH=1, strideW=3, fusedActivationFunction=1)
    dilated = options("Conv3D", padding=VALID, strideD=1, strideH=1, strideW=1, dilationDFactor=2, dilationWFactor=3)
    back = g.weights(2, 3, 2, 5, 3)
    yield g.case(
        "conv_3d",
        g("CONV_3D", x, w, g.weights(7), using=strided),
        g("CONV_3D", x, w, using=dilated),
        g("CONV_3D_TRANSPOSE", [2, 7, 5, 18, 5], back, x, g.weights(5), using=strided),
        g("CONV_3D_TRANSPOSE", [2, 6, 7, 9, 5], back, x, using=dilated),
    )
    g = Tflite()
    x = g.input(2, 5, 6, 7)
    responses = (options("LocalResponseNormalization", radius=n, bias=1.5, alpha=2.0, beta=n / 4) for n in (2, 3, 9))
    yield g.case(
        "l2_pool_and_local_response",
        *(g("L2_POOL_2D", x, using=schema.Pool2DOptionsT(padding, 2, 1, 3, 2, 2)) for padding in (SAME, VALID)),
        *(g("LOCAL_RESPONSE_NORMALIZATION", x, using=using) for using in responses),
    )


def body(g: Tflite, operator: str | None) -> int:
    """A subgraph that combines two numbers, or else gives the second."""
    with g.nested() as number:
        a, b = g.input(), g.input()
        g.graph.outputs = [g(operator, a, b) if operator else b]
    return number


def slabs() -> Iterator[Case]:
    g = Tflite()
    x, y, whole = g.input(3, 7), g.input(3, 7), integers(g, 3, 7, scale=99)
    yield g.case(
        "stablehlo_arithmetic",
        *(g(f"STABLEHLO_{name}", x, y) for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")),
        *(g(f"STABLEHLO_{name}", whole, g.input(3, 7, dtype=INT), dtype=INT) for name in ("AND", "SHIFT_LEFT")),
    )
    g = Tflite()
    x = g.input(3, 4, 5)
    corners, numbers = g("ADD", g.input(2, 3, 2, dtype=INT), [1, 1], dtype=INT), g.input(4, 1, dtype=LONG)
    boxes = schema.StablehloGatherOptionsT([2, 3], [0], [1, 0], 2, [1, 2, 3])
    columns = schema.StablehloGatherOptionsT([0, 2], [1], [1], 1, [3, 1, 5])
    scatters = [
        schema.StablehloScatterOptionsT(False, [2, 3], [0], [1, 0], 2, False, body(g, operator))
        for operator in (None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM")
    ]
    updates = g.input(2, 3, 2, 3)
    gathers = g("STABLEHLO_GATHER", x, corners, using=boxes), g("STABLEHLO_GATHER", x, numbers, using=columns)
    # LiteRT checks the stored rank.
    g.graph.tensors[gathers[0]].shape, g.graph.tensors[gathers[1]].shape = [2, 3, 2, 3], [3, 4, 5]
    yield g.case(
        "slabs",
        *gathers,
        *(g("STABLEHLO_SCATTER", x, corners, updates, using=using) for using in scatters),
        *(g("DYNAMIC_UPDATE_SLICE", x, g.input(*size), integers(g, 3, scale=5)) for size in ((2, 2, 3), (3, 1, 5))),
        g("DYNAMIC_UPDATE_SLICE", x, g.input(1, 4, 2), [1, 0, 9]),
        runs=[(), ()],
    )


def windows() -> Iterator[Case]:
    g = Tflite()
    x = g.input(4, 5, 6)
    lists = [np.array(values, LONG) for values in ([2, 1, 3], [1, 2, 2], [2, 1, 1])]
    padded = [
        schema.StablehloReduceWindowOptionsT([2, 1, 3], [1, 2, 2], base, [2, 1, 1], pads, body(g, operator))
        for operator, base, pads in (
            ("STABLEHLO_ADD", [1, 2, 1], [1, 0, 0, 2, -1, 1]),
            ("STABLEHLO_MAXIMUM", [1, 1, 1], [0, 0, 0, 0, 1, 1]),
        )
    ]
    yield g.case(
        "stablehlo_windows",
        g("DILATE", x, [2, 1, 3], 0.25),
        g("STABLEHLO_PAD", x, g.input(), using=schema.StablehloPadOptionsT([1, -2, 0], [-1, 3, 2], [2, 1, 0])),
        *(g("REDUCE_WINDOW", x, 0.5, *lists, using=schema.ReduceWindowOptionsT(function)) for function in range(1, 5)),
        *(g("STABLEHLO_REDUCE_WINDOW", x, -0.5, using=using) for using in padded),
    )


def randomness() -> Iterator[Case]:
    g = Tflite()
    seeds = options("Random", seed=2**40 + 7, seed2=-3)
    logits = g("ADD", g.input(3, 5), [0, -np.inf, 2, 0, 1])
    yield g.case(
        "random",
        g("RANDOM_UNIFORM", [3, 7], using=seeds),
        g("RANDOM_STANDARD_NORMAL", [2, 9], using=seeds),
        g("MULTINOMIAL", logits, 7, using=seeds, dtype=LONG),
        runs=[(), (), ()],
    )
    g = Tflite()
    yield g.case("random_unseeded", g("RANDOM_UNIFORM", [3, 7], using=options("Random")), runs=[])
    g = Tflite()
    results = []
    for algorithm, length, dtype in ((0, 2, np.uint32), (1, 3, LONG), (2, 2, INT), (2, 2, np.uint64)):
        start = np.array([0x0123456789ABCDEF, 2**32 - 2, 77][:length], np.uint64)
        using = schema.StablehloRngBitGeneratorOptionsT(algorithm)
        state, bits = g.many("STABLEHLO_RNG_BIT_GENERATOR", 2, start, using=using, dtype=[np.uint64, dtype])
        g.graph.tensors[state].shape, g.graph.tensors[bits].shape = [length], [3, 7]
        results += [state, bits]
    yield g.case("random_bits", *results, g("NEG", g.input(1)))


def sparse(g: Tflite, dense: Array, blocks: dict[int, int], order: Sequence[int], compressed: Sequence[int]) -> Value:
    """Stores the weights with these axes cut into blocks, and with these levels listing only what is not zero."""
    tree = dense
    for axis, size in blocks.items():
        tree = np.moveaxis(tree.reshape(*tree.shape[:axis], -1, size, *tree.shape[axis + 1 :]), axis + 1, -1)
    nodes, levels = [tree.transpose(order)], []
    for level in range(len(order)):
        kept = [[n for n, child in enumerate(node) if level not in compressed or child.any()] for node in nodes]
        metadata: Any = schema.DimensionMetadataT(denseSize=len(nodes[0]))
        if level in compressed:
            vectors = [schema.Int32VectorT, schema.Uint16VectorT, schema.Uint8VectorT]
            kind = 0 if list(compressed) == [1] else 1 + level % 2  # FULLY_CONNECTED reads only the widest.
            ends, indices = np.cumsum([0, *map(len, kept)]).tolist(), [n for row in kept for n in row]
            metadata = schema.DimensionMetadataT(1, 0, kind + 1, vectors[kind](ends), kind + 1, vectors[kind](indices))
        levels.append(metadata)
        nodes = [node[n] for node, row in zip(nodes, kept, strict=True) for n in row]
    value = g.operand(np.array(nodes, dense.dtype))
    g.graph.tensors[value].shape = list(dense.shape)
    g.graph.tensors[value].sparsity = schema.SparsityParametersT(list(order), list(blocks), levels)
    return value


def sparse_weights() -> Iterator[Case]:
    g = Tflite()

    def pruned(*shape: int) -> Array:
        return g.weights(*shape) * (g.random.random(shape) < 0.2)

    x, using = g.input(3, 16), options("FullyConnected")
    halves = sparse(g, pruned(6, 1, 2, 8).astype(np.float16), {}, range(4), [3])
    yield g.case(
        "sparse_weights",
        g("FULLY_CONNECTED", x, sparse(g, pruned(5, 16), {}, [0, 1], [1]), g.weights(5), using=using),
        g("FULLY_CONNECTED", x, sparse(g, pruned(5, 16), {1: 4}, [0, 1, 2], [1]), g.weights(5), using=using),
        g("DENSIFY", sparse(g, pruned(6, 8), {0: 2, 1: 2}, [1, 0, 2, 3], [0, 1])),
        g("DEQUANTIZE", g("DENSIFY", halves, dtype=np.float16)),
    )
