"""Metal's spelling of each statement."""

from __future__ import annotations

from collections.abc import Callable

from nuvecgen.codegen.emit import combiners
from nuvecgen.codegen.emit.arguments import Arguments
from nuvecgen.codegen.emit.code import Binding
from nuvecgen.codegen.emit.identifiers import Identifiers
from nuvecgen.codegen.emit.metal import positions
from nuvecgen.codegen.emit.metal.syntax import TYPES, MetalSyntax, Struct
from nuvecgen.codegen.emit.metal.words import MACROS, RESERVED
from nuvecgen.codegen.emit.snippets import words
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.combiner import Combiner
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.kernel.axes import COL, DEPTH, FEATURE, LAP, PART, ROW, STEP
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.thread_shapes import THREADS
from nuvecgen.codegen.kernel.tree import Call, Items, Loop, Start, Statement, Store, Update, loops


class MetalPrinter(MetalSyntax):
    _end: str
    """Where the columns of the pass at hand end."""
    _parts_name: str

    def body(self) -> list[str]:
        self._end = self.arguments.cols
        for node in (node for node in self.kernel.nodes if node.op == "tuple"):
            self.tuples[node.type.name] = self._struct(node.value)
        return self.function_body(positions.grid(self.kernel.stage, self.arguments.cols))

    def is_apart(self, statement: Statement) -> bool:
        """The store of an array belongs with the loop that filled it."""
        return bool(loops([statement]))

    def define(self, target: str, value: str) -> str:
        return f"{'const ' * (not target.startswith('Staging'))}{target} = {value};"

    def define_condition(self, name: str, value: str) -> str:
        return self.define(f"bool {name}", value)

    def conditional(self, condition: str, lines: list[str], otherwise: list[str]) -> list[str]:
        own, other = ([self.indent + line for line in side] for side in (lines, otherwise))
        is_short = (
            len(lines) == 1 and not lines[0].startswith("if") and len(condition + own[0]) < 88
        )
        if is_short and not other:
            return [f"if ({condition}) {lines[0]}"]
        return [f"if ({condition}) {{", *own, *(["} else {", *other] if other else []), "}"]

    def effect(self, statement: Statement) -> None:
        match statement:
            case Start():
                self._start(statement)
            case Update(state, value):
                self._update(state, value)
            case Store():
                self._store(statement)
            case Call("barrier"):
                self.add("threadgroup_barrier(mem_flags::mem_device);")
            case Call(name, arguments, template):
                texts = [self.code(node).text for node in arguments]
                self.add(f"{self.call(name, *texts, template=template).text};")
            case Items((), body):
                self.block(body)
            case Items():
                self._items(statement)
            case Loop():
                ways = {
                    ROW: self._rows,
                    COL: self._columns,
                    DEPTH: self._depth,
                    FEATURE: self._steps,
                    LAP: self._laps,
                    PART: self._parts,
                    STEP: self._turns,
                }
                ways.get(statement.axis, self._list)(statement)
            case _:
                raise AssertionError(f"Code for threads has no {type(statement).__name__}.")

    def _items(self, loop: Items) -> None:
        goes_down, step = (self.code(node).text for node in (loop.goes_down, loop.step))
        counter, count, own = positions.items(loop.axes, self.kernel.stage, self._end, goes_down)
        with self.nested(own) as lines:
            self.block(loop.body)
        advance = f"++{counter}" if step == "1" else f"{counter} += {step}"
        header = f"for (int {counter} = 0; {counter} < {self.filled(count)}; {advance}) {{"
        self.add("#pragma unroll", header, *lines, "}")

    def _start(self, start: Start) -> None:
        name, type = self.variable(start.state), self.type(start.state.type.name)
        if start.state.op == "array":
            self.free |= dict.fromkeys(words(start.state.name))
            self.add(f"{type} {name}[{start.state.name}]{' = {}' if start.initial else ''};")
        elif start.state.op == "staged":
            is_inner = str(start.state.value[1]).lower()
            shape = f"{self.type(start.state.name)}, {self.use('COLS')}, {is_inner}"
            tile = self.call("next_tile", self.use("staging"), template=shape)
            self.add(f"const auto {name} = {tile.text};")
        elif start.initial:
            self.add(f"{type} {name} = {self.code(start.initial).text};")

    def _update(self, state: Node, value: Node) -> None:
        guard = ""
        if value.op == "where" and value.args[2] is state and value not in self.scope:
            guard, value = f"if ({self.code(value.args[0]).text}) ", value.args[1]
        is_sum = value.op == "add" and value.args[0] is state and value not in self.scope
        target = f"{guard}{self.code(state).text} {'+=' if is_sum else '='}"
        self.add(f"{target} {self.code(value.args[1] if is_sum else value).text};")

    def _store(self, store: Store) -> None:
        pointer, type = self.arguments.pointer(store.buffer.name), self.type(store.buffer.dtype)
        statement = self._storing(store)
        if store.buffer not in self.kernel.plan.stretchable:
            self.add(statement(pointer, type))
            return
        wide = statement(f"reinterpret_cast<device float*>({pointer})", "float")
        flag = self.stretched(store.buffer.like)
        self.add(f"if ({flag}) {{", f"  {wide}", "} else {", f"  {statement(pointer, type)}", "}")

    def _storing(self, store: Store) -> Callable[[str, str], str]:
        """Its line, given a pointer and the type that it points to."""
        value, offset, mask = map(self.code, (store.value, store.offset, store.mask))

        def statement(pointer: str, type: str) -> str:
            if store.offset.op == "line":
                place = f"{pointer}, {offset.text}, {self.use('span')}"
                return f"{self.call('store_items', value.text, place, mask.text).text};"
            if store.combine == "increment":
                return f"if ({mask.text}) {pointer}[{offset.text}] += {value.text};"
            if store.combine:
                update = f"scatter_{store.combine.removeprefix('bitwise_')}"
                address = f"{pointer} + {offset.at(Binding.SUM)}"
                return f"if ({mask.text}) {self.call(update, address, value.text).text};"
            stored = (
                value.text if type == self.type(store.value.type.name) else f"{type}({value.text})"
            )
            return f"if ({mask.text}) {pointer}[{offset.text}] = {stored};"

        return statement

    def _struct(self, combiner: Combiner) -> str:
        """The type that holds one of each of a scan's values."""
        name = combiners.function_name(combiner).title().replace("_", "")
        own = dict.fromkeys(type.name for type in combiner.types)
        variables = [self.type(name) for name in own if name not in (*TYPES, REAL.name)]

        def printer(kernel: Kernel) -> MetalPrinter:
            identifiers = Identifiers([*RESERVED, "a", "b"], MACROS)
            own = MetalPrinter(kernel, Arguments(kernel, identifiers), self.primitives)
            own.helpers = self.helpers
            return own

        join = combiners.spell(combiner, self.kernel, printer, lambda n: f"{n.name}.v{n.value}")
        types = [self.type(type.name) for type in combiner.types]
        self.helpers.add("exchange")
        self.structs[name] = Struct(name, variables, types, join)
        return f"{name}<{', '.join(variables)}>" if variables else name

    def _rows(self, loop: Loop) -> None:
        end, step, rows = "rows", "strips", positions.STRIP_ROWS
        if self.kernel.stage.phases:
            end, step = self.code(loop.end).at(Binding.SUM), f"{THREADS} / lanes"
            rows = positions.phase_rows(end)
        with self.nested(rows) as lines:
            self.block(loop.body)
        why = (
            "// Every team takes the same number of turns, so that all of them reach each barrier."
        )
        self.add(why, _for("first_row", "0", end, step), *lines, "}")

    def _turns(self, loop: Loop) -> None:
        with self.nested() as lines:
            self.block(loop.body)
        self.add(f"for (long step = 0; step < {self.code(loop.end).text}; ++step) {{", *lines, "}")

    def _columns(self, loop: Loop) -> None:
        first, end = self.code(loop.start).text, self.code(loop.end).at(Binding.SUM)
        counter, tile = "first_col", positions.span("$first_col", end)
        if loop.reverse is not build.FALSE:
            turned = (
                f"$tile_start(done, {first}, {end}, lanes * ITEMS, {self.code(loop.reverse).text})"
            )
            counter, tile = "done", {"long first_col": turned, **tile}
        outer, self._end = self._end, end
        with self.nested(tile) as lines:
            self.block(loop.body)
        self._end = outer
        self.add(_for(counter, first, end, "lanes * ITEMS"), *lines, "}")

    def _steps(self, loop: Loop) -> None:
        first, end = self.code(loop.start).text, self.code(loop.end).at(Binding.SUM)
        with self.nested() as lines:
            self.block(loop.body)
        step = self.use("COLS" if loop.axis == FEATURE else "DEPTH")
        self.add(_for(f"first_{loop.axis}", first, end, step), *lines, "}")

    def _parts(self, loop: Loop) -> None:
        bounds = [self.code(node).text for node in (loop.start, loop.end, *loop.full)]
        self._parts_name = self.identifiers.get(object(), "parts")
        split = self.call("split_range", *bounds, self.use("DEPTH"))
        self.add(f"const Parts {self._parts_name} = {split.text};")
        with self.nested({"bool is_full": "part == 0"}) as lines:
            self.block(loop.body)
        self.add("#pragma unroll", "for (int part = 0; part < 2; ++part) {", *lines, "}")

    def _depth(self, loop: Loop) -> None:
        if not loop.full:
            self._steps(loop)
            return
        first = f"$step_at({self._parts_name}, $is_full, step) * $DEPTH"
        with self.nested({"long first_depth": first}) as lines:
            self.block(loop.body)
        count = self.call("steps_of", self._parts_name, self.use("is_full")).text
        lines = [f"for (int step = 0; step < {count}; ++step) {{", *lines, "}"]
        if not build.is_const(loop.laps, 1):
            lines = [self._laps_header(loop.laps), *(self.indent + line for line in lines), "}"]
        self.add(*lines)

    def _laps(self, loop: Loop) -> None:
        with self.nested() as lines:
            self.block(loop.body)
        self.add(self._laps_header(loop.end), *lines, "}")

    def _laps_header(self, count: Node) -> str:
        return f"for (long lap = 0; lap < {self.code(count).text}; ++lap) {{"

    def _list(self, loop: Loop) -> None:
        (counter, lines), count = self.entries(loop.axis, loop.body), self.code(loop.end).text
        self.add(f"for (long {counter} = 0; {counter} < {count}; ++{counter}) {{", *lines, "}")


def _for(counter: str, start: str, end: str, step: str) -> str:
    return f"for (long {counter} = {start}; {counter} < {end}; {counter} += {step}) {{"
