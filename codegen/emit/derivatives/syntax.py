"""The spec language's spelling of each node. Reading the text back gives the same values.

Text is weak if its own type is lower than its node's, as `N` is where a float is meant. It is
converted outright only where no operand beside it would do that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nuvecgen.codegen.emit import code as syntax
from nuvecgen.codegen.emit.code import Binding, Code
from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.graph import build, cycles, lists
from nuvecgen.codegen.graph.combiner import operands as operands_of
from nuvecgen.codegen.graph.dtypes import COMPLEX, INDEX, REAL, kind_of
from nuvecgen.codegen.graph.host import HOST_OPS
from nuvecgen.codegen.graph.node import BATCH, Node
from nuvecgen.codegen.spec.library import builtin

OPERATORS = {op: spelling for op, spelling in HOST_OPS.items() if syntax.is_operator(spelling)}
OPERATORS |= {"bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "invert": "~{0}"}
OPERATORS |= {"bitwise_xor": "{0} ^ {1}", "shift_left": "{0} << {1}", "shift_right": "{0} >> {1}"}


@dataclass(frozen=True)
class Phrase:
    """One step of a formula. It may stand for several nodes, as `mean` does."""

    operands: tuple[Node, ...]
    spell: Callable[..., Code]
    """Takes the operands' text."""


@dataclass(frozen=True)
class Speller:
    order: Sequence[str]
    """All dimensions, in the order that the spec names them."""
    fixed_sizes: Mapping[str, int]
    complex_variables: Collection[str]
    unsigned_variables: Collection[str]
    """Those that may be uint64, which keeps its own value beside an int64 unless it is cast."""

    def phrase(self, node: Node) -> Phrase:
        args = node.args
        match node.op:
            case "const":
                return Phrase((), lambda: _constant(node))
            case "input" | "seed" | "param":
                return Phrase((), lambda: Code(node.name))
            case "size":
                return Phrase((), lambda: Code(_size(node.name)))
            case "given" | "index" | "shape" | "pitch":
                return Phrase((), lambda: _call(node.op, node.name))
            case "operand":
                return Phrase((), lambda: Code(f"{node.name}{node.value}"))
            case "entry":
                return Phrase((), lambda: _call("index", node.name))
            case "limit":
                return Phrase((), lambda: _call(node.name, node.type.name))
            case "pick" if lists.is_own_entry(node):
                return self.phrase(args[0])
            case "pick":
                return Phrase(
                    args, lambda x, i: _call("take", x, f"{args[0].value}={i.text}", "fill=1")
                )
            case "coordinate":
                return self._coordinate(node)
            case "flatten":
                # It is only ever an index, and `take` flattens a list by itself.
                return Phrase(args[:1], lambda x: self._spread(x, {*node.over} - args[0].dims))
            case "greater_equal" if args[0].op == "flatten":
                position, _, shape = args[0].args
                fits = [
                    build.apply("greater_equal", position, args[1]),
                    build.apply("less", position, shape),
                ]
                return self.phrase(lists.fold("all", build.all_of(fits), *args[0].over))
            case "fold":
                lacking = frozenset(node.over) - args[0].dims
                return Phrase(
                    args, lambda x: _call(node.name, self._spread(x, lacking), *node.over)
                )
            case "argsort":
                return Phrase(args, lambda x: _call("argsort", self._along(node, x), node.name))
            case "flag":
                return Phrase(args, lambda condition: condition)
            case "and" | "or":
                word = node.op if node.is_static else {"and": "&", "or": "|"}[node.op]
                return Phrase(args, lambda a, b: syntax.binary(a, word, b))
            case "not":
                return Phrase(args, lambda a: syntax.unary("not " if node.is_static else "~", a))
            case "where":
                return self._filled_take(node) or Phrase(args, lambda *codes: _where(node, *codes))
            case "convert" if node.type == INDEX and self._is_unsigned(args[0]):
                return Phrase(args, lambda x: _cast(node, x))
            case "convert" if node.type == REAL or (node.type, args[0].type.kind) == (INDEX, "int"):
                return Phrase(args, lambda x: replace(x, is_weak=True))
            case "round" if node.name in self.complex_variables:
                return Phrase(args, lambda x: _call("real", _cast(node, x)))
            case "convert" | "round":
                return Phrase(args, lambda x: _cast(node, x))
            case "bitcast":
                return Phrase(args, lambda x: _bitcast(node, x))
            case "complex" if build.is_real(node):
                return Phrase(args[:1], lambda x: replace(x, is_weak=True))
            case "complex" | "real" | "imag" | "conjugate" | "stop_gradient":
                return Phrase(args, lambda *codes: _call(node.op, *codes))
            case "native":
                return Phrase(args, lambda *codes: _call(node.name, *map(_strong, args, codes)))
            case "reduce":
                return Phrase(args, lambda x: self._reduction(node, x))
            case "take":
                return self._take(node, build.zero_like(node))
            case "scatter" | "put":
                return self._scatter(node)
            case "stack":
                return Phrase(args, lambda *parts: _call("stack", node.name, *_met(args, parts)))
            case "recurrence":
                return Phrase(args, partial(self._recurrence, node))
            case "scan":
                return Phrase(args, partial(self._scan, node))
        idiom = self._mean(node) or self._stacked(node)
        return idiom or Phrase(args, lambda *codes: _primitive(node, codes))

    def _is_unsigned(self, node: Node) -> bool:
        return node.type.name in ("uint64", *self.unsigned_variables)

    def _listed(self, dims: Iterable[str]) -> list[str]:
        return sorted(dims, key=self.order.index)

    def _size(self, dim: str) -> Node:
        return build.integer(self.fixed_sizes[dim]) if dim in self.fixed_sizes else build.size(dim)

    def _spread(self, x: Code, dims: Iterable[str]) -> Code:
        """`x`, broadcast along dimensions that it does not vary along."""
        for dim in self._listed(dims):
            x = _call("where", f"index({dim}) >= 0", x, "0")
        return x

    def _reduction(self, node: Node, x: Code) -> Code:
        (operand,) = node.args
        x, lacking = _strong(operand, x), frozenset(node.over) - operand.dims
        if node.name != "sum":
            return _call(node.name, self._spread(x, lacking), *self._listed(node.over))
        total = _call("sum", x, *self._listed(frozenset(node.over) - lacking))
        for dim in self._listed(lacking):
            total = syntax.binary(total, "*", Code(_size(dim)))
        return total

    def _mean(self, node: Node) -> Phrase | None:
        total = node.args[0]
        if (node.op, total.op, total.name) != ("divide", "reduce", "sum"):
            return None
        dims = self._listed(total.over)
        is_count = node.args[1] is build.convert(build.count(dims), node.type)
        if not is_count or not total.args[0].dims.issuperset(dims):
            return None
        return Phrase(total.args, lambda x: _call("mean", _strong(total.args[0], x), *dims))

    def _stacked(self, node: Node) -> Phrase | None:
        """The gradient of picking both positions of a pair."""
        terms = list(node.args) if node.op == "add" else []
        selects = [t for t in terms if t.op == "where" and build.is_const(t.args[2], 0)]
        parts = {select.args[0]: select.args[1] for select in selects}
        for dim, size in self.fixed_sizes.items():
            tests = [build.apply("equal", build.index(dim), build.integer(at)) for at in (0, 1)]
            is_whole = size == 2 and parts.keys() == {*tests}
            if is_whole and not any(dim in part.dims for part in parts.values()):
                return self.phrase(build.stack(dim, [parts[test] for test in tests]))
        return None

    def inline(self, node: Node) -> Code:
        phrase = self.phrase(node)
        return phrase.spell(*map(self.inline, phrase.operands))

    def _coordinate(self, node: Node) -> Phrase:
        flat, pitch, _ = node.args
        group, rank = pitch.args[0].name, pitch.args[0].value
        if node is lists.coordinate(flat, group, rank):
            return Phrase(
                () if flat is build.index(group) else (flat,), partial(_call, "position", group)
            )
        return Phrase(node.args, lambda a, b, c: syntax.binary(syntax.binary(a, "//", b), "%", c))

    def _along(self, node: Node, x: Code) -> Code:
        """An operand of a scan or a sort, given the dimension if no operand varies along it."""
        return self._spread(x, frozenset([node.name]).difference(*(a.dims for a in node.args)))

    def previous(self, node: Node, name: str) -> Phrase:
        initial = cycles.initials(node)[node.value[1]]

        def spell(first: Code, reverse: Code) -> Code:
            given = [] if build.is_const(initial, 0) else [f"initial={first.text}"]
            return _call("previous", name, node.name, *given, *_reversal(reverse))

        return Phrase((initial, node.args[-1]), spell)

    def _recurrence(self, node: Node, a: Code, b: Code, reverse: Code) -> Code:
        return _call("recurrence", a, self._along(node, b), node.name, *_reversal(reverse))

    def _scan(self, node: Node, *codes: Code) -> Code:
        combiner, slot = node.value
        leaves = [leaf for side in operands_of(combiner.types) for leaf in side]
        values = [self._along(node, _strong(*pair)) for pair in zip(node.args, codes, strict=True)]
        (first, *_), is_single = combiner.bodies, len(combiner.bodies) == 1
        bodies, identities = (map(self.inline, n) for n in (combiner.bodies, combiner.identities))
        names = ", ".join(self.inline(leaf).text for leaf in leaves)
        join = f"lambda {names}: {_tuple(bodies)}"
        join = first.op if is_single and first.args == (*leaves,) else join
        identity = f"identity={_tuple(identities)}"
        scan = _call("scan", _tuple(values[:-1]), node.name, join, identity, *_reversal(codes[-1]))
        return scan if is_single else Code(f"{scan.text}[{slot}]")

    def _before_clamping(self, dim: str, position: Node) -> Node | None:
        """The index that gives `position` once it is wrapped and clamped, if that is known."""
        if position.op == "const":
            return position if 0 <= position.value < self.fixed_sizes.get(dim, 0) else None
        index = position
        for op, operand in (("minimum", 0), ("maximum", 0), ("where", 2)):
            index = index.args[operand] if index.op == op else index
        if build.clamped(index, self._size(dim)) is not position:
            return None
        # Reading a uint64 position back limits it again.
        if index.op == "where" and index.args[1] is build.FARTHEST:
            wide = index.args[2]
            is_huge = build.apply("less", wide, build.integer(0)) in build.terms(
                "and", index.args[0]
            )
            if is_huge and wide.op == "convert" and self._is_unsigned(wide.args[0]):
                return wide.args[0]
        return index

    def _take(self, node: Node, fill: Node, *, may_clamp: bool = True) -> Phrase:
        at = build.positions(node)
        indices = [index for pair in at.items() if (index := self._before_clamping(*pair))]
        clamps = may_clamp and len(indices) == len(at)

        def spell(x: Code, *rest: Code) -> Code:
            keywords = _keywords([*at, "fill"], rest)
            return _call("take", _strong(node.args[0], x), *keywords)

        return Phrase((node.args[0], *(indices if clamps else (*at.values(), fill))), spell)

    def _range_checks(self, node: Node) -> set[Node]:
        """The conditions that hold where the positions of a `take` or a scatter are in range."""
        return {
            build.apply(op, position, bound)
            for dim, position in build.positions(node).items()
            for op, bound in (("greater_equal", build.integer(0)), ("less", self._size(dim)))
        }

    def _filled_take(self, node: Node) -> Phrase | None:
        condition, take, fill = node.args
        if take.op != "take":
            return None
        needed = set()
        for dim, position in build.positions(take).items():
            below = build.apply("less", position, self._size(dim))
            is_natural = build.apply("greater_equal", position, build.integer(0))
            needed |= {*build.terms("and", build.in_range(position, dim))} & {is_natural}
            needed |= set() if position.op == "flatten" else {below}
        terms = {*build.terms("and", condition)}
        if not needed - {build.TRUE} <= terms <= self._range_checks(take):
            return None
        return self._take(take, fill, may_clamp=False)

    def _scatter(self, node: Node) -> Phrase:
        at = build.positions(node)
        *base, updates = node.args[: -len(at)]
        indices = [index for pair in at.items() if (index := self._before_clamping(*pair))]
        clamps = len(indices) == len(at)
        if updates.op == "where" and not base and build.is_const(updates.args[2], 0):
            is_dropped_anyway = {*build.terms("and", updates.args[0])} <= self._range_checks(node)
            updates = updates.args[1] if is_dropped_anyway else updates
        options = [f"combine={node.name}"] * (node.name not in ("", "set")) + ["drop=True"] * (
            not clamps
        )
        lacking = frozenset(node.over).difference(updates.dims, *(p.dims for p in at.values()))

        def spell(*codes: Code) -> Code:
            *x, u = map(_strong, (*base, updates), codes)
            keywords = _keywords([*at], codes[-len(at) :])
            operands: tuple[Code | str, ...] = (
                *x,
                self._spread(u, lacking),
                *self._listed(node.over),
            )
            return _call("put" if base else "scatter_add", *operands, *keywords, *options)

        return Phrase((*base, updates, *(indices if clamps else at.values())), spell)


def _reversal(reverse: Code) -> list[str]:
    return [] if reverse.text == "False" else [f"reverse={reverse.text}"]


def _tuple(codes: Iterable[Code]) -> str:
    texts = [code.text for code in codes]
    return f"({', '.join(texts)})" if texts[1:] else texts[0]


def _call(name: str, *arguments: Code | str) -> Code:
    texts = (argument if isinstance(argument, str) else argument.text for argument in arguments)
    return Code(f"{name}({', '.join(texts)})")


def _cast(node: Node, x: Code) -> Code:
    rounding = [f'rounding="{node.value}"'] if node.value else []
    return _call("cast", x, node.name or node.type.name, *rounding)


def _bitcast(node: Node, x: Code) -> Code:
    (operand,) = node.args
    is_typed = operand.type.kind == "int" or operand.op in ("input", "round")
    typed = x if is_typed and not x.is_weak else _call("cast", x, node.value)
    return _call("bitcast", typed, node.name)


def _keywords(names: Sequence[str], values: Sequence[Code]) -> list[str]:
    pairs = zip(names, values, strict=False)
    return [f"{'_' if name == BATCH else name}={value.text}" for name, value in pairs]


def _size(dim: str) -> str:
    return "size(...)" if dim == BATCH else dim


def _constant(node: Node) -> Code:
    value = node.value
    if node.type == COMPLEX:
        real, imag = _constant(build.real(node)), _constant(build.imag(node))
        return replace(real, is_weak=True) if value.imag == 0 else _call("complex", real, imag)
    if node.type != REAL:
        return replace(syntax.number(literal(value)), is_weak=node.type.kind == "int")
    if value.is_integer() and abs(value) < 1e9 and repr(value) != "-0.0":
        return replace(syntax.number(str(int(value))), is_weak=True)
    return syntax.number("pi" if value == math.pi else repr(value).replace("e+", "e"))


def _strong(node: Node, code: Code) -> Code:
    if not code.is_weak or (node.op, node.type) == ("const", INDEX):
        return code
    if node.type == COMPLEX:
        return _call("complex", code, "0")
    if node.type != REAL:
        return _call("cast", code, node.type.name)
    if node.op == "const":
        return syntax.number(repr(node.value))
    return syntax.binary(Code("1.0"), "*", replace(code, is_weak=False))


def _met(nodes: Sequence[Node], codes: Sequence[Code]) -> list[Code]:
    """Operands that meet at their nodes' type."""
    if not all(code.is_weak for code in codes):
        return list(codes)
    is_float = nodes[0].type == REAL
    chosen = min(range(len(nodes)), key=lambda at: (nodes[at].op == "const") != is_float)
    return [_strong(nodes[at], code) if at == chosen else code for at, code in enumerate(codes)]


def _where(node: Node, condition: Code, *sides: Code) -> Code:
    chosen, other = _met(node.args[1:], sides)
    if node.args[0].is_static:
        return syntax.python_choice(condition, chosen, other)
    return _call("where", condition, chosen, other)


def _primitive(node: Node, codes: Sequence[Code]) -> Code:
    takes_integers = "int" in map(kind_of, builtin(node.op).choices("T"))
    if node.op not in build.COMPARISONS and (takes_integers or node.args[0].type != REAL):
        codes = _met(node.args, codes)
    if node.op == "square":
        return Code(f"{codes[0].at(Binding.ATOM)}**2", Binding.POWER)
    if node.op == "pow":
        return Code(f"{codes[0].at(Binding.ATOM)}**{codes[1].at(Binding.ATOM)}", Binding.POWER)
    if node.op not in OPERATORS:
        return _call(node.op, *codes)
    if node.op == "multiply" and node.args[1].op == "const":
        codes = codes[::-1]
    return syntax.fill_in_order(OPERATORS[node.op], codes)
