"""Times PopRT, ONNX Runtime (ORT) and OpenVINO in turns, in fp32. All times are wall-clock.

Then it measures a second thread's worth, loading, and memory. Exits with 1 if PopRT's outputs are wrong.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fetch_models
import onnxruntime
from harness import (
    TOLERANCE,
    Feed,
    Poprt,
    Turns,
    largest_error,
    milliseconds,
    peer_latency,
    print_table,
    runs_for,
    seeded_feed,
    session,
)

MODELS = ["resnet50", "mobilenetv2", "minilm", "bert-base", "vit-base"]

# Prints what serving adds to the peak memory of a Python that has loaded ORT.
SERVE_WITH_PEER = """
import re, sys, harness
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
peer = harness.session(sys.argv[1], int(sys.argv[2]), optimise=True)
for _ in range(3):
    peer.run(None, harness.seeded_feed(peer, 1))
print(peak() - before)
"""


def open_vino(model: Path, feed: Feed, threads: int) -> tuple[str, Any]:
    # Without its converter, OpenVINO never loads its telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return openvino.__version__.split("-")[0], lambda: request.infer(feed, share_inputs=True, share_outputs=True)


@dataclass
class Race:
    row: dict[str, str]
    ratio: float  # Our latency over the faster peer's.
    baseline_ratio: float  # The same for another build, if one is given.
    is_right: bool
    flops: float
    peak_gflops: float


def race(poprt: Poprt, baseline: Poprt | None, name: str, batch: int, pairs: int) -> Race:
    model = fetch_models.fetch(name)
    peer = session(model, poprt.threads, optimise=True)
    feed = seeded_feed(peer, batch)
    archive = poprt.compile(model, feed, "--ipu_version", "cpu")
    error = largest_error(poprt.run(archive, feed), session(model, poprt.threads, optimise=False).run(None, feed))
    version, vino = open_vino(model, feed, poprt.threads)
    old_archive = baseline.compile(model, feed, "--ipu_version", "cpu", name="baseline") if baseline else archive
    os.sync()
    runs = runs_for(peer_latency(vino, 1))
    ours, old, first, second = [], [], [], []
    for _ in range(pairs):
        first.append(peer_latency(lambda: peer.run(None, feed), runs))
        ours.append(poprt.latency(archive, feed, runs))
        old.append(baseline.latency(old_archive, feed, runs) if baseline else ours[-1])
        second.append(peer_latency(vino, runs))
    ratio, old_ratio = (max(Turns(own, first).ratio(), Turns(own, second).ratio()) for own in (ours, old))
    profile = json.loads(poprt("bench", archive, "--iterations", 1, "--profile", "--json"))["profile"]
    flops = sum(step["flops"] for step in profile["steps"])
    row = {
        "Model": name,
        "Batch": str(batch),
        "Error": f"{error:.1e}",
        "PopRT ms": f"{statistics.median(ours):.1f}",
        f"ORT {onnxruntime.__version__} ms": f"{statistics.median(first):.1f}",
        f"OpenVINO {version} ms": f"{statistics.median(second):.1f}",
        "Over the faster": f"**{ratio:.2f}**",
    }
    row |= {"Baseline over the faster": f"{old_ratio:.2f}"} if baseline else {}
    return Race(row, ratio, old_ratio, error < TOLERANCE, flops, profile["peak_gflops"])


def kilobytes(process: subprocess.Popen[bytes], file: str, *fields: str) -> int:
    lines = Path(f"/proc/{process.pid}/{file}").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.split(":")[0] in fields)


def memory(poprt: Poprt, archive: Path, feed: Feed, shares: bool) -> tuple[int, int]:
    """Returns one serving process's peak, and what a second has that it does not share, in kilobytes."""
    command = [poprt.path, "bench", str(archive), "--iterations", "1000000", *poprt.input_flags(feed)]
    environment = poprt.environment() | {"POPRT_SHARE_WEIGHTS": str(int(shares))}
    processes = [subprocess.Popen(command, env=environment) for _ in range(2)]
    try:
        time.sleep(1.5)
        return kilobytes(processes[0], "status", "VmHWM"), kilobytes(
            processes[1], "smaps_rollup", "Private_Clean", "Private_Dirty"
        )
    finally:
        for process in processes:
            process.kill()
            process.wait()


def costs(poprt: Poprt, name: str, pairs: int) -> dict[str, str]:
    model = fetch_models.fetch(name)
    feed = seeded_feed(session(model, poprt.threads, optimise=False), 1)
    archive = poprt.compile(model, feed)
    os.sync()
    runs = runs_for(poprt.latency(archive, feed, 1))
    alone = replace(poprt, threads=1)
    threads = Turns.take(pairs, lambda: alone.latency(archive, feed, runs), lambda: poprt.latency(archive, feed, runs))

    def load() -> float:
        result = poprt.bench(archive, feed, 3)
        return float(result["load_ms"] + max(0, result["first_request_ms"] - result["latency_ms"]["median"]))

    loading = Turns.take(pairs, load, lambda: milliseconds(lambda: session(model, poprt.threads, optimise=True)))
    peak, second = memory(poprt, archive, feed, shares=False)
    _, second_sharing = memory(poprt, archive, feed, shares=True)
    peer_peak = int(
        subprocess.check_output(
            [sys.executable, "-c", SERVE_WITH_PEER, model, str(poprt.threads)], cwd=Path(__file__).parent
        )
    )
    return {
        "Model": name,
        f"1 thread / {poprt.threads}": f"**{threads.ratio():.2f}**",
        "Load ms": f"{statistics.median(loading.ours):.0f}",
        "ORT session ms": f"{statistics.median(loading.theirs):.0f}",
        "Load ratio": f"**{loading.ratio():.2f}**",
        "Peak MiB": f"{peak / 1024:.0f}",
        "ORT peak MiB": f"{peer_peak / 1024:.0f}",
        "Second process / weights": f"{second * 1024 / archive.stat().st_size:.2f}",
        "The same, sharing": f"{second_sharing * 1024 / archive.stat().st_size:.2f}",
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run speed", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--pairs", type=int, default=15, help="turns of each side")
    parser.add_argument("--baseline", metavar="PROGRAM", help="the poprt of another build, to take turns too")
    parser.add_argument("--only", choices=["latency", "costs"])
    settings = parser.parse_args()
    names = fetch_models.parse_model_names(parser, settings.names or MODELS)
    right = True
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(settings.poprt, Path(folder), settings.threads)
        if settings.only != "costs":
            baseline = replace(poprt, path=settings.baseline) if settings.baseline else None
            results = [
                race(poprt, baseline, name, batch, settings.pairs) for name in names for batch in settings.batches
            ]
            # A busy machine can only lower a measurement of the peak, so the highest serves for all rows.
            peak = max(result.peak_gflops for result in results)
            print_table([result.row | {"At the peak ms": f"{result.flops / peak / 1e6:.1f}"} for result in results])
            mean = statistics.geometric_mean(result.ratio for result in results)
            print(f"\nThe geometric mean is {mean:.2f}, and the peak {peak:.0f} GFLOP/s.", flush=True)
            if baseline:
                print(f"The baseline's is {statistics.geometric_mean(each.baseline_ratio for each in results):.2f}.")
            right = all(result.is_right for result in results)
        if settings.only != "latency":
            print_table([costs(poprt, name, settings.pairs) for name in names])
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
