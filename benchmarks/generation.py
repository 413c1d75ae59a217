"""SmolLM2-135M in 4 bits: prompts and tokens against its peers, perplexity, and memory."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import llama
import numpy as np
import onnxruntime
import onnxruntime_genai
from fetch_models import DECODER, fetch
from harness import MEASURE_CHILD, Feed, Turns, milliseconds, open_session, print_table
from tokenizers import Tokenizer

import poprt

PROMPT = 128
STEPS = 64
HEADS, DEPTH = 3, 64

# The peak of a process that only loads the model, and generates with the cache passed by the caller.
GENERATE = """
import sys, numpy as np
session = __import__(sys.argv[1]).InferenceSession(sys.argv[2])
pasts = [each.name for each in session.get_inputs()[2:]]
cache = [np.zeros((1, {heads}, 0, {depth}), np.float32)] * len(pasts)
for length in range({prompt}, {prompt} + {steps} + 1):
    mask = np.ones((1, length), np.int64)
    feed = dict(input_ids=mask[:, cache[0].shape[2] :], attention_mask=mask)
    logits, *cache = session.run(None, feed | dict(zip(pasts, cache)))
"""

Step = Callable[[list[int]], Any]  # Takes the next tokens, and returns their logits.
Timer = Callable[[int], tuple[float, float]]  # Takes the length of a prompt, and returns what `timings` does.


def ties_of(session: Any) -> dict[str, str]:
    return {each.name.replace("past_key_values", "present"): each.name for each in session.get_inputs()[2:]}


def tokens_after(count: int, ids: list[int]) -> Feed:
    return {"input_ids": np.array([ids]), "attention_mask": np.ones((1, count + len(ids)), np.int64)}


def passing_the_cache(session: Any, _: int = 0) -> Step:
    ties = ties_of(session)
    names = ["logits", *ties]
    cache = [np.zeros((1, HEADS, 0, DEPTH), np.float32)] * len(ties)

    def step(ids: list[int]) -> Any:
        nonlocal cache
        logits, *cache = session.run(
            names, tokens_after(cache[0].shape[2], ids) | dict(zip(ties.values(), cache, strict=True))
        )
        return logits

    return step


def in_a_stream(session: Any, room: int) -> Step:
    ties = ties_of(session)
    stream = session.open_stream(ties, dict.fromkeys(ties.values(), np.zeros((1, HEADS, room, DEPTH), np.float32)))
    count = 0

    def step(ids: list[int]) -> Any:
        nonlocal count
        count += len(ids)
        return stream.run(None, tokens_after(count - len(ids), ids))[0]

    return step


def in_genai(model: Any, room: int) -> Step:
    settings = onnxruntime_genai.GeneratorParams(model)
    settings.set_search_options(max_length=room + 1)
    step: Step = onnxruntime_genai.Generator(model, settings).append_tokens
    return step


def timings(start: Callable[[int], Step], text: list[int], context: int) -> tuple[float, float]:
    """The milliseconds of a prompt, and the mean of those of the next tokens. Both sides get the same tokens."""
    step = start(context + STEPS)
    prompt = milliseconds(lambda: step(text[:context]))
    each = statistics.mean(milliseconds(partial(step, [token])) for token in text[context : context + STEPS])
    time.sleep(0.1)  # Threads spin for a while, and must not do so in the other's turn.
    return prompt, each


def compare(name: str, ours: Timer, theirs: Timer, context: int, pairs: int) -> dict[str, str]:
    results = [(ours(context), theirs(context)) for _ in range(pairs)]
    row = {"Cache, and peer": name, "Context": f"{context:,}"}
    for index, what in enumerate(["Prompt", "Token"]):
        turns = Turns([pair[0][index] for pair in results], [pair[1][index] for pair in results])
        row |= {
            f"{what} ms": f"{statistics.median(turns.ours):,.2f}",
            f"{what} over the peer": f"**{turns.ratio():.2f}**",
        }
    return row


def perplexity(session: Any, text: list[int], window: int = 512) -> float:
    losses = []
    for ids in np.reshape(text[: 8 * window], (8, window)):
        logits = passing_the_cache(session)(ids.tolist())[0, :-1]
        losses.append(np.log(np.exp(logits, dtype=np.float64).sum(axis=1)) - logits[np.arange(window - 1), ids[1:]])
    return float(np.exp(np.mean(losses)))


def reading_time(size: int, threads: int) -> float:
    """The least milliseconds in which this many threads read this many bytes."""
    parts = np.array_split(np.ones(size // 4, np.int32), threads)
    with ThreadPoolExecutor(threads) as pool:
        return min(milliseconds(lambda: list(pool.map(np.max, parts))) for _ in range(30))


def peak_megabytes(package: str, model: Path) -> float:
    script = GENERATE.format(heads=HEADS, depth=DEPTH, prompt=PROMPT, steps=STEPS)
    command = [sys.executable, "-S", "-c", MEASURE_CHILD, sys.executable, "-c", script, package, str(model)]
    return int(subprocess.check_output(command).split()[1]) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=15)
    parser.add_argument("--long_pairs", type=int, default=3, help="for the context of 2,048 tokens")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    model = fetch("smollm2-int4")
    # Python's own manual, which comes with every installation.
    text = (
        Tokenizer.from_file(str(model.with_name("tokenizer.json"))).encode(topics["execmodel"] + topics["compound"]).ids
    )
    ours, theirs = (open_session(package, model, arguments.threads) for package in (poprt, onnxruntime))
    config = onnxruntime_genai.Config(str(model.parent))
    config.overlay(
        f'{{"model": {{"decoder": {{"session_options": {{"intra_op_num_threads": {arguments.threads}}}}}}}}}'
    )
    passed, streamed = (partial(timings, partial(way, ours), text) for way in (passing_the_cache, in_a_stream))
    in_ort = partial(timings, partial(passing_the_cache, theirs), text)
    in_generator = partial(timings, partial(in_genai, onnxruntime_genai.Model(config)), text)
    for warm_up in (passed, streamed, in_ort, in_generator):
        warm_up(PROMPT)

    rows = [compare("Passed by the caller; ORT", passed, in_ort, PROMPT, arguments.pairs)]
    with tempfile.TemporaryDirectory() as folder:
        llama.convert(DECODER, converted := Path(folder, "model.gguf"))
        in_llama = partial(llama.timings, converted, steps=STEPS, threads=arguments.threads)
        for context, pairs in [(PROMPT, arguments.pairs), (2048, arguments.long_pairs)]:
            for name, peer in [("onnxruntime-genai", in_generator), ("llama.cpp", in_llama)] if pairs else []:
                rows.append(compare(f"In a stream; {name}", streamed, peer, context, pairs))
    print_table(rows)
    size = model.with_suffix(".onnx.data").stat().st_size
    least = reading_time(size, arguments.threads)
    share = least / float(rows[1]["Token ms"])
    print(f"\nReading the model's {size / 1e6:.0f} MB takes {least:.2f} ms, or {share:.0%} of a token in a stream")
    print(f"Perplexity: {perplexity(ours, text):.3f}, and {perplexity(theirs, text):.3f} on ORT")
    print(
        f"Peak memory: {peak_megabytes('poprt', model):.0f} MB, and {peak_megabytes('onnxruntime', model):.0f} on ORT"
    )


if __name__ == "__main__":
    main()
