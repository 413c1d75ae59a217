"""Kills a replica under load, and then a replica's server. See ray.sh, whose two nodes it needs."""

import collections
import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import ray
import tritonclient.http as http
from ray import serve
from servers import save, times, wait_until
from tritonclient.utils import InferenceServerException

import poprt.ray

PROXIES = ["10.77.0.1:8000", "10.77.0.2:8000"]
HEADERS = {"Authorization": "Bearer sesame"}
folder = Path(sys.argv[1])
save(folder / "double.onnx", times(2))
ray.init("10.77.0.1:6379", log_to_driver=False)
wait_until(lambda: len(ray.nodes()) == 2, 200)
serve.start(http_options={"host": "0.0.0.0"})
serve.run(poprt.ray.application(folder, num_replicas=2, token="sesame"))

numbers, counts, moments, is_over = itertools.count(), collections.Counter(), [], threading.Event()


def load(address):
    while not is_over.is_set():
        x = np.full((1, 3), next(numbers), np.float32)
        try:
            with http.InferenceServerClient(address) as client:
                inputs = [http.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)]
                y = client.infer("double", inputs, headers=HEADERS).as_numpy("y")
        except (InferenceServerException, OSError):
            counts["failed"] += 1
        else:
            counts["right" if np.array_equal(y, 2 * x) else "wrong"] += 1
            moments.append(time.monotonic())
        time.sleep(0.01)


def servers():
    """Only this test's own name its folder."""
    processes = psutil.process_iter(["name", "cmdline"])
    return [
        each
        for each in processes
        if each.info["name"] == "poprt-server" and str(folder) in (each.info["cmdline"] or [])
    ]


def await_more_answers():
    before = counts["right"]
    wait_until(lambda: counts["right"] > before + 500)


def is_whole_without(gone):
    deployment = serve.status().applications["default"].deployments["poprt"]
    return len(servers()) == 2 and gone not in servers() and deployment.replica_states == {"RUNNING": 2}


with http.InferenceServerClient(PROXIES[1]) as client:
    assert client.is_server_ready() and client.get_model_metadata("double", headers=HEADERS)["name"] == "double"
    assert not client.is_model_ready("double")  # It has no token.
assert [each.environ()["POPRT_NUM_THREADS"] for each in servers()] == ["1", "1"]
assert len({os.readlink(f"/proc/{each.pid}/ns/net") for each in servers()}) == 2
for address in 2 * PROXIES:
    threading.Thread(target=load, args=(address,), daemon=True).start()
await_more_answers()
for victim in ("replica", "server"):
    server, start, failed = servers()[0], time.monotonic(), counts["failed"]
    os.kill(server.ppid() if victim == "replica" else server.pid, signal.SIGKILL)
    wait_until(lambda server=server: time.sleep(0.5) or is_whole_without(server), 120)
    print(
        f"A {victim} was killed: {counts['failed'] - failed} requests failed, "
        f"and Ray restored it in {time.monotonic() - start:.0f} s"
    )
    await_more_answers()
is_over.set()
print(dict(counts), f"and the longest time with no answer was {np.diff(sorted(moments)).max():.2f} s")
assert counts["wrong"] == 0 and counts["failed"] < counts["right"] / 20
serve.shutdown()
wait_until(lambda: not servers())
