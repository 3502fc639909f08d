"""The registers of some threads of one launch. What depends on a tensor's floats is unknown."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from nuvecgen.codegen.bench.sass.arithmetic import WORD, Words, rule_for
from nuvecgen.codegen.bench.sass.listing import JUMPS, Instruction, is_predicate, next_word

Lanes = NDArray[np.bool_]

UNKNOWN: Words = np.array([-1])
"""In every thread. A register that only some threads know is negative in the others."""

_ZERO: Words = np.array([0])
_ONE: Words = np.array([1])
_CONSTANTS = {"RZ": _ZERO, "URZ": _ZERO, "SRZ": _ZERO, "PT": _ONE, "UPT": _ONE}
_ALSO_FOLLOWED = (*JUMPS, "LDG", "STL", "R2P", "P2R", "SHFL")
_VARIABLE = re.compile(r"\bU?[RP]\d+")
_ADDRESS = re.compile(r"\[(R\w+)(\.64|\.U32)?(?:\+(UR\d+))?(?:\+(-?0x\w+))?\]$")


class Threads:
    def __init__(self, special_registers: Mapping[str, Words], constant_bank: bytes) -> None:
        self._registers = {**special_registers, **_CONSTANTS}
        self._constant_bank = constant_bank

    def read(self, operand: str) -> Words:
        if operand in self._registers:
            return self._registers[operand]
        if operand.lstrip("-").startswith("0x"):
            return self._registers.setdefault(operand, np.array([int(operand, 16) & WORD]))
        if found := re.fullmatch(r"c\[0x0\]\[(0x\w+|U?RZ)\]", operand):
            start = 0 if found[1].endswith("RZ") else int(found[1], 16)
            word = int.from_bytes(self._constant_bank[start : start + 4], "little")
            return self._registers.setdefault(operand, np.array([word]))
        if operand[0] not in "-~!" or (value := self.read(operand[1:])) is UNKNOWN:
            return UNKNOWN
        # The negative of 0 is 2**32, so that subtracting it carries.
        top = {"-": WORD + 1, "~": WORD, "!": 1}[operand[0]]
        return np.where(value < 0, -1, top - value)

    def address(self, operand: str) -> Words:
        found = _ADDRESS.search(operand)
        if found is None:
            return UNKNOWN
        register, width, base, offset = found.groups()
        first = self.read(register) if width == ".U32" else self._pair(register)
        second = self._pair(base or "RZ")
        return np.where((first | second) < 0, -1, first + second + int(offset or "0", 16))

    def write(self, names: Sequence[str], values: Sequence[Words], lanes: Lanes | None) -> None:
        """`lanes` is None when every thread takes part."""
        for name, value in zip(names, values, strict=False):
            old = self._registers.get(name, UNKNOWN)
            if name not in _CONSTANTS and value is not old:
                self._registers[name] = value if lanes is None else np.where(lanes, value, old)

    def execute(self, instruction: Instruction, lanes: Lanes | None) -> None:
        names = instruction.results
        if instruction.opcode == "R2P":
            word, chosen = self.read(instruction.operands[1]), int(instruction.operands[2], 16)
            for bit in (bit for bit in range(7) if chosen >> bit & 1):
                self.write([f"P{bit}"], [np.where(word < 0, -1, word >> bit & 1)], lanes)
            return
        if instruction.opcode == "STL":
            place, register = instruction.operands
            for slot in _stack_slots(place, instruction.access_bits):
                self.write([slot], [self.read(register)], lanes)
                register = next_word(register)
            return
        if instruction.opcode == "LOP3":
            names = names[::-1]
        self.write(names, self._results(instruction) or [UNKNOWN] * len(names), lanes)

    def _pair(self, register: str) -> Words:
        low, high = self.read(register), self.read(next_word(register))
        return np.where((low | high) < 0, -1, high << 32 | low)

    def _results(self, instruction: Instruction) -> Sequence[Words] | None:
        opcode, modifiers = instruction.opcode, instruction.modifiers
        operands = instruction.operands
        if opcode == "HFMA2" and operands[:2] == ("-RZ", "RZ") and "RZ" not in operands[2:]:
            return _constant_from_halves(operands[2:])
        if opcode == "LDL":
            return [self.read(slot) for slot in _stack_slots(operands[0], instruction.access_bits)]
        if opcode == "P2R" and not modifiers:
            return [self._packed_predicates(operands[1], int(operands[2], 16))]
        if opcode == "SHFL" and "IDX" in modifiers and operands[1] == "RZ":
            # How a compiler says that a value, such as the warp's number, is the same in a warp.
            return [_ONE, self.read(operands[0])]
        rule = rule_for(opcode, modifiers)
        if rule is None:
            return None
        values = [self.read(operand) for operand in _with_high_words(instruction)]
        if any(value is UNKNOWN for value in values):
            return None
        results = [result & WORD for result in rule(modifiers, *values)]
        if opcode == "LDC" and instruction.access_bits < 32:
            results = [results[0] & (1 << instruction.access_bits) - 1]
        for value in values:
            if value.min() < 0:
                results = [np.where(value < 0, -1, result) for result in results]
        return results

    def _packed_predicates(self, register: str, chosen: int) -> Words:
        word = self.read(register) & ~chosen
        for bit in (bit for bit in range(7) if chosen >> bit & 1):
            word = word | self.read(f"P{bit}") << bit
        return np.where(word < 0, -1, word)


def destinations(instruction: Instruction) -> set[str]:
    """The registers and stack slots that `Threads.execute`, or a load, may write."""
    if instruction.opcode == "R2P":
        return _chosen_predicates(instruction)
    if instruction.opcode == "STL":
        return {*_stack_slots(instruction.operands[0], instruction.access_bits)}
    return {*instruction.results}


def sources(instruction: Instruction) -> set[str]:
    """Those on which its results depend, where they are followed, or else only its guard."""
    opcode, operands = instruction.opcode, _with_high_words(instruction)
    found = {*_VARIABLE.findall(instruction.guard)}
    if opcode == "LDL":
        return found | {*_stack_slots(operands[0], instruction.access_bits)}
    if opcode not in _ALSO_FOLLOWED and rule_for(opcode, instruction.modifiers) is None:
        return found
    names = {*_VARIABLE.findall(" ".join(operands))}
    words = {"LDG": 2, "STL": instruction.access_bits // 32}.get(opcode, 1)
    for _ in range(words - 1):
        names |= {*map(next_word, names)}
    return found | names | (_chosen_predicates(instruction) if opcode == "P2R" else set())


def _chosen_predicates(instruction: Instruction) -> set[str]:
    return {f"P{bit}" for bit in range(7) if int(instruction.operands[2], 16) >> bit & 1}


def _with_high_words(instruction: Instruction) -> Sequence[str]:
    """The operands, with a 64-bit one as two."""
    operands, modifiers = instruction.operands, set(instruction.modifiers)
    if instruction.opcode == "IMAD" and modifiers & {"WIDE", "HI"}:
        return (*operands[:3], next_word(operands[2]), *operands[3:])
    is_long = instruction.opcode == "I2F" and bool(modifiers & {"U64", "S64"})
    words = [name for name in instruction.results if not is_predicate(name)]
    if is_long or (instruction.opcode in ("LDC", "CS2R") and len(words) == 2):
        return operands[0], next_word(operands[0])
    return operands


def _stack_slots(place: str, bits: int) -> list[str]:
    """A spilled word is kept like a register, under the name of its place."""
    base, _, offset = place.strip("[]").partition("+")
    return [f"[{base}+{int(offset or '0', 16) + start // 8}]" for start in range(0, bits, 32)]


def _constant_from_halves(halves: Sequence[str]) -> Sequence[Words] | None:
    """A multiply-add of zeros is one of the compiler's ways to load an integer."""
    try:
        packed = struct.pack(">ee", *map(float, halves))
    except (ValueError, struct.error):
        return None
    return [np.array([int.from_bytes(packed, "big")])]
