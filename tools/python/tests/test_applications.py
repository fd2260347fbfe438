"""Applications from PyPI run unchanged after `modelc.install()`, and answer as they do on ONNX Runtime."""

import json
import subprocess

import numpy as np
import pytest

from paths import BUILT, ROOT

# They have an environment of their own, since fastembed and the Ray example need different tokenizers.
PYTHON = ROOT / "target/applications/bin/python"
KNOWN = {"magika": "python", "nudenet": "FACE_FEMALE", "fastembed": "couch.', 'A cat", "rapidocr": "20417"}


@pytest.mark.slow
@pytest.mark.parametrize("application", KNOWN)
def test_an_application_answers_as_on_onnx_runtime(application):
    photo = subprocess.check_output([BUILT / "modelc-models", "fetch", "astronaut"], text=True).strip()
    command = [PYTHON, ROOT / "tools/python/tests/applications/use.py"]
    (words, numbers), (expected_words, expected_numbers) = (
        json.loads(subprocess.check_output([*command, engine, application, photo]))
        for engine in ("modelc", "onnxruntime")
    )
    assert words == expected_words and KNOWN[application] in str(words)
    np.testing.assert_allclose(numbers, expected_numbers, rtol=0, atol=1e-5, strict=True)
