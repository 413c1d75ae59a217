"""Models that change while they are served."""

import shutil
import subprocess
import threading

import numpy as np
import onnx
import pytest
from servers import POPRT, Server, parse, save, times, wait_until

ONE = np.ones((1, 1), np.float32)


def test_a_new_version_replaces_the_old_with_no_failure(tmp_path):
    save(tmp_path / "m/1/model.onnx", times(1))
    answers = []
    with Server(tmp_path) as server:

        def ask():
            while not answers or answers[-1] in ([1], [2], [3], [4]):
                answers.append(server.infer("m", x=ONE))

        client = threading.Thread(target=ask, daemon=True)
        client.start()
        for version in (2, 3, 4, 5):
            save(tmp_path / f"m/{version}/model.onnx", times(version))
            wait_until(lambda version=version: answers[-1:] == [[version]] or not client.is_alive())
        client.join()
        assert answers[-1] == [5] and answers == sorted(answers)
        assert list(server.index()) == [("m", "5")]
        shutil.rmtree(tmp_path / "m/5")
        wait_until(lambda: server.infer("m", x=ONE) == [4])
        shutil.rmtree(tmp_path / "m")
        wait_until(lambda: "the folders are empty" in server.log())
        assert server.infer("m", x=ONE) == [4]
        save(tmp_path / "other.onnx", times(1))
        wait_until(lambda: list(server.index()) == [("other", "1")])


def test_a_broken_file_leaves_the_old_one_serving(tmp_path):
    file = save(tmp_path / "m/1/model.onnx", times(1), "")
    whole = parse(times(2)).SerializeToString()
    with Server(tmp_path) as server:
        file.write_bytes(whole[: len(whole) // 2])
        wait_until(lambda: server.index()["m", "1"][1])
        (tmp_path / "m/2").mkdir()
        wait_until(lambda: "is not a file" in server.index().get(("m", "2"), "  ")[1])
        (tmp_path / "m/config.pbtxt").write_text("max_batch_size: ")
        wait_until(lambda: "line 1" in server.log())
        assert server.infer("m", x=ONE) == [1] and server.index()["m", "1"][0] == "READY"
        assert server.metric("poprt_model_stale", "m") > 0
        (tmp_path / "m/config.pbtxt").write_text("")
        file.write_bytes(whole)
        wait_until(lambda: server.infer("m", x=ONE) == [2])


def test_external_weights_are_watched(tmp_path):
    model = parse(times(0))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(3), "k"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with Server(tmp_path / "m.onnx") as server:
        assert server.infer("m", x=ONE) == [3]
        (tmp_path / "weights").unlink()
        wait_until(lambda: "weights" in server.index()["m", "1"][1])
        (tmp_path / "weights").write_bytes(np.float32(5).tobytes())
        wait_until(lambda: server.infer("m", x=ONE) == [5])


@pytest.mark.parametrize(
    ("policy", "versions"),
    [("all {}", [1, 2, 10]), ("latest { num_versions: 2 }", [2, 10]), ("specific { versions: [1, 2] }", [1, 2])],
)
def test_version_policies(tmp_path, policy, versions):
    for version in (1, 2, 10):
        save(tmp_path / f"m/{version}/model.onnx", times(version), f"version_policy {{ {policy} }}")
    with Server(tmp_path / "m") as server:
        assert server.call("/v2/models/m")[1]["versions"] == list(map(str, versions))
        assert [server.infer(f"m/versions/{version}", x=ONE)[0] for version in versions] == versions
        (tmp_path / "m/config.pbtxt").write_text("")  # As a copy starts.
        wait_until(lambda: "empty or gone" in server.log())
        assert server.infer("m", x=ONE) == versions[-1:]


def test_a_sequence_stays_on_its_version_until_it_is_idle(tmp_path):
    graph = "g (float[1,1] x, float[1,1] s) => (float[1,1] y, float[1,1] t) {{ y = {}(s, x)  t = Identity(y) }}"
    config = "sequence_batching {{ max_sequence_idle_microseconds: {} state {{ input_name: 's' output_name: 't' }} }}"
    save(tmp_path / "m/1/model.onnx", graph.format("Add"), config.format(10**9))
    with Server(tmp_path) as server:
        assert server.infer("m", {"sequence_id": 1, "sequence_start": True}, x=ONE) == [1]
        save(tmp_path / "m/2/model.onnx", graph.format("Sub"), config.format(1))
        wait_until(lambda: server.infer("m", {"sequence_id": 2, "sequence_start": True}, x=ONE) == [-1])
        wait_until(lambda: "not open" in server.infer("m", {"sequence_id": 2}, x=ONE))
        assert server.infer("m", {"sequence_id": 1}, x=ONE) == [2]


def test_loading_by_request_stays_in_the_folder(tmp_path):
    save(tmp_path / "models/m.onnx", times(2))
    save(tmp_path / "secret/1/model.onnx", times(9))
    with Server(tmp_path / "models", "--allow_load") as server:
        for name in ("..%2Fsecret", "..", str(tmp_path / "secret").replace("/", "%2F")):
            assert server.call(f"/v2/repository/models/{name}/load", b"")[0] == 404
        assert server.call("/v2/repository/models/m/load", b'{"parameters": {"config": "{}"}}')[0] == 400
        assert server.call("/v2/repository/models/m/unload", b"")[0] == 200
        assert server.infer("m", x=ONE).startswith("503")
        assert server.index() == {("m", ""): ("UNAVAILABLE", "unloaded")}
        assert server.call("/v2/repository/models/m/load", b"{}")[0] == 200
        assert server.infer("m", x=ONE) == [2]


def test_archives_are_cached(tmp_path):
    file = save(tmp_path / "m.onnx", times(2))
    stamps = []
    for _ in range(2):
        with Server(file, "--cache_dir", tmp_path / "cache") as server:
            assert server.infer("m", x=ONE) == [2]
        (archive,) = (tmp_path / "cache").iterdir()
        stamps.append(archive.stat().st_mtime_ns)
    assert stamps[0] == stamps[1]


def test_a_start_that_fails_says_why(tmp_path):
    def error(*arguments):
        command = [POPRT, "serve", "--cache_dir", "", "--http_port", "0", *arguments]
        command += [] if "--grpc_port" in arguments else ["--grpc_port", "0"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1
        return result.stderr

    assert "found no model" in error(tmp_path)
    assert "No such file" in error(tmp_path / "absent")
    file = save(tmp_path / "m/1/model.onnx", times(2), 'input { name: "x" data_type: TYPE_INT64 }')
    assert "'x' is TYPE_INT64 in the configuration, but TYPE_FP32 in the model" in error(tmp_path)
    assert "the same name" in error(file, file)
    assert "cannot carry" in error(
        save(tmp_path / "s.onnx", "g (float[1] x) => (seq(float[1]) y) { y = SequenceConstruct(x) }")
    )
    with Server(file, tmp_path / "s.onnx", "--keep_going") as server:
        assert server.index()["s", "1"][0] == "UNAVAILABLE"
        assert "--grpc_port" in error(file, "--grpc_port", server.grpc.split(":")[1])


def test_control_inputs_and_a_state_that_is_the_only_output(tmp_path):
    graph = """g (float[n,1] x, float[n,m] s, float[n,1] go, int32[n,1] end, uint64[n,1] id) => (float[n,m] t) {
      kept = Mul(s, go)  e = Cast<to = 1>(end)  i = Cast<to = 1>(id)  t = Sum(kept, x, e, i) }"""
    config = """max_batch_size: 4  sequence_batching {
      control_input [ { name: "go" control [ { kind: CONTROL_SEQUENCE_START fp32_false_true: [ 1, 0 ] } ] },
                      { name: "end" control [ { kind: CONTROL_SEQUENCE_END int32_false_true: [ 0, 1000 ] } ] },
                      { name: "id" control [ { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 } ] } ]
      state [ { input_name: "s" output_name: "t" dims: [ -1 ] } ] }"""
    save(tmp_path / "m/1/model.onnx", graph, config)
    with Server(tmp_path) as server:
        steps = [{"sequence_start": True}, {}, {"sequence_end": True}]
        assert [server.infer("m", {"sequence_id": 10} | step, x=ONE) for step in steps] == [[11], [22], [1033]]


def test_a_failed_end_can_be_retried_and_a_failed_start_opens_nothing(tmp_path):
    graph = """g (int64[1] i, float[1] s) => (float[1] y, float[1] t) <float[1] one = {1}> {
      x = Gather(one, i)  y = Add(s, x)  t = Identity(y) }"""
    save(tmp_path / "m/1/model.onnx", graph, "sequence_batching { state { input_name: 's' output_name: 't' } }")
    with Server(tmp_path) as server:

        def step(index, *flags):
            return server.infer(
                "m", {"sequence_id": 1} | {f"sequence_{flag}": True for flag in flags}, i=np.array([index])
            )

        assert step(0, "start") == [1] and step(7, "end").startswith("400") and step(0, "end") == [2]
        assert step(0, "start") == [1] and step(7, "start").startswith("400") and "not open" in step(0)


def test_settings_that_must_not_stop_or_mislead(tmp_path):
    graph = "g (float[n,m] x, float k) => (float[n,m] y) <float k = {2}> { y = Mul(x, k) }"
    config = """max_batch_size: 2  input { name: "k" optional: true }  output { name: "y" dims: [ 1 ] }
      dynamic_batching { default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 1 } }"""
    save(tmp_path / "m/1/model.onnx", graph, config)
    with Server(tmp_path) as server:
        assert server.infer("m", x=ONE) == [2] and "DELAY" in server.log() and "optional" in server.log()
        assert "output 'y': it is [1,3]" in server.infer("m", x=np.ones((1, 3), np.float32))
