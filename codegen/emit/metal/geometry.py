"""How a launch maps onto threadgroups, as expressions that any host can evaluate.

A team is the threads that share a row, or a tile of one: a power of two of them, up to a whole
threadgroup. Each thread holds `items` columns at a time.
"""

from __future__ import annotations

from nuvecgen.codegen.emit.metal.kernels import launch_value
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import Node, make
from nuvecgen.codegen.host.tile_sizes import RESIDENT_COLUMNS, TILE_COLUMNS
from nuvecgen.codegen.kernel.thread_products import LANES, ROWS
from nuvecgen.codegen.schedule.plan import Contraction, Plan, Stage, Strips

THREADS = 256
"""Some chips allow a kernel far fewer than the nominal 1024."""

_ITEMS = {
    "pointwise": (TILE_COLUMNS // THREADS,),
    "row": (RESIDENT_COLUMNS // THREADS // 2, RESIDENT_COLUMNS // THREADS),
    "loop": (8,),
    "scan": (8,),
    "product": (8, 16),
    "sort": (TILE_COLUMNS // THREADS,),
}
_PARTIAL_SUMS = 2**20


def item_counts(stage: Stage) -> tuple[int, ...]:
    return _ITEMS[stage.family]


def launch_values(plan: Plan, stage: Stage) -> dict[str, Node]:
    """Each may use those before it."""
    if stage.contraction:
        return _product_values(plan, stage, stage.contraction)
    cols, counts = plan.count(stage.frame.cols), item_counts(stage)
    fits = build.apply("less_equal", cols, build.integer(counts[0] * THREADS))
    values = {"items": build.where(fits, build.integer(counts[0]), build.integer(counts[-1]))}

    # Where rows are neighbours in memory, threads spread over them and not along one.
    is_finishing = stage.is_tall and stage.role == "finish"
    share = build.integer(THREADS) if is_finishing else launch_value("items")
    lanes = make("next_power_of_two", (_ceil_divide(cols, share),), INDEX)
    lanes = build.apply("minimum", lanes, build.integer(THREADS))
    values["lanes"] = lanes if is_finishing else build.where(stage.tall, build.integer(1), lanes)

    teams = plan.count((stage.strips.dim, *stage.strips.kept) if stage.strips else stage.frame.rows)
    if stage.pieces:
        teams = build.multiply(teams, build.size(stage.pieces.dim))
    if stage.is_tiled:
        width = build.where(stage.tall, launch_value("items"), build.integer(TILE_COLUMNS))
        values["tiles"] = _ceil_divide(cols, width)
        teams = build.multiply(teams, launch_value("tiles"))
    threads = build.multiply(teams, launch_value("lanes"))
    return values | {"groups": _ceil_divide(threads, build.integer(THREADS))}


def _product_values(plan: Plan, stage: Stage, contraction: Contraction) -> dict[str, Node]:
    cols, (fewer, more), lanes = (
        plan.count(stage.frame.cols),
        item_counts(stage),
        build.integer(LANES),
    )
    fits = build.apply("less_equal", cols, build.integer(fewer * LANES))
    # A row may have results though it has no columns.
    across = _ceil_divide(
        build.apply("maximum", cols, build.integer(1)), build.multiply(launch_value("items"), lanes)
    )
    down = _ceil_divide(plan.count(stage.frame.rows), build.integer(ROWS))
    others = plan.count((*contraction.batch, *([stage.pieces.dim] if stage.pieces else [])))
    return {
        "items": build.where(fits, build.integer(fewer), build.integer(more)),
        "lanes": lanes,
        "groups": build.multiply(others, build.multiply(down, across)),
    }


def sizes(plan: Plan) -> list[Derived]:
    return [
        Derived(build.size(own.dim), _strip_count(plan, own)) if isinstance(own, Strips) else own
        for own in plan.sizes
    ]


def _strip_count(plan: Plan, strips: Strips) -> Node:
    """Strips of at least eight rows, and no more than keep the partial sums small."""
    one = build.integer(1)
    width = build.apply("maximum", plan.count((*strips.kept, *strips.frame.cols)), one)
    affordable = _ceil_divide(build.integer(_PARTIAL_SUMS), width)
    return build.apply(
        "minimum", _ceil_divide(plan.count(strips.frame.rows), build.integer(8)), affordable
    )


def _ceil_divide(a: Node, b: Node) -> Node:
    return make("ceil_divide", (a, b), INDEX)
