"""Exports a PyTorch model to ONNX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

SEED = 0
Exporter = Callable[[Path], None]


def export(model: Any, inputs: dict[str, Any], outputs: list[str], path: Path, dynamo: bool) -> None:
    """Exports with a symbolic batch axis and, for token inputs, a symbolic sequence axis."""
    import torch

    axes = {
        name: {0: "batch_size"} if value.dim() == 4 else {0: "batch_size", 1: "sequence_length"}
        for name, value in inputs.items()
    }
    torch.onnx.export(
        model.eval(),
        (),
        path,
        kwargs=inputs,
        input_names=list(inputs),
        output_names=outputs,
        dynamo=dynamo,
        **({"dynamic_shapes": axes} if dynamo else {"dynamic_axes": axes, "opset_version": 17}),
    )


def token_inputs(dtype: Any) -> dict[str, Any]:
    import torch

    # Without padding in the example, tracing would drop the mask from the graph.
    mask = torch.ones(2, 128, dtype=dtype)
    mask[1, 64:] = 0
    return {"input_ids": torch.ones_like(mask), "attention_mask": mask, "token_type_ids": torch.zeros_like(mask)}
