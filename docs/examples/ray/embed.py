"""Embeds a file's sentences, one a line, in batches across Ray workers, and prints the one most like the first."""

import argparse
from pathlib import Path

import modelc
import numpy as np
from huggingface_hub import hf_hub_download
from local_ray import cluster, ray
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embedder:
    """A worker. The model reaches it as a pickle, which carries the compiled library."""

    def __init__(self, model: modelc.Model, vocabulary: str) -> None:
        tokenizer = Tokenizer.from_str(vocabulary)
        tokenizer.padding = Padding()
        self.model, self.tokenizer = model, tokenizer.compile()

    def embed(self, sentences: list[str]) -> NDArray[np.float32]:
        encodings = self.tokenizer.encode_batch(sentences)
        ids = np.array([each.ids for each in encodings], np.int64)
        mask = np.array([each.attention_mask for each in encodings], np.int64)
        tokens = self.model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
        sums = tokens.sum(axis=1, where=mask[..., None] == 1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("output", type=Path, help="a .npy file, with a row for each sentence")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--batch", type=int, default=32)
    arguments = parser.parse_args()
    sentences, size = arguments.sentences.read_text().splitlines(), arguments.batch
    if len(sentences) < 2 or min(size, arguments.workers) < 1:
        parser.error("give two sentences or more, and positive numbers")

    # Each worker has one core. For machines of several kinds, add target="x86-64".
    model = modelc.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"), threads=1)
    vocabulary = Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_text()
    with cluster(arguments.workers):
        shared = ray.put(model)
        workers = [ray.remote(Embedder).remote(shared, vocabulary) for _ in range(arguments.workers)]
        batches = [sentences[start : start + size] for start in range(0, len(sentences), size)]
        pending = [workers[number % len(workers)].embed.remote(batch) for number, batch in enumerate(batches)]
        vectors = np.concatenate(ray.get(pending))
    np.save(arguments.output, vectors)

    similarities = vectors[1:] @ vectors[0]
    print(f"{sentences[0]}\n{sentences[1 + similarities.argmax()]}\nsimilarity {similarities.max():.2f}")


if __name__ == "__main__":
    main()
