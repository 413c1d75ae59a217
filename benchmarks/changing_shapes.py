"""Times the Python session against ONNX Runtime on requests of which no two have the same shape."""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnxruntime
from fetch_models import fetch
from harness import (
    LEAST_INT8_COSINE,
    TOLERANCE,
    Feed,
    Turns,
    cosine,
    largest_error,
    milliseconds,
    open_session,
    print_table,
    session,
)

import poprt

Random = np.random.Generator


def text(random: Random, rows: int, tokens: int) -> Feed:
    ids = random.integers(1000, 30000, (rows, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def images(random: Random, count: int, height: int, width: int) -> Feed:
    return {"x": random.standard_normal((count, 3, height, width), np.float32)}


def phonemes(random: Random, count: int) -> Feed:
    ids = random.integers(3, 130, (1, count))
    ids[:, 1::2] = 0
    # The first and the last scale turn its noise off.
    return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}


# For each model, what makes a request, and the sizes that it may be given.
WORKLOADS: dict[str, tuple[Callable[..., Feed], list[Iterable[int]]]] = {
    "minilm": (text, [[1], range(4, 132)]),
    "minilm-quantized": (text, [[1], range(4, 132)]),
    "ocr-detector": (images, [[1], range(160, 641, 32), range(160, 641, 32)]),
    "ocr-recognizer": (images, [[1], [48], range(64, 640, 4)]),
    "piper": (phonemes, [range(10, 120)]),
}


def time_requests(runner: Any, feeds: list[Feed]) -> float:
    elapsed = statistics.mean(milliseconds(lambda feed=feed: runner.run(None, feed)) for feed in feeds)  # type: ignore[misc]
    time.sleep(0.1)  # Threads spin for a while, and must not do so in the other's turn.
    return elapsed


def race(name: str, pairs: int, requests: int, threads: int) -> tuple[dict[str, str], float, bool]:
    random = np.random.default_rng(0)
    make, sizes = WORKLOADS[name]
    shapes = random.permutation(list(itertools.product(*sizes)))
    if len(shapes) < (pairs + 1) * requests:
        sys.exit(f"{name} has only {len(shapes)} shapes")
    first, *turns = (
        [make(random, *shape) for shape in shapes[turn * requests :][:requests]] for turn in range(pairs + 1)
    )
    ours, theirs = (open_session(package, fetch(name), threads) for package in (poprt, onnxruntime))
    reference = session(fetch(name), threads, optimise=False)
    answers = [(ours.run(None, feed), reference.run(None, feed)) for feed in first]
    if "quantized" in name:
        least = min(cosine(actual[0], expected[0]) for actual, expected in answers)
        own = min(cosine(theirs.run(None, feed)[0], pair[1][0]) for feed, pair in zip(first, answers, strict=True))
        agreement = f"cosine {least:.4f}; ORT's own {own:.4f}"
        is_right = least >= min(LEAST_INT8_COSINE, own - 0.01)
    else:
        error = max(largest_error(*pair) for pair in answers)
        agreement, is_right = f"error {error:.1e}", error < TOLERANCE
    time_requests(theirs, first)
    times = [(time_requests(ours, feeds), time_requests(theirs, feeds)) for feeds in turns]
    taken = Turns([pair[0] for pair in times], [pair[1] for pair in times])
    row = {
        "Model": name,
        "Agreement": agreement,
        "Mean ms": f"{statistics.mean(taken.ours):.1f}",
        "Over ORT": f"**{taken.ratio():.2f}**",
    }
    return row, taken.ratio(), is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--pairs", type=int, default=11)
    parser.add_argument("--requests", type=int, default=9, help="in each turn")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"unknown name {', '.join(unknown)}")
    rows, ratios, right = zip(
        *(race(name, arguments.pairs, arguments.requests, arguments.threads) for name in arguments.names or WORKLOADS),
        strict=True,
    )
    print_table(list(rows))
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")
    if not all(right):
        sys.exit("an answer differs from ONNX Runtime's")


if __name__ == "__main__":
    main()
