"""Compiles a session's model: at once if it can be, and otherwise for what each request shows."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from poprt import _core
from poprt._types import array_of, is_archive, tensor_type
from poprt.compiler import CompilerOptions, Executable
from poprt.errors import Error, Fail, InvalidProtobuf, NoSuchFile, UnboundInputError

Ranks = tuple[tuple[str, int], ...]
BoundValues = tuple[tuple[str, str, tuple[int, ...], bytes], ...]  # Each is a name, a type, a shape and the elements.


def _start(executable: Executable, threads: int) -> _core.Session:
    cores = len(os.sched_getaffinity(0))
    return _core.Session(executable, threads, max(cores // threads, 1) if threads > 0 else 1)


def _version_of(source: str | bytes) -> tuple[int, ...]:
    if isinstance(source, bytes):
        return ()
    status = os.stat(source)
    return status.st_ino, status.st_size, status.st_mtime_ns


class Specializer:
    """Where a model's inputs lack ranks or pick axes, it keeps a program for each of the latest cases."""

    _MOST_PROGRAMS = 32

    def __init__(self, source: str | bytes, threads: int, dimensions: dict[str, int]) -> None:
        self._source = os.path.abspath(source) if isinstance(source, str) else source
        self._version = _version_of(self._source)
        self._threads = threads
        try:
            self._description = _core.describe(self._source)
        except Error as error:
            raise InvalidProtobuf(str(error)) from None
        inputs = self._description["inputs"]
        axes = {axis for _, _, shape, _ in inputs for axis in shape}
        self._dimensions = {name: size for name, size in dimensions.items() if name in axes}
        self._types = {name: type_name for name, type_name, _, _ in inputs}
        self._unranked = [name for name, _, _, has_rank in inputs if not has_rank]
        self._bound: frozenset[str] = frozenset()
        self._loosened: dict[str, list[int]] = {}  # The inputs whose axes' names have proven wrong.
        self._programs: dict[tuple[Ranks, BoundValues], _core.Session] = {}

    def simplest(self) -> "_core.Session | Specializer":
        """The one program that serves all requests, if there is one."""
        try:
            return self if self._unranked else self._program_for((), ())
        except UnboundInputError as error:
            self._bound = frozenset(error.inputs)
            return self

    def loosen(self, feed: Mapping[str, Any]) -> bool:
        """Stops relying on the names of axes that have two sizes in this request. Returns whether any are new."""
        shapes = {
            name: shape for name, _, shape, _ in self._description["inputs"] if isinstance(feed.get(name), np.ndarray)
        }
        sizes: dict[str, set[int]] = {}
        for name, shape in shapes.items():
            for axis, size in zip(shape, feed[name].shape, strict=False):
                if isinstance(axis, str) and axis not in self._dimensions:
                    sizes.setdefault(axis, set()).add(size)
        wrong = {
            name: [self._dimensions.get(axis, -1) for axis in shape]
            for name, shape in shapes.items()
            if any(len(sizes.get(axis, ())) > 1 for axis in shape)
        }
        if wrong.keys() <= self._loosened.keys():
            return False
        self._loosened, self._programs = self._loosened | wrong, {}
        return True

    def describe(self) -> dict[str, Any]:
        return self._description

    def run(self, names: Sequence[str] | None, feed: dict[str, Any], options: _core.RunOptions | None) -> list[Any]:
        if missing := [name for name, kind in self._types.items() if name not in feed and "optional" not in kind]:
            raise ValueError(f"inputs {missing} are missing from the feed {list(feed)}")
        ranks = tuple((name, self._rank_of(name, feed.get(name))) for name in self._unranked)
        while True:
            bound = self._bound
            try:
                program = self._program_for(ranks, tuple(self._frozen(name, feed[name]) for name in sorted(bound)))
            except UnboundInputError as error:
                if bound.issuperset(error.inputs) or not self._types.keys() >= set(error.inputs):
                    raise Fail(str(error)) from None
                self._bound = bound.union(error.inputs)
            else:
                return program.run(names, {name: value for name, value in feed.items() if name not in bound}, options)

    def _rank_of(self, name: str, value: Any) -> int:
        if "seq(" in self._types[name]:
            return np.ndim(value[0]) if isinstance(value, list | tuple) and value else 1
        return np.ndim(value)

    def _frozen(self, name: str, value: Any) -> tuple[str, str, tuple[int, ...], bytes]:
        dtype = tensor_type(self._types[name])
        if dtype is None:
            raise Fail(f"input {name!r} picks axes, so it must be a tensor")
        array = array_of(value, dtype)
        return name, array.dtype.str, array.shape, array.tobytes()

    def _program_for(self, ranks: Ranks, bound: BoundValues) -> _core.Session:
        programs = self._programs
        program = programs[ranks, bound] = programs.get((ranks, bound)) or self._compile(ranks, bound)
        for oldest in list(programs)[: -self._MOST_PROGRAMS]:
            programs.pop(oldest, None)
        return program

    def _compile(self, ranks: Ranks, bound: BoundValues) -> _core.Session:
        options = CompilerOptions(ipu_version="cpu", show_compilation_progress_bar=False, dimensions=self._dimensions)
        options.bound_inputs = {name: np.frombuffer(data, dtype).reshape(shape) for name, dtype, shape, data in bound}
        shapes = self._loosened | {name: [-1] * rank for name, rank in ranks}
        options.input_shapes = {name: shape for name, shape in shapes.items() if name not in options.bound_inputs}
        try:
            executable = _core.compile(self._source, [], options)
        except UnboundInputError:
            raise
        except Error as error:
            raise Fail(str(error)) from None
        if _version_of(self._source) != self._version:
            raise Fail(
                f"{self._source!r} has changed since the session was made, and must be compiled for this request"
            )
        return _start(executable, self._threads)


def open_engine(
    source: str | bytes | Executable, threads: int, dimensions: dict[str, int]
) -> _core.Session | Specializer:
    if isinstance(source, str) and not os.path.exists(source):
        raise NoSuchFile(f"the model {source!r} does not exist")
    if isinstance(source, Executable):
        return _start(source, threads)
    if not is_archive(source):
        return Specializer(source, threads, dimensions)
    try:
        executable = Executable(source)
    except Error as error:
        raise InvalidProtobuf(str(error)) from None
    return _start(executable, threads)
