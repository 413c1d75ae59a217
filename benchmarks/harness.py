"""What the benchmarks share: the poprt command, ONNX Runtime, and measuring in turns. All times are wall-clock."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

TOLERANCE = 1e-3
# One rounding that falls the other way changes what follows, so even ONNX Runtime differs from itself.
LEAST_INT8_COSINE = 0.99
WARM_UP_RUNS = 3  # As many as `poprt bench` makes.
TURN_SECONDS = 0.25

# Linux counts a parent's memory in its child's peak, so a small process in between does the measuring.
MEASURE_CHILD = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


class FailedError(Exception):
    """The poprt command has refused something."""


@dataclass
class Poprt:
    path: str
    folder: Path  # For its files.
    threads: int = 2
    preload: str = ""

    def environment(self, simulator: str = "fast") -> dict[str, str]:
        return {
            **os.environ,
            "POPRT_NUM_THREADS": str(self.threads),
            "POPRT_SIMULATOR": simulator,
            "LD_PRELOAD": self.preload,
        }

    def __call__(self, *arguments: object, simulator: str = "fast") -> str:
        command = [self.path, *map(str, arguments)]
        result = subprocess.run(command, env=self.environment(simulator), capture_output=True, text=True)
        if result.returncode == 1:
            raise FailedError(result.stderr.removeprefix("poprt: ").strip())
        result.check_returncode()
        return result.stdout

    def input_flags(self, feed: Feed, flag: str = "--input") -> list[str]:
        flags = []
        for index, (name, array) in enumerate(feed.items()):
            np.save(self.folder / f"input_{index}.npy", array)
            flags += [flag, f"{name}={self.folder}/input_{index}.npy"]
        return flags

    def compile(self, model: Path, feed: Feed, *flags: str, name: str = "model") -> Path:
        archive = self.folder / f"{name}.popef"
        self("compile", model, "-o", archive, *flags, *shape_flags(feed))
        return archive

    def compile_cost(self, model: Path, archive: Path, *flags: object) -> tuple[float, int]:
        archive.unlink(missing_ok=True)
        return self.cost("compile", model, *flags, "-o", archive)

    def cost(self, *arguments: object) -> tuple[float, int]:
        """Returns the milliseconds and the peak memory of a command."""
        measuring = [sys.executable, "-S", "-c", MEASURE_CHILD, self.path, *map(str, arguments)]
        seconds, peak = subprocess.check_output(measuring, env=self.environment()).split()
        return 1000 * float(seconds), int(peak)

    def run(self, archive: Path, feed: Feed, simulator: str = "fast") -> list[NDArray[Any]]:
        listing = self("run", archive, "--output_dir", self.folder, *self.input_flags(feed), simulator=simulator)
        return [np.load(self.folder / f"output_{index}.npy") for index in range(len(listing.splitlines()))]

    def bench(self, archive: Path, feed: Feed, runs: int, simulator: str = "fast") -> Any:
        flags = ["--iterations", runs, "--json", *self.input_flags(feed)]
        return json.loads(self("bench", archive, *flags, simulator=simulator))

    def latency(self, archive: Path, feed: Feed, runs: int) -> float:
        return float(self.bench(archive, feed, runs)["latency_ms"]["median"])


def shape_flags(feed: Feed) -> list[str]:
    return [f"--input_shape={name}={','.join(map(str, array.shape))}" for name, array in feed.items() if array.ndim]


def session(model: Path | bytes, threads: int, optimise: bool) -> Any:
    """ONNX Runtime's optimisations stay off where it is the reference for values."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_session(package: Any, model: Path, threads: int) -> Any:
    """Of poprt or of onnxruntime, as a user would open it."""
    options = package.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return package.InferenceSession(str(model), options)


def seeded_feed(peer: Any, batch: int, tokens: int = 128, real_share: float = 1.0) -> Feed:
    """Images or tokens for a session's inputs. Tokens past `real_share` of the sequence are padding."""
    random = np.random.default_rng(0)
    feed: Feed = {}
    for declared in peer.get_inputs():
        if declared.type == "tensor(float)":
            feed[declared.name] = random.standard_normal([batch, *declared.shape[1:]], np.float32)
            continue
        real = np.arange(tokens) < math.ceil(real_share * tokens)
        low, high = {"input_ids": (1000, 30000), "attention_mask": (1, 2)}.get(declared.name, (0, 2))
        element = np.int32 if declared.type == "tensor(int32)" else np.int64
        feed[declared.name] = (random.integers(low, high, (batch, tokens)) * real).astype(element)
    return feed


def peer_latency(request: Callable[[], object], runs: int) -> float:
    times = [milliseconds(request) for _ in range(WARM_UP_RUNS + runs)]
    time.sleep(0.1)  # Its threads spin for a while, and must not do so in our turn.
    return statistics.median(times[WARM_UP_RUNS:])


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    return float(np.vdot(a, b) / np.linalg.norm(a.ravel()) / np.linalg.norm(b.ravel()))


@dataclass
class Turns:
    """Pairs of measurements that were taken one after the other, which cancels most of a shared machine's noise."""

    ours: list[float]
    theirs: list[float]

    @classmethod
    def take(cls, pairs: int, ours: Callable[[], float], theirs: Callable[[], float]) -> "Turns":
        results = [(ours(), theirs()) for _ in range(pairs)]
        return cls([pair[0] for pair in results], [pair[1] for pair in results])

    def ratio(self) -> float:
        return statistics.median(a / b for a, b in zip(self.ours, self.theirs, strict=True))


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = action()  # Kept, so that its destruction is not timed.
    elapsed = time.perf_counter() - start
    del result
    return 1000 * elapsed


def runs_for(latency_ms: float) -> int:
    return max(3, round(1000 * TURN_SECONDS / latency_ms))


def largest_error(actual: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """Relative to each output's largest value."""
    if [(array.shape, array.dtype) for array in actual] != [(array.shape, array.dtype) for array in expected]:
        return math.inf
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in zip(actual, expected, strict=True)]))


def print_table(rows: list[dict[str, str]]) -> None:
    print()
    for cells in [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]:
        print("| " + " | ".join(cells) + " |")
