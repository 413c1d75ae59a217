"""make_seeds.py POPRT FOLDER: writes each fuzzer's first inputs, from ONNX's backend tests and our cases."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

poprt, folder = sys.argv[1], Path(sys.argv[2])
for name in ("importer", "archive", "npy"):
    (folder / name).mkdir(parents=True, exist_ok=True)

suites = [Path(onnx.__file__).parent / "backend/test/data/node", Path("tests/conformance/cases")]
archived = set()
for path in sorted(path for suite in suites for path in suite.glob("*/model.onnx")):
    model = onnx.load(path, load_external_data=False)
    # Later inputs become constants, so that mutations reach the ones that decide shapes.
    for index, declared in enumerate(model.graph.input):
        data = path.parent / f"test_data_set_0/input_{index}.pb"
        if index > 0 and declared.type.HasField("tensor_type") and data.exists():
            model.graph.initializer.append(onnx.load_tensor(data))
            model.graph.initializer[-1].name = declared.name
    if model.ByteSize() > 4096:
        continue
    seed = folder / "importer" / path.parent.name
    seed.write_bytes(model.SerializeToString())
    operators = frozenset(node.op_type for node in model.graph.node)
    if operators not in archived:
        archived.add(operators)
        flags = [["--ipu_version", "cpu"], [], ["--precision", "fp8", "--fp8_input_range", "*=8"]][len(archived) % 3]
        subprocess.run([poprt, "compile", seed, "-o", folder / "archive" / seed.name, *flags], capture_output=True)
        # The first case of each operator comes again with the first input's axes open.
        for dimension in model.graph.input[0].type.tensor_type.shape.dim if model.graph.input else []:
            dimension.Clear()
        seed = seed.with_name(f"{seed.name}-open")
        seed.write_bytes(model.SerializeToString())
        subprocess.run([poprt, "compile", seed, "-o", folder / "archive" / seed.name], capture_output=True)

for index, dtype in enumerate(["<f4", ">f8", "<f2", "?", "i1", ">i8", "<u2"]):
    array = np.arange(24).astype(dtype).reshape([(24,), (2, 3, 4)][index % 2], order="F")
    np.save(folder / "npy" / str(index), array)
