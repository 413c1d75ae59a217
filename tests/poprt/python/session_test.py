import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support import DIGITS, ENDLESS, assert_agrees, assert_same, model, reference, run_script

import poprt

ADD = model("g (float[n,2] a, int32[?] b) => (float[n,2] y, int32[?] z) { y = Add(a, a) z = Neg(b) }")
FEED = {"a": np.ones((3, 2), np.float32), "b": np.arange(4, dtype=np.int32)}
FOREVER = {"x": [1.0], "go": True}


def test_takes_a_path_bytes_or_an_archive(tmp_path):
    feed = {"image": np.random.default_rng(0).random((3, 1, 8, 8), np.float32)}
    poprt.compiler.Compiler.compile_and_export(DIGITS, None, archive := tmp_path / "no_suffix")
    expected = reference(DIGITS).run(None, feed)
    for source in [DIGITS, str(DIGITS), DIGITS.read_bytes(), onnx.load(DIGITS), archive, archive.read_bytes()]:
        assert_same(poprt.InferenceSession(source).run(None, feed), expected)


def test_describes_a_model_as_onnx_runtime_does(tmp_path):
    proto = onnx.load_from_string(ADD)
    proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(proto, {"character": "a\n字"})
    poprt.compiler.Compiler.compile_and_export(proto, None, tmp_path / "add.popef")
    theirs = reference(proto.SerializeToString())
    for ours in [poprt.InferenceSession(proto), poprt.InferenceSession(tmp_path / "add.popef")]:
        for getter in ["get_inputs", "get_outputs"]:
            described = [
                [(arg.name, arg.type, arg.shape) for arg in getattr(each, getter)()] for each in (ours, theirs)
            ]
            assert described[0] == described[1]
        for name, value in vars(ours.get_modelmeta()).items():
            assert value == getattr(theirs.get_modelmeta(), name)
        assert ours.get_provider_options() == {"CPUExecutionProvider": {}}


def test_opens_the_first_archive_format():
    folder = DIGITS.parents[2] / "tests/archives"
    session = poprt.InferenceSession(folder / "version_1.popef")
    outputs = session.run(None, {session.get_inputs()[0].name: np.load(folder / "input.npy")})
    assert_same(outputs[0], np.load(folder / "output.npy"))


def test_takes_lists_and_any_layout():
    strided = np.arange(12, dtype=np.float32).reshape(2, 6).T[::2]
    empty = {"a": np.zeros((0, 2), np.float32), "b": np.zeros(0, np.int32)}
    assert_agrees(ADD, {"a": [[1, 2.5]], "b": [7]}, {**FEED, "a": strided}, empty)
    session = poprt.InferenceSession(ADD)
    assert_same(session.run(["y"], {**FEED, "a": strided.astype(">f4")}), [2 * strided])
    assert [array.shape for array in session.run(["z", "y"], FEED)] == [(4,), (3, 2)]
    assert len(session.run([], FEED)) == 2


def test_outputs_are_the_callers_own():
    session = poprt.InferenceSession(model("g (float[2] x) => (float[2] y) { y = Identity(x) }"))
    x = np.ones(2, np.float32)
    first = session.run(None, {"x": x})[0]
    first += 1
    session.run(None, {"x": 5 * x})
    del session
    assert (x.tolist(), first.tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": np.ones((3, 2))}, "input 'a': it is float64"),
        ({"a": np.ones(2, np.float32)}, "input 'a'"),
        ({"a": np.ones((3, 3), np.float32)}, "input 'a'"),
        ({"a": [[1], [1, 2]]}, "input 'a': it is not an array"),
        ({"a": None}, "input 'a'"),
        ({"b": [2**40]}, "int32 cannot hold"),
        ({"b": [0.5]}, "int32 cannot hold"),
        ({"c": [1]}, "unknown input 'c'"),
    ],
)
def test_refuses_a_bad_input(change, message):
    with pytest.raises(poprt.InvalidArgument, match=message):
        poprt.InferenceSession(ADD).run(None, FEED | change)


def test_raises_as_onnx_runtime_does(tmp_path):
    session = poprt.InferenceSession(ADD)
    with pytest.raises(ValueError, match="'b'"):
        session.run(None, {"a": FEED["a"]})
    with pytest.raises(poprt.InvalidArgument, match="unknown output 'w'"):
        session.run(["w"], FEED)
    with pytest.raises(TypeError):
        pickle.dumps(session)
    with pytest.raises(poprt.NoSuchFile):
        poprt.InferenceSession(tmp_path / "absent.onnx")
    for damaged in [b"text", ADD[:-9], b"\x89POPEF\r\n"]:
        with pytest.raises(poprt.InvalidProtobuf):
            poprt.InferenceSession(damaged)
    with pytest.raises(poprt.Fail, match="ImageDecoder"):
        poprt.InferenceSession(model("g (uint8[n] x) => (uint8[h,w,3] y) { y = ImageDecoder(x) }"))
    with pytest.warns(UserWarning, match="CUDA"):
        poprt.InferenceSession(ADD, providers=["CUDAExecutionProvider", ("CPUExecutionProvider", {})])


def test_finds_ranks_and_axes_in_the_request(tmp_path):
    source = model("g (float[] x, int64[1] axes) => (float[] y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    shapes = [((2, 3), 0), ((4, 5), 0), ((4, 5), 1), ((2, 3, 4), -1), ((2, 3), 0)]
    feeds = [{"x": np.ones(shape, np.float32), "axes": np.array([axis])} for shape, axis in shapes]
    assert_agrees(source, *feeds)
    (path := tmp_path / "model.onnx").write_bytes(source)
    session = poprt.InferenceSession(path)
    path.write_bytes(source.replace(b"ReduceSum", b"ReduceMax") + b"\x12\x00")
    with pytest.raises(poprt.Fail, match="has changed"):
        session.run(None, feeds[0])


def test_takes_axes_of_one_name_in_different_sizes():
    attention = """g (float[1,2,n,4] q, float[1,2,n,4] k) => (float[1,2,n,4] y) {
      t = Transpose<perm = [0,1,3,2]>(k)  s = MatMul(q, t)  p = Softmax(s)  y = MatMul(p, k) }"""
    random = np.random.default_rng(0)
    feeds = [
        {name: random.random((1, 2, size, 4), np.float32) for name, size in zip("qk", sizes, strict=True)}
        for sizes in [(3, 3), (1, 5), (2, 2)]
    ]
    assert_agrees(model(attention), *feeds)
    with pytest.raises(poprt.InvalidArgument, match="'q'"):
        poprt.InferenceSession(model(attention)).run(None, {**feeds[1], "q": np.ones((1, 3, 1, 4), np.float32)})


@pytest.mark.parametrize("threads", [0, 1])
def test_serves_many_threads(threads):
    session = poprt.InferenceSession(ADD, poprt.SessionOptions(intra_op_num_threads=threads))

    def is_right(number):
        return (session.run(["y"], {**FEED, "a": np.full((number % 7, 2), number, np.float32)})[0] == 2 * number).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(2000)))


def test_offers_futures_and_callbacks():
    session = poprt.InferenceSession(ADD)
    assert_same(session.submit(None, FEED).result(), session.run(None, FEED))
    assert isinstance(session.submit(["w"], FEED).exception(), poprt.InvalidArgument)
    results, done = [], threading.Event()
    session.run_async(["z"], FEED, lambda *result: (results.extend(result), done.set()), "mine")
    assert done.wait(60)
    assert (results[0][0].tolist(), *results[1:]) == ([0, -1, -2, -3], "mine", "")


def test_streams_keep_their_state_apart():
    source = model("g (float[1] x, float[1] sum) => (float[1] y, float[1] next) { next = Add(x, sum) y = Neg(next) }")
    session = poprt.InferenceSession(source)
    first, second = session.open_stream({"next": "sum"}), session.open_stream({"next": "sum"}, {"sum": [10]})
    del session
    assert [each.run(None, {"x": [1]})[0].item() for each in (first, second, first)] == [-1, -11, -2]
    assert first.get_state()["sum"].item() == 2
    with first:
        first.reset()
        assert first.run(None, {"x": [1]})[0].item() == -1
    with pytest.raises(poprt.Error, match="closed"):
        first.run(None, {"x": [1]})


def test_binds_memory():
    session = poprt.InferenceSession(ADD)
    binding, y = session.io_binding(), np.zeros((3, 2), np.float32)
    binding.bind_input("a", "cpu", 0, np.float32, (3, 2), FEED["a"].ctypes.data)
    binding.bind_cpu_input("b", FEED["b"])
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    assert_same([y, binding.copy_outputs_to_cpu()[1]], reference(ADD).run(None, FEED))


def test_another_thread_runs_and_can_stop_a_request():
    session, options = poprt.InferenceSession(model(ENDLESS)), poprt.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(poprt.CancelledError):
        session.run(None, FOREVER, options)
    with pytest.raises(poprt.DeadlineError):
        session.run(None, FOREVER, poprt.RunOptions(timeout=0.01))


@pytest.mark.parametrize("waits_in_the_queue", [False, True])
def test_answers_ctrl_c(waits_in_the_queue):
    session, options = poprt.InferenceSession(model(ENDLESS)), poprt.RunOptions()
    if waits_in_the_queue:
        session.submit(None, FOREVER, options)
        time.sleep(0.05)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(None, FOREVER)
    signal.signal(signal.SIGINT, previous)
    options.terminate = True
    assert session.run(None, {"x": [1.0], "go": False})[0].item() == 1


def test_survives_a_fork_while_it_is_busy():
    script = """
import os, sys, threading, numpy as np, poprt
session = poprt.InferenceSession(sys.argv[1])
feed = {"image": np.ones((64, 1, 8, 8), np.float32)}
expected = session.submit(None, feed).result()[0]
def keep_busy():
    while True: session.run(None, feed)
for _ in range(2): threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(20):
    if (child := os.fork()) == 0:
        is_right = np.allclose(session.run(None, feed)[0], expected) and session.submit(None, feed).result()
        del session
        os._exit(0 if is_right else 1)
    print(os.waitpid(child, 0)[1], end="")
"""
    assert run_script(script, DIGITS) == "0" * 20  # It also exits cleanly, with its daemon threads in mid-request.


def test_an_earlier_exit_handler_can_join_a_thread_that_runs():
    script = """
import atexit, sys, threading
stop = threading.Event()
atexit.register(lambda: (stop.set(), thread.join(), print("joined")))
import numpy as np, poprt
session = poprt.InferenceSession(sys.argv[1])
def work():
    while not stop.is_set(): session.run(None, {"image": np.zeros((64, 1, 8, 8), np.float32)})
thread = threading.Thread(target=work, daemon=True)
thread.start()
"""
    assert "joined" in run_script(script, DIGITS)


def test_an_overridden_dimension_stays_fixed():
    options = poprt.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    session = poprt.InferenceSession(model("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"), options)
    for sizes in [(3, 1), (3, 3)]:
        with pytest.raises(poprt.InvalidArgument):
            session.run(None, {name: np.ones(size, np.float32) for name, size in zip("ab", sizes, strict=True)})


def test_errors_about_strings_use_the_models_own_names():
    session = poprt.InferenceSession(model("g (string[n] x) => (string[n] y) { y = Identity(x) }"))
    with pytest.raises(poprt.InvalidArgument, match=r"'x'.*\[1,1\], but the model takes \[-1\]"):
        session.run(None, {"x": [["a"]]})
    with pytest.raises(poprt.InvalidArgument, match="'x' cannot be a stream's state"):
        session.open_stream({"y": "x"})
