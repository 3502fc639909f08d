"""Why a launch falls short of what a GPU can do: no tensor cores, or too few programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from nuvecgen.codegen.emit.triton.products import operand_dtypes
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, Node, dim_name, walk
from nuvecgen.codegen.kernel.products import lower_products
from nuvecgen.codegen.review.traffic import PlanRun, Traffic, unpeeled
from nuvecgen.codegen.schedule.plan import Stage
from nuvecgen.codegen.schedule.product_stages import is_chained
from nuvecgen.codegen.spec.library import PRIMITIVES

_PROCESSORS = 132
# With less work than this for each, a launch's own cost hides how few programs there are.
_LONG_IN_BYTES, _LONG_IN_TERMS = 2**18, 2**24
_SHORTEST_SIDE = 16


def shortfalls(run: PlanRun, stage: Stage, traffic: Traffic) -> tuple[str, ...]:
    reasons = dict.fromkeys(_without_tensor_cores(run, stage))
    missed = [f"Misses the tensor cores: {reason}." for reason in reasons]
    return *missed, *_idle(run, stage, traffic)


def _without_tensor_cores(run: PlanRun, stage: Stage) -> Iterator[str]:
    if stage.contraction and stage.contraction.is_by_vectors:
        yield "with so few rows, reading the matrix is all the work, and they would not help"
    elif stage.contraction:
        kernel = lower_products(run.plan, stage, PRIMITIVES)
        dtypes = {*map(run.example.dtype, operand_dtypes(kernel))}
        is_single = "float32" in dtypes or dtypes >= {"float16", "bfloat16"}
        if is_single and run.value(run.plan.precision) == "ieee":
            yield "Triton multiplies these as float32, which needs a `precision` such as tf32"
    for node in walk(write.value for write in stage.writes if not stage.phases):
        if node.op == "reduce" and _pairs_two_matrices(run, node):
            over = ", ".join(map(dim_name, unpeeled(node.over)))
            if node.name != "sum":
                yield f"they only add, and this is a {node.name} over {over}"
            elif node.type != REAL:
                yield f"the sum over {over} is of {node.type.kind} values, not of floats"
            else:
                yield f"the sum over {over} is not of two factors, one from each side"


def _pairs_two_matrices(run: PlanRun, total: Node) -> bool:
    """Whether each element of two tensors meets many of the other's, as in a product."""
    nodes = walk(total.args, lambda node: () if node.op in BARRIERS else node.args)
    read = {n.dims for n in nodes if n.op == "input" and not n.dims.isdisjoint(total.over)}
    if total.args[0].dims in read:
        return False
    return any(
        all(_count(run, [*a.difference(b, total.over)]) >= _SHORTEST_SIDE for a, b in (p, p[::-1]))
        for p in combinations(read, 2)
    )


def _idle(run: PlanRun, stage: Stage, traffic: Traffic) -> Iterator[str]:
    if stage.is_tiled or stage.strips or stage.phases:
        return
    rows, cols = (_count(run, dims, stage) for dims in (stage.frame.rows, stage.frame.cols))
    programs, terms = _count(run, [stage.pieces.dim] if stage.pieces else []), rows * cols
    if tiles := stage.contraction:
        # The smallest tiles that Triton's rules choose.
        height, width = (128, 128) if is_chained(stage) else (8 if tiles.is_by_vectors else 64, 32)
        programs *= _count(run, tiles.batch) * -(-rows // height) * -(-cols // width)
        terms *= _count(run, (*tiles.batch, *tiles.laps, *tiles.depth), stage)
        unit, along = "tile of the result", (*tiles.laps, *tiles.depth)
    else:
        programs, unit, along = programs * rows, "row", stage.frame.cols
    amount = traffic.total.count // run.repeats(stage)
    is_long = amount >= programs * _LONG_IN_BYTES or terms >= programs * _LONG_IN_TERMS
    if 0 < programs < _PROCESSORS // 2 and is_long:
        dims = ", ".join(map(dim_name, unpeeled(along)))
        cut = "is in few pieces" if stage.pieces else "cannot be split here"
        yield (
            f"Leaves most of an H100 idle: about {programs} program{'s' * (programs > 1)} for its "
            f"{_PROCESSORS} processors. Each takes one {unit}, and the work along {dims} {cut}."
        )


def _count(run: PlanRun, dims: Sequence[str], stage: Stage | None = None) -> int:
    return int(run.value(run.plan.room(dims, stage.chunks if stage else ())))
