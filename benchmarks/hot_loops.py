"""Finds the loops of a compiled kernel that do its matrix products."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nuvecgen.codegen.bench.sass.listing import Instruction, parse
from nuvecgen.codegen.run.triton_cpu.stand_in import CompiledLaunch

_LOOP = re.compile(r"^( +)[^\n]*scf\.for [^\n]*\n(.*?)^\1\}", re.MULTILINE | re.DOTALL)
_DOT = re.compile(r"tt\.dot .*: tensor<(\d+)x(\d+)x\w+> \* tensor<\d+x(\d+)x")


@dataclass(frozen=True)
class Loop:
    """One trip."""

    warps: int
    instructions: int
    """Of one thread, leaving out those of the tensor cores."""
    products: int
    tile: tuple[int, int]
    """Of the first product's result, which in attention is the scores."""
    multiplications: int
    load_bits: frozenset[int]
    """The widths of its pipelined loads."""
    direct_loads: int


def hot_loops(launch: CompiledLaunch) -> list[Loop]:
    """Of loops that multiply the same tiles, the shortest. The others mask the edges."""
    code = parse(launch.sass)
    bodies = sorted((code[span.start : span.stop] for span in loop_spans(code)), key=len)
    loops = []
    for dots in dict.fromkeys(_dots(launch.kernel.asm["ttir"])):
        work = sum(rows * depth * cols for rows, depth, cols in dots)
        # More than that where ptxas unrolled the loop, or where warps repeat a small tile.
        flops = [sum(own.matrix_flops for own in body) * launch.num_warps for body in bodies]
        least = min(count for count in flops if count >= 2 * work)
        body = bodies[flops.index(least)]
        loops.append(
            Loop(
                launch.num_warps,
                sum(not own.matrix_flops for own in body) * 2 * work // least,
                len(dots),
                (dots[0][0], dots[0][2]),
                work,
                frozenset(own.access_bits for own in body if own.opcode == "LDGSTS"),
                sum(own.opcode == "LDG" for own in body),
            )
        )
    return loops


def loop_spans(code: tuple[Instruction, ...]) -> Iterator[range]:
    for position, own in enumerate(code):
        if own.opcode == "BRA" and own.target < position:
            yield range(own.target, position + 1)


def _dots(text: str) -> Iterator[tuple[tuple[int, ...], ...]]:
    """For each innermost loop that has products, their rows, depth and columns."""
    for _, body in _LOOP.findall(text):
        if inner := list(_dots(body)):
            yield from inner
        elif dots := _DOT.findall(body):
            yield tuple(tuple(map(int, dot)) for dot in dots)
