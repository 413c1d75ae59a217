"""What pip calls to build the package from source (PEP 517). As a script, it zips what wheel.sh has staged."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import os
import runpy
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

TAG = "cp311-abi3-manylinux_2_28_x86_64"


def _version() -> str:
    return str(runpy.run_path("version.bzl")["VERSION"])


def _dist_info() -> dict[str, bytes]:
    import tomllib  # An older Python must get as far as the message about its version.

    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    metadata = [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {_version()}",
        f"Summary: {project['description']}",
        f"License-Expression: {project['license']}",
        "License-File: LICENSE",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
    ]
    for extra, requirements in project["optional-dependencies"].items():
        metadata += [
            f"Provides-Extra: {extra}",
            *(f'Requires-Dist: {each}; extra == "{extra}"' for each in requirements),
        ]
    metadata += ["Description-Content-Type: text/markdown", "", Path(project["readme"]).read_text(encoding="utf-8")]
    scripts = "".join(f"{name} = {function}\n" for name, function in project["scripts"].items())
    return {
        "METADATA": "\n".join(metadata).encode(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: poprt\nRoot-Is-Purelib: false\nTag: {TAG}\n".encode(),
        "entry_points.txt": f"[console_scripts]\n{scripts}".encode(),
        "licenses/LICENSE": Path("LICENSE").read_bytes(),
    }


def _write_dist_info(folder: Path) -> Path:
    dist_info = folder / f"poprt-{_version()}.dist-info"
    for name, contents in _dist_info().items():
        (dist_info / name).parent.mkdir(parents=True, exist_ok=True)
        (dist_info / name).write_bytes(contents)
    return dist_info


def _zip_wheel(stage: Path, folder: Path) -> Path:
    record = (_write_dist_info(stage) / "RECORD").relative_to(stage)
    rows = io.StringIO()
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"poprt-{_version()}-{TAG}.whl"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        with zipfile.ZipFile(Path(scratch, wheel.name), "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(file for file in stage.rglob("*") if file.is_file()):
                digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).decode().rstrip("=")
                csv.writer(rows).writerow([file.relative_to(stage), f"sha256={digest}", file.stat().st_size])
                archive.write(file, file.relative_to(stage))
            csv.writer(rows).writerow([record, "", ""])
            archive.writestr(str(record), rows.getvalue())
        return Path(scratch, wheel.name).replace(wheel)


def _expect_new_python() -> None:
    if sys.version_info[:2] < (3, 11):  # noqa: UP036 - pip asks this before it knows which versions we need.
        sys.exit("PopRT's package needs Python 3.11 or later.")


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    _expect_new_python()
    return _write_dist_info(Path(metadata_directory)).name


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    # pip isolates a build by hiding all packages, itself too, and the toolchain's set-up needs it.
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER")
    environment = {name: value for name, value in os.environ.items() if name not in hiding}
    # The source may be in a temporary folder, so nothing is left behind for it. The shared cache still serves.
    with tempfile.TemporaryDirectory() as output_base:
        bazel = ["./bazelw", "--batch", f"--output_base={output_base}"]
        command = [
            *bazel,
            "run",
            "--experimental_convenience_symlinks=ignore",
            "//:wheel",
            "--",
            os.path.abspath(wheel_directory),
        ]
        subprocess.run(command, env=environment, check=True)
    return f"poprt-{_version()}-{TAG}.whl"


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    name = f"poprt-{_version()}"
    archive = os.path.abspath(Path(sdist_directory, f"{name}.tar.gz"))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "PKG-INFO").write_bytes(_dist_info()["METADATA"])
        subprocess.run(
            ["git", "archive", f"--prefix={name}/", f"--add-file={scratch}/PKG-INFO", "-o", archive, "HEAD"], check=True
        )
    return f"{name}.tar.gz"


if __name__ == "__main__":
    print(_zip_wheel(Path(sys.argv[1]), Path(sys.argv[2])))
