"""The headers keep the enum values and struct layouts that compiled programs have built in."""

import re
import subprocess
import unittest

from harness import ROOT, Case

HEADERS = re.sub(
    r"(?s)/\*.*?\*/", "", "".join(path.read_text() for path in sorted(ROOT.glob("include/sennet/**/*.h")))
)


def declared():
    """Yields each name, with C expressions for its value, or for its offset and size."""
    for body in re.findall(r"typedef enum \w+ {([^}]*)}", HEADERS):
        for name in re.findall(r"(SN_\w+) =", body):
            yield name, [name]
    for name, body in re.findall(r"typedef struct (\w+) {([^}]*)}", HEADERS):
        yield name, ["0", f"sizeof({name})"]
        fields = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"\1", body)
        for field in re.findall(r"(\w+)(?:\[[^]]*\])?[,;]", fields):
            yield f"{name}.{field}", [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]


def parse(text):
    rows = [line.split() for line in text.splitlines() if not line.startswith("#")]
    return {name: tuple(map(int, numbers)) for name, *numbers in rows}


def breaks(released, now):
    """What a program that was compiled against `released` would get wrong."""
    found = []
    for name, numbers in released.items():
        may_grow = f"{name}.size" in released or name in ("sn_port", "sn_model_info", "sn_trace_slice")
        if name not in now or (now[name] < numbers if may_grow else now[name] != numbers):
            found.append(f"{name} has changed")
    for struct in released.keys() & now.keys():
        added = [now[name] for name in now.keys() - released.keys() if name.startswith(struct + ".")]
        end = released[struct][-1]
        if added and (min(added)[0] < end or sum(size for _, size in added) != now[struct][1] - end):
            found.append(f"the new fields of {struct} must start at {end}, and leave no padding")
    return found


class Layouts(Case):
    maxDiff = None

    def measure(self):
        calls = [
            f'printf("{name}{" %ld" * len(values)}\\n", {", ".join("(long)" + value for value in values)});'
            for name, values in declared()
        ]
        includes = "".join(f"#include <{name}.h>\n" for name in ("sennet/sennet", "sennet/uv", "stdio"))
        self.write("layouts.c", f"{includes}int main(void) {{ {' '.join(calls)} }}".encode())
        subprocess.run(["cc", "-I", ROOT / "include", "layouts.c"], cwd=self.folder, check=True)
        return parse(subprocess.check_output(self.folder / "a.out", text=True))

    def test_the_headers_keep_the_listed_layouts(self):
        listed, now = parse((ROOT / "tests/layouts.txt").read_text()), self.measure()
        self.assertEqual(breaks(listed, now), [])
        self.assertEqual(now, listed, "this change is safe: add it to tests/layouts.txt")

    def test_only_growth_past_the_padding_is_safe(self):
        old = {"SN_A": (1,), "o": (0, 16), "o.size": (0, 8), "o.flag": (8, 1), "f": (0, 4), "f.x": (0, 4)}
        self.assertEqual(breaks(old, old | {"SN_B": (2,), "o": (0, 24), "o.new": (16, 8)}), [])
        for change in (
            {"SN_A": (2,)},
            {"o.flag": (8, 4)},
            {"o.new": (9, 1)},
            {"o": (0, 24), "o.new": (16, 1)},
            {"f": (0, 8), "f.y": (4, 4)},
        ):
            self.assertEqual(len(breaks(old, old | change)), 1, change)


unittest.main()
