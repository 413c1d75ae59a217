"""Shards BERT-large in fp32, which does not fit one IPU, and looks up one token in BERT-base's embedding table.

All cycles are simulated. Exits with 1 if values differ.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import fetch_models
import numpy as np
import onnx
from harness import TOLERANCE, FailedError, Poprt, largest_error, print_table, seeded_feed, session


def shard(poprt: Poprt) -> bool:
    model = fetch_models.fetch("bert-large-qa")
    feed = seeded_feed(session(model, poprt.threads, optimise=False), 1)
    expected = poprt.run(poprt.compile(model, feed, "--ipu_version", "cpu"), feed)
    try:
        poprt.compile(model, feed)
    except FailedError as error:
        print(f"On one IPU: {error}")

    rows = []
    right = True
    for ipus, pipelined in ((2, False), (4, False), (4, True)):
        options = [
            f"num_ipus={ipus}",
            "virtual_graph_mode=auto",
            f"enable_pipelining={pipelined}",
            "batches_per_step=64",
        ]
        archive = poprt.compile(model, feed, "--compiler_options", *options)
        report = json.loads(poprt("report", archive, "--json"))
        cycles = [part["cycles"] for part in report["stages" if pipelined else "ipus"]]
        errors = [largest_error(poprt.run(archive, feed, simulator), expected) for simulator in ("fast", "tiles")]
        right = right and errors[0] == 0 and errors[1] < TOLERANCE
        rows.append(
            {
                "IPUs": f"{ipus}, pipelined" if pipelined else str(ipus),
                "Our plan's fullest tile, KiB": f"{report['tile_bytes']['max'] / 1024:.0f}",
                "Cycles of a batch": f"{report['cycles']:,}",
                "Slowest IPU / mean": f"{max(cycles) / statistics.mean(cycles):.2f}",
                "Batches/s": f"{1 / report['seconds_per_batch']:.0f}",
                "Error to `cpu`: `fast`, `tiles`": f"{errors[0]:.0e}, {errors[1]:.0e}",
            }
        )
    print_table(rows)
    return right


def look_up(poprt: Poprt) -> bool:
    table = max(onnx.load(fetch_models.fetch("bert-base")).graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Gather", [table.name, "token"], ["row"])],
        "embedding",
        [onnx.helper.make_tensor_value_info("token", onnx.TensorProto.INT64, [1])],
        [onnx.helper.make_tensor_value_info("row", onnx.TensorProto.FLOAT, None)],
        [table],
    )
    model = poprt.folder / "embedding.onnx"
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)]), model)
    feed = {"token": np.array([2023])}
    expected = onnx.numpy_helper.to_array(table)[feed["token"]]

    rows = []
    for switch in (1, 0):
        archive = poprt.compile(model, feed, "--compiler_options", f"custom_patterns=DynamicLookup:{switch}")
        rows.append(
            {
                "One token": json.loads(poprt("report", archive, "--json"))["steps"][0]["method"],
                "Cycles, counted in `tiles`": f"{poprt.bench(archive, feed, 1, 'tiles')['simulated_cycles']:,}",
                "Equal to the table's row": "yes"
                if np.array_equal(poprt.run(archive, feed, "tiles")[0], expected)
                else "no",
            }
        )
    print_table(rows)
    return all(row["Equal to the table's row"] == "yes" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run sharding", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(parser.parse_args().poprt, Path(folder))
        return 0 if all([shard(poprt), look_up(poprt)]) else 1


if __name__ == "__main__":
    sys.exit(main())
