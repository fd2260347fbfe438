"""Cases for attributes that are easily overlooked: those without effect, and those of the opsets before 7."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import TensorProto

from .case import Case
from .onnx_breadth import MICROSOFT
from .onnx_builder import Onnx


def cases() -> Iterator[Case]:
    yield without_effect()
    yield from fused_activations()
    yield from early_opsets()


def without_effect() -> Case:
    g = Onnx()
    x = g.input(1, 2, 4, 4)
    return g.case(
        "without_effect",
        g("Relu", x, __note=1),
        g("LayerNormalization", x, g.weights(4), anything=1),
        g("Dropout", x, 0.5, seed=3),
        g("Cast", x, to=TensorProto.DOUBLE, saturate=1),
        g("MaxPool", x, kernel_shape=[2, 2], storage_order=1),
        g("BatchNormalization", x, *[np.abs(g.weights(2))] * 4, momentum=0.5),
        g("Resize", x, [0.0] * 8, [1.0, 1, 2, 2], extrapolation_value=3.0),
        g("ReduceSum", x, [1], noop_with_empty_axes=1),
    )


def fused_activations() -> Iterator[Case]:
    g = Onnx()
    gemm = partial(g, "FusedGemm", g.input(5, 8), g.weights(8, 8), activation_alpha=1.5, **MICROSOFT)
    yield g.case(
        "fused_gemm",
        gemm(activation="Selu", activation_gamma=0.7),
        *(gemm(activation=name, activation_beta=0.7) for name in ("ScaledTanh", "ParametricSoftplus", "Celu", "Relu")),
    )

    g = Onnx(13)
    sample = partial(g, "GridSample", g.input(1, 2, 5, 6), g("Mul", g.input(1, 4, 3, 2), 1.3), **MICROSOFT)
    yield g.case("microsoft_grid_sample", sample(), sample(mode="bicubic", padding_mode="border", align_corners=1))


def with_twin(name: str, opset: int, build: Callable[[Onnx, Onnx], list[tuple[str, str]]]) -> Case:
    """ONNX Runtime has few kernels this old, so it runs the same model in a later opset."""
    old, new = Onnx(opset), Onnx()
    outputs, twins = zip(*build(old, new), strict=True)
    return replace(old.case(name, *outputs), stand_in=new.case(name, *twins).model)


def early_opsets() -> Iterator[Case]:
    def sixth(old: Onnx, new: Onnx) -> list[tuple[str, str]]:
        x, _ = old.input(2, 3, 3, 3), new.input(2, 3, 3, 3)
        row, block, statistics = old.weights(3), old.weights(2, 3), [np.abs(old.weights(3))] * 4
        column, matrix = row[:, None, None], old.weights(4, 3)
        return [
            *((old(name, x, row, broadcast=1, axis=1), new(name, x, column)) for name in ("Add", "Div", "Less")),
            (old("Sub", x, block, broadcast=1, axis=0), new("Sub", x, block[..., None, None])),
            (old("Mul", x, row, broadcast=1), new("Mul", x, row)),
            (old("PRelu", x, row), new("PRelu", x, column)),
            (old("Gemm", matrix, block, row[:2], broadcast=1, transB=1), new("Gemm", matrix, block, row[:2], transB=1)),
            (old("BatchNormalization", x, *statistics, is_test=1), new("BatchNormalization", x, *statistics)),
            (old("Dropout", x, is_test=1, ratio=0.5), new("Identity", x)),
            (old("Upsample", x, height_scale=2.0, width_scale=3.0), new("Resize", x, "", [1.0, 1, 2, 3])),
        ]

    def first(old: Onnx, new: Onnx) -> list[tuple[str, str]]:
        x, _ = old.input(2, 3, 4, 5), new.input(2, 3, 4, 5)
        pads = [0, 0, 1, 2, 0, 0, 3, 0]
        # The rounding of a cast shows once it is widened again. `Concat` keeps ONNX Runtime from dropping the pair.
        halves = [old("Cast", x, to="FLOAT16")] * 2, [new("Cast", x, to=TensorProto.FLOAT16)] * 2
        joined = old("Concat", *halves[0]), new("Concat", *halves[1], axis=1)
        return [
            (old("Selu", x, consumed_inputs=[0]), new("Selu", x, alpha=1.6732, gamma=1.0507)),
            (old("Cast", x, to="DOUBLE"), new("Cast", x, to=TensorProto.DOUBLE)),
            (old("Cast", joined[0], to="FLOAT"), new("Cast", joined[1], to=TensorProto.FLOAT)),
            (old("Reshape", x, shape=[0, -1, 2]), new("Reshape", x, [0, -1, 2])),
            (old("Concat", x, x), new("Concat", x, x, axis=1)),
            (old("Pad", x, paddings=pads, value=2.0), new("Pad", x, pads, 2.0)),
            (old("Tile", x, 3.0, 2.0), new("Tile", x, [1, 1, 3, 1])),
            (old("LpPool", x, kernel_shape=[2, 2], p=3.0), new("LpPool", x, kernel_shape=[2, 2], p=3)),
            (old("GlobalLpPool", x, p=1.0), new("GlobalLpPool", x, p=1)),
        ]

    yield with_twin("opset_6", 6, sixth)
    yield with_twin("opset_1", 1, first)

    g = Onnx(7)
    statistics = [np.abs(g.weights(3, 4, 5)) for _ in range(4)]
    yield g.case("batch_norm_by_element", g("BatchNormalization", g.input(2, 3, 4, 5), *statistics, spatial=0))
