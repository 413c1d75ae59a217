"""ONNX's backend tests, through the session and with no option. Each gives the expected values, or is on record."""

from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper
from support import ROOT, assert_same

import poprt

DATA = Path(onnx.__file__).parent / "backend/test/data"
CONFORMANCE = ROOT / "tests/conformance"


def listed(file):
    return {line.split()[0] for line in (CONFORMANCE / file).read_text().splitlines()}


def read(file, declared):
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
    if declared.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(file))


def run_case(folder, has_own_draws):
    graph = onnx.load(folder / "model.onnx").graph
    inputs = [each for each in graph.input if each.name not in {tensor.name for tensor in graph.initializer}]
    session = poprt.InferenceSession(folder / "model.onnx")
    for data in folder.glob("test_data_set_*"):
        feed = {each.name: read(data / f"input_{index}.pb", each) for index, each in enumerate(inputs)}
        for index, output in enumerate(session.run(None, feed)):
            expected = read(data / f"output_{index}.pb", graph.output[index])
            is_half = "float16" in str(getattr(expected, "dtype", ""))
            if not has_own_draws:
                assert_same(output, expected, *((1e-2, 1e-2) if is_half else (1e-3, 1e-5)))


@pytest.mark.parametrize(
    "suite",
    [DATA / "node", DATA / "simple", DATA / "pytorch-converted", DATA / "pytorch-operator", CONFORMANCE / "cases"],
    ids=lambda suite: suite.name,
)
def test_suite(suite):
    random, refused = listed("random.txt"), set()
    cases = {f"{suite.name}/{file.parent.name}": file.parent for file in sorted(suite.glob("*/model.onnx"))}
    for name, folder in cases.items():
        try:
            run_case(folder, name in random)
        except poprt.Error:
            refused.add(name)
        except AssertionError as error:
            error.add_note(name)
            raise
    assert cases
    assert refused == listed("refused.txt") & cases.keys()
    print(f"{suite.name}: {len(cases.keys() - refused - random)} of {len(cases)} pass")
