"""Checks PackRunner against ONNX Runtime on pretrained text models, then measures what packing gains on MiniLM.

Exits with 1 if any output disagrees.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import fetch_models
import programs


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run packing", description=__doc__)
    parser.add_argument("--poprt", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=["check", "time"])
    parser.add_argument("--timed", choices=["minilm", "minilm-quantized"], default="minilm")
    settings = parser.parse_args()
    models = {"check": list(fetch_models.TEXT_MODELS), "time": [settings.timed]}
    with tempfile.TemporaryDirectory() as folder:
        program = programs.build("packing.cpp", settings.poprt, Path(folder))
        commands = [
            [str(program), job, *(str(fetch_models.fetch(name)) for name in names)]
            for job, names in models.items()
            if settings.only in (None, job)
        ]
        return max(abs(subprocess.run(command).returncode) for command in commands)


if __name__ == "__main__":
    sys.exit(main())
