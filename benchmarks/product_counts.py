"""What a product or an attention costs on an H100, read from compiled code: ours, or Inductor's."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch
from hot_loops import Loop, hot_loops, loop_spans
from product_cases import SIZE, Product, Unit
from torch import Tensor
from torch.utils._pytree import tree_leaves
from triton.compiler import CompiledKernel

from nuvecgen.codegen.bench.counts import Counts, counting
from nuvecgen.codegen.bench.prediction import predict
from nuvecgen.codegen.bench.sass import programs
from nuvecgen.codegen.bench.sass.listing import parse
from nuvecgen.codegen.bench.sass.profile import Profile, profile
from nuvecgen.codegen.bench.sass.threads import Threads
from nuvecgen.codegen.bench.sass.walk import Run, Step, walk
from nuvecgen.codegen.run.triton_cpu import compile_only
from nuvecgen.codegen.run.triton_cpu.stand_in import CompiledLaunch, Pointer

_MATRIX = re.compile(r"\b([HQI]GMMA|UTC[HQI]MMA|[HQID]MMA|v_mfma)")
_UNIT_WARPS = 8


@dataclass(frozen=True)
class Kernel:
    programs: int
    warps: int
    matrix_instructions: tuple[str, ...]
    registers: int
    spill_bytes: int
    shared_bytes: int

    @classmethod
    def of(cls, launch: CompiledLaunch) -> "Kernel":
        kinds = tuple(sorted({*_MATRIX.findall(launch.sass)}))
        usage = launch.registers, launch.spill_bytes, launch.kernel.metadata.shared
        return cls(math.prod(launch.grid), launch.num_warps, kinds, *usage)


@dataclass(frozen=True)
class Pass:
    kernels: list[Kernel]
    launches: int
    """With PyTorch's own."""
    loops: list[Loop]
    instructions: float | None
    """For the case's unit of work."""
    seconds: float | None
    """Predicted, unless the counter lost its way to the operands."""


@dataclass(frozen=True)
class Cost:
    passes: list[Pass]
    """Forward, and backward if there are gradients."""
    scratch_bytes: int
    """Of all that kernels are given, but for inputs, outputs and gradients."""


def kernels(case: Product, target: str, dtype: torch.dtype = torch.bfloat16) -> list[Kernel]:
    """Ours, forward and then backward. One that needs too much shared memory raises."""
    with compile_only(target) as launches:
        inputs = case.inputs(SIZE, "cpu", dtype)
        launches.clear()
        result = case.ours(SIZE)(*inputs)
        if case.gradients:
            torch.autograd.grad(result, inputs[: case.gradients], torch.empty_like(result))
    return [Kernel.of(launch) for launch in launches]


def our_cost(case: Product) -> Cost:
    watch = _Watch()
    with compile_only("sm_90"):
        inputs, function = case.inputs(SIZE, "cpu"), case.ours(SIZE)
    return _cost(case, function, inputs, watch, watch.one_pass)


def rival_cost(case: Product) -> Cost:
    # Only this needs the insides of one version of PyTorch.
    import inductor

    watch = _Watch()
    with compile_only("sm_90"):
        inputs = case.unpacked(case.inputs(SIZE, "cpu"))
    function = case.rival(inputs) if case.rival else case.eager
    if case.unit is Unit.WEIGHT:
        # A template would pad the one row to a tile.
        function = lambda x, weight: (x * weight).sum(-1)  # noqa: E731
    return _cost(case, inductor.compiled(function, watch.one_pass), inputs, watch)


class _Watch:
    """Holds on to each launch's tensors, so that scratch is not freed and mistaken for another."""

    def __init__(self) -> None:
        self.passes: list[Counts] = []
        self.tensors: list[list[Tensor]] = []

    @contextlib.contextmanager
    def one_pass(self) -> Iterator[None]:
        with counting() as counts:
            launcher = CompiledKernel.run.fget

            def run(kernel: CompiledKernel, *arguments: Any) -> None:
                launcher(kernel)(*arguments)
                self.tensors.append([*filter(torch.is_tensor, tree_leaves(arguments))])

            watching = property(lambda kernel: functools.partial(run, kernel))
            with mock.patch.object(CompiledKernel, "run", watching):
                yield
        self.passes.append(counts)


def _cost(
    case: Product,
    function: Callable[..., Tensor],
    inputs: list[Tensor],
    watch: _Watch,
    around: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
) -> Cost:
    with around():
        results = [function(*inputs)]
    if case.gradients:
        results.append(torch.empty_like(results[0]))
        with around():
            results += torch.autograd.grad(results[0], inputs[: case.gradients], results[1])
    storages = {x.untyped_storage().data_ptr(): x for own in watch.tensors for x in own}
    for tensor in (*inputs, *results):
        storages.pop(tensor.untyped_storage().data_ptr(), None)
    scratch = sum(tensor.untyped_storage().nbytes() for tensor in storages.values())
    tensors = iter(watch.tensors)
    for counts in watch.passes:
        counts.profiles = [_profile(launch, next(tensors)) for launch in counts.launches]
    least = sum(tensor.nbytes for tensor in inputs[:3])
    return Cost([_pass(case, counts, least) for counts in watch.passes], scratch)


def _pass(case: Product, counts: Counts, least_bytes: int) -> Pass:
    loops = [loop for launch in counts.launches for loop in hot_loops(launch)]
    issued = [loop.instructions * loop.warps / _UNIT_WARPS for loop in loops]
    instructions = None
    if case.unit is Unit.WEIGHT:
        instructions = counts.instructions / math.prod(case.shapes(SIZE)[1])
    elif case.unit is Unit.SCORES:
        # Each kernel of a backward pass goes over all the scores.
        steps = [128 * 64 / math.prod(loop.tile) for loop in loops]
        instructions = float(np.dot(issued, steps))
    elif case.unit is Unit.STEP:
        steps = [128 * 256 * 64 / loop.multiplications for loop in loops]
        instructions = float(np.dot(issued, steps)) / len(loops)
    launches = len(counts.launches) + len(counts.torch_ops)
    own = [Kernel.of(launch) for launch in counts.launches]
    seconds = float(predict(counts).seconds) if counts.bytes_moved > 0.9 * least_bytes else None
    return Pass(own, launches, loops, instructions, seconds)


def _profile(launch: CompiledLaunch, tensors: Sequence[Tensor]) -> Profile:
    """The counter reads integers as 0, but block masks and lengths say how long a loop runs."""
    places = [at for at, own in enumerate(launch.arguments, 1) if isinstance(own, Pointer)]
    tables = {
        place: tensor.new_empty(0).set_(tensor.untyped_storage()).numpy()
        for place, tensor in zip(places, tensors, strict=True)
        if tensor.dtype == torch.int32
    }
    others: set[int] = set()
    with mock.patch.object(programs, "walk", functools.partial(_walk_reading, tables, others)):
        found = profile(launch)
    # The nearest cache holds a table, so a loop that loads nothing else directly does not wait.
    if not any(others.intersection(span) for span in loop_spans(parse(launch.sass))):
        found.waits = 1
    return found


def _walk_reading(
    tables: Mapping[int, np.ndarray],
    others: set[int],
    listing: str,
    threads: Threads,
    count: int,
    trips: int,
) -> Iterator[Step | Run]:
    """`others` gains the positions of the loads that read no table."""
    code = parse(listing)
    for step in walk(listing, threads, count, trips):
        load = code[step.position] if isinstance(step, Step) else None
        if not load or load.opcode != "LDG" or not step.enabled.any():
            yield step
            continue
        operand = next(own for own in reversed(load.operands) if "[" in own)
        addresses = np.broadcast_to(threads.address(operand), count)
        places, offsets = np.divmod(addresses, 2**programs.ADDRESS_BITS)
        yield step
        if (table := tables.get(places[step.enabled][0])) is None or load.access_bits != 32:
            others.add(step.position)
        else:
            values = table.take(offsets // 4, mode="clip").astype(np.int64) % 2**32
            threads.write(load.results, [values], None if step.enabled.all() else step.enabled)
