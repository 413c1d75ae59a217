"""The architectures that have been timed on real IPUs. Only their shapes matter, so their weights are seeded."""

import functools
from pathlib import Path
from typing import Any

from exporting import SEED, Exporter, export, token_inputs


def export_resnet_for_bytes(path: Path) -> None:
    """ResNet-50 as Graphcore timed it, which takes bytes and normalises them."""
    import torch
    import torchvision

    class Normalising(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.resnet = torchvision.models.resnet50()

        def forward(self, image: Any) -> Any:
            scale, shift = torch.tensor([[0.0171, 0.0175, 0.0174], [2.12, 2.04, 1.80]]).reshape(2, 3, 1, 1)
            return self.resnet(image.float() * scale - shift)

    torch.manual_seed(SEED)
    export(Normalising(), {"image": torch.zeros(2, 3, 224, 224, dtype=torch.uint8)}, ["logits"], path, dynamo=True)


def export_question_answering(path: Path, layers: int, heads: int, activation: str = "gelu") -> None:
    """BERT as Graphcore timed it, with int32 inputs and two scores for each token."""
    import torch
    from transformers import BertConfig, BertForQuestionAnswering

    torch.manual_seed(SEED)
    sizes = {"hidden_size": 64 * heads, "intermediate_size": 256 * heads, "hidden_act": activation}
    config = BertConfig(num_hidden_layers=layers, num_attention_heads=heads, attn_implementation="eager", **sizes)
    export(BertForQuestionAnswering(config), token_inputs(torch.int32), ["start_logits", "end_logits"], path, True)


def export_roformer(path: Path) -> None:
    """RoFormerV2-small is RoFormer without biases, and with a normalisation that only divides."""
    import torch
    from transformers import RoFormerConfig, RoFormerForSequenceClassification

    class RootMeanSquare(torch.nn.Module):  # type: ignore[misc]
        def forward(self, x: Any) -> Any:
            return x / torch.sqrt((x * x).mean(-1, keepdim=True) + 1e-12)

    torch.manual_seed(SEED)
    sizes = {"vocab_size": 12000, "hidden_size": 384, "intermediate_size": 1536, "max_position_embeddings": 512}
    model = RoFormerForSequenceClassification(
        RoFormerConfig(num_hidden_layers=6, num_attention_heads=6, hidden_act="relu", **sizes)
    )
    for module in list(model.roformer.modules()):
        if isinstance(module, torch.nn.Linear):
            module.bias = None
        if hasattr(module, "LayerNorm"):
            module.LayerNorm = RootMeanSquare()
    export(model, token_inputs(torch.int32), ["logits"], path, dynamo=True)


def export_clip_text(path: Path) -> None:
    """The text tower of CLIP ViT-L/14, which Stable Diffusion uses."""
    import torch
    from transformers import CLIPTextConfig, CLIPTextModel

    torch.manual_seed(SEED)
    model = CLIPTextModel(
        CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12, attn_implementation="eager")
    )
    inputs = {"input_ids": torch.ones(2, 76, dtype=torch.int32)}
    export(model, inputs, ["last_hidden_state", "pooler_output"], path, dynamo=True)


def export_siglip(path: Path) -> None:
    """The vision tower of SigLIP SO400M/14, for 384 by 384 pixels."""
    import torch
    from transformers import SiglipVisionConfig, SiglipVisionModel

    class Pooled(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            sizes = {"hidden_size": 1152, "intermediate_size": 4304, "image_size": 384, "patch_size": 14}
            layers = {"num_hidden_layers": 27, "num_attention_heads": 16, "hidden_act": "gelu"}
            self.tower = SiglipVisionModel(SiglipVisionConfig(attn_implementation="eager", **sizes, **layers))

        def forward(self, image: Any) -> Any:
            return self.tower(image).pooler_output

    torch.manual_seed(SEED)
    export(Pooled(), {"image": torch.zeros(2, 3, 384, 384)}, ["embedding"], path, dynamo=True)


MODELS: dict[str, Exporter] = {
    "resnet50-uint8": export_resnet_for_bytes,
    "bert-base-qa": functools.partial(export_question_answering, layers=12, heads=12),
    # As the ONNX model zoo's bertsquad-12, it spells out the tanh form of GELU.
    "bert-base-qa-tanh": functools.partial(export_question_answering, layers=12, heads=12, activation="gelu_new"),
    "bert-large-qa": functools.partial(export_question_answering, layers=24, heads=16),
    "roformerv2-small": export_roformer,
    "clip-text": export_clip_text,
    "siglip-so400m": export_siglip,
}
