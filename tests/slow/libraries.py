"""Each library runs in two processes, which differ only by a call of poprt.replace_onnxruntime(). See libraries.sh."""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download

EXPORTS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "poprt/optimum"
TEXTS = ["A short one.", "The quick brown fox jumps over the lazy dog, and then it runs back into the forest.", "Hello"]


def speech():
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (name, name + ".json")))
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return voice, [chunk.audio_float_array for text in TEXTS for chunk in voice.synthesize(text, without_noise)]


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    folder = snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"])
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384, "onnx/model.onnx")
    model = TextEmbedding(name, specific_model_path=folder)
    return model, [*model.embed(TEXTS), *model.query_embed("a query")]


def rapidocr():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    engine, results = RapidOCR(), []
    for size, lines in [((700, 200), ["Open shapes for everyone", "Invoice 2048: 17.50"]), ((331, 517), ["PopRT"])]:
        image = Image.new("RGB", size, "white")
        ImageDraw.Draw(image).multiline_text(
            (20, 30), "\n".join(lines), "black", ImageFont.load_default(40), spacing=30
        )
        found = engine(np.array(image))
        assert len(found.txts) == len(lines)
        results += [list(found.txts), found.boxes, np.array(found.scores)]
    return engine, results


def silero_vad():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = EXPORTS.parent / "speech.npy"  # Both runs must hear the same.
    if not sound.exists():
        np.save(sound, np.concatenate([np.pad(part, 11025) for part in speech()[1]]))
    samples = np.load(sound)
    audio = torch.from_numpy(
        np.interp(np.arange(0, len(samples), 22050 / 16000), np.arange(len(samples)), samples)
    ).float()
    model = load_silero_vad(onnx=True)
    stamps = get_speech_timestamps(audio, model)
    assert len(stamps) >= len(TEXTS)
    return model, [stamps, model.audio_forward(audio, 16000).numpy(), model.audio_forward(audio[::2], 8000).numpy()]


def magika():
    from magika import Magika

    model = Magika()
    results = [model.identify_path(path) for path in (__file__, sys.executable, Path(__file__).with_suffix(".sh"))]
    return model, [[str(result.output.label) for result in results], np.array([result.score for result in results])]


def generate(kind, name, task):
    import optimum.onnxruntime
    from transformers import AutoTokenizer

    folder = EXPORTS / name
    if not (folder / "config.json").exists():
        subprocess.run([sys.executable, "-m", "optimum.exporters.onnx", "-m", name, "--task", task, folder], check=True)
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left" if "Causal" in kind else "right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    prompts = tokenizer(["translate English to German: " + text for text in TEXTS], padding=True, return_tensors="pt")
    results = []
    for binds in (False, True):
        model = getattr(optimum.onnxruntime, kind).from_pretrained(folder, use_io_binding=binds)
        results += [
            model.generate(**prompts, max_new_tokens=16, do_sample=False, num_beams=beams).tolist() for beams in (1, 2)
        ]
    return model, results


LIBRARIES = {
    "fastembed": fastembed,
    "rapidocr": rapidocr,
    "piper-tts": speech,
    "silero-vad": silero_vad,
    "magika": magika,
    "optimum-gpt2": lambda: generate("ORTModelForCausalLM", "distilbert/distilgpt2", "text-generation-with-past"),
    "optimum-smollm2": lambda: generate(
        "ORTModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"
    ),
    "optimum-t5": lambda: generate("ORTModelForSeq2SeqLM", "google-t5/t5-small", "text2text-generation-with-past"),
}


def run_here(library, engine, file):
    if engine == "poprt":
        import poprt

        poprt.replace_onnxruntime()
    holder, results = LIBRARIES[library]()
    engines = {
        type(each).__module__.split(".")[0] for each in gc.get_objects() if type(each).__name__ == "InferenceSession"
    }
    assert holder and engines == {engine}, engines
    Path(file).write_bytes(pickle.dumps(results))


def results_of(library, engine):
    with tempfile.NamedTemporaryFile() as file:
        run = subprocess.run(
            [sys.executable, __file__, "--child", library, engine, file.name], capture_output=True, text=True
        )
        if run.returncode != 0:
            raise RuntimeError(f"on {engine}:\n{run.stderr[-3000:]}")
        return pickle.load(file)


def compare(library):
    largest = 0.0
    for theirs, ours in zip(results_of(library, "onnxruntime"), results_of(library, "poprt"), strict=True):
        if isinstance(theirs, np.ndarray):
            assert ours.shape == theirs.shape
            largest = max(largest, np.abs(ours - theirs).max() / np.abs(theirs).max())
            assert largest < 2e-3 and not np.isnan(ours).any(), largest
        else:
            assert ours == theirs, (ours, theirs)
    return largest


def main():
    failed = 0
    for library in sys.argv[1:] or LIBRARIES:
        try:
            print(f"{library}: the same results; its arrays differ by at most {compare(library):.1e}", flush=True)
        except (AssertionError, RuntimeError) as error:
            failed += 1
            print(f"{library}: FAILED {error}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(run_here(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main())
