"""From an overload's programs to their plans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.node import BARRIERS, BATCH, PART, Node, walk
from nuvecgen.codegen.graph.own_kernel import OwnKernel
from nuvecgen.codegen.graph.placing import picked_as_takes
from nuvecgen.codegen.graph.program import PREFIXES, Buffer, Program, Programs, roots_of
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.schedule import indexing, own_kernel
from nuvecgen.codegen.schedule.agreement import may_fuse
from nuvecgen.codegen.schedule.cutter import Cutter
from nuvecgen.codegen.schedule.groups import group_products, grouped_rows
from nuvecgen.codegen.schedule.hoisting import hoist_lists
from nuvecgen.codegen.schedule.layouts import looked_up
from nuvecgen.codegen.schedule.names import UniqueNames
from nuvecgen.codegen.schedule.overwriting import safe_in_place
from nuvecgen.codegen.schedule.plan import INNER, OUTER, Plan, Plans, Write
from nuvecgen.codegen.schedule.product_stages import is_chained
from nuvecgen.codegen.schedule.products import is_inner
from nuvecgen.codegen.schedule.scans import without_reads_back
from nuvecgen.codegen.schedule.scatters import with_simple_atomics
from nuvecgen.codegen.schedule.selection import select_before_sorting
from nuvecgen.codegen.schedule.sharing import with_shared_buffers
from nuvecgen.codegen.schedule.stages import cut
from nuvecgen.codegen.schedule.steps import with_ends
from nuvecgen.codegen.schedule.storage import decide_storage
from nuvecgen.codegen.schedule.unwanted import without_unwanted_work

_LARGEST_UNROLLED = 4


def schedule(signature: Signature, programs: Programs, kernel: OwnKernel | None = None) -> Plans:
    tensors = (*signature.inputs, *signature.outputs)
    taken = [prefix + tensor.name for tensor in tensors for prefix in PREFIXES]
    buffer_names = UniqueNames(
        [*taken, *programs.covered, *(param.name for param in signature.params)]
    )
    order = _scratch_order(signature, programs)
    seeds = {buffer.name for buffer in programs.vjp.inputs} - {t.name for t in signature.inputs}
    if kernel:
        programs = own_kernel.trusting_exact_outputs(programs)
    programs, decisions = decide_storage(programs, order, buffer_names)
    forward, vjp = programs.forward, programs.vjp
    if kernel:
        programs = replace(programs, forward=own_kernel.only_statistics(forward))
    apart = replace(signature, overwrites={}) if kernel else signature
    plans = [
        _plan(apart, programs, program, order, UniqueNames(buffer_names.taken))
        for program in programs.all
    ]
    plans = [without_unwanted_work(with_shared_buffers(plan)) for plan in plans]
    if kernel:
        plans[0] = own_kernel.around_kernel(plans[0], signature, programs.overload, kernel)

    if not programs.second:
        plans[1] = replace(plans[1], twins=_twins(vjp, plans[1]))

    read = {buffer.name for buffer in plans[1].inputs} - seeds
    # Keeping what a statistic came from lets autograd see that the gradient depends on them.
    outputs = {buffer.name for buffer in plans[1].inputs} & {t.name for t in signature.outputs}
    kept = {result.value for result in forward.results if result.buffer.like in outputs}
    statistics = (result.value for result in forward.results if not result.buffer.like)
    sources = walk(statistics, lambda node: () if node in kept else node.args)
    read |= {node.name for node in sources if node.op == "input"}
    # The VJP asks whether an optional input was given, even if it does not read it.
    read |= {t.name for t in signature.inputs if t.default is not None and vjp.results}
    # A second derivative starts again from the inputs.
    read |= {t.name for t in signature.inputs if programs.second and vjp.results}
    saved = tuple(buffer.name for buffer in vjp.inputs if buffer.name in read)
    fuses = may_fuse(result.value for program in programs.all for result in program.results)
    return Plans(
        programs.overload, plans[0], plans[1], plans[2], saved, tuple(plans[3:]), fuses, decisions
    )


def _scratch_order(signature: Signature, programs: Programs) -> list[str]:
    # What is stored for each row of a grouped product lies together, whatever the weights say.
    order = memory_order(signature)
    rows = grouped_rows(roots_of(programs.forward), [*order, *programs.covered, PART])
    order.sort(key=lambda dim: dim not in rows)
    for cover in programs.covers:
        order.insert(order.index(cover.dim), cover.chunks)
        at = max(min(map(order.index, cover.features)), order.index(cover.dim))
        order[at:at] = cover.within
    return order


def schedule_beside(
    signature: Signature, programs: Programs, parts: Sequence[Program], names: UniqueNames
) -> list[Plan]:
    """Plans for parts of an overload's work. They save nothing, and have few kernels."""
    order, nothing = memory_order(signature), replace(programs.vjp, results=())
    together = replace(programs, vjp=nothing, jvp=nothing, second=tuple(parts))
    plans = (
        _plan(signature, programs, own, order, UniqueNames(names.taken), is_slight=True)
        for own in decide_storage(together, order, names)[0].second
    )
    return [replace(without_unwanted_work(with_shared_buffers(plan)), seeds=()) for plan in plans]


def _twins(program: Program, plan: Plan) -> dict[Buffer, Buffer]:
    first: dict[object, Buffer] = {}
    twins = {}
    for result, buffer in zip(program.results, plan.outputs, strict=True):
        earlier = first.setdefault((result.value, buffer.dtype, buffer.dims, buffer.when), buffer)
        if earlier is not buffer:
            twins[buffer] = earlier
    return twins


def memory_order(signature: Signature) -> list[str]:
    """Dimensions from slowest to fastest, as the tensors with the most dimensions lay them out."""
    order: list[str] = []
    shapes = sorted(
        (t.dims for t in (*signature.inputs, *signature.outputs)), key=lambda d: -len(d)
    )
    leaders = {
        dim: axis[0] for own in _split_axes(signature).values() for axis in own for dim in axis
    }
    for dims in shapes:
        for dim in (dim for dim in dims if dim not in order):
            # Other tensors place it too, where they do not contradict this one.
            earlier, later = (
                [order.index(other) for other in side if other in order]
                for side in (dims[: dims.index(dim)], dims[dims.index(dim) :])
            )
            after = (other for own in shapes if dim in own for other in own[own.index(dim) :])
            firsts = (leaders.get(other, other) for other in after)
            others = (other for other in firsts if other in order)
            later += [at for at in map(order.index, others) if at > max(earlier, default=-1)]
            order.insert(min(later, default=len(order)), dim)
    sized = [step.target.name for step in signature.derived if step.target.op == "size"]
    return [dim for dim in sized if dim not in order] + order


def _split_axes(signature: Signature) -> dict[str, list[tuple[str, ...]]]:
    """For each tensor, the dimensions of each axis that has several."""
    tensors = (*signature.inputs, *signature.outputs)
    return {t.name: [tuple(axis.split("*")) for axis in t.axes if "*" in axis] for t in tensors}


def _plan(
    signature: Signature,
    programs: Programs,
    program: Program,
    order: list[str],
    names: UniqueNames,
    is_slight: bool = False,
) -> Plan:
    overload, node_names = programs.overload, dict(program.names)
    values = picked_as_takes([result.value for result in program.results], node_names)
    inputs, outputs = list(program.inputs), [result.buffer for result in program.results]
    nodes = walk(values)
    is_scanned = any(n.op in ("scan", "argsort") and n.name == BATCH for n in nodes)
    is_scanned |= any(node.op == "previous" for node in nodes)
    is_peeled = order[-1:] == [BATCH] and not is_scanned
    if is_peeled:
        values, order = indexing.peel_batch(values, node_names), list(indexing.peel(order))
        inputs, outputs = (
            [replace(buffer, dims=indexing.peel(buffer.dims)) for buffer in buffers]
            for buffers in (inputs, outputs)
        )
    fixed_sizes = signature.fixed_sizes | {PART: 2}
    unrolled = _unrolled_dims(values, fixed_sizes)
    fixed = {build.size(dim): build.integer(size) for dim, size in fixed_sizes.items()}
    storable = {*order}.difference(signature.lists)
    values = with_ends(values, fixed, node_names)
    values = indexing.push_down_takes(with_simple_atomics(values, node_names), node_names, storable)
    values = build.substitute(values, fixed, node_names)
    within = {dim for cover in programs.covers for dim in cover.within}
    values = without_reads_back(values, fixed, node_names, within)
    values = indexing.without_full_covers(values, fixed_sizes, node_names)
    values, hoisted = hoist_lists(values, node_names, names)

    writes = [Write(buffer, value) for buffer, value in zip(outputs, values, strict=True)]
    for dim, size in unrolled.items():
        writes = [part for write in writes for part in _unroll(write, dim, size)]
    has_axis = any(param.is_axis for param in signature.params)
    placed = [tensor.name for tensor in (*signature.inputs, *signature.outputs) if tensor.is_placed]
    split_axes = _split_axes(signature)
    factors = {dim for own in split_axes.values() for axis in own for dim in axis}
    formulas = {step.target.name: step.value for step in signature.derived}
    cutter = Cutter(
        results=outputs,
        pending=writes,
        order=order,
        minor=frozenset((BATCH, OUTER, INNER, *factors)),
        fixed_sizes=fixed,
        names=node_names,
        buffer_names=names,
        is_arranged=has_axis or bool(placed),
        is_forward=program.mode == "forward",
        slight={*order} if is_slight else set(),
        inputs={buffer.name: buffer for buffer in inputs},
        features=frozenset(dim for node in filter(is_inner, walk(values)) for dim in node.over),
        ranks={dim: formulas[rank] for dim, rank in signature.ranks.items() if rank in formulas},
        sizes=[size for cover in programs.covers for size in cover.sizes],
        covers=programs.covered,
        narrow=within,
        overwriting=frozenset(signature.overwrites if program.mode == "forward" else ()),
    )
    select_before_sorting(cutter)
    group_products(cutter)
    cut(cutter)
    if program.mode == "forward" and signature.overwrites:
        cutter.stages, staging = safe_in_place(signature, overload, cutter.stages, names)
        cutter.scratch += staging
    # A host may hand these in: as windows of a joined output, or as the inputs that they overwrite.
    handed = {t.name for t in signature.outputs if signature.joined} | {*signature.overwrites}

    all_writes = [write for stage in cutter.stages for write in stage.writes]
    nodes = walk(node for write in all_writes for node in write.nodes)
    read = {node.name for node in nodes if node.op == "input"}
    inputs = [buffer for buffer in inputs if buffer.name in read]
    written = {write.buffer for write in all_writes}
    read |= {name for own in cutter.stages if own.steps for name in own.steps.spares if name}
    laid_out = (
        *inputs,
        *(buffer for buffer in outputs if has_axis or buffer.like in (*placed, *handed)),
    )
    derivatives = (b.name for b in inputs if b.like and b.name != b.like)
    static = (param.name for param in signature.params if param.is_static)
    features = [dim for node in filter(is_inner, nodes) for dim in node.over]
    for stage in filter(is_chained, cutter.stages):
        # A model fixes the width of a head, how many heads share keys, and the size of a page.
        frame, depth = stage.frame, stage.contraction.depth if stage.contraction else ()
        features += (*frame.cols, *frame.other_cols, *factors.intersection(frame.rows[1:]))
        features += depth[1:] if depth[0] in looked_up(values) else ()
    return Plan(
        mode=program.mode,
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        scratch=tuple(b for b in cutter.scratch if b.name in read or b in written),
        stages=tuple(cutter.stages),
        seeds=tuple(name for name in derivatives if name.startswith(seed_prefix(program.mode))),
        sizes=(*hoisted, *cutter.sizes),
        strided=tuple(b for b in laid_out if b.like and b.dims not in ((), (PART,))),
        stretchable=tuple(buffer for buffer in outputs if buffer.like in signature.stretchable),
        twins={},
        is_peeled=is_peeled,
        fixed_sizes=fixed_sizes,
        groups=(*signature.groups, OUTER),
        constants=frozenset((*signature.lists, *static, *features)),
        lists=frozenset(signature.lists),
        split_axes=split_axes,
        precision=signature.precision,
        dtypes={
            variable: tuple(own for own in choices if kind_of(own) == overload.kinds[variable])
            for variable, choices in signature.dtypes.items()
        },
        names=node_names,
    )


def _unrolled_dims(values: list[Node], fixed_sizes: dict[str, int]) -> dict[str, int]:
    """Small dimensions whose positions a formula picks out. One thread then handles them all."""
    nodes = walk(values)
    picked = {dim for n in nodes if n.op in ("take", "stack") for dim in (*n.over, *n.into)}
    crossed = {dim for n in nodes if n.op in BARRIERS for dim in (*n.dims, *n.over)}
    return {
        dim: size
        for dim, size in fixed_sizes.items()
        if dim in picked - crossed and 0 < size <= _LARGEST_UNROLLED
    }


def _unroll(write: Write, dim: str, size: int) -> list[Write]:
    if dim not in write.buffer.dims:
        return [write]
    positions = [{dim: build.integer(position)} for position in range(size)]
    return [
        replace(write, value=indexing.at_positions(write.value, at), at={**write.at, **at})
        for at in positions
    ]
