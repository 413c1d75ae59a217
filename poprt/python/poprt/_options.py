"""ONNX Runtime's options, and the functions of its module."""

import enum
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from poprt import _core
from poprt.errors import Error, NotSupportedError

PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted for ONNX Runtime's sake. The compiler's rewrites keep a model's meaning, and always run."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted for ONNX Runtime's sake. Steps run in turn, each on all threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Accepted for ONNX Runtime's sake."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True)
class SessionOptions:
    """ONNX Runtime's. `intra_op_num_threads` limits the threads of one request, and 0 means all of the process's.

    The other fields tune ONNX Runtime's own engine, and change nothing here.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: Any = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: Any = ExecutionMode.ORT_SEQUENTIAL
    execution_order: Any = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _dimensions: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the open axes of that name."""
        self._dimensions[name] = size

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise NotSupportedError(
            f"{path} holds operators for ONNX Runtime, which cannot run here: port them to a plug-in"
        )

    def add_initializer(self, *_: Any) -> NoReturn:
        raise NotSupportedError("initializers cannot be given in the options: put them into the model")

    add_external_initializers = add_initializer


class RunOptions:
    """ONNX Runtime's, with three more.

    `timeout` is the seconds that each request may take. With a `seed`, random operators give the same draws each time.
    Of the requests that wait, those of the highest `priority` go first.
    """

    def __init__(self, *, timeout: float | None = None, seed: int | None = None, priority: int = 0) -> None:
        self.timeout = timeout
        self.priority = priority
        self.seed = seed
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._cancellation = _core.Cancellation()

    @property
    def terminate(self) -> bool:
        """Setting it, from any thread, stops the requests that have these options."""
        return self._cancellation.is_cancelled()

    @terminate.setter
    def terminate(self, stops: bool) -> None:
        if stops:
            self._cancellation.cancel()
        elif self.terminate:
            self._cancellation = _core.Cancellation()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def core_run_options(options: RunOptions) -> _core.RunOptions:
    if not isinstance(options, RunOptions):
        stops, options = options.terminate, RunOptions()  # It is ONNX Runtime's own.
        options.terminate = stops
    return _core.RunOptions(options._cancellation, options.timeout, options.seed, options.priority)


def check_providers(providers: Sequence[str | tuple[str, dict[Any, Any]]] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or []:
        name = provider if isinstance(provider, str) else provider[0]
        if name != PROVIDER:
            warnings.warn(f"provider {name!r} is not available; the model runs on the CPU", stacklevel=3)


def get_available_providers() -> list[str]:
    """There is only the CPU."""
    return [PROVIDER]


def get_device() -> str:
    """There is only the CPU."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 information, 2 warnings, 3 errors and 4 fatal errors. The log goes to stderr."""
    if not 0 <= severity <= 4:
        raise Error(f"the severity must be from 0 to 4, not {severity}")
    _core.set_log_level(["DEBUG", "INFO", "WARN", "ERR", "CRITICAL"][severity])
