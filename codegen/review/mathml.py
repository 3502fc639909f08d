"""Typesets formulas as MathML, from their syntax trees. It keeps the author's names and order."""

from __future__ import annotations

import ast
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from nuvecgen.codegen.emit.code import Binding

_MINUS = "\N{MINUS SIGN}"
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta kappa mu nu xi pi rho sigma tau phi psi omega"
)
_SYMBOLS = {name: unicodedata.lookup(f"GREEK SMALL LETTER {name}") for name in _GREEK.split()}
_SYMBOLS |= {"inf": "\N{INFINITY}", "nan": "NaN"}
_SEEDS = ("grad_", "tangent_")

_INFIX: dict[type[ast.AST], tuple[str, Binding]] = {
    ast.Add: ("+", Binding.SUM),
    ast.Sub: (_MINUS, Binding.SUM),
    ast.Mult: ("\N{DOT OPERATOR}", Binding.PRODUCT),
    ast.Mod: ("mod", Binding.PRODUCT),
}
# These work on the bits of integers too, so they keep the spec's signs and not those of logic.
_LOGIC: dict[type[ast.AST], str] = {
    ast.And: "and",
    ast.Or: "or",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
}
_PREFIX: dict[type[ast.AST], str] = {
    ast.USub: _MINUS,
    ast.UAdd: "+",
    ast.Not: "not\N{NO-BREAK SPACE}",
    ast.Invert: "~",
}
_RELATIONS: dict[type[ast.AST], str] = {
    ast.Eq: "=",
    ast.NotEq: "\N{NOT EQUAL TO}",
    ast.Lt: "<",
    ast.LtE: "\N{LESS-THAN OR EQUAL TO}",
    ast.Gt: ">",
    ast.GtE: "\N{GREATER-THAN OR EQUAL TO}",
    ast.In: "\N{ELEMENT OF}",
    ast.NotIn: "\N{NOT AN ELEMENT OF}",
}
_FLOOR = ("\N{LEFT FLOOR}", "\N{RIGHT FLOOR}")
_FENCES = {"abs": ("|", "|"), "floor": _FLOOR, "ceil": ("\N{LEFT CEILING}", "\N{RIGHT CEILING}")}
_REDUCTIONS = {name: name for name in ("mean", "max", "min", "any", "all")}
_REDUCTIONS |= {"sum": "\N{N-ARY SUMMATION}", "prod": "\N{N-ARY PRODUCT}"}


@dataclass(frozen=True)
class Equation:
    """Each piece of markup is the content of a `math` element, so that a page can lay them out."""

    left: Markup
    parts: tuple[Markup, ...]
    """The right side. A line may break between these."""
    is_result: bool
    assigned: frozenset[str]
    used: frozenset[str]


@dataclass(frozen=True)
class _Term:
    markup: Markup
    binding: Binding = Binding.ATOM
    parts: tuple[Markup, ...] = ()
    """For a chain of operators: the same markup, cut before each of the outermost."""

    def at(self, binding: int) -> Markup:
        return self.markup if self.binding >= binding else _fenced(self.markup)

    def parts_at(self, binding: int) -> tuple[Markup, ...]:
        return self.parts if self.parts and self.binding == binding else (self.at(binding),)


def typeset(text: str, results: Iterable[str] = ()) -> list[Equation]:
    """`text` is a formula that the compiler accepted, and `results` the names that it returns."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        statements = [part for part in ast.parse(text).body if isinstance(part, ast.Assign)]
    equations, returned = [], set(results)
    for statement in statements:
        names, used = _names_in(statement.targets[0]), _names_in(statement.value)
        left, right = _listed(map(_name, names)), _term(statement.value)
        is_result = not returned.isdisjoint(names)
        parts = right.parts_at(right.binding)
        equations.append(Equation(left, parts, is_result, frozenset(names), frozenset(used)))
    return equations


def _names_in(tree: ast.expr) -> list[str]:
    return [part.id for part in ast.walk(tree) if isinstance(part, ast.Name)]


def _term(tree: ast.expr) -> _Term:
    match tree:
        case ast.Name(name):
            return _Term(_name(name))
        case ast.Constant(value):
            return _constant(value)
        case ast.UnaryOp(op, operand):
            return _Term(
                _row(_sign(_PREFIX[type(op)]), _term(operand).at(Binding.POWER)), Binding.SIGN
            )
        case ast.BinOp(left, op, right) if type(op) in _LOGIC:
            return _logic(op, [left, right])
        case ast.BinOp(left, op, right) if type(op) in _INFIX:
            return _infix(_term(left), *_INFIX[type(op)], _term(right))
        case ast.BinOp(left, ast.Div(), right):
            return _fraction(_term(left).markup, _term(right).markup)
        case ast.BinOp(left, ast.FloorDiv(), right):
            return _Term(
                _fenced(_fraction(_term(left).markup, _term(right).markup).markup, *_FLOOR)
            )
        case ast.BinOp(left, ast.Pow(), right):
            power = _element("msup", _term(left).at(Binding.ATOM), _term(right).markup)
            return _Term(power, Binding.POWER)
        case ast.BoolOp(op, values):
            return _logic(op, values)
        case ast.Compare(left, ops, rights) if all(type(op) in _RELATIONS for op in ops):
            parts = [_term(left).at(Binding.SUM)]
            for relation, right in zip(ops, rights, strict=True):
                parts += [_element("mo", _RELATIONS[type(relation)]), _term(right).at(Binding.SUM)]
            return _Term(_row(*parts), Binding.COMPARISON)
        case ast.Tuple(parts) | ast.List(parts):
            return _Term(_fenced(_listed(_term(part).at(Binding.LOGIC) for part in parts)))
        case ast.Subscript(whole, slot):
            return _Term(_element("msub", _term(whole).at(Binding.ATOM), _term(slot).markup))
        case ast.Lambda(ast.arguments(args=names), body):
            taken = _fenced(_listed(_name(name.arg) for name in names))
            arrow = _element("mo", "\N{RIGHTWARDS ARROW FROM BAR}")
            return _Term(_row(taken, arrow, _term(body).markup), Binding.LOGIC)
        case _ if _as_choice(tree):
            return _cases(tree)
        case ast.Call(ast.Name(name), args, keywords):
            return (None if keywords else _notation(name, args)) or _call(name, args, keywords)
    return _Term(_element("mtext", ast.unparse(tree)), Binding.CHOICE)


def _name(name: str) -> Markup:
    """Gradients and tangents are marked, since a rule is linear in them."""
    kind = "seed" if name.startswith(_SEEDS) else "value"
    return Markup('<mi class="{}">{}</mi>').format(kind, _SYMBOLS.get(name, name))


def _constant(value: object) -> _Term:
    if value is Ellipsis:
        return _Term(_element("mi", "\N{HORIZONTAL ELLIPSIS}"))
    if isinstance(value, str):
        return _Term(Markup('<mi mathvariant="normal">{}</mi>').format(repr(value)))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _Term(_element("mtext", repr(value)))
    digits, _, exponent = repr(value).partition("e")
    if not exponent:
        return _Term(_element("mn", digits))
    raised = _element("mn", str(int(exponent)).replace("-", _MINUS))
    power = _Term(_element("msup", _element("mn", "10"), raised), Binding.POWER)
    factor = _Term(_element("mn", digits))
    return (
        power
        if digits == "1"
        else _infix(factor, "\N{MULTIPLICATION SIGN}", Binding.PRODUCT, power)
    )


def _infix(left: _Term, symbol: str, binding: Binding, right: _Term) -> _Term:
    """Brackets on the right stay, because float arithmetic does not regroup."""
    least = Binding.POWER if right.binding == Binding.SIGN else binding + 1
    sign = Markup('<mo form="infix">{}</mo>').format(symbol)
    return _chain(sign, [left.parts_at(binding), [right.at(least)]], binding)


def _logic(op: ast.AST, operands: Sequence[ast.expr]) -> _Term:
    def side(operand: ast.expr) -> tuple[Markup, ...]:
        is_chained = isinstance(operand, ast.BinOp) and type(operand.op) is type(op)
        is_chained &= not isinstance(op, ast.LShift | ast.RShift)
        return _term(operand).parts_at(Binding.LOGIC if is_chained else Binding.SIGN)

    sign = Markup('<mo class="bits" stretchy="false" lspace="0.3em" rspace="0.3em">{}</mo>')
    return _chain(sign.format(_LOGIC[type(op)]), list(map(side, operands)), Binding.LOGIC)


def _chain(sign: Markup, operands: Sequence[Sequence[Markup]], binding: Binding) -> _Term:
    parts = [*operands[0]]
    for first, *rest in operands[1:]:
        parts += [sign + first, *rest]
    return _Term(_row(*parts), binding, tuple(parts))


def _fraction(above: Markup, below: Markup) -> _Term:
    return _Term(_element("mfrac", above, below), Binding.POWER)


def _as_choice(tree: ast.expr) -> tuple[ast.expr, ast.expr, ast.expr] | None:
    match tree:
        case ast.IfExp(test, chosen, other) | ast.Call(ast.Name("where"), [test, chosen, other]):
            return test, chosen, other
    return None


def _cases(tree: ast.expr) -> _Term:
    """A chain of choices shares one brace."""
    rows = []
    while choice := _as_choice(tree):
        test, chosen, tree = choice
        condition = _row(_element("mtext", "if\N{NO-BREAK SPACE}"), _term(test).markup)
        rows.append((_term(chosen).markup, condition))
    rows.append((_term(tree).markup, _element("mtext", "otherwise")))
    table = _element("mtable", *(_element("mtr", *(_element("mtd", c) for c in r)) for r in rows))
    return _Term(_row(_element("mo", "{"), table), Binding.CHOICE)


def _notation(name: str, args: Sequence[ast.expr]) -> _Term | None:
    """The functions that mathematics has a sign for."""
    if name in _REDUCTIONS and len(args) > 1:
        operand, *dims = map(_term, args)
        sign = Markup('<mo movablelimits="false" lspace="0" rspace="0.1em">{}</mo>')
        limits = _listed(dim.markup for dim in dims)
        under = _element("munder", sign.format(_REDUCTIONS[name]), limits)
        return _Term(_row(under, _fenced(operand.markup)), Binding.POWER)
    if len(args) != 1 or name not in (*_FENCES, "sqrt", "rsqrt"):
        return None
    inner = _term(args[0]).markup
    if name in _FENCES:
        return _Term(_fenced(inner, *_FENCES[name]))
    root = _element("msqrt", inner)
    return _Term(root, Binding.POWER) if name == "sqrt" else _fraction(_element("mn", "1"), root)


def _call(name: str, args: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> _Term:
    terms = [_term(arg) for arg in args]
    parts = [term.at(Binding.LOGIC) if len(terms) > 1 else term.markup for term in terms]
    parts += [
        _row(_name(keyword.arg or ""), _element("mo", "="), _term(keyword.value).at(Binding.SUM))
        for keyword in keywords
    ]
    function = Markup('<mi class="function" mathvariant="normal">{}</mi>').format(name)
    return _Term(_row(function, _fenced(_listed(parts))))


def _sign(symbol: str) -> Markup:
    return Markup('<mo form="prefix">{}</mo>').format(symbol)


def _listed(parts: Iterable[Markup]) -> Markup:
    return _row(_element("mo", ",").join(parts))


def _fenced(inner: Markup, opening: str = "(", closing: str = ")") -> Markup:
    """Fences that may stretch are set loosely, so only tall contents get them."""
    is_tall = any(f"<{tag}>" in inner for tag in ("mfrac", "mtable", "munder", "msqrt"))
    fence = Markup('<mo stretchy="{}" lspace="0" rspace="0">{}</mo>')
    left, right = (fence.format(str(is_tall).lower(), sign) for sign in (opening, closing))
    return _row(left, inner, right)


def _row(*parts: Markup) -> Markup:
    return _element("mrow", *parts)


def _element(tag: str, *children: str) -> Markup:
    """Children that are plain strings are escaped."""
    return Markup("<{0}>{1}</{0}>").format(tag, Markup().join(children))
