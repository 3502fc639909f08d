"""Writes tuned tilings into a Triton module that imports the runtime."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping

from nuvecgen.codegen.emit import snippets
from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.emit.python_source import Import, import_block, read_python
from nuvecgen.codegen.emit.triton.linking import print_runtime
from nuvecgen.codegen.emit.wrapping import wrap_python

Winner = tuple[str, str, str, str, Mapping[str, int]]
"""As the runtime's `_tuned` takes it."""

_COMMENT = "# From `nuvecgen tune`: a GPU, a kernel, a call, the rule's tiling, and what beat it."


def fingerprint(module: str, kernel: str) -> str | None:
    """A hash of the kernel, its helpers and the module's tiling rules. None if it is not there."""
    own = read_python(module)
    if kernel not in own.names:
        return None
    pool = [*own.definitions, *read_python(print_runtime()).definitions]
    rules = [each.name for each in own.imports if each.name.endswith("_tiling")]
    texts = sorted(snippet.text for snippet in snippets.used(pool, [kernel, *rules]))
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]


def with_winners(module: str, winners: Iterable[Winner]) -> str:
    entries = "".join(f"    {literal(winner)},\n" for winner in winners)
    if not entries:
        return module
    own = read_python(module)
    imports = import_block([*own.imports, Import("._runtime", "_tuned")])
    code = own.body.removesuffix(own.definitions[-1].text).rstrip()
    table = wrap_python(f"{_COMMENT}\n_WINNERS = [\n{entries}]")
    last = "_OP = _tuned(_declare(), _WINNERS)"
    return f"{own.head}\n\n{imports}\n\n\n{code}\n\n\n{table}\n\n{last}\n"
