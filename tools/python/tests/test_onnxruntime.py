"""`modelc.onnxruntime` beside ONNX Runtime, whose answers are the expected ones."""

import inspect
import pickle
import queue
import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_equal
from onnx import TensorProto, TensorShapeProto, helper

import modelc
import modelc.onnxruntime
import samples
from modelc._unsupported import _Unsupported
from samples import WEIGHTS, X, port

CPU = ["CPUExecutionProvider"]
Dimension = TensorShapeProto.Dimension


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


def agree(steps):
    """Covers the types and shapes of arrays too."""
    assert_equal(*([samples.typed(each) for each in steps(ort)] for ort in (modelc.onnxruntime, onnxruntime)))


def test_every_public_name_is_there():
    def public(space):
        return {name for name in dir(space) if name[0] != "_" and not inspect.ismodule(getattr(space, name))}

    ort = modelc.onnxruntime
    assert public(onnxruntime) - {"import_capi_exception"} == set(ort.__all__) <= set(dir(ort))
    assert ort.__version__ == ort.get_version_string() == onnxruntime.__version__
    for name in ort.__all__:
        real, own = getattr(onnxruntime, name), getattr(ort, name)
        if isinstance(own, _Unsupported):
            for use in own, lambda own=own: own.member:
                with pytest.raises(modelc.UnsupportedError, match="modelc does not support"):
                    use()
        elif hasattr(real, "__members__"):
            assert {key: int(value) for key, value in real.__members__.items()} == own.__members__
        elif inspect.isclass(real):
            assert public(real) <= {*dir(own), *getattr(own, "__annotations__", ())}, name
    for name, real in vars(onnxruntime.capi._pybind_state).items():
        if inspect.isclass(real) and issubclass(real, Exception):
            assert issubclass(getattr(ort.capi._pybind_state, name), modelc.Error)


def test_free_dimensions_are_overridden():
    model = onnx.load_from_string(samples.lookup())
    model.graph.input[0].type.tensor_type.shape.dim[0].CopyFrom(Dimension(dim_param="n", denotation="DATA_BATCH"))

    def steps(ort):
        options = ort.SessionOptions()
        options.add_free_dimension_override_by_name("count", 5)
        options.add_free_dimension_override_by_name("absent", 1)
        options.add_free_dimension_override_by_denotation("data_batch", 2)
        yield ports(ort.InferenceSession(model.SerializeToString(), options, CPU))
        yield ort.InferenceSession(samples.product(), options, CPU).get_modelmeta().version

    agree(steps)


def test_open_extents_have_the_files_names():
    nodes = [helper.make_node("Concat", ["x", "x"], ["y"], axis=0)]
    model = samples.graph(nodes, [port("x", ["n", -1, 3])], [port("y", ["twice", "m", "fixed"])])
    agree(lambda ort: ports(ort.InferenceSession(model.SerializeToString())))


def test_what_tunes_the_engine_is_accepted():
    def steps(ort):
        ort.disable_telemetry_events()
        ort.preload_dlls()
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = -1
        session = ort.InferenceSession(samples.product(), options, disabled_optimizers=["a"], enable_fallback=False)
        session.enable_fallback()
        yield session.run(None, {"x": X})
        yield session.end_profiling(), session.get_tuning_results(), session.get_profiling_start_time_ns()
        yield [each.name for each in session.get_input_memory_infos()]

    agree(steps)
    with pytest.warns(UserWarning, match="ignores provider,"):
        modelc.onnxruntime.InferenceSession(samples.product(), provider=CPU)


@pytest.mark.parametrize("declared", [None, []])
def test_an_input_with_no_rank_or_none_takes_any(declared, tmp_path):
    node = helper.make_node("Mul", ["x", "factor"], ["y"])
    model = samples.graph([node], [port("x", declared), port("factor", [])], [port("y", declared)])

    def steps(ort):
        onnx.save(model, path := tmp_path / "model.onnx")
        session, two = ort.InferenceSession(path), np.array(2, np.float32)
        path.unlink()
        yield ports(session)
        for x, factor in (two, two), (two, [3]), (X, two), (X.T, two):
            yield session.run(None, {"x": x, "factor": factor})

    agree(steps)


def test_one_element_does_where_only_a_scalar_compiles(monkeypatch):
    refused = []

    def only_scalars(source, **keywords):
        if keywords["shape"]:
            refused.append(keywords["shape"])
            raise modelc.InvalidModelError("this operand must be a scalar")
        return modelc.compile(source, **keywords)

    monkeypatch.setattr("modelc._library.compile", only_scalars)
    feed = {"trips": np.array([0]), "x": X[0, :1]}
    agree(lambda ort: map(ort.InferenceSession(samples.slow()).run, [None] * 2, [feed] * 2))
    assert refused == [{"trips": (1,)}]


def test_external_data_comes_from_the_folder_that_is_named(tmp_path):
    path, folder = tmp_path / "model.onnx", tmp_path / "data"
    model = onnx.load_from_string(samples.product())
    onnx.save(model, path, save_as_external_data=True, location="model", size_threshold=0)
    folder.mkdir()

    def start(ort, source):
        options = ort.SessionOptions()
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
        return ort.InferenceSession(source, options)

    def steps(ort):
        for source, weights in (path, -WEIGHTS), (path.read_bytes(), 2 * WEIGHTS):
            (folder / "model").write_bytes(weights.tobytes())
            yield start(ort, source).run(None, {"x": X})

    agree(steps)
    (folder / "model").unlink()
    (folder / "model").symlink_to(tmp_path / "model")
    with pytest.raises(modelc.InvalidModelError, match="no file inside"):
        start(modelc.onnxruntime, path)


def test_values_agree():
    def steps(ort):
        x = X.copy()
        value, other = ort.OrtValue.ortvalue_from_numpy(x), ort.OrtValue.ortvalue_from_shape_and_type([2, 3], 1)
        yield value.shape(), value.data_type(), value.element_type(), value.device_name(), value.tensor_size_in_bytes()
        yield value.is_tensor(), value.has_value(), value.is_tensor_sequence(), value.data_ptr() == x.ctypes.data
        value.update_inplace(-X)
        other.update_inplace(value)
        yield [
            x,
            other.numpy(),
            np.asarray(other),
            np.from_dlpack(other),
            ort.OrtValue.ortvalue_from_numpy(X.T).numpy(),
        ]
        yield [ort.OrtValue.from_dlpack(each).numpy() for each in (x, x.__dlpack__())]
        yield ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.ones(2, np.uint16), TensorProto.BFLOAT16).data_type()
        session = ort.InferenceSession(samples.product())
        yield session.run(None, {"x": value})
        yield [each.numpy() for each in session.run_with_ort_values(["y"], {"x": value})]

    agree(steps)


def test_bindings_agree():
    def steps(ort):
        session, ids, rows = ort.InferenceSession(samples.lookup()), np.array([1, 0]), np.zeros((2, 3), np.float32)
        binding = session.io_binding()
        binding.bind_cpu_input("table", X)
        binding.bind_input("ids", "cpu", 0, np.int64, ids.shape, ids.ctypes.data)
        binding.bind_output("found")
        binding.bind_output("rows", "cpu", 0, TensorProto.FLOAT, rows.shape, rows.ctypes.data)
        for _ in range(2):
            session.run_with_iobinding(binding)
            yield [rows, *binding.copy_outputs_to_cpu(), *(each.numpy() for each in binding.get_outputs())]
            ids[:] = 0, 1
        binding.clear_binding_outputs()
        binding.bind_ortvalue_input("ids", ort.OrtValue.ortvalue_from_numpy(np.array([1])))
        binding.bind_ortvalue_output("rows", row := ort.OrtValue.ortvalue_from_shape_and_type([1, 3], np.float32))
        session.run_with_iobinding(binding)
        yield row.numpy(), len(binding.get_outputs())
        binding.bind_cpu_input("ids", ids)
        with pytest.raises(Exception, match="(?i)shape"):
            session.run_with_iobinding(binding)

    agree(steps)


def test_an_asynchronous_run_calls_back_from_another_thread():
    def steps(ort):
        options, calls = ort.SessionOptions(), queue.Queue()
        options.intra_op_num_threads = 2
        session = ort.InferenceSession(samples.lookup(), options)
        for index in 1, 9:
            feed = {"table": X, "ids": np.array([index])}
            session.run_async(["rows"], feed, lambda *given: calls.put((*given, threading.get_ident())), index)
            outputs, user_data, failure, thread = calls.get(timeout=60)
            yield [outputs, user_data, bool(failure), thread == threading.get_ident()]

    agree(steps)


def test_set_seed_repeats_later_sessions(monkeypatch):
    def draw():
        return modelc.onnxruntime.InferenceSession(samples.noise()).run(None, {"x": X})[0].tobytes()

    monkeypatch.setattr("modelc.onnxruntime._session._seed", 0)
    draws = {draw(), draw()}
    for seed in 0, 0, -1, 7, 7:
        modelc.onnxruntime.set_seed(seed)
        draws.add(draw())
    assert len(draws) == 5


def test_axes_of_one_name_may_differ():
    nodes = [helper.make_node("Neg", [name], [name.upper()]) for name in "ab"]
    model = samples.graph(nodes, [port(name, ["n"]) for name in "ab"], [port(name, ["n"]) for name in "AB"])
    agree(lambda ort: ort.InferenceSession(model.SerializeToString()).run(None, {"a": X[0], "b": X[1, :2]}))


def test_a_library_stands_for_its_model(tmp_path):
    library = modelc.build(samples.lookup(), tmp_path / "model.so")
    own, real = modelc.onnxruntime.InferenceSession(library), onnxruntime.InferenceSession(samples.lookup())
    feed = {"table": X, "ids": [1, 0]}
    assert_equal(*([each.run(None, feed), ports(each)] for each in (own, real)))
    assert own.get_modelmeta().custom_metadata_map == real.get_modelmeta().custom_metadata_map
    with pytest.raises(modelc.ArgumentError, match="takes no numerics"):
        modelc.onnxruntime.InferenceSession(library, numerics="exact")
    for disguised in library.read_bytes(), library.rename(tmp_path / "model.onnx"):
        with pytest.raises(modelc.InvalidModelError):
            modelc.onnxruntime.InferenceSession(disguised)


@pytest.mark.parametrize("ort", [onnxruntime, modelc.onnxruntime])
def test_both_raise_the_exceptions_that_programs_catch(ort, tmp_path):
    raised, session = ort.capi.onnxruntime_pybind11_state, ort.InferenceSession(samples.lookup())
    with pytest.raises(raised.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(raised.InvalidProtobuf):
        ort.InferenceSession(b"version https://git-lfs.github.com/spec/v1")
    for ids in np.array([9]), np.array([0.0]):
        with pytest.raises(raised.InvalidArgument):
            session.run(None, {"table": X, "ids": ids})
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(raised.Fail, match="terminate"):
        session.run(None, {"table": X, "ids": [0]}, options)
    with pytest.raises(RuntimeError, match="absent"):
        options.get_run_config_entry("absent")


@pytest.mark.parametrize("ort", [onnxruntime, modelc.onnxruntime])
def test_both_warn_of_a_provider_and_refuse_wrong_calls(ort: Any) -> None:
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session = ort.InferenceSession(samples.product(), providers=["CoreMLExecutionProvider", *CPU])
    assert session.get_providers() == CPU
    with pytest.raises(ValueError, match="missing"):
        session.run(None, {})
    wrong = [(["z"], {"x": X}, r"\bz\b"), (None, {"x": X, "z": X}, r"\bz\b"), (None, {"x": X.T}, "dimension")]
    for names, feed, word in *wrong, (None, {"x": X.astype(float)}, "type"):
        with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument, match=word):
            session.run(names, feed)


def test_a_session_pickles() -> None:
    session = pickle.loads(pickle.dumps(modelc.onnxruntime.InferenceSession(samples.product())))
    assert_equal(session.run(None, {"x": X}), [X @ WEIGHTS])


def test_what_cannot_be_honoured_is_refused() -> None:
    ort = modelc.onnxruntime
    for options in ort.SessionOptions(enable_profiling=True), ort.SessionOptions(optimized_model_filepath="x"):
        with pytest.raises(modelc.UnsupportedError, match="not supported"):
            ort.InferenceSession(samples.product(), options)
    with pytest.raises(modelc.UnsupportedError, match="binding on 'cuda'"):
        ort.InferenceSession(samples.product()).io_binding().bind_output("y", "cuda")
    with pytest.raises(modelc.InvalidModelError, match="git lfs pull"):
        ort.InferenceSession(b"version https://git-lfs.github.com/spec/v1")
    with pytest.raises(modelc.InvalidModelError, match="TFLite"):
        ort.InferenceSession(samples.dense())
