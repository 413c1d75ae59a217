"""Checks PopRT's outputs against ONNX Runtime's, then times both in turns. All times are wall-clock.

Exits with 1 if an output is off by 1e-3 of the largest or more.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fetch_models
import numpy as np
import onnxruntime
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

TOLERANCE = 1e-3
WARM_UP_RUNS = 3  # As many as `poprt bench` makes.
TURN_SECONDS = 0.25
COMPILE_PAIRS = 5

# Linux counts a parent's memory in its child's peak, so a small process in between does the measuring.
MEASURE_CHILD = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@dataclass
class Turns:
    """Pairs of measurements that were taken one after the other, which cancels most of a shared machine's noise."""

    ours: list[float]
    theirs: list[float]

    @classmethod
    def take(cls, pairs: int, ours: Callable[[], float], theirs: Callable[[], float]) -> "Turns":
        results = [(ours(), theirs()) for _ in range(pairs)]
        return cls([pair[0] for pair in results], [pair[1] for pair in results])

    def columns(self) -> list[str]:
        ratio = statistics.median(a / b for a, b in zip(self.ours, self.theirs, strict=True))
        return [f"{statistics.median(self.ours):.1f}", f"{statistics.median(self.theirs):.1f}", f"**{ratio:.2f}**"]


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = action()  # Kept, so that its destruction is not timed.
    elapsed = time.perf_counter() - start
    del result
    return 1000 * elapsed


class Comparison:
    def __init__(self, model: Path, settings: argparse.Namespace, folder: Path) -> None:
        self.model = model
        self.settings = settings
        self.folder = folder
        self.archive = folder / "model.popef"
        self.peak_bytes = 0
        # ONNX Runtime's optimisations stay off where it is the reference for values.
        self.reference = self.session(optimise=False)

    def session(self, optimise: bool) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.settings.threads
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(self.model, options, providers=["CPUExecutionProvider"])

    def feed(self, real_share: float = 1.0) -> Feed:
        """Seeded inputs. Tokens past `real_share` of the sequence are padding."""
        random = np.random.default_rng(0)
        feed: Feed = {}
        for declared in self.reference.get_inputs():
            if declared.type == "tensor(float)":
                feed[declared.name] = random.standard_normal([self.settings.batch, *declared.shape[1:]], np.float32)
                continue
            shape = (self.settings.batch, self.settings.tokens)
            real = np.arange(self.settings.tokens) < math.ceil(real_share * self.settings.tokens)
            low, high = {"input_ids": (1000, 30000), "attention_mask": (1, 2)}.get(declared.name, (0, 2))
            feed[declared.name] = random.integers(low, high, shape) * real
        return feed

    def execute(self, *command: object) -> str:
        environment = {**os.environ, "POPRT_NUM_THREADS": str(self.settings.threads)}
        return subprocess.check_output([str(part) for part in command], env=environment, text=True)

    def input_flags(self, feed: Feed) -> list[str]:
        flags = ["--input"]
        for index, (name, array) in enumerate(feed.items()):
            np.save(self.folder / f"input_{index}.npy", array)
            flags.append(f"{name}={self.folder}/input_{index}.npy")
        return flags

    def compile_once(self) -> float:
        self.archive.unlink(missing_ok=True)
        shapes = [f"{name}={','.join(map(str, array.shape))}" for name, array in self.feed().items()]
        command = [self.settings.poprt, "compile", self.model, "-o", self.archive, "--input_shape", *shapes]
        seconds, peak = self.execute(sys.executable, "-S", "-c", MEASURE_CHILD, *command).split()
        self.peak_bytes = max(self.peak_bytes, int(peak))
        return 1000 * float(seconds)

    def compile_times(self) -> Turns:
        return Turns.take(COMPILE_PAIRS, self.compile_once, lambda: milliseconds(lambda: self.session(optimise=True)))

    def largest_error(self) -> float:
        """Relative to each output's largest value, over full and padded sequences."""
        errors = []
        for feed in (self.feed(), self.feed(real_share=0.4)):
            self.execute(self.settings.poprt, "run", self.archive, "--output_dir", self.folder, *self.input_flags(feed))
            for index, expected in enumerate(self.reference.run(None, feed)):
                actual = np.load(self.folder / f"output_{index}.npy")
                if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                    return math.inf
                errors.append(np.abs(actual - expected).max() / np.abs(expected).max())
        return float(np.max(errors))

    def latencies(self) -> Turns:
        feed = self.feed()
        flags = self.input_flags(feed)
        peer = self.session(optimise=True)

        def peer_turn(runs: int) -> float:
            times = [milliseconds(lambda: peer.run(None, feed)) for _ in range(WARM_UP_RUNS + runs)]
            time.sleep(0.1)  # Its threads spin for a while, and must not do so in our turn.
            return statistics.median(times[WARM_UP_RUNS:])

        runs = max(3, round(1000 * TURN_SECONDS / peer_turn(3)))

        def our_turn() -> float:
            report = self.execute(self.settings.poprt, "bench", self.archive, "--iterations", runs, "--json", *flags)
            return float(json.loads(report)["latency_ms"]["median"])

        return Turns.take(self.settings.pairs, our_turn, lambda: peer_turn(runs))


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/compare", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"{', '.join(fetch_models.MODELS)} (default: all)")
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--pairs", type=int, default=15, help="turns of each side")
    settings = parser.parse_args()
    models = {name: fetch_models.fetch(name) for name in fetch_models.parse_model_names(parser, settings.names)}

    print(f"ONNX Runtime (ORT) {onnxruntime.__version__}, {settings.threads} threads, batch {settings.batch}")
    print(f"{settings.tokens} tokens; wall-clock medians; each ratio is the median over pairs of PopRT / ORT\n")
    heading = ["Model", "Error", "Latency ms", "ORT ms", "Ratio", "Compile ms", "ORT session ms", "Ratio"]
    heading += ["Model MB", "Compile peak MB"]
    print_row(heading)
    print_row(["---"] * len(heading))
    wrong = []
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as folder:
            comparison = Comparison(model, settings, Path(folder))
            compile_times = comparison.compile_times()
            error = comparison.largest_error()
            if not error < TOLERANCE:
                wrong.append(name)
            os.sync()  # Writing the archive back must not disturb the timing.
            model_bytes = sum(file.stat().st_size for file in model.parent.iterdir())
            sizes = [f"{size / 1e6:.0f}" for size in (model_bytes, comparison.peak_bytes)]
            print_row([name, f"{error:.1e}", *comparison.latencies().columns(), *compile_times.columns(), *sizes])
    if wrong:
        print(f"Outputs differ from ONNX Runtime's: {', '.join(wrong)}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
