"""Puts one op's kernels in a file, and describes their launches in a manifest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, product

from nuvecgen.codegen.emit import manifest, snippets, text
from nuvecgen.codegen.emit.description import Compiled, header, kernel_names, overview
from nuvecgen.codegen.emit.identifiers import ascii_name
from nuvecgen.codegen.emit.manifest import Json, expression
from nuvecgen.codegen.emit.metal import geometry
from nuvecgen.codegen.emit.metal.kernels import KernelText, print_kernel, sets_per_item
from nuvecgen.codegen.emit.metal.own_kernel import NAME, OwnText
from nuvecgen.codegen.emit.metal.syntax import TYPES
from nuvecgen.codegen.emit.wrapping import wrap_metal
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.graph.program import Buffer, Chunks
from nuvecgen.codegen.kernel.function import Launch
from nuvecgen.codegen.kernel.lower import for_threads
from nuvecgen.codegen.kernel.thread_shapes import SHARED_WORDS, THREADS, TILE_THREADS
from nuvecgen.codegen.schedule.plan import Doubling, Plan, Plans
from nuvecgen.codegen.spec.library import PRIMITIVES

_LANGUAGE_VERSION = "3.1"

_MAX_BUFFERS = 31
_ABSENT = Buffer("_absent", REAL.name, (), when=build.FALSE)
"""For a slot that only the kernel's other launches use."""


def print_files(compiled: Compiled, written_helpers: str) -> tuple[str, str]:
    """The `.metal` file and its manifest."""
    op, pool = compiled.signature.name, _helpers(written_helpers)
    helper_names = {snippet.name for snippet in pool}
    distinct: dict[tuple[object, ...], KernelText] = {}
    instances, overloads = [], []
    launch = compiled.overloads[0].forward.own
    written = [OwnText(compiled.signature, launch)] if launch else []
    for plans in compiled.overloads:
        # Overloads often have a kernel in common. But a complex one is instantiated for `float`
        # too, and an instance can have only one name.
        pairs = tuple(kind == "complex" for kind in plans.overload.kinds.values())
        own: dict[str, list[KernelText]] = {}
        for plan in plans.all:
            printed = _kernels(compiled, plans, plan, helper_names)
            own[plan.mode] = [
                replace(kernel, name=distinct.setdefault((pairs, *kernel.content), kernel).name)
                for kernel in printed
            ]
        instances.append(_instances(compiled, plans, list(chain(*own.values()))))
        overloads.append(
            {
                "kinds": dict(plans.overload.kinds),
                "differentiable": list(plans.overload.differentiable),
                "saved": list(plans.saved),
                "independent_batch": _has_independent_batch(compiled, plans),
                **{plan.mode: _plan(compiled, plan, own[plan.mode]) for plan in plans.all},
            }
        )
        if own_launch := plans.forward.own:
            forward = overloads[-1]["forward"]
            forward["launches"].append(
                OwnText(compiled.signature, own_launch).launch(_namespace(op))
            )
            forward |= {"row_major": [*own_launch.row_major]} if own_launch.row_major else {}

    kernels = [*distinct.values()]
    bodies = [*(own.function for own in written), *(kernel.body for kernel in kernels)]
    reductions = {name: r for kernel in kernels for name, r in kernel.reductions.items()}
    joined = {name: struct for kernel in kernels for name, struct in kernel.structs.items()}
    structs = text.render(
        "metal/reductions.metal.jinja", reductions=reductions.values(), structs=joined.values()
    )
    types = [TYPES[dtype] for own in compiled.signature.dtypes.values() for dtype in own]
    texts: list[OwnText | KernelText] = [*written, *kernels]
    called = (name for kernel in texts for name in kernel.helpers)
    helpers = snippets.used(pool, [*called, *snippets.words(" ".join(types))])
    source = text.render(
        "metal/module.metal.jinja",
        header=list(map(_comment, [*header(compiled, "Metal"), "", *overview(compiled)])),
        op=op,
        may_fuse=all(plans.may_fuse is build.TRUE for plans in compiled.overloads),
        namespace=_namespace(op),
        language=_LANGUAGE_VERSION,
        helpers=[snippet.text for snippet in snippets.callees_first(helpers)],
        structs=structs,
        bodies=bodies,
        entries=[kernel.entry for kernel in texts],
        instances=instances,
    )
    optional = {tensor.name for tensor in compiled.signature.inputs if tensor.default is not None}
    may_lack_target = not optional.isdisjoint(compiled.signature.overwrites.values())
    has_chunks = any(k.kernel.stage.chunks for k in kernels)
    described: Json = {
        # An older host would pass any strides, launch each chunk's kernels once, or write into an
        # input that was left out.
        "version": 3 if written else 2 if has_chunks or may_lack_target else 1,
        "source": f"{op}.metal",
        "language": _LANGUAGE_VERSION,
    }
    described |= manifest.interface(compiled.signature)
    slots = chain(*map(_slot_dtypes, kernels), *(own.slots for own in written))
    described |= {"metal_types": _metal_types(compiled, slots), "overloads": overloads}
    source = written[0].with_body(wrap_metal(source)) if written else wrap_metal(source)
    return source, manifest.dumps(described) + "\n"


def _has_independent_batch(compiled: Compiled, plans: Plans) -> bool:
    """A host can then join calls along `...`, and cut what they save apart again."""
    statistics = (buffer for buffer in plans.forward.outputs if not buffer.like)
    return BATCH in compiled.independent and all(b.dims[:1] == (BATCH,) for b in statistics)


def _namespace(op: str) -> str:
    return f"nuvecgen_{ascii_name(op)}"


def _metal_types(compiled: Compiled, slots: Iterable[str]) -> dict[str, str]:
    used = {*chain(*compiled.signature.dtypes.values(), slots)}
    return {dtype: type for dtype, type in TYPES.items() if dtype in used}


def _slot_dtypes(kernel: KernelText) -> list[str]:
    inputs, outputs = kernel.arguments.inputs, kernel.arguments.outputs
    return [*map(_dtype, inputs), "int64", "float32", *map(_dtype, outputs)]


def _dtype(buffer: Buffer) -> str:
    return "float32" if buffer.dtype == REAL.name else buffer.dtype


def _comment(line: str) -> str:
    """A comment that ends in a backslash, or its trigraph, would swallow the next line."""
    return f"// {line} ." if line.endswith(("\\", "??/")) else f"// {line}".rstrip()


def _kernels(compiled: Compiled, plans: Plans, plan: Plan, helpers: set[str]) -> list[KernelText]:
    names = kernel_names(compiled.suffix(plans).removeprefix("_"), plan)
    variables = list(compiled.signature.dtypes)
    lowered = (for_threads(plan, stages, PRIMITIVES) for stages in plan.kernels)
    return [
        print_kernel(name, kernel, variables, PRIMITIVES, helpers, compiled.signature.params)
        for name, kernel in zip(names, lowered, strict=True)
    ]


def _instances(compiled: Compiled, plans: Plans, kernels: list[KernelText]) -> Json:
    """One macro names all of an overload's entry points, and is used once per choice of dtypes."""
    dtypes = compiled.dtypes(plans)
    types = ["__VA_ARGS__"] if dtypes else []
    counts = {kernel.name: geometry.item_counts(kernel.kernel.stage) for kernel in kernels}
    counts |= {NAME: (1,)} if plans.forward.own else {}
    return {
        "macro": f"INSTANTIATE{compiled.suffix(plans).upper()}",
        "entries": [
            [f'"{name}_{items}" dtypes', f"{name}_entry", items, *types]
            for name, own in counts.items()
            for items in own
        ],
        "choices": [
            [f'"{"".join(f"_{dtype}" for dtype in chosen)}"', *(TYPES[dtype] for dtype in chosen)]
            for chosen in product(*dtypes.values())
            if compiled.signature.allows(dict(zip(dtypes, chosen, strict=True)))
        ],
    }


def _helpers(written: str) -> list[snippets.Snippet]:
    texts = [text.render("metal/helpers.metal.jinja", threads=THREADS)]
    texts += [text.render(f"metal/{name}.metal.jinja") for name in ("scatters", "collectives")]
    texts.append(text.render("metal/tiles.metal.jinja", threads=TILE_THREADS, shared=SHARED_WORDS))
    return snippets.metal_snippets("\n\n".join([*texts, written]))


def _plan(compiled: Compiled, plan: Plan, kernels: list[KernelText]) -> Json:
    launches = [(text, launch) for text in kernels for launch in text.kernel.launches]
    scratch = [buffer for buffer in (*plan.outputs, *plan.scratch) if not buffer.like]
    scratch += [_ABSENT] if any(None in text.kernel.bound_in(own) for text, own in launches) else []
    return {
        "seeds": list(plan.seeds),
        "results": [_buffer(plan, buffer) for buffer in plan.outputs if buffer.like],
        "strided": [{"name": buffer.name, "like": buffer.like} for buffer in plan.strided],
        "peel": plan.is_peeled,
        "sizes": list(map(manifest.step, geometry.sizes(plan))),
        "scratch": [_buffer(plan, buffer) for buffer in scratch],
        "launches": [_launch(compiled, *launch) for launch in launches],
    }


def _buffer(plan: Plan, buffer: Buffer) -> Json:
    entry: dict[str, Json] = {"name": buffer.name}
    if buffer.like:
        entry["like"] = buffer.like
    else:
        entry["dtype"] = _dtype(buffer)
        entry["count"] = expression(plan.room(buffer.dims, buffer.chunks))
    flags = {
        "optional": buffer.is_optional,
        "zeroed": buffer.is_zeroed,
        "stretchable": buffer in plan.stretchable,
    }
    entry |= {key: True for key, is_set in flags.items() if is_set}
    entry |= {"same_as": plan.twins[buffer].name} if buffer in plan.twins else {}
    return entry if buffer.when is build.TRUE else entry | {"when": expression(buffer.when)}


def _launch(compiled: Compiled, kernel: KernelText, launch: Launch) -> Json:
    signature, arguments, stage = compiled.signature, kernel.arguments, launch.alone.stage
    slots = len(arguments.inputs) + len(arguments.outputs) + 2
    if slots > _MAX_BUFFERS:
        raise SpecError(
            (signature.inputs or signature.outputs)[-1].location,
            f"The Metal kernel `{kernel.name}` would bind {slots} buffers, and Metal allows "
            f"{_MAX_BUFFERS}. Split the op, or build it with `--target triton`.",
        )
    values = geometry.launch_values(kernel.kernel.plan, stage)
    buffers = [name or _ABSENT.name for name in kernel.kernel.bound_in(launch)]
    # A whole row is one piece.
    pieces = None if stage.pieces else kernel.kernel.extents.get("pieces")
    ints = launch.specialised([build.integer(1) if n is pieces else n for n in kernel.ints])
    constants = [*map(expression, launch.specialised(kernel.constants))]
    dtypes = "".join(f"_{{{variable}}}" for variable in signature.dtypes)
    template = ", ".join(f"{{{name}}}" for name in ("items", *signature.dtypes))
    return {
        "entry": f"{signature.name}_{kernel.name}_{{items}}{dtypes}",
        "when": expression(stage.when),
        "values": [{"name": name, "value": expression(value)} for name, value in values.items()],
        "threads": geometry.threads(stage),
        "inputs": buffers[: len(arguments.inputs)],
        "ints": list(map(expression, ints)),
        "floats": list(map(expression, arguments.floats)),
        "outputs": buffers[len(arguments.inputs) :],
        "inline": {
            "function": f"{_namespace(signature.name)}::{kernel.name}<{template}>",
            "slots": _slot_dtypes(kernel),
            "shared": kernel.shared,
            **({"constants": constants} if constants else {}),
            **({"sets": sets} if (sets := sets_per_item(kernel.kernel)) else {}),
        },
        **({"unless_in_place": True} if stage.is_needless_in_place else {}),
        **({"chunks": _chunks(kernel.kernel.plan, stage.chunks)} if stage.chunks else {}),
    } | _doubling(stage.doubling)


def _chunks(plan: Plan, loops: Sequence[Chunks]) -> Json:
    return [
        {
            "start": own.start.name,
            "length": own.length.name,
            "over": [*map(expression, plan.span(loops[: depth + 1]))],
            "step": expression(own.step),
            "reverse": expression(own.reverse),
        }
        for depth, own in enumerate(loops)
    ]


def _doubling(doubling: Doubling | None) -> Json:
    if doubling is None:
        return {}
    swap = [[buffer.name for buffer in pair] for pair in doubling.swapped]
    bounds = {"from": doubling.start, "below": expression(doubling.below)}
    return {"doubling": {"size": doubling.size.name, **bounds, "swap": swap}}
