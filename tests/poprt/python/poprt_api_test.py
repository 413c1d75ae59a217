"""Graphcore's own Python API, used as its scripts use it."""

import dataclasses
import html
import importlib

import numpy as np
import onnx
import pytest
from support import DIGITS, ROOT, assert_same, model, reference, run_script

import poprt
from poprt import runtime
from poprt.compiler import Compiler, CompilerOptions

IMAGES = np.random.default_rng(0).random((4, 1, 8, 8), np.float32)


def allocate(runner):
    return {desc.name: np.zeros(desc.shape, desc.numpy_data_type()) for desc in runner.get_execute_outputs()}


def test_the_example_converts_compiles_runs_and_packs():
    script = ROOT / "examples/python/poprt_script.py"
    printed = run_script("import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')", script)
    assert "digits: 6 5 5 7 9 9 8 4 6 8" in printed
    assert "packed: 40 of 40" in printed


def test_a_conversion_travels_in_its_file(tmp_path):
    converted = poprt.Converter(precision="fp16", input_shape={"image": [4, 1, 8, 8]}).convert(onnx.load(DIGITS))
    onnx.checker.check_model(converted)
    assert [axis.dim_value for axis in converted.graph.output[0].type.tensor_type.shape.dim] == [4, 10]
    onnx.save(converted, tmp_path / "converted.onnx")
    direct = CompilerOptions(precision="fp16", batch_size=4)

    def summary(*arguments):
        """Without the advice, which differs where the file itself fixes the batch."""
        return Compiler.compile_and_get_summary_report(*arguments).split("Memory of the fullest tile")[1]

    assert (
        summary(tmp_path / "converted.onnx")
        == summary(DIGITS, None, direct)
        != summary(DIGITS, None, CompilerOptions(batch_size=4))
    )


def test_a_runner_converts_the_types_that_graphcore_narrows():
    runner = runtime.ModelRunner(Compiler.compile(DIGITS, None, CompilerOptions(batch_size=4)))
    outputs = {"probabilities": np.zeros((10, 4), np.float16).T}
    runner.executeAsync({"image": IMAGES.astype(np.float16)}, outputs).wait()
    np.testing.assert_allclose(outputs["probabilities"], reference(DIGITS).run(None, {"image": IMAGES})[0], atol=5e-3)


def test_a_runner_batches_rows_and_outlives_dropped_futures(tmp_path):
    Compiler.compile_and_export(
        DIGITS.read_bytes(), ["probabilities"], tmp_path / "digits.popef", CompilerOptions(batch_size=4)
    )
    config = runtime.RuntimeConfig()
    config.batching_dim, config.timeout_ns = 0, 0
    runner = runtime.Runner(tmp_path / "digits.popef", config)
    outputs = np.zeros((3, 10), np.float32)
    for row in range(3):
        runner.execute_async({"image": IMAGES[row : row + 1].copy()}, {"probabilities": outputs[row : row + 1]})
    del runner
    assert_same(outputs, reference(DIGITS).run(None, {"image": IMAGES[:3]})[0])


def test_a_light_runner_replaces_weights():
    source = model("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    config = runtime.LightRunnerConfig()
    config.replica_to_device = runtime.ReplicaIdToDevice()
    config.replica_to_device[0] = runtime.DeviceManager().get_device(1)
    runner = runtime.LightRunner(Compiler.compile(source, None, CompilerOptions(constant_weights=False)), config)
    assert [desc.name for desc in runner.get_model_inputs() if desc.popef_contains_tensor_data] == ["w"]
    runner.set_input_anchor("w", [5, 6])
    runner.update_weights()
    runner.stop()
    runner.reload()
    runner.execute({"x": np.ones(2, np.float32)}, outputs := allocate(runner))
    assert outputs["y"].tolist() == [6, 7]


def test_get_session(tmp_path):
    session = poprt.backend.get_session(
        str(DIGITS), 1, "poprt", options=CompilerOptions(batch_size=4), output_dir=tmp_path / "out", export_popef=True
    ).load()
    inputs, outputs = session.get_io_info()
    assert inputs["image"][0] == [4, 1, 8, 8]
    assert_same(
        session.run(list(outputs), {"image": IMAGES.astype(np.float64)}), reference(DIGITS).run(None, {"image": IMAGES})
    )
    assert poprt.report(tmp_path / "out/executable.popef") == poprt.report(DIGITS, batch_size=4)


def test_options_have_the_defaults_of_cxx_and_arrive():
    ours = dataclasses.asdict(CompilerOptions())
    for name, default in poprt._core.default_options().items():
        assert ours[name] == (pytest.approx(default) if isinstance(default, float) else default)
    options, progress = CompilerOptions(), []
    options.opaque_blobs["note"] = b"\xff"
    options.compilation_progress_logger = lambda done, total: progress.append(done / total)
    assert Compiler.compile(DIGITS, None, options).get_opaque_blobs() == {"note": b"\xff"}
    assert progress[-1] == 1
    options.num_io_tiles = "many"
    with pytest.raises(TypeError, match="num_io_tiles"):
        Compiler.compile(DIGITS, None, options)


def test_a_report_shows_in_a_notebook():
    report = poprt.report(DIGITS, batch_size=2, ipu_version="ipu2")
    assert report["fits"] is True
    assert "ipu2" in str(report)
    assert html.unescape(report._repr_html_().split('srcdoc="')[1].split('"')[0]) == report.html


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda: poprt.PassManager, "onnx package"),
        (lambda: poprt.converter.Sharder, "sharding_cuts"),
        (lambda: runtime.HostConcatRunner, "use Runner"),
        (lambda: importlib.import_module("poprt.profile").get_model_flops, "poprt.report"),
        (lambda: poprt.Converter(eightbitsio=True), "uint8"),
        (lambda: poprt.Converter(used_passes=["mine"]), "'mine'"),
        (lambda: poprt.backend.get_session(DIGITS, 1, "onnxruntime"), "InferenceSession"),
    ],
)
def test_what_we_lack_says_what_to_use(use, advice):
    with pytest.raises(poprt.NotSupportedError, match=advice):
        use()


def test_a_runner_refuses_axes_in_another_order():
    runner = runtime.Runner(Compiler.compile(DIGITS, None, CompilerOptions(batch_size=4)))
    runner.execute({"image": IMAGES[:, 0]}, allocate(runner))
    with pytest.raises(poprt.Error, match="'image' has the shape"):
        runner.execute({"image": IMAGES.T}, allocate(runner))
