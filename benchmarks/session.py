"""The Python session against ONNX Runtime's: a call that does almost nothing, importing, and decision trees."""

import argparse
import statistics
import subprocess
import sys
import time
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnx.parser
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from harness import Feed, Turns, milliseconds, print_table
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble, linear_model, pipeline
from sklearn.feature_extraction import text

import poprt

ADD = '<ir_version: 10, opset_import: ["" : 18]> g (float[{0}] a, float[{0}] b) => (float[{0}] y) {{ y = Add(a, b) }}'
TURN_MILLISECONDS = 100


def latency(session: Any, feeds: list[Feed], runs: int) -> float:
    def turn() -> None:
        for index in range(runs):
            session.run(None, feeds[index % len(feeds)])

    session.run(None, feeds[0])
    result = milliseconds(turn) / runs
    time.sleep(0.1)  # Threads spin for a while, and must not do so in the other's turn.
    return result


def as_numbers(output: Any) -> Any:
    return np.array([list(each.values()) for each in output]) if isinstance(output, list) else output


def compare(model: Any, feeds: list[Feed], pairs: int, threads: int) -> str:
    """Our microseconds, and their ratio to ONNX Runtime's."""
    sessions = []
    for package in (poprt, onnxruntime):
        options = package.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        sessions.append(package.InferenceSession(model.SerializeToString(), options))
    ours, theirs = (as_numbers(session.run(None, feeds[0])[-1]) for session in sessions)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4 * np.abs(theirs).max())
    runs = max(1, round(TURN_MILLISECONDS / latency(sessions[1], feeds, 3)))
    turns = Turns.take(pairs, *(partial(latency, session, feeds, runs) for session in sessions))
    return f"{1000 * statistics.median(turns.ours):,.1f}, **{turns.ratio():.2f}**"


def tree_models(rows: Any, classes: Any, values: Any) -> dict[str, Any]:
    types = [("X", FloatTensorType([None, rows.shape[1]]))]
    forest = ensemble.RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(rows, classes)
    shallow = ensemble.RandomForestRegressor(100, max_depth=8, max_features=0.3, random_state=0, n_jobs=-1).fit(
        rows, values
    )
    return {
        "Random forest: 100 full trees, 3 classes": skl2onnx.to_onnx(forest, rows),
        "The same, with no `ZipMap`": skl2onnx.to_onnx(forest, rows, options={"zipmap": False}),
        "Random forest: 100 trees of depth 8, a regression": skl2onnx.to_onnx(shallow, rows),
        "LightGBM: 100 trees, 2 classes": onnxmltools.convert_lightgbm(
            lightgbm.LGBMClassifier(verbose=-1).fit(rows, classes % 2), initial_types=types
        ),
        "LightGBM: 1,000 trees, a regression": onnxmltools.convert_lightgbm(
            lightgbm.LGBMRegressor(n_estimators=1000, verbose=-1).fit(rows, values), initial_types=types
        ),
        "XGBoost: 300 trees, 3 classes": onnxmltools.convert_xgboost(
            xgboost.XGBClassifier().fit(rows, classes), initial_types=types
        ),
    }


def text_model() -> tuple[Any, Any]:
    """Twenty words to a text, whose frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    texts = np.array([" ".join(f"Word{rank}" for rank in random.zipf(1.3, 20)) for _ in range(10_000)], object)
    vectorizer = text.TfidfVectorizer(ngram_range=(1, 2), max_features=2000)
    fitted = pipeline.make_pipeline(vectorizer, linear_model.LogisticRegression()).fit(
        texts, ["Word7" in each for each in texts]
    )
    types = [("X", skl2onnx.common.data_types.StringTensorType([None]))]
    return skl2onnx.to_onnx(fitted, initial_types=types, options={id(vectorizer): {"locale": "C.UTF-8"}}), texts


def import_time(package: str) -> float:
    script = f"import time; start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
    return 1000 * float(subprocess.check_output([sys.executable, "-c", script]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=15)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    measure = partial(compare, pairs=arguments.pairs, threads=arguments.threads)

    imports = Turns.take(arguments.pairs, partial(import_time, "poprt"), partial(import_time, "onnxruntime"))
    print(f"import: {statistics.median(imports.ours):.0f} ms, {imports.ratio():.2f} of ONNX Runtime's")
    for size in ("4", "n"):
        feed = {name: np.ones(4, np.float32) for name in "ab"}
        print(f"Add of [{size}]: microseconds and ratio {measure(onnx.parser.parse_model(ADD.format(size)), [feed])}")

    features, classes = datasets.make_classification(20_000, 30, n_informative=15, n_classes=3, random_state=0)
    seen, unseen = np.split(features.astype(np.float32), 2)
    values = seen[:, 0] * seen[:, 1] + np.sin(seen[:, 2:10]).sum(axis=1)
    cases = {name: (model, unseen) for name, model in tree_models(seen, classes[:10_000], values).items()}
    cases["TF-IDF of 2,000 words and pairs, then a linear model"] = text_model()
    print_table(
        [
            {
                "Model": name,
                "1 row, the same each time": measure(model, [{"X": rows[:1]}]),
                "1 row, another each time": measure(model, [{"X": row} for row in np.split(rows[:1000], 1000)]),
                "10,000 rows": measure(model, [{"X": rows}]),
            }
            for name, (model, rows) in cases.items()
        ]
    )


if __name__ == "__main__":
    main()
