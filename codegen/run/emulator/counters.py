"""Prices each block of a kernel's optimised IR, and makes the block report that when it runs."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from nuvecgen.codegen.run.emulator import ir
from nuvecgen.codegen.run.emulator.accesses import WIDEST_ACCESS, Addresses, accesses_of
from nuvecgen.codegen.run.emulator.costs import Cost, cost_of, precise_surcharge
from nuvecgen.codegen.run.emulator.counts import KINDS
from nuvecgen.codegen.run.emulator.ir import Instruction

_FUNCTION = re.compile(r"^(define [^\n]*?@([\w.$]+)\([^\n]*\n)(.*?)(?=^})", re.M | re.S)
_ADDRESSING = ("getelementptr", "addrspacecast")
_LOW_BITS_SUFFICE = ("add", "sub", "mul", "shl", "and", "or", "xor")
_FEEDS = {"fmul": ("fadd", "fsub"), "mul": ("add", "sub"), "shl": ("add", "sub")}


def add_counters(llvm: str) -> str:
    def counted(function: re.Match[str]) -> str:
        if ir.library_name(function[2]) is not None:
            return function[0]
        texts = [block.splitlines() for block in function[3].split("\n\n")]
        blocks = [[found for line in text if (found := ir.parse(line))] for text in texts]
        for text, cost in zip(texts, _Function(blocks).costs(), strict=True):
            start = next(i for i, line in enumerate(text) if line[0] == " " and " phi " not in line)
            text[start:start] = (
                f"  call void @emu_count(i32 {KINDS.index(kind)}, i64 {amount}) ; {kind}"
                for kind, amount in (+cost).items()
            )
        return function[1] + "".join("\n".join(text) + "\n" for text in texts)

    return _FUNCTION.sub(counted, llvm) + "declare void @emu_count(i32, i64)\n"


class _Function:
    def __init__(self, blocks: Sequence[Sequence[Instruction]]) -> None:
        self._blocks = blocks
        self._definitions = {each.name: each for block in blocks for each in block if each.name}
        self._addresses = Addresses(self._definitions)
        self._runs = [list(self._addresses.merged(block)) for block in blocks]
        self._users: dict[Instruction, list[Instruction]] = defaultdict(list)
        self._live = self._find_users()

    def costs(self) -> Iterator[Cost]:
        for block, runs in zip(self._blocks, self._runs, strict=True):
            total: Cost = Counter()
            for access, size in runs:
                space = self._addresses.space(access.pointer)
                total[f"{space}_{access.kind}s"] += math.ceil(size / WIDEST_ACCESS)
                total.update(_bytes(space, access.kind, size))
            live = [instruction for instruction in block if instruction in self._live]
            fused = self._fused(live)
            for instruction in live:
                if instruction not in fused and not self._moves_bits(instruction):
                    total.update(self._cost(instruction))
            yield total

    def _find_users(self) -> set[Instruction]:
        """Returns what is still needed once only the first access of a run needs an address."""
        first = {(run.instruction, run.operand) for runs in self._runs for run, _ in runs}
        waiting = [
            each
            for block in self._blocks
            for each in block
            if not each.name or each.opcode in ("call", "load")
        ]
        live = set(waiting)
        for user in waiting:
            merged = {a.operand for a in accesses_of(user) if (user, a.operand) not in first}
            needed = [text for index, text in enumerate(user.operands) if index not in merged]
            for source in filter(None, map(self._definitions.get, ir.names_in(needed))):
                self._users[source].append(user)
                if source not in live:
                    live.add(source)
                    waiting.append(source)
        return live

    def _fused(self, block: Sequence[Instruction]) -> set[Instruction]:
        """The products that become part of a multiply-add."""
        by_sum = {}
        for product in block:
            users = self._users[product]
            if len(users) == 1 and users[0].opcode in _FEEDS.get(product.opcode, ()):
                by_sum[users[0]] = product
        return {by_sum[each] for each in block if each in by_sum and not self._is_wide(each)}

    def _cost(self, instruction: Instruction) -> Cost:
        if instruction.opcode == "getelementptr" and not self._only_addresses(instruction):
            space = self._addresses.space(instruction.operands[1])
            return Counter(integer_ops=2 if space in ("device", "constant") else 1)
        name = ir.library_name(instruction.callee)
        if name == "precise":
            return precise_surcharge(self._definitions.get(instruction.value(0)))
        if name in ("matrix_load", "matrix_store"):
            return self._matrix_access(instruction, name.removeprefix("matrix_"))
        return cost_of(instruction, self._is_wide(instruction))

    def _matrix_access(self, call: Instruction, kind: str) -> Cost:
        if kind == "load" and call.value(3) != "0":
            return Counter()  # the call for the first element pays for both
        element = call.type if kind == "load" else call.operands[3].split()[0]
        size = 2 * (ir.size_of(element) or 4)
        cost = _bytes(self._addresses.space(call.operands[0]), kind, size)
        # Transposed, a lane's two elements are not neighbours.
        cost[f"matrix_{kind}s"] = 1 if call.value(2) == "false" else 2
        return cost

    def _only_addresses(self, pointer: Instruction) -> bool:
        """Whether accesses can add its offset themselves, as they can a base and an index."""

        def absorbs(user: Instruction) -> bool:
            if user.opcode in _ADDRESSING:
                indices = map(user.value, range(2, len(user.operands)))
                return None not in map(ir.number, indices) and self._only_addresses(user)
            return user.opcode in ("load", "store", "call")

        return all(map(absorbs, self._users[pointer]))

    def _is_wide(self, instruction: Instruction) -> bool:
        is_select = instruction.opcode == "select"
        type_ = instruction.operands[1].split()[0] if is_select else instruction.type
        if type_ not in ("i64", "i128"):
            return False
        return instruction.opcode not in _LOW_BITS_SUFFICE or not self._is_narrowed(instruction)

    def _is_narrowed(self, value: Instruction) -> bool:
        """Whether only its low 32 bits matter. Only device and constant addresses have 64."""

        def narrows(user: Instruction) -> bool:
            if user.opcode == "getelementptr":
                return self._addresses.space(user.operands[1]) in ("threadgroup", "stack")
            return user.opcode == "trunc" or (
                user.opcode in _LOW_BITS_SUFFICE and self._is_narrowed(user)
            )

        return all(map(narrows, self._users[value]))

    def _moves_bits(self, instruction: Instruction) -> bool:
        """Whether it only takes 16- or 32-bit registers out of a wider value, or puts them in.

        LLVM copies a small vector as one integer, where a GPU names the registers that hold it.
        """
        if instruction.opcode == "lshr" and _shifts_by_registers(instruction):
            return all(
                user.opcode == "trunc" and user.target_type in ("i16", "i32")
                for user in self._users[instruction]
            )
        is_join = instruction.opcode in ("shl", "or") and self._is_packed(instruction)
        return is_join and all(
            user.opcode == "store" or (user.opcode == "or" and self._moves_bits(user))
            for user in self._users[instruction]
        )

    def _is_packed(self, value: Instruction | None) -> bool:
        if value is None or value.opcode not in ("zext", "shl", "or"):
            return False
        if value.opcode == "zext":
            return value.type in ("i16", "i32")
        if value.opcode == "shl":
            part = self._definitions.get(value.value(0))
            return _shifts_by_registers(value) and self._is_packed(part)
        parts = (self._definitions.get(value.value(index)) for index in (0, 1))
        return "disjoint" in value.flags and all(map(self._is_packed, parts))


def _shifts_by_registers(shift: Instruction) -> bool:
    return (ir.number(shift.value(1)) or 1) % 16 == 0


def _bytes(space: str, kind: str, size: int) -> Cost:
    name = f"{space}_{kind}_bytes"
    return Counter({name: size} if name in KINDS else {})
