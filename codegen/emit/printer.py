"""Prints a kernel's tree. A target says how each node and statement is spelled."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from string import Template

from nuvecgen.codegen.emit.arguments import Arguments
from nuvecgen.codegen.emit.code import Code
from nuvecgen.codegen.emit.hints import Hints, condition_hints, is_address
from nuvecgen.codegen.emit.text import WIDTH
from nuvecgen.codegen.graph import build, lists
from nuvecgen.codegen.graph.conditions import Need
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel.axes import TILE_AXES
from nuvecgen.codegen.kernel.binding import READS, can_name, wrapped_read
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Block, Branch, Let, Start, Statement, loops
from nuvecgen.codegen.schedule.names import UniqueNames

Definitions = Mapping[str, str]
"""The variables that a block can have, and the value of each. A value may use earlier ones as
`$name`. Only those that the block uses are declared."""


class Printer(ABC):
    margin: int
    """The columns that a declaration takes besides its name and value."""
    indent: str

    def __init__(self, kernel: Kernel, arguments: Arguments, primitives: Primitives) -> None:
        self.kernel, self.arguments, self.primitives = kernel, arguments, primitives
        self.identifiers = arguments.identifiers
        self.hints = Hints(kernel)
        self.scope: dict[Node, Code] = {}
        self.settled: Need = kernel.settled
        self.free: dict[str, None] = {}
        """The variables that the block so far uses and does not define."""
        self._inlined: set[Node] = set()
        self._condition_hints = condition_hints(kernel)
        self._conditions: dict[str, str] = {}
        self._open_lists: tuple[str, ...] = ()
        self._lines: list[tuple[Node, str, Sequence[str]]] = []
        """Each statement's condition, the text of that, and its lines."""

    @abstractmethod
    def spell(self, node: Node, operands: list[Code]) -> Code: ...

    @abstractmethod
    def declare(self, name: str, node: Node, code: Code) -> Code:
        """Adds the statement that names `code`, and returns how to refer to it."""

    @abstractmethod
    def define(self, target: str, value: str) -> str:
        """The line for an entry of some `Definitions`."""

    @abstractmethod
    def define_condition(self, name: str, value: str) -> str: ...

    @abstractmethod
    def conditional(self, condition: str, lines: list[str], otherwise: list[str]) -> list[str]: ...

    @abstractmethod
    def effect(self, statement: Statement) -> None:
        """Prints any statement but a `Let` and a `Branch`."""

    def function_body(self, definitions: Definitions) -> list[str]:
        """A blank line ends the loads, and each loop."""
        body, is_looped = self.kernel.body, bool(loops(self.kernel.body))
        read = [at for at, own in enumerate(body) if isinstance(own, Let) and _is_read(own.value)]
        with self.nested(definitions, is_indented=False) as lines:
            is_due = is_looped
            for at, statement in enumerate(body):
                if is_due and (isinstance(statement, Let | Start) or self.is_apart(statement)):
                    is_due = False
                    self.add("")
                self.statement(statement)
                is_due |= bool(loops([statement])) if is_looped else [at] == read[-1:]
        return [*self._conditions.values(), *lines]

    def is_apart(self, statement: Statement) -> bool:
        """Whether it starts a new phase, if the statement before it ended one."""
        return True

    def block(self, block: Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Let):
            self.name(statement.value)
        elif isinstance(statement, Branch):
            with self.nested(settled=statement.condition) as lines:
                self.block(statement.body)
            self.add(
                *(line.removeprefix(self.indent) for line in lines), when=[statement.condition]
            )
        else:
            self.effect(statement)

    def use(self, variable: str) -> str:
        self.free[variable] = None
        return variable

    def filled(self, text: str) -> str:
        template = Template(text)
        return template.substitute({name: self.use(name) for name in template.get_identifiers()})

    def variable(self, state: Node) -> str:
        """Brings a variable into scope."""
        self.scope[state] = Code(self.identifiers.local(self.hints.of(state, self.scope)))
        return self.scope[state].text

    def code(self, root: Node, taken: int = 0) -> Code:
        """The text of `root`, to fit on a line of which `taken` columns are in use."""
        for node in walk([root], lambda n: () if n in self.scope else self.operands(n)):
            if node not in self.scope:
                self.bring_into_scope(node, taken)
        return self.scope[root]

    def operands(self, node: Node) -> Sequence[Node]:
        """What must have its text before `node` can."""
        return self.kernel.operands(node)

    def bring_into_scope(self, node: Node, taken: int) -> None:
        if node.op == "or" and node in self._condition_hints:
            self.scope[node] = Code(self._named_condition(node))
        else:
            self.scope[node] = self._spell_briefly(node, taken)
            self._inlined.add(node)

    def room(self, node: Node, taken: int) -> int:
        """The columns that are left for its text."""
        return WIDTH - self.margin - len(self.indent) * self.is_nested(node) - max(taken + 2, 12)

    def is_nested(self, node: Node) -> bool:
        return bool(self.unsettled(self.kernel.need.get(node, ())))

    def name(self, node: Node) -> None:
        code = self.code(node, len(self.hints.of(node, self.scope)[0]))
        if self._can_name(node):
            self._inlined.remove(node)
            self.scope[node] = self.declare(self.local(node), node, code)

    def local(self, node: Node) -> str:
        return self.identifiers.local(self.hints.of(node, self.scope))

    def fitting(self, line: Callable[[], str], nodes: Sequence[Node], room: int) -> str:
        """`line()`, after naming the longest of `nodes` for as long as it does not fit."""
        while len(text := line()) > room:
            candidates = [node for node in nodes if self._can_name(node) and node.op not in READS]
            if not candidates:
                break
            self.name(max(candidates, key=lambda node: len(self.scope[node].text)))
        return text

    def unsettled(self, conditions: Iterable[Node]) -> Need:
        terms = (term for condition in conditions for term in build.terms("and", condition))
        return tuple(term for term in terms if term not in self.settled)

    def condition(self, conditions: Iterable[Node]) -> Code | None:
        terms = self.unsettled(conditions)
        return self.code(build.all_of(terms)) if terms else None

    def add(self, *lines: str, when: Iterable[Node] = ()) -> None:
        condition = build.all_of(self.unsettled(when))
        text = "" if condition is build.TRUE else self.code(condition).text
        self._lines.append((condition, text, lines))

    @contextmanager
    def nested(
        self,
        definitions: Definitions | None = None,
        *,
        settled: Node = build.TRUE,
        is_indented: bool = True,
    ) -> Iterator[list[str]]:
        """Names given inside a block end with it. Its lines are in the list once it ends."""
        outer = self.scope, self._inlined, self.settled, self.margin, self._lines, self.free
        self.scope, self._inlined = dict(self.scope), set(self._inlined)
        self._lines, self.free, indent = [], {}, self.indent * is_indented
        self.settled += tuple(build.terms("and", settled))
        self.margin += len(indent)
        names = self.identifiers.locals
        # In Python, a name that is given in a branch outlives it.
        if settled is build.TRUE:
            self.identifiers.locals = UniqueNames(names.taken)
        lines: list[str] = []
        yield lines
        self.identifiers.locals = names
        own = (*self._declarations(definitions or {}), *self.lines())
        lines += (line and indent + line for line in own)
        free = self.free
        self.scope, self._inlined, self.settled, self.margin, self._lines, self.free = outer
        self.free |= free

    def entries(self, dim: str, body: Block) -> tuple[str, list[str]]:
        """The counter and the lines of a loop along a list."""
        counter = self.identifiers.get(("entry", dim, self._open_lists), dim.lower())
        outer, self._open_lists = self._open_lists, (*self._open_lists, dim)
        with self.nested() as lines:
            self.scope = {node: code for node, code in self.scope.items() if dim not in node.dims}
            self.scope[lists.entry(dim)] = Code(counter, is_weak=True)
            self.block(body)
        self._open_lists = outer
        return counter, lines

    def lines(self) -> list[str]:
        """The statements so far. Neighbours with one condition share an `if`."""
        groups = [
            (condition, text, [line for _, _, statement in group for line in statement])
            for (condition, text), group in groupby(self._lines, lambda statement: statement[:2])
        ]
        lines: list[str] = []
        while groups:
            condition, text, own = groups.pop(0)
            has_opposite = text and groups and groups[0][0] is build.negation(condition)
            otherwise = groups.pop(0)[2] if has_opposite else []
            lines += self.conditional(text, own, otherwise) if text else own
        return [line.rstrip() for line in lines]

    def _declarations(self, definitions: Definitions) -> list[str]:
        lines: list[str] = []
        for target, value in reversed([*definitions.items()]):
            names = [part.split()[-1] for part in target.split(", ")]
            if not self.free.keys().isdisjoint(names):
                lines.insert(0, self.define(target, self.filled(value)))
                self.free = {name: None for name in self.free if name not in names}
        return lines

    def _spell_briefly(self, node: Node, taken: int) -> Code:
        operands = self.kernel.operands(node)

        def spelled() -> Code:
            return self.spell(node, [self.scope[operand] for operand in operands])

        # An address is split only where it gains an axis, so that each part means something.
        parts = [
            own for own in operands if not is_address(node) or _tile_axes(own) != _tile_axes(node)
        ]
        self.fitting(lambda: spelled().text, parts, self.room(node, taken))
        return spelled()

    def _named_condition(self, node: Node) -> str:
        """Its variable, which is declared at the top of the function."""
        name = self.identifiers.get(node, self._condition_hints[node])
        if name not in self._conditions:
            value = self.spell(node, [self.scope[arg] for arg in node.args])
            self._conditions[name] = self.define_condition(name, value.text)
        return name

    def _can_name(self, node: Node) -> bool:
        return node in self._inlined and can_name(node) and not self.scope[node].text.isidentifier()


def _tile_axes(node: Node) -> frozenset[str]:
    return node.dims & TILE_AXES


def _is_read(node: Node) -> bool:
    return (wrapped_read(node) or node).op in READS
