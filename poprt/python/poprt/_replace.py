"""Puts our session under libraries that import onnxruntime."""

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from typing import Any

from poprt import _binding, _options, _session, errors

# The release whose interface we follow. Libraries test it for features.
_INTERFACE_VERSION = "1.32.0"
_STATE = "onnxruntime.capi.onnxruntime_pybind11_state"

_REPLACED: dict[str, Any] = {
    "InferenceSession": _session.InferenceSession,
    "IOBinding": _binding.IOBinding,
    "OrtValue": _binding.OrtValue,
    "RunOptions": _options.RunOptions,
    "SessionOptions": _options.SessionOptions,
    "get_available_providers": _options.get_available_providers,
    "get_device": _options.get_device,
}
_ERRORS: dict[str, Any] = {
    "Fail": errors.Fail,
    "InvalidArgument": errors.InvalidArgument,
    "InvalidProtobuf": errors.InvalidProtobuf,
    "NoSuchFile": errors.NoSuchFile,
}


def _add_module(name: str, contents: dict[str, Any]) -> None:
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, is_package=True))
    vars(module).update(contents)
    sys.modules[name] = module
    if parent := name.rpartition(".")[0]:
        setattr(sys.modules[parent], name.rpartition(".")[2], module)


def _install_stand_in() -> None:
    _add_module(
        "onnxruntime",
        {
            **_REPLACED,
            "__version__": _INTERFACE_VERSION,
            "ExecutionMode": _options.ExecutionMode,
            "ExecutionOrder": _options.ExecutionOrder,
            "GraphOptimizationLevel": _options.GraphOptimizationLevel,
            "ModelMetadata": _session.ModelMetadata,
            "NodeArg": _session.NodeArg,
            "disable_telemetry_events": lambda: None,
            "get_all_providers": _options.get_available_providers,
            "set_default_logger_severity": _options.set_default_logger_severity,
        },
    )
    _add_module("onnxruntime.capi", {})
    others = {"InvalidGraph": errors.Fail, "NotImplemented": errors.Fail, "RuntimeException": errors.Fail}
    _add_module(_STATE, _ERRORS | others)


def _redirect_construction(original: Any) -> None:
    """For the references that no module's names show: in closures, default arguments and base classes."""

    def construct(cls: type, *arguments: Any, **keywords: Any) -> _session.InferenceSession:
        if cls is not original:
            raise errors.NotSupportedError(
                f"{cls.__name__} derives from ONNX Runtime's session: import it after replace_onnxruntime()"
            )
        return _session.InferenceSession(*arguments, **keywords)

    original.__new__ = staticmethod(construct)


def _patch(package: types.ModuleType) -> None:
    """The rest of the real package stays, since libraries import its tools for quantising and optimising."""
    state = importlib.import_module(_STATE)
    ours = {id(getattr(package, name)): value for name, value in _REPLACED.items()}
    ours |= {id(getattr(state, name)): value for name, value in _ERRORS.items()}
    _redirect_construction(package.InferenceSession)
    originals = [vars(package).copy(), vars(state).copy()]  # They keep the ids above from being used again.
    for name, module in list(sys.modules.items()):
        # Sessions that were made earlier go on using the package's inner modules.
        if not isinstance(module, types.ModuleType) or (name.startswith("onnxruntime.capi") and name != _STATE):
            continue
        names = object.__getattribute__(module, "__dict__")  # A lazy module would load on `vars`.
        names.update(
            {
                key: ours[id(value)]
                for key, value in list(names.items())
                if id(value) in ours and (name != _STATE or key in _ERRORS)
            }
        )
    del originals


class _ReplaceOnUnpickling:
    def __reduce__(self) -> tuple[Any, ...]:
        return _replace_in_child, ()


def _replace_in_child() -> _ReplaceOnUnpickling:
    replace_onnxruntime()
    return _ReplaceOnUnpickling()


def replace_onnxruntime() -> None:
    """Makes `onnxruntime.InferenceSession` ours, in this process and in those that multiprocessing starts from it.

    Call it before a library makes its sessions. It works whether ONNX Runtime is installed or not, and a model that we
    cannot run raises an error: nothing falls back to ONNX Runtime.
    """
    import multiprocessing  # It is slow to import.

    # Each new Process inherits this dict, and one that is not forked gets it by pickling.
    vars(multiprocessing.current_process())["_config"]["poprt"] = _ReplaceOnUnpickling()
    if "onnxruntime" not in sys.modules and importlib.util.find_spec("onnxruntime") is None:
        _install_stand_in()
    package = importlib.import_module("onnxruntime")
    if package.InferenceSession is not _session.InferenceSession:
        _patch(package)
