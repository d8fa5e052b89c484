"""The manual's examples run, one after another."""

import re

from support import RELU, ROOT, Case


class Manual(Case):
    def test_the_examples_run(self) -> None:
        (self.folder / "net.onnx").write_bytes(RELU)
        examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text())
        printed = self.python(f"import os; os.chdir({str(self.folder)!r})\n" + "".join(examples))
        self.assertEqual(printed.splitlines()[0], "0 [[0.5 0.5]]")
