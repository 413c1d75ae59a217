"""Element types, and the forms in which a model may be given."""

import importlib
import os
from typing import Any, Protocol, TypeAlias

import numpy as np

from poprt.errors import Error

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Path: TypeAlias = "str | os.PathLike[str]"


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = "Path | bytes | ModelProto"

_NAMES_IN_NUMPY = {"string": "object", "float4_e2m1": "float4_e2m1fn", "float8_e8m0": "float8_e8m0fnu"}


def numpy_type(name: str) -> "np.dtype[Any]":
    """For one of the runtime's names, such as float32."""
    name = _NAMES_IN_NUMPY.get(name, name)
    if name in ("bool", "object") or hasattr(np, name):
        return np.dtype(name)
    try:
        narrow: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except (ImportError, AttributeError):
        raise Error(f"NumPy has no {name}: pip install --upgrade ml_dtypes") from None
    return np.dtype(narrow)


def tensor_type(onnx_type: str) -> "np.dtype[Any] | None":
    """For one of ONNX's names, such as tensor(float). It is None unless that is a tensor."""
    if not onnx_type.startswith("tensor("):
        return None
    element = onnx_type.removeprefix("tensor(").removesuffix(")")
    element = element.replace("float8e", "float8_e").replace("float4e", "float4_e")
    return numpy_type({"float": "float32", "double": "float64"}.get(element, element))


def array_of(values: Any, dtype: "np.dtype[Any]") -> Array:
    """Converts numbers to an input's type. Floats may be rounded, but an integer must keep its value."""
    try:
        given = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise Error(f"it is not an array: {error}") from None
    if given.dtype == dtype:
        return given
    if given.dtype.kind not in "biuf":
        raise Error(f"it holds {given.dtype.name}, but the model takes {dtype}")
    with np.errstate(invalid="ignore"):
        converted = given.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(converted, given):
        raise Error(f"it has values that {dtype} cannot hold")
    return converted


def path_or_bytes(model: Model) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def is_archive(source: str | bytes) -> bool:
    """By its first bytes, whatever its name."""
    magic = b"\x89POPEF\r\n"
    if isinstance(source, bytes):
        return source.startswith(magic)
    if not os.path.isfile(source) or not os.access(source, os.R_OK):
        return False
    with open(source, "rb") as file:
        return file.read(len(magic)) == magic
