"""What a kernel holds and moves, from which its launcher chooses a tiling."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.kernel.axes import COL, DEPTH, FEATURE, MOVED_BY
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.settling import given_that
from nuvecgen.codegen.kernel.tree import Collective, Start, Update, descend, loops
from nuvecgen.codegen.schedule.residency import is_above_usual

# Of values that vary along the columns: those loaded or accumulated, and all of them.
_MOST_HELD, _MOST_STEPS = 5, 32
_ALONG_A_TILE = {axis for own in (COL, DEPTH, FEATURE) for axis in MOVED_BY.get(own, (own,))}


def tiles(kernel: Kernel) -> list[Buffer]:
    """The buffers that it reads or writes a tile of at a time."""
    names = (name for name, offset in kernel.accesses if offset.dims & _ALONG_A_TILE)
    return [kernel.plan.buffers[name] for name in dict.fromkeys(names)]


def bulk(kernel: Kernel) -> list[Buffer]:
    """Those of them that it can realign, where rows are ragged."""
    names = (name for name, offset in kernel.accesses if kernel.is_bulk(name, offset))
    return [kernel.plan.buffers[name] for name in dict.fromkeys(names)]


def accumulators(kernel: Kernel) -> int:
    """The most tiles that any one pass keeps."""
    held = {start.state for start in _tile_variables(kernel)}
    passes = (descend(loop.body) for loop in loops(kernel.body))
    return max(sum(isinstance(s, Update) and s.state in held for s, _ in own) for own in passes)


def is_light(kernel: Kernel) -> bool:
    """It holds so few values per element that a thread can take twice as many."""
    meets = any(isinstance(statement, Collective) for statement, _ in descend(kernel.body))
    if meets or any(store.combine for store in kernel.stores):
        return False
    usual = build.negation(is_above_usual(kernel.plan, kernel.stage))
    kernel = replace(kernel, body=given_that(build.terms("and", usual), kernel.body, {}))
    wide = [node for node in kernel.nodes if COL in node.dims and node.type == REAL]
    held = sum(node.op == "load" for node in wide) + len(_tile_variables(kernel))
    return 0 < held <= _MOST_HELD and len(wide) <= _MOST_STEPS


def _tile_variables(kernel: Kernel) -> list[Start]:
    return [own for own, _ in descend(kernel.body) if isinstance(own, Start) and COL in own.shape]
