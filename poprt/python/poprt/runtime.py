"""PopRT's runners, which fill arrays that the caller has allocated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from poprt import _core
from poprt._core import DataDesc, Device, DeviceManager, Executable, PackAlgorithm
from poprt._types import Array, Path, array_of
from poprt.errors import Error

__all__ = [
    "DataDesc",
    "Device",
    "DeviceManager",
    "Future",
    "LightRunner",
    "LightRunnerConfig",
    "ModelRunner",
    "PackAlgorithm",
    "PackRunnerConfig",
    "ReplicaIdToDevice",
    "Runner",
    "RuntimeConfig",
]

ReplicaIdToDevice = dict[int, Device]


@dataclass(slots=True, kw_only=True)
class _Config:
    replica_to_device: ReplicaIdToDevice = field(default_factory=dict)
    check_package_hash: bool = True
    auto_reset: bool = False
    num_threads: int = 0


@dataclass(slots=True, kw_only=True)
class RuntimeConfig(_Config):
    """As in C++. With `batching_dim`, a request may have any size on that axis, and waits `timeout_ns` for company."""

    timeout_ns: int = 10_000_000
    batching_dim: int = 2**32 - 1
    validate_io_params: bool = True
    ring_buffer_size_multiplier: int = 2


@dataclass(slots=True, kw_only=True)
class LightRunnerConfig(_Config):
    """As in C++."""

    validate_io_params: bool = True


@dataclass(slots=True)
class PackRunnerConfig(_Config):
    """As in C++. A model that the Converter has marked for packing needs none of these."""

    timeout_microseconds: int = 0
    max_valid_num: int = 0
    dynamic_input_name: str = ""
    unpack_info_name: str = ""
    algorithm: PackAlgorithm = PackAlgorithm.next_fit
    mask_name: str = ""
    dynamic_group: list[str] = field(default_factory=list)
    single_row: bool = False
    removes_padding: bool = False
    delimiter_num: int = 0

    def enable_input_single_row_mode(self, mask_name: str, unpack_info_name: str = "", delimiter_num: int = 0) -> None:
        """No request crosses the end of a row."""
        self.single_row, self.mask_name, self.delimiter_num = True, mask_name, delimiter_num
        self.unpack_info_name = unpack_info_name or self.unpack_info_name

    def enable_padding_remove_mode(self, mask_name: str, dynamic_group: Sequence[str]) -> None:
        """The mask and those inputs arrive padded, and the runner trims them."""
        self.removes_padding, self.mask_name, self.dynamic_group = True, mask_name, list(dynamic_group)

    @property
    def algorithom(self) -> PackAlgorithm:
        """How one of PopRT's samples spells it."""
        return self.algorithm

    @algorithom.setter
    def algorithom(self, algorithm: PackAlgorithm) -> None:
        self.algorithm = algorithm


class Future:
    """A request that is on its way."""

    def __init__(self, request: _core.PendingRequest, stand_ins: list[tuple[Array, Array]]) -> None:
        self._request = request
        self._stand_ins = stand_ins

    def wait(self) -> None:
        """Returns once the outputs are filled, or raises the request's error."""
        self._request.wait()
        for output, stand_in in self._stand_ins:
            output[...] = array_of(stand_in, output.dtype)
        self._stand_ins = []


class _BaseRunner:
    """Graphcore's converter narrows inputs and outputs to int32 and float16, and ours does not. So that scripts which
    count on that still run, arrays of other types are converted."""

    def __init__(self, runner: _core.Runner, config: _Config) -> None:
        self._runner = runner
        descs = [*runner.inputs(), *runner.outputs()]
        if open_names := [desc.name for desc in descs if desc.size_in_bytes < 0]:
            raise Error(f"{open_names} have open axes: give the Converter an input_shape, or use InferenceSession")
        self._types = {desc.name: desc.numpy_data_type() for desc in descs}
        # A packed request has a shape of its own.
        self._shapes = {desc.name: list(desc.shape) for desc in descs if getattr(config, "validate_io_params", False)}
        self._batching_dim = getattr(config, "batching_dim", RuntimeConfig().batching_dim)

    def execute(self, input: Mapping[str, Any], output: Mapping[str, Array]) -> None:
        """Runs a request, and fills the arrays of `output`."""
        self.execute_async(input, output).wait()

    def execute_async(self, input: Mapping[str, Any], output: Mapping[str, Array]) -> Future:
        """Queues a request. Leave its arrays alone until the future's `wait` has returned."""
        inputs = {name: self._input_array(name, value) for name, value in input.items()}
        buffers = {name: self._output_buffer(name, array) for name, array in output.items()}
        for name, array in [*inputs.items(), *buffers.items()]:
            self._check_shape(name, array)
        stand_ins = [(output[name], buffer) for name, buffer in buffers.items() if buffer is not output[name]]
        return Future(self._runner.execute_async(inputs, buffers), stand_ins)

    executeAsync = execute_async

    def get_execute_inputs(self) -> list[DataDesc]:
        """The inputs that a request must name, with the shapes of one batch."""
        return self._runner.inputs()

    def get_execute_outputs(self) -> list[DataDesc]:
        """The outputs that a request must name, with the shapes of one batch."""
        return self._runner.outputs()

    get_model_inputs = get_execute_inputs
    get_model_outputs = get_execute_outputs

    def _check_shape(self, name: str, array: Array) -> None:
        """The runner sees only bytes. An array may be flat, or differ by axes of size 1, but not be transposed."""
        if name not in self._shapes or array.ndim <= 1:
            return
        given, wanted = list(array.shape), list(self._shapes[name])
        if self._batching_dim < len(wanted):
            wanted[self._batching_dim] = given[self._batching_dim] if len(given) == len(wanted) else 1
        if [size for size in given if size != 1] != [size for size in wanted if size != 1]:
            raise Error(f"{name!r} has the shape {given}, but the model's is {self._shapes[name]}")

    def _input_array(self, name: str, value: Any) -> Array:
        try:
            return np.ascontiguousarray(array_of(value, self._types[name]) if name in self._types else value)
        except Error as error:
            raise Error(f"input {name!r}: {error}") from None

    def _output_buffer(self, name: str, array: Array) -> Array:
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise Error(f"output {name!r} must be an array that can be written to")
        dtype = self._types.get(name, array.dtype)
        return array if array.dtype == dtype and array.flags.c_contiguous else array.astype(dtype, order="C")


def _executable_of(popef: "Path | Executable") -> Executable:
    return popef if isinstance(popef, Executable) else Executable(popef)


class Runner(_BaseRunner):
    """Serves an archive, or an Executable, to any number of threads. A packed model takes one sequence in a request."""

    def __init__(self, popef: "Path | Executable", config: RuntimeConfig | PackRunnerConfig | None = None) -> None:
        start = _core.Runner.for_packs if isinstance(config, PackRunnerConfig) else _core.Runner.for_batches
        config = config or RuntimeConfig()
        super().__init__(start(_executable_of(popef), config), config)


ModelRunner = Runner


class LightRunner(_BaseRunner):
    """Runs each request on its caller's thread. With `constant_weights=False`, it can replace the model's weights."""

    def __init__(self, popef: "Path | Executable", config: LightRunnerConfig | None = None) -> None:
        config = config or LightRunnerConfig()
        super().__init__(_core.Runner.light(_executable_of(popef), config), config)
        self._shapes |= {desc.name: list(desc.shape) for desc in self.get_model_inputs() if config.validate_io_params}
        self._types |= {desc.name: desc.numpy_data_type() for desc in self.get_model_inputs()}

    def get_model_inputs(self) -> list[DataDesc]:
        """The inputs, and then the weights."""
        return self._runner.inputs_and_weights()

    def set_input_anchor(self, name: str, value: Any) -> None:
        """Copies a new value for a weight, which update_weights will bring into use."""
        array = self._input_array(name, value)
        self._check_shape(name, array)
        self._runner.set_input_anchor(name, array)

    def update_weights(self) -> None:
        """Switches to the new values, all at once."""
        self._runner.update_weights()

    def stop(self) -> None:
        """Unloads the devices, so that another runner can use them."""
        self._runner.stop()

    def reload(self) -> None:
        """Undoes `stop`."""
        self._runner.reload()
