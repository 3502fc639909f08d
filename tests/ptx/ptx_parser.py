"""Reads PTX text into functions, basic blocks and variables."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple


class Address(NamedTuple):
    base: str
    offset: int


class Instruction(NamedTuple):
    guard: str | None
    opcode: str
    operands: list  # Each is a name or a literal, a list of those, or an Address.
    bits: int | None  # Of the destination register, which may be wider than the opcode's type.
    line: str  # Of the kernel's Python source.


@dataclass
class Function:
    name: str
    results: list[str]
    parameters: dict[str, int]  # Their sizes, in bytes.
    pointers: list[str]
    blocks: list[list[Instruction]] = field(default_factory=lambda: [[]])
    labels: dict[str, int] = field(default_factory=dict)


@dataclass
class Module:
    entry: Function | None = None
    functions: dict[str, Function] = field(default_factory=dict)
    tables: dict[str, bytes] = field(default_factory=dict)
    locals: dict[str, int] = field(default_factory=dict)  # The sizes of each thread's variables.


_TOKEN = re.compile(
    r"""\s*(?:
        \.loc\ (?P<line>.*)
      | \.(?:version|target|address_size).* | [{}]
      | (?:\.\w+\s+)?\.(?P<kind>entry|func)\b(?P<header>[^{;]*)(?P<opening>[{;])
      | (?P<label>[\w$]+):(?!:)
      | (?P<directive>\.[^;]*);
      | (?:@(?P<guard>\S+)\s+)?(?P<opcode>[\w.:]+)(?P<operands>[^;]*);
      | ; | (?P<unknown>\S.*)
    )""",
    re.VERBOSE,
)
_VARIABLE = re.compile(
    r"\.(?P<space>param|local|global|const)\s+(?:\.align \d+ )?\.[a-z](?P<bits>\d+)\s+"
    r"(?P<pointer>\.ptr [^,]*?\d+ )?(?P<name>[\w$]+)(?:\[(?P<count>\d+)\])?"
    r"(?: = \{(?P<values>[^}]*)\})?"
)
_OPERAND = re.compile(r"[{(]([^})]*)[})]|\[\s*([^\s+\]]+)\s*\+?\s*([^\s\]]*)\s*\]|([^\s,]+)")


def parse(text):
    text = re.split(r"^\s*\.(?:file|section)\s", text, maxsplit=1, flags=re.MULTILINE)[0]
    text = re.sub(r"\.loc\s(?:.*// )?(.*)", r".loc \1", text)
    module, function, widths, line = Module(), None, {}, ""
    for token in _TOKEN.finditer(re.sub(r"//.*", "", text)):
        if token["opcode"]:
            operands = [_operand(*found) for found in _OPERAND.findall(token["operands"])]
            _check_registers(token["operands"], widths)
            bits = widths.get(_family(names_in(operands[0])[0])) if operands else None
            instruction = Instruction(token["guard"], token["opcode"], operands, bits, line)
            function.blocks[-1].append(instruction)
            if token["opcode"].startswith(("bra", "ret")):
                function.blocks.append([])
        elif token["line"]:
            line = token["line"]
        elif token["label"] and not token["label"].startswith(("$L__tmp", "$L__func")):
            if token["label"] in function.labels:
                raise NotImplementedError(f"the label {token['label']} is defined twice")
            function.labels[token["label"]] = len(function.blocks)
            function.blocks.append([])
        elif token["opening"] == "{":
            function = _function(token["header"])
            module.functions[function.name] = function
            if token["kind"] == "entry":
                module.entry = function
            else:
                module.locals |= map(_sized, _VARIABLE.finditer(token["header"]))
        elif token["directive"] or token["unknown"]:
            _declare(token["directive"] or token["unknown"], module, widths)
    return module


def names_in(operand):
    if isinstance(operand, Address):
        return [operand.base]
    return operand if isinstance(operand, list) else [operand]


def _operand(group, base, offset, name):
    if base:
        return Address(base, int(offset or "0", 0))
    if name and "|" not in name:
        return name
    return re.findall(r"[^\s,|]+", group or name)


def _check_registers(operands, widths):
    for name in re.findall(r"%[a-zA-Z_.]+", operands):
        if name not in widths and not re.fullmatch(r"%(n?ctaid\.[xyz]|n?tid\.x|laneid)", name):
            raise NotImplementedError(f"the PTX runner does not know the register `{name}`")


def _family(register):
    return re.sub(r"<?\d*>?$", "", register.strip(), count=1) if "%" in register else register


def _sized(variable):
    return variable["name"], int(variable["bits"]) // 8 * int(variable["count"] or 1)


def _function(header):
    results, name, parameters = re.match(r"\s*(\([^)]*\))?\s*([\w$]+)([^)]*)", header).groups("")
    variables = list(_VARIABLE.finditer(parameters))
    return Function(
        name,
        [variable["name"] for variable in _VARIABLE.finditer(results)],
        dict(map(_sized, variables)),
        [variable["name"] for variable in variables if variable["pointer"]],
    )


def _declare(directive, module, widths):
    if registers := re.fullmatch(r"\.reg\s*\.(?:pred|[a-z]+(\d+)(x2)?)\s+(.*)", directive, re.S):
        bits = int(registers[1] or 1) * (2 if registers[2] else 1)
        widths |= {_family(name.strip()): bits for name in registers[3].split(",")}
    elif variable := _VARIABLE.fullmatch(directive):
        name, size = _sized(variable)
        if variable["space"] in ("param", "local"):
            module.locals[name] = max(size, module.locals.get(name, 0))
        else:
            width = int(variable["bits"]) // 8
            values = re.findall(r"\d+", variable["values"] or "")
            content = b"".join(int(value).to_bytes(width, "little") for value in values)
            module.tables[name] = content.ljust(size, b"\0")
    elif not re.fullmatch(r"\.pragma .*|\.extern \.shared .* global_smem\[\]", directive):
        raise NotImplementedError(f"the PTX runner does not know `{directive}`")
