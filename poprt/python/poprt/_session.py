"""ONNX Runtime's InferenceSession."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

from poprt import _core
from poprt._binding import IOBinding, OrtValue
from poprt._engine import Specializer, open_engine
from poprt._options import PROVIDER, RunOptions, SessionOptions, check_providers, core_run_options
from poprt._types import Model, path_or_bytes
from poprt.compiler import Executable
from poprt.errors import Error, InvalidArgument, NotSupportedError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Providers = Sequence[str | tuple[str, dict[Any, Any]]]


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An axis of its shape is a size, the name of an open one, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the model says of itself."""

    custom_metadata_map: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int


class _Runnable:
    _engine: _core.Session | _core.Stream | Specializer

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all of them, as new arrays. Any number of threads may call it at once.

        An array must have its input's element type, and a list is converted to it. Strings are arrays of str, a
        sequence is a list, a map is a dict, and an empty optional is None.
        """
        engine = self._engine
        try:
            return engine.run(
                output_names,
                input_feed if type(input_feed) is dict else dict(input_feed),
                None if run_options is None else core_run_options(run_options),
            )
        except Error as error:
            if type(error) is not Error:
                raise
            if not self._adapt_to(input_feed, engine):
                raise InvalidArgument(str(error)) from None
        return self.run(output_names, input_feed, run_options)

    def _adapt_to(self, feed: Mapping[str, Any], refusing: object) -> bool:
        """Returns whether a request that was refused is worth another try."""
        return False

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot pickle a {type(self).__name__}: make one in each process, or fork")


class Stream(_Runnable):
    """Requests that follow one another, with state that stays in the runtime. See InferenceSession.open_stream."""

    def __init__(self, stream: _core.Stream) -> None:
        self._engine = self._stream = stream

    def get_state(self) -> dict[str, Any]:
        """A copy of what the next request will be given, by the names of the inputs."""
        return self._stream.state()

    def reset(self) -> None:
        """Goes back to the initial state."""
        self._stream.reset()

    def close(self) -> None:
        """Frees the state."""
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class InferenceSession(_Runnable):
    """Compiles an ONNX model for this CPU, and runs it. The model is a path or bytes, of ONNX or of a .popef archive.

    The signatures are ONNX Runtime's. There is one provider, the CPU's, and asking for another gives a warning.
    """

    def __init__(
        self,
        path_or_bytes: "Model | Executable",
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        _check_options(options)
        check_providers(providers)
        source = _source_of(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        dimensions = getattr(options, "_dimensions", {})  # The options may be ONNX Runtime's own.
        self._model = open_engine(source, max(options.intra_op_num_threads, 0), dimensions)
        self._engine = engine = self._model.simplest() if isinstance(self._model, Specializer) else self._model
        description = dict(engine.describe())
        self._inputs = [NodeArg(*fields[:3]) for fields in description.pop("inputs")]
        self._outputs = [NodeArg(*fields[:3]) for fields in description.pop("outputs")]
        self._metadata = ModelMetadata(**description)
        self._executors: dict[int, ThreadPoolExecutor] = {}  # By process: a fork has none of its parent's threads.

    def _adapt_to(self, feed: Mapping[str, Any], refusing: object) -> bool:
        if isinstance(self._model, Specializer) and self._model.loosen(feed):
            self._engine = self._model.simplest()
            return True
        return self._engine is not refusing  # Another thread has adapted it.

    def submit(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> "Future[list[Any]]":
        """As `run`, but returns a future at once. Leave the arrays unchanged until it is done."""
        from concurrent.futures import ThreadPoolExecutor  # Few programs need it, and it is slow to import.

        # Requests share a batch only if they wait in the runtime together, and each needs a thread to wait on.
        executor = self._executors.setdefault(os.getpid(), ThreadPoolExecutor(32, "poprt"))
        return executor.submit(self.run, output_names, dict(input_feed), run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` once the request is done. The error is empty if it succeeded."""

        def deliver(future: "Future[list[Any]]") -> None:
            error = future.exception()
            callback([] if error else future.result(), user_data, str(error) if error else "")

        self.submit(output_names, input_feed, run_options).add_done_callback(deliver)

    def open_stream(self, ties: Mapping[str, str], initial: Mapping[str, Any] | None = None) -> Stream:
        """Starts a stream in which each output among `ties` feeds the input that it maps to, in the next request.

        Those inputs start as `initial` says, or else as zeros. Its requests and results leave them out.
        """
        if not isinstance(self._engine, _core.Session):
            raise NotSupportedError("a stream needs fixed ranks and axes: compile with input_shapes and bound_inputs")
        try:
            return Stream(self._engine.open_stream(dict(ties), dict(initial or {})))
        except Error as error:
            raise InvalidArgument(str(error)) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with each array wrapped."""
        feed = {name: value.numpy() for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feed, run_options)]

    def io_binding(self) -> IOBinding:
        """An empty binding, for run_with_iobinding."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Runs on the bound inputs, and fills the bound outputs."""
        iobinding._deliver(self.run(list(iobinding._buffers), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        """In the model's order."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """In the model's order."""
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: an input that has an initializer is a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """What the model says of itself."""
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        """Those that it was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """There is only the CPU."""
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU has none."""
        return {PROVIDER: {}}

    def set_providers(self, providers: Providers | None = None, provider_options: Any = None) -> None:
        """Warns of any but the CPU."""
        check_providers(providers)

    def disable_fallback(self) -> None:
        """A session never falls back to another engine."""

    def enable_fallback(self) -> None:
        """Has no effect: there is nothing to fall back to."""

    def end_profiling(self) -> NoReturn:
        """Not supported."""
        raise NotSupportedError("a session writes no profile: use `poprt bench --profile`")


def _source_of(model: "Model | Executable") -> str | bytes | Executable:
    return model if isinstance(model, Executable) else path_or_bytes(model)


def _check_options(options: SessionOptions) -> None:
    if options.optimized_model_filepath:
        warnings.warn("optimized_model_filepath has no effect: `poprt compile` saves a compiled model", stacklevel=3)
    if options.enable_profiling:
        warnings.warn("enable_profiling has no effect: use `poprt bench --profile`", stacklevel=3)
