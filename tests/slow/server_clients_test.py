"""Clients that know nothing of us, on published MiniLM. See server.sh."""

import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tritonclient.grpc
import tritonclient.http
from fetch_models import fetch
from servers import Server, save

NAMES = ("input_ids", "attention_mask", "token_type_ids")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    graph = "g (float[1,2] x, float[1,2] s) => (float[1,2] y, float[1,2] t) { y = Add(x, s)  t = Identity(y) }"
    save(folder / "sum/1/model.onnx", graph, "sequence_batching { state { input_name: 's' output_name: 't' } }")
    with Server(fetch("minilm"), folder, "--poll_seconds", 1) as running:
        yield running


@pytest.fixture(scope="module")
def cases():
    random, session = np.random.default_rng(0), onnxruntime.InferenceSession(fetch("minilm"))
    ids = [random.integers(1000, 30000, (random.integers(1, 3), random.integers(1, 129))) for _ in range(64)]
    feeds = [dict(zip(NAMES, (each, np.ones_like(each), np.zeros_like(each)), strict=True)) for each in ids]
    return [(feed, session.run(None, feed)[0]) for feed in feeds]


@pytest.mark.parametrize("module", [tritonclient.http, tritonclient.grpc])
def test_triton_client(server, cases, module):
    def check(case):
        inputs = [module.InferInput(name, x.shape, "INT64").set_data_from_numpy(x) for name, x in case[0].items()]
        with module.InferenceServerClient(server.http if module is tritonclient.http else server.grpc) as client:
            np.testing.assert_allclose(client.infer("model", inputs).as_numpy("last_hidden_state"), case[1], atol=1e-4)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(check, cases))


def test_kserve_client(server, cases):
    script = Path(__file__).with_name("kserve_check.py")
    subprocess.run([sys.executable, script, server.http, server.grpc], input=pickle.dumps(cases[:8]), check=True)


@pytest.mark.parametrize(
    "flags", ["-m model -i http -b 2", "-m model -i grpc", "-m sum -i http", "-m sum -i grpc --streaming"]
)
def test_perf_analyzer(server, flags):
    command = [
        *os.environ["PERF_ANALYZER"].split(),
        *flags.split(),
        "-u",
        server.http if "http" in flags else server.grpc,
    ]
    command += ["--input-data", "zero", "--concurrency-range", "4", "-p", "500", "-s", "999"]
    command += [word for name in NAMES if "model" in flags for word in ("--shape", f"{name}:32")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and re.search(r"throughput: [1-9]", result.stdout), result.stdout + result.stderr
    assert re.search(r"Successful request count: [1-9]", result.stdout)
