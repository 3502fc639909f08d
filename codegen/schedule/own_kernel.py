"""The forward plan round a hand-written kernel, which writes the outputs and nothing else.

Generated launches come before it: they compute what the VJP will read, in a call that saves it,
and give their first values to the buffers that have any.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.function import Overload, Signature
from nuvecgen.codegen.graph.own_kernel import OwnKernel
from nuvecgen.codegen.graph.program import Buffer, Program, Programs, Result, roots_of
from nuvecgen.codegen.schedule import indexing
from nuvecgen.codegen.schedule.names import UniqueNames
from nuvecgen.codegen.schedule.plan import Frame, OwnLaunch, Plan, Stage, Write
from nuvecgen.codegen.schedule.unwanted import with_buffers


def trusting_exact_outputs(programs: Programs) -> Programs:
    """The VJP reads the kernel's integers, which may be costly to find again. It does not take the
    kernel's floats for those that a formula rounds, since it may compare them with its own."""
    forward, vjp, names = programs.forward, programs.vjp, dict(programs.vjp.names)
    exact = {
        own.value: own.buffer
        for own in forward.results
        if not own.value.type.is_inexact and own.value.args and own.value.dims == {*own.buffer.dims}
    }
    reads = {node: build.tensor(own.name, own.dims, node.type) for node, own in exact.items()}
    values = build.substitute(roots_of(vjp), reads, names)
    results = tuple(replace(r, value=value) for r, value in zip(vjp.results, values, strict=True))

    def unrounded(own: Result) -> Result:
        is_rounded = own.value.op == "round"
        return replace(own, buffer=replace(own.buffer, dtype=REAL.name)) if is_rounded else own

    return replace(
        programs,
        forward=replace(forward, results=tuple(map(unrounded, forward.results))),
        vjp=replace(vjp, inputs=(*vjp.inputs, *exact.values()), results=results, names=names),
    )


def only_statistics(forward: Program) -> Program:
    return replace(forward, results=tuple(own for own in forward.results if not own.buffer.like))


def around_kernel(plan: Plan, signature: Signature, overload: Overload, kernel: OwnKernel) -> Plan:
    """`plan` is that of the statistics alone."""
    plan = _only_when_saving(plan)

    def buffer(name: str, dtype: str, dims: Sequence[str], like: str, key: str) -> Buffer:
        dims = indexing.peel(dims) if plan.is_peeled else tuple(dims)
        return Buffer(name, dtype, dims, like, is_zeroed=kernel.initial.get(key) == 0)

    tensors = {
        own.name: buffer(own.name, own.dtype, own.dims, own.name, own.name)
        for own in (*signature.inputs, *signature.outputs)
    }
    tensors |= {own.name: own for own in plan.inputs}
    sizes = (own.target.name for own in plan.sizes if hasattr(own, "target"))
    names = UniqueNames([*tensors, *plan.buffers, *sizes])
    scratch = {key: buffer(names.new(key), *own, "", key) for key, own in kernel.scratch.items()}
    buffers, starts = tensors | scratch, []
    for name, first in kernel.initial.items():
        own, type = buffers[name], overload.type_of(buffers[name].dtype)
        if not own.is_zeroed:
            value = build.tensor(first, own.dims, type) if isinstance(first, str) else None
            write = Write(own, value or build.const(first, type))
            stage = Stage("pointwise", "start", Frame(own.dims[:-1], own.dims[-1:]), (write,))
            starts.append(replace(stage, is_needless_in_place=name in signature.overwrites))

    copied = [tensors[first] for first in kernel.initial.values() if isinstance(first, str)]
    strided = [tensors[name] for name in (*kernel.taken("strides"), *signature.overwrites)]
    inputs = [tensors[own.name] for own in signature.inputs if own.name in kernel.taken("pointer")]
    outputs = [tensors[own.name] for own in signature.outputs]
    launch = OwnLaunch(
        kernel,
        buffers,
        inputs=tuple(inputs),
        outputs=(*outputs, *scratch.values()),
        row_major=(*(own.name for own in inputs if own not in strided), *signature.overwrites),
    )
    return replace(
        plan,
        inputs=(*dict.fromkeys((*plan.inputs, *copied, *inputs)),),
        outputs=(*outputs, *plan.outputs),
        scratch=(*plan.scratch, *scratch.values()),
        stages=(*plan.stages, *starts),
        strided=(*dict.fromkeys((*plan.strided, *(b for b in (*copied, *strided) if b.dims))),),
        own=launch,
    )


def _only_when_saving(plan: Plan) -> Plan:
    """Another plan has no such condition, since a host launches nothing if it wants nothing."""
    if not all(own.is_optional for own in plan.outputs):
        # One is the scratch of another too, and is still made only for the VJP.
        optional = {own: replace(own, is_optional=True) for own in plan.outputs}
        stages = tuple(with_buffers(stage, optional) for stage in plan.stages)
        plan = replace(plan, outputs=(*optional.values(),), stages=stages)
    is_saving = build.any_of(build.given(own.name) for own in plan.outputs)
    scratch = {own: replace(own, when=build.all_of([own.when, is_saving])) for own in plan.scratch}
    guarded = (replace(own, when=build.all_of([own.when, is_saving])) for own in plan.stages)
    stages = tuple(with_buffers(stage, scratch) for stage in guarded)
    return replace(plan, scratch=(*scratch.values(),), stages=stages)
