"""Finds, in SASS, registers that are overwritten while a matrix instruction still reads them.

On sm_90 a warpgroup's product runs on after it is issued, and may take its left factor from four
registers. Triton 3.6 lets a pipelined loop reuse them too early (triton-lang/triton#9433).
"""

import re

from nuvecgen.codegen.bench.sass.listing import parse

# A wait can leave no more groups than this in flight.
_MOST_GROUPS = 8


def products(sass):
    """The positions of the asynchronous matrix instructions."""
    return [at for at, instruction in enumerate(parse(sass)) if instruction.opcode.endswith("GMMA")]


def hazards(sass):
    """Pairs of positions: a matrix instruction, and one that overwrites its factor."""
    code = parse(sass)
    return [(at, write) for at in products(sass) for write in _early_writes(code, at)]


def _early_writes(code, start):
    if not (first := re.fullmatch(r"R(\d+)", code[start].operands[0])):
        return
    factor = {f"R{int(first[1]) + offset}" for offset in range(4)}
    # A state is a position, and how many groups have been committed since the product was issued.
    pending, seen = [(start, 0)], set()
    while pending:
        at, groups = state = pending.pop()
        if state in seen or at == len(code):
            continue
        seen.add(state)
        instruction = code[at]
        if instruction.opcode == "WARPGROUP" and "DEPBAR" in instruction.modifiers:
            if groups > int(instruction.operands[-1], 16) and instruction.guard == "PT":
                continue
        elif not factor.isdisjoint(instruction.results):
            yield at
            continue
        elif instruction.opcode.endswith("GMMA") and "gsb0" in instruction.operands:
            groups = min(groups + 1, _MOST_GROUPS)
        pending += [(following, groups) for following in _successors(instruction, at)]


def _successors(instruction, at):
    is_certain = instruction.guard == "PT"
    if instruction.opcode == "BRA":
        is_certain &= len(instruction.operands) == 1
        return [instruction.target] if is_certain else [instruction.target, at + 1]
    return [] if is_certain and instruction.opcode in ("EXIT", "RET") else [at + 1]
