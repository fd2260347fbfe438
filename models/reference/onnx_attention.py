"""Cases for the masks, padding and positions of the attention operators, and for the layers that go with them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from .case import Array, Case
from .onnx_breadth import i32, microsoft
from .onnx_builder import Onnx, Operand

LOWEST = float(np.finfo(np.float32).min)


def cases() -> Iterator[Case]:
    for family in (causal_masks, key_masks, group_query, recurrences, experts):
        yield from family()


def causal_masks() -> Iterator[Case]:
    g = Onnx()
    many = partial(microsoft(g, num_heads=2, unidirectional=1), "MultiHeadAttention")
    q, k, v = g.input(2, "queries", 8), g.input(2, "keys", 8), g.input(2, "keys", 8)
    past = [g.input(2, 2, 2, 4), g.input(2, 2, 2, 4)]
    runs = [[[2, s, 8], *[[2, t, 8]] * 2, *[[2, 2, 2, 4]] * 2] for s, t in [(3, 5), (1, 5), (5, 3), (4, 4)]]
    yield g.case("causal_cross_attention", *many(1, q, k, v), *many(3, q, k, v, "", "", "", *past), runs=runs)

    g = Onnx(23)
    x, heads = g.input(2, 4, 8), g.input(2, 2, 4, 4)
    many = partial(microsoft(g, num_heads=2, unidirectional=1), "MultiHeadAttention", 1, x, x, x, "")
    kept = i32([[0, 0, 1, 1], [0, 1, 1, 0]])
    bias = np.where(kept[:, None, None] > 0, g.weights(2, 1, 4, 4), LOWEST).astype(np.float32)
    yield g.case(
        "padded_rows",
        *many(kept, mask_filter_value=LOWEST),
        *many("", bias),
        g("Attention", heads, heads, heads, bias, is_causal=1),
        g("Attention", heads, heads, heads, np.broadcast_to(kept[:, None, None] > 0, bias.shape), is_causal=1),
    )


def key_masks() -> Iterator[Case]:
    g = Onnx()
    x, many = g.input(2, 3, 8), microsoft(g, num_heads=2, mask_filter_value=-2.0)
    attention = partial(many, "Attention", 1, x, g.weights(8, 24), g.weights(24))
    offsets, listed = i32([2, 1, 0, 3, 6, 0, 3, 6]), g.input("length", dtype=np.int32)
    yield g.case(
        "key_masks",
        *(attention(mask)[0] for mask in (offsets, listed, i32([[0], [1]]), i32([[0]]))),
        *attention(g.input(2, 3, 3, dtype=np.int32), unidirectional=1),
        *attention("", "", "", i32([2]), rotary_embedding_dim=32),
        *many("MultiHeadAttention", 1, x, x, x, "", offsets),
        runs=[[[2, 3, 8], [length], [2, 3, 3]] for length in (2, 4, 8)],
    )

    def megatron(mask: Array) -> Case:
        g = Onnx()
        operands = (g.input(2, 3, 8), g.weights(8, 24), g.weights(24), mask, g.input(2, 2, 2, 1, 4))
        return g.case("megatron_mask", *microsoft(g, num_heads=2)("Attention", 2, *operands))

    # Only ONNX Runtime's GPU kernel takes the whole mask.
    whole = i32(np.random.default_rng(0).integers(0, 2, (2, 1, 6, 6)) | np.eye(6, dtype=int))
    yield replace(megatron(whole), stand_in=megatron(whole[:, 0, 1:4, :4]).model)


def group_query() -> Iterator[Case]:
    g = Onnx()
    many = partial(microsoft(g, num_heads=4, kv_num_heads=2), "GroupQueryAttention", 3)
    angles, places = [g.weights(12, 8), g.weights(12, 8)], np.array([[5, 9, 2, 0], [7, 1, 3, 3]])
    prompt = partial(many, g.input(2, 4, 128), "", "", "", "", i32([3, 1]), i32(4))
    past, none = [g.input(2, 2, 6, 16), g.input(2, 2, 6, 16)], np.zeros((2, 0, 32), np.float32)
    step = partial(many, g.input(2, 1, 128), "", "", *past, i32([2, 4]), i32(5))
    chunk = [g.input(2, 3, 128), "", "", *past, i32([4, 2]), i32(6), *angles, *[""] * 7, i32([3, 2])]
    yield g.case(
        "group_query_padding",
        *prompt(*angles, do_rotary=1),
        *prompt(*angles, places, do_rotary=1),
        *(prompt(**own)[0] for own in ({"causal": 0}, {"local_window_size": 2}, {"smooth_softmax": 1})),
        prompt(*angles, places, g.input(2, 1, 4, 4), g.weights(4), softcap=0.5, qk_norm_epsilon=0.1)[0],
        step(*angles, places[:, :1], g.input(1, 4, 1, 5), do_rotary=1, rotary_interleaved=1)[0],
        many(g.input(2, 1, 64), none, none, *past, i32([5, 5]), i32(6), *angles, do_rotary=1)[0],
        # What the rows of padding give is not specified here.
        g("Slice", many(*chunk, do_rotary=1)[0], [0], [2], [1]),
    )

    g = Onnx()
    x, past = g.input(1, "new", 128), [g.input(1, 2, "old", 16), g.input(1, 2, "old", 16)]
    new, old = (g("Gather", g("Shape", each), axis) for each, axis in ((x, 1), (past[0], 2)))
    total = g("Cast", g("Add", new, old), to=TensorProto.INT32)
    operands = [x, "", "", *past, g("Sub", total, i32([1])), total, *angles, g.input(1, "new", dtype=np.int64)]
    yield g.case(
        "group_query_decoder",
        *microsoft(g, num_heads=4, kv_num_heads=2)("GroupQueryAttention", 3, *operands, do_rotary=1),
        runs=[[[1, new, 128], *[[1, 2, old, 16]] * 2, [1, new]] for new, old in [(4, 0), (1, 4), (3, 5)]],
    )


def recurrences() -> Iterator[Case]:
    g = Onnx()
    many, x, filters = microsoft(g), g.input(2, "steps", 8), [g.weights(8, 1, 3), g.weights(8)]
    linear = partial(many, "LinearAttention", 2, q_num_heads=2, kv_num_heads=2)
    gate = g("Slice", x, [0], [2], [2])
    yield g.case(
        "microsoft_recurrences",
        *linear(x, x, g("Neg", x), g.weights(2, 2, 4, 4), gate, g("Sigmoid", gate), chunk_size=16),
        *linear(x, x, x, update_rule="linear", scale=0.3),
        *many("CausalConvWithState", 2, g("Transpose", x, perm=[0, 2, 1]), *filters, activation="silu", ndim=1),
        *many(
            "CausalConvWithState",
            2,
            g("Reshape", x, [2, -1, 2, 4]),
            *filters,
            g.weights(2, 4, 2, 4),
            channels_last=1,
            dilation=2,
        ),
        runs=[[[2, 1, 8]], [[2, 5, 8]]],
    )


def experts() -> Iterator[Case]:
    g = Onnx()
    x, logits = g.input(2, "tokens", 32), g.input("rows", 4)
    runs = [[[2, 1, 32], [2, 4]], [[2, 3, 32], [6, 4]]]
    gated: dict[str, Any] = {"activation_type": "swiglu", "swiglu_fusion": 1}

    def floats(router: str, inner: int, **attributes: Any) -> str:
        layers = [g.weights(4, inner, 32), g.weights(4, inner), g.weights(4, 32, 6), g.weights(4, 32)]
        return microsoft(g)("MoE", 1, x, router, *layers, **attributes)[0]

    yield g.case(
        "experts",
        *(floats(logits, 6, activation_type=name, k=2) for name in ("relu", "gelu", "silu", "identity")),
        floats(g("Round", logits), 6, k=2, normalize_routing_weights=1),
        floats(logits, 12, **gated, activation_alpha=1.7, activation_beta=1.0, swiglu_limit=1.5),
        *microsoft(g)("MoE", 1, x, logits, g.weights(4, 32, 6), "", g.weights(4, 6, 32)),
        runs=runs,
    )

    g = Onnx()
    x, logits = g.input(2, "tokens", 32), g.input("rows", 4)

    def packed(
        bits: int, block: int, zeros: bool, router: Operand = logits, shares: Operand = "", **attributes: Any
    ) -> str:
        def codes(*shape: int) -> Array:
            return g.random.integers(0, 256, (*shape[:-1], -(-shape[-1] * bits // 8)), np.uint8)

        layers: list[Operand] = []
        points: list[Operand] = []
        for outputs in (64 if "swiglu_fusion" in attributes else 32, 32):
            grid = (4, outputs, 32 // block) if block else (4, outputs)
            layers += [codes(4, outputs, 32), np.abs(g.weights(*grid)) / 2**bits, g.weights(4, outputs)]
            points.append(codes(*grid) if zeros else "")
        attributes |= {"block_size": block} if block else {}
        operands = [x, router, *layers, "", "", "", *points, "", shares]
        return microsoft(g)("QMoE", 1, *operands, k=2, expert_weight_bits=bits, **attributes)[0]

    yield g.case(
        "quantised_experts",
        packed(4, 0, False, g("Round", logits)),
        packed(4, 16, True, **gated),
        packed(8, 0, True, activation_type="silu"),
        packed(2, 16, True, **gated, normalize_routing_weights=1),
        *(packed(4, 0, True, logits, g("Cos", logits), normalize_routing_weights=own) for own in (0, 1)),
        runs=runs,
    )
