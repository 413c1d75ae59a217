"""PopRT's compiler."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from poprt import _core
from poprt._core import Executable
from poprt._types import Model, Path, path_or_bytes

__all__ = ["Compiler", "CompilerOptions", "Executable"]


@dataclass(slots=True, kw_only=True)
class CompilerOptions:
    """The fields of the C++ CompilerOptions in snake_case. Its header, compiler_options.hpp, explains each."""

    num_ipus: int = 1
    ipu_version: str = ""
    batches_per_step: int = 1
    partials_type: str = "half"
    available_memory_proportion: float = 0.6
    num_io_tiles: int = 0
    enable_model_fusion: bool = False
    enable_prefetch_datastreams: bool = True
    stream_buffering_depth: int = 1
    enable_pad_conv_channel: bool = False
    serialize_ir: bool = False
    serialized_ir_dest: str = ""
    enable_gather_simplifier: bool = True
    engine_options: dict[str, str] = field(default_factory=dict)
    show_compilation_progress_bar: bool = True
    compilation_progress_logger: Callable[[int, int], None] | None = None
    custom_patterns: list[str] = field(default_factory=list)
    custom_transform_applier_settings: dict[str, list[str]] = field(default_factory=dict)
    opaque_blobs: dict[str, str | bytes] = field(default_factory=dict)
    use_128bit_conv_unit_load: bool = False
    enable_multi_stage_reduce: bool = True
    enable_fast_reduce: bool = False
    enable_outlining: bool = True
    group_host_sync: bool = False
    rearrange_streams_on_host: bool = False
    rearrange_anchors_on_host: bool = True
    outline_threshold: float = 1.0
    enable_non_stable_softmax: bool = False
    enable_pipelining: bool = False
    enable_engine_caching: bool = False
    cache_path: str = ""
    constant_weights: bool = True
    subgraph_copying_strategy: int = 0
    virtual_graph_mode: str = "off"
    virtual_graph_split_ratios: list[float] = field(default_factory=list)
    time_limit_scheduler: float = 1e9
    swap_limit_scheduler: int = 10**9
    transitive_closure_optimization_threshold: int = 100000
    create_host_transferable_tensor_with_offset: bool = False
    enable_efficient_overlap_io_topo_cons: bool = False

    input_shapes: dict[str, list[int]] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)
    batch_size: int = 0
    bound_inputs: dict[str, Any] = field(default_factory=dict)
    precision: str = "fp32"
    fp16_skip_op_types: list[str] = field(default_factory=list)
    fp8_skip_op_names: list[str] = field(default_factory=list)
    calibration_inputs: dict[str, Any] = field(default_factory=dict)
    fp8_input_ranges: dict[str, float] = field(default_factory=dict)
    pack: bool = False
    pack_max_valid_num: int = 0
    pack_mask_input: str = ""
    sharding_cuts: list[tuple[str, int, int]] = field(default_factory=list)
    """Each is a node, its IPU, and its stage or -1."""


class Compiler:
    """`model` is a path, bytes or an onnx.ModelProto. With no `outputs`, they are the graph's own."""

    @staticmethod
    def compile(
        model: Model, outputs: Sequence[str] | None = None, options: CompilerOptions | None = None
    ) -> Executable:
        """Compiles into memory."""
        return _core.compile(path_or_bytes(model), list(outputs or []), options or CompilerOptions())

    @staticmethod
    def compile_and_export(
        model: Model, outputs: Sequence[str] | None, filename: Path, options: CompilerOptions | None = None
    ) -> None:
        """Writes a .popef archive. An existing file is replaced only once the new one is complete."""
        _core.compile_and_export(
            path_or_bytes(model), list(outputs or []), os.fspath(filename), options or CompilerOptions()
        )

    @staticmethod
    def compile_and_get_summary_report(
        model: Model,
        outputs: Sequence[str] | None = None,
        options: CompilerOptions | None = None,
        reset_profile: bool = True,
    ) -> str:
        """The tile memory and simulated cycles, as text. Each call starts with a fresh profile."""
        return _core.report_on_model(path_or_bytes(model), list(outputs or []), options or CompilerOptions())[0]
