"""ONNX Runtime's OrtValue and IOBinding, for memory on the CPU."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from poprt._types import Array
from poprt.errors import Error, InvalidArgument, NotSupportedError

# By ONNX's numbers.
_ELEMENT_TYPES = {
    1: "f4",
    2: "u1",
    3: "i1",
    4: "u2",
    5: "i2",
    6: "i4",
    7: "i8",
    9: "?",
    10: "f2",
    11: "f8",
    12: "u4",
    13: "u8",
}


def _expect_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise NotSupportedError(f"memory on {device_type!r} is not supported: use 'cpu'")


def _dtype_of(element_type: Any) -> "np.dtype[Any]":
    dtype: np.dtype[Any] = np.dtype(_ELEMENT_TYPES.get(element_type, element_type))
    return dtype


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = _dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size > 0 and not address:
        raise InvalidArgument("the buffer is a null pointer")
    memory: Any = (ctypes.c_char * size).from_address(address) if size > 0 else bytearray()
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtValue:
    """An array, under ONNX Runtime's name for one."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        _expect_cpu(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype_of(element_type)), device_type)

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

    def update_inplace(self, np_arr: Array) -> None:
        np.copyto(self._array, np_arr, casting="no")


class IOBinding:
    """The inputs and outputs of InferenceSession.run_with_iobinding. Bound memory must live until that returns."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}
        self._outputs: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        _expect_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no buffer, the session allocates the output."""
        _expect_cpu(device_type)
        if buffer_ptr is not None and (element_type is None or shape is None):
            raise ValueError("a buffer needs its element_type and shape")
        self._buffers[name] = None if buffer_ptr is None else _array_at(buffer_ptr, element_type, shape or ())

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(output) for output in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [output.copy() for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._buffers, self._outputs = {}, []

    def synchronize_inputs(self) -> None:
        """There is no other device to wait for."""

    def synchronize_outputs(self) -> None:
        """There is no other device to wait for."""

    def _deliver(self, outputs: list[Any]) -> None:
        if not self._buffers:
            raise Error("no output is bound")
        pairs = list(zip(self._buffers.items(), outputs, strict=True))
        for (name, buffer), output in pairs:
            if buffer is not None and (buffer.dtype, buffer.shape) != (output.dtype, output.shape):
                raise InvalidArgument(
                    f"output {name!r} is {output.dtype}{list(output.shape)}, "
                    f"but is bound to {buffer.dtype}{list(buffer.shape)}"
                )
        for (_, buffer), output in pairs:
            if buffer is not None:
                buffer[...] = output
        self._outputs = [output if buffer is None else buffer for (_, buffer), output in pairs]
