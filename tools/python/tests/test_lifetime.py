"""Loading, closing, threads, forks and pickles."""

import copy
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import modelc
import samples
from samples import WEIGHTS, X

ONE = np.ones(1, np.float32)
LONG = np.int64(2_000_000)
"""Trips enough for a call to last while other threads act."""


def place(model: bytes, path: Path) -> Path:
    """Replaces the file by renaming, as the compiler does."""
    return Path(shutil.copy(modelc.build(model), path.with_suffix(".new"))).replace(path)


def test_a_replaced_library_is_loaded_anew_and_the_old_one_still_pickles(tmp_path: Path) -> None:
    path = tmp_path / "model.so"
    old = modelc.load(place(samples.product(), path))
    modelc.load(path).close()
    new = modelc.load(place(samples.product(-WEIGHTS), path))
    path.unlink()
    for model, weights in (old, WEIGHTS), (new, -WEIGHTS):
        assert_array_equal(model(X), X @ weights)
        assert_array_equal(pickle.loads(pickle.dumps(model))(X), X @ weights)


def test_a_file_that_is_no_library_is_refused(tmp_path: Path) -> None:
    library = modelc.build(samples.product())
    (tmp_path / "model.onnx").write_bytes(samples.product())
    (tmp_path / "short.so").write_bytes(library.read_bytes()[:4000])
    names = "create", "run", "reset", "error", "destroy"
    newer = "int abi[8] = {2}; int *modelc_describe(void) { return abi; }"
    newer += "".join(f"void modelc_{name}(void) {{}}" for name in names)
    for name, source in ("newer.so", newer), ("other.so", "int other;"):
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name], input=source.encode(), check=True)
    causes = {
        "absent.so": "No such file",
        ".": "not a file",
        "model.onnx": "not a shared library",
        "short.so": "cut short",
        "other.so": "is not modelc's",
        "newer.so": "version 2",
    }
    for name, cause in causes.items():
        with pytest.raises(modelc.LoadError, match=f"cannot load {tmp_path / name}: .*{cause}"):
            modelc.load(tmp_path / name)


def test_wrong_settings_are_refused() -> None:
    path = modelc.build(samples.product())
    with pytest.raises(modelc.ArgumentError, match="threads cannot be -1"):
        modelc.load(path, threads=-1)
    with pytest.raises(modelc.ArgumentError, match='run_on is "tpu"'):
        modelc.load(path, run_on="tpu")  # type: ignore[arg-type]
    with pytest.raises(modelc.MachineError, match="no code for a GPU"):
        modelc.load(path, run_on="cuda")


def test_closing_frees_everything(tmp_path: Path) -> None:
    path, before = place(samples.product(), tmp_path / "model.so"), os.listdir("/proc/self/fd")
    with modelc.load(path, threads=2) as model:
        assert str(path) in Path("/proc/self/maps").read_text()
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert model.closed and os.listdir("/proc/self/fd") == before
    model.close()
    for use in lambda: model(X), model.reset, lambda: pickle.dumps(model), lambda: modelc.load(path, share_with=model):
        with pytest.raises(modelc.ClosedError, match="the model is closed"):
            use()


def test_models_share_workers() -> None:
    first = modelc.compile(samples.product(), threads=3)
    threads = set(os.listdir("/proc/self/task"))
    second = modelc.compile(samples.product(-WEIGHTS), threads=3, share_with=first)
    assert set(os.listdir("/proc/self/task")) <= threads
    with modelc.load(second.path, threads=3):
        assert len(set(os.listdir("/proc/self/task")) - threads) == 2
    first.close()
    x = np.ones((100_000, 3), np.float32)
    assert_array_equal(second(x), x @ -WEIGHTS)


def test_threads_get_their_own_results() -> None:
    model = modelc.compile(samples.lookup())

    def check(seed: int) -> None:
        for ids in np.random.default_rng(seed).integers(0, 2, (200, 50 + seed)):
            rows, found = model(X, ids)
            assert np.array_equal(rows, X[ids]) and np.array_equal(found, ids.nonzero())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))


def start_long_call(model: modelc.Model) -> tuple[threading.Thread, list[Any]]:
    """Python never takes the GIL from the thread, so this returns once the call gives it up, or else has ended."""
    results: list[Any] = []
    thread = threading.Thread(target=lambda: results.append(model(LONG, ONE)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread.start()
    assert not results, "the call kept the GIL"
    sys.setswitchinterval(interval)
    return thread, results


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_call_releases_the_gil_and_a_fork_meanwhile_inherits_a_usable_model() -> None:
    model = modelc.compile(samples.slow(), threads=2)
    expected = model(np.int64(3), ONE)
    thread, results = start_long_call(model)
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(60)
            status = int(model(np.int64(3), ONE)[0] != expected[0])
            model.close()
        finally:
            os._exit(status)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0 and len(results) == 1


def test_closing_during_calls_lets_each_end_or_refuses_it() -> None:
    model, started = modelc.compile(samples.slow()), threading.Event()
    expected = model(LONG // 10, ONE)

    def call() -> None:
        with pytest.raises(modelc.ClosedError):
            while True:
                assert model(LONG // 10, ONE) == expected
                started.set()

    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(call) for _ in range(2)]
        assert started.wait(60)
        model.close()
        for each in calls:
            each.result()


def test_a_pickle_needs_no_file_and_writes_one(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    pickled = pickle.dumps(modelc.compile(samples.product(), prefix="mine"))
    monkeypatch.setenv("MODELC_CACHE", str(tmp_path))
    first = pickle.loads(pickled)
    written = first.path.stat()
    second = pickle.loads(pickled)
    assert first.path.is_relative_to(tmp_path) and os.path.samestat(second.path.stat(), written)
    assert_array_equal(second(X), X @ WEIGHTS)


def test_a_copy_has_its_own_state() -> None:
    model, step = modelc.compile(samples.counter()), np.ones(2, np.float32)
    model(step)
    assert (copy.copy(model)(step).tolist(), model(step).tolist()) == ([11, 21], [12, 22])


def test_a_seed_repeats_the_draws():
    def draws(model):
        return model(X).tobytes(), model(X).tobytes()

    seeded = modelc.compile(samples.noise(), seed=2**64 - 1)
    first = draws(seeded)
    seeded.reset()
    assert draws(seeded) == draws(pickle.loads(pickle.dumps(seeded))) == first
    others = [each for seed in (0, 0, 1) for each in draws(modelc.load(seeded.path, seed=seed))]
    assert len({*first, *others}) == 8
    with pytest.raises(modelc.ArgumentError, match="seed cannot be -1"):
        modelc.load(seeded.path, seed=-1)


def test_a_spawned_worker_holds_a_model() -> None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_array_equal(pool.apply(modelc.compile(samples.product()), [X]), X @ WEIGHTS)
