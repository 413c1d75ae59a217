"""llama.cpp as a peer: a Llama model's weights at Q4_0, timed by its own llama-bench."""

import json
import subprocess
from pathlib import Path

import gguf
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).parents[1]


def convert(repository: str, path: Path) -> None:
    """Every matrix is Q4_0. There is no tokenizer, since llama-bench needs none."""
    model = AutoModelForCausalLM.from_pretrained(repository).float()
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    half_head = config.hidden_size // config.num_attention_heads // 2
    for name, parameter in model.named_parameters():
        weights = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbouring elements.
            weights = weights.reshape(-1, 2, half_head, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType["Q4_0" if weights.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def timings(model: Path, context: int, steps: int, threads: int) -> tuple[float, float]:
    """The milliseconds of a prompt, and the mean of those of the tokens after it."""
    environment = subprocess.check_output([ROOT / "tools/environment", "llama"], text=True).strip()

    def run(*flags: object) -> float:
        command = [f"{environment}/bin/llama-bench", "-m", model, "-t", threads, "-r", 1, "-o", "json", *flags]
        [result] = json.loads(subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL))
        return float(result["avg_ns"]) / 1e6

    return run("-p", context, "-n", 0), run("-p", 0, "-n", steps, "-d", context) / steps
