"""Checks PopRT's outputs against ONNX Runtime's, then times both in turns. All times are wall-clock.

Then it compares the cpu target with the default one, fp16 with fp32, and the tile machine with the CPU's kernels.
Exits with 1 if any outputs or cycles disagree.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import fetch_models
import numpy as np
import onnxruntime
from harness import (
    TOLERANCE,
    Poprt,
    Turns,
    cosine,
    largest_error,
    milliseconds,
    peer_latency,
    print_table,
    runs_for,
    seeded_feed,
    session,
    shape_flags,
)
from numpy.typing import NDArray

HALF_TOLERANCE = 3e-2
LEAST_COSINE = 0.999
COMPILE_PAIRS = 5


class Comparison:
    def __init__(self, model: Path, settings: argparse.Namespace, folder: Path) -> None:
        self.model = model
        self.settings = settings
        self.poprt = Poprt(settings.poprt, folder, settings.threads)
        self.archive = folder / "model.popef"
        self.half = folder / "fp16.popef"
        self.reference = session(model, settings.threads, optimise=False)
        self.feeds = [seeded_feed(self.reference, settings.batch, settings.tokens, share) for share in (1.0, 0.4)]

    def compile(self, archive: Path, *flags: str) -> tuple[float, int]:
        """Returns the milliseconds and the peak memory."""
        return self.poprt.compile_cost(self.model, archive, *flags, *shape_flags(self.feeds[0]))

    def outputs(self, archive: Path) -> list[NDArray[Any]]:
        """Of a full sequence, and then of a padded one."""
        return [array for feed in self.feeds for array in self.poprt.run(archive, feed)]

    def latency(self, archive: Path, runs: int) -> float:
        return self.poprt.latency(archive, self.feeds[0], runs)

    def against_tiles(self) -> tuple[dict[str, str], bool]:
        """Runs the padded request through the tile plans that against_ourselves has compiled."""
        poprt, feed = self.poprt, self.feeds[1]
        row = {}
        right = True
        for precision, archive, tolerance in (("fp32", self.archive, TOLERANCE), ("fp16", self.half, HALF_TOLERANCE)):
            error = largest_error(poprt.run(archive, feed, "tiles"), poprt.run(archive, feed))
            row[f"{precision} tiles error"] = f"{error:.1e}"
            right = right and error < tolerance
        counted = poprt.bench(self.archive, feed, 1, "tiles")["simulated_cycles"]
        reported = json.loads(poprt("report", self.archive, "--json"))["cycles"]
        row |= {"fp32 cycles, counted": f"{counted:,}", "Reported": f"{reported:,}"}
        return row, right and counted == reported

    def against_peer(self) -> tuple[dict[str, str], bool]:
        """Returns a row of the table, and whether the outputs are right."""
        peaks = []

        def compile_turn() -> float:
            elapsed, peak = self.compile(self.archive)
            peaks.append(peak)
            return elapsed

        def open_peer() -> Any:
            return session(self.model, self.settings.threads, optimise=True)

        compiling = Turns.take(COMPILE_PAIRS, compile_turn, lambda: milliseconds(open_peer))
        expected = [array for feed in self.feeds for array in self.reference.run(None, feed)]
        error = largest_error(self.outputs(self.archive), expected)
        os.sync()  # Writing the archive back must not disturb the timing.
        peer = open_peer()

        def peer_turn(runs: int) -> float:
            return peer_latency(lambda: peer.run(None, self.feeds[0]), runs)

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
        unplanned, half = self.poprt.folder / "cpu.popef", self.half
        self.compile(unplanned, "--ipu_version", "cpu")
        self.compile(half, "--precision", "fp16")
        similarity = float(np.min(list(map(cosine, self.outputs(half), self.outputs(self.archive)))))
        os.sync()
        runs = runs_for(self.latency(self.archive, 3))

        def ratio(ours: Path, other: Path) -> str:
            turns = Turns.take(self.settings.pairs, lambda: self.latency(ours, runs), lambda: self.latency(other, runs))
            return f"{turns.ratio():.2f}"

        return {
            "Archive, ipu21 over cpu": f"{self.archive.stat().st_size / unplanned.stat().st_size - 1:+.2%}",
            "Latency, ipu21 / cpu": ratio(self.archive, unplanned),
            "fp16 cosine": f"{similarity:.6f}",
            "Latency, fp16 / fp32": ratio(half, self.archive),
        }, similarity >= LEAST_COSINE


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
