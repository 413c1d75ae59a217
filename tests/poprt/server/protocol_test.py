"""What clients see of a server whose models stay as they are."""

import queue
import subprocess

import numpy as np
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
from servers import POPRT, Server, body_of, read_answer, request_bytes, save, times
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ONES = np.ones((1, 2), np.float32)
ODD_NAME = 'a "b" é\\%'
SUM = "g (float[n,2] x, float[n,2] s) => (float[n,2] y, float[n,2] t) { y = Add(x, s)  t = Identity(y) }"
STATE = """max_batch_size: 4
  sequence_batching { state [ { input_name: "s" output_name: "t" data_type: TYPE_FP32 dims: [ 2 ] } ] }"""
TOKENS = """g (int64[n,m] ids, int64[n,m] attention_mask) => (float[n,m,2] y) <float[3,2] table = {1, 2, 3, 4, 5, 6}> {
  e = Gather(table, ids)  axes = Constant<value = int64[1] {2}>()  f = Cast<to = 1>(attention_mask)
  u = Unsqueeze(f, axes)  y = Mul(e, u) }"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, sources = tmp_path_factory.mktemp("models"), tmp_path_factory.mktemp("sources")
    save(folder / "double.ONNX", times(2))
    save(folder / f"{ODD_NAME}.onnx", times(3))
    save(folder / "shout/model.onnx", "g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }")
    save(folder / "sum/1/model.onnx", SUM, STATE)
    save(
        folder / "shaped/3/model.onnx",
        times(2, "n"),
        """max_batch_size: 2  instance_group [ { kind: KIND_CPU } ]
        input [ { name: "x" data_type: TYPE_FP32 dims: [ 1 ] reshape: { shape: [ ] } } ]
        output [ { name: "y" data_type: TYPE_FP32 dims: [ 1 ] reshape: { shape: [ ] } } ]""",
    )
    save(
        folder / "labels.onnx",
        """g (float[n,2] x) => (seq(map(int64, float[])) y) {
          y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(x) }""",
    )
    for name, graph, flags in [
        ("rows", times(2, "n,2"), ["--batch_size", "4"]),
        ("mixed", "g (float[n,2] x) => (float[n,2] y) { y = Softmax<axis = 0>(x) }", ["--batch_size", "4"]),
        ("packed", TOKENS, ["--pack", "--dim", "n=2", "m=8"]),
    ]:
        subprocess.run(
            [POPRT, "compile", save(sources / "m.onnx", graph), "-o", folder / f"{name}.popef", *flags], check=True
        )
    with Server(folder, "--max_body_mb", 1) as running:
        yield running


@pytest.fixture(params=[http, grpc], ids=["http", "grpc"])
def module(request):
    return request.param


@pytest.fixture
def client(module, server):
    with module.InferenceServerClient(server.http if module is http else server.grpc) as each:
        yield each


def tensor(module, array, name="x"):
    return module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)


def test_health_and_metadata(module, client):
    as_json = {"as_json": True} if module is grpc else {}
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("shaped", "3")
    assert not client.is_model_ready("absent") and not client.is_model_ready("shaped", "1")
    assert client.get_server_metadata(**as_json)["name"] == "poprt"
    (x,) = client.get_model_metadata("double", **as_json)["inputs"]
    assert (x["name"], x["datatype"], list(map(int, x["shape"]))) == ("x", "FP32", [-1, -1])
    config = client.get_model_config("shaped", **as_json)
    config = config.get("config", config)
    assert (config["max_batch_size"], config["input"][0]["data_type"]) == (2, "TYPE_FP32")
    assert list(map(int, config["output"][0]["dims"])) == [1]
    index = client.get_model_repository_index(**as_json)
    rows = index["models"] if as_json else index
    assert ("shaped", "3", "READY") in [(row["name"], row["version"], row["state"]) for row in rows]


def test_numbers_and_strings(module, client):
    x = np.array([[1.5, np.nan, -np.inf]], np.float32)
    result = client.infer("double", [tensor(module, x)], request_id="é")
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * x)
    assert (result.get_response().id if module is grpc else result.get_response()["id"]) == "é"
    texts = np.array([b"a\0b", b"", "é".encode()], object)
    assert client.infer("shout", [tensor(module, texts)]).as_numpy("y").tolist() == [2 * text for text in texts]
    assert client.infer("double", [tensor(module, np.ones((0, 3), np.float32))]).as_numpy("y").shape == (0, 3)
    assert client.infer(ODD_NAME, [tensor(module, ONES)]).as_numpy("y").tolist() == [[3, 3]]


def test_json_tensors_keep_nan(server):
    x = np.array([[0.1, np.nan, np.inf]], np.float32)
    as_json = http.InferInput("x", x.shape, "FP32").set_data_from_numpy(x, binary_data=False)
    with http.InferenceServerClient(server.http) as client:
        result = client.infer("double", [as_json], outputs=[http.InferRequestedOutput("y", binary_data=False)])
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * x)
    assert server.infer("double", x=x) == [0.2, "NaN", "Infinity"]


def test_typed_contents(server):
    message = service_pb2.ModelInferRequest(model_name="double")
    message.inputs.add(name="x", datatype="FP32", shape=[1, 2]).contents.fp32_contents.extend([1, 2])
    with grpc.InferenceServerClient(server.grpc) as client:
        assert np.frombuffer(client._client_stub.ModelInfer(message).raw_output_contents[0], "f4").tolist() == [2, 4]


def test_errors_name_their_cause(module, client):
    def error(model="double", inputs=None, **options):
        with pytest.raises(InferenceServerException) as caught:
            client.infer(model, [tensor(module, ONES)] if inputs is None else inputs, **options)
        return str(caught.value)

    assert "unknown model 'absent'" in error("absent")
    assert "no version '2'" in error(model_version="2")
    assert "'x' is missing" in error(inputs=[])
    assert "unknown input 'z'" in error(inputs=[tensor(module, ONES, "z")])
    assert "is INT32 [1,2], but the model takes FP32" in error(inputs=[tensor(module, ONES.astype(np.int32))])
    assert "twice" in error(inputs=2 * [tensor(module, ONES)])
    assert "unknown output 'z'" in error(outputs=[module.InferRequestedOutput("z")])
    assert "classification" in error(outputs=[module.InferRequestedOutput("y", class_count=2)])
    assert "max_batch_size is 2" in error("shaped", [tensor(module, np.ones((3, 1), np.float32))])
    too_large = error(inputs=[tensor(module, np.ones((1, 1 << 20), np.float32))])
    assert ("413" if module is http else "RESOURCE_EXHAUSTED") in too_large
    with pytest.raises(InferenceServerException, match="--allow_load"):
        client.unload_model("double")


def test_every_answer_over_http_is_json(server):
    assert server.call("/v2/health/live") == (200, {"live": True})
    assert server.call("/v2/health/ready") == (200, {"ready": True})
    assert server.call("/v2/models/double/ready") == (200, {"name": "double", "ready": True})
    for status, answer in [
        (404, server.call("/v1")),
        (404, server.call("/v2/models/%ff%0a")),
        (400, server.call("/v2/models/%f")),
        (405, server.call("/v2/models/double/infer")),
        (400, server.call("/v2/models/double/infer", b"{")),
        (415, server.call("/v2/models/double/infer", b"{}", {"Content-Encoding": "gzip"})),
        (403, server.call("/v2", None, {"Origin": "http://page.example"})),
        (400, read_answer(server.connect(b"\x16\x03 nonsense\r\n\r\n"))),
        (400, read_answer(server.connect(b"GET /v2 HTTP/1.1\r\nA: " + 100_000 * b"a"))),
    ]:
        assert (answer[0], list(answer[1])) == (status, ["error"])


def test_chunks_pipelining_and_expect(server):
    body = body_of(x=ONES)
    head = b"POST /v2/models/double/infer HTTP/1.1\r\nHost: h\r\n"
    with server.connect(head + b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n") as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b"")))
        assert read_answer(connection)[1]["outputs"][0]["data"] == [2, 2]
        connection.sendall(request_bytes("double", body) + b"HEAD /v2 HTTP/1.1\r\nConnection: close\r\n\r\n")
        both = connection.makefile("rb").read()
        assert both.count(b"200 OK") == 2 and both.endswith(b"\r\n\r\n")


def test_a_configuration_is_honoured(server):
    assert "ignored: instance_group (line 1)" in server.log()
    (y,) = server.call("/v2/models/shaped/infer", body_of(x=ONES.T))[1]["outputs"]
    assert (y["shape"], y["data"]) == ([2, 1], [2, 2])


def test_archives_share_batches_only_where_that_is_proven(server):
    assert server.call("/v2/models/rows")[1]["inputs"][0]["shape"] == [-1, 2]
    assert server.infer("rows", x=np.arange(10, dtype=np.float32).reshape(5, 2)) == list(range(0, 20, 2))
    assert server.call("/v2/models/mixed")[1]["inputs"][0]["shape"] == [4, 2]
    assert server.infer("mixed", x=ONES).startswith("400")
    ids = np.array([[2, 0, 1]])
    assert server.infer("packed", ids=ids, attention_mask=np.ones_like(ids)) == [5, 6, 1, 2, 3, 4]
    assert server.infer("packed", ids=ids.T, attention_mask=np.ones_like(ids.T)).startswith("400")


def test_a_zip_map_is_its_matrix(server):
    assert server.infer("labels", x=np.array([[1, 2], [3, 4]], np.float32)) == [1, 2, 3, 4]


def test_sequences_keep_their_own_state(module, client):
    def add(sequence, **options):
        return client.infer("sum", [tensor(module, ONES)], sequence_id=sequence, **options).as_numpy("y")[0, 0]

    assert [add(7, sequence_start=True), add("7", sequence_start=True), add(7), add(7), add("7")] == [1, 1, 2, 3, 2]
    assert [add(7, sequence_start=True), add(7, sequence_end=True)] == [1, 2]
    with pytest.raises(InferenceServerException, match="sequence 7 is not open"):
        add(7)
    with pytest.raises(InferenceServerException, match="sequence_id"):
        add(0)
    given = [tensor(module, ONES), tensor(module, 10 * ONES, "s")]
    assert client.infer("sum", given, sequence_id=8, sequence_start=True).as_numpy("y")[0, 0] == 11


def test_a_stream_keeps_its_order_and_outlives_an_error(server):
    answers = queue.Queue()
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(lambda result, error: answers.put(str(error) if error else result.as_numpy("y")[0, 0]))
        client.async_stream_infer("absent", [tensor(grpc, ONES)])
        for step in range(600):
            client.async_stream_infer("sum", [tensor(grpc, ONES)], sequence_id=9, sequence_start=step == 0)
        assert "unknown model" in answers.get(timeout=60)
        assert [answers.get(timeout=60) for _ in range(600)] == list(range(1, 601))


def test_statistics_and_metrics(server):
    def counts():
        (model,) = server.call("/v2/models/double/stats")[1]["model_stats"]
        times = model["inference_stats"]
        names = ("request_success", "request_failure", "count", "exec_count")
        return np.array(
            [
                [times["success"]["count"], times["fail"]["count"], model["inference_count"], model["execution_count"]],
                [server.metric(f"nv_inference_{name}", "double") for name in names],
            ]
        )

    before = counts()
    server.infer("double", x=np.ones((3, 2), np.float32))
    server.infer("double", z=ONES)
    assert (counts() - before).tolist() == 2 * [[1, 1, 3, 1]]
    assert r'nv_inference_count{model="a \"b\" é\\%",version="1"}' in server.call("/metrics")[1]
    with grpc.InferenceServerClient(server.grpc) as client:
        assert client.get_inference_statistics("double").model_stats[0].inference_count == counts()[0, 2]
