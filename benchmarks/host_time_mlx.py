"""Times the host's share of a forward call under MLX, above bare calls of the same kernels.

No kernel runs, so it needs no Mac. Without Metal, MLX takes a kernel only while it exports, which
counts as a transform. Outside one, a function that returns ready arrays stands for both sides'.
"""

import functools
import importlib
import itertools
import time
import timeit
from collections.abc import Callable
from typing import Any

import mlx.core as mx
from tables import print_header, print_row, versions

CALLS, ROUNDS, FIRST_LENGTH = 20, 30, 130

Shapes = Callable[[int], list[Any]]
CASES: dict[str, Shapes] = {
    "swiglu": lambda n: [(2, n, 256), (2, n, 256)],
    "softmax": lambda n: [(2, n)],
    "rms_norm": lambda n: [(2, n, 256), (256,)],
    "layer_norm": lambda n: [(2, n, 256), (256,), (256,)],
    "matmul": lambda n: [(n, 256), (256, 256)],
    "scaled_dot_product_attention": lambda n: [(2, 8, 1, 64), (2, 2, n, 64), (2, 2, n, 64)],
}

_launches: list[Callable[[], Any]] = []
_real_kernel = mx.fast.metal_kernel


class _Kernel:
    """Notes each launch, for the bare side to repeat."""

    is_real = False

    def __init__(self, **definition: Any) -> None:
        self._real, self._ready = _real_kernel(**definition), [mx.array(0)] * 31

    def __call__(self, **options: Any) -> Any:
        _launches.append(functools.partial(self, **options))
        return self._real(**options) if self.is_real else self._ready


def _microseconds(call: Callable[[], Any]) -> float:
    def clear() -> None:
        _launches.clear()

    rounds = timeit.repeat(call, clear, timer=time.thread_time, number=CALLS, repeat=ROUNDS)
    return min(rounds) / CALLS * 1e6


def _above_bare(op: Any, shapes: Shapes, zero: Any) -> str:
    lengths = range(FIRST_LENGTH, FIRST_LENGTH + CALLS * ROUNDS + 1)
    first, *others = ([mx.broadcast_to(zero, shape) for shape in shapes(n)] for n in lengths)
    _launches.clear()
    op(*first)
    bare = sum(map(_microseconds, [*_launches]))
    calls = itertools.repeat(first), iter(others)
    times = (_microseconds(functools.partial(lambda own: op(*next(own)), own)) for own in calls)
    return " / ".join(f"{own - bare:.0f}" for own in times)


def _row(name: str) -> list[str]:
    op = getattr(importlib.import_module(f"nuvecgen.generated.metal_ops.{name}"), name)
    _Kernel.is_real = mx.metal.is_available()
    cells = [name, _above_bare(op, CASES[name], mx.array(0.0))]

    def exported(placeholder: Any) -> Any:
        _Kernel.is_real = True
        cells.extend(_above_bare(op, CASES[name], own) for own in (mx.array(0.0), placeholder))
        return placeholder

    mx.export_function(lambda _: None, exported, mx.array(0.0))
    return cells


def main() -> None:
    mx.fast.metal_kernel = _Kernel
    print("Microseconds of CPU time above bare kernel calls, with the same length / a new one.")
    print(versions("mlx"), end="\n\n")
    print_header(["Op", "No transform", "Constants in a transform", "Traced arrays"])
    for name in CASES:
        print_row(_row(name))


if __name__ == "__main__":
    main()
