"""Chats with a model that onnxruntime-genai's builder has written. The cache stays in a stream.

pip install . 'tokenizers<1'
python examples/python/chat.py "$(tools/python tools/fetch_models.py smollm2-int4)"
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import poprt

ROOM = 2048  # The tokens of a whole conversation.
TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"  # ChatML, as SmolLM2 and Qwen expect.


class Chat:
    def __init__(self, model: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
        decoder = json.loads(model.with_name("genai_config.json").read_text(encoding="utf-8"))["model"]["decoder"]
        session = poprt.InferenceSession(model)
        pasts = [each.name for each in session.get_inputs() if each.name.startswith("past_key_values")]
        # A cache with room to spare keeps its shape, so new tokens are written into it in place.
        empty = np.zeros((1, decoder["num_key_value_heads"], ROOM, decoder["head_size"]), np.float32)
        ties = {name.replace("past_key_values", "present"): name for name in pasts}
        self.stream = session.open_stream(ties, dict.fromkeys(pasts, empty))
        self.length = 0

    def next_token(self, ids: list[int]) -> int:
        self.length += len(ids)
        feed = {"input_ids": [ids], "attention_mask": np.ones((1, self.length), np.int64)}
        return int(self.stream.run(["logits"], feed)[0][0, -1].argmax())

    def answer(self, question: str) -> Iterator[str]:
        """Yields the text as it grows."""
        ids = self.tokenizer.encode(("<|im_end|>\n" if self.length else "") + TURN.format(question)).ids
        tokens: list[int] = []
        shown = ""
        while self.length + len(ids) <= ROOM:
            ids = [self.next_token(ids)]
            if ids == [self.tokenizer.token_to_id("<|im_end|>")]:
                return
            tokens += ids
            text = self.tokenizer.decode(tokens).rstrip("\ufffd")  # A character may take several tokens.
            yield text[len(shown) :]
            shown = text
        sys.exit(f"\nThe conversation is past its {ROOM} tokens.")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    chat = Chat(Path(sys.argv[1]))
    print("> ", end="", flush=True)
    for line in sys.stdin:
        for piece in chat.answer(line.strip()):
            print(piece, end="", flush=True)
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main()
