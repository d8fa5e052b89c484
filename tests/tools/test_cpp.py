"""The documented C++ spelling compiles without a warning, and works."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from harness import ROOT, Case

APP = ROOT / "tests/install/app.cpp"


class Cpp(Case):
    def test_the_page_quotes_the_program(self):
        (quoted,) = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/installing.md").read_text(), re.DOTALL)
        self.assertIn(quoted, APP.read_text())

    @unittest.skipUnless(shutil.which("c++"), "there is no C++ compiler")
    def test_the_program_compiles_strictly_and_runs(self):
        library = Path(os.environ["LIBSENNET"])
        flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", ROOT / "include", APP, library]
        for compiler in filter(shutil.which, ("c++", "clang++")):
            for standard in ("-std=c++11", "-std=c++20"):
                subprocess.run([compiler, standard, *flags], cwd=self.folder, check=True)
                subprocess.run(self.folder / "a.out", env={"LD_LIBRARY_PATH": library.parent}, check=True)


unittest.main()
