"""Finds which memory each load and store touches, and merges neighbours as a GPU compiler does."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.run.emulator import ir
from nuvecgen.codegen.run.emulator.errors import CompileError
from nuvecgen.codegen.run.emulator.ir import Instruction

WIDEST_ACCESS = 16

# The numbers that optimizer.py's target gives to the spaces that translate.py chose.
_SPACES = {"1": "threadgroup", "3": "device", "4": "constant"}
_SPACE = re.compile(r"addrspace\((\d)\)")

# A sum of values times coefficients. The constant term has the empty name.
Sum = Counter[str]


@dataclass(frozen=True)
class Access:
    instruction: Instruction
    kind: str  # "load" or "store"
    operand: int  # which one is the address
    size: int

    @property
    def pointer(self) -> str:
        return self.instruction.operands[self.operand]


def accesses_of(instruction: Instruction) -> list[Access]:
    if instruction.opcode in ("load", "store"):
        return [Access(instruction, instruction.opcode, 1, ir.size_of(instruction.type) or 4)]
    if not instruction.callee.startswith("llvm.mem"):
        return []
    if (size := ir.number(instruction.value(2))) is None:
        raise CompileError("the emulator cannot count a copy whose size is not a constant")
    store = Access(instruction, "store", 0, size)
    if instruction.callee.startswith("llvm.memset"):
        return [store]
    return [Access(instruction, "load", 1, size), store]


class Addresses:
    """The pointers of one function."""

    def __init__(self, definitions: Mapping[str, Instruction]) -> None:
        self._definitions = definitions

    def space(self, pointer: str) -> str:
        """Of an operand with its type. A generic pointer has the space of what it was cast from."""
        spaces = (_SPACE.search(operand) for operand in self._ancestors(pointer))
        return next((_SPACES[found[1]] for found in spaces if found), "stack")

    def merged(self, block: Sequence[Instruction]) -> Iterator[tuple[Access, int]]:
        """The first access of each run of adjacent ones, and the bytes in the run."""
        waiting: dict[tuple[str, str], list[Access]] = defaultdict(list)
        for instruction in block:
            if instruction.callee.endswith("_barrier"):
                while waiting:
                    yield from self._runs(waiting.popitem()[1])
            for access in accesses_of(instruction):
                # A load cannot move past a store to the same buffer, nor a store past a load.
                buffer = self._buffer(access.pointer)
                other = "store" if access.kind == "load" else "load"
                yield from self._runs(waiting.pop((buffer, other), []))
                waiting[buffer, access.kind].append(access)
        for accesses in waiting.values():
            yield from self._runs(accesses)

    def _runs(self, accesses: Sequence[Access]) -> Iterator[tuple[Access, int]]:
        by_base: dict[object, list[tuple[int, Access]]] = defaultdict(list)
        for access in accesses:
            terms = self._address(ir.value_of(access.pointer))
            offset = terms.pop("", 0)
            by_base[frozenset(term for term in terms.items() if term[1])].append((offset, access))
        for placed in by_base.values():
            placed.sort(key=lambda pair: pair[0])
            start, first = placed[0]
            end = start
            for offset, access in placed:
                if offset > end:
                    yield first, end - start
                    start, first = offset, access
                end = max(end, offset + access.size)
            yield first, end - start

    def _ancestors(self, pointer: str) -> Iterator[str]:
        """The operand, and the pointers that it may have been derived from, nearest first."""
        found, seen = [pointer], set()
        for operand in found:
            yield operand
            for name in ir.names_in([operand]):
                source = self._definitions.get(name)
                if source is None or name in seen:
                    continue
                seen.add(name)
                if source.opcode == "getelementptr":
                    found.append(source.operands[1])
                elif source.opcode in ("addrspacecast", "phi", "select", "freeze"):
                    found += source.operands[source.opcode == "select" :]

    def _buffer(self, pointer: str) -> str:
        for name in (name for each in self._ancestors(pointer) for name in ir.names_in([each])):
            source = self._definitions.get(name)
            if name[0] == "@" or (source and source.opcode in ("call", "alloca")):
                return name
        return ""

    def _address(self, pointer: str) -> Sum:
        source = self._definitions.get(pointer)
        if pointer.endswith(")"):  # a constant expression, which is an instruction in brackets
            source = ir.parse("  " + pointer[:-1].replace("(", "", 1))
        if source and source.opcode == "addrspacecast":
            return self._address(source.value(0))
        if not source or source.opcode != "getelementptr":
            return Counter({pointer: 1})
        terms, type_ = self._address(source.value(1)), source.type
        for index in range(2, len(source.operands)):
            if not (size := ir.size_of(type_)):
                return Counter({pointer: 1})
            terms.update(_times(self._integer(source.value(index), ""), size))
            type_ = type_.partition(" x ")[2][:-1]
        return terms

    def _integer(self, value: str, no_wrap: str) -> Sum:
        """`no_wrap` is the flag without which a sum is not the sum of its widened terms."""
        if (constant := ir.number(value)) is not None:
            return Counter({"": constant})
        if source := self._definitions.get(value):
            if source.opcode in ("sext", "zext"):
                is_signed = source.opcode == "sext"
                either = "nneg" in source.flags
                flag = "nsw nuw" if either else "nsw" if is_signed else "nuw"
                return self._integer(source.value(0), flag)
            is_exact = not no_wrap or bool(source.flags & {*no_wrap.split()})
            if "disjoint" in source.flags or (source.opcode == "add" and is_exact):
                terms = self._integer(source.value(0), no_wrap)
                terms.update(self._integer(source.value(1), no_wrap))
                return terms
            is_product = source.opcode in ("mul", "shl") and is_exact
            if is_product and (factor := ir.number(source.value(1))) is not None:
                factor = 1 << factor if source.opcode == "shl" else factor
                return _times(self._integer(source.value(0), no_wrap), factor)
        return Counter({value: 1})


def _times(terms: Sum, factor: int) -> Sum:
    return Counter({name: coefficient * factor for name, coefficient in terms.items()})
