"""Checks models of many architectures against ONNX Runtime, and times both in turns. All times are wall-clock.

Then it compares ResNet-50 in float8 with float32 on photographs. Exits with 1 if any outputs disagree.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import fetch_models
import numpy as np
import varied_models
from harness import (
    LEAST_INT8_COSINE,
    TOLERANCE,
    FailedError,
    Poprt,
    Turns,
    cosine,
    largest_error,
    peer_latency,
    print_table,
    runs_for,
    session,
    shape_flags,
)

LEAST_FP8_COSINE = 0.98


def measure(poprt: Poprt, name: str, pairs: int) -> tuple[dict[str, str], bool]:
    model = fetch_models.fetch(name)
    reference = session(model, poprt.threads, optimise=False)
    saved = np.load(model.with_name("inputs.npz"))
    feed = {declared.name: saved[declared.name] for declared in reference.get_inputs()}
    archive = poprt.compile(model, feed)
    try:
        # With no chip named, a long recurrent layer is not unrolled, and its archive has no plan.
        report = json.loads(poprt("report", model, "--json", "--ipu_version", "ipu21", *shape_flags(feed)))
        verdict = f"{report['poplar_margin']:+.0%}"
    except FailedError as failure:
        if "Out of memory" not in str(failure):
            raise
        verdict = "out of memory"
    actual, expected = poprt.run(archive, feed), reference.run(None, feed)
    error = largest_error(actual, expected)
    similarity = min(map(cosine, actual, expected))
    os.sync()
    peer = session(model, poprt.threads, optimise=True)
    runs = runs_for(peer_latency(lambda: peer.run(None, feed), 1))
    turns = Turns.take(
        pairs, lambda: poprt.latency(archive, feed, runs), lambda: peer_latency(lambda: peer.run(None, feed), runs)
    )
    quantized = name in varied_models.QUANTIZED
    return {
        "Model": name,
        "Error": f"cosine {similarity:.4f}" if quantized else f"{error:.1e}",
        "Latency ms": f"{statistics.median(turns.ours):.1f}",
        "ORT ms": f"{statistics.median(turns.theirs):.1f}",
        "Ratio": f"**{turns.ratio():.2f}**",
        "Weights MB": f"{archive.stat().st_size / 1e6:.0f}",
        "Margin with Poplar": verdict,
    }, similarity >= LEAST_INT8_COSINE if quantized else error < TOLERANCE


def measure_float8(poprt: Poprt) -> bool:
    model = fetch_models.fetch("resnet50")
    feed = {"pixel_values": varied_models.photographs()}
    expected = session(model, poprt.threads, optimise=False).run(None, feed)[0]
    rows = []
    least = 1.0
    for precision in ("fp8", "fp8_weight"):
        # The first two photographs calibrate, so the others are new to it.
        samples = {name: array[:2] for name, array in feed.items()}
        calibration = poprt.input_flags(samples, "--calibrate") if precision == "fp8" else []
        logits = poprt.run(poprt.compile(model, feed, "--precision", precision, *calibration), feed)[0]
        cosines = list(map(cosine, logits, expected))
        same = (logits.argmax(1) == expected.argmax(1)).sum()
        rows.append(
            {
                "ResNet-50": precision,
                "Least cosine to fp32": f"{min(cosines):.4f}",
                "Same class": f"{same} of {len(logits)}",
            }
        )
        least = min(least, *cosines)
    print_table(rows)
    return least >= LEAST_FP8_COSINE


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run models", description=__doc__)
    names = [*varied_models.MODELS, "fp8"]
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"{', '.join(names)} (default: all)")
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--pairs", type=int, default=5, help="turns of each side")
    settings = parser.parse_args()
    if unknown := set(settings.names) - set(names):
        parser.error(f"unknown model {', '.join(unknown)}")
    chosen = settings.names or names
    rows = []
    wrong = []
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(settings.poprt, Path(folder))
        for name in filter(varied_models.MODELS.__contains__, chosen):
            print(f"Measuring {name}", file=sys.stderr)
            try:
                row, right = measure(poprt, name, settings.pairs)
                rows.append(row)
            except FailedError as failure:
                print(failure, file=sys.stderr)
                right = False
            wrong += [] if right else [name]
        if rows:
            print_table(rows)
        if "fp8" in chosen and not measure_float8(poprt):
            wrong.append("fp8")
    if wrong:
        print(f"Refused, or outside the tolerance: {', '.join(wrong)}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
