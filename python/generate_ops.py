"""Writes the module sennet.ops from the public headers: generate_ops.py INCLUDE_FOLDER OUTPUT DEPFILE.

Each C function becomes a typed one with its comment as the docstring, so a new op needs no line of Python.
The module also gets a table of the C declarations, from which sennet/_calls.py makes the calls.
"""

import itertools
import keyword
import os
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ANNOTATIONS = {
    "bool": "bool",
    "char": "str",
    "double": "float",
    "float": "float",
    "int": "int",
    "int32_t": "int",
    "int64_t": "int",
    "size_t": "int",
    "uint32_t": "int",
    "uint64_t": "int",
    "sn_axes": "int | Sequence[int]",
    "sn_dtype": "DTypeLike",
    "sn_rng": "Rng",
    "sn_shape": "int | Sequence[int]",
    "sn_tensor": "Operand",
}

# C has no defaults. These are by parameter, perhaps after its header or function. They apply at the end of a
# list, and elsewhere None only says that a tensor may be left out.
DEFAULTS = {
    "bias": "None",
    "initial": "None",
    "keep_dims": "False",
    "diagonal": "0",
    "batch_axes": "0",
    "periodic": "True",
    "positions": "None",
    "starts": "None",
    "zero_point": "None",
    "sn_crop_frame.regions": "None",
    "index.values": "None",
    "signal.window": "None",
    "norm.axis": "-1",
    "norm.scale": "None",
    "reduce.axes": "()",
    "select.axis": "-1",
}

# A comment that may be missing, with a group for its text.
COMMENT = r"(?:/\*((?:(?!\*/).)*)\*/)?"

HEAD = '''"""Every op of the C API, without its prefix. Generated from the headers by generate_ops.py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._calls import Api, Operand, Rng
from ._tensor import Tensor

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
'''


class Member(NamedTuple):
    """A parameter or a field. sennet/_calls.py describes the roles."""

    name: str
    type: str
    role: str
    length: int = 0


class Headers:
    def __init__(self, folder: Path) -> None:
        self.paths = [folder / "sennet/shape.h", *sorted(folder.glob("sennet/ops/*.h"))]
        self.families = {path.stem: path.read_text() for path in self.paths[1:]}
        commented = "".join(path.read_text() for path in self.paths)
        self.notes = {
            name: field_notes(head, body)
            for head, name, body in re.findall(
                COMMENT + r"\n?typedef struct (\w+) {(.*?)\n}", commented, re.DOTALL
            )
        }
        self.unary_parameters = unary_parameters(commented)
        text = re.sub(r"(?s)/\*.*?\*/", "", commented)
        self.constants = dict(re.findall(r"#define (SN_\w+) (\d+)", text))
        enums = re.findall(r"typedef enum (\w+) {([^}]*)}", text)
        self.enums = {name: choices(body) for name, body in enums if name not in ANNOTATIONS}
        structs = dict(re.findall(r"typedef struct (\w+) {([^}]*)}", text))
        self.structs: dict[str, list[Member]] = {name: [] for name in structs}
        for name, body in structs.items():
            self.structs[name] = self.members(body.split(";")[:-1], in_struct=True)

    def members(self, declarations: list[str], in_struct: bool) -> list[Member]:
        parsed = [member for declaration in declarations for member in self.parse(declaration)]
        counts = [member.type == "size_t" and member.name.endswith("count") for member in parsed] + [False]
        members: list[Member] = []
        for place, member in enumerate(parsed):
            role = member.role
            if counts[place] and members and members[-1].role == "list":
                role = "length"
            elif counts[place + 1] and role in ("pointer", "result"):
                role = "list" if role == "pointer" else "results"
            elif role == "pointer" and member.type not in self.structs:
                role = "counted" if any(counts) and not in_struct else "unknown"
            elif role == "pointer" and (member.type == "sn_window" or member.type.endswith("_options")):
                role = "keywords"
            elif in_struct and place == 0 and member.name == "size":
                role = "size"
            is_known = member.type in {*ANNOTATIONS, *self.enums, *self.structs}
            if not is_known or role == "unknown" or (in_struct and role.startswith("result")):
                sys.exit(f"generate_ops.py cannot bind `{member.name}` of type {member.type}")
            members.append(member._replace(role=role))
        return members

    def parse(self, declaration: str) -> Iterator[Member]:
        """`const float *a, b[4]` declares two members."""
        base, declarators = declaration.replace("const ", "").split(None, 1)
        for declarator in declarators.split(","):
            name, *length = re.findall(r"\w+", declarator)
            stars = declarator.count("*") - (base in ("sn_tensor", "char"))
            if length:
                yield Member(identifier(name), base, "array", int(self.constants.get(length[0], length[0])))
            elif stars == 0 or base == "sn_rng":
                yield Member(identifier(name), base, "value")
            else:
                yield Member(identifier(name), base, "pointer" if "const " in declaration else "result")

    def annotation(self, member: Member) -> str:
        if member.type in self.enums:
            one = camel(member.type)
        else:
            one = ANNOTATIONS.get(member.type, "str | tuple[Any, ...]")
        return f"Sequence[{one}]" if member.role in ("array", "list", "counted") else one

    def result(self, member: Member) -> str:
        if member.type in self.structs:
            return "tuple[Any, ...]"
        return "list[Tensor]" if member.role == "results" else "Tensor"


def identifier(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)


def camel(name: str) -> str:
    return name.removeprefix("sn_").title().replace("_", "")


def choices(body: str) -> dict[str, int]:
    """SN_PAD_EDGE is "edge": the words that all of an enum's names share are dropped."""
    values = dict(re.findall(r"(SN_\w+) = (-?\d+)", body))
    shared = os.path.commonprefix(list(values)).rfind("_") + 1
    return {name[shared:].lower(): int(value) for name, value in values.items()}


def unwrapped(comment: str) -> str:
    return " ".join(re.sub(r"\n *\*", "", comment).split())


def field_notes(head: str, body: str) -> list[str]:
    """What the comments say of a struct, and of each group of its fields."""
    notes = [unwrapped(head)]
    for above, declaration, beside in re.findall(rf"\s*{COMMENT}([^;]*); *{COMMENT}", body, re.DOTALL):
        names = ", ".join(re.findall(r"(\w+)(?:\[\w+\])?(?:,|$)", declaration))
        if above or beside:
            notes.append(f"{names}: {unwrapped(above + beside)}")
    return [textwrap.fill(note, 104, subsequent_indent="    ") for note in notes if note]


def unary_parameters(text: str) -> dict[str, tuple[str, ...]]:
    """The unary ops whose formulas name alpha or beta."""
    formulas = re.findall(r"SN_UNARY_(\w+) = \d+,? */\*(.*(?:alpha|beta).*)\*/", text)
    return {op.lower(): ("alpha", "beta") if "beta" in formula else ("alpha",) for op, formula in formulas}


def functions(header: str) -> Iterator[tuple[str, str, list[str], str]]:
    """Each function's result, name, parameters after the scope, and the comment above its group."""
    declaration = r"SN_API (sn_tensor \*|sn_status )(\w+)\(\s*sn_scope \*scope,([^)]*)\);\n"
    for comment, group in re.findall(COMMENT + r"\n((?:SN_API [^;]*;\n)+)", header, re.DOTALL):
        found = re.findall(declaration, group)
        if len(found) != group.count("SN_API"):
            sys.exit(
                f"generate_ops.py takes functions from a scope to a tensor or a status, and not\n{group}"
            )
        for result, name, parameters in found:
            yield result, name, parameters.split(","), re.sub(r"\n \* ?", "\n", comment).strip()


def default_of(family: str, function: str, member: Member) -> str | None:
    keys = f"{function}.{member.name}", f"{family}.{member.name}", member.name
    default = next((DEFAULTS[key] for key in keys if key in DEFAULTS), None)
    is_nullable = member.type == "sn_tensor" or member.role == "pointer"
    return None if default == "None" and not is_nullable else default


def signature(
    headers: Headers, family: str, function: str, members: list[Member], has_out: bool
) -> list[str]:
    listed = [member for member in members if member.role in ("value", "pointer", "list")]
    positional: list[str] = []
    may_default = True
    for member in reversed(listed):
        default = default_of(family, function, member)
        may_default = may_default and default is not None
        text = f"{member.name}: {headers.annotation(member)}"
        if default == "None":
            text += " | None"
        positional.insert(0, f"{text} = {default}" if may_default else text)
    fields = [headers.structs[member.type] for member in members if member.role == "keywords"]
    keywords = [
        f"{member.name}: {headers.annotation(member)} | None = None"
        for member in [*itertools.chain(*fields), *(member for member in members if member.role == "counted")]
        if member.role not in ("size", "length")
    ]
    keywords += ["out: Tensor | None = None"] * has_out
    return positional + ["*"] * bool(keywords) + keywords


def definition(
    headers: Headers, family: str, name: str, members: list[Member], has_out: bool, doc: str
) -> str:
    results = ["Tensor"] * has_out + [headers.result(m) for m in members if m.role.startswith("result")]
    returned = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    notes = [note for member in members if member.role == "keywords" for note in headers.notes[member.type]]
    doc = "\n".join([doc or f"See <sennet/ops/{family}.h>.", "", *notes]).strip()
    doc = re.sub(r"\bsn_", "", doc).replace("NULL", "None")
    parameters = ", ".join(signature(headers, family, name, members, has_out))
    return (
        f"def {identifier(name.removeprefix('sn_'))}({parameters}) -> {returned}:\n"
        + textwrap.indent(f'r"""{doc}\n"""\n', "    ")
        + f'    result: {returned} = _API.call("{name}", locals())\n    return result\n'
    )


def module(headers: Headers) -> str:
    parts = [HEAD]
    parts += [f"{camel(name)}: TypeAlias = Literal{list(values)}" for name, values in headers.enums.items()]
    table = {}
    for family, text in headers.families.items():
        for result, name, parameters, doc in functions(text):
            members = headers.members(parameters, in_struct=False)
            has_out = result == "sn_tensor *"
            table[name] = (has_out, tuple(map(tuple, members)))
            parts.append("\n" + definition(headers, family, name, members, has_out, doc))
    structs = {name: tuple(map(tuple, members)) for name, members in headers.structs.items()}
    tables = "".join(f"    {each},\n" for each in (headers.enums, structs, table, headers.unary_parameters))
    parts.append(f"\n_API = Api(\n{tables})\n")
    return "\n".join(parts)


def main(include: Path, output: Path, depfile: Path) -> None:
    headers = Headers(include)
    source = module(headers)
    compile(source, output.name, "exec")  # which refuses two parameters of one name
    output.write_text(source)
    read = [include / "sennet/sennet.h", *headers.paths]
    depfile.write_text(f"{output}: " + " ".join(str(path).replace(" ", r"\ ") for path in read) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
