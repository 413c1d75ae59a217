"""Drives open_serving.cpp, which sends requests of many shapes to one runner."""

import math
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import programs
from harness import FailedError, Feed, Poprt
from numpy.typing import NDArray

Tensors = list[NDArray[Any]]


def write_tensors(path: Path, lists: Iterable[Iterable[NDArray[Any]]]) -> Path:
    with path.open("wb") as file:
        for tensors in lists:
            for tensor in tensors:
                file.write(np.array([tensor.ndim, *tensor.shape], np.int64).tobytes() + tensor.tobytes())
    return path


class OneRunner:
    def __init__(self, poprt: Poprt) -> None:
        self.poprt = poprt
        self.program = programs.build("open_serving.cpp", Path(poprt.path), poprt.folder)

    def call(self, archive: Path, feeds: list[Feed], *arguments: object) -> None:
        requests = write_tensors(self.poprt.folder / "requests", (feed.values() for feed in feeds))
        command = list(map(str, [self.program, archive, requests, *arguments]))
        result = subprocess.run(command, env=self.poprt.environment(), stderr=subprocess.PIPE, text=True)
        if result.returncode != 0:
            raise FailedError(result.stderr.strip() or f"it ended with {result.returncode}")

    def answers(self, archive: Path, feeds: list[Feed], types: list[np.dtype[Any]]) -> list[Tensors]:
        """`types` are those of the outputs."""
        self.call(archive, feeds, self.poprt.folder / "answers")
        with (self.poprt.folder / "answers").open("rb") as file:

            def read(element: np.dtype[Any]) -> NDArray[Any]:
                shape = np.fromfile(file, np.int64, np.fromfile(file, np.int64, 1)[0])
                return np.fromfile(file, element, math.prod(shape)).reshape(shape)

            return [list(map(read, types)) for _ in feeds]

    def endure(self, archive: Path, feeds: list[Feed], expected: list[Tensors], count: int) -> None:
        """Prints what it finds. The last feed is the huge one."""
        self.call(archive, feeds, write_tensors(self.poprt.folder / "answers", expected), count)
