"""Puts one op's kernels, launchers and public functions in a file, with the helpers they use."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.emit import snippets, text
from nuvecgen.codegen.emit.description import Compiled, header, kernel_names, overview
from nuvecgen.codegen.emit.host_python import dict_of, literal, tuple_of
from nuvecgen.codegen.emit.public import escaped, public_names
from nuvecgen.codegen.emit.triton import imports, runtime
from nuvecgen.codegen.emit.triton.kernels import KernelText, print_kernel
from nuvecgen.codegen.emit.triton.launchers import print_launcher
from nuvecgen.codegen.emit.triton.prepare import print_prepare
from nuvecgen.codegen.emit.triton.syntax import COMPUTE, Floats
from nuvecgen.codegen.emit.wrapping import wrap_python
from nuvecgen.codegen.graph.dtypes import EIGHT_BIT_FLOATS, variable_in
from nuvecgen.codegen.graph.function import Signature, Tensor
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel.lower import for_tiles
from nuvecgen.codegen.schedule.plan import Plan, Plans


def print_module(compiled: Compiled, primitives: Primitives) -> str:
    documented, compiled = compiled, _with_device(compiled)
    signature = compiled.signature
    kernels: list[KernelText] = []
    launchers, overloads = [print_prepare(signature)], []
    for plans in compiled.overloads:
        suffix = compiled.suffix(plans)
        for plan in plans.all:
            own = _kernels(compiled, f"_{signature.name}{suffix}", plan, primitives)
            kernels += own
            if plan.outputs:
                launchers.append(
                    print_launcher(f"_{plan.mode}{suffix}", signature, plans, plan, own)
                )
        overloads.append(_overload(signature, plans, suffix))

    kernel_code = wrap_python("\n\n".join(kernel.text for kernel in kernels)).rstrip()
    combiners = {name: code for kernel in kernels for name, code in kernel.combiners.items()}
    helper_texts = (primitive.helpers.get("triton", "") for primitive in primitives.values())
    pool = [
        *snippets.python_snippets("\n".join(helper_texts)),
        *snippets.python_snippets(text.render("triton/helpers.py.jinja")),
        *snippets.python_snippets(
            wrap_python(text.render("triton/combiners.py.jinja", combiners=combiners))
        ),
    ]
    helpers = snippets.join_python(snippets.callees_first(snippets.used(pool, kernel_code)))
    host = text.render(
        "triton/host.py.jinja",
        launchers=["\n".join(lines) for lines in launchers],
        overloads=overloads,
        any_kernel=kernels[0].name,
        **_tables(signature),
        **runtime.tables(compiled),
    )
    public = public_names(documented.signature)
    user = host + text.render("triton/public.py.jinja", **public)
    common = runtime.print_runtime(compiled, user, helpers + kernel_code)
    private = [helpers, kernel_code, wrap_python(host).rstrip(), common]
    private, import_groups, hides_builtin = imports.resolve(private, signature.name)

    docstring = "\n".join(overview(documented, escaped))
    return text.render(
        "triton/module.py.jinja",
        header=header(compiled, "Triton"),
        docstring=docstring,
        imports=import_groups,
        sections=list(filter(None, private[:-1])),
        public=wrap_python(
            text.render("triton/public.py.jinja", **public | {"hides_builtin": hides_builtin})
        ),
        runtime=private[-1],
    )


def _with_device(compiled: Compiled) -> Compiled:
    """`device` travels as one more input, which no kernel reads. So PyTorch's dispatcher, its meta
    tensors and its tracers all see a tensor, as they do in any other op."""
    signature = compiled.signature
    if not signature.takes_device:
        return compiled
    inputs = (*signature.inputs, Tensor("device", "bool", (), signature.outputs[0].location))
    return replace(compiled, signature=replace(signature, inputs=inputs))


def _kernels(
    compiled: Compiled, prefix: str, plan: Plan, primitives: Primitives
) -> list[KernelText]:
    signature = compiled.signature
    named = (*signature.dtypes, *(t.dtype for t in (*signature.inputs, *signature.outputs)))
    dtypes = {dtype for name in named for dtype in signature.choices(name)}
    compute = COMPUTE if dtypes & {"float64", "complex128"} else "tl.float32"
    eight_bit = (v for v, own in signature.dtypes.items() if {*own} & {*EIGHT_BIT_FLOATS})
    floats = Floats(compute, tuple(eight_bit))
    return [
        print_kernel(name, for_tiles(plan, stage, primitives), primitives, floats)
        for name, stage in zip(kernel_names(prefix, plan), plan.stages, strict=True)
    ]


def _overload(signature: Signature, plans: Plans, suffix: str) -> dict[str, object]:
    tensors = (*signature.inputs, *signature.outputs)
    constant = (t.name for t in tensors if t.name not in plans.overload.differentiable)
    fields = {plan.mode: f"_{plan.mode}{suffix}" if plan.outputs else "None" for plan in plans.all}
    fields |= {
        "results": literal(tuple(buffer.name for buffer in plans.forward.outputs)),
        "saved": literal(plans.saved),
        "constant": literal(tuple(constant)),
    }
    if statistics := runtime.statistics(plans):
        fields["statistics"] = statistics
    return {"kinds": literal(tuple(plans.overload.kinds.values())), "fields": fields}


def _tables(signature: Signature) -> dict[str, object]:
    tensors = (*signature.inputs, *signature.outputs)
    types = {tensor.name: tensor.dtype for tensor in tensors}
    types |= {param.name: param.options[0] for param in signature.params if param.is_dtype}
    allowed = {dtype: signature.choices(dtype) for dtype in types.values()}
    allowed = {dtype: own for dtype, own in allowed.items() if variable_in(dtype) == dtype}

    special: dict[str, str] = {}
    if signature.joined:
        lists = tuple(tensor.name for tensor in signature.inputs if tensor.is_list)
        special |= {"_LISTS": literal(lists), "_JOINED": literal(signature.joined)}
    if signature.overwrites:
        special["_OVERWRITES"] = dict_of({y: literal(x) for y, x in signature.overwrites.items()})
    if signature.seeds is not None:
        special["_SEEDS"] = literal(signature.seeds)
    return {
        "special": special,
        "inputs": literal(tuple(tensor.name for tensor in signature.inputs)),
        "outputs": literal(tuple(tensor.name for tensor in signature.outputs)),
        "variables": literal(tuple(signature.dtypes)),
        "shapes": dict_of({tensor.name: literal(tensor.axes) for tensor in tensors}),
        "types": dict_of({name: literal(dtype) for name, dtype in types.items()}),
        "dtypes": dict_of({v: tuple_of(f"torch.{d}" for d in own) for v, own in allowed.items()}),
        "defaults": dict_of({t.name: literal(t.default) for t in tensors if t.default is not None}),
    }
