"""The passes that take a launch to the tree that a target prints."""

from __future__ import annotations

from collections.abc import Sequence

from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel.binding import bind
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.loops import optimize_loops
from nuvecgen.codegen.kernel.offsets import join_offsets
from nuvecgen.codegen.kernel.pairing import join_pairs
from nuvecgen.codegen.kernel.phases import lower_phases
from nuvecgen.codegen.kernel.products import lower_products
from nuvecgen.codegen.kernel.result_rows import renew_rows
from nuvecgen.codegen.kernel.rows import lower_rows
from nuvecgen.codegen.kernel.runs import share_runs
from nuvecgen.codegen.kernel.steps import lower_steps
from nuvecgen.codegen.kernel.thread_products import map_products
from nuvecgen.codegen.kernel.thread_rows import map_rows
from nuvecgen.codegen.kernel.variants import merged
from nuvecgen.codegen.schedule.plan import Plan, Stage


def lower(plan: Plan, stage: Stage, primitives: Primitives, *, on_tiles: bool) -> Kernel:
    """With `on_tiles` a reduction takes a whole tile, and otherwise each thread's own share."""
    plan = plan.seen_from(stage)
    if stage.contraction:
        return lower_products(plan, stage, primitives)
    lowering = lower_steps if stage.steps and stage.role != "phase" else lower_rows
    lowering = lower_phases if stage.phases else lowering
    return lowering(plan, stage, primitives, on_tiles=on_tiles)


def for_tiles(plan: Plan, stages: Sequence[Stage], primitives: Primitives) -> Kernel:
    """Code that speaks for a whole tile, as Triton's does."""
    kernels = (lower(plan, stage, primitives, on_tiles=True) for stage in stages)
    kernel = merged([share_runs(join_pairs(own), on_tiles=True) for own in kernels])
    return bind(join_offsets(renew_rows(optimize_loops(kernel))))


def for_threads(plan: Plan, stages: Sequence[Stage], primitives: Primitives) -> Kernel:
    """Code that speaks for one thread, as Metal's does."""
    kernels = (lower(plan, stage, primitives, on_tiles=False) for stage in stages)
    kernel = merged([share_runs(own, on_tiles=False) for own in kernels])
    if kernel.stage.contraction:
        return bind(optimize_loops(map_products(optimize_loops(kernel), primitives)))
    return bind(optimize_loops(map_rows(kernel)))
