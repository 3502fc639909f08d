"""The table of docs/accuracy.md. Run this file to measure it again and rewrite it."""

import math
import re
from pathlib import Path

from accuracy_arithmetic import FLOAT64
from accuracy_oracles import ORACLES
from accuracy_points import points_of
from accuracy_sweep import TARGETS, sweep
from accuracy_truth import Truth

ERROR_SEEDS = (0, 1, 2)

_PAGE = Path(__file__).resolve().parents[2] / "docs" / "accuracy.md"
_HEAD = "| Op | Triton | Triton, injected | Metal | Metal, injected |\n|---|---|---|---|---|\n"
_TABLE = re.compile(re.escape(_HEAD) + r"((?:\|.*\n)*)")


def stated_errors():
    """The figures under injection, for the value and the derivatives, by op and target."""
    errors = {}
    for row in _TABLE.search(_PAGE.read_text(encoding="utf-8"))[1].splitlines():
        names, *cells = row.strip("|").split("|")
        for name in re.findall(r"\w+", names):
            for target, cell in zip(TARGETS, cells[1::2], strict=True):
                errors[name, target] = tuple(map(float, cell.split("/")))
    return errors


def _cells(name):
    truth = Truth(name, points_of(name, "float32"), FLOAT64)
    runs = [sweep(truth, target, seeds) for target in TARGETS for seeds in ([None], ERROR_SEEDS)]
    return " | ".join(" / ".join(_rounded_up(worst.ulps) for worst in run) for run in runs)


def _rounded_up(ulps):
    # The oracle's own rounding must not lift 4.0 to 4.1.
    return f"{math.ceil(10 * ulps - 1e-6) / 10:.1f}"


def _rewrite():
    names_by_cells = {}
    for name in ORACLES:
        names_by_cells.setdefault(_cells(name), []).append(f"`{name}`")
    rows = "".join(f"| {', '.join(names)} | {cells} |\n" for cells, names in names_by_cells.items())
    _PAGE.write_text(_TABLE.sub(_HEAD + rows, _PAGE.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    _rewrite()
