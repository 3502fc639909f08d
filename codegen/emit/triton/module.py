"""Puts one op's public functions, kernels and launchers in a file that imports the runtime."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nuvecgen.codegen.emit import snippets, text
from nuvecgen.codegen.emit.description import Compiled, header, kernel_names, overview
from nuvecgen.codegen.emit.public import escaped, public_names
from nuvecgen.codegen.emit.python_source import Source, joined, python_snippets, renamed
from nuvecgen.codegen.emit.snippets import Snippet
from nuvecgen.codegen.emit.triton import linking, shards
from nuvecgen.codegen.emit.triton.declaration import launcher_name, print_declaration
from nuvecgen.codegen.emit.triton.kernels import KernelText, print_kernel
from nuvecgen.codegen.emit.triton.launchers import print_launcher
from nuvecgen.codegen.emit.triton.members import print_members
from nuvecgen.codegen.emit.triton.own_kernel import own_definitions
from nuvecgen.codegen.emit.triton.prepare import print_prepare
from nuvecgen.codegen.emit.triton.syntax import COMPUTE, Floats
from nuvecgen.codegen.emit.wrapping import wrap_python
from nuvecgen.codegen.graph.dtypes import EIGHT_BIT_FLOATS
from nuvecgen.codegen.graph.function import Tensor
from nuvecgen.codegen.kernel.lower import for_tiles
from nuvecgen.codegen.schedule.plan import Plan
from nuvecgen.codegen.spec.library import PRIMITIVES


def print_module(compiled: Compiled, written_helpers: str) -> str:
    documented, compiled = compiled, _with_device(compiled)
    signature = compiled.signature
    distinct: dict[tuple[str, ...], KernelText] = {}
    host, members, packed = [print_prepare(signature)], {}, {}
    for plans in compiled.overloads:
        for plan in (plan for plan in plans.all if plan.outputs):
            own = _kernels(compiled, f"_{signature.name}{compiled.suffix(plans)}", plan)
            # Overloads often have a kernel in common.
            own = [replace(k, name=distinct.setdefault(k.content, k).name) for k in own]
            name = launcher_name(compiled, plans, plan)
            host.append(print_launcher(name, signature, plans, plan, own))
            if plan.mode == "forward" and (many := print_members(compiled, own)):
                members[name], packed[many.declared] = many.declared, many.text
    ordinary = [*distinct.values()]
    for plans in compiled.overloads:
        for tag, plan, operands in shards.phases(compiled, plans):
            own = _kernels(compiled, f"_{signature.name}{tag}", plan)
            own = [replace(k, name=distinct.setdefault(k.content, k).name) for k in own]
            host.append(print_launcher(f"{tag}_{plan.mode}", signature, plans, plan, own, operands))
    host.append(print_declaration(compiled, members))

    kernels = [*distinct.values()]
    usual = [kernel for kernel in ordinary if _is_usual(kernel)]
    rare = [kernel for kernel in ordinary if not _is_usual(kernel)] + kernels[len(ordinary) :]
    parts = [*(kernel.text for kernel in (*usual, *rare)), *packed.values()]
    parts += ["\n".join(function) + "\n" for function in host]
    code = Source(wrap_python("\n\n".join(parts)))
    launch = compiled.overloads[0].forward.own
    written = own_definitions(signature.name, launch.kernel) if launch else []
    helpers = _helpers(kernels, [*written, *code.definitions], written_helpers)
    first, rest = code.definitions[: len(usual)], code.definitions[len(usual) :]
    definitions = [*written, *first, *helpers, *rest]

    mentions = {name for own in definitions for name in own.mentions}
    imports, aliases = linking.imports_for(signature.name, mentions)
    public = public_names(documented.signature)
    hides_builtin = linking.hides_builtin(signature.name, mentions | public.builtins)
    functions = text.render("triton/public.py.jinja", **vars(public), hides_builtin=hides_builtin)
    return text.render(
        "triton/module.py.jinja",
        header=header(compiled, "Triton"),
        docstring="\n".join(overview(documented, escaped)),
        imports=imports,
        public=wrap_python(functions),
        private=renamed(joined(definitions), aliases),
    )


def _with_device(compiled: Compiled) -> Compiled:
    """`device` travels as one more input, which no kernel reads."""
    signature = compiled.signature
    if not signature.takes_device:
        return compiled
    inputs = (*signature.inputs, Tensor("device", "bool", (), signature.outputs[0].location))
    return replace(compiled, signature=replace(signature, inputs=inputs))


def _kernels(compiled: Compiled, prefix: str, plan: Plan) -> list[KernelText]:
    signature = compiled.signature
    named = (*signature.dtypes, *(t.dtype for t in (*signature.inputs, *signature.outputs)))
    dtypes = {dtype for name in named for dtype in signature.choices(name)}
    compute = COMPUTE if dtypes & {"float64", "complex128"} else "tl.float32"
    eight_bit = (v for v, own in signature.dtypes.items() if {*own} & {*EIGHT_BIT_FLOATS})
    floats = Floats(compute, tuple(eight_bit))
    return [
        print_kernel(name, for_tiles(plan, stages, PRIMITIVES), PRIMITIVES, floats)
        for name, stages in zip(kernel_names(prefix, plan), plan.kernels, strict=True)
    ]


def _is_usual(kernel: KernelText) -> bool:
    """What a training step runs at ordinary sizes comes first in the file."""
    return kernel.kernel.plan.mode in ("forward", "vjp") and kernel.kernel.stage.is_usual


def _helpers(kernels: Sequence[KernelText], code: Sequence[Snippet], written: str) -> list[Snippet]:
    combiners = {name: own for kernel in kernels for name, own in kernel.combiners.items()}
    joins = wrap_python(text.render("triton/combiners.py.jinja", combiners=combiners))
    mentions = (name for own in code for name in own.mentions)
    return snippets.used([*python_snippets(written), *python_snippets(joins)], mentions)
