"""Each recipe, run as a user would run it."""

import http.client
import io
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from samples import SENTENCE, write_speech
from support import ENDLESS, PATIENCE, ROOT, Case

RECIPES = ROOT / "python/recipes"


def recipe(name: str, *arguments: str | Path, typed: str = "") -> str:
    return subprocess.check_output([sys.executable, RECIPES / name, *arguments], input=typed, text=True)


def npz(x0: np.ndarray) -> bytes:
    np.savez(file := io.BytesIO(), x0=x0)
    return file.getvalue()


class Recipes(Case):
    def test_embed(self) -> None:
        printed = recipe(
            "embed.py", "A dog chases a ball.", "The puppy runs after its toy.", "Taxes are due in April."
        )
        itself, alike, unlike = map(float, printed.split()[:3])
        self.assertEqual(itself, 1)
        self.assertGreater(alike, unlike + 0.3)

    def test_transcribe(self) -> None:
        write_speech(str(self.folder / "speech.wav"))
        heard = recipe("transcribe.py", self.folder / "speech.wav")
        self.assertEqual(re.findall(r"\w+", heard.lower()), re.findall(r"\w+", SENTENCE.lower()))

    def test_chat(self) -> None:
        folder = Path(os.environ["SMOLLM"])
        if not (folder / "genai_config.json").exists():
            self.skipTest("exporting the model needs PyTorch: see --with-torch")
        answers = recipe("chat.py", folder, typed="What is the capital of France?\nAnd of Italy?\n")
        self.assertRegex(answers, r"(?s)Paris.*\n.*Rome")


class Server(Case):
    def setUp(self) -> None:
        super().setUp()
        (self.folder / "model.onnx").write_bytes(ENDLESS)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        command = [sys.executable, "-u", RECIPES / "serve.py", self.folder / "model.onnx", str(self.port)]
        server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.addCleanup(server.kill)
        self.assertIn(b"Running", server.stdout.readline())

    def ask(self, path: str, body: bytes | None = None) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request("GET" if body is None else "POST", path, body)
        return connection

    def wait_for_runs(self, count: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while json.load(self.ask("/stats").getresponse())["unfinished_scopes"] != count:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_an_urgent_run_passes_a_long_one_whose_client_then_hangs_up(self) -> None:
        long_run = self.ask("/run?priority=low", npz(np.zeros((4096, 4096), np.float32)))
        self.wait_for_runs(1)
        reply = self.ask("/run?priority=high", npz(-np.eye(2, dtype=np.float32))).getresponse()
        self.same(np.load(io.BytesIO(reply.read()))["x2000"], -np.eye(2, dtype=np.float32))
        self.wait_for_runs(1)
        long_run.close()
        self.wait_for_runs(0)

    def test_bad_requests_get_the_cause(self) -> None:
        for body, cause in (b"", b"zip"), (npz(np.eye(2)), b"should be f32"):
            reply = self.ask("/run", body).getresponse()
            self.assertEqual(reply.status, 400)
            self.assertIn(cause, reply.read())
