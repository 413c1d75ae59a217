"""Single operators on strings and of ai.onnx.ml, with seeded attributes and inputs, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from support import assert_agrees, model

import poprt

EDGES = np.array([-np.inf, -1, -0.0, 0, 1e-45, 0.5, 1, np.inf, np.nan], np.float32)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]


def one_node(op, x, outputs=1, domain="ai.onnx.ml", **attributes):
    node = helper.make_node(op, ["x"], [f"y{index}" for index in range(outputs)], domain=domain, **attributes)
    declared = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
    graph = helper.make_graph(
        [node], "g", [declared], [helper.make_empty_tensor_value_info(name) for name in node.output]
    )
    opsets = [helper.make_opsetid(*opset) for opset in [("", 20), ("ai.onnx.ml", 3), ("com.microsoft", 1)]]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def check(op, x, outputs=1, domain="ai.onnx.ml", **attributes):
    assert_agrees(one_node(op, x, outputs, domain, **attributes), {"x": x}, atol=1e-4)


def random_trees(random, targets, prefix):
    nodes, votes = [], []
    for tree in range(random.integers(1, 5)):
        count = 2 * random.integers(0, 8) + 1
        for node in range(count):
            is_leaf = 2 * node + 1 >= count
            mode = "LEAF" if is_leaf else "BRANCH_" + random.choice(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
            children = (0, 0) if is_leaf else random.permutation([2 * node + 1, 2 * node + 2])
            nodes.append(
                (tree, node, mode, random.integers(3), float(random.choice(EDGES)), *children, random.integers(2))
            )
            votes += [(tree, node, target, random.uniform(0.01, 0.2)) for target in range(targets) if is_leaf]
    names = [
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
        "missing_value_tracks_true",
    ]
    attributes = {f"nodes_{name}": list(column) for name, column in zip(names, zip(*nodes, strict=True), strict=True)}
    for name, column in zip(["treeids", "nodeids", "ids", "weights"], zip(*votes, strict=True), strict=True):
        attributes[prefix + name] = list(column)
    return attributes


def random_strings(random, shape):
    pieces = ["a", "b", "ab", "A", "é", "É", "ß", "字", " ", " ", ",", "1"]
    strings = ["".join(random.choice(pieces, random.integers(0, 9))) for _ in range(np.prod(shape))]
    return np.array(strings, object).reshape(shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trees_with_every_kind_of_test(dtype):
    random = np.random.default_rng(0)
    for _ in range(60):
        x, targets = random.choice(EDGES, (50, 3)).astype(dtype), int(random.integers(1, 5))
        common = {"post_transform": random.choice(TRANSFORMS), "base_values": random.uniform(0, 0.1, targets).tolist()}
        aggregate = random.choice(["SUM", "AVERAGE", "MIN", "MAX"])
        check(
            "TreeEnsembleRegressor",
            x,
            n_targets=targets,
            aggregate_function=aggregate,
            **common,
            **random_trees(random, targets, "target_"),
        )
        if targets > 2:
            check(
                "TreeEnsembleClassifier",
                x,
                2,
                classlabels_strings=list("wxyz"[:targets]),
                **common,
                **random_trees(random, targets, "class_"),
            )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [5, 0, 0]}, "no node 5"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"nodes_values": [0.0]}, "nodes_values"),
        ({"nodes_featureids": [3, 0, 0]}, "at least 4 features"),
    ],
)
def test_malformed_trees_are_refused(change, message):
    x = np.zeros((1, 3), np.float32)
    stump = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0] * 3,
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
    }
    with pytest.raises(poprt.Error, match=message):
        poprt.InferenceSession(one_node("TreeEnsembleRegressor", x, **stump | change)).run(None, {"x": x})


@pytest.mark.parametrize("transform", TRANSFORMS[:4])
def test_linear_models_with_one_score(transform):
    x = np.array([[-0.3, 1], [0.2, 0], [0.7, -2]], np.float32)
    check(
        "LinearClassifier",
        x,
        2,
        coefficients=[1.0, 0.1],
        intercepts=[0.1],
        classlabels_ints=[7, 9],
        post_transform=transform,
    )
    check("LinearRegressor", x, coefficients=[1.0, 0.1], intercepts=[0.1], post_transform=transform)
    check(
        "SVMRegressor", x, coefficients=[1.0, 0.1], rho=[0.1], kernel_params=[1.0, 0.0, 1.0], post_transform=transform
    )


def test_encoders():
    words, numbers = np.array([["b", "", "z", "é"]], object), np.array([[3, -1, 2**60, 7]])
    check("CategoryMapper", words, cats_strings=["é", "b"], cats_int64s=[5, 6], default_int64=-2, default_string="?")
    check(
        "CategoryMapper", numbers, cats_strings=["é", "b"], cats_int64s=[2**60, 3], default_int64=-2, default_string="?"
    )
    check("LabelEncoder", EDGES[:-1], keys_floats=[0.0, 1.0, np.inf], values_strings=["x", "y", "z"])
    check("LabelEncoder", numbers, keys_int64s=[7, 2**60 + 1], values_floats=[0.5, 1.5])
    check("LabelEncoder", words, keys_strings=["", "é", "b"], values_strings=["x", "y", "z"], default_string="none")
    check("OneHotEncoder", words, cats_strings=["é", "b", ""])
    check("OneHotEncoder", np.array([1.5, 2, -1], np.float32), cats_int64s=[1, 2, -1], zeros=0)
    check("Imputer", numbers, imputed_value_int64s=[1, 2, 3, 4], replaced_value_int64=-1)
    check("FeatureVectorizer", numbers, inputdimensions=[6])
    check("ZipMap", EDGES[:2], classlabels_int64s=[9, 4])
    with pytest.raises(poprt.InvalidArgument, match="unknown category"):
        poprt.InferenceSession(one_node("OneHotEncoder", words, cats_strings=["b"], zeros=0)).run(None, {"x": words})


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(form):
    node = f'ai.onnx.ml.CastMap<map_form = "{form}", max_map = 4, cast_to = "TO_FLOAT">(x)'
    graph = f"g (map(int64, float) x) => (float[1,n] y) {{ y = {node} }}"
    assert_agrees(model(graph), {"x": {3: 1.5, 0: 2.5, 9: 3.5}})


def test_splitting_strings():
    random = np.random.default_rng(0)
    methods = [
        {"tokenexp": r"\b\w+\b"},
        {"tokenexp": "a|ab|é*"},
        {"separators": [" ", ",+", "b*"]},
        {"separators": [" ", "é"]},
    ]
    for _ in range(80):
        x = random_strings(random, random.integers(1, 4, random.integers(1, 3)))
        settings = {"mark": random.integers(2), "pad_value": "#", "domain": "com.microsoft"}
        check("Tokenizer", x, mincharnum=random.integers(1, 3), **settings, **random.choice(methods))
        check("Tokenizer", x, mincharnum=1, separators=[""], **settings)
        limit = {"maxsplit": random.integers(3)} if random.integers(2) else {}
        check("StringSplit", x, 2, "", delimiter=random.choice(["", " ", "ab"]), **limit)
        check("RegexFullMatch", x, 1, "", pattern=r"[^,]*(a|é)\pL?")


def test_normalizing_strings():
    random = np.random.default_rng(0)
    for _ in range(40):
        x = np.array(
            [*random_strings(random, [random.integers(2)]), *random.choice(["a", "É", "é"], 2).tolist()], object
        )
        action = random.choice(["NONE", "LOWER", "UPPER"])
        check(
            "StringNormalizer",
            x,
            1,
            "",
            case_change_action=action,
            is_case_sensitive=random.integers(2),
            stopwords=["É", "a"],
            locale="C.UTF-8",
        )


def test_counting_ngrams():
    random = np.random.default_rng(0)
    pool = [1, 2, 1, 2, 2, 2, 3, 1, 1, 2, 3, 2, 2, 2]
    for _ in range(40):
        shortest = random.integers(1, 4)
        check(
            "TfIdfVectorizer",
            random.integers(0, 4, random.integers(1, 9, random.integers(1, 3))),
            1,
            "",
            pool_int64s=pool,
            ngram_counts=[0, 2, 8],
            ngram_indexes=random.permutation(7).tolist(),
            weights=random.random(7).tolist(),
            mode=random.choice(["TF", "IDF", "TFIDF"]),
            min_gram_length=shortest,
            max_gram_length=random.integers(shortest, 4),
            max_skip_count=random.integers(3),
        )


def test_casting_strings():
    check("Cast", np.array([*EDGES, 0.1, 1e20, 123456.789], np.float32), 1, "", to=8)
    check("Cast", np.array([-(2**63), 0, 7]), 1, "", to=8)
    check("Cast", np.array(["1e-5", "+INF", "-inf", "NaN", " 3.5"], object), 1, "", to=1)
    check("Cast", np.array(["-12", "9007199254740993", "100.5"], object), 1, "", to=7)
    x = np.array(["12 apples"], object)
    with pytest.raises(poprt.InvalidArgument, match="'12 apples' is not a number"):
        poprt.InferenceSession(one_node("Cast", x, 1, "", to=1)).run(None, {"x": x})


def test_moving_strings():
    graph = """g (string[n] a, string[n] b, bool c) => (string[m] y, string[n] z) <string[1] more = {"more"}> {
      same = Equal(a, b)  both = StringConcat(a, b)  picked = Where(same, more, both)
      y = Concat<axis = 0>(b, picked, more)
      z = If(c) <then_branch = t () => (string[n] p) { p = Identity(both) },
                 else_branch = e () => (string[1] q) { q = Constant<value = string[1] {"else"}>() }> }"""
    a, b = np.array(["x", "y", ""]), np.array(["x", "é", "z"])
    assert_agrees(model(graph), *({"a": a, "b": b, "c": np.array(taken)} for taken in (True, False)))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Unique(x)", "does not take strings"),
        ('y = RegexFullMatch<pattern = "(">(x)', "not a pattern"),
        ('y = StringNormalizer<locale = "tr_TR">(x)', "tr_TR"),
        (
            "y = If(c) <then_branch = t () => (string[n] p) { p = StringConcat(x, x) },"
            "else_branch = e () => (string[n] q) { q = Identity(x) }>",
            "new strings within",
        ),
    ],
)
def test_what_strings_cannot_do_is_refused(nodes, message):
    with pytest.raises(poprt.Fail, match=message):
        poprt.InferenceSession(model(f"g (string[n] x, bool c) => (string[m] y) {{ {nodes} }}"))


def test_an_infinite_feature_is_far_from_every_support_vector():
    x = np.array([[np.inf, 1], [0, -np.inf], [1, 0]], np.float32)
    vectors = {"n_supports": 2, "support_vectors": [1.0, 0, 0, 1], "coefficients": [1.0, -2], "rho": [0.5]}
    check("SVMRegressor", x, kernel_type="RBF", kernel_params=[0.5, 0, 0], **vectors)
