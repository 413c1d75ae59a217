"""Measures the runner itself: the cost of a call, dynamic batching, and two runners that share the cores."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import fetch_models
import onnx.parser
import programs

ONE_ADD = """<ir_version: 10, opset_import: ["" : 18]>
one_add (float[4] a, float[4] b) => (float[4] sum) { sum = Add(a, b) }"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run serving", description=__doc__)
    parser.add_argument("--poprt", type=Path, required=True, help=argparse.SUPPRESS)
    poprt = parser.parse_args().poprt
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(onnx.parser.parse_model(ONE_ADD), folder / "add.onnx")
        program = programs.build("serving.cpp", poprt, folder)
        subprocess.run([program, folder / "add.onnx", fetch_models.fetch("minilm")], check=True)


if __name__ == "__main__":
    main()
