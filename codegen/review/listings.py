"""The generated Triton and Metal text, highlighted, with each kernel beside its twin."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from markupsafe import Markup
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from nuvecgen.codegen.emit.python_source import python_snippets
from nuvecgen.codegen.emit.snippets import metal_snippets

_LANGUAGES = {"Triton": "python", "Metal": "cpp"}
# The first that fits applies. Other tokens get no element, which keeps pages small.
_ROLES = {
    **dict.fromkeys((Comment, String.Doc), "comment"),
    **dict.fromkeys((Name.Function, Name.Class, Name.Decorator, Keyword.Type), "title"),
    **dict.fromkeys((Keyword, Operator.Word), "keyword"),
    Number: "literal",
    String: "string",
}


@dataclass(frozen=True)
class Listing:
    target: str
    code: Markup
    """Empty where the target has no such text."""
    lines: int


@dataclass(frozen=True)
class Pair:
    title: str
    listings: tuple[Listing, ...]


def pairs(op: str, files: Mapping[str, str], first: Collection[str]) -> list[Pair]:
    """The kernels, with those named in `first` ahead, and then the whole files."""
    triton = files.get(f"triton_ops/{op}.py", "")
    metal = files.get(f"metal_ops/{op}.metal", "")
    functions = {snippet.name: snippet.text for snippet in metal_snippets(metal)}
    metal_kernels = {name: text for name, text in functions.items() if f"{name}_entry" in functions}
    definitions = python_snippets(triton)
    launchers = (own for own in definitions if "triton" not in own.mentions)
    launched = {name for own in launchers for name in own.mentions}
    triton_kernels = {
        snippet.name.removeprefix(f"_{op}_"): snippet.text
        for snippet in definitions
        if snippet.name.startswith(f"_{op}_") and snippet.name in launched
    }
    names = sorted(triton_kernels | metal_kernels, key=lambda name: name not in first)
    found = [_pair(n, triton_kernels.get(n, ""), metal_kernels.get(n, "")) for n in names]
    return [*found, _pair("Whole files", triton, metal)] if files else []


def _pair(title: str, *texts: str) -> Pair:
    return Pair(title, tuple(map(_listing, _LANGUAGES, texts)))


def _listing(target: str, text: str) -> Listing:
    tokens = get_lexer_by_name(_LANGUAGES[target]).get_tokens(text)
    parts = []
    for role, run in groupby(tokens, lambda token: _role(token[0])):
        words = "".join(word for _, word in run)
        parts.append(Markup('<span class="{}">{}</span>').format(role, words) if role else words)
    return Listing(target, Markup().join(parts) if text else Markup(), len(text.splitlines()))


@cache
def _role(kind: tuple[str, ...]) -> str:
    return next((role for family, role in _ROLES.items() if kind[: len(family)] == family), "")
