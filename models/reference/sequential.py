"""Cases for the operators that are sequential, or whose shapes depend on data."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from onnx import TensorProto

from .case import Array, Case
from .onnx_builder import Onnx
from .tflite_builder import Tflite, options


def cases() -> Iterator[Case]:
    for family in (scatters, totals, sorting, compaction, suppression, detection, determinants, spectra):
        yield from family()


def scatters() -> Iterator[Case]:
    reductions = ("none", "add", "mul", "max", "min")
    g = Onnx()
    x, updates = g.input(3, 4, 5), g.input(2, 4, 3)
    positions = g("Sub", g.input(2, 4, 3, dtype=np.int64), 1)
    variants = product((0, -1), reductions)
    yield g.case(
        "scatter_elements",
        *(g("ScatterElements", x, positions, updates, axis=axis, reduction=how) for axis, how in variants),
    )

    g = Onnx()
    x, updates = g.input("n", 4, 5), g.input("k", 5)
    positions = g("Sub", g.input("k", 2, dtype=np.int64), 1)
    yield g.case(
        "scatter_nd",
        *(g("ScatterND", x, positions, updates, reduction=how) for how in reductions),
        runs=[[(3, 4, 5), (7, 5), (7, 2)], [(6, 4, 5), (1, 5), (1, 2)], [(2, 4, 5), (0, 5), (0, 2)]],
    )

    g = Onnx(opset=10)
    yield g.case("scatter_old", g("Scatter", g.input(3, 4), g.input(3, 2, dtype=np.int32), g.input(3, 2), axis=1))

    g = Onnx()
    places = g.random.permutation(2 * 4 * 6)[:12].reshape(1, 2, 2, 3)
    yield g.case("max_unpool", g("MaxUnpool", g.input(1, 2, 2, 3), places, kernel_shape=[2, 2], strides=[2, 2]))

    g = Onnx()
    pool = [2, 0, 7, *(2, 1), *(0, 0), *(1, 2), *(0, 2), *(1, 1, 0), *(0, 2, 1)]
    grams: dict[str, Any] = {"pool_int64s": pool, "ngram_counts": [0, 3, 11], "ngram_indexes": [9, *range(8)]}
    lengths: dict[str, Any] = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    counted = g("TfIdfVectorizer", g.input(2, "n", dtype=np.int64), mode="TF", **grams, **lengths)
    yield g.case("ngrams", counted, runs=[[(2, 40)], [(2, 2)]])

    t = Tflite()
    data, numbers = t.input(6, 4), t.input(6, dtype=np.int32)
    some = t("SUB", numbers, 1, dtype=np.int32)
    rising = t("CUMSUM", numbers, 0, using=options("Cumsum"), dtype=np.int32)
    steps = t(
        "CUMSUM", t("MINIMUM", numbers, [0, 1, 1, 1, 1, 1], dtype=np.int32), 0, using=options("Cumsum"), dtype=np.int32
    )
    sparse = options("SparseToDense")
    yield t.case(
        "scatters",
        t("SCATTER_ND", t.input(6, 2, dtype=np.int32), data, [3, 5, 4]),
        t("SPARSE_TO_DENSE", rising, [14], t.input(6), 0.5, using=sparse),
        t("SPARSE_TO_DENSE", [[0, 1], [2, 3]], [3, 4], t.input(), t.input(), using=sparse),
        t("SEGMENT_SUM", data, steps),
        *(t(f"UNSORTED_SEGMENT_{name}", data, some, 3) for name in ("SUM", "PROD", "MAX", "MIN")),
    )


def totals() -> Iterator[Case]:
    g = Onnx()
    x, counts = g.input(3, 19, "n"), g.input(20, dtype=np.int32)
    variants = product((0, 1, -1), (0, 1), (0, 1))
    yield g.case(
        "cumsum",
        *(g("CumSum", x, axis, exclusive=exclusive, reverse=reverse) for axis, exclusive, reverse in variants),
        g("CumSum", counts, 0),
        runs=[[(3, 19, 5), (20,)], [(3, 19, 1), (20,)]],
    )

    t = Tflite()
    y = t.input(3, 17)
    flags = product((False, True), repeat=2)
    yield t.case("cumsum", *(t("CUMSUM", y, -1, using=options("Cumsum", exclusive=a, reverse=b)) for a, b in flags))


def sorting() -> Iterator[Case]:
    """Rounding makes ties. The sizes reach ranking by pairs, bisection and the merge sort, narrowed or not."""
    g = Onnx()
    x = g("Round", g("Mul", g.input(2, 45, 3), 9.0))
    variants = [(1, 1, 1), (1, 5, 0), (1, 45, 1), (1, 30, 0), (-1, 2, 1), (0, 0, 1)]
    yield g.case(
        "top_k", *(y for axis, k, largest in variants for y in g.many("TopK", 2, x, [k], axis=axis, largest=largest))
    )

    g = Onnx()
    x = g("Round", g("Mul", g.input(2, 2001), 300.0))
    wide = g("Cast", x, to=TensorProto.INT64), g("Cast", x, to=TensorProto.DOUBLE)
    yield g.case("top_k_long", *g.many("TopK", 2, x, [30]), *(y for z in wide for y in g.many("TopK", 2, z, [7])))

    g = Onnx()
    x = g("Round", g("Mul", g.input(2, 1203), 40.0))
    counts = [(70, 1), (100, 0), (1100, 1)]
    many = [y for k, largest in counts for y in g.many("TopK", 2, x, [k], largest=largest)]
    yield g.case("top_k_many", *many, *g.many("TopK", 2, g("Cast", x, to=TensorProto.INT64), [70]))

    g = Onnx()
    x = g("Round", g("Mul", g.input("rows", "n"), 20.0))
    k = g("Add", g.input(1, dtype=np.int64), 1)
    yield g.case(
        "top_k_open",
        *g.many("TopK", 2, x, [3]),
        *g.many("TopK", 2, x, k, largest=0),
        *g.many("TopK", 2, x, g("Shape", x, start=1)),
        runs=[[(2, 3), (1,)], [(1, 150), (1,)], [(3, 33), (1,)], [(2, 700), (1,)]],
    )

    t = Tflite()
    y = t("ROUND", t("MUL", t.input(2, 50), 9.0))
    results = []
    for count, code in ((1, schema.TensorType.INT32), (4, schema.TensorType.INT16), (50, schema.TensorType.INT32)):
        results += t.many("TOPK_V2", 2, y, count)
        t.graph.tensors[results[-1]].type = code
    yield t.case("top_k", *results)


def compaction() -> Iterator[Case]:
    g = Onnx()
    x = g.input("n", 4, 3)
    keep = g("Greater", g.input("m"), 0.0)
    yield g.case(
        "nonzero_and_compress",
        g("NonZero", g("Relu", x)),
        g("NonZero", g("Greater", x, 2.0)),
        g("NonZero", np.array([[0, 2], [3, 0]])),
        g("Compress", x, keep, axis=1),
        g("Compress", x, keep),
        runs=[[(2, 4, 3), (4,)], [(5, 4, 3), (3,)]],
    )

    g = Onnx()
    x, rows = g("Round", g("Mul", g.input("n"), 4.0)), g.input(2, 13, dtype=np.int64)
    yield g.case(
        "unique",
        *(y for ordered in (0, 1) for y in g.many("Unique", 4, g("Add", x, 0.5), sorted=ordered)),
        *(y for ordered in (0, 1) for y in g.many("Unique", 4, rows, axis=1, sorted=ordered)),
        runs=[[(21,), (2, 13)], [(1,), (2, 13)]],
    )

    t = Tflite()
    results = [t("WHERE", t("RELU", t.input(3, 5)), dtype=np.int64)]
    for dtype, code in ((np.int32, schema.TensorType.INT32), (np.int64, schema.TensorType.INT64)):
        results += t.many("UNIQUE", 2, t.input(11, dtype=dtype), using=options("Unique", idxOutType=code), dtype=dtype)
    yield t.case("where_and_unique", *results)


def suppression() -> Iterator[Case]:
    g = Onnx()
    boxes, scores = g.input(2, "n", 4), g.input(2, 3, "n")
    limit = g("Mul", g("Add", g.input(1, dtype=np.int64), 1), 2)
    yield g.case(
        "suppression",
        g("NonMaxSuppression", boxes, scores, [2**63 - 1], [0.2], [0.1]),
        g("NonMaxSuppression", g("Abs", boxes), g("Round", scores), limit, [0.3], center_point_box=1),
        g("NonMaxSuppression", boxes, scores, [5], [0.5], [2.0]),
        g("NonMaxSuppression", boxes, scores),
        runs=[[(2, 30, 4), (2, 3, 30), (1,)], [(2, 1, 4), (2, 3, 1), (1,)]],
    )

    # Most boxes overlap, so it takes several rounds to keep enough, or to run out.
    g = Onnx()
    boxes, scores = g.input(1, "n", 4), g.input(1, 2, "n")
    yield g.case(
        "suppression_in_rounds",
        g("NonMaxSuppression", boxes, scores, [30], [0.1]),
        g("NonMaxSuppression", boxes, g("Round", g("Mul", scores, 30.0)), [40], [0.0], [-20.0]),
        runs=[[(1, 500, 4), (1, 2, 500)], [(1, 0, 4), (1, 2, 0)], [(1, 70, 4), (1, 2, 70)]],
    )

    t = Tflite()
    a, b = t.input(30, 4), t.input(30)
    results = [*t.many("NON_MAX_SUPPRESSION_V4", 2, a, b, 20, 0.2, 0.1, dtype=np.int32)]
    for softness in (0.0, 0.1):
        results += t.many("NON_MAX_SUPPRESSION_V5", 3, a, b, 12, 0.5, 0.3, softness, dtype=np.int32)
        t.graph.tensors[results[-2]].type = schema.TensorType.FLOAT32
    yield t.case("suppression", *results)


def detection() -> Iterator[Case]:
    """LiteRT leaves unused slots of the fast form unwritten, so that form is given enough boxes to fill all."""
    variants: dict[str, dict[str, Any]] = {
        "fast": {"max_classes_per_detection": 1},
        "two_classes": {"max_classes_per_detection": 2},
        "regular": {"use_regular_nms": True, "detections_per_class": 2},
        "few": {"use_regular_nms": True, "nms_score_threshold": 0.96},
    }
    for name, settings in variants.items():
        t = Tflite()
        scales = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
        common = {"max_detections": 7, "max_classes_per_detection": 1, "num_classes": 4, **scales}
        using = bytes(flexbuffers.Dumps({**common, "nms_score_threshold": 0.1, "nms_iou_threshold": 0.3, **settings}))
        anchors: Array = np.abs(t.weights(40, 4)) + np.float32(0.1)
        operands = t.input(1, 40, 6), t.input(1, 40, 5), anchors
        yield t.case(f"detection_{name}", *t.many("TFLite_Detection_PostProcess", 4, *operands, using=using))


def determinants() -> Iterator[Case]:
    g = Onnx()
    singular = g("Mul", g.input(3, 3), [0.0, 1.0, 1.0])
    yield g.case(
        "determinant",
        g("Det", g.input(2, 3, "n", "n")),
        g("Add", g("Det", singular), 1.0),
        runs=[[(3, 3), (2, 3, 5, 5)], [(3, 3), (2, 3, 1, 1)]],
    )


def spectra() -> Iterator[Case]:
    g = Onnx()
    real, both, long = g.input(2, 12, 3, 1), g.input(2, 8, 2), g.input(2, 256, 2)
    yield g.case(
        "dft",
        *(g("DFT", real, "", 1, onesided=onesided) for onesided in (0, 1)),
        *(g("DFT", both, length, inverse=inverse) for length, inverse in product((4, 16), (0, 1))),
        *(g("DFT", long, inverse=inverse) for inverse in (0, 1)),
    )

    g = Onnx(opset=17)
    x = g.input(2, "n", 1)
    yield g.case("dft_open", g("DFT", x, onesided=1), runs=[[(2, n, 1)] for n in (16, 6, 1, 2, 37)])

    g = Onnx()
    x = g.input("rows", "n", 2)
    yield g.case("dft_open_inverse", g("DFT", x, inverse=1), runs=[[(3, 128, 2)], [(1, 21, 2)]])

    g = Onnx()
    yield g.case("dft_prime", g("DFT", g("Cast", g.input(1, 521, 2), to=TensorProto.DOUBLE)))

    g = Onnx()
    x = g.input(2, "n", 1)
    yield g.case(
        "stft",
        g("STFT", x, 100, g("HannWindow", 512)),
        g("STFT", x, 70, "", 16, onesided=0),
        runs=[[(2, 800, 1)], [(2, 512, 1)]],
    )

    g = Onnx()
    x, size = g.input(1), g("Add", g.input(dtype=np.int64), 9)
    names = ("HannWindow", "HammingWindow", "BlackmanWindow")
    yield g.case(
        "windows",
        *(g("Mul", x, g(name, size, periodic=periodic)) for name, periodic in product(names, (0, 1))),
        g("MelWeightMatrix", 20, 256, 16000, 20.0, 7600.0),
    )

    t = Tflite()
    signal = t.input(2, 5, 12)
    transforms = [t("RFFT2D", signal, lengths, dtype=np.complex64) for lengths in ([4, 8], [8, 16], [1, 256])]
    yield t.case("rfft", *(t(name, y) for y in transforms for name in ("REAL", "IMAG", "COMPLEX_ABS")))
