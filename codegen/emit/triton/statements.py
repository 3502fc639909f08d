"""Triton's spelling of each statement."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from nuvecgen.codegen.emit import combiners
from nuvecgen.codegen.emit.arguments import Arguments
from nuvecgen.codegen.emit.code import Binding, Code
from nuvecgen.codegen.emit.identifiers import Identifiers
from nuvecgen.codegen.emit.text import WIDTH
from nuvecgen.codegen.emit.triton import positions
from nuvecgen.codegen.emit.triton.syntax import Floats, TritonSyntax
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.combiner import Combiner, operands
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.kernel.axes import (
    COL,
    DEPTH,
    FEATURE,
    LAP,
    PART,
    ROW,
    STEP,
    sure_axes,
)
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import (
    Block,
    Call,
    Collective,
    Loop,
    Start,
    Statement,
    Store,
    Update,
    descend,
)

_SHAPES = {
    (): "()",
    (ROW,): "(ROWS, 1)",
    (COL,): "(1, COLS)",
    (ROW, COL): "(ROWS, COLS)",
    (ROW, DEPTH): "(ROWS, DEPTH)",
}


class TritonPrinter(TritonSyntax):
    def body(self) -> list[str]:
        for statement, _ in descend(self.kernel.body):
            for result in statement.results if isinstance(statement, Collective) else ():
                self.variable(result)
        stage, cols = self.kernel.stage, self.arguments.cols
        may_be_ragged = self._has_bulk(self.kernel.body)
        grid = positions.grid(
            stage, cols, may_be_ragged=may_be_ragged, is_upward=self.kernel.is_upward
        )
        return self.function_body(grid)

    def define(self, target: str, value: str) -> str:
        names = [name if name in self.free else "_" for name in target.split(", ")]
        if len(names) == 2 and "_" in names and value.endswith(")"):
            # Triton would carry a `_` of one type into a loop that gives it another.
            at = 1 - names.index("_")
            return f"{names[at]} = {value}[{at}]"
        return f"{', '.join(names)} = {value}"

    def define_condition(self, name: str, value: str) -> str:
        return f"{name}: tl.constexpr = {value}"

    def conditional(self, condition: str, lines: list[str], otherwise: list[str]) -> list[str]:
        own, other = ([self.indent + line for line in side] for side in (lines, otherwise))
        return [f"if {condition}:", *own, *(["else:", *other] if other else [])]

    def effect(self, statement: Statement) -> None:
        match statement:
            case Start(state, Node() as initial, shape):
                self._start(state, initial, self._shape(state, shape))
            case Update(state, value):
                self._update(state, value)
            case Store(_, value, offset, mask):
                self.add(
                    self.fitting(lambda: self._store(statement), (value, offset, mask), self._room)
                )
            case Collective():
                self._collective(statement)
            case Call("barrier"):
                self.add("tl.debug_barrier()")
            case Loop():
                ways = {
                    ROW: self._phase if self.kernel.stage.phases else self._rows,
                    COL: self._columns,
                    DEPTH: self._depth,
                    FEATURE: self._features,
                    LAP: self._laps,
                    PART: self._parts,
                    STEP: self._steps,
                }
                ways.get(statement.axis, self._list)(statement)
            case _:
                raise AssertionError(f"Code for tiles has no {type(statement).__name__}.")

    @property
    def _room(self) -> int:
        return WIDTH - self.margin + len(" = ")

    def _has_bulk(self, block: Block) -> bool:
        accesses = replace(self.kernel, body=block).accesses
        return any(self.kernel.is_bulk(*access) for access in accesses)

    def _shape(self, state: Node, axes: tuple[str, ...]) -> str:
        updates = (own for own, _ in descend(self.kernel.body) if isinstance(own, Update))
        nodes = walk(own.value for own in updates if own.state is state) if DEPTH in axes else ()
        run = next((node.args[1] for node in nodes if node.op == "run_sum"), None)
        return f"(ROWS, DEPTH // {self.code(run).text})" if run else _SHAPES[axes]

    def _start(self, state: Node, initial: Node, shape: str) -> None:
        name, dtype = self.variable(state), self.dtype(state.type.name)
        if state in self.whole_sums:
            dtype = f"tl.int32 if {self.use('OPERAND')} == tl.int8 else {dtype}"
        if initial.op not in ("const", "limit"):
            self.add(f"{name} = _tile({self.code(initial).text}, {dtype}, {shape[1:-1]})")
        elif build.is_const(initial, 0):
            self.add(f"{name} = tl.zeros({shape}, {dtype})")
        else:
            self.add(f"{name} = tl.full({shape}, {self.code(initial).text}, {dtype})")

    def _update(self, state: Node, value: Node) -> None:
        name = self.scope[state].text
        is_sum = value.op == "add" and value.args[0] is state and value not in self.scope
        operator, value = ("+=", value.args[1]) if is_sum else ("=", value)
        self.add(f"{name} {operator} {self.code(value, len(name)).text}")

    def _store(self, store: Store) -> str:
        nodes, pointer = (
            (store.value, store.offset, store.mask),
            self.arguments.pointer(store.buffer.name),
        )
        value, offset, mask = map(self.code, nodes)
        mask = self.strong(store.mask, mask) if store.mask is build.FALSE else mask
        if store.value.op == "pair":
            return f"_store_pair({pointer}, {offset.text}, {value.text}, {mask.text})"
        address = self.address(store.buffer.name, store.offset, offset).text
        axes = tuple(axis for axis in (ROW, COL) if any(axis in node.dims for node in nodes))
        if not axes or not sure_axes(store.offset).issuperset(axes):
            address = f"tl.broadcast_to({address}, {_SHAPES[axes] if axes else '(1, 1)'})"
        if store.is_atomic or store.value.op == "const" or store.value.is_static:
            value = self.strong(store.value, value)
        if store.value.type == REAL and self.may_be_eight_bit(store.buffer.dtype):
            # The gradient of a broadcast input is wider than it is declared.
            value = Code(
                f"_narrowed({self.strong(store.value, value).text}, {pointer}.dtype.element_ty)"
            )
        if not store.combine and self.kernel.is_bulk(store.buffer.name, store.offset):
            return (
                f"_store({pointer}, {offset.text}, {value.text}, {mask.text}, {self.use('span')})"
            )
        arguments = ", ".join(
            [address, value.text, *([] if store.mask is build.TRUE else [mask.text])]
        )
        if store.combine == "increment":
            return f"_increment({arguments})"
        if store.combine == "maximum" and store.value.type == REAL:
            return f"_atomic_maximum({arguments})"
        if store.is_atomic:
            kind = store.combine.removeprefix("bitwise_").removesuffix("imum")
            return f'tl.atomic_{kind}({arguments}, sem="relaxed")'
        return f"tl.store({arguments})"

    def _collective(self, own: Collective) -> None:
        results, carries = ([self.scope[n].text for n in ns] for ns in (own.results, own.carries))
        for result, operand in zip(results, own.operands, strict=False):
            code = self.code(operand, len(result))
            if code.is_weak or not sure_axes(operand) >= {ROW, COL}:
                value = code.text if operand.op == "const" else self.strong(operand, code).text
                code = Code(f"_tile({value}, {self.dtype(operand.type.name)}, ROWS, COLS)")
            self.add(f"{result} = {code.text}")
        values, reverse = ", ".join(results), self.code(own.reverse).text
        if own.combiner is None:
            self.add(f"{values} = _sort_tile({results[0]}, {self.use(COL)})")
            return
        join, tiles = self._combiner(own.combiner), f"({values})" if results[1:] else values
        self.add(
            f"{values} = tl.associative_scan({tiles}, 1, {join}, {reverse})",
            f"{values} = {join}({', '.join(carries)}, {values})",
            *(f"{a} = _last({b}, COLS, {reverse})" for a, b in zip(carries, results, strict=True)),
        )

    def _combiner(self, combiner: Combiner) -> str:
        """The name of the function that joins two of a scan's values."""

        def operand(leaf: Node) -> str:
            return leaf.name + str(leaf.value) * (len(combiner.bodies) > 1)

        def printer(kernel: Kernel) -> TritonPrinter:
            earlier, later = operands(combiner.types)
            dtypes = {leaf.type.name: f"{operand(leaf)}.dtype" for leaf in earlier}
            identifiers = Identifiers(["tl", *map(operand, (*earlier, *later))])
            floats = Floats(dtypes.get(REAL.name, "tl.float32"), ())
            own = TritonPrinter(kernel, Arguments(kernel, identifiers), self.primitives, floats)
            own.precise, own.dtypes = "True", dtypes
            return own

        name = f"_{combiners.function_name(combiner)}"
        spelled = combiners.spell(combiner, self.kernel, printer, operand)
        results = [
            Code(f"tl.cast({code.text}, {own}.dtype)") if code.is_weak else code
            for code, own in zip(spelled.results, spelled.parameters, strict=False)
        ]
        self.combiners[name] = replace(spelled, results=results)
        return name

    def _rows(self, loop: Loop) -> None:
        with self.nested(positions.ROWS) as lines:
            self.block(loop.body)
            self.add("first_row += strips * ROWS")
        self.add(f"first_row = {self.use('strip')} * ROWS", "while first_row < rows:", *lines)

    def _phase(self, loop: Loop) -> None:
        end = self.code(loop.end).text
        with self.nested(positions.phase_rows(end)) as lines:
            self.block(loop.body)
        self.add(f"for first_row in range(0, {end}, ROWS):", *lines)

    def _steps(self, loop: Loop) -> None:
        # Loads run steps ahead, unless a step reads what the last one stored.
        count, stage = self.code(loop.end).text, self.kernel.stage
        is_stored = stage.is_looped or stage.phases
        steps = f"range({count})" if is_stored else f"tl.range({count}, num_stages=3)"
        with self.nested({STEP: "tl.cast(turn, tl.int64)"}) as lines:
            self.block(loop.body)
        self.add(f"for turn in {steps}:", *lines)

    def _columns(self, loop: Loop) -> None:
        first, end = self.code(loop.start), self.code(loop.end).at(Binding.SUM)
        start, is_ragged = self.strong(loop.start, first).text, self._has_bulk(loop.body)
        if build.is_const(loop.start, 0):
            start = "tl.zeros((), tl.int64)"
        if is_ragged:
            early = self.filled(positions.ragged_start(self.arguments.cols))
            start = early if build.is_const(loop.start, 0) else f"{first.at(Binding.SUM)} + {early}"
        counter, tile = "first_col", positions.columns(end, may_be_ragged=is_ragged)
        if loop.reverse is not build.FALSE:
            turned = f"_tile_start(done, {first.text}, {end}, COLS, {self.code(loop.reverse).text})"
            counter, tile = "done", {"first_col": turned, **tile}
        with self.nested(tile) as lines:
            self.block(loop.body)
            self.add(f"{counter} += COLS")
        self.add(f"{counter} = {start}", f"while {counter} < {end}:", *lines)

    def _bounds(self, loop: Loop) -> str:
        bounds = (self.code(node).text for node in (loop.start, loop.end, *loop.full))
        return ", ".join([*bounds, self.use("DEPTH")])

    def _parts(self, loop: Loop) -> None:
        self.add(f"parts = _split_range({self._bounds(loop)})")
        with self.nested() as lines:
            self.block(loop.body)
        self.add("for part in tl.static_range(2):", *lines)

    def _depth(self, loop: Loop) -> None:
        tile: Mapping[str, str]
        if not loop.full:
            header, tile = f"first_depth in range({self._bounds(loop)})", positions.DEPTHS
        elif build.is_const(loop.laps, 1):
            header, tile = "step in range(parts[part][0], parts[part][1])", positions.steps("step")
        else:
            # One flat loop, since Triton pipelines only the innermost.
            laps = self.code(loop.laps).at(Binding.ATOM)
            header = f"step in range(parts[part][0] * {laps}, parts[part][1] * {laps})"
            tile = {
                "lap": f"tl.cast(step % {laps}, tl.int64)",
                **positions.steps(f"step // {laps}"),
            }
        with self.nested(tile) as lines:
            self.block(loop.body)
        self.add(f"for {header}:", *lines)

    def _laps(self, loop: Loop) -> None:
        with self.nested({"lap": "tl.cast(turn, tl.int64)"}) as lines:
            self.block(loop.body)
        self.add(f"for turn in range({self.code(loop.end).text}):", *lines)

    def _features(self, loop: Loop) -> None:
        with self.nested(positions.FEATURES) as lines:
            self.block(loop.body)
        count = self.code(loop.end).text
        self.add(f"for first_feature in range(0, {count}, {self.use('FEATURES')}):", *lines)

    def _list(self, loop: Loop) -> None:
        counter, lines = self.entries(loop.axis, loop.body)
        self.add(f"for {counter} in tl.static_range({self.code(loop.end).text}):", *lines)
