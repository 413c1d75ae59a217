"""Measures how the cost of compiling grows with its input, and what a hit in the engine cache costs."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fetch_models
import programs
import synthetic
from harness import Poprt, print_table

PAIRS = 5
Cost = Callable[[], tuple[float, int]]


def row(label: str, small: Cost, large: Cost) -> dict[str, str]:
    turns = []
    for _ in range(PAIRS):
        os.sync()  # Writing the files before must not disturb the timing.
        turns.append((small(), large()))

    def figures(part: int, unit: float) -> tuple[str, str]:
        first, second = (statistics.median(turn[side][part] for turn in turns) / unit for side in (0, 1))
        return f"{first:.0f}, {second:.0f}", f"**{statistics.median(b[part] / a[part] for a, b in turns):.1f}**"

    return dict(
        zip(
            ["Input", "ms", "Ratio of time", "Peak MB", "Ratio of memory"],
            [label, *figures(0, 1), *figures(1, 1e6)],
            strict=True,
        )
    )


def unmapped_peak(poprt: Poprt, *arguments: object) -> int:
    """The most anonymous memory that a look every millisecond finds."""
    process = subprocess.Popen([poprt.path, *map(str, arguments)], env=poprt.environment())
    peak = 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
        time.sleep(0.001)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return 1024 * peak


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run scaling", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    path = parser.parse_args().poprt
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        poprt = Poprt(path, folder)
        archive = folder / "model.popef"
        program = programs.build("scaling.cpp", Path(path), folder)

        def compiling(first: Path, *others: Path) -> Cost:
            return lambda: poprt.compile_cost(first, archive, *others, *synthetic.ALLOW_OVERFLOW)

        small = synthetic.of_nodes(folder, 200)

        def appending(count: int) -> Cost:
            def turn() -> tuple[float, int]:
                elapsed, peak = subprocess.check_output([program, "blobs", small, str(count)]).split()
                return float(elapsed), int(peak)

            return turn

        rows = []
        largest = []
        for label, make, size in (
            ("Nodes: 5,000, 50,000", synthetic.of_nodes, 5000),
            ("Constants: 5,000, 50,000", synthetic.of_constants, 5000),
            ("Weights: 250 MB, 2.5 GB", synthetic.of_weights, 250),
        ):
            largest.append(make(folder, 10 * size))
            rows.append(row(label, compiling(make(folder, size)), compiling(largest[-1])))
        rows.append(row("Fused models: 10, 100", compiling(*[small] * 10), compiling(*[small] * 100)))
        rows.append(row("Opaque blobs: 1,000, 10,000", appending(1000), appending(10000)))
        flat = compiling(synthetic.of_rank(folder, 1))
        rows += [
            row(f"Weights of rank 1, {rank}", flat, compiling(synthetic.of_rank(folder, rank))) for rank in (4, 12)
        ]
        print_table(rows)

        print()
        for model in largest:
            peak = unmapped_peak(poprt, "compile", model, "-o", archive, *synthetic.ALLOW_OVERFLOW)
            print(f"- {model.stem} holds {peak / 1e6:.0f} MB of memory that is not shared.")
        print(flush=True)
        subprocess.run(
            [program, "cache", fetch_models.fetch("bert-base"), folder / "cache"], check=True, env=poprt.environment()
        )


if __name__ == "__main__":
    main()
