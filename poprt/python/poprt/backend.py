"""PopRT's sessions, which compile and run in one object."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from poprt._session import InferenceSession, NodeArg
from poprt._types import Model, Path, array_of, is_archive, path_or_bytes, tensor_type
from poprt.compiler import Compiler, CompilerOptions, Executable
from poprt.errors import Error, InvalidArgument, NotSupportedError
from poprt.runtime import RuntimeConfig

__all__ = ["Backend", "get_session"]

IoInfo = dict[str, tuple[list[int | str | None], Any]]


def _info_of(values: list[NodeArg]) -> IoInfo:
    return {value.name: (value.shape, tensor_type(value.type)) for value in values}


class Backend:
    """Compiles a model on first use, and saves the archive to `export_popef` if that is given.

    Outputs keep the model's own types, which is what `align_output_dtype` asks for.
    """

    def __init__(
        self,
        path_or_bytes: Model,
        *,
        export_popef: "Path | None" = None,
        compiler_options: CompilerOptions | None = None,
        runtime_options: Any = None,
        align_output_dtype: bool = False,
        logger: Any = None,
    ) -> None:
        if runtime_options not in (None, RuntimeConfig()):
            raise NotSupportedError("runtime_options are not supported here: give them to poprt.runtime.Runner")
        self._model = path_or_bytes
        self._archive = export_popef
        self._options = compiler_options
        self._session: InferenceSession | None = None

    def load(self) -> Self:
        """Compiles now."""
        self._loaded()
        return self

    def get_io_info(self) -> tuple[IoInfo, IoInfo]:
        """The inputs and the outputs by name, each as its shape and its NumPy type."""
        return _info_of(self._loaded().get_inputs()), _info_of(self._loaded().get_outputs())

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """Returns the named outputs, or all of them. Inputs are converted to the model's types, as in a Runner."""
        feed = dict(input_feed)
        for name, (_, dtype) in _info_of(self._loaded().get_inputs()).items():
            try:
                if name in feed and dtype is not None and dtype.kind != "O":
                    feed[name] = array_of(feed[name], dtype)
            except Error as error:
                raise InvalidArgument(f"input {name!r}: {error}") from None
        return self._loaded().run(output_names, feed)

    def _loaded(self) -> InferenceSession:
        if self._session is None:
            source = path_or_bytes(self._model)
            executable = Executable(source) if is_archive(source) else Compiler.compile(source, None, self._options)
            if self._archive is not None:
                executable.save(self._archive)
            self._session = InferenceSession(executable)
        return self._session


def get_session(
    path_or_bytes: Model,
    batch_size: int = 1,
    backend: str = "poprt",
    options: CompilerOptions | Mapping[str, Any] | None = None,
    output_dir: Path = "./",
    export_popef: bool = False,
) -> Backend:
    """With `export_popef`, loading writes executable.popef into `output_dir`."""
    if backend != "poprt":
        raise NotSupportedError(f"backend {backend!r} is not supported: use 'poprt', or onnxruntime.InferenceSession")
    if batch_size != 1:
        raise NotSupportedError(f"the second argument must be 1, not {batch_size}: give the Converter a batch_size")
    if export_popef:
        os.makedirs(output_dir, exist_ok=True)
    return Backend(
        path_or_bytes,
        export_popef=os.path.join(output_dir, "executable.popef") if export_popef else None,
        compiler_options=CompilerOptions(**options) if isinstance(options, Mapping) else options,
    )
