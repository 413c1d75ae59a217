"""Compares seeded graphs from tests/random, and seeded single nodes, with ONNX Runtime in both simulators.

Exits with 1 if any is refused or differs.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import random_nodes
from harness import FailedError, Feed, Poprt, session
from onnx import helper


def graphs(seeds: range) -> Iterator[tuple[bytes, Feed]]:
    command = ["./bazelw", "run", "--noshow_progress", "//tests/random:print_graphs", str(seeds.start), str(len(seeds))]
    lines = subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True).splitlines()
    for seed, line in zip(seeds, lines, strict=True):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {line}')
        random = np.random.default_rng(seed)
        feed = {}
        for declared in model.graph.input:
            tensor = declared.type.tensor_type
            values = np.asarray(random.uniform(-1, 1, [axis.dim_value for axis in tensor.shape.dim]))
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feed[declared.name] = np.asarray(values > 0 if dtype.kind == "b" else values, dtype)
        yield model.SerializeToString(), feed


def verdict(poprt: Poprt, model: bytes, feed: Feed) -> str:
    try:
        expected = session(model, 1, optimise=False).run(None, feed)
    except Exception:  # Its errors have no common base.
        return "ONNX Runtime refuses"
    (poprt.folder / "model.onnx").write_bytes(model)
    try:
        archive = poprt.compile(poprt.folder / "model.onnx", {})
        for simulator in ("fast", "tiles"):
            for ours, theirs in zip(poprt.run(archive, feed, simulator), expected, strict=True):
                scale = max(1.0, float(np.abs(theirs).max(initial=0)))
                if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype) or not np.allclose(
                    ours, theirs, 0, 2e-4 * scale
                ):
                    return f"differs in {simulator}"
    except FailedError as failure:
        return f"refused: {failure}"
    return "agrees"


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run random_graphs", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=1000, help="of each kind")
    parser.add_argument("--only", choices=["graphs", "nodes"])
    settings = parser.parse_args()
    seeds = range(settings.seed, settings.seed + settings.count)
    wrong = 0
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(settings.poprt, Path(folder), threads=1)
        for kind, models in (("graphs", graphs(seeds)), ("nodes", map(random_nodes.make, seeds))):
            if settings.only not in (None, kind):
                continue
            tally: Counter[str] = Counter()
            for seed, (model, feed) in zip(seeds, models, strict=True):
                result = verdict(poprt, model, feed)
                tally[result.split(":")[0]] += 1
                if result.startswith(("differs", "refused")):
                    wrong += 1
                    last = onnx.printer.to_text(onnx.load_from_string(model).graph.node[-1]).strip()
                    print(f"Seed {seed} of the {kind} {result}: {last}", flush=True)
            print(f"{kind}: {dict(tally)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
