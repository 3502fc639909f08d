"""Reads as much of LLVM's text as instrumenting and counting need."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_INSTRUCTION = re.compile(
    r"  (?:(%\S+) = )?(?:tail )?([a-z]+)"
    r"((?: (?:nsw|nuw|exact|disjoint|nneg|samesign|inbounds|nusw|volatile))*) ?(.*)"
)
_CALL = re.compile(r"(\S+) @([\w.$]+)\((.*)\)")
_NAME = re.compile(r"[%@][-\w.$]+")
_ARRAY = re.compile(r"[\[<](\d+) x (.*)[\]>]")
_SIZES = {"half": 2, "bfloat": 2, "float": 4, "ptr": 8}


@dataclass(frozen=True, eq=False)
class Instruction:
    name: str  # empty if it has no result
    opcode: str
    flags: frozenset[str]
    operands: tuple[str, ...]  # as written, most with their types; a call's are its arguments
    type: str  # of a call's result, and otherwise of the first operand
    callee: str = ""

    def value(self, index: int) -> str:
        """An operand without its type and attributes: a name, a number or an expression."""
        return value_of(self.operands[index])

    @property
    def target_type(self) -> str:
        return self.operands[0].rpartition(" to ")[2]


def parse(line: str) -> Instruction | None:
    if (found := _INSTRUCTION.match(line)) is None:
        return None
    name, opcode, flags, rest = found.groups("")
    if opcode == "call" and (call := _CALL.search(rest)):
        return Instruction(name, opcode, frozenset(), (*split(call[3]),), call[1], call[2])
    operands = [part for part in split(rest) if not part.startswith(("!", "align "))]
    if opcode in ("icmp", "fcmp"):
        operands[0] = operands[0].partition(" ")[2]
    type_ = split(operands[0], " ")[0]
    return Instruction(name, opcode, frozenset(flags.split()), (*operands,), type_)


def value_of(operand: str) -> str:
    words = split(operand, " ")
    words = words[: words.index("to")] if "to" in words else words
    for index, word in enumerate(words):
        if word in ("getelementptr", "addrspacecast", "bitcast", "inttoptr"):
            return " ".join(words[index:])
    return words[-1]


def names_in(operands: Sequence[str]) -> list[str]:
    return _NAME.findall(" ".join(operands))


def number(value: str) -> int | None:
    return int(value) if value.removeprefix("-").isdecimal() else None


def size_of(type_: str) -> int | None:
    """In bytes. None for a struct."""
    if array := _ARRAY.fullmatch(type_):
        element = size_of(array[2])
        return element and int(array[1]) * element
    if type_.startswith("i"):
        return (int(type_[1:]) + 7) // 8
    return _SIZES.get(type_)


def library_name(symbol: str) -> str | None:
    """`name` for the runtime's `emu_name`, and for the prelude's `unit_name` however mangled."""
    if unit := re.search(r"\d+(?=unit_)", symbol):
        is_ours = symbol.startswith(("_ZN10__emulator", "_ZN5metal"))
        return symbol[unit.end() :][: int(unit[0])].removeprefix("unit_") if is_ours else None
    return symbol[4:] if symbol.startswith("emu_") and symbol != "emu_thread" else None


def split(text: str, separator: str = ",") -> list[str]:
    """Splits where no bracket or quote encloses the separator."""
    parts = []
    depth = start = 0
    for mark in re.finditer(rf'"[^"]*"|[][(){{}}<>{separator}]', text):
        if mark[0] == separator and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
        depth += (mark[0] in "([{<") - (mark[0] in ")]}>")
    return [*parts, text[start:].strip()]
