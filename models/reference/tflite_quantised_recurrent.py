"""Cases for recurrent layers in integers, and for those on floats with integer weights."""

from collections.abc import Iterator

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Case
from .recurrent import BATCH, FEATURES, RELU, STEPS, TANH, UNITS, lstm_weights, state
from .tflite_builder import ABSENT, Operand, Value, options
from .tflite_quantised_builder import Quantised

SEQUENCE = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def cases() -> Iterator[Case]:
    for family in (integer_lstm, basic_lstm, integer_svdf, ties, hybrid):
        yield from family()


def lstm(
    q: Quantised,
    x: Value,
    units: int,
    *,
    memory: int = -11,
    coupled: bool = False,
    peepholes: bool = False,
    normalised: bool = False,
    projected: int = 0,
    **fields: float,
) -> Value:
    def group(count: int, *shape: int, scale: float, dtype: type = np.int8) -> list[Operand]:
        own = [q.constant(*shape, scales=scale * q.random.uniform(0.7, 1.4), dtype=dtype) for _ in range(count)]
        return [ABSENT if coupled else own[0], *own[1:]]

    def bias(count: int) -> Value:
        return q.mark(q.operand(q.integers([count], np.int32, (-9000, 9000))), 1e-4)

    outputs, hidden = projected or units, (0.006, -9)
    grid = (0.01, 12) if projected else hidden
    operands = [x, *group(4, units, FEATURES, scale=0.002), *group(4, units, outputs, scale=0.005)]
    operands += group(3, units, scale=3e-5, dtype=np.int16) if peepholes else [ABSENT] * 3
    operands += [ABSENT if coupled and n == 0 else bias(units) for n in range(4)]
    operands += [q.constant(projected, units, scales=0.004), bias(projected)] if projected else [ABSENT] * 2
    operands.append(q.variable(BATCH, outputs, grid=grid, dtype=np.int8))
    operands.append(q.variable(BATCH, units, grid=(2.0**memory, 0), dtype=np.int16))
    operands += group(4, units, scale=5e-5, dtype=np.int16) if normalised else [ABSENT] * 4
    single = len(q.graph.tensors[x].shape) == 2
    using = options("LSTM" if single else "UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, **fields)
    result = q.apply("LSTM" if single else SEQUENCE, *operands, grid=grid, using=using)
    sums = [q.mark(q.tensor([], np.int16), 3e-4 + n * 1e-4) for n in range(4)]
    q.graph.operators[-1].intermediates = [*sums, q.mark(q.tensor([], np.int8), *hidden)]
    return result


def integer_lstm() -> Iterator[Case]:
    q = Quantised()
    step, by_time, by_item = q.coded(BATCH, FEATURES), q.coded(STEPS, BATCH, FEATURES), q.coded(BATCH, STEPS, FEATURES)
    yield q.finish(
        "lstm",
        lstm(q, step, 17, memory=-15),
        lstm(q, step, 8, normalised=True, projected=5, cellClip=0.9, projClip=0.6),
        lstm(q, by_time, 24, timeMajor=True, peepholes=True, memory=-9),
        lstm(q, by_item, 5, coupled=True, normalised=True, memory=-12),
        lstm(q, by_item, 17, projected=3, cellClip=0.5),
    )


def basic_lstm() -> Iterator[Case]:
    q = Quantised(np.uint8)
    unit = (1 / 128, 0)
    x, last = q.coded(BATCH, FEATURES, grid=unit), q.coded(BATCH, 17, grid=unit)
    memory = q.mark(q.input(BATCH, 17, dtype=np.int16), 2**-11)
    weights = q.constant(68, FEATURES + 17, scales=0.01, zero=120, dtype=np.uint8)
    bias = q.mark(q.operand(q.integers([68], np.int32, (-9000, 9000))), 0.01 / 128)
    using = options("LSTM", kernelType=schema.LSTMKernelType.BASIC, fusedActivationFunction=TANH)
    results = q.many("LSTM", 4, x, last, weights, bias, memory, using=using, dtype=[np.uint8, np.int16] * 2)
    grids = [q.grid(*unit), (2**-11, 0), q.grid(*unit), (2**-12, 0)]
    yield q.finish("basic_lstm", *(q.mark(result, *grid) for result, grid in zip(results, grids, strict=True)))


def integer_svdf() -> Iterator[Case]:
    q = Quantised()
    x, results = q.coded(BATCH, 17), []
    for rank, units in ((1, 24), (2, 5)):
        features = q.constant(rank * units, 17, scales=0.01)
        taps = q.mark(q.operand(q.integers((rank * units, 3), np.int16, (-9000, 9000))), 1e-4)
        bias = q.mark(q.operand(q.integers([units], np.int32, (-(10**7), 10**7))), 1e-7)
        history = q.variable(BATCH, rank * units * 3, grid=(1e-3, 0), dtype=np.int16)
        using = options("SVDF", rank=rank, fusedActivationFunction=RELU)
        results.append(q.apply("SVDF", x, features, taps, bias, history, grid=(0.3, -20), using=using))
    yield q.finish("svdf", *results, runs=[()] * 4)


def ties() -> Iterator[Case]:
    """Each of these has one factor whose halves show the precision that it is worked out in."""
    q, results = Quantised(), []
    a, b, _ = q.tie(0.5, 0.05, 2**-12, fixed=True)
    results.append(lstm(q, q.coded(BATCH, 60, FEATURES, grid=(a, 3)), 17))
    for weights in q.graph.operators[-1].inputs[1:5]:
        q.mark(weights, b)
    a, b, c = q.tie(0.5, 0.006, 0.01)
    results.append(q.mark(lstm(q, q.coded(BATCH, STEPS, FEATURES), 2, projected=9), c))
    node = q.graph.operators[-1]
    node.inputs[16:18] = q.mark(q.operand(q.integers((9, 2), np.int8, (-1, 1))), b), ABSENT
    q.mark(node.inputs[18], c)
    q.mark(node.intermediates[4], a)
    a, b, c = q.tie(0.5, 0.05, 0.001)
    # A factor of 1 leaves the other scaling out.
    for scales in ((a, b, c, 1, c), (a, 1, a, b, c)):
        x, features = q.coded(9, 5, grid=(scales[0], 0), within=(-5, 5)), q.integers((8, 5), np.int8, (-3, 3))
        operands = q.mark(q.operand(features), scales[1]), q.mark(q.operand(np.ones((8, 1), np.int16)), scales[3])
        history = q.variable(9, 8, grid=(scales[2], 0), dtype=np.int16)
        bias, using = q.mark(q.operand([0] * 8), 1), options("SVDF", rank=1, fusedActivationFunction=RELU)
        results.append(q.apply("SVDF", x, *operands, bias, history, grid=(scales[4], 0), using=using))
    yield q.finish("recurrent_ties", *results)


def hybrid() -> Iterator[Case]:
    for asymmetric in (False, True):
        q = Quantised(np.float32)
        step, sequence = q.input(BATCH, FEATURES), q.input(STEPS, BATCH, FEATURES)
        yield q.finish(f"hybrid_recurrent_{'a' * asymmetric}symmetric", *hybrid_layers(q, step, sequence, asymmetric))


def hybrid_layers(q: Quantised, step: Value, sequence: Value, asymmetric: bool) -> Iterator[Value]:
    def matrix(*shape: int) -> Value:
        return q.constant(*shape, scales=q.random.uniform(0.003, 0.008))

    def rnn() -> list[Operand]:
        return [matrix(UNITS, FEATURES), matrix(UNITS, UNITS), q.weights(UNITS), state(q, UNITS)]

    def weights(peepholes: bool = False, projected: int = 0) -> list[Operand]:
        own = lstm_weights(q, peepholes=peepholes, projected=projected)
        biases = (11, 12, 13, 14, 16)
        return [matrix(*w.shape) if isinstance(w, np.ndarray) and n not in biases else w for n, w in enumerate(own)]

    common = {"fusedActivationFunction": TANH, "asymmetricQuantizeInputs": asymmetric}
    timed = {"timeMajor": True, **common}
    yield q("RNN", step, *rnn(), using=options("RNN", **common))
    yield q("UNIDIRECTIONAL_SEQUENCE_RNN", sequence, *rnn(), using=options("SequenceRNN", **timed))
    # LiteRT crashes on the symmetric form of this one, and repeats a sequence whose time comes first.
    using = options("BidirectionalSequenceRNN", mergeOutputs=True, **common)
    if asymmetric:
        yield q(
            "BIDIRECTIONAL_SEQUENCE_RNN",
            q("TRANSPOSE", sequence, [1, 0, 2]),
            *rnn(),
            *rnn(),
            *[ABSENT] * 3,
            using=using,
        )
    filters = matrix(2 * UNITS, FEATURES), matrix(2 * UNITS, 3), q.weights(UNITS), state(q, 6 * UNITS)
    yield q("SVDF", step, *filters, using=options("SVDF", rank=2, **common))
    yield q("LSTM", step, *weights(peepholes=True), state(q, UNITS), state(q, UNITS), using=options("LSTM", **common))
    using = options("UnidirectionalSequenceLSTM", **timed)
    yield q(SEQUENCE, sequence, *weights(projected=4), state(q, 4), state(q, UNITS), using=using)
    operands = *weights(), *weights(), *(state(q, UNITS) for _ in range(4)), *[ABSENT] * 9
    using = options("BidirectionalSequenceLSTM", mergeOutputs=True, **timed)
    yield q("BIDIRECTIONAL_SEQUENCE_LSTM", sequence, *operands, using=using)
