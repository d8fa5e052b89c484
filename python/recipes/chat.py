"""chat.py FOLDER: answers each line of its input, by SmolLM2 in int4.

Needs tokenizers 1.0. docs/python.md has the command that exports the folder.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import sennet

MAX_TOKENS = 256


class Chat:
    def __init__(self, folder: Path) -> None:
        self.model = sennet.Runtime().load(folder / "model.onnx")
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        sizes = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
        empty = np.zeros((1, sizes["num_key_value_heads"], 0, sizes["head_size"]), np.float32)
        self.past: dict[str, Any] = {port.name: empty for port in self.model.inputs if "past" in port.name}
        self.present = {name.replace("past_key_values", "present"): name for name in self.past}
        self.seen = 0

    def next_token(self, ids: list[int]) -> int:
        """The caches are kept in the runtime and fed back, so they grow in place."""
        self.seen += len(ids)
        inputs = {"input_ids": [ids], "attention_mask": np.ones((1, self.seen), np.int64), **self.past}
        outputs = self.model.run(inputs, keep=self.present)
        self.past = {name: outputs[present] for present, name in self.present.items()}
        return int(outputs["logits"][0, -1].argmax())

    def answer(self, question: str) -> Iterator[str]:
        before = "" if self.seen else "<|im_start|>system\nYou are a helpful assistant."
        turn = f"{before}<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        ids, stream = self.tokenizer.encode(turn).ids, self.tokenizer.decode_stream(skip_special_tokens=True)
        for _ in range(MAX_TOKENS):
            ids = [self.next_token(ids)]
            if ids[0] == self.tokenizer.token_to_id("<|im_end|>"):
                return
            yield stream.step(ids[0]) or ""


if __name__ == "__main__":
    chat = Chat(Path(sys.argv[1]))
    for line in sys.stdin:
        for piece in chat.answer(line.strip()):
            print(piece, end="", flush=True)
        print()
