"""Times the host's share of an eager call, ours beside Liger's. It needs no GPU.

Under the stand-in driver a launch does all of Triton's Python work, and then nothing.
"""

import functools
import os
import platform
import statistics
import time
import timeit
from collections.abc import Callable, Sequence

# Triton reads this when it is imported, and cannot compile afterwards.
os.environ.pop("TRITON_INTERPRET", None)
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")

import liger
import torch
from cases import CASES, Case, Function, as_tuple
from checking import both_ways
from options import command_line
from tables import add_save_option, print_header, print_row, save_results, versions

from nuvecgen.codegen.bench.counts import TARGET
from nuvecgen.codegen.run.triton_cpu import compile_only

# PyTorch's own ops really run here, so the tensors are small enough for that not to matter.
ROWS, WIDTH = 4, 256
CALLS, ROUNDS = 10, 150
NAMES = [name for name, case in CASES.items() if case.liger]
COLUMNS = ("Op", "Ours", "Liger", "Ratio")
NOTE = f"""From benchmarks/host_time.py. Microseconds of CPU time for an eager call, as forward
alone / forward plus backward, the best of {ROUNDS} rounds. The ratio is of the second. The CUDA
driver's share is missing on both sides. {platform.machine()},
{versions("torch", "triton", "liger-kernel")}."""


def _calls(case: Case, function: Function, rows: int, width: int) -> list[Callable[[], object]]:
    """Forward with no gradient wanted, and forward plus backward."""
    inputs = case.random_inputs(rows, width, "cpu", torch.bfloat16)
    seeds = [torch.ones_like(output) for output in as_tuple(function(*inputs))]
    detached = [tensor.detach() for tensor in inputs]
    return [functools.partial(function, *detached), lambda: both_ways(function, inputs, seeds)]


def _microseconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The best round of each. Taking turns gives them all the same disturbances."""
    rounds = [
        [timeit.timeit(call, number=CALLS, timer=time.thread_time) for call in calls]
        for _ in range(ROUNDS)
    ]
    return [min(seconds) / CALLS * 1e6 for seconds in zip(*rounds, strict=True)]


def main() -> None:
    parser = command_line(__doc__, NAMES)
    add_save_option(parser)
    options = parser.parse_args()
    if liger.functional() is None:
        parser.error(f"this needs Liger. Run: {liger.INSTALL}")
    torch.set_num_threads(1)
    print(NOTE, end="\n\n")
    print_header(COLUMNS)
    ratios, rows = [], []
    for case in (CASES[name] for name in options.ops or NAMES):
        for width in options.width or [WIDTH]:
            with compile_only(TARGET, records=False), liger.taking_gpu_paths():
                sides = case.ours(), liger.function(case)
                calls = [c for f in sides for c in _calls(case, f, options.rows or ROWS, width)]
                times = _microseconds(calls)
            ratios.append(times[1] / times[3])
            cells = (f"{alone:.0f} / {both:.0f}" for alone, both in (times[:2], times[2:]))
            rows.append([case.name, *cells, f"{ratios[-1]:.2f}"])
            print_row(rows[-1])
    print_row(["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    if options.save:
        save_results("host_time", NOTE, COLUMNS, rows)


if __name__ == "__main__":
    main()
