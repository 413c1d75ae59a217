"""Quantised models, whose products take in what follows them, against ONNX Runtime with no optimisations."""

import io

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from support import assert_agrees, reference

import poprt


class Network:
    """A float32 model with seeded weights."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights = [], []

    def add(self, op, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], f"n{len(self.nodes)}", **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values):
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def convolve(self, x, channels, outputs, size, stride=1, group=1):
        weights = (
            self.random.standard_normal((outputs, channels // group, size, size)) / size / (channels / group) ** 0.5
        )
        bias = self.random.standard_normal(outputs) / 4
        return self.add("Conv", x, weights, bias, pads=[size // 2] * 4, strides=[stride] * 2, group=group)

    def dense(self, x, depth, columns):
        product = self.add("MatMul", x, self.random.standard_normal((depth, columns)) / depth**0.5)
        return self.add("Add", product, self.random.standard_normal(columns))

    def save(self, path, shape):
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, [None] * len(shape))]
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10), path)


def assert_within_rounding(path, feeds):
    """A value that lies on a tie may round the other way, and so moves a few of those after it."""
    ours, theirs = poprt.InferenceSession(path), reference(path)
    for feed in feeds:
        [actual], [expected] = ours.run(None, feed), theirs.run(None, feed)
        assert actual.shape == expected.shape
        errors = np.abs(actual - expected) / np.ptp(expected)
        assert errors.max() < 3 / 255
        assert errors.mean() < 0.05 / 255


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(("form", "activations"), [("QDQ", "QInt8"), ("QDQ", "QUInt8"), ("QOperator", "QUInt8")])
def test_a_residual_network(form, activations, symmetric, per_channel, tmp_path):
    net = Network(0)
    x = net.add("Relu", net.convolve("x", 3, 16, 5, stride=2))
    x = net.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    x = net.add("Relu", net.add("Add", net.convolve(x, 16, 16, 3), x))
    branch = net.add("Clip", net.convolve(x, 16, 16, 3, stride=2, group=16), 0, 1.5)
    net.add("Add", net.convolve(branch, 16, 21, 1), net.convolve(x, 16, 21, 1, stride=2))
    net.save(tmp_path / "plain.onnx", ["n", 3, "h", "w"])
    feeds = [{"x": net.random.standard_normal(shape, np.float32)} for shape in [(1, 3, 24, 24), (3, 3, 17, 30)]]
    samples = iter(feeds)
    quantization.quantize_static(
        tmp_path / "plain.onnx",
        tmp_path / "model.onnx",
        type("Reader", (), {"get_next": lambda _: next(samples, None)})(),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        reduce_range=True,  # Or ONNX Runtime's own sums saturate on AVX2.
        activation_type=quantization.QuantType[activations],
        extra_options={"ActivationSymmetric": symmetric},
    )
    assert_within_rounding(tmp_path / "model.onnx", feeds)


@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_a_dynamically_quantised_network(weights, tmp_path):
    net = Network(1)
    hidden = net.add("Gelu", net.dense("x", 22, 70))
    net.add("Add", net.dense(hidden, 70, 22), "x")
    net.save(tmp_path / "plain.onnx", ["n", "t", 22])
    quantization.quantize_dynamic(
        tmp_path / "plain.onnx",
        tmp_path / "model.onnx",
        per_channel=True,
        reduce_range=True,
        weight_type=quantization.QuantType[weights],
    )
    assert_within_rounding(
        tmp_path / "model.onnx", [{"x": net.random.standard_normal((2, t, 22), np.float32)} for t in (1, 9)]
    )


@pytest.mark.parametrize("op", ["ConvInteger", "Conv"])
def test_every_kind_of_convolution(op):
    random = np.random.default_rng(0)
    for _ in range(60):
        rank, (group, channels, outputs) = (
            random.integers(1, 4),
            [(1, 4, 5), (2, 4, 6), (4, 4, 4), (4, 4, 8)][random.integers(4)],
        )
        net = Network(0)
        weights = random.integers(-60, 60, (outputs, channels // group, *[random.choice([1, 3, 5])] * rank), np.int8)
        values = {
            "w": weights,
            "zero": np.int8(random.choice([0, 3])),
            "level": np.uint8(100),
            "step": np.float32(1 / 16),
        }
        net.weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]
        window = {
            "group": group,
            "strides": random.integers(1, 3, rank),
            "dilations": [random.choice([1, 1, 2])] * rank,
            "pads": random.integers(0, 3, 2 * rank),
        }
        levels = net.add("QuantizeLinear", "x", "step", "level")
        if op == "Conv":
            net.add(
                op,
                net.add("DequantizeLinear", levels, "step", "level"),
                net.add("DequantizeLinear", "w", "step", "zero"),
                **window,
            )
        else:
            net.add("Cast", net.add(op, levels, "w", "level", "zero", **window), to=onnx.TensorProto.FLOAT)
        feed = {"x": random.standard_normal((2, channels, *[10] * rank), np.float32)}
        net.save(source := io.BytesIO(), feed["x"].shape)
        assert_agrees(source.getvalue(), feed, atol=1e-3)
