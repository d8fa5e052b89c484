"""What a host does in each task, for any engine.

A task warms up on sizes that it does not time. A decoder is fed seeded tokens, and not its own choices, so
that every engine does the same work. Each figure is the mean of its steps, in milliseconds.
"""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from contest import Array, Outcome
from engines import Begin, Load, Session, Step

LOGIT_STRIDE = 61  # only so few logits are kept for the check, or they would show in the peak of memory


def tokens(count: int, low: int = 1000, high: int = 20_000) -> Array:
    return np.random.default_rng(count).integers(low, high, (1, count))


def one_by_one(count: int) -> list[Array]:
    return list(tokens(count).reshape(count, 1, 1))


def timed(step: Callable[[Array], Array], inputs: Sequence[Array], stride: int = 1) -> tuple[float, Array]:
    """A step's mean time, and the results of all the steps."""
    start = time.perf_counter()
    results = [step(values).ravel()[::stride].copy() for values in inputs]
    return (time.perf_counter() - start) * 1e3 / len(inputs), np.concatenate(results)


def embed_sentence(session: Session, ids: Array) -> Array:
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return np.asarray(session.run(["last_hidden_state"], feeds)[0][0, 0])


def embed(load: Load, model: Path) -> Outcome:
    """200 sentences of 4 to 128 tokens, one at a time. Short ones are the commonest."""
    session = load(model)
    for length in 132, 2:
        embed_sentence(session, tokens(length))
    lengths = np.random.default_rng(0).permutation(np.geomspace(4, 128, 200).astype(int))
    ms, vectors = timed(lambda ids: embed_sentence(session, ids), [tokens(length) for length in lengths])
    return Outcome({"a sentence": ms}, [vectors])


class Decoder:
    """One conversation with a model that has Hugging Face's port names. Its caches are fed back."""

    def __init__(self, session: Session, heads: int, head_size: int, context: Mapping[str, Array]) -> None:
        self.session, self.length = session, 0
        empty = np.zeros((1, heads, 0, head_size), np.float32)
        self.caches = [name for name in session.inputs if name.startswith("past_key_values")]
        self.feeds: dict[str, Any] = {**context, **dict.fromkeys(self.caches, empty)}

    def step(self, ids: Array) -> Array:
        self.feeds["input_ids"] = ids
        self.feeds["use_cache_branch"] = np.array([self.length > 0])
        self.length += ids.size
        self.feeds["attention_mask"] = np.ones((1, self.length), np.int64)
        outputs = ["logits", *(name.replace("past_key_values", "present") for name in self.caches)]
        logits, *caches = self.session.run(outputs, {name: self.feeds[name] for name in self.session.inputs})
        self.feeds.update(zip(self.caches, caches, strict=True))
        # Only the first step computes the keys and values of an encoder's states.
        self.caches = [name for name in self.caches if ".encoder." not in name]
        return np.asarray(logits[0, -1])


def transcribe(load: Load, encoder_file: Path, decoder_file: Path) -> Outcome:
    """Whisper tiny: the features of 30 seconds, and then 60 tokens."""
    encoder, decoder = load(encoder_file), load(decoder_file)
    features = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)

    def encode(features: Array) -> Array:
        return np.asarray(encoder.run(["last_hidden_state"], {"input_features": features})[0])

    states = encode(features).copy()
    encoder_ms, _ = timed(encode, [features] * 2, LOGIT_STRIDE)
    step = Decoder(decoder, heads=6, head_size=64, context={"encoder_hidden_states": states}).step
    english_without_timestamps = np.array([[50258, 50259, 50359, 50363]])
    for ids in english_without_timestamps, *one_by_one(2):
        step(ids)
    token_ms, logits = timed(step, one_by_one(60), LOGIT_STRIDE)
    return Outcome({"the encoder": encoder_ms, "a token": token_ms}, [logits])


def converse(begin: Begin) -> Outcome:
    """A prompt of 256 tokens, with the logits of each, and then 128 tokens more."""
    step = begin()
    for length in 260, 1:
        step(tokens(length))
    step = begin()
    prompt_ms, first = timed(step, [tokens(256)], LOGIT_STRIDE)
    token_ms, rest = timed(step, one_by_one(128), LOGIT_STRIDE)
    return Outcome({"the prompt": prompt_ms, "a token": token_ms}, [np.concatenate([first, rest])])


def load_language_model(load: Load, model: Path) -> Begin:
    """For an export of onnxruntime-genai's model builder."""
    session = load(model)
    sizes = json.loads(model.with_name("genai_config.json").read_text())["model"]["decoder"]

    def begin() -> Step:
        return Decoder(session, sizes["num_key_value_heads"], sizes["head_size"], context={}).step

    return begin


def generate(load: Load, model: Path) -> Outcome:
    return converse(load_language_model(load, model))


def speak(load: Load, model: Path) -> Outcome:
    """Piper: six sentences of 24 to 120 phonemes."""
    session = load(model)
    without_noise = np.array([0, 1, 0], np.float32)

    def say(phonemes: Array) -> Array:
        feeds = {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": without_noise}
        return np.asarray(session.run(["output"], feeds)[0])

    warm_up, *sentences = (tokens(length, low=43, high=69) for length in (10, 40, 96, 24, 72, 120, 56))
    say(warm_up)
    ms, sound = timed(say, sentences)
    return Outcome({"a sentence": ms}, [sound])
