"""Evaluates the graphs of tests/random in NumPy, one node at a time, as ONNX defines them.

It is the referee where PopRT and ONNX Runtime differ. NaN goes through every operator, as in ONNX's own reference.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import Feed
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper


def windows(x: Any, filler: float, kernel_shape: list[int], strides: list[int], pads: list[int]) -> Any:
    padded = np.pad(x, [(0, 0), (0, 0), pads[0::2], pads[1::2]], constant_values=filler)
    return sliding_window_view(padded, kernel_shape, (2, 3))[:, :, :: strides[0], :: strides[1]]


def convolve(x: Any, weights: Any, bias: Any = None, group: int = 1, **window: Any) -> Any:
    pairs = zip(np.split(windows(x, 0, **window), group, 1), np.split(weights, group), strict=True)
    sums = np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs], 1)
    return sums if bias is None else sums + bias[:, None, None]


def average(x: Any, count_include_pad: int = 0, **window: Any) -> Any:
    return windows(x, 0, **window).sum((4, 5)) / windows(np.ones_like(x), count_include_pad, **window).sum((4, 5))


def normalize_batch(x: Any, *parameters: Any) -> Any:
    scale, shift, mean, variance = (each.reshape(-1, *[1] * (x.ndim - 2)) for each in parameters)
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift


def softmax(x: Any, axis: int) -> Any:
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def pad(x: Any, pads: Any, filler: Any = None, mode: bytes = b"constant") -> Any:
    widths = pads.reshape(2, -1).T
    return np.pad(x, widths, "edge") if mode == b"edge" else np.pad(x, widths, constant_values=filler)


def reduction(function: Any) -> Callable[..., Any]:
    return lambda x, axes, keepdims: function(x, tuple(axes), keepdims=bool(keepdims))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "AveragePool": average,
    "BatchNormalization": normalize_batch,
    "Clip": np.clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": convolve,
    "Div": np.divide,
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "Gather": np.take,
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Identity": lambda x: x,
    "LeakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
    "MatMul": lambda a, b: (a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])).sum(-2),
    "Max": np.maximum,
    "MaxPool": lambda x, **window: windows(x, -np.inf, **window).max((4, 5)),
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pad": pad,
    "Pow": np.power,
    "ReduceMax": reduction(np.max),
    "ReduceMean": reduction(np.mean),
    "ReduceMin": reduction(np.min),
    "ReduceSum": reduction(np.sum),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": lambda x, shape, allowzero: x.reshape(shape),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Slice": lambda x, start, end, axis, step: x[(slice(None),) * axis[0] + (slice(start[0], end[0], step[0]),)],
    "Softmax": softmax,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Where": np.where,
}

# These pass numbers on as they are, so a tie between two of their results stays one.
EXACT = {"Abs", "Clip", "Concat", "Gather", "Identity", "Max", "MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMin"}
EXACT |= {"Relu", "Reshape", "Slice", "Transpose", "Where"}


def evaluate(graph: Any, feed: Feed, rounding: Callable[[Any], Any]) -> list[Any]:
    """Each node is computed in float64, and its result goes through `rounding`.

    So do the inputs: a sum in float32, in whatever order, is the exact sum of terms that were each rounded a little.
    """
    given = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer} | feed
    values = dict(given)
    for name, array in given.items():
        if array.dtype.kind == "f":
            values[name] = np.asarray(rounding(array.astype(float)) if name in feed else array, float)
    with np.errstate(all="ignore"):
        for outer in graph.node:
            node = outer
            if outer.op_type == "If":
                side = "then_branch" if values[outer.input[0]] else "else_branch"
                (node,) = helper.get_node_attr_value(outer, side).node
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            result = np.asarray(OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes))
            values[outer.output[0]] = result if node.op_type in EXACT else np.asarray(rounding(result), float)
    return [values[output.name] for output in graph.output]
