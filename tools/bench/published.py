"""The published models' files, in a folder that has each under its repository's name.

What the folder lacks is downloaded, which needs `pip install huggingface_hub`. SmolLM2 is exported into
smollm-fp32 and smollm-int4, which needs `pip install torch transformers onnx onnx_ir onnxruntime-genai`.
"""

import subprocess
import sys
from pathlib import Path

MINILM = "Xenova/all-MiniLM-L6-v2"
WHISPER = "Xenova/whisper-tiny"
PIPER = "rhasspy/piper-voices"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(folder: Path, repository: str, file: str) -> Path:
    path = folder / repository / file
    if not path.exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download(repository, file, local_dir=folder / repository)
    return path


def minilm(folder: Path, suffix: str = "") -> list[Path]:
    return [download(folder, MINILM, f"onnx/model{suffix}.onnx")]


def whisper(folder: Path, suffix: str = "") -> list[Path]:
    parts = "encoder_model", "decoder_model_merged"
    return [download(folder, WHISPER, f"onnx/{part}{suffix}.onnx") for part in parts]


def piper(folder: Path) -> list[Path]:
    return [download(folder, PIPER, "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")]


def smollm(folder: Path, precision: str = "fp32") -> list[Path]:
    export = folder / f"smollm-{precision}"
    if not (export / "genai_config.json").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM, "-e", "cpu"]
        options = ["-p", precision, "-o", str(export), "-c", str(folder / "builder")]
        anonymous = ["--extra_options", "hf_token=false"]  # or it asks for a login, even to a public model
        subprocess.run([*builder, *options, *anonymous], stdout=sys.stderr, check=True)
    return [export / "model.onnx"]
