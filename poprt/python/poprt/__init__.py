"""Runs ONNX models on the CPU, and tells how they would fit and run on a Graphcore IPU.

    session = poprt.InferenceSession("model.onnx")
    outputs = session.run(None, {"x": x})

`InferenceSession` and the names around it are ONNX Runtime's. `Converter`, `compiler`, `runtime` and `backend` are
those of Graphcore's PopRT, with whom we are not affiliated.
"""

from poprt import _core, _lacking, backend, backends, compiler, converter, runtime
from poprt._binding import IOBinding, OrtValue
from poprt._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from poprt._replace import replace_onnxruntime
from poprt._report import Report, report
from poprt._session import InferenceSession, ModelMetadata, NodeArg, Stream
from poprt.backend import Backend
from poprt.converter import Converter
from poprt.errors import (
    CancelledError,
    DeadlineError,
    DeviceError,
    Error,
    Fail,
    InvalidArgument,
    InvalidProtobuf,
    NoSuchFile,
    NotSupportedError,
    UnboundInputError,
)

__version__: str = _core.VERSION

__all__ = [
    "Backend",
    "CancelledError",
    "Converter",
    "DeadlineError",
    "DeviceError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NotSupportedError",
    "OrtValue",
    "Report",
    "RunOptions",
    "SessionOptions",
    "Stream",
    "UnboundInputError",
    "backend",
    "backends",
    "compiler",
    "converter",
    "get_available_providers",
    "get_device",
    "replace_onnxruntime",
    "report",
    "runtime",
    "set_default_logger_severity",
]

_lacking.explain_missing_names()
