"""Compiles models whose data decides sizes, branches or trips, with no flags. Checks and times them against
ONNX Runtime.

`streams` checks a thousand of Silero's. `repeats` measures long recurrent layers and loops.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fetch_models
import numpy as np
import onnx
import programs
from harness import TOLERANCE, Feed, Poprt, Turns, cosine, largest_error, peer_latency, print_table, runs_for, session
from numpy.typing import NDArray
from open_serving import OneRunner, Tensors

Random = np.random.Generator


def piper_feeds(random: Random) -> list[Feed]:
    def feed(lengths: list[int], slowness: float) -> Feed:
        ids = random.integers(3, 130, (len(lengths), max(lengths)))
        ids[:, 1::2] = 0
        # The first and the last scale turn its noise off.
        return {"input": ids, "input_lengths": np.array(lengths), "scales": np.array([0, slowness, 0], np.float32)}

    return [feed([61], 1), feed([1], 1), feed([7], 1.3), feed([200], 0.8), feed([30, 18], 1), feed([61], 1)]


def kokoro_feeds(random: Random) -> list[Feed]:
    def feed(tokens: int, speed: float) -> Feed:
        ids = np.pad(random.integers(43, 160, (1, tokens)), ((0, 0), (1, 1)))
        style = 0.03 * random.standard_normal((1, 256), np.float32)
        return {"input_ids": ids, "style": style, "speed": np.array([speed], np.float32)}

    return [feed(20, 1), feed(3, 1), feed(11, 1.4), feed(47, 0.9)]


def silero_feeds(random: Random) -> list[Feed]:
    def feed(batch: int, rate: int) -> Feed:
        return {
            "input": 0.2 * random.standard_normal((batch, rate * 36 // 1000), np.float32),
            "state": 0.3 * random.standard_normal((2, batch, 128), np.float32),
            "sr": np.array(rate),
        }

    return [feed(batch, rate) for batch in (1, 2, 7, 32) for rate in (16000, 8000)]


def image_feeds(random: Random) -> list[Feed]:
    return [
        {"image": random.random((3, *size), np.float32)} for size in [(320, 320), (480, 640), (97, 211), (333, 250)]
    ]


def spectrum_of(waveform: NDArray[Any]) -> NDArray[Any]:
    frames = np.lib.stride_tricks.sliding_window_view(waveform.ravel(), 512)[::128]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


def of_values(actual: list[Tensors], expected: list[Tensors]) -> tuple[str, bool]:
    error = float(np.max(list(map(largest_error, actual, expected))))
    return f"error {error:.1e}", error <= TOLERANCE


def of_spectra(actual: list[Tensors], expected: list[Tensors]) -> tuple[str, bool]:
    """Kokoro takes the phase of an STFT, which leaps on a rounding. So no two runtimes give the same waveform."""
    if [own[0].shape for own in actual] != [theirs[0].shape for theirs in expected]:
        return "other lengths", False
    cosines = [cosine(spectrum_of(a[0]), spectrum_of(b[0])) for a, b in zip(actual, expected, strict=True)]
    return f"equal lengths; spectra with cosines of {min(cosines):.2f} to {max(cosines):.2f}", np.min(cosines) >= 0.5


def of_objects(actual: list[Tensors], expected: list[Tensors]) -> tuple[str, bool]:
    """Objects whose scores differ only by rounding may swap places, so each is compared with the nearest."""

    def as_rows(outputs: Tensors, like: Tensors) -> NDArray[Any]:
        return np.column_stack([own / np.abs(theirs).max() for own, theirs in zip(outputs, like, strict=True)])

    if [own[0].shape for own in actual] != [theirs[0].shape for theirs in expected]:
        return "other counts", False
    distances = [
        np.abs(as_rows(own, theirs)[:, None] - as_rows(theirs, theirs)).max(2)
        for own, theirs in zip(actual, expected, strict=True)
    ]
    error = max(max(each.min(0).max(), each.min(1).max()) for each in distances)
    return f"error {error:.1e} over {sum(map(len, distances))} objects", error <= TOLERANCE


Comparison = Callable[[list[Tensors], list[Tensors]], tuple[str, bool]]
MODELS: dict[str, tuple[Callable[[Random], list[Feed]], Comparison]] = {
    "piper": (piper_feeds, of_values),
    "kokoro": (kokoro_feeds, of_spectra),
    "silero-vad": (silero_feeds, of_values),
    "ssdlite": (image_feeds, of_objects),
    "faster-rcnn": (image_feeds, of_objects),
}


def time_in_turns(poprt: Poprt, model: Path, archive: Path, feed: Feed, pairs: int) -> dict[str, str]:
    peer = session(model, poprt.threads, optimise=True)
    runs = runs_for(poprt.latency(archive, feed, 3))
    turns = Turns.take(
        pairs, lambda: poprt.latency(archive, feed, runs), lambda: peer_latency(lambda: peer.run(None, feed), runs)
    )
    return {"ms": f"{np.median(turns.ours):.3g}", "Over ORT": f"**{turns.ratio():.2f}**"}


def answers_of(runner: OneRunner, model: Any, feeds: list[Feed]) -> tuple[list[Tensors], list[Tensors]]:
    """Ours, all from one runner, and ONNX Runtime's with its optimisations off."""
    path = runner.poprt.folder / "model.onnx"
    onnx.save(model, path)
    reference = session(path, runner.poprt.threads, optimise=False)
    expected = [reference.run(None, feed) for feed in feeds]
    return runner.answers(runner.poprt.compile(path, {}), feeds, [output.dtype for output in expected[0]]), expected


def check_around_stft(runner: OneRunner, model: Any, feeds: list[Feed]) -> dict[str, tuple[str, bool]]:
    """Checks what comes before the STFT, and what follows from ONNX Runtime's own result of it."""
    stft = next(node for node in model.graph.node if node.op_type == "STFT")
    for name in (stft.input[0], stft.output[0]):
        model.graph.output.add().name = name
    actual, expected = answers_of(runner, model, feeds)
    optimised = session(model.SerializeToString(), runner.poprt.threads, optimise=True)
    peers_own = [optimised.run(None, feed) for feed in feeds]
    # The signal is the sine of a long sum, so the yardstick is how far ONNX Runtime's optimisations move it.
    errors = [
        max(largest_error(a[1:2], b[1:2]) for a, b in zip(side, expected, strict=True)) for side in (actual, peers_own)
    ]

    del model.graph.output[1:]
    model.graph.input.append(
        onnx.helper.make_tensor_value_info(stft.output[0], onnx.TensorProto.FLOAT, [1, None, *expected[0][2].shape[2:]])
    )
    given = [feed | {stft.output[0]: outputs[2]} for feed, outputs in zip(feeds, expected, strict=True)]
    model.graph.node.remove(stft)
    return {
        "before its STFT": (f"error {errors[0]:.1e}", errors[0] <= 3 * errors[1]),
        "after its STFT": of_values(*answers_of(runner, model, given)),
        "in ORT with optimisations": (f"{of_spectra(peers_own, expected)[0]}; error {errors[1]:.1e} before", True),
    }


def check(runner: OneRunner, name: str, pairs: int) -> tuple[list[dict[str, str]], bool]:
    """The first request is the one that is timed."""
    path = fetch_models.fetch(name)
    make_feeds, compare = MODELS[name]
    feeds = make_feeds(np.random.default_rng(0))
    model = onnx.load(path)
    verdicts = {"": compare(*answers_of(runner, model, feeds))}
    if compare is of_spectra:
        verdicts |= check_around_stft(runner, model, feeds)
    rows = [
        {"Model": f"{name} {part}".strip(), "Agreement": text, "ms": "", "Over ORT": ""}
        for part, (text, _) in verdicts.items()
    ]
    if pairs:
        rows[0] |= time_in_turns(runner.poprt, path, runner.poprt.compile(path, {}), feeds[0], pairs)
    return rows, all(passes for _, passes in verdicts.values())


def model_of(text: str, weights: dict[str, tuple[int, ...]]) -> Any:
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]>' + text)
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        values = random.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[-1]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def lstm(steps: int, batch: int, width: int) -> Any:
    text = (
        f"g (float[{steps},{batch},{width}] x) => (float[?,?,?,?] y) {{ y = LSTM<hidden_size = {width}>(x, w, r, b) }}"
    )
    return model_of(text, {"w": (1, 4 * width, width), "r": (1, 4 * width, width), "b": (1, 8 * width)})


def loop(trips: int, batch: int, width: int) -> Any:
    text = f"""g (float[{batch},{width}] x) => (float[?,?] y, float[?,?,?] all) <int64 trips = {{{trips}}}> {{
      y, all = Loop(trips, "", x) <body = b (int64 i, bool go, float[?,?] h) => (bool on, float[?,?] n, float[?,?] c) {{
        on = Identity(go) p = MatMul(h, w) q = Add(p, x) n = Tanh(q) c = Identity(n) }}> }}"""
    return model_of(text, {"w": (width, width)})


REPEATS = [
    (lstm, 1000, 1, 32),
    (lstm, 1000, 1, 128),
    (lstm, 1000, 1, 256),
    (lstm, 1000, 1, 512),
    (lstm, 1000, 16, 256),
    (loop, 10000, 1, 4),
    (loop, 10000, 1, 128),
    (loop, 10000, 16, 128),
]


def measure_repeats(poprt: Poprt, pairs: int) -> tuple[list[dict[str, str]], bool]:
    rows, errors = [], []
    for make, count, batch, width in REPEATS:
        path, archive = poprt.folder / "repeats.onnx", poprt.folder / "repeats.popef"
        costs = []
        for own_count in (count // 10, count * 10, count):
            onnx.save(make(own_count, batch, width), path)
            costs.append((min(poprt.compile_cost(path, archive)[0] for _ in range(3)), archive.stat().st_size))
        peer = session(path, poprt.threads, optimise=False)
        feed = {"x": np.random.default_rng(0).standard_normal(peer.get_inputs()[0].shape, np.float32)}
        errors.append(largest_error(poprt.run(archive, feed), peer.run(None, feed)))
        row = {
            "Model": f"{count:,} x {make.__name__} of {batch} x {width}",
            "Error": f"{errors[-1]:.1e}",
            "Compiling a tenth, and ten times, as many (ms)": f"{costs[0][0]:.0f}, {costs[1][0]:.0f}",
            "Their archives (bytes)": f"{costs[0][1]:,}, {costs[1][1]:,}",
        }
        rows.append(row | (time_in_turns(poprt, path, archive, feed, pairs) if pairs else {}))
    return rows, max(errors) <= TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*MODELS, "streams", "repeats"]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(everything)}")
    parser.add_argument("--poprt", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--pairs", type=int, default=15, help="turns of each side; 0 times nothing")
    arguments = parser.parse_args()
    names = arguments.names or everything
    if unknown := set(names) - set(everything):
        parser.error(f"unknown name {', '.join(unknown)}")
    passed = {}
    with tempfile.TemporaryDirectory() as folder:
        poprt = Poprt(arguments.poprt, Path(folder))
        if models := [name for name in names if name in MODELS]:
            runner = OneRunner(poprt)
            results = {name: check(runner, name, arguments.pairs) for name in models}
            print_table([row for rows, _ in results.values() for row in rows])
            passed = {name: passes for name, (_, passes) in results.items()}
        if "streams" in names:
            program = programs.build("streams.cpp", Path(arguments.poprt), Path(folder))
            archive = poprt.compile(fetch_models.fetch("silero-vad"), {})
            passed["streams"] = subprocess.run([program, archive], env=poprt.environment()).returncode == 0
        if "repeats" in names:
            rows, passed["repeats"] = measure_repeats(poprt, arguments.pairs)
            print_table(rows)
    if failed := [name for name, passes in passed.items() if not passes]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
