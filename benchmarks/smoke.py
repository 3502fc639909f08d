"""Runs each op of the benchmarks once, both ways, against PyTorch. It times nothing."""

import argparse
import sys
from collections.abc import Sequence

from cases import CASES
from gpu import RowRace
from options import size
from products import PRODUCTS, ProductRace
from racing import RIGHT, add_race_options, run_races, title
from timings import OURS

from nuvecgen.codegen.bench.timing import Gpu


def main(arguments: Sequence[str], gpu: Gpu) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=size, default=1024, help="rows, and their width")
    add_race_options(parser)
    options = parser.parse_args(arguments)
    races = [ProductRace.at(name, options.size) for name in PRODUCTS]
    races += [RowRace(name, options.size, options.size) for name in CASES]
    options.out.mkdir(parents=True, exist_ok=True)
    status = 0
    with (options.out / "smoke.txt").open("w", buffering=1) as log:

        def say(line: str) -> None:
            print(line)
            print(line, file=log)

        say(title(gpu))
        for result in run_races(races, [OURS], gpu, options.jobs, is_timed=False):
            say(f"{result.op}: {result.timings[OURS]}")
            status |= result.timings[OURS] != RIGHT
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], Gpu()))
