"""Starts chosen threads of a launch with its arguments, and reports their memory accesses."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nuvecgen.codegen.bench.sass.arithmetic import Words
from nuvecgen.codegen.bench.sass.listing import parse
from nuvecgen.codegen.bench.sass.threads import UNKNOWN, Threads
from nuvecgen.codegen.bench.sass.walk import Run, Step, walk
from nuvecgen.codegen.run.triton_cpu.stand_in import CompiledLaunch, Pointer

WARP = 32
ADDRESS_BITS = 44
"""The bits of an address above these hold its tensor's position among the arguments, plus 1."""
READS = ("LDG", "LDGSTS", "ATOMG", "RED", "REDG")
WRITES = ("STG", "ATOMG", "RED", "REDG")

_FIRST_PARAMETER = 0x210
"""In the constant bank of sm_90."""


@dataclass(frozen=True)
class Access:
    """A step that reaches global memory."""

    step: Step
    addresses: Words


def follow(
    launch: CompiledLaunch, programs: Words, thread_ids: Words, trips: int
) -> Iterator[Run | Access]:
    """The same threads of each program. Accesses are those of a loop's first `trips` trips."""
    places = np.unravel_index(np.repeat(programs, len(thread_ids)), launch.grid, order="F")
    ids = np.tile(thread_ids, len(programs))
    special = {f"SR_CTAID.{axis}": place for axis, place in zip("XYZ", places, strict=True)}
    special |= {"SR_TID.X": ids, "SR_LANEID": ids % WARP}
    code, threads = parse(launch.sass), Threads(special, _constant_bank(launch))
    integers = [
        position
        for position, argument in enumerate(launch.arguments, 1)
        if isinstance(argument, Pointer) and not argument.holds_floats
    ]
    with np.errstate(all="ignore"):
        for step in walk(launch.sass, threads, len(ids), trips):
            if isinstance(step, Run):
                yield step
                continue
            instruction = code[step.position]
            if instruction.opcode not in (*READS, *WRITES):
                continue
            operand = [operand for operand in instruction.operands if "[" in operand][-1]
            addresses = np.broadcast_to(threads.address(operand), ids.shape)
            yield Access(step, addresses)
            if instruction.opcode == "LDG" and step.enabled.any():
                # Integers are read as 0, which is a valid class id or position.
                is_integer = addresses[step.enabled][0] >> ADDRESS_BITS in integers
                value = np.array([0]) if is_integer else UNKNOWN
                lanes = None if step.enabled.all() else step.enabled
                threads.write(instruction.results, [value] * len(instruction.results), lanes)


def _constant_bank(launch: CompiledLaunch) -> bytes:
    dimensions = struct.pack("<6I", launch.num_warps * WARP, 1, 1, *launch.grid)
    bank = dimensions.ljust(_FIRST_PARAMETER, b"\0")
    header = launch.kernel.asm["ptx"].partition(".entry")[2].partition(")")[0]
    declared = re.findall(r"\.param \.([a-z])(\d+)", header)
    # Triton adds parameters of its own after ours.
    for position, (argument, (kind, bits)) in enumerate(
        zip(launch.arguments, declared, strict=False), 1
    ):
        size = int(bits) // 8
        if isinstance(argument, Pointer):
            argument = (position << ADDRESS_BITS) + argument.offset
        if kind == "f" or isinstance(argument, float):
            packed = np.array(argument, f"<f{size}").tobytes()
        else:
            packed = (argument % 2 ** int(bits)).to_bytes(size, "little")
        bank += bytes(-len(bank) % size) + packed
    return bank
