"""A script in the form that Graphcore's PopRT expects: convert, compile, and run, first in batches and then in packs.

pip install . onnx && python examples/python/poprt_script.py
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import poprt
from poprt import runtime
from poprt.compiler import Compiler, CompilerOptions

DIGITS = Path(__file__).parents[1] / "digits"

# It stands in for a text encoder: it embeds each token, and sums those that the mask keeps.
BAG_OF_WORDS = """<ir_version: 10, opset_import: ["" : 18]>
g (int64[batch, tokens] input_ids, int64[batch, tokens] attention_mask) => (float[batch, 2] sum)
  <float[4, 2] table = {0, 1, 2, 3, 4, 5, 6, 7}, int64[1] last = {-1}, int64[1] along_tokens = {1}> {
  embedded = Gather(table, input_ids)
  weights = Cast<to = 1>(attention_mask)
  column = Unsqueeze(weights, last)
  kept = Mul(embedded, column)
  sum = ReduceSum<keepdims = 0>(kept, along_tokens)
}"""


def compile_model(converted: Any) -> poprt.compiler.Executable:
    options = CompilerOptions()
    options.ipu_version = runtime.DeviceManager().ipu_hardware_version()
    return Compiler.compile(converted.SerializeToString(), [output.name for output in converted.graph.output], options)


def classify_digits() -> None:
    converter = poprt.Converter(precision="fp16", input_shape={"image": [10, 1, 8, 8]})
    runner = runtime.Runner(compile_model(converter.convert(onnx.load(DIGITS / "model.onnx"))))
    images = np.loadtxt(DIGITS / "samples.txt", np.float32)[:, 1:].reshape(10, 1, 8, 8)
    outputs = {desc.name: np.zeros(desc.shape, desc.numpy_data_type()) for desc in runner.get_execute_outputs()}
    runner.execute({"image": images}, outputs)
    print("digits:", *outputs["probabilities"].argmax(axis=1))


def pack_sequences() -> None:
    shapes = {"input_ids": [4, 16], "attention_mask": [4, 16]}
    converter = poprt.Converter(input_shape=shapes, pack_args={"max_valid_num": 10, "segment_max_size": 16})
    executable = compile_model(converter.convert(onnx.parser.parse_model(BAG_OF_WORDS)))
    config = runtime.PackRunnerConfig(timeout_microseconds=1500, max_valid_num=10, dynamic_input_name="input_ids")
    config.algorithm = runtime.PackAlgorithm.first_fit
    config.enable_input_single_row_mode("attention_mask")
    runner = runtime.Runner(executable, config)

    random = np.random.default_rng(0)
    sequences = [random.integers(0, 4, random.integers(1, 17), np.int32) for _ in range(40)]
    sums = np.zeros((40, 2), np.float32)
    futures = [
        runner.execute_async({"input_ids": ids, "attention_mask": np.ones_like(ids)}, {"sum": sums[index]})
        for index, ids in enumerate(sequences)
    ]
    for future in futures:
        future.wait()
    expected = [np.arange(8).reshape(4, 2)[ids].sum(axis=0) for ids in sequences]
    print(f"packed: {(sums == expected).all(axis=1).sum()} of {len(sequences)} agree with NumPy")


if __name__ == "__main__":
    classify_digits()
    pack_sequences()
