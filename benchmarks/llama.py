"""llama.cpp as a peer: a Llama model's weights at Q4_0, timed in a process of its own."""

import os
import subprocess
from pathlib import Path

import gguf
from transformers import AutoModelForCausalLM

ROOT = Path(__file__).parents[1]

GENERATE = """
import sys, time, llama_cpp as llama
context, steps, threads = map(int, sys.argv[2:])
llama.llama_backend_init()
model = llama.llama_model_load_from_file(sys.argv[1].encode(), llama.llama_model_default_params())
settings = llama.llama_context_default_params()
settings.n_ctx = settings.n_batch = context + steps
settings.n_threads = settings.n_threads_batch = threads
state = llama.llama_init_from_model(model, settings)

def decode(count):
    tokens = (llama.llama_token * count)(*range(100, 100 + count))
    start = time.perf_counter()
    assert llama.llama_decode(state, llama.llama_batch_get_one(tokens, count)) == 0
    llama.llama_synchronize(state)
    return 1000 * (time.perf_counter() - start)

decode(32), decode(1)  # To warm up.
llama.llama_memory_clear(llama.llama_get_memory(state), True)
print(decode(context), sum(decode(1) for _ in range(steps)) / steps)
"""


def convert(repository: str, path: Path) -> None:
    """Every matrix is Q4_0. There is no tokenizer, since only tokens go in."""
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
    only_the_library = {**os.environ, "CMAKE_ARGS": "-DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF"}
    environment = subprocess.check_output(
        [ROOT / "tools/environment", "llama"], text=True, env=only_the_library
    ).strip()

    command = [f"{environment}/bin/python", "-I", "-c", GENERATE, *map(str, [model, context, steps, threads])]
    prompt, token = map(float, subprocess.check_output(command, stderr=subprocess.DEVNULL).split())
    return prompt, token
