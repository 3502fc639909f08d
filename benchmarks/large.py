"""Scratch, launches and predicted time of the ops whose plain form does not fit in memory.

python benchmarks/large.py [--longer 10] [CASE...]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from cases import as_tuple
from tables import add_save_option, print_header, print_row, save_results, versions

from nuvecgen.codegen import load
from nuvecgen.codegen.bench.counts import TARGET, Counts, count_both_ways
from nuvecgen.codegen.bench.prediction import predict
from nuvecgen.codegen.run.triton_cpu import compile_only

SPECS = Path(__file__).parent / "specs" / "large"
COLUMNS = (
    "Case",
    "Length",
    "Scratch MB",
    "Launches",
    "Spilled bytes",
    "Matrix TFLOP",
    "GB moved",
    "Predicted ms",
)
NOTE = f"""From benchmarks/large.py, which has the sizes and the targets. For {TARGET} in bfloat16,
as forward + backward. Scratch is what a pass allocates besides its results. Times are uncalibrated
predictions, without the host's. A ? is work in loops that tensors bound.
{versions("torch", "triton")}."""


def half(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="meta", requires_grad=True)


def single(*shape: int) -> torch.Tensor:
    return torch.empty(shape, device="meta", requires_grad=True)


def integers(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.int32, device="meta")


@dataclass(frozen=True)
class Large:
    length: int
    inputs: Callable[[int], list[torch.Tensor]]
    most_bytes: float
    """The target for scratch at that length."""
    params: dict[str, object] = field(default_factory=dict)
    follows_data: bool = False
    """Its loops are bounded by tensors, so that its work cannot be counted."""


CASES = {
    "linear_cross_entropy": Large(
        8192, lambda n: [half(n, 2048), half(128256, 2048), integers(n)], 512e6
    ),
    "state_space": Large(
        2048,
        lambda n: [
            *(half(1, 2048, n), half(1, 2048, n), single(2048, 16)),
            *(half(1, 16, n), half(1, 16, n), single(2048), half(1, 2048, n)),
        ],
        96e6,
    ),
    "gated_linear_attention": Large(
        4096, lambda n: [*(half(1, n, 8, 128) for _ in "qkv"), half(1, n, 8)], 160e6
    ),
    "delta_rule": Large(
        2048, lambda n: [*(half(1, n, 16, 64) for _ in "qkv"), half(1, n, 16), half(1, n, 16)], 96e6
    ),
    "packed_attention": Large(
        16384,
        lambda n: [*(half(n, 16, 128) for _ in "qkv"), integers(33), integers(33)],
        16e6,
        {"causal": True},
        follows_data=True,
    ),
}


@dataclass(frozen=True)
class Pass:
    counts: Counts
    scratch_bytes: int


def count(name: str, longer: int = 1) -> tuple[Pass, Pass]:
    case, path = CASES[name], SPECS / f"{name}.yaml"
    with compile_only(TARGET):
        op = getattr(load(path if path.exists() else name, "triton").module, name)
    inputs, outputs = case.inputs(case.length * longer), list[torch.Tensor]()

    def call() -> list[torch.Tensor]:
        outputs.extend(as_tuple(op(*inputs, **case.params)))
        return outputs

    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    forward, backward = (
        Pass(counts, counts.allocated_bytes - sum(tensor.nbytes for tensor in results))
        for counts, results in zip(count_both_ways(call, leaves), (outputs, leaves), strict=True)
    )
    return forward, backward


def cells(own: Pass, case: Large) -> Iterator[str]:
    counts = own.counts
    yield f"{own.scratch_bytes / 1e6:.0f}"
    yield str(len(counts.launches) + len(counts.torch_ops))
    yield str(counts.spill_bytes)
    if case.follows_data:
        yield from "???"
        return
    yield f"{sum(sum(own.flops.values()) for own in counts.profiles) / 1e12:.1f}"
    yield f"{counts.bytes_moved / 1e9:.2f}"
    yield f"{predict(counts).seconds * 1e3:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES], metavar="CASE")
    parser.add_argument("--longer", type=int, default=1, help="multiplies each length")
    add_save_option(parser)
    arguments = parser.parse_args()
    print(NOTE, end="\n\n")
    print_header(COLUMNS)
    rows = []
    for name in arguments.cases:
        case = CASES[name]
        passes = (cells(own, case) for own in count(name, arguments.longer))
        pairs = map(" + ".join, zip(*passes, strict=True))
        rows.append([name, case.length * arguments.longer, *pairs])
        print_row(rows[-1])
    if arguments.save:
        save_results("large", NOTE, COLUMNS, rows)


if __name__ == "__main__":
    main()
