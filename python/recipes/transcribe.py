"""transcribe.py SPEECH.wav: prints the English in 16-bit audio, by Whisper, 30 seconds at a time.

Needs huggingface_hub and tokenizers 1.0.
"""

import sys
import wave
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sennet

REPO, RATE, WINDOW, MAX_TOKENS = "Xenova/whisper-tiny", 16000, 30 * 16000, 440
PROMPT = "<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"


def read_wav(path: str) -> Any:
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            sys.exit(f"{path} does not have 16-bit samples")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
        count = len(frames) * RATE // file.getframerate()
    return np.fft.irfft(np.fft.rfft(frames.mean(1) / 32768, norm="forward"), count, norm="forward")


def log_mel(sound: Any) -> Any:
    """Whisper's 80 bands, on Slaney's scale: linear up to 1 kHz, and logarithmic above."""
    padded = np.pad(np.pad(sound, (0, WINDOW - len(sound))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[:WINDOW:160]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    bands = [
        np.interp(np.arange(201) * 40, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0])
        for i in range(80)
    ]
    levels = np.log10(np.maximum(np.array(bands) @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)[None]


def decode(decoder: sennet.Model, states: sennet.Tensor, ids: list[int], end: int) -> list[int]:
    past = {port.name: np.zeros((1, 6, 0, 64), np.float32) for port in decoder.inputs if "past" in port.name}
    text: list[int] = []
    while len(text) < MAX_TOKENS:
        # The first step also makes the caches of the encoder's states, which then stay as they are.
        renewed = {
            name.replace("past_key_values", "present"): name for name in past if not text or "decoder" in name
        }
        inputs = {
            "input_ids": [text[-1:] or ids],
            "encoder_hidden_states": states,
            "use_cache_branch": [bool(text)],
        }
        outputs = decoder.run(inputs | past, ["logits", *renewed], keep=renewed)
        past |= {name: outputs[present] for present, name in renewed.items()}
        if (token := int(outputs["logits"][0, -1, : end + 1].argmax())) == end:
            break
        text.append(token)
    return text


if __name__ == "__main__":
    runtime, sound = sennet.Runtime(), read_wav(sys.argv[1])
    encoder = runtime.load(hf_hub_download(REPO, "onnx/encoder_model.onnx"))
    decoder = runtime.load(hf_hub_download(REPO, "onnx/decoder_model_merged.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json")).compile()
    vocabulary = tokenizer.get_vocab()
    prompt, end = [vocabulary[token] for token in PROMPT], vocabulary["<|endoftext|>"]
    for start in range(0, len(sound), WINDOW):
        states = encoder({"input_features": log_mel(sound[start : start + WINDOW])})["last_hidden_state"]
        print(tokenizer.decode(decode(decoder, states, prompt, end)).strip())
