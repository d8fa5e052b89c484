"""Real input for the tests, and libraries from PyPI that make or read it."""

import functools
import pickle
import subprocess
import sys
import wave
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

SENTENCE = "The train leaves in the morning, unless the weather is bad."
SIGN = ["Platform 9 is closed", "Next train 17:42"]
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@functools.cache
def on(engine: str, function: str, *arguments: str) -> Any:
    """The result of one of the functions below, in a process where `import onnxruntime` gives this engine."""
    done = subprocess.run(
        [sys.executable, __file__, engine, function, *arguments], stdout=subprocess.PIPE, check=True
    )
    return pickle.loads(done.stdout)


def speak() -> tuple[int, Any]:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(hf_hub_download(*VOICE), hf_hub_download(VOICE[0], VOICE[1] + ".json"))
    (chunk,) = voice.synthesize(SENTENCE, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return chunk.sample_rate, chunk.audio_float_array


def write_speech(path: str) -> None:
    """The sentence, with a second of silence on each side."""
    rate, sound = on("sennet", "speak")
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((np.pad(sound, rate) * 32767).astype("<i2").tobytes())


def read_sign() -> list[tuple[str, float]]:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr_onnxruntime import RapidOCR

    image = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(image).text((20, 20), "\n".join(SIGN), "black", ImageFont.load_default(40), spacing=24)
    return [(text, float(score)) for _, text, score in RapidOCR()(np.array(image))[0]]


def find_speech(path: str) -> tuple[list[dict[str, float]], Any]:
    import silero_vad
    import torch

    with wave.open(path) as file:
        sound, step = (
            np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768,
            file.getframerate() / 16000,
        )
    audio = torch.tensor(np.interp(np.arange(0, len(sound), step), np.arange(len(sound)), sound)).float()
    model = silero_vad.load_silero_vad(onnx=True)
    spans = silero_vad.get_speech_timestamps(audio, model, return_seconds=True)
    return spans, model.audio_forward(audio, 16000).numpy()


if __name__ == "__main__":
    if sys.argv[1] == "sennet":
        import sennet.onnxruntime

        sennet.onnxruntime.install()
    result = globals()[sys.argv[2]](*sys.argv[3:])
    assert sys.modules["onnxruntime"].__name__.startswith(sys.argv[1])
    pickle.dump(result, sys.stdout.buffer)
