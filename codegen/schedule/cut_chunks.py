"""Takes out the work on products that outgrow every tensor, to be done a chunk at a time.

A head's logits are such a product. The host loops over one of their dimensions, and only what is
smaller than they are leaves the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.products import product
from nuvecgen.codegen.schedule.cutter import Cutter, with_values
from nuvecgen.codegen.schedule.products import is_chunked
from nuvecgen.codegen.schedule.regions import Region, leave, region_of, store_first

# Of all products in one chunk. In float32 that is 384 MiB, and for a head 768 rows or more, which
# is enough for each weight to be worth its load.
_MOST_ELEMENTS = 3 * 2**25
_TILE = 128


def cut_chunks(cutter: Cutter, cut: Callable[[Cutter], None]) -> None:
    found = [*filter(is_chunked, walk(write.value for write in cutter.pending))]
    products = [own for own in found if own.dims == found[0].dims]
    plain = {own: product(own.args[0], own.args[1], own.over) for own in products}
    sides = [own.dims & found[0].dims - other.dims for own, other in _both_ways(found[0].args)]
    dims = {cutter.dimensions.by_length(side, ())[0][-1]: side for side in sides}

    def is_small(node: Node) -> bool:
        return not found[0].dims <= node.dims

    regions = (
        region_of(cutter.pending, dim, products).with_exits(cutter.pending, is_small)
        for dim in dims
    )
    best = max(regions, key=lambda region: _merit(region, cutter))
    # Within another loop it is one chunk already.
    if not best.exits or cutter.chunks:
        cutter.replace(plain)
    elif not store_first(cutter, best, cut):
        step = _step(cutter, best.dim, products, is_whole_side=len(dims[best.dim]) == 1)
        writes, reads = leave(cutter, best)
        cutter.replace(reads)
        values = build.substitute([write.value for write in writes], plain, cutter.names)
        cut(cutter.within(cutter.new_chunks(best.dim, step), with_values(writes, values)))


def _both_ways(pair: Sequence[Node]) -> list[tuple[Node, Node]]:
    return [(pair[0], pair[1]), (pair[1], pair[0])]


def _merit(region: Region, cutter: Cutter) -> tuple[bool, bool, int, int]:
    """A sum across the chunks needs a float32 buffer, and a weight's would be the largest. The
    dimension of the classes is one that few tensors have."""
    totals = len(region.totals.intersection(region.exits))
    sharers = sum(region.dim in buffer.dims for buffer in cutter.inputs.values())
    return bool(region.exits), region.is_last, -totals, -sharers


def _step(cutter: Cutter, dim: str, products: Sequence[Node], *, is_whole_side: bool) -> Node:
    """Chunks of about equal length."""
    size, one = cutter.count([dim]), build.integer(1)
    elements = cutter.count(cutter.ordered(products[0].dims))
    count = build.ceil_divide(elements, build.integer(_MOST_ELEMENTS // len(products)))
    step = build.ceil_divide(size, build.apply("maximum", count, one))
    if is_whole_side:
        tile = build.integer(_TILE)
        step = build.apply("minimum", build.multiply(build.ceil_divide(step, tile), tile), size)
    return build.apply("maximum", step, one)
