"""What scikit-learn, LightGBM and XGBoost export, against ONNX Runtime."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import (
    compose,
    datasets,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.pipeline import make_pipeline
from support import ROOT, assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore")

X, Y = datasets.make_classification(300, 8, n_informative=6, n_classes=4, random_state=0)
X = X.astype(np.float32)
LABELS = {"two": Y % 2, "four": Y * 3, "words": np.array(["a", "é", "c", "d"])[Y]}
WITH_GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X).astype(np.float32)


def assert_agrees_on(exported, rows, **tolerances):
    name = exported.graph.input[0].name
    assert_agrees(exported.SerializeToString(), {name: rows}, {name: rows[:1]}, {name: rows[5:25]}, **tolerances)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(21, min_samples_leaf=3, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0),
        ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier(loss="log_loss", random_state=0),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier(8, max_iter=20, random_state=0),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(kernel="poly", probability=True, random_state=0),
        svm.NuSVC(kernel="sigmoid", probability=True, random_state=0),
    ],
    ids=repr,
)
def test_classifiers(estimator, labels):
    assert_agrees_on(to_onnx(estimator.fit(X, LABELS[labels]), X), X, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesRegressor(10, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=10),
        ensemble.IsolationForest(n_estimators=3, random_state=0),
        linear_model.LinearRegression(),
        svm.SVR(),
        svm.OneClassSVM(nu=0.3),
        preprocessing.Binarizer(threshold=0.5),
        preprocessing.KBinsDiscretizer(encode="onehot-dense"),
        preprocessing.Normalizer("l1"),
        preprocessing.Normalizer("max"),
        preprocessing.PolynomialFeatures(),
        make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3), preprocessing.Normalizer()),
    ],
    ids=repr,
)
def test_regressors_and_transformers(estimator, dtype):
    rows, unseen = (X * 3).astype(dtype), (X[::-1] * 2.9 + 0.1).astype(dtype)
    if dtype == np.int64 and isinstance(
        estimator, preprocessing.Binarizer | preprocessing.KBinsDiscretizer | ensemble.IsolationForest
    ):
        rows, unseen = rows.astype(np.float32), unseen.astype(np.float32)  # ONNX Runtime does not take these in int64.
    assert_agrees_on(to_onnx(estimator.fit(rows, Y), rows, target_opset={"": 18, "ai.onnx.ml": 3}), unseen, atol=1e-4)


@pytest.mark.parametrize("labels", ["two", "four"])
@pytest.mark.parametrize("kind", [lightgbm.LGBMClassifier, lightgbm.LGBMRegressor])
def test_lightgbm(kind, labels):
    rows = np.column_stack([WITH_GAPS, Y * 2 + (X[:, 0] > 0)]).astype(np.float32)
    fitted = kind(n_estimators=20, min_data_per_group=5, verbose=-1).fit(rows, LABELS[labels], categorical_feature=[8])
    assert_agrees_on(onnxmltools.convert_lightgbm(fitted, initial_types=[("x", FloatTensorType([None, 9]))]), rows)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", [xgboost.XGBClassifier, xgboost.XGBRegressor])
def test_xgboost(kind, classes):
    fitted = kind(n_estimators=20).fit(WITH_GAPS, Y % classes)
    assert_agrees_on(onnxmltools.convert_xgboost(fitted, initial_types=[("x", FloatTensorType([None, 8]))]), WITH_GAPS)


@pytest.mark.parametrize(
    "vectorizer",
    [
        text.CountVectorizer(),
        text.CountVectorizer(binary=True, lowercase=False),
        text.TfidfVectorizer(ngram_range=(1, 3), stop_words="english"),
        text.TfidfVectorizer(sublinear_tf=True, token_pattern=r"[a-z]+"),
    ],
    ids=repr,
)
def test_text_pipelines(vectorizer):
    lines = np.array([*(ROOT / "LICENSE").read_text().splitlines(), "Ünïcode LICENSE 字"], object)
    pipeline = make_pipeline(vectorizer, linear_model.LogisticRegression()).fit(
        lines, [["x", "y"][len(line) % 2] for line in lines]
    )
    options = {id(vectorizer): {"locale": "C.UTF-8"}}
    assert_agrees_on(
        to_onnx(pipeline, initial_types=[("text", data_types.StringTensorType([None]))], options=options), lines[2:]
    )


def test_columns_of_several_types():
    colours = np.array(["red", "green", "blue", ""], object)[Y, None]
    table = np.column_stack([WITH_GAPS[:, :2].astype(object), colours])
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.RobustScaler()), [0, 1]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [2]),
        (preprocessing.OrdinalEncoder(), [2]),
    )
    pipeline = make_pipeline(columns, linear_model.LogisticRegression()).fit(table, Y)
    types = [("numbers", data_types.FloatTensorType([None, 2])), ("colour", data_types.StringTensorType([None, 1]))]
    colours[0] = "unseen"
    assert_agrees(
        to_onnx(pipeline, initial_types=types).SerializeToString(), {"numbers": WITH_GAPS[:, :2], "colour": colours}
    )


def test_dicts():
    fitted = DictVectorizer().fit([{"a": 1.0, "b": 2.0}, {"c": 3.0}])
    declared = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
    exported = to_onnx(fitted, initial_types=[("x", declared)]).SerializeToString()
    assert_agrees(exported, {"x": {"c": 0.5, "unseen": 1.0, "a": 2.0}}, {"x": {"b": 1.0}})
