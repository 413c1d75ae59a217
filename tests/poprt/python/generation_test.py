"""The operators of language models, with seeded attributes and inputs, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import assert_agrees, assert_same, reference

import poprt


def microsoft_node(op, inputs, feed, constants, outputs=1, **attributes):
    """An input that is in neither dict is left out."""
    names = [name if name in feed or name in constants else "" for name in inputs.split()]
    node = helper.make_node(op, names, [f"y{index}" for index in range(outputs)], domain="com.microsoft", **attributes)
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None, *x.shape[1:]] if x.ndim else []
        )
        for name, x in feed.items()
    ]
    weights = [numpy_helper.from_array(x, name) for name, x in constants.items()]
    graph = helper.make_graph(
        [node], "g", declared, [helper.make_empty_tensor_value_info(name) for name in node.output], weights
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def floats(random, *shape):
    return random.standard_normal(shape, np.float32)


def some_of(random, **arrays):
    return {name: array for name, array in arrays.items() if random.integers(2)}


@pytest.mark.parametrize("bits", [4, 8])
def test_matmul_n_bits(bits):
    random = np.random.default_rng(0)
    for _ in range(40):
        depth, columns, size = random.integers(1, 300), random.integers(1, 50), random.choice([16, 32, 64, 256])
        blocks = -(-depth // size)
        zeros = random.integers(0, 256, (columns, -(-blocks * bits // 8)), np.uint8)
        constants = {
            "codes": random.integers(0, 256, (columns, blocks, size * bits // 8), np.uint8),
            "scales": (floats(random, columns * blocks) / 2**bits)
            .astype(random.choice([ml_dtypes.bfloat16, np.float32]))
            .astype(np.float32),
            **some_of(random, zeros=zeros, bias=floats(random, columns)),
        }
        feed = {"x": floats(random, *random.integers(1, 5, random.integers(1, 3)), depth)}
        exact, rounded = (
            microsoft_node(
                "MatMulNBits",
                "x codes scales zeros groups bias",
                feed,
                constants,
                K=depth,
                N=columns,
                bits=bits,
                block_size=size,
                accuracy_level=level,
            )
            for level in (0, 4)
        )
        assert_agrees(exact, feed, atol=1e-4)
        assert_same(
            poprt.InferenceSession(rounded).run(None, feed), reference(exact).run(None, feed), atol=0.04 * depth**0.5
        )


@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 4), (np.uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)])
def test_gather_block_quantized(dtype, bits):
    random = np.random.default_rng(0)
    packing = 8 // bits if dtype == np.uint8 else 1
    for has_zeros in (False, True):
        constants = {"data": random.integers(0, 256, (7, 64 // packing)).astype(dtype), "scales": floats(random, 7, 4)}
        if has_zeros:
            constants["zeros"] = random.integers(0, 256, (7, 4 // packing)).astype(dtype)
        feed = {"ids": random.integers(-7, 7, (2, 3))}
        assert_agrees(
            microsoft_node("GatherBlockQuantized", "data ids scales zeros", feed, constants, block_size=16, bits=bits),
            feed,
        )


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
def test_rotary_embedding(shape, interleaved):
    random = np.random.default_rng(0)
    for positions in (random.integers(0, 9, (2, 3)), np.array([4])):
        for pairs, attributes in [(8, {}), (4, {"num_heads": 2, "rotary_embedding_dim": 8})]:
            feed = {"x": floats(random, *shape), "positions": positions}
            tables = {"cos": floats(random, 9, pairs), "sin": floats(random, 9, pairs)}
            assert_agrees(
                microsoft_node(
                    "RotaryEmbedding", "x positions cos sin", feed, tables, interleaved=interleaved, **attributes
                ),
                feed,
            )


def test_group_query_attention():
    random = np.random.default_rng(0)
    for _ in range(80):
        key_heads, sharing, depth = random.integers(1, 3), random.integers(1, 4), random.choice([16, 32])
        batch, tokens, past = [(2, 5, 0), (1, 1, 0), (1, 3, 4), (2, 1, 9), (1, 3, 700), (1, 40, 0)][random.integers(6)]
        parts = {
            name: floats(random, batch, tokens, heads * depth)
            for name, heads in zip("qkv", (key_heads * sharing, key_heads, key_heads), strict=True)
        }
        feed = {"q": np.concatenate(list(parts.values()), axis=2)} if random.integers(2) else parts
        lasts = past + tokens - 1 - (np.arange(batch) * 3 if past else np.zeros(batch))
        feed |= {"last": lasts.astype(np.int32), "total": np.array(past + tokens, np.int32)}
        feed |= {name: floats(random, batch, key_heads, past, depth) for name in ("keys", "values")}
        rotates = random.integers(2)
        tables = {name: floats(random, 800, depth // 2) / 2 for name in ("cos", "sin") if rotates}
        attributes = some_of(random, scale=0.2, softcap=2.0, local_window_size=3, rotary_interleaved=1)
        source = microsoft_node(
            "GroupQueryAttention",
            "q k v keys values last total cos sin",
            feed,
            tables,
            3,
            num_heads=key_heads * sharing,
            kv_num_heads=key_heads,
            do_rotary=rotates,
            **attributes,
        )
        assert_agrees(source, feed, atol=1e-4)
    with pytest.raises(poprt.InvalidArgument, match=r"cannot follow|outside the"):
        poprt.InferenceSession(source).run(None, feed | {"last": feed["last"] + 999, "total": feed["total"] + 1})


@pytest.mark.parametrize("tokens", [1, 3])
@pytest.mark.parametrize("causal", [0, 1])
def test_attention_with_a_past(causal, tokens):
    random = np.random.default_rng(0)
    feed = {name: floats(random, 2, tokens, 8) for name in "qkv"} | {
        name: floats(random, 2, 2, 5, 4) for name in ("keys", "values")
    }
    assert_agrees(
        microsoft_node(
            "MultiHeadAttention", "q k v bias mask added keys values", feed, {}, 3, num_heads=2, unidirectional=causal
        ),
        feed,
    )
    feed = {"x": feed["q"], "past": floats(random, 2, 2, 2, 5, 4)}
    constants = {"weights": floats(random, 8, 24) / 3, "bias": floats(random, 24)}
    assert_agrees(
        microsoft_node("Attention", "x weights bias mask past", feed, constants, 2, num_heads=2, unidirectional=causal),
        feed,
    )
