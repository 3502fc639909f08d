"""Makes a forward plan safe to run with outputs in the memory of inputs, or refuses it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.function import Overload, Signature
from nuvecgen.codegen.graph.node import BARRIERS, Node, walk
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.schedule.names import UniqueNames
from nuvecgen.codegen.schedule.plan import Frame, Stage, Write


def safe_in_place(
    signature: Signature, overload: Overload, stages: Sequence[Stage], names: UniqueNames
) -> tuple[list[Stage], list[Buffer]]:
    """The new stages, and the scratch buffers in which outputs wait until nothing reads their
    inputs. The plan still serves a host that gives its outputs memory of their own."""
    overwrites, staging = signature.overwrites, list[Buffer]()
    writes = (write for stage in stages for write in stage.writes)
    scattered = {w.buffer.name for w in writes if w.kind == "set" and w.buffer.name in overwrites}
    # Nothing reads what is scattered into a result, so it can come last if it is written alone.
    movable = scattered - {w.buffer.name for s in stages if s.writes[1:] for w in s.writes}
    stages = sorted(stages, key=lambda stage: stage.writes[0].buffer.name in movable)
    for tensor in (tensor for tensor in signature.outputs if tensor.name in overwrites):
        output, source = tensor.name, overwrites[tensor.name]
        late = _late_reads(stages, output, source)
        own = (write for stage in stages for write in stage.writes if write.buffer.name == output)
        # A scatter's updates can wait in a scratch buffer, and its positions cannot.
        placing = _reads((position for write in own for position in write.at.values()), source)
        if placing or (output not in scattered and any(map(_moves, late))):
            cause = _cause(overload, placing or late, source)
            raise SpecError(
                tensor.location,
                f"`{output}` cannot overwrite `{source}`: one thread would read an element of "
                f"`{source}` that another may have replaced. {cause}"
                f"Take `{output}` out of `overwrites`.",
            )
        if late:
            stages, buffers = _deferred(stages, output, names, is_scattered=output in scattered)
            staging += buffers
        stages = [_marked(stage, output, source) for stage in stages]
    return stages, staging


def _cause(overload: Overload, late: Sequence[Node], source: str) -> str:
    """Names the `take` as it was written, since it may be hidden in a callee."""
    moved = {dim for read in late if read.op == "take" for dim in read.over}
    takes = [node for node in overload.takes if _reads(node.args[:1], source)]
    if not moved or not takes:
        return ""
    culprit = max(takes, key=lambda node: not moved.isdisjoint(node.over))
    return f"The cause is {overload.takes[culprit]}. "


def _marked(stage: Stage, output: str, source: str) -> Stage:
    def is_copy(write: Write) -> bool:
        is_whole = write.buffer.name == output and write.kind == "store"
        (value,) = build.substitute([write.value], {build.given(source): build.TRUE})
        return is_whole and _reads([value], source) == [value] and _is_at(write, value)

    if all(map(is_copy, stage.writes)):
        return replace(stage, is_needless_in_place=True)
    is_writing = any(write.buffer.name == output for write in stage.writes)
    return replace(stage, overwritten=stage.overwritten | {source}) if is_writing else stage


def _late_reads(stages: Sequence[Stage], output: str, source: str) -> list[Node]:
    """The reads of `source` that may come after a store to the same element."""
    writing = [at for at, s in enumerate(stages) if any(w.buffer.name == output for w in s.writes)]
    # Of several stages that store an output, a call runs one.
    after = (write for stage in stages[writing[-1] + 1 :] for write in stage.writes)
    late = _reads((node for write in after for node in write.nodes), source)
    for stage in (stages[at] for at in writing):
        every = _reads((node for write in stage.writes for node in write.nodes), source)
        if stage.contraction:
            # Each tile of a product sums over elements that other programs store.
            nodes = walk(write.value for write in stage.writes)
            late += _reads((node for node in nodes if node.op in BARRIERS), source)
        loaded: list[Node] = []
        for write in stage.writes:
            is_own_element = write.kind == "store" and {*write.own_dims} == stage.frame.dims
            loaded += _reads([write.value], source, BARRIERS) if is_own_element else []
            if write.buffer.name != output:
                continue
            others = _reads((n for w in stage.writes if w is not write for n in w.nodes), source)
            late += [read for read in every if not is_own_element or _moves(read, write.at)]
            late += [read for read in others if read not in loaded and _is_at(write, read)]
    return late


def _reads(roots: Iterable[Node], source: str, stop: Sequence[str] = ()) -> list[Node]:
    def is_read(node: Node) -> bool:
        tensor = node.args[0] if node.op == "take" else node
        return (tensor.op, tensor.name) == ("input", source)

    nodes = walk(roots, lambda node: () if node.op in stop else node.args[is_read(node) :])
    return list(filter(is_read, nodes))


def _moves(read: Node, unrolled: Iterable[str] | None = None) -> bool:
    """Whether it may take another thread's element. A thread has all of an unrolled dimension."""
    at = build.positions(read) if read.op == "take" else {}
    is_fixed = all(position.op == "const" for position in at.values())
    return not is_fixed or (unrolled is not None and not {*at} <= {*unrolled})


def _is_at(write: Write, read: Node) -> bool:
    return (build.positions(read) if read.op == "take" else {}) == dict(write.at)


def _deferred(
    stages: Sequence[Stage], output: str, names: UniqueNames, *, is_scattered: bool
) -> tuple[list[Stage], list[Buffer]]:
    """Sends an output or its updates to scratch buffers, from which one last launch stores them."""
    last: dict[object, Write] = {}
    buffers: dict[object, Buffer] = {}

    def redirected(write: Write) -> Write:
        if write.buffer.name != output or (is_scattered and write.kind != "set"):
            return write
        key, type = tuple(write.at.items()), write.value.type
        if key not in buffers:
            own = buffers[key] = Buffer(names.new(f"{output}_waiting"), type.name, write.own_dims)
            last[key] = replace(write, value=build.tensor(own.name, own.dims, type))
        return replace(write, buffer=buffers[key], kind="store", at={}, over=())

    moved = [
        replace(s, writes=tuple(map(redirected, s.writes)))
        if any(write.buffer.name == output for write in s.writes)
        else s
        for s in stages
    ]
    dims = next(iter(buffers.values())).dims
    store = Stage("pointwise", "store", Frame(dims[:-1], dims[-1:]), tuple(last.values()))
    return [*moved, store], list(buffers.values())
