"""Tiny language models with random weights, in the two forms that exporters write."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from samples import graph, port

WORDS, HEADS, SHARED, FEATURES, LAYERS = 96, 4, 2, 16, 2
WIDTH = HEADS * FEATURES
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
node = helper.make_node


def fused(layer: int) -> list[Any]:
    """As ONNX Runtime GenAI's builder writes attention."""
    past, present = ([f"{side}.{layer}.{kind}" for kind in ("key", "value")] for side in ("past_key_values", "present"))
    inputs = [f"q{layer}", f"key{layer}", f"value{layer}", *past, "last", "total", "cos", "sin"]
    settings = {"num_heads": HEADS, "kv_num_heads": SHARED, "do_rotary": 1, "domain": "com.microsoft"}
    return [node("GroupQueryAttention", inputs, [f"a{layer}", *present], **settings)]


def spelt_out(layer: int) -> list[Any]:
    """As Optimum does: the caches grow by Concat, and are repeated for the heads that share them."""
    nodes = []
    for name in (f"q{layer}", f"key{layer}", f"value{layer}"):
        nodes += [
            node("Reshape", [name, "split"], [f"{name}.split"]),
            node("Transpose", [f"{name}.split"], [f"{name}.heads"], perm=[0, 2, 1, 3]),
        ]
    for kind in ("key", "value"):
        name, present = f"{kind}{layer}", f"present.{layer}.{kind}"
        nodes += [
            node("Concat", [f"past_key_values.{layer}.{kind}", f"{name}.heads"], [present], axis=2),
            node("Unsqueeze", [present, "two"], [f"{name}.one"]),
            node("Expand", [f"{name}.one", "repeats"], [f"{name}.each"]),
            node("Reshape", [f"{name}.each", "all_heads"], [f"{name}.all"]),
        ]
    return [
        *nodes,
        node("Transpose", [f"key{layer}.all"], [f"t{layer}"], perm=[0, 1, 3, 2]),
        node("MatMul", [f"q{layer}.heads", f"t{layer}"], [f"s{layer}"]),
        node("Where", ["seen", f"s{layer}", "lowest"], [f"m{layer}"]),
        node("Softmax", [f"m{layer}"], [f"p{layer}"]),
        node("MatMul", [f"p{layer}", f"value{layer}.all"], [f"o{layer}"]),
        node("Transpose", [f"o{layer}"], [f"r{layer}"], perm=[0, 2, 1, 3]),
        node("Reshape", [f"r{layer}", "joined"], [f"a{layer}"]),
    ]


def decoder(is_fused: bool) -> bytes:
    random = np.random.default_rng(0)
    angles = np.outer(np.arange(400), 0.5 ** np.arange(FEATURES // 2)).astype(np.float32)
    lists = {"one": [1], "two": [2], "first": 0, "second": 1, "split": [0, 0, -1, FEATURES], "joined": [0, 0, WIDTH]}
    lists |= {"repeats": [1, 1, HEADS // SHARED, 1, 1], "all_heads": [0, HEADS, -1, FEATURES], "middle": [1, 3]}
    constants: dict[str, Any] = {name: np.array(value) for name, value in lists.items()}
    constants |= {"cos": np.cos(angles), "sin": np.sin(angles), "lowest": np.finfo(np.float32).min}

    def weights(name: str, *shape: int) -> str:
        constants[name] = random.normal(0, WIDTH**-0.5, shape).astype(np.float32)
        return name

    inputs = [
        port(name, ["batch", length], TensorProto.INT64)
        for name, length in [("input_ids", "new"), ("attention_mask", "total")]
    ]
    nodes = [node("Shape", ["attention_mask"], ["shape"]), node("Gather", ["shape", "second"], ["length"])]
    nodes.append(node("Gather", [weights("table", WORDS, WIDTH), "input_ids"], ["x0" if is_fused else "words"]))
    if is_fused:
        nodes += [
            node("ReduceSum", ["attention_mask", "one"], ["count"], keepdims=0),
            node("Sub", ["count", "one"], ["less"]),
            node("Cast", ["less"], ["last"], to=TensorProto.INT32),
            node("Cast", ["length"], ["total"], to=TensorProto.INT32),
        ]
    else:
        inputs.append(port("position_ids", ["batch", "new"], TensorProto.INT64))
        nodes += [
            node("Gather", [weights("places", 400, WIDTH), "position_ids"], ["place"]),
            node("Add", ["words", "place"], ["x0"]),
            node("Range", ["first", "length", "second"], ["keys"]),
            node("Unsqueeze", ["position_ids", "middle"], ["queries"]),
            node("LessOrEqual", ["keys", "queries"], ["seen"]),
        ]
    for layer in range(LAYERS):
        for name, heads in ("q", HEADS), ("key", SHARED), ("value", SHARED):
            nodes.append(
                node("MatMul", [f"x{layer}", weights(f"w.{name}{layer}", WIDTH, heads * FEATURES)], [f"{name}{layer}"])
            )
        nodes += (fused if is_fused else spelt_out)(layer)
        nodes += [
            node("MatMul", [f"a{layer}", weights(f"w.out{layer}", WIDTH, WIDTH)], [f"y{layer}"]),
            node("Add", [f"x{layer}", f"y{layer}"], [f"z{layer}"]),
            node("LpNormalization", [f"z{layer}"], [f"n{layer}"]),
            node("MatMul", [f"n{layer}", weights(f"w.mix{layer}", WIDTH, WIDTH)], [f"f{layer}"]),
            node("Mul", [f"f{layer}", "gain"], [f"x{layer + 1}"]),
        ]
    nodes += [node("Transpose", ["table"], ["head"]), node("MatMul", [f"x{LAYERS}", "head"], ["logits"])]
    inputs += [port(f"past_key_values.{name}", ["batch", SHARED, "past", FEATURES]) for name in CACHES]
    outputs = [port("logits", ["batch", "new", WORDS])]
    outputs += [port(f"present.{name}", ["batch", SHARED, None, FEATURES]) for name in CACHES]
    model = graph(nodes, inputs, outputs, gain=np.float32(8), **constants)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model.SerializeToString()


def counted(tokens: Any, seen: int, names: list[str]) -> dict[str, Any]:
    """Those of the inputs that follow from the new tokens and how many came before."""
    rows, new = tokens.shape
    made = {"input_ids": tokens, "attention_mask": np.ones((rows, seen + new), np.int64)}
    made["position_ids"] = np.tile(np.arange(seen, seen + new), (rows, 1))
    return {name: value for name, value in made.items() if name in names}


def expected(model: bytes, tokens: Any) -> Any:
    """ONNX Runtime's logits for all the tokens at once."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    empty = {f"past_key_values.{name}": np.zeros((len(tokens), SHARED, 0, FEATURES), np.float32) for name in CACHES}
    return session.run(["logits"], counted(tokens, 0, [each.name for each in session.get_inputs()]) | empty)[0]


def write_folder(folder: Path, model: bytes, **settings: Any) -> Path:
    """Token `n` is the character 32 + n. Each of `settings` is a JSON file."""
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "decoder": {"type": "Fuse"},
        "model": {"type": "BPE", "vocab": {chr(32 + n): n for n in range(WORDS)}, "merges": []},
    }
    (folder / "model.onnx").write_bytes(model)
    for name, content in (settings | {"tokenizer": tokenizer}).items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
