"""A million requests over both protocols, through reloads, bad requests and dropped connections. See server.sh."""

import asyncio
import collections
import itertools
import json
import os
import random
import shutil
from pathlib import Path

import grpc
import numpy as np
import uvloop
from servers import Server, request_bytes, save
from tritonclient.grpc import service_pb2, service_pb2_grpc

REQUESTS = int(os.environ.get("POPRT_REQUESTS", 1_000_000))
BASES = {"a": 0, "b": 10**6}


def save_version(folder, model, version):
    """Each model and version gives an answer of its own, and a request with a negative number fails as it runs."""
    graph = f"""g (int64[n] x) => (int64[n] y)
      <int64 k = {{{BASES[model] + version}}}, int64 zero = {{0}}, int64[1] table = {{0}}> {{
      bad = Min(x, zero)  nothing = Gather(table, bad)  sum = Add(x, nothing)  y = Add(sum, k) }}"""
    return save(folder / model / str(version) / "model.onnx", graph)


class Trial:
    def __init__(self, server):
        self.server, self.numbers, self.counts, self.random = (
            server,
            itertools.count(2),
            collections.Counter(),
            random.Random(0),
        )
        self.versions = set()

    def requests(self):
        while self.counts["right"] < REQUESTS:
            number = next(self.numbers)
            is_bad = self.random.random() < 0.01
            yield (
                self.random.choice("ab"),
                str(number),
                self.random.randint(1, 8) * [(-1 if is_bad else 1) * number * 10**7],
            )

    def check(self, request, name, version, identity, values):
        model, sent, data = request
        assert (name, identity, values) == (model, sent, [x + BASES[model] + int(version) for x in data])
        self.versions.add((name, version))
        self.counts["right"] += 1

    async def over_http(self):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
        for request in self.requests():
            model, identity, data = request
            body = json.dumps(
                {"id": identity, "inputs": [{"name": "x", "datatype": "INT64", "shape": [len(data)], "data": data}]}
            )
            chance = self.random.random()
            message = request_bytes(model, body.encode()[: -3 if chance > 0.99 else None])
            if chance < 0.005:
                writer.write(message[: self.random.choice([None, 30, -5])])
                writer.transport.abort()
                self.counts["dropped"] += 1
                reader, writer = await asyncio.open_connection("127.0.0.1", self.server.port)
                continue
            writer.write(message)
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)
            answer = json.loads(await reader.readexactly(int(head.split(b"Content-Length:")[1].split()[0])))
            if chance > 0.99 or data[0] < 0:
                assert head[9:12] == b"400"
                self.counts["refused"] += 1
            else:
                self.check(
                    request, answer["model_name"], answer["model_version"], answer["id"], answer["outputs"][0]["data"]
                )
        writer.close()

    async def over_grpc(self, stub):
        for request in self.requests():
            model, identity, data = request
            message = service_pb2.ModelInferRequest(
                model_name=model, id=identity, raw_input_contents=[np.array(data).tobytes()]
            )
            message.inputs.add(name="x", datatype="INT64", shape=[len(data)])
            call = stub.ModelInfer(message, timeout=60)
            if self.random.random() < 0.005:
                await asyncio.sleep(0)
                call.cancel()
                self.counts["dropped"] += 1
            elif data[0] < 0:
                assert await call.code() == grpc.StatusCode.INVALID_ARGUMENT
                self.counts["refused"] += 1
            else:
                answer = await call
                values = np.frombuffer(answer.raw_output_contents[0], np.int64).tolist()
                self.check(request, answer.model_name, answer.model_version, answer.id, values)
                self.counts["of them over gRPC"] += 1

    async def reload(self, folder):
        for version in itertools.count(2):
            for model in BASES:
                file = save_version(folder, model, version)
                if version % 5 == 0:
                    file.write_bytes(file.read_bytes()[:50])
                shutil.rmtree(folder / model / str(version - 10), ignore_errors=True)
            await asyncio.sleep(0.3)

    async def run(self, folder):
        reloading = asyncio.create_task(self.reload(folder))
        async with grpc.aio.insecure_channel(self.server.grpc) as channel:
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            await asyncio.gather(*(self.over_http() for _ in range(32)), *(self.over_grpc(stub) for _ in range(16)))
        assert reloading.cancel()


def test_no_answer_is_wrong_lost_or_misrouted(tmp_path):
    for model in BASES:
        save_version(tmp_path, model, 1)
    with Server(tmp_path, "--poll_seconds", 0.05) as server:
        trial = Trial(server)
        uvloop.run(trial.run(tmp_path))
        peak = Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    print(dict(trial.counts), f"from {len(trial.versions)} versions; the server's peak was {int(peak) // 1000} MB")
    assert len(trial.versions) > 2 * len(BASES)
