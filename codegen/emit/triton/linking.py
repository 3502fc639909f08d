"""Links a Triton module with the runtime: by an import of `_runtime.py`, or by a copy of it."""

from __future__ import annotations

import builtins
from collections.abc import Collection, Iterable
from functools import cache

from nuvecgen.codegen.emit import snippets, text
from nuvecgen.codegen.emit.embedding import embed, source_of
from nuvecgen.codegen.emit.python_source import (
    Import,
    Source,
    aliased,
    import_block,
    joined,
    read_python,
    renamed,
)
from nuvecgen.codegen.emit.wrapping import wrap_python

RUNTIME = "triton_ops/_runtime.py"
RUNTIMES = ("inline", "shared")

_NEIGHBOUR = "._runtime"
_DOCSTRING = """What the Triton modules in this folder share: helpers, tilings and PyTorch's side.

Each module declares an `_Op`, near the end of this file, which its public functions call."""


@cache
def print_runtime() -> str:
    # Triton reads a kernel's annotations, so they must be objects.
    return embed("runtime", _DOCSTRING, defers_annotations=False)


@cache
def exported() -> frozenset[str]:
    return frozenset(own.name for own in source_of("runtime").imports)


def hides_builtin(op: str, mentions: Collection[str]) -> bool:
    """Whether a global of this name would hide a builtin from the module or from the runtime."""
    return hasattr(builtins, op) and (op in mentions or op in _runtime(print_runtime()).mentions)


def imports_for(op: str, mentions: Collection[str]) -> tuple[str, dict[str, str]]:
    """The imports of code with these globals, and the alias of one that has the op's name."""
    known = (*_runtime(print_runtime()).imports, *(Import(_NEIGHBOUR, n) for n in exported()))
    needed = [own for own in known if own.name in mentions]
    names = _apart((own.name for own in needed), [op])
    return import_block(aliased(needed, names)), names


def inlined(module: str, runtime: str | None = None) -> str:
    """The module, followed by as much of the runtime as it reaches, so that it works alone."""
    own, shared = read_python(module), _runtime(runtime or print_runtime())
    wanted = [each.name for each in own.imports if each.module == _NEIGHBOUR]
    copied = snippets.used(shared.definitions, wanted)
    mentions = {name for snippet in copied for name in snippet.mentions}
    imports = [each for each in shared.imports if each.name in mentions]
    taken = own.names
    names = _apart([each.name for each in copied] + [each.name for each in imports], taken)
    last = own.definitions[-1].text
    kept = (each for each in own.imports if each.module != _NEIGHBOUR)
    return text.render(
        "triton/inlined.py.jinja",
        head=own.head,
        imports=import_block([*kept, *aliased(imports, names)]),
        own=own.body.removesuffix(last).rstrip(),
        runtime=wrap_python(renamed(joined(copied), names)),
        last=last,
    )


_runtime = cache(Source)


def _apart(names: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """An author's names never start with `_`, and a class would mangle one that starts with two."""
    return {n: f"{n}_" if n.startswith("_") else f"_{n}" for n in names if n in taken}
