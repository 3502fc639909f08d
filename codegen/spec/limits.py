"""How large a spec may be. docs/reference/limits.md lists these."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nuvecgen.codegen.errors import Location, SpecError


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    advice: str = ""

    def check(self, found: int, location: Location) -> None:
        if found > self.most:
            message = f"Too many {self.what}: {found:,}, and the limit is {self.most:,}."
            raise SpecError(location, f"{message} {self.advice}".strip())


_SPLIT_LINE = "Name some parts, on lines of their own."
_SPLIT_OP = "Split the op."

FILE_BYTES = Limit(256 * 1024, "bytes in the file")
YAML_DEPTH = Limit(20, "levels of YAML")
YAML_NODES = Limit(50_000, "YAML nodes, with aliases written out")
YAML_TEXT = Limit(FILE_BYTES.most, "characters, with aliases written out")

ASSIGNMENTS = Limit(2000, "assignments", _SPLIT_OP)
BRACKETS = Limit(100, "levels of brackets", _SPLIT_LINE)
TERMS = Limit(1000, "terms in one expression", _SPLIT_LINE)
OPERATORS = Limit(10_000, "operators in one expression", _SPLIT_LINE)

OP_NAME = Limit(100, "characters in the name of an op")
TENSORS = Limit(64, "inputs and outputs", _SPLIT_OP)
PARAMS = Limit(48, "params", _SPLIT_OP)
DIMENSIONS = Limit(16, "dimensions", "`...` can stand for those that no formula names.")
VARIANTS = Limit(1024, "combinations of dtypes", "Share type variables, or narrow `dtypes`.")
STACKED = Limit(256, "values in a `stack`")

CALL_DEPTH = Limit(32, "levels of calls")
STEPS = Limit(100_000, "steps, with calls written out, over all kinds of dtype", _SPLIT_OP)
GRAPH_NODES = Limit(100_000, "steps in a derivative", _SPLIT_OP)
PASSES = Limit(64, "reductions, scans and scatters that each wait for the last", _SPLIT_OP)
BRANCHES = Limit(100, "`if` conditions that one step stands under", _SPLIT_OP)
HOST_DEPTH = Limit(100, "levels in a size, a default or a condition, with names written out")
HOST_STEPS = Limit(10_000, "steps in a size, a default or a condition, with names written out")


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Room for a visitor of syntax trees, whose depth the limits above bound."""
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous, 5 * OPERATORS.most))
    try:
        yield
    finally:
        sys.setrecursionlimit(previous)
