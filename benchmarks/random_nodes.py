"""Single nodes with seeded attributes, for the operators whose attributes combine in more ways than ONNX tests."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from harness import Feed
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"


class Maker:
    """Gathers the nodes, inputs and constants of one model."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.feed: Feed = {}
        self.constants: list[Any] = []
        self.nodes: list[Any] = []

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def sizes(self, count: int, low: int, high: int) -> list[int]:
        return [int(size) for size in self.random.integers(low, high + 1, count)]

    def floats(self, *shape: int) -> Any:
        return np.asarray(self.random.uniform(-1, 1, shape), np.float32)

    def integers(self, dtype: Any, *shape: int) -> Any:
        return np.asarray(self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape), dtype)

    def given(self, array: Any) -> str:
        self.feed[name := f"x{len(self.feed)}"] = np.asarray(array)
        return name

    def constant(self, array: Any, dtype: Any = None) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array, dtype), name := f"c{len(self.constants)}"))
        return name

    def maybe(self, array: Any) -> str:
        return self.constant(array) if self.pick(True, False) else ""

    def node(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        names = [f"y{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def model(self) -> bytes:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.constants)
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def resize(m: Maker) -> None:
    mode = m.pick("nearest", "linear", "cubic")
    shape = [1, 2, *m.sizes(2, 2, 9)]
    way = m.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric")
    attributes = {"nearest_mode": m.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}
    if mode == "cubic":
        attributes = {"exclude_outside": m.pick(0, 1), "cubic_coeff_a": m.pick(-0.5, -0.75)}
    if way == "align_corners" or m.pick(True, False):
        amounts = ["", m.constant([1, 2, *m.sizes(2, 2, 14)], np.int64)]
    else:
        amounts = [m.constant([1, 1, m.pick(0.6, 1.5, 2), m.pick(0.5, 1.7, 3)], np.float32)]
    m.node(
        "Resize", m.given(m.floats(*shape)), "", *amounts, mode=mode, coordinate_transformation_mode=way, **attributes
    )


def window(m: Maker, size: list[int]) -> dict[str, Any]:
    attributes: dict[str, Any] = {"kernel_shape": size, "strides": m.sizes(len(size), 1, 3)}
    if m.pick(True, False, False):
        return attributes | {"auto_pad": m.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return attributes | {"dilations": m.sizes(len(size), 1, 2), "pads": [m.sizes(1, 0, k - 1)[0] for k in size * 2]}


def convolution(m: Maker) -> None:
    size, groups, (before, after) = m.sizes(m.pick(1, 2, 3), 1, 3), m.pick(1, 2), m.sizes(2, 1, 3)
    x, attributes = m.given(m.floats(2, groups * before, *m.sizes(len(size), 5, 8))), window(m, size)
    operator, channels = m.pick(("Conv", (groups * after, before)), ("ConvTranspose", (groups * before, after)))
    if operator == "ConvTranspose" and "pads" in attributes:
        attributes["output_padding"] = [m.sizes(1, 0, stride - 1)[0] for stride in attributes["strides"]]
    elif operator == "ConvTranspose":  # With SAME and longer strides, ONNX Runtime departs from the specified shape.
        attributes["strides"] = list(map(min, attributes["strides"], size))
    m.node(
        operator,
        x,
        m.constant(m.floats(*channels, *size)),
        m.maybe(m.floats(groups * after)),
        group=groups,
        **attributes,
    )


def pool(m: Maker) -> None:
    size = m.sizes(m.pick(1, 2, 3), 2, 3)
    operator, more = m.pick(
        ("MaxPool", {"outputs": m.pick(1, 2)}),
        ("AveragePool", {"count_include_pad": m.pick(0, 1)}),
        ("LpPool", {"p": 3}),
    )
    attributes = window(m, size)
    if "pads" in attributes:
        attributes["ceil_mode"] = m.pick(0, 1)
    else:
        attributes["strides"] = [min(stride, 2) for stride in attributes["strides"]]
    m.node(operator, m.given(m.floats(1, 2, *m.sizes(len(size), 5, 8))), **attributes, **more)


def pad(m: Maker) -> None:
    mode = m.pick("constant", "reflect", "edge", "wrap")
    pads = m.constant(m.sizes(6, -1 if mode == "constant" else 0, 2), np.int64)
    m.node("Pad", m.given(m.floats(*m.sizes(3, 3, 5))), pads, m.maybe(m.floats()), mode=mode)


def grid_sample(m: Maker) -> None:
    mode = m.pick("linear", "nearest", "cubic")
    rank = 2 if mode == "cubic" else m.pick(2, 3)
    image, grid = m.floats(2, 3, *m.sizes(rank, 2, 6)), 1.7 * m.floats(2, *m.sizes(rank, 1, 4), rank)
    padding = m.pick("zeros", "border", "reflection")
    m.node("GridSample", m.given(image), m.given(grid), mode=mode, padding_mode=padding, align_corners=m.pick(0, 1))


def recurrent(m: Maker) -> None:
    operator, gates, functions = m.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = m.pick("forward", "reverse", "bidirectional")
    ways, (steps, batch, width, hidden) = 1 + (direction == "bidirectional"), m.sizes(4, 1, 5)
    inputs = [m.given(m.floats(steps, batch, width))]
    inputs += [m.constant(m.floats(ways, gates * hidden, depth)) for depth in (width, hidden)]
    inputs += [m.maybe(m.floats(ways, 2 * gates * hidden)), m.maybe(np.array(m.sizes(batch, 1, steps), np.int32))]
    inputs += [m.maybe(m.floats(ways, batch, hidden))]
    attributes: dict[str, Any] = m.pick(
        {}, {"clip": 0.6}, {"activations": [m.pick("Relu", "Softsign", "Tanh") for _ in range(ways * functions)]}
    )
    if operator == "LSTM":
        inputs += [m.maybe(m.floats(ways, batch, hidden)), m.maybe(m.floats(ways, 3 * hidden))]
        attributes["input_forget"] = m.pick(0, 1)
    if operator == "GRU":
        attributes["linear_before_reset"] = m.pick(0, 1)
    m.node(operator, *inputs, outputs=2 + (operator == "LSTM"), hidden_size=hidden, direction=direction, **attributes)


def einsum(m: Maker) -> None:
    sizes = dict(zip("abcde", m.sizes(5, 1, 4), strict=True))
    terms = ["".join(m.random.permutation(list(sizes))[: m.pick(1, 2, 3)]) for _ in range(m.pick(1, 2, 3))]
    kept = [letter for letter in m.random.permutation(sorted(set("".join(terms)))) if m.pick(True, False)]
    equation = ",".join(terms) + m.pick("", "->" + "".join(kept))
    m.node("Einsum", *(m.given(m.floats(*(sizes[letter] for letter in term))) for term in terms), equation=equation)


def indexing(m: Maker) -> None:
    shape, axis = m.sizes(3, 2, 5), m.pick(-1, 0, 1)
    x = m.given(np.round(3 * m.floats(*shape)))
    if m.pick(True, False):
        m.node("TopK", x, m.constant(m.sizes(1, 1, shape[axis]), np.int64), outputs=2, axis=axis, largest=m.pick(0, 1))
        return
    indices = m.random.integers(-shape[axis], shape[axis], (2, 2, 2))
    reduction = m.pick("add", "mul", "max", "min")
    m.node("ScatterElements", x, m.given(indices), m.given(m.floats(2, 2, 2)), axis=axis, reduction=reduction)


def dequantized_product(m: Maker) -> None:
    def dequantized(name: str, dtype: Any, count: list[int], axis: int) -> str:
        scale = m.constant(np.asarray(0.02 + 0.01 * m.floats(*count)))
        return m.node("DequantizeLinear", name, scale, m.maybe(m.integers(dtype, *count)), axis=axis)

    left, right, outputs = m.pick(np.uint8, np.int8), m.pick(np.uint8, np.int8), m.pick(1, 5, 20)
    operator, x, weights, attributes = m.pick(
        ("MatMul", (2, 3, 7), (7, outputs), {}),
        ("Gemm", (3, 7), (outputs, 7), {"transB": 1}),
        ("Conv", (2, 3, 6, 7), (outputs, 3, 3, 2), window(m, [3, 2])),
    )
    axis = m.pick(0, 1)
    a = dequantized(m.given(m.integers(left, *x)), left, [], 0)
    b = dequantized(m.constant(m.integers(right, *weights)), right, m.pick([], [weights[axis]]), axis)
    m.node(operator, a, b, *([] if operator == "MatMul" else [m.constant(m.floats(outputs))]), **attributes)


def fused_attention(m: Maker) -> None:
    lengths = np.array(m.sizes(2, 1, 5), np.int32)
    mask = m.pick("", m.constant(lengths), m.constant(np.arange(5) < lengths[:, None], np.int32))
    x, bias, scores = m.given(m.floats(2, 5, 8)), m.constant(m.floats(24)), m.maybe(m.floats(m.pick(1, 2), 2, 5, 5))
    attributes = {"domain": MICROSOFT, "num_heads": 2, "unidirectional": m.pick(0, 1), **m.pick({}, {"scale": 0.3})}
    if m.pick(True, False):
        m.node("Attention", x, m.constant(m.floats(8, 24)), bias, mask, "", scores, **attributes)
    else:
        key, value = (m.given(m.floats(2, 5, 8)) for _ in range(2))
        m.node("MultiHeadAttention", x, key, value, bias, mask, scores, **attributes)


def fused_others(m: Maker) -> None:
    def row() -> str:
        return m.constant(m.floats(8))

    x = m.given(m.floats(2, 5, 8))
    operator = m.pick(
        "Gelu", "QuickGelu", "BiasGelu", "FastGelu", "SkipLayerNormalization", "EmbedLayerNormalization", "FusedMatMul"
    )
    if operator == "SkipLayerNormalization":
        m.node(
            operator, x, m.given(m.floats(2, 5, 8)), row(), m.maybe(m.floats(8)), m.maybe(m.floats(8)), domain=MICROSOFT
        )
    elif operator == "EmbedLayerNormalization":
        ids = [m.given(m.random.integers(0, 2, (2, 5), np.int32)) for _ in range(2)]
        tables = [m.constant(m.floats(6, 8)) for _ in range(3)]
        mask = m.constant(np.arange(5) < np.array(m.sizes(2, 1, 5))[:, None], np.int32)
        m.node(operator, *ids, *tables, row(), row(), mask, outputs=2, domain=MICROSOFT)
    elif operator == "FusedMatMul":
        way = m.pick("transA", "transB")
        m.node(operator, x, m.given(m.floats(2, 5, 8)), domain=MICROSOFT, alpha=0.5, **{way: 1})
    else:
        m.node(operator, x, *([row()] if operator in ("BiasGelu", "FastGelu") else []), domain=MICROSOFT)


def fused_convolution(m: Maker) -> None:
    name, parameters = m.pick(
        ("Relu", []), ("Tanh", []), ("LeakyRelu", [0.1]), ("Clip", [-0.2, 0.5]), ("HardSigmoid", [0.3, 0.4])
    )
    inputs = [
        m.given(m.floats(1, 2, 5, 5)),
        m.constant(m.floats(3, 2, 3, 3)),
        m.maybe(m.floats(3)),
        m.maybe(m.floats(1, 3, 3, 3)),
    ]
    m.node("FusedConv", *inputs, domain=MICROSOFT, activation=name, activation_params=parameters or None)


def simplified_norm(m: Maker) -> None:
    x, skip, scale = m.given(m.floats(2, 5, 8)), m.constant(m.floats(2, 5, 8)), m.constant(m.floats(8))
    m.node("SkipSimplifiedLayerNormalization", x, skip, scale, m.maybe(m.floats(8)), domain=MICROSOFT, epsilon=0.1)


def quantized(m: Maker) -> None:
    dtype = m.pick(np.uint8, np.int8)

    def tensor(*shape: int) -> list[str]:
        """Its bytes, if it has a shape, and its scale and zero point."""
        values = [m.given(m.integers(dtype, *shape))] if shape else []
        return [*values, m.constant(np.asarray(0.03 + 0.01 * m.floats())), m.constant(m.integers(dtype))]

    operator = m.pick(
        "QLinearAdd",
        "QLinearMul",
        "QLinearGlobalAveragePool",
        "QGemm",
        "QLinearAveragePool",
        "QLinearSigmoid",
        "QLinearLeakyRelu",
    )
    if operator == "QGemm":
        bias = m.maybe(m.integers(np.int16, 4).astype(np.int32))
        m.node(
            operator, *tensor(3, 1), *tensor(4, 1), bias, *m.pick([], tensor()), domain=MICROSOFT, transB=1, alpha=0.5
        )
    elif operator == "QLinearGlobalAveragePool":
        m.node(operator, *tensor(1, 3, 4, 5), *tensor(), domain=MICROSOFT, channels_last=m.pick(0, 1))
    elif operator == "QLinearAveragePool":
        attributes = {"kernel_shape": [3, 1], "strides": m.sizes(2, 1, 2), "channels_last": m.pick(0, 1)}
        m.node(operator, *tensor(1, 3, 4, 5), *tensor(), domain=MICROSOFT, **attributes)
    elif operator in ("QLinearSigmoid", "QLinearLeakyRelu"):
        m.node(operator, *tensor(3, 4), *tensor(), domain=MICROSOFT)
    else:
        m.node(operator, *tensor(2, 3), *tensor(3), *tensor(), domain=MICROSOFT)


def fourier(m: Maker) -> None:
    length, inverse = m.sizes(1, 2, 40)[0], m.pick(0, 1)
    if m.pick(True, False):
        parts = m.pick(1, 2)
        one_sided = m.pick(0, 1) if parts == 1 and not inverse else 0
        points = m.maybe(np.array(m.sizes(1, 2, 40)[0], np.int64))
        m.node("DFT", m.given(m.floats(3, length, parts)), points, inverse=inverse, onesided=one_sided)
    else:
        step = m.constant(m.sizes(1, 1, 9)[0], np.int64)
        m.node("STFT", m.given(m.floats(2, 60, 1)), step, m.constant(m.floats(length)), onesided=m.pick(0, 1))


def regions(m: Maker) -> None:
    x, corners, items = m.given(m.floats(2, 3, 9, 11)), m.floats(4, 2), m.random.integers(0, 2, 4)
    boxes = np.concatenate([corners, corners + np.abs(m.floats(4, 2))], 1)
    if m.pick(True, False):
        inputs = [m.given(0.5 * boxes + 0.3), m.given(items.astype(np.int32)), m.constant(m.sizes(2, 1, 4), np.int32)]
        mode = m.pick("bilinear", "nearest")
        m.node("CropAndResize", x, *inputs, domain=MICROSOFT, mode=mode, extrapolation_value=7.0)
        return
    height, width = m.sizes(2, 1, 4)
    attributes = {"output_height": height, "output_width": width, "sampling_ratio": m.pick(0, 0, 1, 3)}
    way = m.pick("half_pixel", "output_half_pixel")
    inputs = [m.given(20 * boxes + 8), m.given(items)]
    m.node("RoiAlign", x, *inputs, spatial_scale=0.5, coordinate_transformation_mode=way, **attributes)


def integer_convolution(m: Maker) -> None:
    size, groups, (before, after) = m.sizes(m.pick(1, 2), 1, 3), m.pick(1, 2, 5), m.sizes(2, 1, 2)
    x = m.given(m.integers(np.uint8, 2, groups * before, *m.sizes(len(size), 5, 8)))
    weights = m.constant(m.integers(np.uint8, groups * after, before, *size))
    zeros = [m.constant(m.integers(np.uint8)) for _ in range(2)]
    m.node("ConvInteger", x, weights, *zeros, group=groups, **window(m, size))


def quantized_attention(m: Maker) -> None:
    def numbers(count: int, dtype: Any) -> list[str]:
        scales = [m.constant(np.asarray(0.006 + 0.002 * m.floats())) for _ in range(count)]
        return scales + [m.constant(m.integers(dtype)) for _ in range(count)]

    mask = m.constant(np.arange(5) < np.array(m.sizes(2, 1, 5))[:, None], np.int32)
    if m.pick(True, False):
        ids = [m.given(m.random.integers(0, 2, (2, 5), np.int32)) for _ in range(2)]
        tables = [m.constant(m.integers(np.uint8, *shape)) for shape in [(6, 8)] * 3 + [(8,)] * 2]
        m.node("QEmbedLayerNormalization", *ids, *tables, mask, *numbers(5, np.uint8), outputs=2, domain=MICROSOFT)
        return
    operands = [
        m.given(m.integers(np.uint8, 2, 5, 8)),
        m.constant(m.integers(np.uint8, 8, 24)),
        m.constant(m.floats(24)),
    ]
    scales_and_zeros = numbers(2, np.uint8)
    inputs = [*operands, *scales_and_zeros[:2], m.pick("", mask), *scales_and_zeros[2:]]
    m.node("QAttention", *inputs, domain=MICROSOFT, num_heads=2, unidirectional=m.pick(0, 1))


def fused_products(m: Maker) -> None:
    operator = m.pick("FusedGemm", "FusedMatMul", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "MatMulInteger16")
    left, right = m.pick((3, 7), (2, 3, 7), (7,)), m.pick((7, 4), (7,))
    if operator == "FusedGemm":
        activation = m.pick({"activation": "Relu"}, {"activation": "LeakyRelu", "activation_alpha": 0.2})
        inputs = [m.given(m.floats(3, 7)), m.constant(m.floats(7, 4)), m.maybe(m.floats(4))]
        m.node(operator, *inputs, domain=MICROSOFT, alpha=0.5, **activation)
    elif operator == "FusedMatMul":
        m.node(operator, m.given(m.floats(*left)), m.given(m.floats(*right)), domain=MICROSOFT, alpha=0.5)
    elif operator == "MatMulInteger16":
        m.node(operator, *(m.given(m.integers(np.int16, *shape) // 8) for shape in (left, (7, 4))), domain=MICROSOFT)
    else:
        each = m.pick((), (4,))
        weights, scale = m.constant(m.integers(np.uint8, 7, 4)), m.constant(np.asarray(0.02 + 0.01 * m.floats(*each)))
        zero, bias = m.maybe(m.integers(np.uint8, *each)), m.maybe(m.floats(4))
        if operator == "DynamicQuantizeMatMul":
            m.node(operator, m.given(m.floats(*left)), weights, scale, zero, bias, domain=MICROSOFT)
            return
        own_scale = m.constant(np.asarray(0.02 + 0.01 * m.floats(*m.pick((), (*left[:-1], 1)))))
        inputs = [m.given(m.integers(np.uint8, *left)), weights, own_scale, scale, m.maybe(m.integers(np.uint8))]
        m.node(operator, *inputs, zero, bias, domain=MICROSOFT)


KINDS: list[Callable[[Maker], None]] = [
    resize,
    convolution,
    pool,
    pad,
    grid_sample,
    recurrent,
    einsum,
    indexing,
    dequantized_product,
    fused_attention,
    fused_others,
    fused_convolution,
    simplified_norm,
    quantized,
    fourier,
    regions,
    integer_convolution,
    quantized_attention,
    fused_products,
]


def make(seed: int) -> tuple[bytes, Feed]:
    maker = Maker(seed)
    KINDS[seed % len(KINDS)](maker)
    return maker.model(), maker.feed
