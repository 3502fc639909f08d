"""benchmarks/results/accuracy.csv. To measure some ops again, or all:

PYTHONPATH=benchmarks python tests/accuracy/accuracy_table.py [OP...]
"""

import math
import sys

from accuracy_arithmetic import FLOAT64
from accuracy_oracles import ORACLES
from accuracy_points import points_of
from accuracy_sweep import TARGETS, sweep
from accuracy_truth import Truth
from tables import read_results, save_results

ERROR_SEEDS = (0, 1, 2)
COLUMNS = ("Op", "Triton", "Triton injected", "Metal", "Metal injected")
NOTE = """From tests/accuracy/accuracy_table.py. The worst float32 error in ULP, rounded up, as
value / derivatives, in Triton's interpreter and the Metal emulator. Injected columns add the
largest errors that a GPU's approximate instructions may make."""


def stated_errors():
    """The figures under injection, for the value and the derivatives, by op and target."""
    return {
        (name, target): tuple(map(float, cell.split("/")))
        for name, *cells in read_results("accuracy")
        for target, cell in zip(TARGETS, cells[1::2], strict=True)
    }


def _cells(name):
    truth = Truth(name, points_of(name, "float32"), FLOAT64)
    runs = [sweep(truth, target, seeds) for target in TARGETS for seeds in ([None], ERROR_SEEDS)]
    return [" / ".join(_rounded_up(worst.ulps) for worst in run) for run in runs]


def _rounded_up(ulps):
    # The oracle's own rounding must not lift 4.0 to 4.1.
    return f"{math.ceil(10 * ulps - 1e-6) / 10:.1f}"


if __name__ == "__main__":
    rows = [[name, *_cells(name)] for name in sys.argv[1:] or ORACLES]
    save_results("accuracy", NOTE, COLUMNS, rows)
