"""Formula text as Python syntax trees, which are parsed and never evaluated."""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from nuvecgen.codegen.errors import Faults, Location, SpecError
from nuvecgen.codegen.spec import formula_hints, limits
from nuvecgen.codegen.spec.source import Text

PASTED = {
    "\N{MINUS SIGN}": "-",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
    "\N{HORIZONTAL ELLIPSIS}": "...",
    "\N{GREEK SMALL LETTER PI}": "pi",
    "\N{INFINITY}": "inf",
}

# Comments, strings, words and numbers, and then single characters. Spaces are left out.
_TOKEN = re.compile(r"""#.*|"[^"\n]*"|'[^'\n]*'|\w+|\\ *\n|\*\*|//|[^ \t]""")
_OPERATOR = re.compile(r"[-+*/%&|^~<>@.(\[]+|if|not|and|or|lambda")
_ASSIGNMENT = re.compile(r"\w+(, *\w+)* = ")
_STATEMENT = re.compile(r"(?!el(se|if)\b)[^\s#]")
_ADDITIVE = (ast.Add, ast.Sub)


@dataclass(frozen=True)
class Expression:
    tree: ast.expr
    text: Text

    def locate(self, part: ast.expr | ast.keyword | None = None) -> Location:
        return self.text.locate(_position(self.text, part or self.tree))

    def before(self, part: ast.expr) -> str:
        """The text that leads up to a part."""
        return self.text.value[: _position(self.text, part)].rstrip()

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The names that it reads, which are not those of the functions that it calls."""
        called, parts = {call.func for call in self.calls}, ast.walk(self.tree)
        return frozenset(p.id for p in parts if isinstance(p, ast.Name) and p not in called)

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [part for part in ast.walk(self.tree) if isinstance(part, ast.Call)]

    @property
    def members(self) -> list[Expression]:
        """Those of a tuple, or else itself."""
        parts = self.tree.elts if isinstance(self.tree, ast.Tuple) else [self.tree]
        return [Expression(part, self.text) for part in parts]

    def __str__(self) -> str:
        return " ".join(self.text.value.split())


@dataclass(frozen=True)
class Assignment:
    targets: tuple[ast.Name, ...]
    value: Expression


@dataclass(frozen=True)
class Formula:
    assignments: tuple[Assignment, ...]
    location: Location
    text: str
    unread: tuple[str, ...] = ()
    """The statements that have a mistake in their syntax."""

    @property
    def mentions(self) -> set[str]:
        return {name for assignment in self.assignments for name in assignment.value.mentions}


def parse_expression(text: Text) -> Expression:
    text = _in_ascii(text).replace(_TOKEN, lambda t: " " if t[0] == "#" or t[-1] == "\n" else t)
    text = text.part(0, len(text.value))
    statements = _parse(text)
    if len(statements) != 1 or not isinstance(statements[0], ast.Expr):
        hint = " Compare with `==`." * any(isinstance(own, ast.Assign) for own in statements)
        raise text.error(f"Expected one expression.{hint}")
    return Expression(statements[0].value, text.replace(r"\s*;$", lambda _: ""))


def parse_formula(texts: list[Text], location: Location, faults: Faults | None = None) -> Formula:
    """With `faults`, a statement that cannot be read goes there, and the rest are still read."""
    texts, assignments, unread = list(map(_in_ascii, texts)), list[Assignment](), []
    for piece in (piece for text in texts for piece in _statements(text)):
        try:
            assignments += [_assignment(statement, piece) for statement in _parse_line(piece)]
        except SpecError as error:
            if faults is None:
                raise
            faults.add(error)
            unread.append(piece.value)
    if past := assignments[limits.ASSIGNMENTS.most :]:
        limits.ASSIGNMENTS.check(len(assignments), past[0].value.locate(past[0].targets[0]))
    written = "\n".join(line.rstrip() for text in texts for line in text.value.strip().split("\n"))
    return Formula(tuple(assignments), location, written, tuple(unread))


def _in_ascii(text: Text) -> Text:
    """Also takes the space from after a `\\`, which no editor shows."""
    return text.replace(_TOKEN, lambda t: "\\\n" if t[0] + t[-1] == "\\\n" else PASTED.get(t, t))


def _statements(text: Text) -> list[Text]:
    """Cuts at each line that starts a statement, so that a mistake spoils only its own."""
    tokens = list(_TOKEN.finditer(text.value))
    is_balanced = sum(_opened(token[0]) for token in tokens) == 0
    cuts, depth = [0], 0
    for token in tokens:
        depth += _opened(token[0])
        start = _ASSIGNMENT if depth > 0 and not is_balanced else _STATEMENT if depth <= 0 else None
        if token[0] == "\n" and start and start.match(text.value, token.end()):
            cuts.append(token.end())
            depth = 0
    return [text.part(*span) for span in pairwise([*cuts, len(text.value)])]


def _opened(token: str) -> int:
    return (token in "([{") - (token in ")]}")


def _parse_line(text: Text) -> list[ast.stmt]:
    for token in _TOKEN.finditer(text.value):
        # The comment would take the lines after it along.
        is_cut = token[0][0] == "#" and text.is_folded(*token.span())
        if is_cut and not text.is_escaped_newline(token.end()):
            raise text.error(formula_hints.FOLDED, token.start())
    return _parse(text)


def _assignment(statement: ast.stmt, text: Text) -> Assignment:
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        target = statement.targets[0]
        parts = target.elts if isinstance(target, ast.Tuple) else [target]
        names = tuple(part for part in parts if isinstance(part, ast.Name))
        # Other letters can be normalised to a keyword, which could not be printed again.
        for name in (name for name in names if keyword.iskeyword(name.id)):
            raise text.error(f"`{name.id}` is reserved.", _position(text, name))
        if names and len(names) == len(parts):
            return Assignment(names, Expression(statement.value, text))
    message = f"Expected `name = formula`. {formula_hints.for_statement(statement)}"
    raise text.error(message.strip(), _position(text, statement))


def _parse(text: Text) -> list[ast.stmt]:
    _check_tokens(text)
    try:
        with warnings.catch_warnings(), limits.deep_recursion():
            warnings.simplefilter("ignore")
            statements = ast.parse(text.value).body
    except SyntaxError as error:
        raise _syntax_error(text, error) from None
    except (RecursionError, MemoryError):
        raise text.error("This is nested too deeply. Name some parts.") from None
    except ValueError as error:
        raise text.error(f"Cannot read this formula: {error}.") from None
    for statement in statements:
        _check_terms(text, statement)
    return statements


def _syntax_error(text: Text, error: SyntaxError) -> SpecError:
    position = text.line_start(error.lineno or 1) + (error.offset or 1) - 1
    hint = formula_hints.for_syntax(re.sub("#.*", "", text.value))
    if isinstance(error, IndentationError):
        position = len(text.value) - len(text.value[text.line_start(error.lineno or 1) :].lstrip())
        hint = hint or formula_hints.INDENTED
    elif text.is_folded(0, len(text.value)) and text.value.count("=") > 1:
        hint = formula_hints.FOLDED
    problem = re.split(r"[.;] ", error.msg)[0] if hint or "digits" in error.msg else error.msg
    return text.error(f"Cannot read this formula: {problem.rstrip('.?')}. {hint}".strip(), position)


def _check_tokens(text: Text) -> None:
    """Python's parser must not meet what would exhaust its stack."""
    depth = 0
    depths, operators = [(0, 0)], [0]
    for token in _TOKEN.finditer(text.value):
        word = token[0]
        for at, char in enumerate("" if word.isascii() or word[0] in "#'\"" else word):
            # Python takes a middle dot as part of a name.
            if not f"x{char}".isidentifier() or char == "\N{MIDDLE DOT}":
                raise text.error(formula_hints.foreign_character(char), token.start() + at)
        depth += _opened(word)
        depths.append((depth, -token.start()))
        operators[-1] += bool(_OPERATOR.fullmatch(word))
        operators += [0] * (word == ";")
    deepest, position = max(depths)
    limits.BRACKETS.check(deepest, text.locate(-position))
    limits.OPERATORS.check(max(operators), text.locate())


def _check_terms(text: Text, statement: ast.stmt) -> None:
    """Counts the operands of each chain, such as `a + b - c` or `a * b * c`."""
    terms: dict[ast.AST, int] = {}
    for part in reversed(list(ast.walk(statement))):
        if isinstance(part, ast.BinOp):
            left = part.left.op if isinstance(part.left, ast.BinOp) else None
            is_chain = left and isinstance(left, _ADDITIVE) == isinstance(part.op, _ADDITIVE)
            terms[part] = 1 + (terms[part.left] if is_chain else 1)
        elif isinstance(part, ast.BoolOp | ast.Compare | ast.Tuple):
            terms[part] = sum(isinstance(own, ast.expr) for own in ast.iter_child_nodes(part))
    limits.TERMS.check(max(terms.values(), default=0), text.locate(_position(text, statement)))


def _position(text: Text, part: ast.stmt | ast.expr | ast.keyword) -> int:
    start = text.line_start(part.lineno)
    # `ast` counts columns in bytes.
    line = text.value[start : start + part.col_offset].encode()
    return start + len(line[: part.col_offset].decode(errors="ignore"))
