"""Measures the runner itself: the cost of a call, dynamic batching, and two runners that share the cores."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import fetch_models
import onnx.parser

HERE = Path(__file__).parent
ONE_ADD = """<ir_version: 10, opset_import: ["" : 18]>
one_add (float[4] a, float[4] b) => (float[4] sum) { sum = Add(a, b) }"""


def build(source: str, poprt: Path, folder: Path) -> Path:
    """Builds a program as a user would: with the system's compiler, against the install that `poprt` is part of."""
    prefix = poprt.parent.parent
    peer = subprocess.check_output([HERE.parent / "tools/environment", "peer"], text=True).strip()
    program = folder / Path(source).stem
    headers = [f"-I{prefix}/include", f"-I{peer}/include/onnxruntime/core/session"]
    libraries = [f"-L{prefix}/lib", "-lpoprt", f"{peer}/lib/libonnxruntime.so"]
    search = f"-Wl,-rpath,{prefix}/lib:{prefix}/lib/poprt:{peer}/lib"
    subprocess.run(["g++", "-std=c++17", "-O2", HERE / source, "-o", program, *headers, *libraries, search], check=True)
    return program


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run serving", description=__doc__)
    parser.add_argument("--poprt", type=Path, required=True, help=argparse.SUPPRESS)
    poprt = parser.parse_args().poprt
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(onnx.parser.parse_model(ONE_ADD), folder / "add.onnx")
        program = build("serving.cpp", poprt, folder)
        subprocess.run([program, folder / "add.onnx", fetch_models.fetch("minilm")], check=True)


if __name__ == "__main__":
    main()
