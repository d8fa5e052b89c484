"""The lists that people read stay in step with the code."""

import os
import re
import subprocess
import unittest

from harness import ROOT


def found(pattern, *globs):
    return {
        word for glob in globs for path in ROOT.glob(glob) for word in re.findall(pattern, path.read_text())
    }


class Listings(unittest.TestCase):
    maxDiff = None

    def test_the_library_exports_the_listed_symbols_and_no_others(self):
        symbols = subprocess.check_output(
            ["nm", "-D", "--defined-only", "-j", os.environ["LIBSENNET"]], text=True
        )
        listed = set((ROOT / "tests/exported_symbols.txt").read_text().split())
        self.assertEqual({name for name in symbols.split() if not name.startswith("_")}, listed)
        self.assertEqual(found(r"SN_API [^;(]*?(sn_\w+)\(", "include/sennet/**/*.h"), listed)

    def test_the_page_of_ops_has_every_function_and_onnx_operator(self):
        rows = [re.split(r"(?<!\\)\|", line) for line in found(r".+", "docs/ops*.md")]
        rows = [row for row in rows if len(row) == 6]
        functions = {name for row in rows for name in re.findall(r"`(sn_\w+)", row[1])}
        operators = {name for row in rows for name in re.findall(r"`([A-Z]\w+)`", row[4])}
        self.assertEqual(functions, found(r"SN_API [^;(]*?(sn_\w+)\(", "include/sennet/ops/*.h"))
        tables = "".join(found(r"(?s)const sn__onnx_op \w+\[\] = (.*?)\n};", "model/onnx/ops/*.c"))
        self.assertEqual(operators, set(re.findall(r'[{(]"([A-Z]\w+)",', tables)))

    def test_the_readme_quotes_an_example_that_is_built(self):
        (quoted,) = re.findall(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
        self.assertIn(quoted, (ROOT / "tools/examples/host_ops.c").read_text())


unittest.main()
