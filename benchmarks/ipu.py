"""Prints the simulator's estimate and verdict beside each measurement of a real C600. Our figures are simulated.

ipu_measurements.csv has the published figures; docs/ipu.md names their sources. With --fit, each architecture is
simulated with constants that were fitted on the others alone. Exits with 1 if an error is past what the docs promise.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fetch_models
import ipu_fit
from ipu_fit import Constants, Linear

Row = dict[str, str]
OUT_OF_MEMORY = "out of memory"
MOST_MEAN_ERROR, MOST_ERROR_OF_ONE = 0.12, 0.2
LEAST_AGREEMENT = {True: 0.9, False: 0.8}  # By whether the row ran.


@dataclass(frozen=True)
class Outcome:
    row: Row
    report: dict[str, Any]

    @property
    def ran(self) -> bool:
        return self.row["samples_per_second"] != OUT_OF_MEMORY

    @property
    def rate(self) -> float:
        if self.row["host_io"] == "yes":
            return float(self.report["samples_per_second"])
        return float(self.report["batch_size"] * self.report["clock_hz"] / self.report["cycles"])

    @property
    def error(self) -> float:
        return self.rate / float(self.row["samples_per_second"]) - 1

    @property
    def time_over_chip(self) -> float:
        return 1 / (1 + self.error) if self.ran else 0

    @property
    def margin(self) -> float:
        return float(1 - self.report["poplar_tile_bytes"]["max"] / self.report["tile_bytes"]["capacity"])


def simulate(poprt: str, rows: list[Row], constants: Constants) -> list[Outcome]:
    engine = {"debug.allowOutOfMemory": "true"} | {f"fitted.{name}": f"{x:g}" for name, x in constants.items()}

    def report(row: Row) -> Outcome:
        command = [poprt, "report", str(fetch_models.fetch(row["model"])), "--json", "--ipu_version", "ipu21"]
        command += ["--batch_size", row["batch"], "--precision", row["precision"]]
        command += ["--dim", f"sequence_length={row['tokens']}"] if row["tokens"] else []
        command += ["--compiler_options", *row["options"].split(), f"engine_options={engine}"]
        return Outcome(row, json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(report, rows))


def leave_each_out(poprt: str, usual: list[Outcome]) -> list[Outcome]:
    """Also prints the constants that all rows give, which are those that belong in runtime/simulator/fitted.hpp."""
    rows = [outcome.row for outcome in usual]
    shipped: Constants = usual[0].report["fitted_constants"]
    steps = {name: value / 5 for name, value in shipped.items()}
    moved = {name: simulate(poprt, rows, {name: shipped[name] + step}) for name, step in steps.items()}

    def linear(index: int, figure: str) -> Linear:
        value = getattr(usual[index], figure)
        slopes = {name: (getattr(moved[name][index], figure) - value) / step for name, step in steps.items()}
        return Linear(value, shipped, slopes)

    def fit_without(architecture: str | None) -> Constants:
        kept = [index for index, row in enumerate(rows) if row["architecture"] != architecture]
        times = [(rows[index]["architecture"], linear(index, "time_over_chip")) for index in kept if usual[index].ran]
        return ipu_fit.fit_time(times) | ipu_fit.fit_memory([(usual[i].ran, linear(i, "margin")) for i in kept])

    print("| Constant | In use | Fitted on all rows |\n| --- | --- | --- |")
    for name, value in fit_without(None).items():
        print(f"| {name} | {shipped[name]:.4g} | {value:.3g} |")
    print()
    outcomes = []
    for left_out in dict.fromkeys(row["architecture"] for row in rows):
        outcomes += simulate(poprt, [row for row in rows if row["architecture"] == left_out], fit_without(left_out))
    return outcomes


def print_rows(outcomes: list[Outcome]) -> None:
    print("| Row | Chip, samples/s | Simulated | Error | Margin with Poplar |\n| --- | --- | --- | --- | --- |")
    for outcome in outcomes:
        row, report = outcome.row, outcome.report
        estimate = f"{outcome.rate:.0f} | {outcome.error:+.0%}" if outcome.ran else " | "
        margin = f"{report['poplar_margin']:+.0%}" + (", wrong" if report["fits_with_poplar"] != outcome.ran else "")
        if row["fullest_tile_bytes"]:
            margin += f" (the chip: {1 - int(row['fullest_tile_bytes']) / report['tile_bytes']['capacity']:+.0%})"
        print(f"| {row['id']} | {row['samples_per_second']} | {estimate} | {margin} |")


def summarise(outcomes: list[Outcome]) -> bool:
    """Returns whether the errors are within their limits."""
    errors: dict[str, list[float]] = {}
    for outcome in outcomes:
        if outcome.ran:
            errors.setdefault(outcome.row["architecture"], []).append(outcome.error)
    means = {architecture: statistics.mean(map(abs, own)) for architecture, own in errors.items()}
    print("\n| Architecture | Rows | Mean error | From | To |\n| --- | --- | --- | --- | --- |")
    for architecture, own in errors.items():
        print(f"| {architecture} | {len(own)} | {means[architecture]:.1%} | {min(own):+.0%} | {max(own):+.0%} |")
    mean = statistics.mean(means.values())
    over_rows = statistics.mean(abs(error) for own in errors.values() for error in own)
    print(f"\nThe mean error is {mean:.1%} over architectures, and {over_rows:.1%} over rows.")

    is_good = mean <= MOST_MEAN_ERROR and max(means.values()) <= MOST_ERROR_OF_ONE
    for ran, least in LEAST_AGREEMENT.items():
        agrees = [outcome.report["fits_with_poplar"] == ran for outcome in outcomes if outcome.ran == ran]
        print(f"fits_with_poplar is right on {sum(agrees)} of {len(agrees)} rows that {'ran' if ran else 'did not'}.")
        is_good = is_good and statistics.mean(agrees) >= least
    return is_good


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run ipu", description=__doc__)
    parser.add_argument("--fit", action="store_true", help="leave each architecture out in turn; takes some minutes")
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with Path(__file__).with_name("ipu_measurements.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in {row["model"] for row in rows}:
        fetch_models.fetch(name)

    outcomes = simulate(arguments.poprt, rows, {})
    if arguments.fit:
        outcomes = leave_each_out(arguments.poprt, outcomes)
    print_rows(outcomes)
    return 0 if summarise(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
