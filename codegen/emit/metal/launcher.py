"""Prints an op's Python launcher, and the host that all launchers share."""

from __future__ import annotations

from functools import cache

from nuvecgen.codegen.emit import text
from nuvecgen.codegen.emit.description import Compiled, header, overview
from nuvecgen.codegen.emit.embedding import embed
from nuvecgen.codegen.emit.public import escaped, public_names
from nuvecgen.codegen.emit.wrapping import wrap_python

HOST = "metal_ops/_host.py"

_HOST_DOCSTRING = """Runs the Metal kernels in this folder on MLX arrays and PyTorch MPS tensors.

Each op's module makes a `Launcher`, at the end of this file, which follows the op's manifest."""


def print_launcher(compiled: Compiled) -> str:
    names = public_names(compiled.signature)
    # An op that has the name of a builtin in its own defaults is defined after they are read.
    hides_builtin = names.op in names.builtins
    functions = text.render("metal/functions.py.jinja", **vars(names), hides_builtin=hides_builtin)
    return text.render(
        "metal/launcher.py.jinja",
        header=header(compiled, "Metal"),
        docstring="\n".join(overview(compiled, escaped)),
        functions=wrap_python(functions).rstrip(),
    )


@cache
def print_host() -> str:
    return embed("host.launcher", _HOST_DOCSTRING, defers_annotations=True)
