"""Times `poprt serve` on MiniLM: against ONNX Runtime behind FastAPI, under overload, and beside bulk work."""

import argparse
import asyncio
import contextlib
import itertools
import os
import resource
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import uvloop
from fetch_models import fetch
from harness import Feed, Turns, print_table
from http_load import HEALTH, Answer, Connection, closed_loop, encode, open_loop

CLIENTS = 16
# Processes, the threads in each that call the model, and ONNX Runtime's threads for each call.
PEER_SETTINGS = [(1, 1, 2), (1, 2, 1), (2, 1, 1)]
RANDOM = np.random.default_rng(0)


def tokens(rows: int, length: int) -> Feed:
    ids = RANDOM.integers(1000, 30000, (rows, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def mixed_lengths(**parameters: int) -> Iterator[bytes]:
    lengths = np.clip(np.random.default_rng(1).normal(64, 64, 500), 1, 128).astype(int)
    return itertools.cycle([encode(tokens(1, length), **parameters) for length in lengths])


@contextlib.contextmanager
def listening(command: list[str], **environment: object) -> Iterator[tuple[int, int]]:
    """The command ends with the flag of its port. Gives that port, and the process's id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with subprocess.Popen([*command, str(port)], env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not answers_on(port):
                time.sleep(0.2)
            yield port, process.pid
        finally:
            process.terminate()


def answers_on(port: int) -> bool:
    with contextlib.suppress(ConnectionError):
        return all(answer.status == 200 for answer in uvloop.run(closed_loop(port, mixed_lengths(), CLIENTS, 1)))
    return False


def rate_of(answers: list[Answer]) -> float:
    return sum(answer.status == 200 for answer in answers) / (answers[-1].end - min(each.start for each in answers))


def percentile(answers: list[Answer], share: float) -> float:
    return float(np.percentile([answer.ms for answer in answers], share))


def saturate(port: int, seconds: float) -> list[Answer]:
    time.sleep(0.2)  # The other side's threads may still spin.
    return list(uvloop.run(closed_loop(port, mixed_lengths(), CLIENTS, seconds)))


def race(ours: int, settings: tuple[int, int, int], pairs: int) -> dict[str, str]:
    processes, pool, threads = settings
    command = [sys.executable, "-m", "uvicorn", "fastapi_peer:app", "--app-dir", str(Path(__file__).parent)]
    command += ["--log-level", "error", "--workers", str(processes), "--port"]
    with listening(command, PEER_MODEL=fetch("minilm"), PEER_POOL=pool, PEER_THREADS=threads) as (theirs, _):
        time.sleep(2 * (processes - 1))  # Until the other process listens too.
        turns = [(saturate(ours, 3), saturate(theirs, 3)) for _ in range(pairs)]
    rates = Turns([rate_of(own) for own, _ in turns], [rate_of(peer) for _, peer in turns])
    return {
        "The peer's processes x callers x threads": f"{processes} x {pool} x {threads}",
        "Requests/s": f"{statistics.median(rates.ours):.0f}",
        "The peer's": f"{statistics.median(rates.theirs):.0f}",
        "Ratio": f"**{rates.ratio():.2f}**",
        "99th percentile ms": f"{statistics.median(percentile(own, 99) for own, _ in turns):.0f}",
        "The peer's ms": f"{statistics.median(percentile(peer, 99) for _, peer in turns):.0f}",
    }


def peak_mb(process: int) -> int:
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) // 1000


async def overload(port: int, process: int, pairs: int) -> list[dict[str, str]]:
    """The rates leave out the first two seconds, in which the queue fills, and the end, in which it empties."""
    seconds, skipped = 10, 2

    def steady_rate(answers: list[Answer]) -> float:
        start = min(answer.start for answer in answers)
        return sum(each.status == 200 and skipped < each.end - start < seconds for each in answers) / (
            seconds - skipped
        )

    idle = [await Connection.to(port) for _ in range(1000)]
    rows = []
    for _ in range(pairs):
        peak = steady_rate(await closed_loop(port, mixed_lengths(), 4 * CLIENTS, seconds))
        answers, health = await asyncio.gather(
            open_loop(port, mixed_lengths(), 5 * peak, seconds),
            closed_loop(port, itertools.repeat(HEALTH), 1, seconds, 0.05),
        )
        assert {answer.status for answer in answers} == {200, 429} and {answer.status for answer in health} == {200}
        rows.append(
            {
                "Peak requests/s": f"{peak:.0f}",
                "Share kept at 5 times that": f"**{steady_rate(answers) / peak:.2f}**",
                "429, 99th percentile ms": f"{percentile([each for each in answers if each.status == 429], 99):.0f}",
                "Slowest health ms": f"{percentile(health, 100):.0f}",
                "Peak MB so far": str(peak_mb(process)),
            }
        )
    for connection in idle:
        connection.writer.close()
    return rows


async def priorities(port: int) -> list[dict[str, str]]:
    bulk = itertools.repeat(encode(tokens(8, 128)))
    rows = []
    for name, clients, priority in [("Alone", 0, 0), ("Beside bulk work", CLIENTS, 0), ("With priority 1", CLIENTS, 1)]:
        query = itertools.repeat(encode(tokens(1, 10), priority=priority))
        batches, queries = await asyncio.gather(
            closed_loop(port, bulk, clients, 8), closed_loop(port, query, 1, 8, 0.037)
        )
        ends = [answer.end for answer in batches]
        rows.append(
            {
                "A query of 10 tokens": name,
                "Median ms": f"{percentile(queries, 50):.1f}",
                "Slowest ms": f"{percentile(queries, 100):.1f}",
                "Most bulk batches that ended meanwhile": str(
                    max(sum(q.start < end < q.end for end in ends) for q in queries)
                ),
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--poprt", required=True)
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    resource.setrlimit(resource.RLIMIT_NOFILE, 2 * resource.getrlimit(resource.RLIMIT_NOFILE)[1:])
    command = [arguments.poprt, "serve", str(fetch("minilm")), "--cache_dir", "", "--grpc_port=-1", "--http_port"]
    with listening(command) as (port, process):
        print_table([race(port, settings, arguments.pairs) for settings in PEER_SETTINGS])
        print_table(uvloop.run(overload(port, process, min(arguments.pairs, 3))))
        print_table(uvloop.run(priorities(port)))


if __name__ == "__main__":
    main()
