"""Times the large ops beside Liger, flash-linear-attention (FLA) and PyTorch, in bfloat16."""

import argparse
import sys
from collections.abc import Callable, Sequence

import flash_linear
import torch
from checking import both_ways, reference
from large_cases import CASES, FLA, LIGER, PYTORCH, ours
from options import size
from racing import Race, Runner, add_race_options, run_races, title
from timings import OURS, Result, report

from nuvecgen.codegen.bench.timing import Gpu

CONTENDERS = (OURS, LIGER, FLA, PYTORCH)
CONFIGS = 4
"""For each of FLA's kernels. Compiling them all would take longer than `make gpu` allows."""


class LargeRace(Race):
    """Its rows are the case's length."""

    def start(self, device: str) -> tuple[list[torch.Tensor], Callable[[str], Runner | None]]:
        case = CASES[self.op]
        inputs = case.inputs(self.rows, self.width, device)
        seeds, expected = reference(case.reference, inputs)

        def runner(name: str) -> Runner | None:
            if name not in (OURS, case.rival_name):
                return None
            function = ours(self.op) if name == OURS else case.rival
            return Runner(lambda: function(*inputs), lambda: both_ways(function, inputs, seeds))

        return expected, runner

    def run(self, names: Sequence[str], gpu: Gpu, *, is_timed: bool = True) -> Result:
        with flash_linear.tuning_among(CONFIGS):
            return super().run(names, gpu, is_timed=is_timed)


def main(arguments: Sequence[str], gpu: Gpu) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--length", type=size, help="in place of each case's own")
    parser.add_argument("--width", type=size, help="likewise")
    add_race_options(parser)
    options = parser.parse_args(arguments)
    if unknown := {*options.names} - {*CASES}:
        parser.error(f"no benchmark is named {min(unknown)}")
    races = [
        LargeRace(name, options.length or CASES[name].length, options.width or CASES[name].width)
        for name in options.names or CASES
    ]
    heading = f"{title(gpu, 'liger-kernel', 'fla-core')} FLA tunes among {CONFIGS} configs."
    results = run_races(races, CONTENDERS, gpu, options.jobs)
    return report(results, CONTENDERS, heading, options.out / "large")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Gpu()))
