"""What a call costs on an H100, counted from its machine code. None of it is a timing."""

from __future__ import annotations

import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nuvecgen.codegen.bench.sass.profile import Profile, profile
from nuvecgen.codegen.run.triton_cpu.patches import Patches
from nuvecgen.codegen.run.triton_cpu.stand_in import CompiledLaunch, compile_only

TARGET = "sm_90"

_MANY_LAUNCHES = 10
_ALLOCATIONS = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
_UNMARKED_VIEWS = ("_unsafe_view", "lift_fresh")
_FIRST_UNREAD = ("copy_", "fill_", "zero_", "zeros_like", "ones_like", "full_like", "new_zeros")
_HOST_SYNCS = ("_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select")
_PRODUCTS = ("mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_")


@dataclass(frozen=True)
class TorchProduct:
    """A matrix product that PyTorch hands to cuBLAS."""

    flops: int
    operand_bits: int
    bytes_moved: int


@dataclass
class Counts:
    launches: list[CompiledLaunch] = field(default_factory=list)
    torch_ops: list[str] = field(default_factory=list)
    """Those that would launch a kernel of PyTorch's. Their instructions are not counted."""
    torch_bytes: int = 0
    torch_products: list[TorchProduct] = field(default_factory=list)
    """They are among `torch_ops`, and their bytes among `torch_bytes`."""
    host_syncs: int = 0
    allocations: list[tuple[weakref.ref[torch.UntypedStorage], int]] = field(default_factory=list)
    """The bytes of each new tensor, in order, and the same below 0 where it is freed."""

    def scratch_bytes(self, results: Sequence[torch.Tensor]) -> int:
        """The most that new tensors hold at once, but for `results`."""
        kept = [tensor.untyped_storage() for tensor in results]
        changes = (size for storage, size in self.allocations if storage() not in kept)
        return max(accumulate(changes, initial=0))

    @cached_property
    def profiles(self) -> list[Profile]:
        """Where a kernel is launched for each of many chunks, the first stands for them all."""
        alike = defaultdict(list)
        for launch in self.launches:
            alike[launch.name, launch.grid].append(launch)
        firsts = {key: profile(own[0]) for key, own in alike.items() if len(own) >= _MANY_LAUNCHES}
        return [firsts.get((own.name, own.grid)) or profile(own) for own in self.launches]

    @property
    def instructions(self) -> int:
        return sum(found.opcodes.total() for found in self.profiles)

    @property
    def matrix_flops(self) -> int:
        in_kernels = sum(found.flops.total() for found in self.profiles)
        return in_kernels + sum(product.flops for product in self.torch_products)

    @property
    def bytes_moved(self) -> int:
        return self.torch_bytes + sum(p.read.total() + p.written.total() for p in self.profiles)

    @property
    def registers(self) -> int:
        return max((launch.registers for launch in self.launches), default=0)

    @property
    def spill_bytes(self) -> int:
        return max((launch.spill_bytes for launch in self.launches), default=0)

    @property
    def access_bits(self) -> int:
        """Nine tenths of the bytes move in accesses of at least this width."""
        widths = sum((found.widths for found in self.profiles), Counter[int]())
        covered = 0
        for bits in sorted(widths, reverse=True):
            covered += widths[bits]
            if covered >= 0.9 * widths.total():
                return bits
        return 0


class _TorchOps(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._counts = counts

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if not (func.is_view or func._schema.is_mutable or name in _UNMARKED_VIEWS):
            for tensor in filter(torch.is_tensor, tree_leaves(result)):
                self._watch(tensor)
        if name in _HOST_SYNCS:
            self._counts.host_syncs += 1
        elif not (func.is_view or name in (*_ALLOCATIONS, *_UNMARKED_VIEWS)):
            self._counts.torch_ops.append(name)
            tensors = filter(torch.is_tensor, tree_leaves((args[name in _FIRST_UNREAD :], result)))
            self._counts.torch_bytes += (moved := sum(tensor.nbytes for tensor in tensors))
            if name in _PRODUCTS:
                right = [*filter(torch.is_tensor, args)][-1]
                flops, bits = 2 * result.numel() * right.shape[-2], 8 * right.element_size()
                self._counts.torch_products.append(TorchProduct(flops, bits, moved))
        return result

    def _watch(self, tensor: torch.Tensor) -> None:
        if tensor.layout == torch.strided:
            allocations, size = self._counts.allocations, tensor.nbytes
            storage = weakref.ref(
                tensor.untyped_storage(), lambda s: allocations.append((s, -size))
            )
            allocations.append((storage, size))


@contextmanager
def counting() -> Iterator[Counts]:
    """Kernels are compiled and not run, so the tensors that they write hold no values."""
    # An op that noticed the mode would take its code path for tracers, and not the eager one.
    unnoticed = Patches()
    unnoticed.set_attr(torch._C, "_len_torch_dispatch_stack", lambda: 0)
    with unnoticed, compile_only(TARGET) as launches, _TorchOps(counts := Counts(launches)):
        yield counts


def count_both_ways(
    call: Callable[[], Sequence[torch.Tensor]], leaves: Sequence[torch.Tensor]
) -> tuple[Counts, Counts]:
    """Forward, then backward through autograd to `leaves`."""
    with counting() as forward:
        outputs = [output for output in call() if output.requires_grad]
    # A scalar is a loss, whose gradient is 1.
    seeds = [torch.empty_like(y) if y.ndim else torch.ones_like(y) for y in outputs]
    with counting() as backward:
        if outputs:
            torch.autograd.grad(outputs, leaves, seeds, allow_unused=True)
    return forward, backward
