"""Outputs in place, and the tensors that a session carries."""

import ctypes
import subprocess
import sys
from itertools import pairwise

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import modelc
from decoders import CACHES, FEATURES, SHARED, WORDS, counted, decoder, expected
from paths import BUILT
from reference.tflite_builder import Tflite
from samples import graph, port, signature

TOKENS = np.random.default_rng(1).integers(0, WORDS, (2, 270))
# A prompt, and then runs of one, a few and many tokens, past several blocks of keys and doublings of the room.
CUTS = [0, 9, 10, 11, 14, 130, 131, 268, 269, 270]
FORMS = pytest.mark.parametrize("is_fused", [True, False])


def close(got, wanted):
    assert_allclose(got, wanted, atol=2e-4 * np.abs(wanted).max())


def read(model, tokens, cuts, caches=None):
    names, logits = [each.name for each in model.inputs], []
    for start, end in pairwise(cuts):
        inputs = counted(np.ascontiguousarray(tokens[:, start:end]), start, names)
        inputs |= {f"past_key_values.{name}": cache for name, cache in (caches or {}).items()}
        logits.append(model.run(inputs, out={f"present.{name}": it for name, it in (caches or {}).items()})["logits"])
    return np.concatenate(logits, 1)


def spare_caches(rows, capacity):
    return {name: np.full((rows, SHARED, capacity, FEATURES), np.nan, np.float32) for name in CACHES}


def test_a_cache_is_updated_in_place_and_its_spare_room_is_left_alone():
    results = []
    for threads in 1, 3:
        model, caches = modelc.compile(decoder(True), threads=threads), spare_caches(1, 300)
        results.append(read(model, TOKENS[:1], CUTS, caches))
        assert all(np.isnan(it[:, :, 270:]).all() and np.isfinite(it[:, :, :270]).all() for it in caches.values())
    close(results[0], expected(decoder(True), TOKENS[:1]))
    assert_array_equal(*results)
    pairs = [{"input": f"past_key_values.{name}", "output": f"present.{name}"} for name in CACHES]
    assert model.details["entries"][0]["in_place"] == pairs


def test_two_buffers_give_the_same_and_any_other_overlap_is_refused():
    model, caches = modelc.compile(decoder(True)), spare_caches(2, 12)
    pasts = {f"past_key_values.{name}": cache for name, cache in caches.items()}
    inputs = counted(TOKENS[:, :5].copy(), 0, ["input_ids", "attention_mask"]) | pasts
    apart = model.run(inputs)
    assert all(np.isnan(cache).all() for cache in caches.values())
    assert_array_equal(read(model, TOKENS, [0, 5], caches), apart["logits"])
    for name, cache in caches.items():
        assert_array_equal(cache, apart[f"present.{name}"])
    with pytest.raises(modelc.ArgumentError, match='"present.0.key" overlaps input "past_key_values.1.key"'):
        model.run(inputs, out={"present.0.key": caches["1.key"]})
    room = np.zeros((2, SHARED, 5, FEATURES), np.float32)
    shorter = {name: np.zeros((2, SHARED, 2, FEATURES), np.float32) for name in pasts}
    shorter["past_key_values.0.key"] = room.reshape(-1)[: room.size * 2 // 5].reshape(2, SHARED, 2, FEATURES)
    with pytest.raises(modelc.ArgumentError, match="which has another shape"):
        model.run(inputs | shorter, out={"present.0.key": room})


def test_a_cache_that_grows_is_no_pair():
    assert modelc.compile(decoder(False)).details["entries"][0]["in_place"] == []


@FORMS
@pytest.mark.parametrize("carry", ["auto", "all"])
def test_a_session_carries_the_caches(is_fused, carry):
    model = modelc.compile(decoder(is_fused), carry=carry, verify=True)
    assert [each.name for each in model.outputs] == ["logits"]
    assert len(model.inputs) == (1 if carry == "all" else 2 if is_fused else 3)
    close(read(model, TOKENS[:1], CUTS), expected(decoder(is_fused), TOKENS[:1]))
    with pytest.raises(modelc.ArgumentError, match="has 1 in dimension 0, but these inputs need 2; reset"):
        read(model, np.tile(TOKENS, 2), [270, 271])
    model.reset()
    close(read(model, TOKENS, [0, 70, 71, 72]), expected(decoder(is_fused), TOKENS[:, :72].copy()))


@FORMS
def test_a_carried_cache_is_never_copied(is_fused):
    text = modelc.dump(decoder(is_fused), "mim", carry="all")
    assert text.count(" over input") == len(CACHES)
    assert "expand" not in text.lower()


@FORMS
def test_a_run_that_fails_leaves_the_caches_whole(is_fused):
    model, tokens = modelc.compile(decoder(is_fused), carry="all", dim={"past": (0, 12)}), TOKENS[:1, :12].copy()
    first = read(model, tokens, [0, 9])
    with pytest.raises(modelc.ArgumentError, match="would grow past its bound of 12"):
        model(tokens[:, :4])
    with pytest.raises(modelc.DataError, match="out of range"):
        model(np.array([[1, WORDS]]))
    close(np.concatenate([first, read(model, tokens, [9, 12])], 1), expected(decoder(is_fused), tokens))


def recurrent():
    nodes = [helper.make_node("MatMul", ["state", "w"], ["mixed"]), helper.make_node("Add", ["mixed", "x"], ["sum"])]
    nodes += [helper.make_node("Tanh", ["sum"], ["stateN"]), helper.make_node("Sub", ["stateN", "state"], ["y"])]
    ports = [[port(name, ["batch", 4]) for name in names] for names in (("state", "x"), ("stateN", "y"))]
    return graph(nodes, *ports, w=np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)).SerializeToString()


def check_recurrent(model, rows):
    reference, state = onnxruntime.InferenceSession(recurrent()), np.zeros((rows, 4), np.float32)
    for x in np.random.default_rng(2).normal(size=(3, rows, 4)).astype(np.float32):
        state, y = reference.run(None, {"state": state, "x": x})
        close(model(x), y)
    model.reset()


@pytest.mark.parametrize("carry", ["auto", {"stateN": "state"}])
def test_recurrent_state_starts_from_zeros_after_each_reset(carry):
    model = modelc.compile(recurrent(), carry=carry, shape={"x": ["n", 4], "state": ["n", 4]})
    for rows in 3, 3, 5:
        check_recurrent(model, rows)


def test_state_whose_batch_only_broadcasts_takes_the_inputs():
    check_recurrent(modelc.compile(recurrent(), carry="auto"), 3)


@pytest.mark.parametrize(
    ("carry", "message"),
    [
        ("y=nothing", "the outputs are `stateN`, `y`, and the inputs `state`, `x`"),
        (["y=state", "stateN=state"], "is in another pair too"),
    ],
)
def test_a_wrong_pair_is_refused(carry, message):
    with pytest.raises(modelc.ArgumentError, match=message):
        modelc.compile(recurrent(), carry=carry)


def slices():
    """Each signature writes its rows into a cache, and gives the sums of the columns."""
    g = Tflite()

    def write(key, subgraph, rows):
        cache, new, start = g.input(6, 4), g.input(rows, 4), g.input(2, dtype=np.int32)
        updated = g("DYNAMIC_UPDATE_SLICE", cache, new, start)
        g.graph.outputs = [updated, sums := g("SUM", updated, [0])]
        inputs = {"kv_cache": cache, "new": new, "start": start}
        return signature(key, subgraph, inputs, {"kv_cache": updated, "sums": sums})

    g.model.signatureDefs = [write("prefill", 0, 3)]
    with g.nested() as second:
        g.model.signatureDefs.append(write("decode", second, 1))
    return g.encode()


def test_signatures_update_a_slice_in_place_or_share_a_carried_cache():
    reference = Interpreter(model_content=slices())
    given, carrying = modelc.compile(slices()), modelc.compile(slices(), carry="auto")
    wanted, own = {"kv_cache": np.zeros((6, 4), np.float32)}, np.zeros((6, 4), np.float32)
    for entry, rows, start in ("prefill", 3, 0), ("decode", 1, 3), ("decode", 1, 1), ("prefill", 3, 5):
        inputs = {"new": np.full((rows, 4), start + 1, np.float32), "start": np.array([start, 0], np.int32)}
        wanted = reference.get_signature_runner(entry)(kv_cache=wanted["kv_cache"], **inputs)
        given.run(inputs | {"kv_cache": own}, out={"kv_cache": own}, entry=entry)
        assert_array_equal(own, wanted["kv_cache"])
        assert_array_equal(carrying.run(inputs, entry=entry)["sums"], wanted["sums"])


def on_the_emulator():
    driver = ctypes.CDLL(str(BUILT / "libmodelc_gpu_emulator.so"))
    tokens, cuts = TOKENS[:1, :68].copy(), [0, 62, 63, 68]
    for is_fused in True, False:
        model = modelc.compile(decoder(is_fused), carry="all", target="cuda:sm_80")
        close(read(model, tokens, cuts), expected(decoder(is_fused), tokens))
    # After its first two, each token is a replay of one graph, whatever the length.
    model = modelc.compile(decoder(True), carry="all", target="cuda:sm_90")
    replays, objects = [], []
    for token in range(20):
        last = model(tokens[:, token : token + 1])
        replays.append(driver.emulator_graph_launches())
        objects.append(driver.emulator_live_objects())
    assert set(np.diff(replays[2:])) == {1} and len(set(objects[2:])) == 1
    close(last, expected(decoder(True), tokens[:, :20])[:, -1:])
    model = modelc.compile(decoder(True), target="cuda:sm_80")
    close(read(model, tokens, [0, 5, 6], spare_caches(1, 8)), expected(decoder(True), tokens[:, :6]))
    check_recurrent(modelc.compile(recurrent(), carry="auto", target="cuda:sm_80"), 300)


def test_a_gpu_carries_and_updates_too():
    """A driver stays loaded, so this has a process of its own."""
    script = f"import sys; sys.path = {sys.path}; import test_state; test_state.on_the_emulator()"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
