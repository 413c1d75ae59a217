"""Compiles a small model that uses most primitives, and records ONNX Runtime's result for it.

Run it once for each new format version, and keep the earlier archives:

    tools/python tests/archives/make_archive.py PREFIX/bin/poprt tests/archives/version_N.popef
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

MODEL = """
<ir_version: 10, opset_import: ["" : 20]>
every_primitive (float[1,3,12,12] image) => (float[1,16,4] result)
<int64[3] rows = {1, 8, 16}, int64[4] heads = {1, 16, 2, 4}, int64[3] tokens = {1, 16, 8}, int64 one = {1},
 int64[4] picks = {0, 7, 3, 9}, int64[6] widths = {0, 0, 1, 0, 0, 0}, int64[1] last = {2}>
{
  convolved = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, filter, bias)
  positive = Relu(convolved)
  filtered = Conv<group = 8>(positive, depthwise)
  pooled = MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(filtered)
  flat = Reshape(pooled, rows)
  sequence = Transpose<perm = [0, 2, 1]>(flat)
  normal = LayerNormalization(sequence, bias, bias)
  split = Reshape(normal, heads)
  query = Transpose<perm = [0, 2, 1, 3]>(split)
  key = Transpose<perm = [0, 2, 3, 1]>(split)
  scores = MatMul(query, key)
  weights = Softmax(scores)
  mixed = MatMul(weights, query)
  merged = Transpose<perm = [0, 2, 1, 3]>(mixed)
  context = Reshape(merged, tokens)
  projected = MatMul(context, projection)
  residual = Add(projected, normal)
  activated = Gelu(residual)
  mean = ReduceMean(activated, last)
  joined = Concat<axis = 2>(activated, mean)
  padded = Pad(joined, widths)
  running = CumSum(padded, one)
  picked = Gather<axis = 2>(running, picks)
  gate = Sigmoid(picked)
  gated = Mul(gate, picked)
  top, order = TopK(gated, last)
  negated = Neg(top)
  scattered = ScatterElements<axis = 2>(gated, order, negated)
  least = ReduceMin<keepdims = 0>(image)
  most = ReduceMax<keepdims = 0>(image)
  varies = Less(least, most)
  result = If<then_branch = a () => (float[1,16,4] t) { t = Softmax(scattered) },
              else_branch = b () => (float[1,16,4] e) { e = Neg(scattered) }>(varies)
}
"""
WEIGHTS = {"filter": (8, 3, 3, 3), "bias": (8,), "depthwise": (8, 1, 3, 3), "projection": (8, 8)}


def main(poprt, archive):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(MODEL)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(0.3 * random.standard_normal(shape, "f4"), name))
    image = random.standard_normal((1, 3, 12, 12), "f4")
    (result,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": image})
    np.save(Path(archive).with_name("input.npy"), image)
    np.save(Path(archive).with_name("output.npy"), result)
    with tempfile.NamedTemporaryFile() as file:
        onnx.save(model, file.name)
        options = ["--compiler_options", "opaque_blobs={'note':'kept'}"]
        subprocess.run([poprt, "compile", file.name, "-o", archive, *options], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
