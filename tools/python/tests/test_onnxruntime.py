"""`modelc.onnxruntime` beside ONNX Runtime, whose answers are the expected ones."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_equal

import modelc
import modelc.onnxruntime
import samples
from samples import WEIGHTS, X

CPU = ["CPUExecutionProvider"]


def ports(session: Any) -> list[Any]:
    return [(each.name, each.type, each.shape) for each in session.get_inputs() + session.get_outputs()]


def use(ort: Any, source: Any) -> list[Any]:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(source, sess_options=options, providers=CPU)
    feed, meta = {"table": X, "ids": np.array([1, 0, 1])}, session.get_modelmeta()
    results = [
        *session.run(None, feed),
        *session.run([], feed, ort.RunOptions()),
        *session.run(["found", "rows"], feed),
        *session.run(output_names=["rows"], input_feed={"table": X.tolist(), "ids": [0]}),
    ]
    fields = "producer_name domain version description graph_name graph_description custom_metadata_map".split()
    return [
        [(each.dtype, each.shape, each) for each in results],
        ports(session),
        [getattr(meta, name) for name in fields],
        session.get_providers(),
        session.get_provider_options(),
        session.get_overridable_initializers(),
        session.get_session_options().intra_op_num_threads,
    ]


def test_the_common_calls_agree(tmp_path: Path) -> None:
    (path := tmp_path / "model.onnx").write_bytes(samples.lookup())
    for source in path, str(path), samples.lookup():
        assert_equal(use(modelc.onnxruntime, source), use(onnxruntime, source))


def test_a_free_dimension_is_overridden() -> None:
    def overridden(ort: Any) -> Any:
        options = ort.SessionOptions()
        options.add_free_dimension_override_by_name("batch", 2)
        session = ort.InferenceSession(samples.product(), options, CPU)
        return ports(session), session.get_modelmeta().version

    assert overridden(modelc.onnxruntime) == overridden(onnxruntime)


@pytest.mark.parametrize("ort", [onnxruntime, modelc.onnxruntime])
def test_both_warn_of_a_provider_and_refuse_wrong_calls(ort: Any) -> None:
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session = ort.InferenceSession(samples.product(), providers=["CoreMLExecutionProvider", *CPU])
    assert session.get_providers() == CPU
    with pytest.raises(ValueError, match="missing"):
        session.run(None, {})
    for names, feed, word in (["z"], {"x": X}, "z"), (None, {"x": X, "z": X}, "z"), (None, {"x": X.T}, "dimension"):
        with pytest.raises(Exception, match=word):
            session.run(names, feed)
    with pytest.raises(Exception, match="type"):
        session.run(None, {"x": X.astype(float)})


def test_a_session_pickles() -> None:
    session = pickle.loads(pickle.dumps(modelc.onnxruntime.InferenceSession(samples.product())))
    assert_equal(session.run(None, {"x": X}), [X @ WEIGHTS])


def test_what_cannot_be_honoured_is_refused() -> None:
    ort = modelc.onnxruntime
    for options in ort.SessionOptions(enable_profiling=True), ort.SessionOptions(optimized_model_filepath="x"):
        with pytest.raises(modelc.UnsupportedError, match="not supported"):
            ort.InferenceSession(samples.product(), options)
    with pytest.raises(modelc.UnsupportedError, match="io_binding"):
        ort.InferenceSession(samples.product()).io_binding()
    with pytest.raises(modelc.InvalidModelError, match="TFLite"):
        ort.InferenceSession(samples.dense())
