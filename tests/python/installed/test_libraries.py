"""Libraries that were written for ONNX Runtime give the same results on Sennet, unchanged."""

import importlib.util
import unittest

import numpy as np
from samples import SIGN, on, write_speech
from support import Case

ENGINES = "sennet", "onnxruntime"


class Libraries(Case):
    def test_piper_speaks(self) -> None:
        (_, ours), (_, theirs) = (on(engine, "speak") for engine in ENGINES)
        self.assertEqual(ours.shape, theirs.shape)
        self.assertLess(np.linalg.norm(ours - theirs), 0.01 * np.linalg.norm(theirs))

    def test_rapidocr_reads(self) -> None:
        ours, theirs = (dict(on(engine, "read_sign")) for engine in ENGINES)
        self.assertEqual(list(ours), list(theirs))
        self.assertEqual("".join(ours).replace(" ", ""), "".join(SIGN).replace(" ", ""))
        np.testing.assert_allclose(list(ours.values()), list(theirs.values()), atol=1e-3)

    @unittest.skipUnless(importlib.util.find_spec("silero_vad"), "it needs PyTorch: see --with-torch")
    def test_silero_vad_finds_the_speech(self) -> None:
        write_speech(path := str(self.folder / "speech.wav"))
        (spans, ours), (their_spans, theirs) = (on(engine, "find_speech", path) for engine in ENGINES)
        self.assertEqual(spans, their_spans)
        self.assertAlmostEqual(spans[0]["start"], 1, delta=0.3)
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
