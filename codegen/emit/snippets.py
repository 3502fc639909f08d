"""Picks, from a pool of helper definitions, those that a generated file uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache


@dataclass(frozen=True)
class Snippet:
    name: str
    text: str
    owner: str = ""
    """The class, if this is one of its methods."""

    @cached_property
    def mentions(self) -> set[str]:
        return words(self.text)


def words(code: str) -> set[str]:
    without_prose = re.sub(r'(?s:""".*?""")|(?<!\S)(#|//) [A-Za-z].*', "", code)
    return set(re.findall(r"\w+", without_prose))


@lru_cache(maxsize=16)
def metal_snippets(text: str) -> list[Snippet]:
    snippets = []
    for definition in re.split(r"\n\n+(?=\S)", text.strip()):
        code = re.sub(r"(?m)^(//|template).*", "", definition)
        match = re.search(r"struct (\w+)|(\w+)\(", code)
        if match:
            snippets.append(Snippet(match[1] or match[2], definition))
    return snippets


@lru_cache(maxsize=16)
def python_snippets(text: str) -> list[Snippet]:
    """Functions, constants and classes. A class with no base is split into its methods."""
    lines = text.split("\n")

    def source(first: ast.stmt, last: ast.stmt) -> str:
        start = min(part.lineno for part in (first, *getattr(first, "decorator_list", ())))
        while lines[start - 2].lstrip().startswith("#"):
            start -= 1
        return "\n".join(lines[start - 1 : last.end_lineno])

    snippets = []
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Assign):
            snippets.append(
                Snippet(ast.unparse(statement.targets[0]), source(statement, statement))
            )
        elif isinstance(statement, ast.ClassDef) and not any(
            isinstance(base, ast.Attribute) for base in statement.bases
        ):
            methods = [
                method
                for method in statement.body
                if isinstance(method, ast.FunctionDef) and method.name != "__init__"
            ]
            head = statement.body[len(statement.body) - len(methods) - 1]
            snippets.append(Snippet(statement.name, source(statement, head)))
            snippets += [Snippet(m.name, source(m, m), statement.name) for m in methods]
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            snippets.append(Snippet(statement.name, source(statement, statement)))
    return snippets


def used(pool: Sequence[Snippet], code: str) -> list[Snippet]:
    """What `code` needs, directly or not, in the pool's order."""
    chosen: set[Snippet] = set()

    def visit(text: str) -> None:
        names, calls = words(text), set(re.findall(r"\.(\w+)\(", text))
        for snippet in pool:
            if snippet not in chosen and snippet.name in (calls if snippet.owner else names):
                chosen.add(snippet)
                visit(snippet.text)

    visit(code)
    return [snippet for snippet in pool if snippet in chosen]


def callees_first(snippets: Sequence[Snippet]) -> list[Snippet]:
    ordered: dict[Snippet, None] = {}

    def visit(snippet: Snippet, callers: tuple[str, ...]) -> None:
        for other in snippets:
            if other.name in snippet.mentions and other.name not in callers:
                visit(other, (*callers, other.name))
        ordered[snippet] = None

    for snippet in snippets:
        visit(snippet, (snippet.name,))
    return list(ordered)


def join_python(snippets: Iterable[Snippet]) -> str:
    text, was_constant = "", False
    for snippet in snippets:
        is_constant = not re.search(r"(?m)^\s*(def|class) ", snippet.text)
        gap = 1 if is_constant and was_constant else 2 if snippet.owner else 3
        text += ("\n" * gap if text else "") + snippet.text
        was_constant = is_constant
    return text
