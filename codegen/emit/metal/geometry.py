"""How a launch maps onto threadgroups, as expressions that any host can evaluate.

A team is the threads that share a row, or a tile of one: a power of two of them, up to a whole
threadgroup. Each thread holds `items` columns at a time.
"""

from __future__ import annotations

from nuvecgen.codegen.emit.metal.kernels import launch_value
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.function import Derived
from nuvecgen.codegen.graph.node import Node, make, walk
from nuvecgen.codegen.host.tile_sizes import RESIDENT_COLUMNS, TILE_COLUMNS
from nuvecgen.codegen.kernel.function import largest
from nuvecgen.codegen.kernel.thread_shapes import THREADS, shape_of
from nuvecgen.codegen.schedule.plan import Contraction, Plan, Stage, Strips
from nuvecgen.codegen.schedule.products import is_inner

_ITEMS = {
    "pointwise": (TILE_COLUMNS // THREADS,),
    "row": (RESIDENT_COLUMNS // THREADS // 2, RESIDENT_COLUMNS // THREADS),
    "loop": (8,),
    "scan": (8,),
    "sort": (TILE_COLUMNS // THREADS,),
}
_PARTIAL_SUMS = 2**20


def item_counts(stage: Stage) -> tuple[int, ...]:
    if stage.steps and not stage.is_looped:
        return 4, RESIDENT_COLUMNS // THREADS
    return shape_of(stage).items if stage.contraction else _ITEMS[stage.family]


def threads(stage: Stage) -> int:
    return shape_of(stage).threads if stage.contraction else THREADS


def launch_values(plan: Plan, stage: Stage) -> dict[str, Node]:
    """Each may use those before it."""
    if stage.contraction:
        return _product_values(plan, stage, stage.contraction)
    cols = largest(plan.count(own.frame.cols) for own in stage.phases or [stage])
    counts = item_counts(stage)
    fits = build.apply("less_equal", cols, build.integer(counts[0] * THREADS))
    values = {"items": build.where(fits, build.integer(counts[0]), build.integer(counts[-1]))}

    # Where rows are neighbours in memory, threads spread over them and not along one.
    is_finishing = stage.is_tall and stage.role == "finish"
    share = build.integer(THREADS) if is_finishing else launch_value("items")
    lanes = make("next_power_of_two", (_ceil_divide(cols, share),), INDEX)
    lanes = build.apply("minimum", lanes, build.integer(THREADS))
    values["lanes"] = lanes if is_finishing else build.where(stage.tall, build.integer(1), lanes)

    if stage.steps and stage.phases:
        return values | {"groups": plan.count(stage.steps.batch)}
    teams = plan.count((stage.strips.dim, *stage.strips.kept) if stage.strips else stage.frame.rows)
    if stage.pieces:
        teams = build.multiply(teams, build.size(stage.pieces.dim))
    if stage.is_tiled:
        width = build.where(stage.tall, launch_value("items"), build.integer(TILE_COLUMNS))
        values["tiles"] = _ceil_divide(cols, width)
        teams = build.multiply(teams, launch_value("tiles"))
    needed = build.multiply(teams, launch_value("lanes"))
    return values | {"groups": _ceil_divide(needed, build.integer(THREADS))}


def _product_values(plan: Plan, stage: Stage, contraction: Contraction) -> dict[str, Node]:
    shape, items = shape_of(stage), launch_value("items")
    rows, height = plan.count(stage.frame.rows), build.integer(shape.threads // shape.lanes)
    inners = filter(is_inner, walk(write.value for write in stage.writes))
    cols = largest(map(plan.count, stage.frame.column_sets))
    if contraction.is_by_vectors:
        fits, width = build.TRUE, build.integer(1)
        height = build.multiply(height, build.integer(int(shape.blocks)))
    elif shape.has_one_row:
        widest = largest([cols, *(plan.count(node.over) for node in inners)])
        fits = build.apply("less_equal", widest, build.integer(4 * shape.items[0]))
        width = build.multiply(items, build.integer(4))
    else:
        fits, width = build.apply("less_equal", rows, build.integer(64)), build.integer(64)
        height = build.multiply(height, build.apply("floor_divide", items, build.integer(16)))
    # A row may have results though it has no columns.
    across = _ceil_divide(largest([cols, build.integer(1)]), width)
    others = plan.count((*contraction.batch, *([stage.pieces.dim] if stage.pieces else [])))
    return {
        "items": build.where(fits, *map(build.integer, (shape.items[0], shape.items[-1]))),
        "groups": build.multiply(others, build.multiply(_ceil_divide(rows, height), across)),
    }


def sizes(plan: Plan) -> list[Derived]:
    return [
        Derived(build.size(own.dim), _strip_count(plan, own)) if isinstance(own, Strips) else own
        for own in plan.sizes
    ]


def _strip_count(plan: Plan, strips: Strips) -> Node:
    """Strips of at least eight rows, and no more than keep the partial sums small."""
    one = build.integer(1)
    width = build.apply(
        "maximum", plan.room((*strips.kept, *strips.frame.cols), strips.chunks), one
    )
    affordable = _ceil_divide(build.integer(_PARTIAL_SUMS), width)
    return build.apply(
        "minimum",
        _ceil_divide(plan.room(strips.frame.rows, strips.chunks), build.integer(8)),
        affordable,
    )


def _ceil_divide(a: Node, b: Node) -> Node:
    return make("ceil_divide", (a, b), INDEX)
