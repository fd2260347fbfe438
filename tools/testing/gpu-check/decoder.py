"""Language models with seeded 4-bit weights, in the form that ONNX Runtime GenAI's builder writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from library import Array

BLOCK, FEATURES, CONTEXT = 32, 64, 4096


@dataclass(frozen=True)
class Decoder:
    layers: int
    heads: int
    shared_heads: int
    hidden: int
    words: int

    def caches(self, side: str) -> list[str]:
        return [f"{side}.{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]

    def write(self, path: Path) -> None:
        random, width = np.random.default_rng(0), self.heads * FEATURES
        nodes: list[Any] = []
        constants: list[Any] = []

        def constant(value: Any) -> str:
            constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
            return str(constants[-1].name)

        def node(operator: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any) -> str:
            nodes.append(helper.make_node(operator, inputs, outputs or [f"t{len(nodes)}"], **attributes))
            return str(nodes[-1].output[0])

        def weights(rows: int, depth: int, *shape: int) -> list[str]:
            codes = np.frombuffer(random.bytes(rows * depth // 2), np.uint8).reshape(rows, *shape)
            signs = random.choice([-1, 1], (rows, depth // BLOCK))
            scales = signs * random.uniform(0.1, 0.3, signs.shape) / depth**0.5
            return [constant(codes), constant(scales.astype(np.float32))]

        def product(x: str, depth: int, columns: int, outputs: list[str] | None = None) -> str:
            sizes: dict[str, Any] = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK}
            operands = weights(columns, depth, -1, BLOCK // 2)
            return node("MatMulNBits", x, *operands, outputs=outputs, domain="com.microsoft", **sizes)

        def normalised(x: str) -> str:
            return node("SimplifiedLayerNormalization", x, constant(random.uniform(0.5, 1.5, width).astype(np.float32)))

        angles = np.outer(np.arange(CONTEXT), 1e4 ** -np.linspace(0, 1, FEATURES // 2)).astype(np.float32)
        count = node("ReduceSum", "attention_mask", constant([1]), keepdims=0)
        lengths = node("Sub", count, constant(1)), node("Gather", node("Shape", "attention_mask"), constant(1))
        common = [node("Cast", length, to=TensorProto.INT32) for length in lengths]
        common += [constant(np.cos(angles)), constant(np.sin(angles))]
        table, scales = weights(self.words, width, -1)
        x = node("GatherBlockQuantized", table, "input_ids", scales, domain="com.microsoft", block_size=BLOCK)
        past, present = self.caches("past_key_values"), self.caches("present")
        heads: dict[str, Any] = {"num_heads": self.heads, "kv_num_heads": self.shared_heads, "do_rotary": 1}
        for layer in range(self.layers):
            own, packed = slice(2 * layer, 2 * layer + 2), width + 2 * self.shared_heads * FEATURES
            inputs, outputs = [product(normalised(x), width, packed), "", "", *past[own]], [f"a{layer}", *present[own]]
            attended = node("GroupQueryAttention", *inputs, *common, outputs=outputs, domain="com.microsoft", **heads)
            x = node("Add", x, product(attended, width, width))
            y = normalised(x)
            gate, up = (product(y, width, self.hidden) for _ in range(2))
            x = node("Add", x, product(node("Mul", node("Mul", gate, node("Sigmoid", gate)), up), self.hidden, width))
        product(normalised(x), width, self.words, ["logits"])

        def ports(names: list[str], *shape: Any, dtype: int = TensorProto.FLOAT) -> list[Any]:
            return [helper.make_tensor_value_info(name, dtype, ["batch", *shape]) for name in names]

        given = ports(["input_ids"], "new", dtype=TensorProto.INT64)
        given += ports(["attention_mask"], "total", dtype=TensorProto.INT64)
        given += ports(past, self.shared_heads, "past", FEATURES)
        made = ports(["logits"], "new", self.words) + ports(present, self.shared_heads, "total", FEATURES)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(nodes, "decoder", given, made, constants)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)

    def logits(self, path: Path, tokens: Array) -> Array:
        """ONNX Runtime's, for all the tokens at once."""
        empty = np.zeros((len(tokens), self.shared_heads, 0, FEATURES), np.float32)
        feeds = dict.fromkeys(self.caches("past_key_values"), empty)
        feeds |= {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
        return np.asarray(onnxruntime.InferenceSession(path).run(["logits"], feeds)[0])
