"""Matrix products and attention: timed beside PyTorch on a GPU, or read from compiled code."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Sequence

if __name__ == "__main__":
    # Triton reads this when it is imported, and cannot compile afterwards.
    os.environ.pop("TRITON_INTERPRET", None)

import torch
from attention_cases import ATTENTIONS
from checking import both_ways, reference
from product_cases import MATMULS, SIZE, Unit
from product_counts import Cost, kernels, our_cost, rival_cost
from racing import Race, Runner, add_race_options, run_races, title
from tables import add_save_option, print_header, print_row, save_results, versions
from timings import OURS, report

from nuvecgen.codegen.bench.timing import Gpu
from nuvecgen.codegen.run.triton_cpu.stand_in import TARGETS

RIVAL = "PyTorch"
PRODUCTS = MATMULS | ATTENTIONS
COLUMNS = (
    "Case",
    "Launches",
    "Programs",
    "Instructions",
    "Spilled bytes",
    "Scratch MiB",
    "Predicted µs",
)
NOTE = f"""From benchmarks/products.py. Ours / Inductor's, as forward + backward, read from code
compiled for sm_90 in bfloat16. These are not timings. product_cases.py and attention_cases.py have
the sizes and the rivals. Programs are those of the main forward kernel. Instructions are what one
of 256 threads issues in the loop without masks, besides matrix instructions: for 128x64 scores,
summed over the backward kernels; for 128x256x64 multiplications, averaged over them; or for each
weight of a matvec. Spills are the most of any kernel, for a thread. Scratch is all buffers but
inputs, outputs and gradients. A ? is a kernel that the counter could not follow.
{versions("torch", "triton")}."""


class ProductRace(Race):
    @classmethod
    def at(cls, name: str, size: int) -> "ProductRace":
        return cls(name, size if PRODUCTS[name].unit in (Unit.STEP, Unit.SCORES) else 1, size)

    def start(self, device: str) -> tuple[list[torch.Tensor], Callable[[str], Runner | None]]:
        case = PRODUCTS[self.op]
        inputs = case.inputs(self.width, device)
        plain = case.unpacked(inputs)
        if case.gradients:
            seeds, expected = reference(case.eager, plain)
        else:
            wide = (x.float() if x.is_floating_point() else x for x in plain)
            seeds, expected = [], [case.eager(*wide)]

        def runner(name: str) -> Runner:
            function, given = case.eager, plain
            if name == OURS:
                function, given = case.ours(self.width), inputs
            elif case.rival:
                function = torch.compile(case.rival(plain), dynamic=False)

            def both() -> list[torch.Tensor]:
                return both_ways(function, given, seeds) if seeds else [function(*given)]

            return Runner(lambda: function(*given), both)

        return expected, runner


def _joined(figures: Iterable[object]) -> str:
    return " + ".join(map(str, figures))


def _cells(cost: Cost) -> list[str]:
    counts = [own.instructions for own in cost.passes if own.instructions]
    return [
        _joined(own.launches for own in cost.passes),
        str(max(cost.passes[0].kernels, key=lambda own: own.shared_bytes).programs),
        _joined(f"{count:.{int(count < 20)}f}" for count in counts) or "-",
        str(max(kernel.spill_bytes for own in cost.passes for kernel in own.kernels)),
        f"{cost.scratch_bytes / 2**20:.1f}".removesuffix(".0"),
        _joined(f"{own.seconds * 1e6:.0f}" if own.seconds else "?" for own in cost.passes),
    ]


def print_costs(names: Sequence[str], save: bool = False) -> None:
    print(NOTE, end="\n\n")
    print_header(COLUMNS)
    rows = []
    for name in names:
        ours = _cells(our_cost(PRODUCTS[name]))
        try:
            theirs = _cells(rival_cost(PRODUCTS[name]))
        except Exception as error:
            print(f"Inductor, {name}: {type(error).__name__}: {error}", file=sys.stderr)
            theirs = ["?"] * len(ours)
        rows.append([name, *map(" / ".join, zip(ours, theirs, strict=True))])
        print_row(rows[-1])
    if save:
        save_results("products", NOTE, COLUMNS, rows)


def print_kernels(names: Sequence[str], targets: Sequence[str]) -> None:
    print("Each of our launches, read from compiled code. These are not timings.")
    print(versions("torch", "triton"), end="\n\n")
    print_header(["Case", "GPU", "Matrix instructions", "Registers", "Spills", "Shared KiB"])
    for name in names:
        for target in targets:
            found = kernels(PRODUCTS[name], target)
            kinds = sorted({kind for kernel in found for kind in kernel.matrix_instructions})
            figures = ((k.registers, k.spill_bytes, k.shared_bytes // 1024) for k in found)
            cells = (" / ".join(map(str, own)) for own in zip(*figures, strict=True))
            print_row([name, target, ", ".join(kinds) or "none", *cells])


def main(arguments: Sequence[str], gpu: Gpu) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OP", help=", ".join(PRODUCTS))
    parser.add_argument(
        "--gpu", nargs="+", choices=TARGETS, help="list our kernels for these, and time nothing"
    )
    parser.add_argument("--size", type=int, default=SIZE, help="of the matrices that are timed")
    add_race_options(parser)
    add_save_option(parser)
    options = parser.parse_args(arguments)
    if unknown := {*options.names} - {*PRODUCTS}:
        parser.error(f"no benchmark is named {min(unknown)}")
    names = options.names or list(PRODUCTS)
    if options.gpu:
        print_kernels(names, options.gpu)
        return 0
    if options.save or (gpu.device == "cuda" and not torch.cuda.is_available()):
        print_costs(names, options.save)
        return 0
    contenders = [OURS, RIVAL]
    races = [ProductRace.at(name, options.size) for name in names]
    rivals = "; ".join(f"{name}: {PRODUCTS[name].rival_name}" for name in names)
    print(f"{RIVAL} stands for the best that it offers. {rivals}.")
    results = run_races(races, contenders, gpu, options.jobs)
    return report(results, contenders, title(gpu), options.out / "products")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Gpu()))
