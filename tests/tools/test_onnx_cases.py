"""Runs ONNX's test data through `sennet check`. Every case that docs/ops*.md cover must pass, but for these.

The data is Debian's libonnx-testdata, of any version. ONNX_TEST_DATA names another copy, such as the folder
onnx/backend/test/data of a wheel.
"""

import os
import re
import unittest
from pathlib import Path

from harness import ROOT, Case

DATA = Path(os.environ.get("ONNX_TEST_DATA", "/usr/share/libonnx-testdata/data"))

EXCLUDED = {
    r"bernoulli.*|training_dropout(_default)?(_mask)?": "their expected outputs are NumPy's own draws",
    r"cast(like)?_(BFLOAT16_to_FLOAT|FLOAT_to_BFLOAT16).*": "their files store bf16 as u16",
    r"resize_downsample_scales_(linear|cubic)_align_corners": "ONNX has since corrected their outputs",
    r"maxunpool_export_with_output_shape": "ONNX has since corrected its output",
    r"qlinearmatmul_[23]D_int8_.*": "in 1.17 their expected outputs wrap around, and later they saturate",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "ONNX's releases disagree",
}

# What a case may be refused for. An operator must also be one that the docs do not list.
OUTSIDE = (
    r"opset [1-6] \(it has 7 to \d+\)"
    r"|type (string|complex\d+|u?int[24]|float[48]\w+)"
    r"|inputs and outputs that are sequences, maps, optional or sparse"
    r"|operator [\w.]+"
)


def listed_operators() -> set[str]:
    lines = [line for page in ROOT.glob("docs/ops*.md") for line in page.read_text().splitlines()]
    rows = [re.split(r"(?<!\\)\|", line) for line in lines]
    return {name for row in rows if len(row) == 6 for name in re.findall(r"`([A-Z]\w+)`", row[4])}


@unittest.skipUnless(DATA.exists(), "libonnx-testdata is not installed")
class Cases(Case):
    def test_every_case_within_the_listed_operators_passes(self):
        suites = [DATA / name for name in ("node", "simple", "pytorch-converted", "pytorch-operator")]
        *failures, total = self.sennet("check", *suites, status=1, stream="stdout").splitlines()
        listed, unexplained = listed_operators(), []
        for line in failures:
            folder, cause = re.fullmatch(r"FAIL (\S+): (.*)", line).groups()
            if any(re.fullmatch(f"test_({pattern})", Path(folder).name) for pattern in EXCLUDED):
                continue
            lacks = cause.partition("Sennet lacks ")[2]
            if not re.fullmatch(rf"(({OUTSIDE})(, |$))+", lacks) or listed & set(
                re.findall(r"operator ([\w.]+)", lacks)
            ):
                unexplained.append(line)
        self.assertFalse(unexplained, "\n".join(["", *unexplained]))
        cases = sum(len(list(suite.glob("*/model.onnx"))) for suite in suites)
        self.assertEqual(total, f"{cases - len(failures)} passed, {len(failures)} failed")
        self.assertGreater(cases, 3 * len(failures))


unittest.main()
