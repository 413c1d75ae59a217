"""Compiles and runs small nodes that tempt a compiler to build large tables, and gives their memory and archives.

Exits with 1 if one differs from ONNX Runtime, needs 300 MB, or has an archive of 20 MB.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import TOLERANCE, Poprt, largest_error, print_table, session
from random_nodes import Maker

MOST_MEMORY = 300e6
LARGEST_ARCHIVE = 20e6


def boxes(m: Maker, samples: int) -> str:
    corners = 50 + 50 * m.floats(1000, 2)
    given = m.given(np.concatenate([corners, corners + 50 + 40 * m.floats(1000, 2)], 1))
    inputs = [m.given(m.floats(1, 256, 50, 50)), given, m.given(np.zeros(1000, np.int64))]
    return m.node("RoiAlign", *inputs, output_height=7, output_width=7, spatial_scale=0.25, sampling_ratio=samples)


def depthwise(m: Maker, channels: int, side: int, window: int) -> str:
    x = m.given(m.integers(np.uint8, 1, channels, side, side))
    weights = m.constant(m.integers(np.uint8, channels, 1, window, window))
    return m.node("ConvInteger", x, weights, m.constant(128, np.uint8), group=channels, pads=[window // 2] * 4)


NODES: dict[str, Callable[[Maker], str]] = {
    "`DFT`, 4,096 points": lambda m: m.node("DFT", m.given(m.floats(1, 4096, 2))),
    "`DFT`, 262,144 points": lambda m: m.node("DFT", m.given(m.floats(1, 2**18, 2))),
    "`STFT`, 2,998 frames of 400": lambda m: m.node(
        "STFT", m.given(m.floats(1, 480000, 1)), m.constant(160, np.int64), m.constant(m.floats(400))
    ),
    "`MaxPool` with indices, 3 x 1,024 x 1,024": lambda m: m.node(
        "MaxPool", m.given(m.floats(1, 3, 1024, 1024)), outputs=2, kernel_shape=[3, 3], pads=[1] * 4
    ),
    "`RoiAlign`, 1,000 boxes of 256 x 7 x 7": lambda m: boxes(m, 2),
    "The same, with adaptive sampling": lambda m: boxes(m, 0),
    "Depthwise `ConvInteger`, 4,096 x 32 x 32 by 7 x 7": lambda m: depthwise(m, 4096, 32, 7),
    "Depthwise `ConvInteger`, 256 x 64 x 64 by 31 x 31": lambda m: depthwise(m, 256, 64, 31),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run costly_nodes", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    settings = parser.parse_args()
    rows = []
    passes = True
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(settings.poprt, Path(folder))
        model, archive = poprt.folder / "model.onnx", poprt.folder / "model.popef"
        for name, make in NODES.items():
            make(maker := Maker(0))
            model.write_bytes(maker.model())
            _, compiling = poprt.compile_cost(model, archive)
            _, running = poprt.cost("run", archive, "--output_dir", folder, *poprt.input_flags(maker.feed))
            error = largest_error(
                poprt.run(archive, maker.feed), session(model, 2, optimise=False).run(None, maker.feed)
            )
            size = archive.stat().st_size
            passes &= error < TOLERANCE and max(compiling, running) < MOST_MEMORY and size < LARGEST_ARCHIVE
            rows.append(
                {
                    "Node": name,
                    "Error": f"{error:.1e}",
                    "Compile peak MB": f"{compiling / 1e6:.0f}",
                    "Run peak MB": f"{running / 1e6:.0f}",
                    "Archive MB": f"{size / 1e6:.2f}",
                }
            )
    print_table(rows)
    return 0 if passes else 1


if __name__ == "__main__":
    sys.exit(main())
