"""How a Metal thread finds its place in the grid, and its position at each step of a loop."""

from __future__ import annotations

from nuvecgen.codegen.emit.printer import Definitions
from nuvecgen.codegen.kernel.axes import CELL, COL, DEPTH, DEPTH_T, LANE, ROW
from nuvecgen.codegen.kernel.thread_shapes import CELL_ITEMS, Shape, shape_of
from nuvecgen.codegen.schedule.plan import Stage

_TEAM = {"Team team": "$find_team(group, thread_index, lanes)"}

STRIP_ROWS: Definitions = {
    "long row": "first_row + $strip",
    "bool row_inside": "$strip_inside && $row < rows",
}


def phase_rows(end: str) -> Definitions:
    return {"long row": "first_row + $team.index", "bool row_inside": f"$row < {end}"}


def span(start: str, end: str) -> Definitions:
    return {"Span span": f"$find_span($team, {start}, {end})"}


def grid(stage: Stage, cols: str) -> Definitions:
    if stage.contraction:
        return _matrices(shape_of(stage), cols, is_split=bool(stage.pieces))
    if stage.phases:
        team = {"long kept": "group", "Team team": "$find_team(0, thread_index, lanes)"}
        return {**team, **span("0", cols)}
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


def _matrices(shape: Shape, cols: str, *, is_split: bool) -> Definitions:
    block, height = "$block" if is_split else "group", shape.threads // shape.lanes
    if shape.lanes == 4:
        team = {"Place team": "$find_place(thread_index)"}
        own = "8 * $BLOCKS * $team.simd"
    else:
        team = {
            "Team team": f"Team{{0, {shape.lanes}, thread_index % {shape.lanes}, thread_index}}"
        }
        own = f"thread_index / {shape.lanes} * $BLOCKS"
    return {
        "int BLOCKS": shape.blocks,
        "int ROWS": f"{height} * $BLOCKS",
        "int COLS": shape.cols,
        "int DEPTH": str(shape.lanes * shape.depth_items),
        **team,
        "long block": "$index_quotient(group, pieces)",
        "long piece": "group - $block * pieces",
        "Corner corner": f"$find_corner({block}, rows, {cols}, $ROWS, $COLS)",
        **{f"long {name}": f"$corner.{name}" for name in ("matrix", "first_row", "first_col")},
        "long last_row": "min($corner.first_row + $ROWS, rows) - 1",
        "long last_col": f"min($corner.first_col + $COLS, {cols}) - 1",
        "bool tile_inside": f"$first_col + $COLS <= {cols}",
        "long own_row": f"$corner.first_row + {own}",
        "bool has_rows": "$own_row < rows",
        **(_row(shape, "") if shape.has_one_row else {}),
        "Staging staging": "{shared, false, false}",
    }


def _row(shape: Shape, block: str) -> Definitions:
    """A tile repeats the last row, so that every row may be read without a mask."""
    parts = (
        ["$own_row", block and f"8 * {block}", "$team.row"]
        if shape.lanes == 4
        else ["$own_row", block]
    )
    row = " + ".join(filter(None, parts))
    return {"long row": f"min({row}, rows - 1)", "bool row_inside": f"{row} < rows"}


def place(shape: Shape, item: str) -> str:
    """Where one of a thread's items lies within its row of a tile."""
    if shape.lanes == 4:
        return "$team.lane" if item == "0" else f"$item_at($team, {item})"
    return f"{shape.depth_items} * $team.lane" + f" + {item}" * (item != "0")


def items(
    axes: tuple[str, ...], stage: Stage, end: str, goes_down: str
) -> tuple[str, str, Definitions]:
    """A loop's counter, where that ends, and the positions at each step."""
    mask = {"bool col_inside": f"$col < {end}"}
    if axes == (COL, LANE):
        return "i", "ITEMS", {"long col": "$column($span, i)", **mask}
    shape, across = shape_of(stage), axes[-1]
    if axes == (ROW,):
        return "r", "$BLOCKS", _row(shape, "r")
    if len(axes) == 1:
        # With `i` added last, a compiler sees which words of packed items are neighbours.
        at = "$at" if shape.lanes == 4 else place(shape, "i")
        own = {"int at": place(shape, "i"), f"long {across}": f"$first_{across} + {at}"}
        return "i", shape.length(across), own | mask
    down, along = f"$first_{DEPTH} + $cell.down", f"$first_{across} + $cell.across"
    if axes[0] == CELL:
        cell = {"Cell cell": f"$find_cell<$COLS>($team, r, {goes_down})"}
        return "r", "$COLS / 32", {**cell, f"long {DEPTH_T}": down, f"long {across}": along, **mask}
    down, along = f"{down} + ($cell.goes_down ? i : 0)", f"{along} + ($cell.goes_down ? 0 : i)"
    return "i", str(CELL_ITEMS), {f"long {DEPTH_T}": down, f"long {across}": along, **mask}
