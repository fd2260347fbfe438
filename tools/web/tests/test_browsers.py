"""Modules in Chromium and Firefox: on a page, in a worker, through bundlers, and in the demo."""

import base64
import json
import shutil
import subprocess

import numpy as np
import pytest

from browsers import visit, write_page
from comparison import FLOAT
from modules import TOOLS, build, fetch
from paths import ROOT
from reference import interpreters

pytestmark = pytest.mark.slow

RUN = """const { load } = await import("./model.js"), model = await load({ threads: 2 });
    const feed = async ({ name, type }, n) => {
        const bytes = await (await fetch(`/${n}.bin`)).arrayBuffer();
        return [name, new (type === "int8" ? Int8Array : Float32Array)(bytes)];
    };
    const outputs = model.run(Object.fromEntries(await Promise.all(model.inputs.map(feed))));
    const text = ({ data }) => btoa(new Uint8Array(data.buffer).reduce((s, b) => s + String.fromCharCode(b), ""));
    return { threads: model.threads, outputs: model.outputs.map(({ name }) => text(outputs[name])) };"""


def prepare(folder, name, *flags, shape=()):
    """Gives a function that checks what `RUN` returns against the format's interpreter, and gives its threads."""
    path = fetch(name)
    build(folder, path.read_bytes(), *flags, *([f"--shape={','.join(map(str, shape))}"] if shape else []))
    [(inputs, outputs)] = interpreters.run(
        path.read_bytes(), path, [[shape] if shape else []], np.random.default_rng(0)
    )
    for number, array in enumerate(inputs):
        array.tofile(folder / f"{number}.bin")

    def check(result):
        assert isinstance(result, dict), result
        for text, expected in zip(result["outputs"], outputs, strict=True):
            got = np.frombuffer(base64.b64decode(text), expected.dtype).astype(float)
            assert np.linalg.norm(got - expected.ravel()) <= FLOAT * np.linalg.norm(expected)
        return result["threads"]

    return check


def test_a_page_has_threads_only_if_it_is_isolated_and_fetches_one_variant(tmp_path):
    check = prepare(tmp_path, "face_detect_f16")
    write_page(tmp_path, RUN)
    (shared, fetched), (alone, _) = visit(tmp_path), visit(tmp_path, isolated=False)
    assert (check(shared), check(alone)) == (2, 1)
    assert shared["outputs"] == alone["outputs"]
    assert [path for path in fetched if path.endswith(".wasm")] == ["/model.relaxed.wasm"]


def test_a_worker_runs_a_model_on_threads(tmp_path):
    check = prepare(tmp_path, "face_detect_f16", "--target=wasm-simd")
    (tmp_path / "worker.js").write_text(f"postMessage(await (async () => {{ {RUN} }})());")
    start = 'new Worker("worker.js", { type: "module" })'
    write_page(tmp_path, f"return new Promise((done) => {{ {start}.onmessage = ({{ data }}) => done(data); }});")
    assert check(visit(tmp_path)[0]) == 2


VITE = """import { build } from "%s/vite/dist/node/index.js";
    await build({ build: { rollupOptions: { input: "test.html" } } });"""
WEBPACK = """import webpack from "%s/webpack/lib/index.js";
    webpack({ mode: "production", entry: "./test.js", output: { filename: "test.js", publicPath: "/" } },
        (error, stats) => console.log(error ?? stats.toString()));"""


@pytest.mark.parametrize("bundler", [VITE, WEBPACK], ids=["vite", "webpack"])
def test_a_bundler_finds_the_files(tmp_path, bundler):
    check = prepare(tmp_path, "face_detect_f16")
    write_page(tmp_path, RUN)
    (tmp_path / "dist").mkdir()
    shutil.copy(tmp_path / "test.html", tmp_path / "dist")
    (tmp_path / "bundle.js").write_text(bundler % TOOLS)
    said = subprocess.check_output(["node", "bundle.js"], cwd=tmp_path, text=True, stderr=subprocess.STDOUT)
    assert "Critical dependency" not in said
    shutil.copy(tmp_path / "0.bin", tmp_path / "dist")
    assert check(visit(tmp_path / "dist")[0]) == 2


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("selfie_seg_f16", ()),
        ("face_detect_f16", ()),
        ("hand_landmark_f16", ()),
        ("wake_word_int8", ()),
        ("ppocr_cls", (1, 3, 48, 192)),
    ],
)
def test_firefox(tmp_path, name, shape):
    check = prepare(tmp_path, name, *(["--numerics=exact"] if "int8" in name else []), shape=shape)
    write_page(tmp_path, RUN)
    check(visit(tmp_path, "firefox")[0])


def test_the_demo_cuts_out_a_person_and_follows_the_camera(tmp_path):
    shutil.copytree(ROOT / "docs/examples/web", tmp_path, dirs_exist_ok=True)
    shutil.copy(fetch("astronaut"), tmp_path / "photo.png")
    module = build(tmp_path, fetch("selfie_seg_f16").read_bytes())
    # Her face and her suit, and then the wall on either side.
    places = [[225, 120], [200, 400], [480, 30], [20, 20]]
    body = f"""const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), {{ src: "/" }}));
        const $ = (query) => frame.contentDocument.querySelector(query);
        const until = async (holds) => {{ while (!holds()) await new Promise((wake) => setTimeout(wake, 20)); }};
        const choose = (blob) => {{
            const files = new DataTransfer();
            files.items.add(new File([blob], "chosen"));
            Object.assign($("#file"), {{ files: files.files }}).onchange();
        }};
        await until(() => $("#camera")?.disabled === false);
        Object.assign($("#background"), {{ value: "none" }}).onchange();
        const view = $("#view").getContext("2d");
        const opaque = {json.dumps(places)}.map((at) => view.getImageData(...at, 1, 1).data[3] > 127);
        $("#camera").click();
        await until(() => $("#view").width === 640);
        const live = $("#view").toDataURL();
        Object.assign($("#background"), {{ value: "blur" }});
        await until(() => $("#view").toDataURL() !== live);
        choose("no picture");
        await until(() => $("#message").textContent);
        choose(await (await fetch("photo.png")).blob());
        await until(() => $("#view").width === 512);
        return [opaque, ...["#fetched", "#frame", "#camera"].map((query) => $(query).textContent)];"""
    write_page(tmp_path, body)
    opaque, fetched, frame, camera = visit(tmp_path)[0]
    assert (opaque, camera) == ([True, True, False, False], "Start the camera")
    assert 0 < int(fetched.removesuffix(" kB")) - module.with_suffix(".relaxed.wasm").stat().st_size / 1000 < 20
    assert float(frame.removesuffix(" ms")) > 0
