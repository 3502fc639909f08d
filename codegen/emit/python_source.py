"""Reads a Python module as a linker does: what it imports, defines and refers to."""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby, pairwise

from nuvecgen.codegen.emit.snippets import Snippet
from nuvecgen.codegen.emit.text import WIDTH

_Scope = ast.FunctionDef | ast.Lambda | ast.ClassDef


@dataclass(frozen=True)
class Import:
    module: str
    member: str = ""
    alias: str = ""

    @property
    def name(self) -> str:
        return self.alias or self.member or self.module


class Source:
    def __init__(self, text: str) -> None:
        self.lines, self.tree = text.split("\n"), ast.parse(text)
        statements = [s for s in self.tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
        self.imports = [own for statement in statements for own in _imports(statement)]
        start, end = (statements[0].lineno - 1, statements[-1].end_lineno) if statements else (0, 0)
        self.head = "\n".join(self.lines[:start]).strip()
        self.body = "\n".join(self.lines[end:]).strip()

    @property
    def names(self) -> list[str]:
        return [*filter(None, map(_defined, self.tree.body))]

    @cached_property
    def definitions(self) -> list[Snippet]:
        """Each with the comment above it, and a constant with the docstring below it."""
        found = []
        for statement, following in pairwise([*self.tree.body, None]):
            if statement is None or not (name := _defined(statement)):
                continue
            decorators = getattr(statement, "decorator_list", ())
            start = min(part.lineno for part in (statement, *decorators)) - 1
            while start and self.lines[start - 1].startswith("#"):
                start -= 1
            end = (following if isinstance(following, ast.Expr) else statement).end_lineno
            mentions = frozenset(node.id for node in _globals(statement))
            found.append(Snippet(name, "\n".join(self.lines[start:end]), mentions))
        return found

    @cached_property
    def mentions(self) -> frozenset[str]:
        return frozenset(name for own in self.definitions for name in own.mentions)


read_python = lru_cache(maxsize=8)(Source)


def python_snippets(text: str) -> list[Snippet]:
    return read_python(text).definitions


def joined(snippets: Iterable[Snippet]) -> str:
    """Spaced as a formatter would, with neighbouring constants together."""
    runs = groupby(snippets, lambda own: f"def {own.name}(" in own.text or "class " in own.text)
    texts = (("\n\n\n" if is_apart else "\n").join(s.text for s in run) for is_apart, run in runs)
    return "\n\n\n".join(texts)


def renamed(code: str, names: Mapping[str, str]) -> str:
    """With other names for some of its globals."""
    if not names:
        return code
    tree, lines = ast.parse(code), [line.encode() for line in code.split("\n")]
    places = [(node.lineno, node.col_offset, node.id) for node in _globals(tree)]
    for own in tree.body:
        if isinstance(own, ast.FunctionDef | ast.ClassDef):
            places.append((own.lineno, lines[own.lineno - 1].index(b" ") + 1, own.name))
    for line, at, name in sorted((place for place in places if place[2] in names), reverse=True):
        before, after = lines[line - 1][:at], lines[line - 1][at + len(name.encode()) :]
        lines[line - 1] = before + names[name].encode() + after
    return b"\n".join(lines).decode()


def aliased(imports: Iterable[Import], names: Mapping[str, str]) -> list[Import]:
    return [replace(own, alias=names.get(own.name, own.alias)) for own in imports]


def import_block(imports: Iterable[Import]) -> str:
    """In a formatter's order: the standard library, other packages, and then neighbours."""

    def section(own: Import) -> int:
        package = own.module.partition(".")[0]
        if package == "__future__":
            return -1
        return 0 if package in sys.stdlib_module_names else 1 if package else 2

    sections = groupby(sorted({*imports}, key=section), section)
    return "\n\n".join("\n".join(_statements([*own])) for _, own in sections)


def _statements(imports: Collection[Import]) -> Iterator[str]:
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    for own in sorted(imports, key=lambda own: (own.module, *_rank(own.member), own.alias)):
        alias = f" as {own.alias}" * bool(own.alias)
        if own.member:
            members[own.module, alias].append(own.member + alias)
        else:
            yield f"import {own.module}{alias}"
    for (module, _), names in members.items():
        line = f"from {module} import {', '.join(names)}"
        broken = "".join(f"    {name},\n" for name in names)
        yield line if len(line) <= WIDTH else f"from {module} import (\n{broken})"


def _rank(member: str) -> tuple[bool, bool, str, str]:
    """Constants, classes, and then functions."""
    return not member.isupper(), not member[:1].isupper(), member.lower(), member


def _imports(statement: ast.Import | ast.ImportFrom) -> Iterator[Import]:
    for own in statement.names:
        if isinstance(statement, ast.Import):
            yield Import(own.name, alias=own.asname or "")
        else:
            module = "." * statement.level + (statement.module or "")
            yield Import(module, own.name, own.asname or "")


def _defined(statement: ast.stmt) -> str:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return ast.unparse(target)
    return ""


def _globals(root: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[ast.Name]:
    names, scopes, todo = [], [], [*ast.iter_child_nodes(root)]
    for node in todo:
        if isinstance(node, ast.Name):
            names.append(node)
        elif isinstance(node, _Scope):
            scopes.append(node)
        else:
            todo += ast.iter_child_nodes(node)
    bound: set[str] = set()
    if isinstance(root, _Scope):
        bound = {node.arg for node in todo if isinstance(node, ast.arg)}
        bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    yield from (node for node in names if node.id not in bound and node.id not in local)
    for scope in scopes:
        yield from _globals(scope, local if isinstance(root, ast.ClassDef) else local | bound)
