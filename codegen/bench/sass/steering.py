"""Finds the few instructions that decide a kernel's jumps. They alone give its trip counts."""

from __future__ import annotations

import functools
from collections import defaultdict

from nuvecgen.codegen.bench.sass.listing import JUMPS, Instruction, parse
from nuvecgen.codegen.bench.sass.threads import destinations, sources


@functools.lru_cache(maxsize=16)
def steering(listing: str) -> frozenset[int]:
    """The positions of the jumps, and of every instruction whose result can reach one."""
    code = parse(listing)
    before, written = _predecessors(code), [destinations(own) for own in code]
    found = {position for position, own in enumerate(code) if own.opcode in JUMPS}
    # A pair is a register whose value is needed on reaching a position.
    pending = [(position, name) for position in found for name in sources(code[position])]
    seen = set(pending)
    while pending:
        position, name = pending.pop()
        for earlier in before[position]:
            needed = {name}
            if name in written[earlier]:
                found.add(earlier)
                is_certain = code[earlier].guard == "PT"
                needed = sources(code[earlier]) | (set() if is_certain else needed)
            new = {(earlier, own) for own in needed} - seen
            seen |= new
            pending += new
    return frozenset(found)


def _predecessors(code: tuple[Instruction, ...]) -> dict[int, list[int]]:
    before = defaultdict(list)
    returns = [position for position, own in enumerate(code) if own.opcode == "RET"]
    for position, own in enumerate(code):
        if own.opcode in ("BRA", "CALL"):
            before[own.target].append(position)
        if own.opcode == "CALL":
            before[position + 1] += returns
        before[position + 1].append(position)
    return before
