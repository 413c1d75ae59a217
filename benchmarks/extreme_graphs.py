"""Compares seeded graphs on extreme values with ONNX Runtime, in both simulators.

Of each five, three are float32 and one is float16, with NaN, infinities, zeros, and huge and tiny values among their
inputs. The fifth is of small integers at the ends of their range. Where an element differs from ONNX Runtime's, NumPy
settles it. Exits with 1 if any graph is refused or wrong.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import plain_graph
from harness import FailedError, Feed, Poprt, session
from onnx import helper, numpy_helper
from random_graphs import graphs
from random_nodes import Maker

AGREES = "agrees with ONNX Runtime"
PEER_IS_WRONG = "agrees with NumPy, and ONNX Runtime does not"
ROUNDING_DECIDES = "differs only where rounding decides the result"
PEER_REFUSES = "ONNX Runtime refuses"
PASSING = [AGREES, PEER_IS_WRONG, ROUNDING_DECIDES, PEER_REFUSES]


def with_extremes(model: Any, feed: Feed, dtype: Any, random: np.random.Generator) -> Feed:
    """Turns the model's floats into `dtype`, and returns its inputs with some elements replaced."""
    branches = [each.g for node in model.graph.node for each in node.attribute if each.HasField("g")]
    for graph in [model.graph, *branches]:
        for declared in [*graph.input, *graph.output, *graph.value_info]:
            if declared.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
                declared.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name))

    sizes = [6e4, 300, 1e-4, 1e-7] if dtype == np.float16 else [1e30, 1e15, 1e5, 1e-20, 1e-42]
    extremes = random.choice([np.nan, np.inf, 0, *sizes], random.integers(1, 3))
    share = random.choice([0.01, 0.1, 0.5])
    for name, array in feed.items():
        if array.dtype.kind == "f" and array.size > 0:
            chosen = random.random(array.shape) < share
            chosen = np.asarray(chosen | (np.arange(array.size) == random.integers(array.size)).reshape(array.shape))
            feed[name] = np.where(chosen, np.sign(array) * random.choice(extremes, array.shape), array)
    return {name: np.asarray(array, dtype if array.dtype.kind == "f" else None) for name, array in feed.items()}


def integer_graph(seed: int) -> tuple[bytes, Feed]:
    m = Maker(seed)
    dtype = m.pick(np.int8, np.uint8, np.int16, np.uint16, np.int32)
    limits = np.iinfo(dtype)

    def numbers(*shape: int) -> Any:
        ends = m.random.choice([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], shape)
        return np.where(m.random.random(shape) < 0.5, ends, m.integers(dtype, *shape)).astype(dtype)

    # ONNX Runtime has some operators only for some types.
    binary = ["Add", "Sub", "Mul", "BitwiseAnd", "BitwiseXor"] + (["Min", "Max"] if limits.bits != 16 else [])
    unary = ["Abs", "Sign", "BitwiseNot", "Transpose"] + (["Neg", "Relu"] if dtype in (np.int8, np.int32) else [])
    values = [m.given(numbers(5, 5)) for _ in range(2)]
    for _ in range(m.sizes(1, 2, 10)[0]):
        x, other = values[-1], m.pick(m.pick(*values), m.constant(numbers(*m.pick((), (5,), (5, 1)))))
        step = m.pick("binary", "binary", "binary", "unary", "Div", "Mod", "Cast")
        if step in ("Div", "Mod"):
            values.append(m.node(step, x, m.constant(m.pick(2, 7, limits.max, -3 if limits.min else 3), dtype)))
        elif step == "Cast":
            there = m.node(
                step, x, to=m.pick(*(getattr(onnx.TensorProto, to) for to in ("INT8", "UINT16", "DOUBLE", "BOOL")))
            )
            values.append(m.node(step, there, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))))
        else:
            values.append(m.node(m.pick(*binary), x, other) if step == "binary" else m.node(m.pick(*unary), x))
    return m.model(), m.feed


def are_close(a: Any, b: Any, dtype: Any) -> Any:
    """Element by element, so that one huge value hides no other's error."""
    tolerance = 1e-2 if dtype == np.float16 else 2e-4
    return np.isclose(np.asarray(a, float), np.asarray(b, float), 5 * tolerance, tolerance, equal_nan=True)


def referee(model: bytes, feed: Feed, ours: list[Any], theirs: list[Any]) -> str:
    """Settles the elements that differ. A rewrite may round differently, so each way of rounding counts."""
    dtype = ours[0].dtype
    graph, random = onnx.load_from_string(model).graph, np.random.default_rng(0)

    def rounded(x: Any) -> Any:
        return x.astype(dtype)

    def shaken(x: Any) -> Any:
        return x * (1 + 2 * float(np.finfo(dtype).eps) * random.uniform(-1, 1, x.shape))

    roundings = [rounded, lambda x: x, *[shaken, lambda x: rounded(shaken(x))] * 8]
    runs = [plain_graph.evaluate(graph, feed, rounding) for rounding in roundings]
    result = AGREES
    for index, (own, peer) in enumerate(zip(ours, theirs, strict=True)):
        with np.errstate(over="ignore"):
            plain = np.stack([run[index].astype(dtype) for run in runs])
        differs = ~are_close(own, peer, dtype)
        settled = are_close(plain, plain[0], dtype).all(0)
        if (differs & settled & ~are_close(own, plain, dtype).any(0)).any():
            return f"is wrong in output {index}"
        if (differs & settled).any():
            result = PEER_IS_WRONG
        elif differs.any() and result == AGREES:
            result = ROUNDING_DECIDES
    return result


def judge(poprt: Poprt, model: bytes, feed: Feed) -> str:
    try:
        theirs = session(model, 1, optimise=False).run(None, feed)
    except Exception:  # Its errors have no common base.
        return PEER_REFUSES
    (poprt.folder / "model.onnx").write_bytes(model)
    try:
        archive = poprt.compile(poprt.folder / "model.onnx", {})
        results = [poprt.run(archive, feed, simulator) for simulator in ("fast", "tiles")]
    except FailedError as failure:
        return f"is refused: {failure}"
    verdict = AGREES
    for ours in results:
        pairs = list(zip(ours, theirs, strict=True))
        if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in pairs):
            return "has the wrong type"
        if ours[0].dtype.kind != "f":
            verdict = verdict if all((a == b).all() for a, b in pairs) else "is wrong"
        elif verdict in PASSING and not all(are_close(a, b, a.dtype).all() for a, b in pairs):
            verdict = referee(model, feed, ours, theirs)
    return verdict


def extreme_case(seed: int, model: bytes, feed: Feed) -> tuple[bytes, Feed]:
    if seed % 5 == 4:
        return integer_graph(seed)
    parsed = onnx.load_from_string(model)
    feed = with_extremes(parsed, feed, np.float16 if seed % 5 == 3 else np.float32, np.random.default_rng(seed))
    return parsed.SerializeToString(), feed


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks/run extreme_graphs", description=__doc__)
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=5000)
    settings = parser.parse_args()
    seeds = range(settings.seed, settings.seed + settings.count)
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(settings.poprt, Path(folder), threads=1)
        for seed, (model, feed) in zip(seeds, graphs(seeds), strict=True):
            verdict = judge(poprt, *extreme_case(seed, model, feed))
            tally[verdict if verdict in PASSING else "fails"] += 1
            if verdict not in PASSING:
                print(f"Seed {seed} {verdict}", flush=True)
    for verdict, count in tally.most_common():
        print(f"{count:6}  {verdict}")
    return 1 if tally["fails"] else 0


if __name__ == "__main__":
    sys.exit(main())
