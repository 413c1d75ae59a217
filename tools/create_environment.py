"""Creates a conda environment from its environment.yml, without conda. tools/environment calls it.

It runs on the user's own Python, which may be as old as 3.8.
"""

from __future__ import annotations

import argparse
import asyncio
import subprocess
import sys
from pathlib import Path

import rattler
import yaml


async def install_from_conda(channels: list[str], specs: list[str], prefix: Path, downloads: Path) -> None:
    gateway = rattler.Gateway(cache_dir=downloads / "repodata")
    records = await rattler.solve(channels, specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, downloads, execute_link_scripts=True, show_progress=sys.stderr.isatty())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specification", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("downloads", type=Path, help="a folder that keeps packages for later environments")
    arguments = parser.parse_args()
    specification = yaml.safe_load(arguments.specification.read_bytes())
    dependencies = specification["dependencies"]

    conda_specs = [entry for entry in dependencies if isinstance(entry, str)]
    asyncio.run(install_from_conda(specification["channels"], conda_specs, arguments.prefix, arguments.downloads))

    requirements = [requirement for entry in dependencies if isinstance(entry, dict) for requirement in entry["pip"]]
    if requirements:
        # With -I, pip counts nothing on PYTHONPATH or in the user's own packages as installed.
        subprocess.run([arguments.prefix / "bin/python", "-I", "-m", "pip", "install", "-q", *requirements], check=True)


if __name__ == "__main__":
    main()
