"""Times statically quantised image models through the Python session, against ONNX Runtime."""

import argparse
import statistics
import sys
from functools import partial

import numpy as np
import onnxruntime
from fetch_models import INT8_MODELS, fetch
from harness import Turns, cosine, open_session, peer_latency, print_table, runs_for, session

import poprt


def race(name: str, pairs: int, threads: int) -> tuple[dict[str, str], bool]:
    feed = {"x": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    ours, theirs = (
        partial(open_session(package, fetch(name), threads).run, None, feed) for package in (poprt, onnxruntime)
    )
    [expected] = session(fetch(name.replace("qoperator", "qdq")), threads, optimise=False).run(None, feed)
    runs = runs_for(peer_latency(theirs, 1))
    turns = Turns.take(pairs, partial(peer_latency, ours, runs), partial(peer_latency, theirs, runs))
    our_cosine, their_cosine = (cosine(side()[0], expected) for side in (ours, theirs))
    row = {
        "Model": name,
        "Cosine": f"{our_cosine:.4f}",
        "ORT's cosine": f"{their_cosine:.4f}",
        "ms": f"{statistics.median(turns.ours):.2f}",
        "Over ORT": f"**{turns.ratio():.2f}**",
    }
    return row, our_cosine >= min(0.99, their_cosine - 0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(INT8_MODELS)}")
    parser.add_argument("--pairs", type=int, default=9)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(INT8_MODELS):
        parser.error(f"unknown name {', '.join(unknown)}")
    rows, right = zip(
        *(race(name, arguments.pairs, arguments.threads) for name in arguments.names or INT8_MODELS), strict=True
    )
    print_table(list(rows))
    if not all(right):
        sys.exit("an answer differs from ONNX Runtime's")


if __name__ == "__main__":
    main()
