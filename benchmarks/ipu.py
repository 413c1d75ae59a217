"""Prints the simulator's estimate and verdict beside each measurement of a real C600.

ipu_measurements.csv has the figures that Graphcore published in github.com/graphcore/PopRT, under examples/resnet50 and
benchmarks. Our figures are simulated. Exits with 1 if a model that ran on the chip does not fit.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import fetch_models

OUT_OF_MEMORY = "out of memory"

# Nobody has published an attempt at these. Their tensors alone are larger than the chip.
TOO_LARGE = [
    {"id": "ResNet-50 fp32, batch 256", "model": "resnet50-uint8", "batch": "256", "precision": "fp32", "options": ""},
    {"id": "BERT-large fp32, batch 1", "model": "bert-large-qa", "batch": "1", "precision": "fp32", "options": ""},
]


def simulate(poprt: str, row: dict[str, str]) -> dict[str, Any] | str:
    """Returns the report, or the message that the model does not fit."""
    command = [poprt, "report", str(fetch_models.fetch(row["model"])), "--json", "--ipu_version", "ipu21"]
    command += ["--batch_size", row["batch"], "--precision", row["precision"]]
    command += ["--dim", "sequence_length=128"] if row["model"].startswith("bert") else []
    command += ["--compiler_options", *row["options"].split()] if row["options"] else []
    result = subprocess.run(command, capture_output=True, text=True)
    if "Out of memory on tile" in result.stderr:
        return result.stderr.removeprefix("poprt: ").split(".")[0]
    if result.returncode != 0:
        sys.exit(result.stderr)
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def verdict(report: dict[str, Any] | str) -> str:
    if isinstance(report, str):
        return OUT_OF_MEMORY
    return "fits, with the warning" if report["warnings"] else "fits"


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run ipu", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    poprt = parser.parse_args().poprt
    with Path(__file__).with_name("ipu_measurements.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in {row["model"] for row in rows + TOO_LARGE}:
        fetch_models.fetch(name)

    print("| Row | Chip, samples/s | Simulated, samples/s | Error | Our verdict |\n| --- | --- | --- | --- | --- |")
    errors: dict[str, list[float]] = {"fp32 and fp16": [], "fp8": []}
    wrongly_refused = []
    for row in rows:
        report = simulate(poprt, row)
        estimate = error = ""
        if row["samples_per_second"] != OUT_OF_MEMORY:
            if isinstance(report, str):
                wrongly_refused.append(row["id"])
            else:
                on_chip = report["cycles"] / report["clock_hz"]
                rate = int(row["batch"]) / (report["seconds_per_batch"] if row["host_io"] == "yes" else on_chip)
                own = errors["fp8" if row["precision"] == "fp8" else "fp32 and fp16"]
                own.append(rate / float(row["samples_per_second"]) - 1)
                estimate, error = f"{rate:.0f}", f"{own[-1]:+.0%}"
        print(f"| {row['id']} | {row['samples_per_second']} | {estimate} | {error} | {verdict(report)} |", flush=True)

    print()
    for kind, own in errors.items():
        mean, worst = statistics.mean(map(abs, own)), max(map(abs, own))
        print(f"- Over {len(own)} throughputs in {kind}, the mean absolute error is {mean:.1%}, at most {worst:.1%}.")
    for row in TOO_LARGE:
        report = simulate(poprt, row)
        print(f"- {row['id']}: {report if isinstance(report, str) else verdict(report)}.")
    return 1 if wrongly_refused else 0


if __name__ == "__main__":
    sys.exit(main())
