"""The loader and its types, under Node."""

import json
import subprocess
from urllib.parse import quote

import pytest
from onnx import helper

import samples
from modules import TOOLS, build, modelc, node
from samples import WEIGHTS, X, graph, port

FEED = f"const x = {{ data: new Float32Array({X.ravel().tolist()}), dims: [2, 3], type: 'float32' }};"
PRODUCT = {"type": "float32", "dims": [2, 4], "data": (X @ WEIGHTS).ravel().tolist()}
HOSTILE = ['a"b\\', "*/ throw 1; /*", "`${process.exit(3)}`", "</script>\u2028\n", "__proto__", "constructor"]


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    return build(tmp_path_factory.mktemp("product"), samples.product()).parent


def test_it_describes_and_runs_a_model(product):
    got = node(product, FEED + "const m = await load(); return [m.inputs, m.outputs, m.relaxedSimd, m.run({ x })];")
    assert got == [
        [{"name": "x", "type": "float32", "dims": ["batch", 3]}],
        [{"name": "y", "type": "float32", "dims": ["batch", 4]}],
        True,
        {"y": PRODUCT},
    ]


def test_a_wrong_tensor_names_its_port_and_leaves_the_model_usable(product):
    faults = {
        "{}": 'input "x" is missing',
        "{ x, z: x }": 'there is no input "z", only "x"',
        "{ x: x.data }": 'input "x" needs its dims',
        "{ x: { ...x, type: 'int32' } }": 'input "x" has type int32',
        "{ x: { ...x, data: [...x.data] } }": 'input "x" has its data in Array',
        "{ x: { ...x, dims: [6] } }": 'input "x" has rank 1',
        "{ x: { ...x, dims: [3, 3] } }": 'input "x" has 6 elements',
        "{ x: { ...x, dims: [-2, -3] } }": 'input "x" has dims [-2,-3]',
        "{ x: { ...x, dims: [3, 2] } }": "x",
    }
    tries = ", ".join(f"await thrown(() => m.run({inputs}))" for inputs in faults)
    *messages, after = node(product, f"{FEED} const m = await load(); return [{tries}, m.run({{ x }}).y];")
    for message, expected in zip(messages, faults.values(), strict=True):
        assert expected in message
    assert after == PRODUCT


def test_results_outlast_growing_memory_and_the_model(product):
    body = """const m = await load(), kept = m.run({ x }).y, rows = 1 << 22;
        const large = m.run({ x: { data: new Float32Array(3 * rows).fill(1), dims: [rows, 3] } }).y;
        m.close();
        return [kept, large.data.slice(-4), await thrown(() => m.run({ x }))];"""
    assert node(product, FEED + body) == [PRODUCT, WEIGHTS.sum(0).tolist(), "the model is closed"]


def test_the_module_may_come_from_anywhere_and_reports_its_progress(product):
    body = """const bytes = (await import("node:fs")).readFileSync("model.wasm"), steps = [];
        const slowly = ReadableStream.from(Array.from(bytes, (_, n) => bytes.subarray(999 * n, 999 * n + 999)));
        const all = ["model.wasm", new URL("model.wasm", import.meta.url), bytes, new Uint8Array(bytes).buffer];
        const models = await Promise.all(all.map((source) => load({ source })));
        models.push(await load({ source: new Response(slowly), onProgress: (step) => steps.push(step) }));
        const bad = [bytes.subarray(0, -1), new Uint8Array(99), new Response("", { status: 404 })];
        const faults = await Promise.all(bad.map((source) => thrown(() => load({ source }))));
        return [models.map((m) => m.run({ x }).y), steps, faults];"""
    results, steps, faults = node(product, FEED + body)
    size, loaded = (product / "model.wasm").stat().st_size, [step["loaded"] for step in steps]
    assert results == [PRODUCT] * 5
    assert (steps[-1], loaded) == ({"loaded": size, "total": size}, sorted(loaded))
    assert faults == ["the model's module is cut short", "this is no module of modelc's", " gave status 404"]


def test_state_lasts_until_reset_and_signatures_share_it(tmp_path):
    build(tmp_path, samples.counter())
    body = """const m = await load(), add = () => m.run({ step: new Float32Array([1, 2]) }).total.data;
        return [add(), add(), m.run({}, "peek").negated.data, (m.reset(), add())];"""
    assert node(tmp_path, body) == [[11, 22], [12, 24], [-12, -24], [11, 22]]


def test_a_carried_tensor_grows_in_the_module(tmp_path):
    nodes = [
        helper.make_node("Concat", ["past", "x"], ["present"], axis=0),
        helper.make_node("ReduceSum", ["present"], ["y"]),
    ]
    model = graph(nodes, [port("past", ["length"]), port("x", [2])], [port("present", [None]), port("y", [1])])
    build(tmp_path, model.SerializeToString(), "--carry", "present=past")
    body = """const m = await load(), sum = () => m.run({ x: new Float32Array([1, 2]) }).y.data[0];
        return [m.inputs.length, sum(), sum(), sum(), (m.reset(), sum())];"""
    assert node(tmp_path, body) == [1, 3, 6, 9, 3]


def type_errors(folder, source):
    (folder / "use.ts").write_text(source)
    command = [TOOLS / ".bin/tsc", "--strict", "--noEmit", "--target", "es2022", "--module", "nodenext", "use.ts"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def test_the_types_name_the_ports(product):
    source = """import { load } from "./model.js";
        const model = await load({ threads: 2 }), x = { data: new Float32Array(3), dims: [1, 3] };
        export const y: Float32Array = model.run({ x }).y.data;
        // @ts-expect-error
        model.run({ z: x });
        // @ts-expect-error
        model.run({ x: { ...x, data: new Int32Array(3) } });
        // @ts-expect-error
        model.run({ x }).z;"""
    assert type_errors(product, source) == ""


def test_names_stay_text(tmp_path):
    nodes = [helper.make_node("Neg", [name], [f"{name}!"]) for name in HOSTILE]
    model = graph(nodes, [port(name, [1]) for name in HOSTILE], [port(f"{name}!", [1]) for name in HOSTILE])
    stem = "a \"b' #%é"
    build(tmp_path, model.SerializeToString(), name=stem)
    body = """const m = await load();
        const outputs = m.run(Object.fromEntries(m.inputs.map(({ name }, n) => [name, new Float32Array([n])])));
        return Object.entries(outputs).map(([name, { data }]) => [name, data[0]]);"""
    assert node(tmp_path, body, f"./{quote(stem)}.js") == [[f"{name}!", -n] for n, name in enumerate(HOSTILE)]
    (tmp_path / f"{stem}.d.ts").rename(tmp_path / "types.d.ts")
    names = f"export const names: (keyof Entries[Main]['inputs'])[] = {json.dumps(HOSTILE)};"
    assert type_errors(tmp_path, 'import type { Entries, Main } from "./types.js";' + names) == ""


def test_a_script_that_someone_else_wrote_is_kept(tmp_path):
    module = build(tmp_path, samples.product())
    build(tmp_path, samples.product(WEIGHTS + 1))
    (tmp_path / "model.js").write_text("my own")
    result = modelc(tmp_path / "source", "-o", module)
    assert (result.returncode, (tmp_path / "model.js").read_text()) == (2, "my own")
    assert "model.js" in result.stderr


def test_a_model_that_needs_more_than_4_gib_is_refused(tmp_path):
    side = 40_000
    nodes = [helper.make_node("MatMul", ["a", "b"], ["y"])]
    model = graph(nodes, [port("a", [side, 1]), port("b", [1, side])], [port("y", [side, side])])
    (tmp_path / "large.onnx").write_bytes(model.SerializeToString())
    result = modelc(tmp_path / "large.onnx", "-o", tmp_path / "large.wasm")
    assert (result.returncode, "4 GiB" in result.stderr) == (4, True), result.stderr
