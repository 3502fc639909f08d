"""Parses the listing that cuobjdump prints."""

from __future__ import annotations

import functools
import math
import re
from dataclasses import dataclass

INSTRUCTION_BYTES = 16
JUMPS = ("BRA", "CALL", "RET", "EXIT")

_LINE = re.compile(r"^\s*/\*[0-9a-f]{4,}\*/\s+(?:@(\S+)\s+)?([\w.]+)\s*(.*?)\s*;", re.MULTILINE)
_PREDICATE = re.compile(r"!?U?P[T\d]")
_REGISTER = re.compile(r"U?R(Z|\d+)")
_ON_DOUBLES = ("DADD", "DMUL", "DFMA")
_TWO_PREDICATES = ("PLOP3", "ISETP", "FSETP", "DSETP", "HSETP2")
_MATRIX_SHAPE = re.compile(r"(\d+)x(\d+)x(\d+)|(16|8)(8)(\d+)")
_NO_RESULT = ("BRA", "RET", "CALL", "EXIT", "BAR", "WARPSYNC", "R2P")


@dataclass(frozen=True)
class Instruction:
    opcode: str
    """Without the U of the uniform datapath, which does the same arithmetic."""
    modifiers: tuple[str, ...]
    guard: str
    results: tuple[str, ...]
    """A result of more than 32 bits is listed register by register."""
    operands: tuple[str, ...]

    @property
    def target(self) -> int:
        """The position of the instruction that a branch or a call goes to."""
        return int(self.operands[-1], 16) // INSTRUCTION_BYTES

    @property
    def access_bits(self) -> int:
        sizes = (modifier.lstrip("USF") for modifier in self.modifiers)
        return next((int(size) for size in sizes if size in ("8", "16", "64", "128", "256")), 32)

    @property
    def matrix_flops(self) -> int:
        """Those that one warp does on the tensor cores."""
        if not self.opcode.endswith("MMA"):
            return 0
        shape = next(filter(None, map(_MATRIX_SHAPE.fullmatch, self.modifiers)))
        warps = 4 if self.opcode.endswith("GMMA") else 1
        return 2 * math.prod(int(size) for size in shape.groups() if size) // warps

    @property
    def matrix_operand_bits(self) -> int:
        return 32 if "TF32" in self.modifiers else {"H": 16, "D": 64}.get(self.opcode[0], 8)


@functools.lru_cache(maxsize=16)
def parse(listing: str) -> tuple[Instruction, ...]:
    return tuple(_instruction(*parts) for parts in _LINE.findall(listing))


def is_predicate(operand: str) -> bool:
    return _PREDICATE.fullmatch(operand) is not None


@functools.cache
def next_word(operand: str) -> str:
    """Where the next 32 bits of a wider operand are."""
    if found := re.fullmatch(r"(U?R)(\d+)", operand):
        return f"{found[1]}{int(found[2]) + 1}"
    if found := re.fullmatch(r"(c\[0x0\]\[)(0x\w+)\]", operand):
        return f"{found[1]}{int(found[2], 16) + 4:#x}]"
    if operand.startswith("-0x"):
        return "-0x1"
    return "RZ" if operand.startswith("0x") else operand


def _instruction(guard: str, mnemonic: str, rest: str) -> Instruction:
    opcode, *modifiers = mnemonic.removeprefix("U").split(".")
    operands = [word for word in re.split(r",\s*|\s+", rest.replace(".reuse", "")) if word]
    count = _result_count(opcode, operands)
    results = []
    for name in operands[:count]:
        results.append(name)
        for _ in range(0 if is_predicate(name) else _result_words(opcode, modifiers) - 1):
            results.append(next_word(results[-1]))
    return Instruction(
        opcode, tuple(modifiers), guard or "PT", tuple(results), tuple(operands[count:])
    )


def _result_count(opcode: str, operands: list[str]) -> int:
    """Results come first: one register, with predicates on either side of it."""
    if opcode in _NO_RESULT:
        return 0
    if opcode in _TWO_PREDICATES:
        return 2
    if opcode.startswith("VOTE"):
        return len(operands) - 1
    if opcode == "FCHK":
        return 1
    has_register = False
    for position, operand in enumerate(operands):
        if _REGISTER.fullmatch(operand) and not has_register:
            has_register = True
        elif not is_predicate(operand):
            return position
    return len(operands)


def _result_words(opcode: str, modifiers: list[str]) -> int:
    if "128" in modifiers or (opcode == "LDSM" and "4" in modifiers):
        return 4
    wide = {"F2I": ("U64", "S64"), "I2F": ("F64",), "FRND": ("F64",), "LDSM": ("2",)}
    is_wide = (
        not {"64", "WIDE", *wide.get(opcode, ())}.isdisjoint(modifiers)
        or opcode in _ON_DOUBLES
        or (opcode == "F2F" and modifiers[0] == "F64")
        or (opcode == "CS2R" and "32" not in modifiers)
    )
    return 2 if is_wide else 1
