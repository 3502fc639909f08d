"""The imports of a generated file, and keeping an op named `max` or `torch` from hiding them."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

# The standard library, then the rest, each in the order that a formatter wants.
_IMPORTS = (
    {
        "contextlib": "import contextlib",
        "copy": "import copy",
        "functools": "import functools",
        "hashlib": "import hashlib",
        "itertools": "import itertools",
        "linecache": "import linecache",
        "math": "import math",
        "numbers": "import numbers",
        "Mapping": "from collections.abc import Mapping",
        "Sequence": "from collections.abc import Sequence",
        "SimpleNamespace": "from types import SimpleNamespace",
        "Any": "from typing import Any",
    },
    {
        "torch": "import torch",
        "triton": "import triton",
        "tl": "import triton.language as tl",
        "forward_ad": "from torch.autograd import forward_ad",
        "libdevice": "from triton.language.extra import libdevice",
    },
)
_ONE_LINE = ("Mapping\nfrom collections.abc import Sequence\n", "Mapping, Sequence\n")


def resolve(sections: Sequence[str], op: str) -> tuple[list[str], list[list[str]], bool]:
    """The sections, their imports, and whether the op has the name of a builtin that they use.

    The last section is the runtime, whose definitions recur from op to op.
    """
    pieces = (*sections[:-1], *re.split(r"\n\n\n(?=\S)", sections[-1]))
    used = {name for piece in pieces for name in _global_names(piece)}

    def statement(name: str, line: str) -> str:
        return re.sub(r"( as \w+)?$", f" as _{name}", line, count=1) if name == op else line

    groups = [[statement(n, line) for n, line in group.items() if n in used] for group in _IMPORTS]
    groups = ["\n".join(lines).replace(*_ONE_LINE).splitlines() for lines in groups]
    if not any(op in group for group in _IMPORTS):
        return list(sections), groups, op in used and hasattr(builtins, op)
    renamed = []
    for section in sections:
        nodes = _global_reads(ast.parse(section))
        lines = [line.encode() for line in section.split("\n")]
        for node in sorted((n for n in nodes if n.id == op), key=lambda n: -n.col_offset):
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = line[: node.col_offset] + b"_" + line[node.col_offset :]
        renamed.append(b"\n".join(lines).decode())
    return renamed, groups, False


@lru_cache(maxsize=512)
def _global_names(code: str) -> frozenset[str]:
    return frozenset(node.id for node in _global_reads(ast.parse(code)))


def _global_reads(tree: ast.Module) -> Iterator[ast.Name]:
    for statement in tree.body:
        parts = list(ast.walk(statement))
        names = [part for part in parts if isinstance(part, ast.Name)]
        local = {part.arg for part in parts if isinstance(part, ast.arg)}
        local |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        yield from (name for name in names if name.id not in local)
