"""The package as a guest in another's process."""

import ast
import itertools
from pathlib import Path

import pytest
from support import DIGITS, run_script

import poprt

RUN = "session.run(None, {'image': numpy.ones((1, 1, 8, 8), 'f4')})[0].shape"


@pytest.mark.parametrize("order", itertools.permutations(["poprt", "onnx", "onnxruntime"]), ids="-".join)
def test_shares_a_process_in_any_order(order):
    script = f"""
import ctypes, os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
ctypes.CDLL("libstdc++.so.6", os.RTLD_GLOBAL)
import numpy, {", ".join(order)}
model = onnx.shape_inference.infer_shapes(onnx.load(sys.argv[1])).SerializeToString()
for package in poprt, onnxruntime:
    session = package.InferenceSession(model)
    print({RUN})
    try: package.InferenceSession(b"\\1")
    except Exception as error: print(type(error).__name__)
address = lambda library: ctypes.cast(ctypes.CDLL(library).malloc, ctypes.c_void_p).value
print(address(None) == address("libc.so.6"), "tbbmalloc" in open("/proc/self/maps").read())
"""
    assert run_script(script, DIGITS) == "(1, 10)\nInvalidProtobuf\n" * 2 + "True False\n"


def test_importing_needs_only_numpy_and_patches_nothing():
    assert (
        run_script("import sys, poprt; print({'onnx', 'onnxruntime', 'ml_dtypes'} & sys.modules.keys())") == "set()\n"
    )


@pytest.mark.parametrize("before", ["", "from onnxruntime import InferenceSession as Early; kept = [Early]", "absent"])
def test_replaces_onnx_runtime(before):
    hide = "sys.path = [folder for folder in sys.path if not os.path.exists(folder + '/onnxruntime')]"
    script = f"""
import os, sys, numpy, poprt
{hide if before == "absent" else before}
poprt.replace_onnxruntime()
poprt.replace_onnxruntime()
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
assert globals().get("Early", ort.InferenceSession) is poprt.InferenceSession
for kind in [ort.InferenceSession, *globals().get("kept", [])]:
    session = kind(sys.argv[1], options, providers=ort.get_available_providers())
    assert type(session) is poprt.InferenceSession and {RUN} == (1, 10)
try: session.run(None, {{"image": [1]}})
except InvalidArgument: print("caught")
"""
    assert run_script(script, DIGITS) == "caught\n"


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_inherit_the_replacement(method):
    script = """
import multiprocessing, sys, poprt
poprt.replace_onnxruntime()
with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
    print(pool.apply(eval, ["__import__('onnxruntime').InferenceSession.__module__"]))
"""
    assert run_script(script, method) == "poprt._session\n"


def test_the_stub_has_the_names_of_the_extension():
    stub = ast.parse((Path(poprt.__file__).parent / "_core.pyi").read_text())

    def declared(node):
        names = [
            getattr(each, "name", None)
            or getattr(getattr(each, "target", None) or getattr(each, "targets", [None])[0], "id", "_")
            for each in node.body
        ]
        return {name for name in names if not name.startswith("_")}

    def present(owner):
        return {name for name in vars(owner) if not name.startswith(("_", "@"))}

    assert declared(stub) == present(poprt._core)
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node) == present(getattr(poprt._core, node.name))
