"""The names of Graphcore's PopRT that we lack, and what to use instead."""

import sys
import types
from collections.abc import Callable
from typing import NoReturn

from poprt.errors import NotSupportedError

_PASSES = "the compiler chooses its own passes; edit the model with the onnx package, or write a C++ plug-in"

MODULES = {
    "frontend": "load ONNX with onnx.load, and export TensorFlow models with tf2onnx",
    "passes": _PASSES,
    "profile": "use poprt.report",
    "quantizer": "quantise with onnxruntime.quantization, whose files run here",
    "utils": "use the onnx package's helpers",
}

NAMES = {
    "poprt": {"Pass": _PASSES, "PassManager": _PASSES, "get_pass": _PASSES, "register": _PASSES},
    "poprt.converter": {
        "Sharder": "set CompilerOptions.sharding_cuts, or virtual_graph_mode = 'auto'",
        "MFConverter": "fuse models with the command: poprt compile A.onnx B.onnx -o fused.popef",
    },
    "poprt.runtime": {"HostConcatRunner": "use Runner", "HostConcatConfig": "use Runner with a RuntimeConfig"},
}


def _getattr_for(module: str, advice_on: Callable[[str], str | None]) -> Callable[[str], NoReturn]:
    def __getattr__(name: str) -> NoReturn:
        advice = None if name.startswith("_") else advice_on(name)
        if advice is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        # `from module import name` would drop the message of an AttributeError.
        raise NotSupportedError(f"{module}.{name} is not supported: {advice}")

    return __getattr__


def _add_empty_module(name: str, advice: str) -> None:
    module = sys.modules[f"poprt.{name}"] = types.ModuleType(f"poprt.{name}")
    vars(module)["__getattr__"] = _getattr_for(module.__name__, lambda _: advice)
    setattr(sys.modules["poprt"], name, module)


def explain_missing_names() -> None:
    for name, advice in MODULES.items():
        _add_empty_module(name, advice)
    for name, table in NAMES.items():
        vars(sys.modules[name])["__getattr__"] = _getattr_for(name, table.get)
