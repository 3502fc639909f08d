"""Finds a tile's rows again for its stores, so that they take no registers during the loops."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import make
from nuvecgen.codegen.kernel.axes import HOLDS, ROW, inside
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Block, Statement, Store, transformed


def renew_rows(kernel: Kernel) -> Kernel:
    if HOLDS not in kernel.nodes:
        return kernel
    row = make("rows_again", (build.index("first_row"),), INDEX, into=(ROW,))
    exists = build.apply("less", row, kernel.extents["rows"])
    names = {**kernel.names, row: "result_row", exists: "result_row_inside"}

    def renewed(store: Statement) -> Block:
        if not isinstance(store, Store):
            return (store,)
        new = {build.index(ROW): row, inside(ROW): exists}
        offset, mask = build.substitute([store.offset, store.mask], new, names)
        return (replace(store, offset=offset, mask=mask),)

    return replace(kernel, body=transformed(kernel.body, renewed), names=names)
