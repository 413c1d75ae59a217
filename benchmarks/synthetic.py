"""Seeded ONNX models of any size, for measuring the compiler."""

from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

# Most of these are too large for one IPU. Their plans are part of the cost all the same.
ALLOW_OVERFLOW = ["--compiler_options", "engine_options={'debug.allowOutOfMemory':'true'}"]


def save(path: Path, nodes: list[NodeProto], weights: list[TensorProto], shape: list[int]) -> Path:
    """The input is t0, and the output the last node's."""
    source = helper.make_tensor_value_info("t0", TensorProto.FLOAT, shape)
    result = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, path.stem, [source], [result], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def of_nodes(folder: Path, count: int) -> Path:
    """Random operators, each on the result before it. Some also read a recent one."""
    random = np.random.default_rng(0)
    nodes = []
    for index in range(count):
        kind = str(random.choice(["MatMul", "Softmax", "Tanh", "Add", "Mul"]))
        recent = f"t{max(0, index - random.integers(20))}"
        others = {"MatMul": ["w"], "Add": [recent], "Mul": [recent]}.get(kind, [])
        nodes.append(helper.make_node(kind, [f"t{index}", *others], [f"t{index + 1}"]))
    weights = numpy_helper.from_array(random.standard_normal((32, 32), np.float32), "w")
    return save(folder / f"nodes{count}.onnx", nodes, [weights], [8, 32])


def of_constants(folder: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    nodes = [helper.make_node(["Add", "Mul"][i % 2], [f"t{i}", f"c{i}"], [f"t{i + 1}"]) for i in range(count)]
    weights = [numpy_helper.from_array(random.standard_normal(32, np.float32), f"c{i}") for i in range(count)]
    return save(folder / f"constants{count}.onnx", nodes, weights, [8, 32])


def external_weights(path: Path, count: int, shape: list[int]) -> list[TensorProto]:
    """Writes w0, w1 and so on to one file."""
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    weights = []
    with path.open("wb") as file:
        for index in range(count):
            weight = TensorProto(
                name=f"w{index}", dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
            )
            weight.external_data.add(key="location", value=path.name)
            weight.external_data.add(key="offset", value=str(file.tell()))
            weights.append(weight)
            (values + index).tofile(file)
    return weights


def of_weights(folder: Path, megabytes: int) -> Path:
    """A chain of products with matrices of 25 MB."""
    count = megabytes // 25
    nodes = [helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(count)]
    weights = external_weights(folder / f"weights{megabytes}.bin", count, [2500, 2500])
    return save(folder / f"weights{megabytes}.onnx", nodes, weights, [1, 2500])


def of_rank(folder: Path, rank: int) -> Path:
    """Adds four weights of 2^24 elements, whose axes are all of one size."""
    shape = [2 ** (24 // rank)] * rank
    nodes = [helper.make_node("Add", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(4)]
    return save(folder / f"rank{rank}.onnx", nodes, external_weights(folder / f"rank{rank}.bin", 4, shape), shape)
