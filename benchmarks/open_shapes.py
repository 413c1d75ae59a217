"""Compiles models with no flags. Checks each archive against ONNX Runtime on many shapes, and times it on one.

The exports whose names end in -open are only checked.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fetch_models
import numpy as np
import programs
import varied_models
from harness import (
    LEAST_INT8_COSINE,
    TOLERANCE,
    FailedError,
    Feed,
    Poprt,
    Turns,
    cosine,
    largest_error,
    peer_latency,
    print_table,
    runs_for,
    session,
)
from open_serving import OneRunner

Shape = tuple[int, ...]
SHAPES = 20  # That are checked for each model.


@dataclass
class Workload:
    timed: Shape
    sample: Callable[[Callable[[int, int], int]], Shape]  # Given a function that picks between two bounds.
    step: int = 0  # Between sizes of the last axis near the timed one. 0 times no new shapes.


def text(tokens: int) -> Workload:
    return Workload((1, tokens), lambda pick: (pick(1, 4), pick(1, 200)), 1)


PHOTOS = Workload((1, 3, 224, 224), lambda pick: (pick(1, SHAPES), 3, 224, 224))
WORKLOADS = {
    "minilm": text(32),
    "minilm-quantized": text(32),
    "ocr-detector": Workload((1, 3, 480, 640), lambda pick: (pick(1, 2), 3, 32 * pick(1, 12), 32 * pick(1, 12))),
    "ocr-classifier": Workload((1, 3, 48, 192), lambda pick: (pick(1, 6), 3, pick(32, 64), pick(16, 300)), 1),
    "ocr-recognizer": Workload((1, 3, 48, 320), lambda pick: (pick(1, 3), 3, 48, pick(16, 640)), 1),
    "magika": Workload((1, 2048), lambda pick: (pick(1, 32), 2048)),
    "bert-base": text(128),
    "bert-base-torchscript": text(128),
    "resnet50": PHOTOS,
    "mobilenetv2": PHOTOS,
    "vit-base": PHOTOS,
}


@dataclass
class Endurance:
    sample: Callable[[Callable[[int, int], int]], Shape]
    huge: Shape


ENDURANCE = {
    "minilm": Endurance(lambda pick: (pick(1, 2), pick(1, 40)), (64, 512)),
    "ocr-classifier": Endurance(lambda pick: (pick(1, 2), 3, pick(32, 64), pick(16, 200)), (16, 3, 1000, 1000)),
}


def feed_for(peer: Any, shape: Shape, random: np.random.Generator) -> Feed:
    feed: Feed = {}
    for declared in peer.get_inputs():
        if declared.type == "tensor(float)":
            feed[declared.name] = random.standard_normal(shape, np.float32)
            continue
        high = {"input_ids": 30000, "bytes": 257}.get(declared.name, 2)
        feed[declared.name] = random.integers(
            0, high, shape, np.int32 if declared.type == "tensor(int32)" else np.int64
        )
    if "attention_mask" in feed:
        feed["attention_mask"][:] = np.arange(shape[1]) < random.integers(1, shape[1] + 1, (shape[0], 1))
    return feed


def random_feeds(name: str, peer: Any, workloads: Mapping[str, Workload | Endurance]) -> Iterator[Feed]:
    random = np.random.default_rng(0)
    while name in workloads:
        yield feed_for(peer, workloads[name].sample(lambda low, high: int(random.integers(low, high + 1))), random)
    saved = np.load(fetch_models.fetch(name).with_name("inputs.npz"))
    example = {declared.name: saved[declared.name] for declared in peer.get_inputs()}
    while True:
        yield varied_models.with_random_sizes(name, example, random)


def of_distinct_shapes(feeds: Iterator[Feed], count: int) -> list[Feed]:
    found: dict[tuple[Shape, ...], Feed] = {}
    while len(found) < count:
        feed = next(feeds)
        found[tuple(array.shape for array in feed.values())] = feed
    return list(found.values())


def check(runner: OneRunner, name: str, archive: Path) -> tuple[str, bool]:
    """Returns the worst of the shapes, and whether that passes."""
    reference = session(fetch_models.fetch(name), runner.poprt.threads, optimise=False)
    feeds = of_distinct_shapes(random_feeds(name, reference, WORKLOADS), SHAPES)
    expected = [reference.run(None, feed) for feed in feeds]
    pairs = zip(runner.answers(archive, feeds, [output.dtype for output in expected[0]]), expected, strict=True)
    if "quantized" in name or "qdq" in name:
        least = min(min(map(cosine, *pair)) for pair in pairs)
        return f"cosine {least:.4f}", least >= LEAST_INT8_COSINE
    error = float(np.max([largest_error(*pair) for pair in pairs]))
    return f"{error:.1e}", error <= TOLERANCE


def endure(runner: OneRunner, name: str, archive: Path, count: int) -> None:
    print(f"\n{name}", flush=True)
    reference = session(fetch_models.fetch(name), runner.poprt.threads, optimise=False)
    feeds = list(itertools.islice(random_feeds(name, reference, ENDURANCE), 1000))
    feeds.append(feed_for(reference, ENDURANCE[name].huge, np.random.default_rng(0)))
    runner.endure(archive, feeds, [reference.run(None, feed) for feed in feeds], count)


def time_model(poprt: Poprt, program: Path, name: str, archive: Path, pairs: int) -> dict[str, str]:
    model, workload = fetch_models.fetch(name), WORKLOADS[name]
    peer = session(model, poprt.threads, optimise=True)
    feed = feed_for(peer, workload.timed, np.random.default_rng(0))
    runs = runs_for(poprt.latency(archive, feed, 3))
    turns = Turns.take(
        pairs, lambda: poprt.latency(archive, feed, runs), lambda: peer_latency(lambda: peer.run(None, feed), runs)
    )
    command = [program, model, max(40, 8 * runs), workload.step, *workload.timed]
    over_fixed, new_over_seen, start = map(
        float, subprocess.check_output(list(map(str, command)), env=poprt.environment()).split()
    )
    return {
        "Timed shape": " x ".join(map(str, workload.timed)),
        "ms": f"{np.median(turns.ours):.2f}",
        "Over ORT": f"**{turns.ratio():.2f}**",
        "Over a fixed archive": f"**{over_fixed:.2f}**",
        "New shape over a seen one": f"**{new_over_seen:.2f}**" if workload.step else "",
        "File to first answer, over ORT": f"**{start:.2f}**",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*WORKLOADS, *varied_models.OPEN_MODELS]
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"default: {' '.join(names)}")
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--pairs", type=int, default=15, help="turns of each side; 0 times nothing")
    parser.add_argument("--endure", type=int, default=0, help=f"requests from 16 threads, to {' and '.join(ENDURANCE)}")
    arguments = parser.parse_args()
    timed: list[dict[str, str]] = []
    checked: list[dict[str, str]] = []
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(arguments.poprt, Path(folder))
        program = programs.build("open_shapes.cpp", Path(arguments.poprt), Path(folder))
        runner = OneRunner(poprt)
        for name in arguments.names or names:
            try:
                archive = poprt.compile(fetch_models.fetch(name), {})
                error, passes = check(runner, name, archive)
                if arguments.endure and name in ENDURANCE:
                    endure(runner, name, archive, arguments.endure)
            except FailedError as failure:
                print(f"{name}: {failure}", file=sys.stderr)
                failed.append(name)
                continue
            failed += [] if passes else [name]
            row = {"Model": name, "Error": error}
            if arguments.pairs and name in WORKLOADS:
                timed.append(row | time_model(poprt, program, name, archive, arguments.pairs))
            else:
                checked.append(row)
    for rows in filter(None, (timed, checked)):
        print_table(rows)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
