"""Predicts our times and Liger's on an H100, from the machine code. It needs no GPU."""

import os
import statistics
from collections import defaultdict

# Triton reads this when it is imported, and cannot compile afterwards.
os.environ.pop("TRITON_INTERPRET", None)
# Liger leaves this to the default, and Triton warns that the default will change.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")

import liger
from cases import CASES
from costs import count_liger, count_ours
from options import chosen_shapes, command_line
from tables import add_save_option, print_header, print_row, save_results, versions

COLUMNS = ("Time", "Bound", "Bytes", "Launches", "Instructions", "Registers", "Spills", "Access")
LEGEND = """Predictions for an H100 from its machine code, in bfloat16. They are not timings.
Each cell is forward / backward. Times are in microseconds, without the host's. Bytes and
instructions are per element, spills are bytes per thread, and access is in bits. `+n` launches are
PyTorch's, whose instructions are not counted. The ratio is our time over Liger's."""
SAVED = ("Op", "Width", "Ratio", "Our bytes", "Liger's bytes")
NOTE = f"""From benchmarks/compare.py. Predictions for an H100 in bfloat16, and not timings. The
ratio is our time over Liger's, and bytes are per element, both for forward plus backward. A row of
group_norm is one group of four channels, and a row of rotate_halves or rotate_both is one token's
queries and keys. {versions("triton", "liger-kernel")}."""


def main() -> None:
    parser = command_line(__doc__, CASES)
    parser.add_argument("--kernels", action="store_true", help="list opcodes and bytes by kernel")
    add_save_option(parser)
    options = parser.parse_args()

    print(LEGEND, versions("torch", "triton", "liger-kernel"), sep="\n", end="\n\n")
    print_header(["Op", "Width", "Kernels", *COLUMNS, "Ratio"])
    ratios, saved = defaultdict(list), []
    for case, rows, width in chosen_shapes(options, CASES):
        ours, theirs = count_ours(case, rows, width), count_liger(case, rows, width)
        if theirs:
            ratios[case.name].append(ours.seconds / theirs.seconds)
        ratio = f"{ratios[case.name][-1]:.2f}" if theirs else ""
        print_row([case.name, width, "ours", *ours.cells(), ratio])
        if theirs:
            print_row(["", "", "Liger", *theirs.cells(), ""])
            moved = (f"{cost.bytes_moved / cost.elements:.1f}" for cost in (ours, theirs))
            saved.append([case.name, width, ratio, *moved])
        for cost in filter(None, (ours, theirs) if options.kernels else ()):
            print(*(f"    {line}" for line in cost.kernel_lines()), sep="\n")
    _print_ratios(ratios)
    if options.save:
        save_results("compare", NOTE, SAVED, saved)


def _print_ratios(ratios: dict[str, list[float]]) -> None:
    if liger.functional() is None:
        print(f"\nTo count Liger too, run: {liger.INSTALL}")
    if not ratios:
        return
    print("\nOur predicted time over Liger's, forward plus backward:\n")
    print_header(["Op", "Geometric mean", "Worst"])
    every = [ratio for own in ratios.values() for ratio in own]
    for name, own in {**ratios, "All": every}.items():
        print_row([name, f"{statistics.geometric_mean(own):.2f}", f"{max(own):.2f}"])


if __name__ == "__main__":
    main()
