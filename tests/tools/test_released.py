"""Programs from the last release keep working: its examples, and the code in its manual.

They come from the repository's history. Each is built with today's headers, as after an upgrade, and with the
release's own, as a binary that only gets the new library.
"""

import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from harness import ROOT, Case

RELEASE = "037df0715720109a0cbfd4aa7b560874e2c0a9c3"
LIBRARY = Path(os.environ["LIBSENNET"])
EXAMPLES = {
    "audio": ["tools/examples/smoother.onnx"],
    "digits": ["tools/digits"],
    "frame_loop": ["tools/digits"],
    "host_ops": [],
    "train_digits": ["tools/digits"],
}


def has_release() -> bool:
    command = ["git", "-C", ROOT, "cat-file", "-e", RELEASE]
    return bool(shutil.which("git")) and subprocess.call(command, stderr=subprocess.DEVNULL) == 0


@unittest.skipUnless(has_release(), "this copy has no history")
class Released(Case):
    def setUp(self) -> None:
        super().setUp()
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
        subprocess.run(["tar", "-x"], input=archive, cwd=self.folder, check=True)
        self.headers = {"today's": ROOT / "include", "the release's": self.folder / "include"}

    def succeed(self, *command: str | Path) -> None:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | {"LD_LIBRARY_PATH": str(LIBRARY.parent)},
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def build(self, source: str | Path, headers: Path) -> str:
        flags = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-I", headers, "-I", self.folder]
        self.succeed("cc", *flags, source, LIBRARY, "-luv", "-lm", "-pthread", "-o", "program")
        return "./program"

    def test_the_examples_pass(self) -> None:
        for which, headers in self.headers.items():
            for name, arguments in EXAMPLES.items():
                with self.subTest(name, headers=which):
                    self.succeed(self.build(f"tools/examples/{name}.c", headers), *arguments)
            with self.subTest("server", headers=which):
                server = self.build("tools/examples/server.c", headers)
                self.succeed(sys.executable, "tests/examples/test_server.py", server, "tools/digits")

    def test_the_manuals_code_does_what_it_says(self) -> None:
        program = ROOT / "tests/tools/released_manual.c.in"
        for page in "README.md", "docs/guide.md", "docs/pipelining.md":
            blocks = re.findall(r"(?s)```c\n(.*?)```", (self.folder / page).read_text())
            for number, block in enumerate(blocks, 1):
                name = f"{Path(page).stem.lower()}_{number}.h"
                self.assertIn(f'#include "{name}"', program.read_text())
                self.write(name, block.encode())
        shutil.copy(program, self.folder / "manual.c")
        shutil.copy(self.folder / "tools/digits/digits.onnx", self.folder / "net.onnx")
        for which, headers in self.headers.items():
            with self.subTest(headers=which):
                self.succeed(self.build("manual.c", headers))


unittest.main()
