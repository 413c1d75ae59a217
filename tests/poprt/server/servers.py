"""A server on free ports of the loopback interface, and small models for it. $POPRT is the command."""

import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time

import onnx
import onnx.parser
from tritonclient.utils import np_to_triton_dtype

POPRT = os.environ["POPRT"]

# It counts up to `end`, so a negative one never ends.
COUNTER = """g (int64[1] end) => (int64[1] y) <int64[1] zero = {0}, int64[1] one = {1}, bool yes = {1}> {
  y = Loop("", yes, zero) <body = b (int64 i, bool go, int64[1] s) => (bool[1] on, int64[1] n) {
    n = Add(s, one)  isEnd = Equal(n, end)  on = Not(isEnd) }> }"""


def times(factor, shape="n,m"):
    return f"g (float[{shape}] x) => (float[{shape}] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}"


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "ai.onnx.ml": 3]> {graph}')


def save(path, graph, config=None):
    """A configuration goes beside the folder of the version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if config is not None:
        (path.parent.parent / "config.pbtxt").write_text(config)
    path.write_bytes(parse(graph).SerializeToString())
    return path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def body_of(parameters=None, **arrays):
    inputs = [
        {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape, "data": array.tolist()}
        for name, array in arrays.items()
    ]
    return json.dumps({"inputs": inputs, "parameters": parameters or {}}).encode()


def request_bytes(model, body):
    return f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: h\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def read_answer(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer.status, json.load(answer)


class Server:
    def __init__(self, *arguments, environment=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        defaults = {"--http_port": 0, "--grpc_port": 0, "--poll_seconds": 0.02, "--cache_dir": ""}
        flags = [word for flag, value in defaults.items() if flag not in arguments for word in (flag, value)]
        command = [POPRT, "serve", *map(str, [*arguments, *flags])]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=self._log, text=True, env=os.environ | (environment or {})
        )
        addresses = re.findall(r"127\.0\.0\.1:\d+", self.process.stdout.readline())
        assert addresses, self.log()
        self.http, self.grpc = addresses
        self.port = int(self.http.split(":")[1])

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill() if failure else self.process.terminate()
        assert self.process.wait(60) == 0 or failure, self.log()

    def log(self):
        with open(self._log.name) as log:
            return log.read()

    def connect(self, sends=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), 60)
        connection.sendall(sends)
        return connection

    def call(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.http, timeout=60)
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        answer = connection.getresponse()
        text = answer.read().decode()
        connection.close()
        is_json = answer.getheader("Content-Type") == "application/json"
        return answer.status, json.loads(text, parse_constant=AssertionError) if is_json else text

    def infer(self, model, parameters=None, **arrays):
        """The first output's data, or else the status and the message."""
        status, answer = self.call(f"/v2/models/{model}/infer", body_of(parameters, **arrays))
        return answer["outputs"][0]["data"] if status == 200 else f"{status} {answer['error']}"

    def index(self):
        rows = self.call("/v2/repository/index", b"")[1]
        return {(row["name"], row["version"]): (row["state"], row["reason"]) for row in rows}

    def metric(self, name, model):
        return sum(map(float, re.findall(rf'^{name}{{model="{model}".*}} (.+)$', self.call("/metrics")[1], re.M)))

    def await_pending(self, model, count):
        wait_until(lambda: self.metric("nv_inference_pending_request_count", model) == count)
