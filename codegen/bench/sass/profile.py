"""Counts the instructions and the memory accesses of a whole launch.

The first and last thread of each program are followed, which sorts the programs into kinds:
interior, last in a row, idle. Then every thread of one program of each kind is followed. A long
loop's trips are all counted, and its accesses are extrapolated from the first of them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nuvecgen.codegen.bench.sass.arithmetic import Words
from nuvecgen.codegen.bench.sass.listing import Instruction, parse
from nuvecgen.codegen.bench.sass.programs import ADDRESS_BITS, READS, WARP, WRITES, Access, follow
from nuvecgen.codegen.bench.sass.threads import Lanes
from nuvecgen.codegen.bench.sass.walk import TooLongError as TooLongError
from nuvecgen.codegen.run.triton_cpu.stand_in import CompiledLaunch, Pointer

_MOST_PROGRAMS = 4096
"""Of a larger grid, a seeded sample of this many is sorted into kinds."""
_MOST_KINDS = 32
_SORTING_STEPS, _COUNTING_STEPS = 20_000, 100_000
"""At most about this many instructions are executed in full."""
_FEWEST_TRIPS = 4


@dataclass
class Profile:
    opcodes: Counter[str] = field(default_factory=Counter)
    """An instruction that a warp issues counts 32 times."""
    read: Counter[str] = field(default_factory=Counter)
    """Bytes, by the name of the kernel's argument."""
    written: Counter[str] = field(default_factory=Counter)
    widths: Counter[int] = field(default_factory=Counter)
    """Bytes, by the bits of one thread's access."""
    guesses: int = 0
    """How many of the instructions are jumps that depend on the values in a tensor."""
    flops: Counter[int] = field(default_factory=Counter)
    """On the tensor cores, by the bits of an operand."""
    stack_bytes: int = 0
    """What threads store to their stacks and load from them."""
    waits: float = 0
    """How often the average program waits for memory: once, and in each trip of a loop that loads
    straight into registers."""
    lengths: list[int] = field(default_factory=list, repr=False)
    """The instructions of each program's first thread, in launch order. A large grid is sampled."""


def profile(launch: CompiledLaunch) -> Profile:
    if not (total := math.prod(launch.grid)):
        return Profile()
    code = parse(launch.sass)
    sample = np.sort(np.random.default_rng(0).choice(total, min(total, _MOST_PROGRAMS), False))
    traits = _traits(launch, sample)
    programs, counts = _kinds_of_program(sample, traits)
    found, weights = Profile(lengths=traits[:, 0].tolist()), counts * total / len(sample)

    def warps(present: Lanes) -> float:
        return float(present.reshape(len(programs), -1, WARP).any(axis=2).sum(axis=1) @ weights)

    issued, watched = np.zeros((2, len(code)))
    accesses = Counter[tuple[int, int]]()
    threads, trips = np.arange(launch.num_warps * WARP), _trips(launch, _COUNTING_STEPS)
    for event in follow(launch, programs, threads, trips):
        if isinstance(event, Access):
            watched[event.step.position] += warps(event.step.present)
            for tensor, count in _distinct_accesses(event, weights).items():
                accesses[event.step.position, tensor] += count
        else:
            issued[event.positions] += (count_of_warps := warps(event.present))
            found.guesses += round(WARP * count_of_warps) * event.is_guess

    requests = Counter[tuple[bool, int, int]]()
    for (position, tensor), count in accesses.items():
        opcode, bits = code[position].opcode, code[position].access_bits
        moved = round(count * issued[position] / watched[position]) * bits // 8
        requests[False, tensor, bits] += moved * (opcode in READS)
        requests[True, tensor, bits] += moved * (opcode in WRITES)
    _add_traffic(found, launch, +requests)
    _add_instructions(found, code, issued)
    found.waits = 1 + _repeated_loads(code, issued) / (total * launch.num_warps)
    return found


def _has_products(launch: CompiledLaunch) -> bool:
    return "tt.dot" in launch.kernel.asm["ttir"]


def _trips(launch: CompiledLaunch, steps: int) -> int:
    """A product's operands count once, so more of its trips would tell nothing new."""
    affordable = 0 if _has_products(launch) else steps // len(parse(launch.sass))
    return max(affordable, _FEWEST_TRIPS)


def _traits(launch: CompiledLaunch, programs: Words) -> Words:
    """For each program, the instructions of its first and last thread, and then their accesses."""
    work = np.zeros((2, 2 * len(programs)), np.int64)
    threads = np.array([0, launch.num_warps * WARP - 1])
    for event in follow(launch, programs, threads, _trips(launch, _SORTING_STEPS)):
        if isinstance(event, Access):
            work[1] += event.step.enabled
        else:
            work[0] += event.present * (event.positions.stop - event.positions.start)
    return np.hstack([*work.reshape(2, -1, 2)])


def _kinds_of_program(programs: Words, traits: Words) -> tuple[Words, Words]:
    """One program of each kind, and how many it stands for."""
    kinds = np.unique(traits, axis=0, return_inverse=True)[1].ravel()
    if kinds.max() < _MOST_KINDS:
        groups = [programs[kinds == kind] for kind in range(kinds.max() + 1)]
    else:
        # Causal attention has a kind for each block of queries. Those of like length are merged.
        groups = np.array_split(programs[np.argsort(kinds, kind="stable")], _MOST_KINDS)
    return np.array([own[len(own) // 2] for own in groups]), np.array([*map(len, groups)])


def _add_instructions(found: Profile, code: Sequence[Instruction], issued: np.ndarray) -> None:
    for position in np.flatnonzero(issued).tolist():
        instruction, threads = code[position], round(WARP * issued[position])
        found.opcodes[instruction.opcode] += threads
        if flops := instruction.matrix_flops:
            found.flops[instruction.matrix_operand_bits] += flops * threads // WARP
        if instruction.opcode in ("LDL", "STL"):
            found.stack_bytes += threads * instruction.access_bits // 8


def _repeated_loads(code: Sequence[Instruction], issued: np.ndarray) -> float:
    """Over all warps, the trips of loops that load into registers, but for each loop's first."""
    total = 0.0
    for position, own in enumerate(code):
        if own.opcode == "BRA" and 0 < own.target < position:
            body = range(own.target, position)
            if any(code[at].opcode == "LDG" and issued[at] for at in body):
                total += max(min(issued[own.target] - issued[own.target - 1], issued[position]), 0)
    return total


def _distinct_accesses(access: Access, weights: np.ndarray) -> Mapping[int, int]:
    """By tensor. Threads of a program that ask for one address share one access."""
    counts: Counter[int] = Counter()
    shape = (len(weights), -1)
    rows = access.addresses.reshape(shape), access.step.enabled.reshape(shape)
    for row, enabled, weight in zip(*rows, weights, strict=True):
        asked = row[enabled]
        places = np.concatenate([np.unique(asked[asked >= 0]), asked[asked < 0]])
        tensors, repeats = np.unique(np.maximum(places, 0) >> ADDRESS_BITS, return_counts=True)
        for tensor, count in zip(tensors, repeats, strict=True):
            counts[int(tensor)] += round(count * weight)
    return counts


def _add_traffic(
    found: Profile, launch: CompiledLaunch, requests: Mapping[tuple[bool, int, int], int]
) -> None:
    pointers = {n: p for n, p in enumerate(launch.arguments, 1) if isinstance(p, Pointer)}
    largest = max(pointer.elements for pointer in pointers.values())
    is_product = _has_products(launch)
    totals: Counter[tuple[bool, int]] = Counter()
    for (is_write, tensor, _), count in requests.items():
        totals[is_write, tensor] += count
    for (is_write, tensor, bits), count in requests.items():
        pointer = pointers.get(tensor)
        if pointer and (2 * pointer.elements <= largest or (is_product and not is_write)):
            # Many programs ask for a weight or a product's operand, and the cache serves them.
            count = min(count, count * pointer.bytes // totals[is_write, tensor])
        (found.written if is_write else found.read)[pointer.name if pointer else "?"] += count
        found.widths[bits] += count
