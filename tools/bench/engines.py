"""Each engine at its best settings, for models whose shapes change. A peer is imported only in its turn."""

import json
import logging
import os
import sys
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from contest import REFERENCE, SENNET, Array

import sennet

# The peers would otherwise report their use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

CONTEXT_TOKENS = 512  # what a language model's own loop makes room for


class Session(NamedTuple):
    """`run` takes the outputs' names and the inputs. It gives caches in whatever form is best fed back."""

    inputs: list[str]
    run: Callable[[list[str], Mapping[str, Any]], list[Any]]


Load = Callable[[Path], Session]
Step = Callable[[Array], Array]  # from a conversation's next tokens to the last one's logits
Begin = Callable[[], Step]  # starts a conversation


def is_cache(output: str) -> bool:
    return output.startswith("present")


def onnxruntime_session(model: Path | bytes, threads: int, rewrites: bool = True) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # an error is raised too
    options.add_session_config_entry("session.set_denormal_as_zero", "1")  # as Sennet does
    if not rewrites:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def openvino_settings(threads: int, streams: int = 1) -> dict[str, str]:
    """Without the hint, it computes in bf16 or f16 where the CPU has them."""
    return {
        "INFERENCE_NUM_THREADS": str(threads),
        "NUM_STREAMS": str(streams),
        "INFERENCE_PRECISION_HINT": "f32",
    }


def start_sennet(threads: int) -> Load:
    runtime = sennet.Runtime(threads=threads)

    def load(path: Path) -> Session:
        model = runtime.load(path)

        def run(outputs: list[str], feeds: Mapping[str, Any]) -> list[Any]:
            caches = [name for name in outputs if is_cache(name)]
            return list(model.run(feeds, outputs, keep=caches).values())

        return Session([port.name for port in model.inputs], run)

    return load


def start_onnxruntime(threads: int) -> Load:
    import onnxruntime  # noqa: F401 (so that the import is not counted as the model's memory)

    def load(path: Path) -> Session:
        session = onnxruntime_session(path, threads)
        return Session([port.name for port in session.get_inputs()], session.run)

    return load


def start_openvino(threads: int) -> Load:
    import openvino

    core = openvino.Core()

    def load(path: Path) -> Session:
        model = core.compile_model(path, "CPU", openvino_settings(threads))
        request = model.create_infer_request()

        def run(outputs: list[str], feeds: Mapping[str, Any]) -> list[Any]:
            request.infer(feeds, share_inputs=True, share_outputs=True)
            views = {name: request.get_tensor(name).data for name in outputs}
            # The next run writes over these, while it reads the caches.
            return [view.copy() if is_cache(name) else view for name, view in views.items()]

        return Session([port.any_name for port in model.inputs], run)

    return load


def start_genai(threads: int) -> Callable[[Path], Begin]:
    import onnxruntime_genai as genai

    def load(path: Path) -> Begin:
        config = genai.Config(str(path.parent))
        settings = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": settings}}))
        model = genai.Model(config)

        def begin() -> Step:
            search = genai.GeneratorParams(model)
            search.set_search_options(max_length=CONTEXT_TOKENS)
            generator = genai.Generator(model, search)

            def step(tokens: Array) -> Array:
                generator.append_tokens(tokens.ravel().astype(np.int32))
                return np.ravel(generator.get_logits())

            return step

        return begin

    return load


def start_llama_cpp(threads: int) -> Callable[[Path], Begin]:
    """It reads the .gguf file beside the ONNX one, and as that does, it gives every token's logits."""
    import llama_cpp as llama

    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)

    def load(path: Path) -> Begin:
        file = path.with_suffix(".gguf")
        model = llama.llama_model_load_from_file(bytes(file), llama.llama_model_default_params())
        if not model:
            raise RuntimeError(f"{file} cannot be loaded")
        settings = llama.llama_context_default_params()
        settings.n_ctx = CONTEXT_TOKENS
        settings.n_threads = settings.n_threads_batch = threads
        context = llama.llama_init_from_model(model, settings)
        batch = llama.llama_batch_init(CONTEXT_TOKENS, 0, 1)
        words = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

        def begin() -> Step:
            llama.llama_memory_clear(llama.llama_get_memory(context), True)
            positions = count()

            def step(tokens: Array) -> Array:
                batch.n_tokens = tokens.size
                for i, token in enumerate(tokens.flat):
                    batch.token[i], batch.pos[i] = token, next(positions)
                    batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
                    batch.logits[i] = True
                if status := llama.llama_decode(context, batch):
                    raise RuntimeError(f"llama_decode returns {status}")
                return np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), [words])

            return step

        return begin

    return load


# Each takes a count of threads, and returns what loads a model.
ONNX_ENGINES = {REFERENCE: start_onnxruntime, "OpenVINO": start_openvino, SENNET: start_sennet}
LANGUAGE_ENGINES = {"genai": start_genai, "llama.cpp": start_llama_cpp}
