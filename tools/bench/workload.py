"""A model and its inputs, as one word of a command line: 'MODEL [OPTION...]'. @FILE has one on each line.

-i NAME=FILE.npy     an input's values; by default random floats in [0, 1), or integers of 1
--shape NAME=1x128   an input's shape; by default an open size is 1
--name TEXT          the row's title; by default the file's name
--original MODEL     the float model that this one was quantised from, by which results are checked
"""

import argparse
import shlex
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Workload:
    name: str
    model: Path
    original: Path | None
    files: dict[str, Path]
    shapes: dict[str, list[int]]

    def flags(self) -> list[str]:
        """The model and its inputs, for the `sennet` command."""
        files = [f"--input={name}={path}" for name, path in self.files.items()]
        shapes = [f"--shape={name}={'x'.join(map(str, sizes))}" for name, sizes in self.shapes.items()]
        return [str(self.model), *files, *shapes]


def existing(word: str) -> Path:
    path = Path(word).expanduser()
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"there is no file {word}")
    return path


def named_file(word: str) -> tuple[str, Path]:
    name, path = word.split("=", 1)
    return name, existing(path)


def named_shape(word: str) -> tuple[str, list[int]]:
    name, sizes = word.split("=", 1)
    return name, [int(size) for size in sizes.split("x")]


def parse_workload(word: str) -> Workload:
    parser = argparse.ArgumentParser(word, usage=__doc__, add_help=False)
    parser.add_argument("model", type=existing)
    parser.add_argument("-i", "--input", type=named_file, action="append", default=[])
    parser.add_argument("--shape", type=named_shape, action="append", default=[])
    parser.add_argument("--name")
    parser.add_argument("--original", type=existing)
    args = parser.parse_args(shlex.split(word))
    return Workload(
        args.name or args.model.stem, args.model, args.original, dict(args.input), dict(args.shape)
    )


def workload_parser(description: str) -> argparse.ArgumentParser:
    """The command line of a script that runs workloads through the `sennet` command."""
    parser = argparse.ArgumentParser(
        description=description,
        epilog=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        fromfile_prefix_chars="@",
    )
    parser.add_argument("workloads", nargs="+", type=parse_workload, metavar="'MODEL [OPTION...]'")
    parser.add_argument("--sennet", type=existing, default="build/tools/sennet", help="the command")
    return parser
