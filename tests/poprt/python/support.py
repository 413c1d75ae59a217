import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import poprt

ROOT = Path(__file__).parents[3]
DIGITS = ROOT / "examples/digits/model.onnx"
ENDLESS = """g (float[1] x, bool go) => (float[1] y) {
  y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
    d = Identity(c) w = Sin(v) }> }"""


def model(graph, opset=20):
    imports = f'"" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}").SerializeToString()


def reference(source):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(source, options)


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    if isinstance(expected, list):
        assert type(actual) is list
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol, atol)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        np.testing.assert_allclose([actual[key] for key in expected], list(expected.values()), rtol, atol)
    elif expected is None:
        assert actual is None
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "Obiu":
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)


def assert_agrees(source, *feeds, **tolerances):
    """With ONNX Runtime."""
    ours, theirs = poprt.InferenceSession(source), reference(source)
    for feed in feeds:
        assert_same(ours.run(None, feed), theirs.run(None, feed), **tolerances)


def run_script(script, *arguments, cwd=None):
    """In a process of its own. Returns what it prints."""
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120, cwd=cwd
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
