"""Runs clang-tidy on the sources that have changed, or whose headers have, since they last passed. See tools/lint.

The sources of a Bazel package are checked as one translation unit, for the reason that unity.bzl gives. They are
joined, and not included, because some checks look only at the main file.
"""

import argparse
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PUBLIC_FOLDERS = ["runtime/*/_virtual_includes/public", "poprt/compiler/*/_virtual_includes/public"]
INCLUDE_FOLDERS = [
    Path("."),
    Path("bazel-bin"),
    *sorted(folder for pattern in PUBLIC_FOLDERS for folder in Path("bazel-bin").glob(pattern)),
]

PYTHON_FOLDERS = [
    "include/python3.11",
    "lib/python3.11/site-packages/nanobind/include",
    "lib/python3.11/site-packages/numpy/_core/include",
]

# The entry point of a program or a plug-in, or a file that includes itself for each of Highway's targets.
STANDS_ALONE = re.compile(
    r"^int main\(|LLVMFuzzerTestOneInput|void poprtRegisterPlugin\(\) \{|HWY_TARGET_INCLUDE", re.MULTILINE
)


def units_of(sources: list[Path]) -> list[list[Path]]:
    """Groups the sources by package. The largest units come first, so that no core ends up waiting for one."""
    units = defaultdict(list)
    for source in sources:
        package = next(folder for folder in source.parents if (folder / "BUILD.bazel").exists())
        units[source if package == Path(".") or STANDS_ALONE.search(source.read_text()) else package].append(source)
    return sorted(units.values(), key=lambda unit: -sum(source.stat().st_size for source in unit))


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
    return [folder / name for name in names for folder in [file.parent, *INCLUDE_FOLDERS] if (folder / name).is_file()]


def configs_of(unit: list[Path]) -> list[Path]:
    return [config for folder in unit[0].parents if (config := folder / ".clang-tidy").exists()]


def fingerprint(unit: list[Path], settings: str) -> str:
    files = [*unit, *configs_of(unit)]
    for file in files:
        files += [header for header in direct_includes(file) if header not in files]
    return hashlib.sha256(b"\0".join([settings.encode(), *(file.read_bytes() for file in files)])).hexdigest()


def join_sources(unit: list[Path]) -> tuple[str, list[str]]:
    """Returns the text of the unit, and the FILE:LINE that each of its lines comes from."""
    lines, origins = [], []
    included_earlier: set[str] = set()
    for source in unit:
        own = source.read_text().splitlines()
        # A header that two files include is no duplicate, so the second one's line is left blank.
        lines += ["" if line in included_earlier else line for line in own]
        origins += [f"{source}:{number}" for number in range(1, len(own) + 1)]
        included_earlier |= {line for line in own if line.startswith("#include")}
    return "\n".join(lines) + "\n", origins


def findings_in(unit: list[Path], flags: list[str]) -> str | None:
    """Returns what clang-tidy says, with the sources' own names and line numbers, or None if the unit passes."""
    text, origins = join_sources(unit)
    with tempfile.TemporaryDirectory() as folder:
        # The unit stands where its first source does, in a tree that has the same configuration files.
        joined = folder / unit[0]
        joined.parent.mkdir(parents=True, exist_ok=True)
        joined.write_text(text)
        for config in configs_of(unit):
            shutil.copy(config, folder / config)
        command = ["clang-tidy", "--quiet", str(joined), "--", *flags, f"-iquote{unit[0].parent}"]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return None
    return re.sub(
        rf"{re.escape(str(joined))}:(\d+)", lambda at: origins[int(at[1]) - 1], result.stdout or result.stderr
    )


def compiler_flags(environment: Path) -> list[str]:
    target = "x86_64-conda-linux-gnu"
    return [
        "-std=c++20",
        f"--target={target}",
        f"--gcc-toolchain={environment}",
        f"--sysroot={environment / target / 'sysroot'}",
        f"-isystem{environment / 'include'}",
        *(f"-isystem{environment / folder}" for folder in PYTHON_FOLDERS),
        *(f"-I{folder}" for folder in INCLUDE_FOLDERS),
        *("-DONNX_ML=1", "-DONNX_NAMESPACE=onnx", "-DXXH_INLINE_ALL", '-DPOPRT_VERSION=""'),
        "-DHWY_COMPILE_ONLY_STATIC",  # The source is the same for each instruction set.
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--server", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    common = [*compiler_flags(arguments.environment), f"-isystem{arguments.peer}/include/onnxruntime/core/session"]

    def passes(unit: list[Path]) -> bool:
        flags = [*common, f"-isystem{arguments.server}/include"] if "server" in unit[0].parts else common
        stamp = arguments.cache / fingerprint(unit, repr([shutil.which("clang-tidy"), flags]))
        if stamp.exists():
            return True
        if (findings := findings_in(unit, flags)) is not None:
            print(findings, flush=True)
            return False
        stamp.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, units_of([file for file in arguments.files if file.suffix == ".cpp"])))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
