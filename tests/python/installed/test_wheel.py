"""What the wheel needs from the system, and what only newer packages than Debian's can try."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from PIL import Image
from support import Case, X, serialised

import sennet

PACKAGE = Path(sennet.__file__).parent


class Wheel(Case):
    def test_it_needs_only_libc(self) -> None:
        for binary in [*PACKAGE.glob("*.so"), PACKAGE / "command"]:
            for name, path in re.findall(
                r"(\S+) => (\S+)", subprocess.check_output(["ldd", binary], text=True)
            ):
                if Path(path).parent != PACKAGE:
                    self.assertRegex(name, r"^lib(c|m|dl|pthread|rt)\.so", binary)

    def test_the_command_reads_images(self) -> None:
        model = serialised("g (uint8[1, 3, 4, 4] x) => (uint8[1, 3, 4, 4] y) { y = Identity(x) }")
        (self.folder / "model.onnx").write_bytes(model)
        for name in "grey.png", "grey.jpg":
            Image.new("RGB", (4, 4), (77, 77, 77)).save(self.folder / name)
            command = [Path(sys.executable).with_name("sennet"), "run", "model.onnx", "-i", name]
            self.assertIn("77, 77", subprocess.check_output(command, cwd=self.folder, text=True))

    def test_bfloat16_goes_in_and_out(self) -> None:
        x = X.astype(ml_dtypes.bfloat16)
        self.same((self.runtime.tensor(x) + x).numpy(), x + x)
        self.same(self.runtime.tensor(X).astype("bfloat16").numpy(), x)
        self.same(self.runtime.tensor(x[::-1]).astype(np.float32), X[::-1])
