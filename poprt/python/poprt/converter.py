"""PopRT's step before compiling."""

import importlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from poprt import _core
from poprt._types import Model, path_or_bytes
from poprt.compiler import CompilerOptions
from poprt.errors import Error, NotSupportedError

__all__ = ["Converter"]

# These tune Graphcore's converter and leave a model's meaning alone, so the compiler may decide for itself.
_TUNING_KEYWORDS = {
    "apply_hcsr",
    "check",
    "convert_version",
    "disable_fast_norm",
    "disable_progress_bar",
    "enable_avoid_overflow_patterns",
    "enable_compress_pattern",
    "enable_erf_gelu",
    "enable_insert_remap",
    "fold_periodic_initializer",
    "fp8_params",
    "infer_shape_ahead",
    "logger",
    "max_tensor_size",
    "merge_if_with_same_cond",
    "merge_matmul",
    "merge_matmul_add",
    "merge_moe",
    "remap_mode",
    "serialize_matmul",
    "serialize_matmul_add",
    "skip_passes",
}
_TUNING_DEFAULTS = {
    "convert_version": 11,
    "fp8_params": "F143,F143,0,0",
    "max_tensor_size": -1,
    "remap_mode": ["after_matmul"],
}
_TUNING_PASSES = {
    "attention_padding",
    "erf_gelu_pattern",
    "fused_attention",
    "gelu_pattern",
    "matmul_rotary_embedding",
    "pre_scale",
    "remove_input_cast",
    "replace_groupnorm_with_fast_norm",
}
_PACKING_PASS = "insert_attention_mask"

_LACKING_KEYWORDS = {
    "batch_axis": "give whole shapes in input_shape",
    "checkpoints": "name the tensors that you want among the outputs of Compiler.compile",
    "eightbitsio": "export the model with a uint8 input",
    "quantize": "quantise with onnxruntime.quantization, whose files run here",
    "remove_outputs": "name the outputs that you want in Compiler.compile",
}


def _names_in(names: str | Sequence[str] | None) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else list(names or [])


def _check_keywords(keywords: dict[str, Any]) -> None:
    for name, value in keywords.items():
        if name not in _TUNING_KEYWORDS and name not in _LACKING_KEYWORDS:
            raise TypeError(f"Converter got an unexpected keyword argument {name!r}")
        if value and name in _LACKING_KEYWORDS:
            raise NotSupportedError(f"{name} is not supported: {_LACKING_KEYWORDS[name]}")
        if value and value != _TUNING_DEFAULTS.get(name):
            warnings.warn(f"{name} has no effect: it tunes Graphcore's converter", stacklevel=3)


def _check_passes(passes: list[str]) -> None:
    for name in passes:
        if name in _TUNING_PASSES:
            warnings.warn(f"pass {name!r} has no effect: the compiler chooses its own fusions", stacklevel=3)
        elif name != _PACKING_PASS:
            raise NotSupportedError(f"pass {name!r} is not supported: edit the model with the onnx package instead")


class Converter:
    """Fixes a model's shapes, and records its precision and packing for the compiler. Its nodes and types stay.

    `pack_args` takes `max_valid_num`, and `segment_max_size` if that is the length of a row. `fp8_input_ranges` is
    ours: see CompilerOptions.
    """

    def __init__(
        self,
        *,
        precision: str = "fp32",
        input_shape: Mapping[str, Sequence[int]] | None = None,
        batch_size: int | None = None,
        used_passes: str | Sequence[str] | None = None,
        fp16_skip_op_types: str | Sequence[str] | None = None,
        fp8_skip_op_names: str | Sequence[str] | None = None,
        fp8_input_ranges: Mapping[str, float] | None = None,
        pack_args: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> None:
        _check_keywords(others)
        _check_passes(_names_in(used_passes))
        shapes = {name: [int(size) for size in shape] for name, shape in (input_shape or {}).items()}
        packing = dict(pack_args or {})
        self._options = CompilerOptions(
            precision=precision,
            input_shapes=shapes,
            batch_size=batch_size or 0,
            fp16_skip_op_types=_names_in(fp16_skip_op_types),
            fp8_skip_op_names=_names_in(fp8_skip_op_names),
            fp8_input_ranges=dict(fp8_input_ranges or {}),
            pack=bool(packing) or _PACKING_PASS in _names_in(used_passes),
            pack_max_valid_num=int(packing.pop("max_valid_num", 0)),
        )
        segment = packing.pop("segment_max_size", None)
        if segment is not None and shapes and not any(shape[1:2] == [int(segment)] for shape in shapes.values()):
            raise NotSupportedError(f"segment_max_size must be the length of a row, not {segment}")
        if packing:
            raise NotSupportedError(f"pack_args {list(packing)} are not supported: the compiler finds what to pack")

    def convert(self, model: Model) -> Any:
        """Returns an onnx.ModelProto. Compiling it, or a file that it is saved to, applies the settings."""
        try:
            onnx = importlib.import_module("onnx")
        except ImportError:
            raise Error("Converter needs the onnx package: pip install onnx") from None
        return onnx.load_model_from_string(_core.convert(path_or_bytes(model), [], self._options))
