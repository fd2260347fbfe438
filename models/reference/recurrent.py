"""Cases for the recurrent layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .case import Case
from .onnx_builder import Onnx
from .tflite_builder import ABSENT, Operand, Tflite, Value, options

BATCH, STEPS, FEATURES, UNITS = 3, 4, 5, 6
RELU, TANH = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.TANH


def cases() -> Iterator[Case]:
    for family in (onnx_layers, tflite_rnn, tflite_lstm):
        yield from family()


def onnx_layer(g: Onnx, name: str, x: str, *rest: Any, bias: bool = True, **attributes: Any) -> list[str]:
    width = UNITS * {"RNN": 1, "GRU": 3, "LSTM": 4}[name]
    sides = 1 + (attributes.get("direction") == "bidirectional")
    weights = g.weights(sides, width, FEATURES), g.weights(sides, width, UNITS)
    biases = g.weights(sides, 2 * width) if bias else ""
    return g.many(name, 2 + (name == "LSTM"), x, *weights, biases, *rest, hidden_size=UNITS, **attributes)


def onnx_layers() -> Iterator[Case]:
    for name in ("RNN", "GRU", "LSTM"):
        g = Onnx()
        x, state = g.input("steps", "batch", FEATURES), g.input(2, "batch", UNITS)
        lengths = g.input("batch", dtype=np.int32)
        more = [g("Neg", state), g.weights(2, 3 * UNITS)] if name == "LSTM" else []
        sizes = [(STEPS, BATCH), (2, 7)]
        yield g.case(
            name.lower(),
            *onnx_layer(g, name, x, bias=False),
            *onnx_layer(g, name, x, direction="reverse", clip=0.6),
            *onnx_layer(g, name, x, lengths, state, *more, direction="bidirectional"),
            runs=[[(steps, batch, FEATURES), (2, batch, UNITS), (batch,)] for steps, batch in sizes],
        )

    g = Onnx()
    x, single = g.input(STEPS, BATCH, FEATURES), g.input(1, BATCH, FEATURES)
    yield g.case(
        "recurrent_options",
        *onnx_layer(g, "GRU", x, linear_before_reset=1),
        *onnx_layer(
            g, "GRU", single, activations=["HardSigmoid", "Softsign"], activation_alpha=[0.3], activation_beta=[0.4]
        ),
        *onnx_layer(g, "LSTM", single, "", g.input(1, BATCH, UNITS), g.input(1, BATCH, UNITS)),
        *onnx_layer(g, "LSTM", x, input_forget=1),
        *onnx_layer(
            g,
            "LSTM",
            x,
            activations=["Sigmoid", "ScaledTanh", "LeakyRelu"],
            activation_alpha=[0.7, 0.2],
            activation_beta=[1.5],
        ),
        *onnx_layer(g, "RNN", x, direction="bidirectional", activations=["Relu", "Tanh"]),
    )


def state(t: Tflite, size: int) -> Value:
    return t.tensor([BATCH, size], np.float32, isVariable=True)


def tflite_rnn() -> Iterator[Case]:
    t = Tflite()

    def layer(features: int = FEATURES) -> list[Operand]:
        return [t.weights(UNITS, features), t.weights(UNITS, UNITS), t.weights(UNITS), state(t, UNITS)]

    step, by_time, by_item = t.input(BATCH, FEATURES), t.input(STEPS, BATCH, FEATURES), t.input(BATCH, STEPS, FEATURES)
    other = t("NEG", by_item)
    results = [t("RNN", step, *layer(), using=options("RNN", fusedActivationFunction=RELU))]
    for x, major in ((by_time, True), (by_item, False)):
        using = options("SequenceRNN", timeMajor=major, fusedActivationFunction=TANH)
        results.append(t("UNIDIRECTIONAL_SEQUENCE_RNN", x, *layer(), using=using))
    extras: list[list[Operand]] = [
        [ABSENT] * 3,
        [other, ABSENT, ABSENT],
        [other, t.weights(UNITS, FEATURES), t.weights(UNITS, FEATURES)],
    ]
    for extra, merge in zip(extras, (True, False, False), strict=True):
        using = options("BidirectionalSequenceRNN", fusedActivationFunction=TANH, mergeOutputs=merge)
        results += t.many("BIDIRECTIONAL_SEQUENCE_RNN", 2 - merge, by_item, *layer(), *layer(), *extra, using=using)
    using = options("BidirectionalSequenceRNN", timeMajor=True, fusedActivationFunction=TANH)
    operands = by_time, *layer(), *layer(), t("NEG", by_time), ABSENT, ABSENT
    results += t.many("BIDIRECTIONAL_SEQUENCE_RNN", 2, *operands, using=using)
    filters = t.weights(2 * UNITS, FEATURES), t.weights(2 * UNITS, 3), t.weights(UNITS), state(t, 6 * UNITS)
    results.append(t("SVDF", step, *filters, using=options("SVDF", rank=2, fusedActivationFunction=RELU)))
    yield t.case("rnn", *results, runs=[(), (), ()])


def lstm_weights(t: Tflite, coupled: bool = False, peepholes: bool = False, projected: int = 0) -> list[Operand]:
    def group(count: int, *shape: int) -> list[Operand]:
        return [ABSENT if coupled and n == 0 else t.weights(*shape) for n in range(count)]

    projection: list[Operand] = [t.weights(projected, UNITS), t.weights(projected)] if projected else [ABSENT] * 2
    looks = group(3, UNITS) if peepholes else [ABSENT] * 3
    return [*group(4, UNITS, FEATURES), *group(4, UNITS, projected or UNITS), *looks, *group(4, UNITS), *projection]


def tflite_lstm() -> Iterator[Case]:
    t = Tflite()

    def states(outputs: int = UNITS) -> list[Value]:
        return [state(t, outputs), state(t, UNITS)]

    step, by_time, by_item = t.input(BATCH, FEATURES), t.input(STEPS, BATCH, FEATURES), t.input(BATCH, STEPS, FEATURES)
    scales = [t.weights(UNITS) for _ in range(4)]
    diagonal = lstm_weights(t)
    diagonal[4:8] = (t.weights(UNITS) for _ in range(4))
    plain = {"fusedActivationFunction": TANH}
    clipped = {"cellClip": 0.4, "projClip": 0.8, **plain}
    sequence, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    yield t.case(
        "lstm",
        t("LSTM", step, *lstm_weights(t), *states(), using=options("LSTM", **plain)),
        t("LSTM", step, *lstm_weights(t, peepholes=True), *states(), *scales, using=options("LSTM", **plain)),
        t(sequence, by_item, *lstm_weights(t, coupled=True, peepholes=True), *states(), using=options(table, **plain)),
        t(
            sequence,
            by_time,
            *lstm_weights(t, projected=4),
            *states(4),
            using=options(table, timeMajor=True, **clipped),
        ),
        t(sequence, by_item, *diagonal, *states(), using=options(table, diagonalRecurrentTensors=True, **plain)),
        runs=[(), ()],
    )

    t = Tflite()
    x, results = t.input(STEPS, BATCH, FEATURES), []
    other = t("NEG", x)
    extras: list[list[Operand]] = [
        [ABSENT] * 9,
        [other, *[ABSENT] * 8],
        [other, *(t.weights(UNITS, FEATURES) for _ in range(8))],
    ]
    for extra, merge in zip(extras, (True, False, False), strict=True):
        operands = *lstm_weights(t), *lstm_weights(t, peepholes=True), *states(), *states(), *extra
        using = options("BidirectionalSequenceLSTM", mergeOutputs=merge, **plain)
        results += t.many("BIDIRECTIONAL_SEQUENCE_LSTM", 2 - merge, x, *operands, using=using)
    by_item = t.input(BATCH, STEPS, FEATURES)
    operands = *lstm_weights(t), *lstm_weights(t), *states(), *states(), t("NEG", by_item), *[ABSENT] * 8
    using = options("BidirectionalSequenceLSTM", timeMajor=False, **plain)
    results += t.many("BIDIRECTIONAL_SEQUENCE_LSTM", 2, by_item, *operands, using=using)
    yield t.case("lstm_bidirectional", *results, runs=[(), ()])

    t = Tflite()
    weights = t.weights(4 * UNITS, FEATURES + UNITS), t.weights(4 * UNITS)
    using = options("LSTM", kernelType=schema.LSTMKernelType.BASIC, **plain)
    basic = t.many("LSTM", 4, t.input(BATCH, FEATURES), state(t, UNITS), *weights, state(t, UNITS), using=using)
    yield t.case("lstm_basic", *basic, runs=[(), ()])
