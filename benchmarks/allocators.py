"""Times `poprt compile` under glibc's allocator, tbbmalloc, jemalloc and tcmalloc, in turns."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import fetch_models
import synthetic
from harness import Poprt, print_table

TURNS = 7


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run allocators", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    path = parser.parse_args().poprt
    packages = subprocess.check_output(
        [Path(__file__).parents[1] / "tools/environment", "allocators"], text=True
    ).strip()
    preloads = {
        "tbbmalloc": "",
        "glibc": "libc.so.6",
        "jemalloc": f"{packages}/lib/libjemalloc.so",
        "tcmalloc": f"{packages}/lib/libtcmalloc_minimal.so",
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        commands = {allocator: Poprt(path, folder, preload=preload) for allocator, preload in preloads.items()}
        for allocator, poprt in commands.items():
            if not poprt("--version").endswith(f"allocator: {allocator}\n"):
                sys.exit(f"{allocator} is not the active allocator")

        rows = []
        for label, model, flags in (
            ("BERT-base", fetch_models.fetch("bert-base"), ["--dim", "batch_size=1", "sequence_length=128"]),
            ("ResNet-50", fetch_models.fetch("resnet50"), ["--batch_size", "1"]),
            ("50,000 nodes", synthetic.of_nodes(folder, 50000), synthetic.ALLOW_OVERFLOW),
        ):
            turns = []
            for _ in range(TURNS):
                os.sync()
                turns.append(
                    {
                        each: poprt.compile_cost(model, folder / "model.popef", *flags)
                        for each, poprt in commands.items()
                    }
                )
            row = {"Model": label}
            for allocator in [other for other in commands if other != "tbbmalloc"]:
                elapsed, peak = (
                    statistics.median(turn[allocator][part] / turn["tbbmalloc"][part] for turn in turns)
                    for part in (0, 1)
                )
                row[allocator] = f"**{elapsed:.2f}**, {peak:.2f}"
            rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
