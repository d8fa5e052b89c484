"""sennet.backend under ONNX's own runner. A case that Sennet refuses to load is out of scope."""

import io
import unittest
import warnings
from typing import Any

import onnx
import onnx.backend.test

import sennet.backend

# docs/python.md counts these.
EXCLUDED = {
    r"bernoulli.*|training_dropout(_default)?(_mask)?": "their expected outputs are NumPy's own draws",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "ONNX's releases disagree",
    r"dft_inverse(_opset19)?": "the true result is 0, and the expected one is the reference's own rounding error",
    r"geglu_float16(_expanded)?": "gelu's error is bounded absolutely, and gelu(-4) is near 0",
    r"logsoftmax_small_log_probability_float(32|64)_.*_expanded(_ver18)?": "the graph itself rounds its sum to 1",
}


class InScope(sennet.backend.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> sennet.backend.BackendRep:
        if not cls.is_compatible(model):
            raise unittest.SkipTest("out of scope")
        return super().prepare(model, device, **kwargs)


class Runner(unittest.TestCase):
    def test_onnxs_runner_passes_every_case_in_scope(self) -> None:
        with warnings.catch_warnings(action="ignore"):
            runner = onnx.backend.test.BackendTest(InScope).exclude(f"^test_({'|'.join(EXCLUDED)})_cpu$")
        # The group of real models would download them.
        groups = [group for name, group in runner.test_cases.items() if "Real" not in name]
        suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, groups))
        result = unittest.TextTestRunner(io.StringIO()).run(suite)
        faults = [f"{case}: {text.splitlines()[-1]}" for case, text in result.failures + result.errors]
        self.assertEqual(len(faults), 0, "\n".join(faults))
        passed = result.testsRun - len(result.skipped)
        print(f"{passed} cases of ONNX {onnx.__version__} passed")
        self.assertGreater(passed, 1800)
