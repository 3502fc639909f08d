"""Matrix products and attention: timed beside PyTorch on a GPU, or read from compiled code."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

if __name__ == "__main__":
    # Triton reads this when it is imported, and cannot compile afterwards.
    os.environ.pop("TRITON_INTERPRET", None)

import torch
from checking import both_ways, reference
from product_cases import PRODUCTS
from racing import Race, Runner, add_race_options, run_races, title
from tables import print_header, print_row, versions
from timings import OURS, report

from nuvecgen.codegen.bench.timing import Gpu
from nuvecgen.codegen.run.triton_cpu import compile_only
from nuvecgen.codegen.run.triton_cpu.stand_in import TARGETS

RIVAL = "PyTorch"
SIZE = 4096

_MATRIX = re.compile(r"\b(HGMMA|UTCHMMA|HMMA|DMMA|v_mfma)")


@dataclass(frozen=True)
class Compiled:
    name: str
    matrix_instructions: tuple[str, ...]
    has_asynchronous_loads: bool
    registers: int
    spill_bytes: int
    shared_bytes: int


def compiled(name: str, target: str, dtype: torch.dtype = torch.bfloat16) -> list[Compiled]:
    """Each launch, forward and then backward. One that needs too much shared memory raises."""
    with compile_only(target) as launches:
        inputs = PRODUCTS[name].inputs(SIZE, "cpu", dtype)
        launches.clear()
        result = PRODUCTS[name].ours()(*inputs)
        if result.requires_grad:
            torch.autograd.grad(result, inputs, torch.empty_like(result))
    return [
        Compiled(
            launch.name.removeprefix(f"_{PRODUCTS[name].op}_"),
            tuple(sorted({*_MATRIX.findall(launch.sass)})),
            "LDGSTS" in launch.sass,
            launch.registers,
            launch.spill_bytes,
            launch.kernel.metadata.shared,
        )
        for launch in launches
    ]


class ProductRace(Race):
    @classmethod
    def at(cls, name: str, size: int) -> "ProductRace":
        return cls(name, PRODUCTS[name].shapes(size)[0][-2], size)

    def start(self, device: str) -> tuple[list[torch.Tensor], Callable[[str], Runner | None]]:
        case = PRODUCTS[self.op]
        inputs = case.inputs(self.width, device)
        plain = case.unpacked(inputs)
        if case.is_quantized:
            seeds, expected = [], [case.eager(*(x.float() for x in plain))]
        else:
            seeds, expected = reference(case.eager, plain)

        def runner(name: str) -> Runner:
            if name == OURS:
                function, given = case.ours(), inputs
            else:
                function, given = case.rival(plain) if case.rival else case.eager, plain

            def both() -> list[torch.Tensor]:
                return both_ways(function, given, seeds) if seeds else [function(*given)]

            return Runner(lambda: function(*given), both)

        return expected, runner


def print_counts(names: Sequence[str], targets: Sequence[str]) -> None:
    print("Read from compiled code, in bfloat16. These are not timings.")
    print(versions("torch", "triton"), end="\n\n")
    columns = ["Matrix instructions", "Asynchronous loads", "Registers", "Spills", "Shared KiB"]
    print_header(["Op", "GPU", "Launches", *columns])
    for name in names:
        for target in targets:
            kernels = compiled(name, target)
            tiled = [kernel for kernel in kernels if kernel.matrix_instructions]
            kinds = sorted({kind for kernel in tiled for kind in kernel.matrix_instructions})
            figures = ((k.registers, k.spill_bytes, k.shared_bytes // 1024) for k in kernels)
            is_pipelined = tiled and all(kernel.has_asynchronous_loads for kernel in tiled)
            cells = [", ".join(kinds) or "none", "yes" if is_pipelined else "no"]
            cells += [" / ".join(map(str, own)) for own in zip(*figures, strict=True)]
            print_row([name, target, len(kernels), *cells])


def main(arguments: Sequence[str], gpu: Gpu) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OP", help=", ".join(PRODUCTS))
    parser.add_argument(
        "--gpu", nargs="+", choices=TARGETS, help="compile for these, and no timing"
    )
    parser.add_argument("--size", type=int, default=SIZE, help="of the matrices that are timed")
    add_race_options(parser)
    options = parser.parse_args(arguments)
    if unknown := {*options.names} - {*PRODUCTS}:
        parser.error(f"no benchmark is named {min(unknown)}")
    names = options.names or list(PRODUCTS)
    if options.gpu or (gpu.device == "cuda" and not torch.cuda.is_available()):
        print_counts(names, options.gpu or ["sm_90"])
        return 0
    contenders = [OURS, RIVAL]
    races = [ProductRace.at(name, options.size) for name in names]
    rivals = "; ".join(f"{name}: {PRODUCTS[name].rival_name}" for name in names)
    print(f"{RIVAL} stands for the best that it offers. {rivals}.")
    results = run_races(races, contenders, gpu, options.jobs)
    return report(results, contenders, title(gpu), options.out / "products")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Gpu()))
