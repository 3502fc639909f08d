"""How a Triton program finds its place in the grid, and its tile at each step of a loop."""

from __future__ import annotations

from nuvecgen.codegen.emit.printer import Definitions
from nuvecgen.codegen.schedule.plan import Stage

_PROGRAM = "tl.program_id(0).to(tl.int64)"
_DOWN, _ACROSS = "tl.arange(0, ROWS)[:, None]", "tl.arange(0, COLS)[None, :]"
_PIECE = {"piece": "tl.program_id(1).to(tl.int64)"}

ROWS = {"row, row_inside": "_rows($first_row, rows, ROWS)"}
DEPTHS = {"depth, depth_t": "_both_ways($first_depth, DEPTH)"}
FEATURES = {"feature": "first_feature + $channel"}


def columns(end: str, *, may_be_ragged: bool) -> Definitions:
    return {
        "col, col_inside": f"_columns($first_col, {end}, COLS{', $RAGGED' * may_be_ragged})",
        "span": f"($first_col, {end}) if $RAGGED else None",
        "covered": f"tl.minimum($first_col + COLS, {end}) - tl.maximum($first_col, 0)",
    }


def phase_rows(end: str) -> Definitions:
    return {"row, row_inside": f"_rows(tl.cast(first_row, tl.int64), {end}, ROWS)"}


def steps(step: str) -> Definitions:
    return {"first_depth, is_full": f"_step_at({step}, parts, part, DEPTH)", **DEPTHS}


def ragged_start(cols: str) -> str:
    return f"_first_column($first_row, {cols}, $RAGGED)"


def grid(stage: Stage, cols: str, *, may_be_ragged: bool, is_upward: bool) -> Definitions:
    if stage.contraction:
        return _products(cols, has_cols=bool(stage.frame.cols), is_upward=is_upward)
    if stage.strips:
        return _strips(stage, cols, is_kept=bool(stage.strips.kept))
    if stage.phases:
        return {"kept": _PROGRAM, "col": f"{_ACROSS}.to(tl.int64)"}
    if stage.is_looped:
        return {"first_row": f"{_PROGRAM} * ROWS", **ROWS, **_PIECE}
    masks = {"row_inside, col_inside": f"$row < rows, $col < {cols}"}
    if not stage.is_tiled:
        return {"row": f"{_PROGRAM} * ROWS + {_DOWN}", "col": f"{_ACROSS}.to(tl.int64)", **masks}
    ragged = ", $RAGGED" * may_be_ragged
    corner = {"first_row, first_col": f"_find_corner(rows, {cols}, ROWS, COLS{ragged})"}
    if may_be_ragged:
        return {**corner, **ROWS, **columns(cols, may_be_ragged=True)}
    return {**corner, "row": f"$first_row + {_DOWN}", "col": f"$first_col + {_ACROSS}", **masks}


def _products(cols: str, *, has_cols: bool, is_upward: bool) -> Definitions:
    rest = f"{cols} - $first_col" if has_cols else "COLS"
    return {
        "matrix, first_row, first_col": (
            f"_find_tile(rows, {cols}, ROWS, COLS{', upward=True' * is_upward})"
        ),
        "row, row_inside": "_tile_rows($first_row, rows, ROWS)",
        "last_row": "tl.minimum($first_row + ROWS, rows) - 1",
        "col": f"$first_col + {_ACROSS}",
        "col_inside": f"$col < {cols}",
        "last_col": f"tl.minimum($first_col + COLS, {cols}) - 1",
        "tile_inside": f"_is_interior(rows - $first_row, {rest}, ROWS, COLS)",
        "channel": "tl.arange(0, $FEATURES)[None, :].to(tl.int64)",
        **_PIECE,
    }


def _strips(stage: Stage, cols: str, *, is_kept: bool) -> Definitions:
    if not is_kept and not stage.is_tiled:
        return {"strip": _PROGRAM, "col": f"{_ACROSS}.to(tl.int64)", "col_inside": f"$col < {cols}"}
    return {
        "program": _PROGRAM,
        "strip": "$program % strips",
        "kept": "$program // strips" + " % kept_rows" * stage.is_tiled,
        "tile": "$program // strips" + " // kept_rows" * is_kept,
        "col": f"$tile * COLS + {_ACROSS}" if stage.is_tiled else f"{_ACROSS}.to(tl.int64)",
        "col_inside": f"$col < {cols}",
    }
