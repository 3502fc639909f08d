"""The switch that makes launches count their work, and what they count."""

import contextlib
import operator
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import astuple, dataclass, fields

SHUFFLE_WEIGHT = 2
REDUCTION_WEIGHT = 10  # five rounds of a shuffle and an operation


@dataclass(frozen=True)
class Counts:
    """Instructions, or bytes, summed over threads. costs.py weights the three kinds of op."""

    device_loads: int = 0
    device_load_bytes: int = 0
    device_stores: int = 0
    device_store_bytes: int = 0
    threadgroup_loads: int = 0
    threadgroup_load_bytes: int = 0
    threadgroup_stores: int = 0
    threadgroup_store_bytes: int = 0
    constant_loads: int = 0
    stack_loads: int = 0  # of a thread's arrays that could not become registers
    stack_stores: int = 0
    atomics: int = 0
    float_ops: int = 0
    integer_ops: int = 0
    conversions: int = 0
    branches: int = 0
    shuffles: int = 0
    reductions: int = 0
    matrix_multiplies: int = 0
    matrix_loads: int = 0
    matrix_stores: int = 0
    barriers: int = 0
    simd_barriers: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(operator.add, astuple(self), astuple(other)))

    @property
    def loads(self) -> int:
        """Without those of constants, which a GPU loads once for all threads."""
        return self.device_loads + self.threadgroup_loads + self.stack_loads + self.matrix_loads

    @property
    def stores(self) -> int:
        return self.device_stores + self.threadgroup_stores + self.stack_stores + self.matrix_stores

    @property
    def arithmetic(self) -> int:
        """Without matrix multiplies, which would hide the rest."""
        return self.computation + self.conversions

    @property
    def computation(self) -> int:
        """Arithmetic without conversions, some of which a GPU does as it reads an operand."""
        among_lanes = SHUFFLE_WEIGHT * self.shuffles + REDUCTION_WEIGHT * self.reductions
        return self.float_ops + self.integer_ops + among_lanes


KINDS = tuple(field.name for field in fields(Counts))


@dataclass(frozen=True)
class CountedLaunch:
    entry: str
    groups: int
    threads: int  # in each threadgroup
    counts: Counts


counted_launches: ContextVar[list[CountedLaunch] | None] = ContextVar("counted", default=None)


@contextlib.contextmanager
def counting() -> Iterator[list[CountedLaunch]]:
    """Launches in the block run optimised, with fewer checks, and are added to the list."""
    launches: list[CountedLaunch] = []
    token = counted_launches.set(launches)
    try:
        yield launches
    finally:
        counted_launches.reset(token)
