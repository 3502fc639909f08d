"""What the launcher of a kernel of tiled products tells its tiling."""

from __future__ import annotations

from collections.abc import Callable

from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.kernel.axes import COL, DEPTH, DEPTH_T, FEATURE, FEATURE_T, ROW
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Loop, loops

_TILES = ({ROW, DEPTH}, {DEPTH_T, COL}, {ROW, FEATURE}, {FEATURE_T, DEPTH})


def _operand_dtype(kernel: Kernel) -> str:
    """The inputs that are multiplied decide it, and not a bias or a mask beside them."""
    products = (node for node in kernel.nodes if node.op == "dot")
    operands = walk(arg for node in products for arg in node.args[:2])
    loads = [node for node in operands if node.op == "load" and node.type == REAL]
    tiles = [load for load in loads if any(tile <= load.dims for tile in _TILES)] or loads
    buffers = (kernel.plan.buffers[load.name] for load in tiles)
    dtypes = dict.fromkeys(literal(buffer.dtype) for buffer in buffers if buffer.like)
    return f"call.operand_dtype({', '.join(dtypes)})"


def tiling(kernel: Kernel, host: Callable[[Node], str]) -> str:
    plan, stage = kernel.plan, kernel.stage
    assert stage.contraction is not None
    extents = (stage.contraction.batch, stage.frame.rows, stage.frame.cols)
    nested = (loop for loop in loops(kernel.body) if isinstance(loop, Loop))
    inners = [loop for loop in nested if loop.axis == FEATURE]
    held = [
        sum(n.op == "dot" and axis in n.over for n in kernel.nodes) for axis in (DEPTH, FEATURE)
    ]
    # What the op itself stored is twice as wide as a 16-bit tile.
    widths = {n: 1 if plan.buffers[n.name].like else 2 for n in kernel.nodes if n.op == "load"}
    loads = tuple(sum(width for n, width in widths.items() if tile <= n.dims) for tile in _TILES)
    arguments = [*(host(plan.count(dims)) for dims in extents), _operand_dtype(kernel)]
    arguments += [f"held={literal(tuple(held))}", f"loads={literal(loads)}"]
    if sizes := list(dict.fromkeys(host(loop.end) for loop in inners)):
        arguments.append(
            f"features={sizes[0]}" if len(sizes) == 1 else f"features=max({', '.join(sizes)})"
        )
    arguments += [f"{n}={host(kernel.extents[n])}" for n in ("pieces", "width") if stage.pieces]
    if inners and any(
        DEPTH in load.dims and {ROW, FEATURE_T}.isdisjoint(load.dims) for load in widths
    ):
        arguments.append("stats=True")
    return f"_product_tiling({', '.join(arguments)})"
