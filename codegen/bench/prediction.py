"""Predicts the time that an H100 SXM takes for counted launches. The host's time is left out.

    with counting() as counts:
        kernel[grid](...)
    predict(counts).seconds

docs/reference/performance.md gives the model's error, and says which figures were fitted.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from nuvecgen.codegen.bench.counts import Counts
from nuvecgen.codegen.bench.sass.profile import Profile
from nuvecgen.codegen.bench.sass.programs import WARP
from nuvecgen.codegen.run.triton_cpu.stand_in import CompiledLaunch

_PROCESSORS = 132
_HERTZ = 1.83e9
_SCHEDULERS = 4
"""Of one processor. Each issues one warp's instruction in a clock."""
_FLOPS_PER_CLOCK = {8: 8192, 16: 4096, 32: 2048, 64: 256}
"""Of one processor's tensor cores, by the bits of an operand."""
_REGISTERS, _SHARED_BYTES, _WARPS, _PROGRAMS = 65_536, 228 * 1024, 64, 32
"""The most that one processor holds."""

_BYTES_PER_SECOND = 3.03e12
_PROCESSOR_BYTES_PER_SECOND = 32 * _HERTZ
_MEMORY_LATENCY = 0.6e-6
_PASS_SECONDS, _LAUNCH_SECONDS = 4e-6, 2e-6
_STACK_SHARE = 0.7
"""The share of the stack's traffic that is charged as memory's. The caches take the rest."""


class Bound(StrEnum):
    MEMORY = "memory"
    ISSUE = "instruction issue"
    TENSOR_CORES = "tensor cores"
    LAUNCHES = "launches"
    PROGRAMS = "too few programs"


@dataclass(frozen=True)
class Prediction:
    seconds: float
    bound: Bound
    """What accounts for the most of that time."""


def predict(counts: Counts) -> Prediction:
    """Launches run one after another. PyTorch's own run at the peak of memory or tensor cores."""
    launches = len(counts.launches) + len(counts.torch_ops)
    seconds: dict[Bound, float] = defaultdict(float)
    seconds[Bound.LAUNCHES] = _PASS_SECONDS * bool(launches) + _LAUNCH_SECONDS * launches
    seconds[Bound.MEMORY] = counts.torch_bytes / _BYTES_PER_SECOND
    for product in counts.torch_products:
        memory = product.bytes_moved / _BYTES_PER_SECOND
        tensor = product.flops / (_FLOPS_PER_CLOCK[product.operand_bits] * _PROCESSORS * _HERTZ)
        if tensor > memory:
            seconds[Bound.MEMORY] -= memory
            seconds[Bound.TENSOR_CORES] += tensor
    for own in map(predict_kernel, counts.launches, counts.profiles):
        seconds[own.bound] += own.seconds
    return Prediction(sum(seconds.values()), max(seconds, key=seconds.__getitem__))


def predict_kernel(launch: CompiledLaunch, found: Profile) -> Prediction:
    """The time for which a kernel runs, without that of launching it."""
    if not (programs := math.prod(launch.grid)):
        return Prediction(0, Bound.LAUNCHES)
    moved = found.read.total() + found.written.total() + _STACK_SHARE * found.stack_bytes
    tensor_clocks = sum(flops / _FLOPS_PER_CLOCK[bits] for bits, flops in found.flops.items())
    memory = moved / _BYTES_PER_SECOND
    tensor = tensor_clocks / (_PROCESSORS * _HERTZ)
    issue = found.opcodes.total() / WARP / (_SCHEDULERS * _PROCESSORS * _HERTZ)

    # Those hold for a full chip. The kernel ends when its busiest processor does.
    share = _busiest_share(found.lengths, programs)
    resident = min(resident_programs(launch), math.ceil(programs / _PROCESSORS))
    schedulers = min(resident * launch.num_warps, _SCHEDULERS)
    computing = (tensor + issue) * share * _PROCESSORS * _SCHEDULERS / schedulers
    waiting = math.ceil(programs / (resident * _PROCESSORS)) * found.waits * _MEMORY_LATENCY
    # The tensor cores stand idle while a wave waits for its operands.
    working = computing + waiting if tensor else max(computing, waiting)
    seconds = max(memory, moved * share / _PROCESSOR_BYTES_PER_SECOND, working)

    if seconds > 2 * max(memory, tensor + issue):
        return Prediction(seconds, Bound.PROGRAMS)
    if memory >= tensor + issue:
        return Prediction(seconds, Bound.MEMORY)
    return Prediction(seconds, Bound.TENSOR_CORES if tensor > issue else Bound.ISSUE)


def resident_programs(launch: CompiledLaunch) -> int:
    """How many programs one processor holds at a time."""
    # Registers are given out eight at a time, and the driver keeps 1 KiB for each program.
    registers = 8 * math.ceil(launch.registers / 8) * WARP * launch.num_warps
    shared: int = launch.kernel.metadata.shared + 1024
    limits = _REGISTERS // registers, _SHARED_BYTES // shared, _WARPS // launch.num_warps
    return max(min(*limits, _PROGRAMS), 1)


def _busiest_share(lengths: Sequence[int], programs: int) -> float:
    """Of all the work, if each program in turn goes to the processor that is free first."""
    ends = [0] * _PROCESSORS
    for length in lengths:
        heapq.heapreplace(ends, ends[0] + length)
    # The tail is as long after all programs as after a sample of them.
    tail = max(ends) - sum(ends) / _PROCESSORS
    return 1 / _PROCESSORS + tail / (sum(ends) * programs / len(lengths))
