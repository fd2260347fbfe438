"""Runs the Ray example, and compares its vectors with ONNX Runtime's."""

import hashlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from paths import ROOT

EXAMPLE = ROOT / "docs/examples/ray"
CHECKSUMS = {
    "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}


@pytest.mark.slow
def test_the_example_embeds_as_onnx_runtime_does(tmp_path: Path) -> None:
    # Only `make test-full` installs these.
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model, vocabulary = paths = [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in CHECKSUMS]
    assert [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths] == list(CHECKSUMS.values())
    sentences, output = EXAMPLE / "sentences.txt", tmp_path / "vectors.npy"
    printed = subprocess.check_output([sys.executable, EXAMPLE / "embed.py", sentences, output, "--batch=3"], text=True)
    assert "A kitten naps on the couch." in printed

    # One sentence at a time needs no padding, so this also checks the example's masks.
    session, tokenizer, expected = onnxruntime.InferenceSession(model), Tokenizer.from_file(vocabulary), []
    tokenizer.padding = None
    for sentence in sentences.read_text().splitlines():
        ids = np.array([tokenizer.compile().encode(sentence).ids], np.int64)
        [tokens] = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids})
        mean = tokens[0].mean(axis=0)
        expected.append(mean / np.linalg.norm(mean))
    np.testing.assert_allclose(np.load(output), np.array(expected), atol=1e-5, strict=True)
