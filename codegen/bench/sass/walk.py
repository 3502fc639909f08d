"""Takes threads through a kernel together, as a GPU does, and reports each step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nuvecgen.codegen.bench.sass.arithmetic import Words
from nuvecgen.codegen.bench.sass.listing import (
    INSTRUCTION_BYTES,
    JUMPS,
    Instruction,
    is_predicate,
    parse,
)
from nuvecgen.codegen.bench.sass.steering import steering
from nuvecgen.codegen.bench.sass.threads import UNKNOWN, Lanes, Threads

_FINISHED = 2**62
_MOST_STEPS = 400_000
"""Some seconds of work. A trip of a loop that is only counted takes about ten steps."""


class TooLongError(Exception):
    """A thread loops for longer than can be followed."""


@dataclass(frozen=True)
class Step:
    """An instruction that is about to be executed."""

    position: int
    present: Lanes
    """The threads that reach the instruction. It is issued whether or not its guard holds."""
    enabled: Lanes
    """Those whose guard holds, or is unknown."""


@dataclass(frozen=True)
class Run:
    """Instructions that some threads have gone through in a row, executed or not."""

    positions: slice
    present: Lanes
    is_guess: bool = False
    """It ends in a jump that depends on the values in a tensor."""


def walk(listing: str, threads: Threads, count: int, trips: int) -> Iterator[Step | Run]:
    """After `trips` visits, an instruction is executed only if a jump depends on it.

    The caller may write to `threads` after a step, as the result of a load.
    """
    code, positions = parse(listing), np.zeros(count, np.int64)
    visits, steps = [0] * len(code), 0
    # The threads that are furthest behind go first, so that all meet again after a branch.
    while (start := int(positions.min())) != _FINISHED:
        position, present = start, positions == start
        waiting = int(positions[~present].min(initial=_FINISHED))
        lanes = None if waiting == _FINISHED else present
        while position != waiting and code[position].opcode not in JUMPS:
            visits[position] += 1
            if visits[position] <= trips or position in steering(listing):
                steps += 1
                yield from _execute(code, position, threads, present, lanes)
            position += 1
        if (steps := steps + 1) > _MOST_STEPS:
            raise TooLongError
        if position == waiting:
            yield Run(slice(start, position), present)
            positions[present] = position
            continue
        condition = _condition(code[position], threads)
        is_guess = bool((is_unknown := present & (condition < 0)).any())
        is_taken = np.where(
            is_unknown, is_guess and _skips_rare_path(code, position), condition > 0
        )
        yield Run(slice(start, position + 1), present, is_guess)
        following = np.where(is_taken, _destination(code[position], threads), position + 1)
        positions = np.where(present, following, positions)


def _execute(
    code: Sequence[Instruction],
    position: int,
    threads: Threads,
    present: Lanes,
    lanes: Lanes | None,
) -> Iterator[Step]:
    instruction = code[position]
    guard = threads.read(instruction.guard)
    is_plain = instruction.guard == "PT"
    enabled = present if is_plain else present & (guard != 0)
    # Before the results are written: a load may replace its own address.
    yield Step(position, present, enabled)
    if instruction.opcode == "LDG":
        return
    threads.execute(instruction, lanes if is_plain else enabled)
    if not is_plain and guard.min() < 0:
        unknowns = [UNKNOWN] * len(instruction.results)
        threads.write(instruction.results, unknowns, present & (guard < 0))


def _condition(jump: Instruction, threads: Threads) -> Words:
    condition = threads.read(jump.guard)
    if "DIV" in jump.modifiers:
        return np.zeros_like(condition)
    if jump.operands and is_predicate(jump.operands[0]):
        second = threads.read(jump.operands[0])
        return np.where((condition == 0) | (second == 0), 0, np.minimum(condition, second))
    return condition


def _destination(jump: Instruction, threads: Threads) -> Words | int:
    if jump.opcode == "EXIT":
        return _FINISHED
    if jump.opcode == "RET":
        return threads.read(jump.operands[0]) // INSTRUCTION_BYTES
    return jump.target


def _skips_rare_path(code: Sequence[Instruction], position: int) -> bool:
    """Maths routines keep huge and subnormal arguments for a subroutine or a loop."""
    if code[position].opcode != "BRA":
        return False
    skipped = enumerate(code[position + 1 : code[position].target], position + 1)
    return any(
        other.opcode == "CALL" or (other.opcode == "BRA" and other.target <= place)
        for place, other in skipped
    )
