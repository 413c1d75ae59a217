"""Runs clang-tidy on the sources that have changed, or whose headers have, since they last passed. See tools/lint."""

import argparse
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

INCLUDE_FOLDERS = [Path("."), Path("bazel-bin"), *sorted(Path("bazel-bin").glob("runtime/*/_virtual_includes/public"))]


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
    return [folder / name for name in names for folder in [file.parent, *INCLUDE_FOLDERS] if (folder / name).is_file()]


def fingerprint(source: Path, settings: str) -> str:
    files = [source]
    for file in files:
        files += [header for header in direct_includes(file) if header not in files]
    files += [config for folder in source.parents[:-1] if (config := folder / ".clang-tidy").exists()]
    return hashlib.sha256(b"\0".join([settings.encode(), *(file.read_bytes() for file in files)])).hexdigest()


def compiler_flags(environment: Path) -> list[str]:
    target = "x86_64-conda-linux-gnu"
    return [
        "-std=c++20",
        f"--target={target}",
        f"--gcc-toolchain={environment}",
        f"--sysroot={environment / target / 'sysroot'}",
        f"-isystem{environment / 'include'}",
        *(f"-I{folder}" for folder in INCLUDE_FOLDERS),
        *("-DONNX_ML=1", "-DONNX_NAMESPACE=onnx", "-DXXH_INLINE_ALL", '-DPOPRT_VERSION=""'),
        "-DHWY_COMPILE_ONLY_STATIC",  # The source is the same for each instruction set.
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    flags = [*compiler_flags(arguments.environment), f"-isystem{arguments.peer}/include/onnxruntime/core/session"]
    settings = repr([shutil.which("clang-tidy"), flags, Path(".clang-tidy").read_text()])

    def passes(source: Path) -> bool:
        stamp = arguments.cache / fingerprint(source, settings)
        if stamp.exists():
            return True
        result = subprocess.run(["clang-tidy", "--quiet", source, "--", *flags], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        stamp.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, [file for file in arguments.files if file.suffix == ".cpp"]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
