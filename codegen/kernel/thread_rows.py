"""Maps tiles of rows to threads: each pass loads arrays, loops over them, and stores arrays."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.combiner import Combiner
from nuvecgen.codegen.graph.dtypes import INDEX, Type
from nuvecgen.codegen.graph.node import Node, make
from nuvecgen.codegen.kernel.axes import COL, LANE, ROW, SPAN, inside
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.threads import (
    SHARED,
    TEAM,
    array,
    as_line,
    builtin,
    by_one_thread,
    element,
)
from nuvecgen.codegen.kernel.tree import (
    Block,
    Call,
    Collective,
    Items,
    Loop,
    Start,
    Statement,
    Store,
    Update,
    descend,
    rewritten,
    transformed,
    unbranched,
    under,
)

_AXES = (COL, LANE)


def map_rows(kernel: Kernel) -> Kernel:
    mapper = _Mapper(kernel)
    body = transformed(rewritten(kernel.body, mapper.value, mapper.names), mapper.statement)
    return replace(kernel, body=body, names=mapper.names)


class _Mapper:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.names = kernel, dict(kernel.names)
        self.variables: dict[Node, Node] = {}
        """Where a thread keeps its share of each of the tile's."""
        self.identities: dict[Node, Node] = {}
        for statement, _ in descend(kernel.body):
            if isinstance(statement, Collective) and statement.combiner:
                self._keep_scan(statement, statement.combiner)
            elif isinstance(statement, Collective):
                self.variables |= {result: self._element(result) for result in statement.results}
            elif isinstance(statement, Start) and COL in statement.state.dims:
                self.variables[statement.state] = self._element(statement.state)

    def _element(self, value: Node) -> Node:
        return element(self._array(value, value.type, self.names[value]))

    def _array(self, key: object, type: Type, label: str) -> Node:
        whole = array(key, type)
        self.names[whole] = f"{label}_items"
        return whole

    def _keep_scan(self, scan: Collective, combiner: Combiner) -> None:
        identity = _tuple(combiner, combiner.identities)
        label = max((self.names[node] for node in scan.results), key=len)
        items = element(self._array(scan.results, identity.type, label))
        carry = make("state", (), identity.type, into=(LANE, ROW), value=scan.carries)
        self.names[carry] = max((self.names[node] for node in scan.carries), key=len)
        self.identities[carry] = identity
        for whole, parts in ((items, scan.results), (carry, scan.carries)):
            for slot, part in enumerate(parts):
                self.variables[part] = make("field", (whole,), part.type, value=slot)

    def value(self, node: Node, args: list[Node]) -> Node:
        # A load inside a fold has no array to fill ahead of it.
        is_whole = node.op == "load" and node.dims.isdisjoint(self.kernel.plan.lists)
        if is_whole and (parts := _as_run(*args)):
            run = make("run", parts, node.type, name=node.name, into=(SPAN,))
            self.names[run] = f"{node.name}_items"
            return make("item", (run,), node.type, name=node.name, over=(SPAN,), into=(COL,))
        return self.variables.get(node) or build.rebuild(node, args)

    def statement(self, statement: Statement) -> Block:
        match statement:
            case Start(state) if state.op == "field":
                (carry,) = state.args
                return (Start(carry, self.identities[carry]),) if state.value == 0 else ()
            case Start(state, initial) if state.op == "element":
                return (Start(state.args[0], initial),)
            # A state that is stored at each step changes before its pass has ended.
            case Store(value=value) if value.op == "element" and not self.kernel.stage.steps:
                is_after_pass = self.kernel.stage.strips is not None
                each = Items(_AXES, (statement,)) if is_after_pass else statement
                return (_store_run(statement, value.args[0]) or each,)
            case Store():
                return (by_one_thread(statement),)
            case Loop(axis) if axis == COL:
                body = self._pass(statement.body)
                return (replace(statement, body=body),) if self.kernel.stage.is_looped else body
        return (statement,)

    def _pass(self, body: Block) -> Block:
        before: list[Statement] = []
        inner: list[Statement] = []
        after: list[Statement] = []
        for effect, when in unbranched(body):
            if isinstance(effect, Collective):
                before += _meet(effect, when)
            elif isinstance(effect, Store) and effect.offset.op == "line":
                after += under(when, effect)
            elif isinstance(effect, Store) and _store_run(effect, effect.value):
                items = self._array(effect, effect.value.type, effect.buffer.name)
                before.append(Start(items, None))
                inner += under(when, Update(element(items), effect.value))
                after += under(when, _store_run(effect, items) or effect)
            else:
                inner += under(when, effect)
        return (*before, *([Items(_AXES, tuple(inner))] if inner else []), *after)


def _tuple(combiner: Combiner, values: tuple[Node, ...]) -> Node:
    name = " ".join([combiner.name, *(type.name for type in combiner.types)])
    return make("tuple", values, Type("tuple", name), value=combiner)


def _meet(own: Collective, when: Node) -> Block:
    """Each thread fills an array with its share of the tile, and the team scans or sorts them."""
    if own.combiner is None:
        keys, order = (result.args[0] for result in own.results)
        fill = Items(_AXES, (Update(own.results[0], own.operands[0]),))
        sort = Call("team_sort", (keys, order, builtin("span"), TEAM, SHARED))
        return Start(keys, None), Start(order, None), fill, sort
    (item,), (carry,) = own.results[0].args, own.carries[0].args
    fill = Items(_AXES, (Update(item, _tuple(own.combiner, own.operands)),))
    scan = Call("team_scan", (item.args[0], carry, own.reverse, TEAM, SHARED))
    return Start(item.args[0], None), *under(when, fill, scan)


def _store_run(store: Store, items: Node) -> Store | None:
    parts = None if store.combine else _as_run(store.offset, store.mask)
    return parts and replace(store, value=items, offset=parts[0], mask=parts[1])


def _as_run(offset: Node, mask: Node) -> tuple[Node, Node] | None:
    """The line and the row's mask, if an access steps evenly along the columns."""
    checks = [term for term in build.terms("and", mask) if term is not inside(COL)]
    if COL not in offset.dims or any(COL in check.dims for check in checks):
        return None
    line = as_line(offset, COL)
    return line and (make("line", line, INDEX, into=(SPAN,)), build.all_of(checks))
