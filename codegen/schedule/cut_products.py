"""Takes the next launches of matrix products out of a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.graph.products import product
from nuvecgen.codegen.schedule import product_stages
from nuvecgen.codegen.schedule.contraction import Tiled, best_contraction
from nuvecgen.codegen.schedule.cut_scores import cut_scores
from nuvecgen.codegen.schedule.cutter import Cutter, read
from nuvecgen.codegen.schedule.names import purposes
from nuvecgen.codegen.schedule.plan import Stage, Write
from nuvecgen.codegen.schedule.products import is_inner
from nuvecgen.codegen.schedule.spans import with_spans


def cut_products(cutter: Cutter, cut: Callable[[Cutter], None]) -> None:
    nodes = walk(write.value for write in cutter.pending)
    marked = (node for node in nodes if node.op == "stored")
    if stored := next((n for n in marked if all(p.op not in BARRIERS for p in walk(n.args))), None):
        store = cutter.keep(stored)
        cutter.add_pointwise("operand", store.buffer.dims, store)
        cutter.replace(dict.fromkeys((stored, store.value), read(store.buffer, stored)))
        return
    tiled = best_contraction(cutter.pending, cutter.dimensions)
    if tiled is None:
        if not cut_scores(cutter):
            _store_first_product(cutter)
        return
    cutter.pending = [write for write in cutter.pending if write not in tiled.writes]
    kept = _kept(cutter, tiled)
    stores = {node: cutter.keep(node) for node in kept}
    writes = (*tiled.writes, *stores.values())
    cutter.replace({node: read(store.buffer, node) for node, store in stores.items()})
    stage = Stage("product", "", tiled.frame, writes, contraction=tiled.contraction)
    _add_products(cutter, with_spans(cutter, stage, cut))


def _kept(cutter: Cutter, tiled: Tiled) -> list[Node]:
    """What later launches need: its sums, or what it can make of them if that is less to store."""
    roots = [write.value for write in cutter.pending]

    def frontier(options: Collection[Node]) -> list[Node]:
        later = walk(roots, lambda node: () if node in options else node.args)
        return [node for node in later if node in options]

    sums, combined = frontier(tiled.results), frontier({*tiled.results, *tiled.epilogue})
    purpose = purposes(roots, cutter.names)
    for node in combined if len(combined) < len(sums) else ():
        cutter.names.setdefault(node, f"{purpose[node]}_term")
    return min(sums, combined, key=len)


def _store_first_product(cutter: Cutter) -> None:
    """No kernel can redo it on the way, so it becomes an ordinary one; failing that, a sum."""
    node = next(n for n in walk(w.value for w in cutter.pending) if n.op == "product")
    left, right = node.args
    plain = product(left, right, node.over)
    summed = build.reduce("sum", build.multiply(left, right), node.over)
    cutter.replace({node: plain if is_inner(node) else summed})


def _add_products(cutter: Cutter, stage: Stage) -> None:
    """Adds the launch of whole tiles, and those that serve a call of other sizes instead."""
    assert stage.contraction is not None
    products, rest = product_stages.plain_products(stage), build.TRUE
    # A product that is made in chunks has many tiles.
    is_large = any(own.dim in node.dims for own in cutter.chunks for node in products)
    is_large |= not cutter.covers.isdisjoint(stage.contraction.batch)
    if products and cutter.is_forward and not is_large:
        is_few = product_stages.is_few_vectors(stage, cutter.count)
        tall = _lies_along(cutter, products[0], stage)
        cutter.add(replace(product_stages.by_vectors(stage, tall, cutter.names), when=is_few))
        rest = build.negation(is_few)
    may_be_deep = any(not cutter.features.issuperset(node.over) for node in products)
    # Decoding has few queries and many keys, and takes no derivative.
    may_be_deep |= cutter.is_forward and product_stages.is_chained(stage)
    # Covers and groups come in many small products.
    may_be_deep &= cutter.covers.isdisjoint((*stage.frame.rows, *stage.contraction.depth))
    totals = product_stages.followers(stage) if may_be_deep and not is_large else {}
    is_deep = product_stages.is_small_and_deep(stage, cutter.count) if totals else build.FALSE
    cutter.add(replace(stage, when=build.all_of([rest, build.negation(is_deep)])))
    when = build.all_of([rest, is_deep])
    if when is build.FALSE:
        return
    cut = cutter.new_pieces(is_deep)
    cutter.sizes += product_stages.piece_sizes(stage, cut, cutter.count)
    need, shares = needs((write.value, write.when) for write in stage.writes), {}
    for total, follower in totals.items():
        dims = (cut.dim, *(d for d in product_stages.result_dims(stage) if d in total.dims))
        buffer = cutter.buffer(total, dims, "_pieces", when=build.all_of([when, *need[total]]))
        share = product_stages.share_of(total, follower, cutter.names)
        shares[total] = Write(buffer, share, needed=build.all_of(need[total]))
    cutter.add(replace(stage, role="pieces", writes=(*shares.values(),), when=when, pieces=cut))
    reads = {total: read(write.buffer, total) for total, write in shares.items()}
    cutter.add(replace(product_stages.joined(stage, cut, reads, cutter.names), when=when))


def _lies_along(cutter: Cutter, node: Node, stage: Stage) -> Node:
    """Whether the matrix of a product has the result's columns as its last dimension."""
    matrix = (arg for arg in node.args if not arg.dims.isdisjoint(stage.frame.cols))
    reads = (n for n in walk(matrix) if n.op == "input" and n.name in cutter.inputs)
    largest = max((cutter.inputs[read.name].dims for read in reads), key=len, default=())
    return build.const(bool({*largest[-1:]} & {*stage.frame.cols}), BOOL)
