"""Times our Triton kernels beside Liger, torch.compile and eager PyTorch, in bfloat16."""

import functools
import sys
from collections.abc import Callable, Sequence

import liger
import torch
from cases import CASES, Case, Function, as_tuple
from checking import both_ways, reference
from options import chosen_shapes, command_line
from racing import Race, Runner, add_race_options, run_races, title
from timings import OURS, report

from nuvecgen.codegen.bench.timing import Gpu


@functools.cache
def _compiled(name: str) -> Function:
    return torch.compile(CASES[name].eager, dynamic=False, fullgraph=True)


CONTENDERS: dict[str, Callable[[Case], Function | None]] = {
    OURS: lambda case: case.ours(),
    "Liger": liger.function,
    "torch.compile": lambda case: _compiled(case.name),
    "Eager": lambda case: case.eager,
}


class RowRace(Race):
    def start(self, device: str) -> tuple[list[torch.Tensor], Callable[[str], Runner | None]]:
        case = CASES[self.op]
        draw = functools.partial(case.random_inputs, self.rows, self.width, device, torch.bfloat16)
        seeds, expected = reference(case.eager, draw())

        def runner(name: str) -> Runner | None:
            function = CONTENDERS[name](case)
            if function is None:
                return None
            # Each contender gets tensors of its own, since Liger overwrites inputs and seeds.
            dtypes = [output.dtype for output in as_tuple(function(*draw()))]
            own_seeds = [seed.to(t, copy=True) for seed, t in zip(seeds, dtypes, strict=True)]
            inputs = draw()
            return Runner(lambda: function(*inputs), lambda: both_ways(function, inputs, own_seeds))

        return expected, runner


def main(arguments: Sequence[str], gpu: Gpu) -> int:
    parser = command_line(__doc__, CASES)
    add_race_options(parser)
    options = parser.parse_args(arguments)
    if liger.functional() is None:
        print(f"To time Liger too, run: {liger.INSTALL}", file=sys.stderr)
    races = [RowRace(case.name, *shape) for case, *shape in chosen_shapes(options, CASES)]
    heading, names = title(gpu, "liger-kernel"), list(CONTENDERS)
    return report(run_races(races, names, gpu, options.jobs), names, heading, options.out / "rows")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Gpu()))
