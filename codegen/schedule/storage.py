"""Decides, before any launch is cut, which values go through memory and which are computed again.

Storing costs a write and a read of the value. Recomputing costs its operands' bytes and its work,
each time. Sizes are not known yet, so bytes are compared by the dimensions that they span.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.cost import is_operation
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import BARRIERS, PART, Node, make, walk
from nuvecgen.codegen.graph.program import Program, Programs, Result, roots_of
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.schedule.agreement import compared, nearest_barriers
from nuvecgen.codegen.schedule.layouts import is_sum_of_blocks
from nuvecgen.codegen.schedule.names import UniqueNames, barrier_names
from nuvecgen.codegen.schedule.plan import Decision
from nuvecgen.codegen.schedule.products import in_chunks, is_chunked, is_inner, with_products
from nuvecgen.codegen.schedule.saving import is_only_a_factor, only_meets_cotangents, save_for_vjp
from nuvecgen.codegen.schedule.scores import per_score, with_cheaper_scores
from nuvecgen.codegen.schedule.slicing import with_sliced_products

# Each takes one of the 31 buffers that a Metal kernel can bind.
_MOST_SAVED = 8
_MOST_REPEATED = 4
_CHEAP = {"add", "subtract", "multiply", "where", *build.COMPARISONS}

_COMPARED = "It is compared with its own maximum, and a second sum could differ in its last bit."
_SCORES = "Scores outgrow their operands, so each tile is made where it is used."
_LOGITS = "It outgrows every tensor, so it is made and reduced a chunk at a time."
_REPLAYED = "Each segment is replayed from a checkpoint, so memory grows with a square root."
_LAYER = "Each tile of the next product would repeat this whole one."


def decide_storage(
    programs: Programs, order: Sequence[str], buffer_names: UniqueNames
) -> tuple[Programs, tuple[Decision, ...]]:
    """The programs with each decision built in, and the decisions."""
    exact = {node.dims for node in compared(roots_of(*programs.all))}
    forward = with_products(programs.forward, programs, ())
    chained = _conditional(forward, _between_products(forward, exact, programs.covered))
    scores = {own.value.dims for own in chained if not own.is_stored}
    tiled = [with_products(own, programs, scores) for own in programs.all]
    tiled = with_cheaper_scores(with_sliced_products(tiled))
    logits = _conditional(tiled[0], _before_row_reductions(tiled[0], exact))
    programs = _of(
        [in_chunks(own, {each.value.dims for each in logits}) for own in tiled], programs
    )
    programs, kept = _saving(programs, order, buffer_names)
    chained += [own for p in programs.all[1:] for own in _conditional(p, _as_in_forward(p))]

    cotangents = {seed_prefix("vjp") + result.buffer.name for result in programs.forward.results}
    operands = [own for p in programs.all[1:] for own in _conditional(p, _operands(p, cotangents))]
    covered = programs.covered
    operands += [own for p in programs.all for own in _conditional(p, _in_chunks(p, covered))]
    costly = {own.value for own in operands if own.is_stored}
    programs = _of([_storing(costly, program) for program in programs.all], programs)
    return programs, (*chained, *logits, *kept, *operands)


def _saving(
    programs: Programs, order: Sequence[str], buffer_names: UniqueNames
) -> tuple[Programs, list[Decision]]:
    named, vjp = programs.overload.named_outputs, programs.vjp
    read = {own: why for own in programs.forward.results if (why := _why_read(own, named, vjp))}
    reasons = {own.value: why for own, why in read.items()}
    kept = _conditional(vjp, _across_passes(programs, reasons))
    saved = [own.value for own in kept if own.is_stored]
    outputs = {own.value: own.buffer for own in read}
    forward, vjp, names = save_for_vjp(programs, saved, outputs, order, buffer_names)
    # A mean is saved in place of its sum, and is then not recomputed.
    kept = [own for own in kept if own.is_stored or own.name not in names.values()]
    renamed = [replace(own, name=names.get(own.value, own.name)) for own in kept]
    return replace(programs, forward=forward, vjp=vjp), renamed


def _conditional(program: Program, decisions: Iterable[Decision]) -> list[Decision]:
    need = needs((root, build.TRUE) for root in roots_of(program))
    return [replace(own, when=build.all_of(need[own.value])) for own in decisions]


def _of(each: Sequence[Program], programs: Programs) -> Programs:
    forward, vjp, jvp, *second = each
    return replace(programs, forward=forward, vjp=vjp, jvp=jvp, second=tuple(second))


def _between_products(
    forward: Program, exact: Collection[frozenset[str]], covered: Collection[str]
) -> Iterator[Decision]:
    """A product that the next one sums over is a layer of weights, or a matrix of scores."""
    nodes, names = walk(roots_of(forward)), barrier_names(roots_of(forward), forward.names)
    reductions = (node for node in nodes if node.op == "reduce")
    reduced = {(own, node.over) for node in reductions for own in nearest_barriers(*node.args)}

    def choice(inner: Node, outer: Node) -> tuple[bool, str]:
        if inner.dims in exact:
            return True, _COMPARED
        if not inner.dims.isdisjoint(covered):
            return True, "A chunk's scores are about as many as its inputs."
        if any(inner.dims <= {*result.buffer.dims} for result in forward.results):
            return True, "An output is as large, so storing it costs no more than that does."
        is_batched = not inner.dims.isdisjoint(inner.args[0].dims & inner.args[1].dims)
        if is_batched or (inner, outer.over) in reduced:
            return False, _SCORES
        return True, _LAYER

    for inner, outer in _chains(nodes):
        yield Decision(forward.mode, inner, names[inner], *choice(inner, outer))


def _before_row_reductions(
    forward: Program, exact: Collection[frozenset[str]]
) -> Iterator[Decision]:
    """A product that outgrows every tensor, and that only a reduction brings back to size."""
    nodes, names = walk(roots_of(forward)), barrier_names(roots_of(forward), forward.names)
    tensors = [{*own.dims} for own in (*forward.inputs, *(r.buffer for r in forward.results))]
    multiplied = {inner.dims for inner, _ in _chains(nodes)}
    reductions = (n for n in nodes if n.op == "reduce" and not is_sum_of_blocks(n))
    for node in dict.fromkeys(own for n in reductions for own in nearest_barriers(*n.args)):
        is_large = not any(node.dims <= dims for dims in tensors)
        if node.op == "product" and is_large and node.dims not in (*exact, *multiplied):
            yield Decision(forward.mode, node, names[node], False, _LOGITS)


def _as_in_forward(derivative: Program) -> Iterator[Decision]:
    """Its products that have the shape of scores are inner already."""
    names = barrier_names(roots_of(derivative), derivative.names)
    for inner, _ in _chains(walk(roots_of(derivative))):
        fate = (False, _SCORES) if is_inner(inner) else (True, _LAYER)
        yield Decision(derivative.mode, inner, names[inner], *fate)


def _chains(nodes: Iterable[Node]) -> Iterator[tuple[Node, Node]]:
    for outer in (node for node in nodes if node.op == "product"):
        for inner in nearest_barriers(*outer.args):
            if inner.op == "product" and not inner.dims.isdisjoint(outer.over):
                yield inner, outer


def _across_passes(programs: Programs, outputs: Mapping[Node, str]) -> list[Decision]:
    """The values of the forward pass that the VJP needs."""
    forward, vjp = programs.forward, programs.vjp
    primal, exact = {*walk(roots_of(forward))}, compared(roots_of(vjp))
    names = barrier_names(roots_of(forward), forward.names)
    largest = max((len({*buffer.dims} - {PART}) for buffer in forward.inputs), default=0)

    seeds = {buffer.name for buffer in vjp.inputs if buffer.name != buffer.like}

    carried = cycles.carried_dims(roots_of(vjp))

    def choice(node: Node) -> tuple[bool, str]:
        if node in outputs:
            return True, outputs[node]
        if not node.dims.isdisjoint(programs.covered):
            return False, "A chunk's values would outgrow the inputs." * (node.op in BARRIERS)
        if carried[node]:
            return False, _REPLAYED * (node.op == "previous")
        if node.op in ("reduce", "take") and _is_statistic(node, seeds):
            return True, "Recomputing would take another pass over the chunks of a product."
        if _is_part_of_order(node) and node in primal:
            return True, "Recomputing would take a sort, of which only these places are read."
        if (
            is_inner(node)
            or is_chunked(node)
            or node not in primal
            or (node.type != REAL and node.op != "argsort")
        ):
            return False, ""
        if node in exact:
            return True, _COMPARED
        if node.op not in BARRIERS:
            return (
                False,
                "Elementwise work costs less than a write and a read.",
            )
        if len(node.dims.union(node.over)) < largest:
            return False, "The pass spans fewer dimensions than the VJP reads anyway."
        return True, "Recomputing would take another pass as large as the inputs."

    reached = walk(roots_of(vjp), lambda node: () if choice(node)[0] else node.args)
    choices = {node: choice(node) for node in reached}
    # Operands go first, so that no maximum is kept without the sums that it was taken of.
    kept = [node for node in walk(roots_of(vjp)) if node in choices and choices[node][0]]
    for node in kept[_MOST_SAVED:]:
        choices[node] = False, f"At most {_MOST_SAVED} values are saved."
    return [
        Decision("vjp", node, names.get(node, ""), is_stored, reason)
        for node, (is_stored, reason) in choices.items()
        if is_stored or (reason and node in names and is_operation(node) and not node.is_host)
    ]


def _is_part_of_order(node: Node) -> bool:
    return node.op == "take" and node.args[0].op == "argsort" and node.args[0].name not in node.dims


def _is_statistic(node: Node, seeds: Collection[str]) -> bool:
    """Whether it reduces a chunked product, and the forward pass has all that it takes."""
    shapes = [own.dims for own in nearest_barriers(*node.args) if is_chunked(own)]
    if node.type != REAL or not shapes or any(dims <= node.dims for dims in shapes):
        return False
    return not any(own.op == "input" and own.name in seeds for own in walk([node]))


def _why_read(output: Result, named: Collection[str], vjp: Program) -> str:
    """A stored output is rounded, so the VJP reads it only where that loses nothing."""
    value, buffer = output.value, output.buffer
    if value.dims != set(buffer.dims) or value.type != REAL:
        return ""
    nodes = walk([value])
    if (value.op, value.name) == ("round", buffer.dtype):
        loads = sum(node.op == "input" and node.dims == value.dims for node in nodes)
        return f"The formula rounds it anyway, and it stands for {loads} inputs." * (loads > 1)
    if _is_weighted_by_scores(output, vjp) and only_meets_cotangents(value, vjp):
        return "As in flash attention, it only meets a cotangent in a sum."
    saves_a_pass = buffer.name in named and any(node.op in BARRIERS for node in nodes)
    is_large = all({*own.dims} - {PART} <= value.dims for own in vjp.inputs)
    is_enough = saves_a_pass and is_large and is_only_a_factor(value, vjp)
    return "The written rule needs nothing else, and does not magnify its rounding." * is_enough


def _is_weighted_by_scores(output: Result, vjp: Program) -> bool:
    """Whether it comes from a product of scores with tensors of its own dtype."""
    scores, dtypes = per_score([output.value]), {own.name: own.dtype for own in vjp.inputs}
    products = (node for node in nearest_barriers(output.value) if node.op == "product")
    chained = (node for node in products if not scores.isdisjoint(node.args))
    partners = walk(arg for node in chained for arg in node.args if arg not in scores)
    reads = (node for node in partners if node.op == "input" and node.type == REAL)
    return output.buffer.dtype in (dtypes.get(node.name) for node in reads)


def _operands(program: Program, cotangents: Collection[str]) -> Iterator[Decision]:
    """A gradient that is multiplied is worked out again for every tile that it meets. It is no
    larger than its cotangent, so storing it costs little."""
    products = (node for node in walk(roots_of(program)) if node.op == "product")
    for operand in dict.fromkeys(arg for node in products for arg in node.args):
        nodes, whole, work = _parts(operand)
        has_cotangent = any(node.op == "input" and node.name in cotangents for node in whole)
        if any(map(is_chunked, nodes)) and operand.op != "product":
            name = program.names.get(operand, "grad_product")
            yield Decision(
                program.mode, operand, name, True, "Each chunk stores it for its products."
            )
        elif work and has_cotangent and not any(map(is_inner, nodes)):
            is_costly = _is_costly(work)
            reason = "Its work is too much to repeat" if is_costly else "It is cheap to repeat"
            name = program.names.get(operand, "grad_product")
            yield Decision(program.mode, operand, name, is_costly, f"{reason} for each tile.")


def _in_chunks(program: Program, covered: Collection[str]) -> Iterator[Decision]:
    """The operands of a chunk's products that another product or a scan comes before."""
    products = (node for node in walk(roots_of(program)) if node.op == "product")
    for operand in dict.fromkeys(arg for node in products for arg in node.args):
        if not operand.dims.isdisjoint(covered) and _follows_barrier(operand):
            name, reason = program.names.get(operand, "operand"), "It is as small as what it reads."
            yield Decision(program.mode, operand, name, True, reason)


def _follows_barrier(operand: Node) -> bool:
    return any(node.op in BARRIERS and node.dims >= operand.dims for node in _parts(operand)[0])


def _parts(operand: Node) -> tuple[list[Node], list[Node], list[str]]:
    """Its elementwise steps, those that are as large as it is, and the work among those."""
    ends = (*BARRIERS, "stored")
    nodes = walk([operand], lambda node: () if node.op in ends else node.args)
    rank = len(operand.dims - _picked(nodes))
    whole = [node for node in nodes if len(node.dims) >= rank]
    return nodes, whole, [n.op for n in whole if is_operation(n) and n.op not in ends]


def _is_costly(work: Sequence[str]) -> bool:
    return len(work) > _MOST_REPEATED or not {*work} <= _CHEAP


def is_costly_operand(operand: Node) -> bool:
    """One that comes from a barrier is stored in any case, and may as well be rounded."""
    return _is_costly(_parts(operand)[2]) or _follows_barrier(operand)


def _picked(nodes: Sequence[Node]) -> set[str]:
    """The dimensions along which values are only stacked, a position at a time."""
    tests = (node for node in nodes if node.op == "equal" and any(a.is_host for a in node.args))
    stacked = {dim for node in nodes if node.op == "stack" for dim in node.into}
    stacked |= {arg.name for test in tests for arg in test.args if arg.op == "index"}
    return stacked.difference(*(node.dims for node in nodes if node.op in ("input", *BARRIERS)))


def _storing(operands: Collection[Node], program: Program) -> Program:
    """Marks them `stored` where they are multiplied."""

    def stored(old: Node, new: Node) -> Node:
        """An operand that only masks another is read from that one's buffer."""
        is_masked = old.op == new.op == "where" and build.is_const(old.args[2], 0)
        if is_masked and old.args[1] in operands:
            return build.where(new.args[0], stored(old.args[1], new.args[1]), build.ZERO)
        return make("stored", (new,), REAL, name="operand")

    def rule(node: Node, args: list[Node]) -> Node:
        for at, old in enumerate(node.args if node.op == "product" else ()):
            args[at] = stored(old, args[at]) if old in operands else args[at]
        return build.rebuild(node, args)

    return program.rewritten(rule)
