"""`keep`, `fix` and `picture`, against NumPy and ONNX Runtime."""

import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

import modelc
import modelc.litert
import samples
from paths import BUILT, ROOT
from reference.tflite_builder import Tflite
from samples import X, graph, port

node = helper.make_node


def names(ports: Any) -> list[str]:
    return [each.name for each in ports]


def test_a_model_is_cut_before_what_it_lacks_as_the_refusal_suggests() -> None:
    nodes = [
        node("Neg", ["x"], ["it's $(a)"]),
        node("Mystery", ["it's $(a)", "other"], ["b"], domain="example"),
        node("Abs", ["x"], ["c"]),
        node("Add", ["b", "c"], ["y"]),
    ]
    source = graph(nodes, [port("other", [1]), port("x", [2, 3])], [port("y", [2, 3])]).SerializeToString()
    with pytest.raises(modelc.UnsupportedError) as refusal:
        modelc.build(source)
    words = shlex.split(str(refusal.value).partition("before them, give")[2])
    assert words == ["--keep", "it's $(a)", "--keep", "c"]
    model = modelc.compile(source, keep=words[1::2])
    assert (names(model.inputs), names(model.outputs)) == (["x"], words[1::2])
    assert_array_equal(model(X), [-X, abs(X)])
    with pytest.raises(modelc.ArgumentError, match="no tensor has that name, and these hold it: `other`"):
        modelc.build(source, keep="oth")


def test_a_tflite_model_is_cut_and_keeps_the_state_that_it_needs() -> None:
    g = Tflite()
    g.graph.tensors[inner := g("NEG", g.input(2, 3))].name = "inner"
    g.graph.outputs = [g("SKIP_GRAM", inner, g.input(1))]
    with pytest.raises(modelc.UnsupportedError, match="give --keep inner$"):
        modelc.build(g.encode())
    assert_array_equal(modelc.compile(g.encode(), keep="inner")(X), -X)
    counter = modelc.compile(samples.counter(), keep="total")
    assert len(counter.entries) == 1
    assert_array_equal([counter(np.float32([1, 2])) for _ in range(2)], [[11, 22], [12, 24]])


def test_a_fixed_input_is_a_constant_and_follows_named_dimensions(tmp_path: Path) -> None:
    nodes = [node("Mul", ["x", "gain"], ["a"]), node("Add", ["a", "bias"], ["b"]), node("Tile", ["b", "times"], ["y"])]
    inputs = [port("gain", ["n", 3]), port("x", ["n", 3]), port("bias", ["m"]), port("times", [2], TensorProto.INT64)]
    source = graph(nodes, inputs, [port("y", None)]).SerializeToString()
    np.save(bias := tmp_path / "a=b.npy", [1, 2, 3])
    model = modelc.compile(source, fix={"gain": 0.5, "bias": bias, "times": 2})
    assert names(model.inputs) == ["x"] and model.outputs[0].shape[1] == 6
    assert_array_equal(model(X), np.tile(X / 2 + [1, 2, 3], (2, 2)))
    for fix, cause in [
        ({"times": 1.5}, "cannot hold 1.5"),
        ({"bias": 1}, "dimension 0 is open"),
        ({"times": bias}, "fixed at 2"),
        ({"absent": 1}, "no input is named `absent`"),
    ]:
        with pytest.raises(modelc.ArgumentError, match=cause):
            modelc.build(source, fix=fix)
    y, _ = modelc.compile(samples.dense(), fix={"bias": 1})(X[:1])
    assert_array_equal(y, X[:1] @ samples.WEIGHTS + 1)
    with pytest.raises(modelc.ArgumentError, match="own ports"):
        modelc.litert.Interpreter(model_content=samples.dense(), fix={"bias": 1})


def identity(shape: Any, dtype: int = TensorProto.FLOAT, **properties: str) -> bytes:
    model = graph([node("Identity", ["x"], ["y"])], [port("x", shape, dtype)], [port("y", shape, dtype)])
    helper.set_model_props(model, properties)
    return model.SerializeToString()


def frame(*shape: int) -> Any:
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def resized(pixels: Any, height: int, width: int) -> Any:
    """As planes, by ONNX Runtime's antialiasing filter."""
    resize = node("Resize", ["x", "", "", "sizes"], ["y"], mode="linear", antialias=1, exclude_outside=1)
    sizes = np.array([1, pixels.shape[2], height, width])
    model = graph([resize], [port("x", None)], [port("y", None)], sizes=sizes).SerializeToString()
    return onnxruntime.InferenceSession(model).run(None, {"x": np.float32(pixels.transpose(2, 0, 1)[None])})[0]


def test_frames_of_any_size_are_filtered_and_normalised() -> None:
    mean, std = np.float32([0.4, 0.5, 0.6]), np.float32([0.2, 0.3, 0.4])
    model = modelc.compile(identity(["n", 3, 12, 10]), picture="bgra", mean=mean, std=std, verify=True)
    assert (model.inputs[0].dtype, model.inputs[0].shape) == (np.uint8, ("frame_height", "frame_width", 4))
    for size in [(12, 10), (1, 1), (5, 33), (480, 640), (13, 9)]:
        pixels = frame(*size, 4)
        expected = (resized(pixels[..., 2::-1], 12, 10) / 255 - mean[:, None, None]) / std[:, None, None]
        assert_allclose(model(pixels), expected, atol=2e-4)
    with pytest.raises(modelc.ArgumentError, match="frame_height"):
        model(frame(0, 4, 4))


def test_channels_types_and_open_sides_are_matched() -> None:
    pixels = frame(6, 7, 3)
    grey = modelc.compile(identity([1, "h", "w", 1]), picture="rgb", range=(-1, 1))
    assert_allclose(grey(pixels)[0, ..., 0], pixels @ [0.2126, 0.7152, 0.0722] / 127.5 - 1, atol=1e-5)
    signed = modelc.compile(identity([2, 6, 7, 4], TensorProto.INT8), picture="x=grey")
    opaque = np.dstack([pixels[..., [0, 0, 0]], np.full((6, 7), 255)])
    assert_array_equal(signed(pixels[..., :1]), [opaque - 128] * 2)
    stated = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    fixed = modelc.compile(
        identity([1, 3, 3, 4], **stated), picture="rgb", dim={"frame_height": 6, "frame_width": (1, 9)}
    )
    assert fixed.inputs[0].shape == (6, "frame_width", 3)
    assert_allclose(fixed(pixels), resized(pixels[..., ::-1], 3, 4), atol=1e-2)
    with pytest.raises(modelc.ArgumentError, match="not shaped like a picture"):
        modelc.build(samples.dense(), picture="bias=rgb")


def test_the_readmes_program_takes_a_frame_to_a_label(tmp_path: Path) -> None:
    nodes = [node("GlobalAveragePool", ["x"], ["mean"]), node("Flatten", ["mean"], ["y"])]
    model = graph(nodes, [port("x", [1, 3, 8, 8])], [port("y", [1, 3])])
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    labels = ["red", 'gr"een\\ */??/', "blü"]
    (tmp_path / "labels.txt").write_text("\n".join(labels))
    (tmp_path / "main.c").write_text(re.findall(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[0])
    subprocess.run(
        [BUILT / "modelc", *"model.onnx --picture rgb --labels labels.txt".split()], cwd=tmp_path, check=True
    )
    subprocess.run("cc -Wall -Wextra -Werror main.c ./model.so -o main".split(), cwd=tmp_path, check=True)
    frames = b"".join(np.tile(colour, (480, 640, 1)).tobytes() for colour in 200 * np.eye(3, dtype=np.uint8))
    assert subprocess.check_output(["./main"], input=frames, cwd=tmp_path).decode().splitlines() == labels
