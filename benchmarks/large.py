"""Counts the large ops and their rivals without a GPU. gpu_large.py times them on one."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

if __name__ == "__main__":
    # Triton reads this when it is imported, and cannot compile afterwards.
    os.environ.pop("TRITON_INTERPRET", None)

import torch
from cases import Function, as_tuple
from large_cases import CASES, PLANNING, ours
from options import size
from tables import add_save_option, print_header, print_row, save_results, versions
from timings import OURS

from nuvecgen.codegen.bench.counts import TARGET, Counts, count_both_ways
from nuvecgen.codegen.bench.prediction import predict
from nuvecgen.codegen.run.triton_cpu import compile_only

FIGURES = ("Scratch MB", "Launches", "Spilled bytes", "Matrix GFLOP", "GB moved", "Predicted ms")
COLUMNS = ("Case", "Length", "Kernels", *FIGURES, "Not counted")
NOTE = f"""From benchmarks/large.py. large_cases.py has the sizes and the targets. For {TARGET} in
bfloat16, as forward + backward. Scratch is the most that a pass holds of what it allocates, besides
outputs and gradients. Times are uncalibrated predictions, without the host's. PyTorch's own matrix
products, which Liger calls, are charged at the peak of tensor cores or memory. FLA is
flash-linear-attention, with each autotuner held to its config nearest to tiles of 64, 4 warps and
3 stages. {versions("torch", "triton", "liger-kernel", "fla-core")}."""


@dataclass(frozen=True)
class Pass:
    counts: Counts
    scratch_bytes: int


def _count(function: Function, inputs: Sequence[torch.Tensor]) -> list[Pass]:
    leaves, results = [tensor for tensor in inputs if tensor.requires_grad], list[torch.Tensor]()
    for leaf in leaves:
        leaf.register_hook(results.append)

    def call() -> list[torch.Tensor]:
        results.extend(as_tuple(function(*inputs)))
        return results

    return [Pass(counts, counts.scratch_bytes(results)) for counts in count_both_ways(call, leaves)]


def count(name: str, longer: int = 1) -> list[Pass]:
    case = CASES[name]
    with compile_only(TARGET):
        function = ours(name)
    return _count(function, case.inputs(case.length * longer, case.width, "meta"))


def count_rival(name: str, longer: int = 1) -> list[Pass]:
    case = CASES[name]
    inputs = case.inputs(case.length * longer, case.width, "meta")
    if not all(tensor.is_floating_point() for tensor in inputs):
        # Rivals read targets and starts on the host. A narrow case has as many of them.
        narrow = case.inputs(case.length * longer, 1, "cpu")
        inputs = [x if x.is_floating_point() else y for x, y in zip(inputs, narrow, strict=True)]
    with PLANNING[case.rival_name]():
        return _count(case.rival, inputs)


def _figures(own: Pass, follows_data: bool) -> Iterator[str]:
    counts = own.counts
    yield f"{own.scratch_bytes / 1e6:.1f}"
    yield str(len(counts.launches) + len(counts.torch_ops))
    yield str(counts.spill_bytes)
    if follows_data:
        yield from "???"
        return
    yield f"{counts.matrix_flops / 1e9:.1f}"
    yield f"{counts.bytes_moved / 1e9:.2f}"
    yield f"{predict(counts).seconds * 1e3:.2f}"


def _cells(name: str, passes: Sequence[Pass]) -> list[str]:
    bounds = CASES[name].follows_data
    pairs = zip(*(_figures(own, bool(bounds)) for own in passes), strict=True)
    return [*map(" + ".join, pairs), bounds and f"Loops follow {bounds}"]


def rival_cells(name: str, longer: int = 1) -> list[str]:
    rival, blank = CASES[name].rival_name, [""] * len(FIGURES)
    if not rival:
        return ["No rival", *blank, "Neither Liger nor FLA has this op"]
    if rival not in PLANNING:
        return [rival, *blank, "Its kernels are CUDA C++, which the counter cannot compile"]
    try:
        return [rival, *_cells(name, count_rival(name, longer))]
    except Exception as error:
        return [rival, *blank, f"{type(error).__name__}: {' '.join(str(error).split())[-200:]}"]


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument(
        "--longer", type=size, nargs="+", default=[1, 10], help="multiples of each length"
    )
    add_save_option(parser)
    options = parser.parse_args(arguments)
    if unknown := {*options.names} - {*CASES}:
        parser.error(f"no benchmark is named {min(unknown)}")
    print(NOTE, end="\n\n")
    print_header(COLUMNS)
    for name in options.names or CASES:
        rows = []
        for longer in options.longer:
            for cells in ([OURS, *_cells(name, count(name, longer))], rival_cells(name, longer)):
                rows.append([name, CASES[name].length * longer, *cells])
                print_row(rows[-1])
        if options.save:
            save_results("large", NOTE, COLUMNS, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
