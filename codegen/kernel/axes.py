"""The axes along which a kernel's values vary.

Running values vary along `lane`, which has one slot per column of a tile or per thread. A product's
tiles are `row` by `depth`, and `depth_t` by `col`: a transposed axis is another axis. Those of an
inner product are `row` by `feature`, and `depth_t` by `feature`. If one tile holds all features,
that axis is `channel`, or `col` where the result has them too.
"""

from __future__ import annotations

from nuvecgen.codegen.graph.dtypes import BOOL, INDEX
from nuvecgen.codegen.graph.node import Node, make, walk

ROW, COL, LANE = "row", "col", "lane"
KEPT, STRIP, TILE, PIECE = "kept", "strip", "tile", "piece"
DEPTH, DEPTH_T, FEATURE = "depth", "depth_t", "feature"
CHANNEL, MATRIX, LAP = "channel", "matrix", "lap"
STEP = "step"
"""Counts the steps that a kernel which carries states has taken."""
PART = "tiles"
"""Takes the full tiles along the depth, and then those that need masks."""
FIRST_ROW, LAST_ROW, FIRST_COL, LAST_COL = "first_row", "last_row", "first_col", "last_col"
TILE_AXES = frozenset((ROW, COL, DEPTH, DEPTH_T, FEATURE, CHANNEL))
CELL = "cell"
"""Counts the groups of neighbours in a right operand that one thread stages."""
SPAN = "span"
"""The columns that a thread holds at one time, in arrays."""

MOVED_BY = {
    COL: (COL, LANE, SPAN),
    DEPTH: (DEPTH, DEPTH_T, LANE),
    FEATURE: (FEATURE, "first_feature"),
    LAP: (LAP, LANE),
    PART: (LANE,),
}
"""What changes with each step of a loop along an axis, if that is more than the axis itself."""

COVERED = make("covered", (), INDEX, into=(LANE,))
IS_FULL = make("index", (), BOOL, name="is_full", into=(LANE,))
HOLDS = make("flag", (), BOOL, name="holds")
"""One tile spans all features of the inner products, and one all columns."""


def inside(axis: str) -> Node:
    return make("inside", (), BOOL, name=axis, into=(axis,))


def sure_axes(root: Node) -> frozenset[str]:
    """The axes that a value's tile has, whichever side each static choice takes."""
    sure: dict[Node, frozenset[str]] = {}
    for node in walk([root]):
        if node.op == "where" and node.args[0].is_static:
            sure[node] = sure[node.args[1]] & sure[node.args[2]]
        else:
            sure[node] = node.dims & frozenset(node.into).union(*map(sure.__getitem__, node.args))
    return sure[root]
