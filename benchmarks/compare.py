"""Checks PopRT's outputs against ONNX Runtime's, then times both in turns. All times are wall-clock.

Then it compares the cpu target with the default one, fp16 with fp32, and the tile machine with the CPU's kernels.
Exits with 1 if any outputs or cycles disagree.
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
HALF_TOLERANCE = 3e-2
LEAST_COSINE = 0.999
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

    def ratio(self) -> float:
        return statistics.median(a / b for a, b in zip(self.ours, self.theirs, strict=True))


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
        self.half = folder / "fp16.popef"
        # ONNX Runtime's optimisations stay off where it is the reference for values.
        self.reference = self.session(optimise=False)
        self.feeds = [self.feed(), self.feed(real_share=0.4)]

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

    def execute(self, *command: object, simulator: str = "fast") -> str:
        environment = {**os.environ, "POPRT_NUM_THREADS": str(self.settings.threads), "POPRT_SIMULATOR": simulator}
        return subprocess.check_output([str(part) for part in command], env=environment, text=True)

    def input_flags(self, feed: Feed) -> list[str]:
        flags = ["--input"]
        for index, (name, array) in enumerate(feed.items()):
            np.save(self.folder / f"input_{index}.npy", array)
            flags.append(f"{name}={self.folder}/input_{index}.npy")
        return flags

    def compile(self, archive: Path, *flags: str) -> tuple[float, int]:
        """Returns the milliseconds and the peak memory."""
        archive.unlink(missing_ok=True)
        shapes = [f"{name}={','.join(map(str, array.shape))}" for name, array in self.feed().items()]
        command = [self.settings.poprt, "compile", self.model, "-o", archive, *flags, "--input_shape", *shapes]
        seconds, peak = self.execute(sys.executable, "-S", "-c", MEASURE_CHILD, *command).split()
        return 1000 * float(seconds), int(peak)

    def outputs(self, archive: Path) -> list[NDArray[Any]]:
        """Of a full sequence, and then of a padded one."""
        arrays = []
        for feed in self.feeds:
            self.execute(self.settings.poprt, "run", archive, "--output_dir", self.folder, *self.input_flags(feed))
            arrays += [np.load(path) for path in sorted(self.folder.glob("output_*.npy"))]
        return arrays

    def latency(self, archive: Path, runs: int) -> float:
        flags = ["--iterations", runs, "--json", *self.input_flags(self.feeds[0])]
        return float(json.loads(self.execute(self.settings.poprt, "bench", archive, *flags))["latency_ms"]["median"])

    def against_tiles(self) -> tuple[dict[str, str], bool]:
        """Runs the padded request through the tile plans that against_ourselves has compiled."""
        poprt, flags = self.settings.poprt, self.input_flags(self.feeds[1])
        row = {}
        right = True
        for precision, archive, tolerance in (("fp32", self.archive, TOLERANCE), ("fp16", self.half, HALF_TOLERANCE)):
            outputs = []
            for simulator in ("tiles", "fast"):
                self.execute(poprt, "run", archive, "--output_dir", self.folder, *flags, simulator=simulator)
                outputs.append([np.load(path) for path in sorted(self.folder.glob("output_*.npy"))])
            error = largest_error(*outputs)
            row[f"{precision} tiles error"] = f"{error:.1e}"
            right = right and error < tolerance
        bench = self.execute(poprt, "bench", self.archive, "--iterations", 1, "--json", *flags, simulator="tiles")
        counted = json.loads(bench)["simulated_cycles"]
        reported = json.loads(self.execute(poprt, "report", self.archive, "--json"))["cycles"]
        row |= {"fp32 cycles, counted": f"{counted:,}", "Reported": f"{reported:,}"}
        return row, right and counted == reported

    def against_peer(self) -> tuple[dict[str, str], bool]:
        """Returns a row of the table, and whether the outputs are right."""
        peaks = []

        def compile_turn() -> float:
            elapsed, peak = self.compile(self.archive)
            peaks.append(peak)
            return elapsed

        compiling = Turns.take(COMPILE_PAIRS, compile_turn, lambda: milliseconds(lambda: self.session(optimise=True)))
        expected = [array for feed in self.feeds for array in self.reference.run(None, feed)]
        error = largest_error(self.outputs(self.archive), expected)
        os.sync()  # Writing the archive back must not disturb the timing.
        peer = self.session(optimise=True)

        def peer_turn(runs: int) -> float:
            times = [milliseconds(lambda: peer.run(None, self.feeds[0])) for _ in range(WARM_UP_RUNS + runs)]
            time.sleep(0.1)  # Its threads spin for a while, and must not do so in our turn.
            return statistics.median(times[WARM_UP_RUNS:])

        runs = runs_for(peer_turn(3))
        serving = Turns.take(self.settings.pairs, lambda: self.latency(self.archive, runs), lambda: peer_turn(runs))
        return {
            "Error": f"{error:.1e}",
            "Latency ms": f"{statistics.median(serving.ours):.1f}",
            "ORT ms": f"{statistics.median(serving.theirs):.1f}",
            "Latency ratio": f"**{serving.ratio():.2f}**",
            "Compile ms": f"{statistics.median(compiling.ours):.0f}",
            "ORT session ms": f"{statistics.median(compiling.theirs):.0f}",
            "Compile ratio": f"**{compiling.ratio():.2f}**",
            "Model MB": f"{sum(file.stat().st_size for file in self.model.parent.iterdir()) / 1e6:.0f}",
            "Compile peak MB": f"{max(peaks) / 1e6:.0f}",
        }, error < TOLERANCE

    def against_ourselves(self) -> tuple[dict[str, str], bool]:
        """The same for the costs of the tile plan and of fp16."""
        unplanned, half = self.folder / "cpu.popef", self.half
        self.compile(unplanned, "--ipu_version", "cpu")
        self.compile(half, "--precision", "fp16")
        pairs = zip(self.outputs(half), self.outputs(self.archive), strict=True)
        cosine = float(
            np.min([np.vdot(a, b) / np.linalg.norm(a.ravel()) / np.linalg.norm(b.ravel()) for a, b in pairs])
        )
        os.sync()
        runs = runs_for(self.latency(self.archive, 3))

        def ratio(ours: Path, other: Path) -> str:
            turns = Turns.take(self.settings.pairs, lambda: self.latency(ours, runs), lambda: self.latency(other, runs))
            return f"{turns.ratio():.2f}"

        return {
            "Archive, ipu21 over cpu": f"{self.archive.stat().st_size / unplanned.stat().st_size - 1:+.2%}",
            "Latency, ipu21 / cpu": ratio(self.archive, unplanned),
            "fp16 cosine": f"{cosine:.6f}",
            "Latency, fp16 / fp32": ratio(half, self.archive),
        }, cosine >= LEAST_COSINE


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


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run compare", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"{', '.join(fetch_models.MODELS)} (default: all)")
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--pairs", type=int, default=15, help="turns of each side")
    settings = parser.parse_args()
    models = {name: fetch_models.fetch(name) for name in fetch_models.parse_model_names(parser, settings.names)}

    print(f"ONNX Runtime (ORT) {onnxruntime.__version__}, {settings.threads} threads, batch {settings.batch}")
    print(f"{settings.tokens} tokens; wall-clock medians; each ratio is the median over pairs of PopRT / ORT")
    tables: list[list[dict[str, str]]] = [[], [], []]
    wrong = set()
    for name, model in models.items():
        print(f"Measuring {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            comparison = Comparison(model, settings, Path(folder))
            measures = (comparison.against_peer, comparison.against_ourselves, comparison.against_tiles)
            for table, measure in zip(tables, measures, strict=True):
                row, right = measure()
                table.append({"Model": name, **row})
                wrong |= set() if right else {name}
    for table in tables:
        print_table(table)
    if wrong:
        print(f"Outputs are outside the tolerance: {', '.join(sorted(wrong))}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
