"""How a Metal thread finds its place in the grid, and its position at each step of a loop."""

from __future__ import annotations

from nuvecgen.codegen.emit.printer import Definitions
from nuvecgen.codegen.kernel.axes import COL, LANE
from nuvecgen.codegen.kernel.thread_products import LANES, LENGTHS, ROWS
from nuvecgen.codegen.kernel.tree import Items
from nuvecgen.codegen.schedule.plan import Stage

_TEAM = {"Team team": "$find_team(group, thread_index, lanes)"}

STRIP_ROWS = {"long row": "first_row + $strip", "bool row_inside": "$strip_inside && $row < rows"}


def span(start: str, end: str) -> Definitions:
    return {"Span span": f"$find_span($team, {start}, {end})"}


def grid(stage: Stage, cols: str) -> Definitions:
    if stage.contraction:
        return {**_TEAM, **_matrices(cols, is_split=bool(stage.pieces))}
    rows = {"long row": "$team.index", "bool row_inside": "$row < rows"}
    if stage.strips:
        rows = _strips(is_tiled=stage.is_tiled, is_kept=bool(stage.strips.kept))
    elif stage.is_tiled or stage.pieces:
        part = "tile" if stage.is_tiled else "piece"
        rows = {
            f"long {part}": "$index_quotient($team.index, rows)",
            "long row": f"$team.index - ${part} * rows",
            "bool row_inside": f"${part} < {part}s",
        }
    return {**_TEAM, **rows, **span("$tile * lanes * ITEMS" if stage.is_tiled else "0", cols)}


def _strips(*, is_tiled: bool, is_kept: bool) -> dict[str, str]:
    block = "$block" if is_tiled else "$team.index"
    return {
        "long block": "$index_quotient($team.index, tiles)",
        "long tile": "$team.index - $block * tiles",
        "long strip": f"$index_quotient({block}, kept_rows)" if is_kept else block,
        "long kept": f"{block} - $strip * kept_rows",
        "bool strip_inside": "$strip < strips",
    }


def _matrices(cols: str, *, is_split: bool) -> Definitions:
    block = "$block" if is_split else "group"
    return {
        "long block": "$index_quotient(group, pieces)",
        "long piece": "group - $block * pieces",
        "Corner corner": f"$find_corner({block}, rows, {cols}, {LANES} * ITEMS)",
        **{f"long {name}": f"$corner.{name}" for name in ("matrix", "first_row", "first_col")},
        "long last_row": f"min($corner.first_row + {ROWS}, rows) - 1",
        "long row": f"$corner.first_row + thread_index / {LANES}",
        "bool row_inside": "$row < rows",
    }


def items(loop: Items, end: str) -> tuple[str, Definitions]:
    """How many steps it takes, and the positions at step `i`."""
    mask = {"bool col_inside": f"$col < {end}"}
    if loop.axes == (COL, LANE):
        return "ITEMS", {"long col": "$column($span, i)", **mask}
    *down, across = loop.axes
    count = LENGTHS.get(across, str(ROWS // LANES))
    if not down:
        return count, {f"long {across}": f"$first_{across} + $team.lane + {LANES} * i", **mask}
    return count, {
        "Cell cell": f"$find_cell<{count}>($team, i, {str(loop.goes_down).lower()})",
        f"long {down[0]}": f"$first_{down[0].removesuffix('_t')} + $cell.down",
        f"long {across}": f"$first_{across} + $cell.across",
        **mask,
    }
