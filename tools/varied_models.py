"""Models of many architectures, each exported with fixed shapes and with open axes, and saved with a request."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

TOKENS = 128


@dataclass
class Sample:
    module: Any
    inputs: dict[str, Any]
    call: Callable[..., Any]  # From the module and the inputs, in order, to the outputs.


def photographs(size: int = 224) -> Any:
    """[N, 3, size, size], normalised as for ImageNet."""
    from skimage import data, transform
    from sklearn.datasets import load_sample_images

    images = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), *load_sample_images().images]
    pixels = np.stack([transform.resize(image, (size, size)) for image in images])
    return ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2).astype(np.float32)


def image(size: int = 224) -> Any:
    import torch

    return torch.from_numpy(photographs(size)[:1].copy())


def tokens() -> dict[str, Any]:
    """The last few are padding."""
    import torch

    mask = (torch.arange(TOKENS) < TOKENS - 8).long()[None]
    return {"input_ids": torch.randint(1000, 30000, mask.shape), "attention_mask": mask}


def pretrained(head: str, repository: str, inputs: Callable[[], dict[str, Any]], *outputs: str) -> Callable[[], Sample]:
    """`head` names a class of transformers."""

    def make() -> Sample:
        import transformers

        given = inputs()

        def call(module: Any, *values: Any) -> Any:
            result = module(**dict(zip(given, values, strict=True)))
            return tuple(result[name] for name in outputs)

        module = getattr(transformers, head).from_pretrained(repository)
        module.config.use_cache = False
        return Sample(module, given, call)

    return make


def noise(*shape: int) -> Any:
    import torch

    return torch.randn(shape)


def whisper_encoder() -> Sample:
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return Sample(encoder, {"features": noise(1, 80, 3000)}, lambda module, x: module(x).last_hidden_state)


def gpt2_step() -> Sample:
    """One token, whose keys and values are written into a cache of fixed size at a position that is an input."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")

    def call(module: Any, ids: Any, position: Any, keys: Any, values: Any) -> Any:
        written = []

        class FixedCache(DynamicCache):  # type: ignore[misc]
            def update(self, key: Any, value: Any, layer: int, *_: Any, **__: Any) -> Any:
                written.append((keys[layer].index_copy(2, position, key), values[layer].index_copy(2, position, value)))
                return written[-1]

        mask = torch.where(torch.arange(keys.shape[3]) <= position, 0.0, -1e9).reshape(1, 1, 1, -1)
        result = module(ids, past_key_values=FixedCache(), attention_mask=mask, position_ids=position[None])
        return result.logits, *(torch.stack(tensors) for tensors in zip(*written, strict=True))

    cache = (model.config.n_layer, 1, model.config.n_head, TOKENS, model.config.n_embd // model.config.n_head)
    inputs = {"input_ids": torch.tensor([[464]]), "position": torch.tensor([100])}
    return Sample(model, inputs | {"keys": noise(*cache), "values": noise(*cache)}, call)


def with_statistics(module: Any, batch: Any) -> Any:
    """Untrained batch-norm statistics shrink the outputs to 1e-9, where any comparison passes."""
    import torch

    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(batch)
    return module


def efficientnet() -> Sample:
    import torchvision

    module = with_statistics(torchvision.models.efficientnet_b0(stochastic_depth_prob=0), noise(8, 3, 224, 224))
    return Sample(module, {"image": noise(1, 3, 224, 224)}, lambda module, x: module(x))


def lstm_tagger() -> Sample:
    from torch import nn

    lstm = nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
    layers = nn.ModuleList([nn.Embedding(30000, 128), lstm, nn.Linear(512, 17)])
    return Sample(layers, {"input_ids": tokens()["input_ids"]}, lambda m, x: m[2](m[1](m[0](x))[0]).log_softmax(-1))


def unet() -> Sample:
    """Its levels go up by transposed convolution and by bilinear resizing in turn."""
    import torch
    from torch import nn

    def block(before: int, after: int) -> Any:
        layers = [(nn.Conv2d(each, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU()) for each in (before, after)]
        return nn.Sequential(*layers[0], *layers[1])

    class Level(nn.Module):  # type: ignore[misc]
        def __init__(self, before: int, width: int, below: int) -> None:
            super().__init__()
            self.down = block(before, width)
            inner = Level(width, 2 * width, below - 1) if below > 1 else block(width, 2 * width)
            resizing = nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(2 * width, width, 1))
            growing = resizing if below % 2 else nn.ConvTranspose2d(2 * width, width, 2, stride=2)
            self.inner = nn.Sequential(nn.MaxPool2d(2), inner, growing)
            self.up = block(2 * width, width)

        def forward(self, x: Any) -> Any:
            x = self.down(x)
            return self.up(torch.cat([x, self.inner(x)], 1))

    module = with_statistics(nn.Sequential(Level(3, 32, 4), nn.Conv2d(32, 2, 1)), noise(2, 3, 128, 128))
    return Sample(module, {"image": image(256)}, lambda module, x: module(x))


SAMPLES: dict[str, Callable[[], Sample]] = {
    "vit": pretrained(
        "AutoModelForImageClassification", "google/vit-base-patch16-224", lambda: {"pixel_values": image()}, "logits"
    ),
    "dinov2": pretrained("AutoModel", "facebook/dinov2-small", lambda: {"pixel_values": image()}, "last_hidden_state"),
    "detr": pretrained(
        "DetrForObjectDetection",
        "facebook/detr-resnet-50",
        lambda: {"pixel_values": image(480)},
        "logits",
        "pred_boxes",
    ),
    "roberta-fixed": pretrained("AutoModel", "FacebookAI/roberta-base", tokens, "last_hidden_state"),
    "gpt2-step": gpt2_step,
    "t5-encoder": pretrained("T5EncoderModel", "google-t5/t5-small", tokens, "last_hidden_state"),
    "whisper-encoder": whisper_encoder,
    "wav2vec2": pretrained(
        "AutoModelForCTC", "facebook/wav2vec2-base-960h", lambda: {"input_values": noise(1, 32000)}, "logits"
    ),
    "efficientnet": efficientnet,
    "lstm-tagger": lstm_tagger,
    "unet": unet,
}


@dataclass(frozen=True)
class OpenAxis:
    name: str
    sizes: range  # That a benchmark tries.


Axes = dict[str, dict[int, OpenAxis]]  # For each input.

BATCH = OpenAxis("batch", range(1, 5))
MANY = OpenAxis("batch", range(1, 21))
LENGTH = OpenAxis("tokens", range(1, 160))
CONTEXT = OpenAxis("context", range(101, 200))
TEXT: Axes = {name: {0: BATCH, 1: LENGTH} for name in ("input_ids", "attention_mask")}
ONLY_BATCH: Axes = {"input_ids": {0: MANY}}


def pictures(name: str, step: int = 1) -> Axes:
    sides = range(64, 257, step)
    return {name: {0: BATCH, 2: OpenAxis("height", sides), 3: OpenAxis("width", sides)}}


OPEN_AXES: dict[str, Axes] = {
    "vit": {"pixel_values": {0: MANY}},
    "dinov2": pictures("pixel_values", 14),
    "detr": pictures("pixel_values"),
    "roberta": TEXT,
    "gpt2-step": {"input_ids": {0: BATCH}, "keys": {1: BATCH, 3: CONTEXT}, "values": {1: BATCH, 3: CONTEXT}},
    "t5-encoder": TEXT,
    "whisper-encoder": {"features": {0: MANY}},
    "wav2vec2": {"input_values": {0: BATCH, 1: OpenAxis("samples", range(1000, 20000))}},
    "efficientnet": pictures("image"),
    "lstm-tagger": {"input_ids": {0: BATCH, 1: LENGTH}},
    "unet": pictures("image", 16),
    "resnet18-qdq": pictures("image"),
}


def with_sizes(inputs: dict[str, Any], axes: Axes, sizes: dict[OpenAxis, int]) -> dict[str, Any]:
    """Cuts each input short, or repeats it."""
    resized = {}
    for name, array in inputs.items():
        resized[name] = np.asarray(array)
        for position, axis in axes.get(name, {}).items():
            if axis in sizes:
                resized[name] = resized[name].take(np.arange(sizes[axis]), position, mode="wrap")
    return resized


def with_random_sizes(model: str, inputs: dict[str, Any], random: np.random.Generator) -> dict[str, Any]:
    """For one of OPEN_MODELS. The items of a batch differ, so that mixing them up shows."""
    axes = ONLY_BATCH if model == "lstm-tagger-open" else OPEN_AXES[model.split("-open")[0]]
    sizes = {axis: int(random.choice(axis.sizes)) for each in axes.values() for axis in each.values()}
    resized = with_sizes(inputs, axes, sizes)
    for name, array in resized.items():
        if array.dtype == np.float32:
            array += 0.1 * random.standard_normal(array.shape, np.float32)
        elif name == "input_ids":
            array[...] = random.integers(1000, 30000, array.shape)
    return resized


def save_request(inputs: dict[str, Any], path: Path) -> None:
    np.savez(path.with_name("inputs.npz"), **inputs)


def export_sample(make: Callable[[], Sample], dynamo: bool, path: Path, axes: Axes | None = None) -> None:
    import torch

    torch.manual_seed(0)
    sample = make()

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.module = sample.module

        def forward(self, *values: Any) -> Any:
            return sample.call(self.module, *values)

    inputs = sample.inputs
    options: dict[str, Any] = {} if dynamo else {"opset_version": 17}
    if axes:
        # An exporter takes a size of 1 for a constant.
        inputs = {name: torch.from_numpy(x) for name, x in with_sizes(inputs, axes, {BATCH: 2, MANY: 2}).items()}
        names = {name: {position: axis.name for position, axis in axes.get(name, {}).items()} for name in inputs}
        options |= {"dynamic_shapes": (tuple(names.values()),)} if dynamo else {"dynamic_axes": names}
    torch.onnx.export(
        Wrapper().eval(), tuple(inputs.values()), path, input_names=list(inputs), dynamo=dynamo, **options
    )
    save_request(sample.inputs, path)


def download_int8_minilm(path: Path) -> None:
    """Its weights are int8, and it quantises its activations as it runs."""
    import torch
    from huggingface_hub import hf_hub_download

    path.write_bytes(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")).read_bytes())
    torch.manual_seed(0)
    inputs = tokens()
    save_request(inputs | {"token_type_ids": torch.zeros_like(inputs["input_ids"])}, path)


def quantize_resnet(path: Path, axes: Axes | None = None) -> None:
    """ResNet-18 in the QDQ form, as ONNX Runtime's quantiser writes it."""
    import timm
    from onnxruntime import quantization

    plain = path.with_name("plain.onnx")
    module = timm.create_model("resnet18.a1_in1k", pretrained=True)
    export_sample(lambda: Sample(module, {"image": image()}, lambda module, x: module(x)), False, plain, axes)
    requests = ({"image": photograph[None]} for photograph in photographs())

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Any:
            return next(requests, None)

    quantization.quantize_static(plain, path, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8)
    plain.unlink()


QUANTIZED = {"minilm-int8": download_int8_minilm, "resnet18-qdq": quantize_resnet}

MODELS: dict[str, Callable[[Path], None]] = {
    **{
        name + ("" if dynamo else "-torchscript"): functools.partial(export_sample, make, dynamo)
        for name, make in SAMPLES.items()
        for dynamo in (True, False)
    },
    **QUANTIZED,
}

OPEN_MODELS: dict[str, Callable[[Path], None]] = {
    **{
        name + ("-open" if dynamo else "-open-torchscript"): functools.partial(
            export_sample, SAMPLES.get(name) or SAMPLES[f"{name}-fixed"], dynamo, axes=axes
        )
        for name, axes in OPEN_AXES.items()
        if name not in QUANTIZED
        for dynamo in (True, False)
    },
    # The newer exporter cannot leave the steps of an LSTM open.
    "lstm-tagger-open": functools.partial(export_sample, lstm_tagger, True, axes=ONLY_BATCH),
    "resnet18-qdq-open": functools.partial(quantize_resnet, axes=OPEN_AXES["resnet18-qdq"]),
}
