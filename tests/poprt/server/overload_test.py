"""Full queues, clients that stall or leave, and shutting down. An endless request holds a model meanwhile."""

import socket

import numpy as np
import pytest
import tritonclient.grpc as grpc
from servers import COUNTER, Server, body_of, read_answer, request_bytes, save, times, wait_until
from tritonclient.utils import InferenceServerException

ONE = np.ones((1, 1), np.float32)


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("POPRT_NUM_THREADS", "1")  # With more, a model has several replicas.
    save(tmp_path / "count.onnx", COUNTER)
    save(tmp_path / "other.onnx", times(2))
    return tmp_path


def send(server, end, **parameters):
    return server.connect(request_bytes("count", body_of(parameters, end=np.array([end]))))


def over_grpc(end):
    return [grpc.InferInput("end", [1], "INT64").set_data_from_numpy(np.array([end]))]


def test_a_full_queue_refuses_only_its_own_priority(models):
    with Server(models, "--max_queue", 2) as server, grpc.InferenceServerClient(server.grpc) as client:
        running = send(server, -1)
        server.await_pending("count", 1)
        waiting = send(server, -1)
        server.await_pending("count", 2)
        assert server.infer("count", end=np.array([3])).startswith("429")
        with pytest.raises(InferenceServerException, match="RESOURCE_EXHAUSTED"):
            client.infer("count", over_grpc(3))
        assert server.infer("other", x=ONE) == [2]
        assert server.infer("count", {"priority": 1}, end=np.array([3])) == [3]
        running.close()
        waiting.close()
        server.await_pending("count", 0)


def test_deadlines_cancel_their_work(models):
    with Server(models) as server, grpc.InferenceServerClient(server.grpc) as client:
        assert server.infer("count", {"timeout": 20_000}, end=np.array([-1])).startswith("504")
        for limit in ({"client_timeout": 0.2}, {"timeout": 20_000}):
            with pytest.raises(InferenceServerException, match="DEADLINE_EXCEEDED"):
                client.infer("count", over_grpc(-1), **limit)
        assert server.infer("count", end=np.array([3])) == [3]


def test_stalled_clients_hold_no_thread_and_are_closed(models):
    def threads():
        with open(f"/proc/{server.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("Threads"))

    with Server(models, "--idle_seconds", 2) as server:
        before = threads()
        stalled = [server.connect(request_bytes("other", body_of(x=ONE))[:cut]) for cut in 100 * (0, 20, -5)]
        assert server.infer("other", x=ONE) == [2]
        assert threads() < before + 10
        assert {connection.recv(1) for connection in stalled} == {b""}


def test_bodies_share_one_budget(models):
    with Server(models, "--max_body_mb", 1, "--max_memory_mb", 1) as server:
        large = np.ones((1, 120_000), np.float32)
        halves = []

        def is_crowded_out():
            """Of two bodies that arrive together, either may be the one that is refused."""
            halves.append(server.connect(request_bytes("other", body_of(x=large))[:-1]))
            return str(server.infer("other", x=large)).startswith("429")

        wait_until(is_crowded_out)
        assert server.infer("other", x=ONE) == [2]
        for half in halves:
            half.close()
        wait_until(lambda: server.infer("other", x=large)[0] == 2)


def test_answers_share_it_too(tmp_path):
    model = save(tmp_path / "m.onnx", "g (int64[1] n) => (float[?] y) { y = ConstantOfShape(n) }")
    with Server(model, "--max_body_mb", 1, "--max_memory_mb", 40) as server:
        assert server.infer("m", n=np.array([11 << 20])).startswith("413")
        large = request_bytes("m", body_of({"binary_data_output": True}, n=np.array([8 << 20])))
        unread = server.connect(large)
        assert unread.recv(12) == b"HTTP/1.1 200"
        assert read_answer(server.connect(large))[0] == 429
        assert server.infer("m", n=np.array([1])) == [0]
        unread.close()
        wait_until(lambda: server.connect(large).recv(12) == b"HTTP/1.1 200")


def test_sigterm_finishes_what_was_accepted(models):
    with Server(models) as server, grpc.InferenceServerClient(server.grpc) as client:
        idle, blocker = server.connect(), send(server, -1)
        server.await_pending("count", 1)
        waiting, answers = send(server, 3), []
        client.async_infer(
            "count", over_grpc(4), lambda result, error: answers.append(error or result.as_numpy("y")[0])
        )
        client.start_stream(lambda result, error: answers.append(str(error) if error else result.as_numpy("y")[0]))
        client.async_stream_infer("count", over_grpc(5))
        server.await_pending("count", 4)
        server.process.terminate()
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        blocker.close()
        assert read_answer(waiting)[1]["outputs"][0]["data"] == [3]
        waiting.shutdown(socket.SHUT_RDWR)
        assert server.process.wait(20) == 0
        wait_until(lambda: {4, 5} <= set(answers))


def test_sigterm_cancels_what_never_ends(models):
    with Server(models, "--drain_seconds", 0) as server:
        endless = send(server, -1)
        server.await_pending("count", 1)
        server.process.terminate()
        assert read_answer(endless)[0] == 503
        assert server.process.wait(20) == 0
