"""sennet.backend under ONNX's own runner. A case that Sennet refuses to load is out of scope, and any other must pass."""

import io
import unittest
import warnings
from typing import Any

import onnx
import onnx.backend.test

import sennet.backend

# Their expected outputs are NumPy's own draws.
UNREPEATABLE = r"test_bernoulli|test_training_dropout(_default)?(_mask)?_cpu"


class InScope(sennet.backend.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> sennet.backend.BackendRep:
        if not cls.is_compatible(model):
            raise unittest.SkipTest("out of scope")
        return super().prepare(model, device, **kwargs)


class Runner(unittest.TestCase):
    def test_onnxs_runner_passes_every_case_in_scope(self) -> None:
        with warnings.catch_warnings(action="ignore"):
            runner = onnx.backend.test.BackendTest(InScope).exclude(UNREPEATABLE)
        # The group of real models would download them.
        groups = [group for name, group in runner.test_cases.items() if "Real" not in name]
        suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, groups))
        result = unittest.TextTestRunner(io.StringIO()).run(suite)
        faults = [f"{case}: {text.splitlines()[-1]}" for case, text in result.failures + result.errors]
        self.assertFalse(faults, "\n".join(faults))
        passed = result.testsRun - len(result.skipped)
        print(f"{passed} cases of ONNX {onnx.__version__} passed")
        self.assertGreater(passed, 1200)
