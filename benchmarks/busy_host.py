"""Times a request of under a millisecond against ONNX Runtime, while other processes keep every core busy."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from harness import Poprt, milliseconds, print_table, session
from random_nodes import Maker

REQUESTS = 1000


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run busy_host", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--pairs", type=int, default=5, help="turns of each side")
    settings = parser.parse_args()
    maker = Maker(0)
    x = maker.given(maker.floats(16, 256))
    for _ in range(6):
        x = maker.node("Relu", maker.node("MatMul", x, maker.constant(maker.floats(256, 256) / 10)))

    turns: dict[str, list[list[float]]] = {"PopRT": [], "ONNX Runtime": []}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as others:
        poprt = Poprt(settings.poprt, Path(folder))
        (model := poprt.folder / "model.onnx").write_bytes(maker.model())
        archive = poprt.compile(model, {}, "--ipu_version", "cpu")
        for _ in os.sched_getaffinity(0):
            others.callback(others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)

        def peer_turn() -> list[float]:
            peer = session(model, poprt.threads, optimise=True)  # Its threads end with it, and spin in no turn of ours.
            times = [milliseconds(lambda: peer.run(None, maker.feed)) for _ in range(REQUESTS)]
            return list(np.percentile(times, [50, 90, 99]))

        for _ in range(settings.pairs):
            latency = poprt.bench(archive, maker.feed, REQUESTS)["latency_ms"]
            turns["PopRT"].append([latency["median"], latency["p90"], latency["p99"]])
            turns["ONNX Runtime"].append(peer_turn())
    columns = ["Median ms", "90th percentile", "99th percentile"]
    print_table(
        [
            {"On a busy host": side}
            | {name: f"{statistics.median(turn[index] for turn in own):.2f}" for index, name in enumerate(columns)}
            for side, own in turns.items()
        ]
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
