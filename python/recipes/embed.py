"""embed.py SENTENCE...: prints how alike each two sentences are, by all-MiniLM-L6-v2.

Needs huggingface_hub and tokenizers 1.0.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import sennet
from sennet import ops

REPO = "Xenova/all-MiniLM-L6-v2"


def embed(sentences: list[str]) -> NDArray[np.float32]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json")).compile()
    model = sennet.Runtime().load(hf_hub_download(REPO, "onnx/model.onnx"))
    vectors = []
    # Nothing here waits, so the sentences run side by side, each at its own length.
    for tokens in tokenizer.encode_batch(sentences, padding=None):
        ids = np.array([tokens.ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(ops.reduce_mean(model(inputs)["last_hidden_state"], 1))
    return ops.lp_normalize(ops.concat(vectors, 0), 2).numpy()


if __name__ == "__main__":
    embeddings = embed(sys.argv[1:])
    for sentence, likeness in zip(sys.argv[1:], embeddings @ embeddings.T, strict=True):
        print(*(f"{value:5.2f}" for value in likeness), sentence)
