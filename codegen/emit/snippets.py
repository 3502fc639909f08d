"""Picks, from a pool of helper definitions, those that a generated file uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Snippet:
    name: str
    text: str
    mentions: frozenset[str]


def words(code: str) -> frozenset[str]:
    """The names in some hand-written Metal."""
    return frozenset(re.findall(r"\w+", re.sub(r"//.*", "", code)))


@lru_cache(maxsize=16)
def metal_snippets(text: str) -> list[Snippet]:
    snippets = []
    for definition in re.split(r"\n\n+(?=\S)", text.strip()):
        code = re.sub(r"(?m)^(//|template).*", "", definition)
        match = re.search(r"struct (\w+)|(\w+)\(", code)
        if match:
            snippets.append(Snippet(match[1] or match[2], definition, words(definition)))
    return snippets


def used(pool: Sequence[Snippet], names: Iterable[str]) -> list[Snippet]:
    """The definitions of `names` and of what those need, in the pool's order."""
    needed = {*names}
    while more := {name for own in pool if own.name in needed for name in own.mentions} - needed:
        needed |= more
    return [snippet for snippet in pool if snippet.name in needed]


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
