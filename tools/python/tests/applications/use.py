"""Uses an application as its manual says, and prints its words and numbers: use.py ENGINE APPLICATION PHOTO."""

import json
import sys
from pathlib import Path

import numpy as np


def magika(photo):
    from magika import Magika

    results = Magika().identify_paths([photo, Path(__file__), Path(json.__file__), Path(sys.executable).resolve()])
    return [each.output.label for each in results], [each.score for each in results]


def nudenet(photo):
    from nudenet import NudeDetector

    detector = NudeDetector()
    found = sum(detector.detect_batch([str(photo)] * 2), detector.detect(str(photo)))
    return [[each["class"], each["box"]] for each in found], [each["score"] for each in found]


def fastembed(photo):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384)
    sentences = ["A kitten naps on the couch.", "Shares fell sharply after the bank raised its rates.", "A cat sleeps."]
    # It would take the few files that other tests leave in the hub's cache for the whole model.
    cache = str(Path(sys.prefix) / "fastembed")
    vectors = np.array(list(TextEmbedding(name, cache_dir=cache).embed(sentences, batch_size=2)))
    return [sentences[n] for n in np.argsort(-vectors @ vectors[0])], vectors.tolist()


def rapidocr(photo):
    from PIL import Image, ImageDraw
    from rapidocr_onnxruntime import RapidOCR

    page = Image.new("RGB", (640, 200), "white")
    ImageDraw.Draw(page).multiline_text((20, 20), "Compiled models\nInvoice 20417", "black", font_size=48, spacing=40)
    lines, _ = RapidOCR()(np.array(page))
    return [[text, box] for box, text, _ in lines], [float(score) for _, _, score in lines]


if __name__ == "__main__":
    engine, application, photo = sys.argv[1:]
    if engine == "modelc":
        import modelc

        modelc.install()
    answers = globals()[application](Path(photo))
    assert ("onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()) == (engine == "onnxruntime")
    print(json.dumps(answers))
