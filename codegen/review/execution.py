"""How one call of an op runs: what it saves, what it launches, and the bytes that move."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from nuvecgen.codegen.emit.description import kernel_names, launch_summary
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, REAL
from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.node import Node, dim_name
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.review.conditions import in_words
from nuvecgen.codegen.review.example import Example
from nuvecgen.codegen.review.mathematics import TITLES
from nuvecgen.codegen.review.shortfalls import shortfalls
from nuvecgen.codegen.review.traffic import Bytes, PlanRun, Traffic, is_view, unpeeled
from nuvecgen.codegen.schedule.plan import CROSSED, Decision, Plans, Stage

CAVEAT = (
    "Bytes are counted, not measured: each element once per pass, with contiguous tensors and "
    "every derivative wanted."
)


@dataclass(frozen=True)
class Saved:
    name: str
    role: str
    """input, output, or intermediate. Only the last takes memory of its own."""
    type: str
    condition: str
    size: Bytes | None
    """None if the example call does not save it."""


@dataclass(frozen=True)
class Choice:
    names: str
    verdict: str
    size: Bytes
    """What storing them takes, or would take."""
    reason: str


@dataclass(frozen=True)
class Launch:
    name: str
    summary: str
    condition: str
    traffic: Traffic | None
    """None if the example call does not launch it."""
    repeats: int
    """How often it does. `traffic` covers them all."""
    shortfalls: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pass:
    title: str
    launches: tuple[Launch, ...]
    own_sizes: tuple[str, ...]
    """The sizes in its formulas that the plan chooses, such as `strips=256`."""
    remark: str = ""
    scratch: Bytes = field(default_factory=Bytes)

    @property
    def total(self) -> Bytes:
        return sum((launch.traffic.total for launch in self.launches if launch.traffic), Bytes())

    @property
    def summary(self) -> str:
        count = sum(launch.repeats for launch in self.launches)
        summary = f"{count} launch{'es' * (count != 1)}, {self.total}" if count else "0 launches"
        return f"{summary}; peak scratch {self.scratch}" if self.scratch.count else summary


@dataclass(frozen=True)
class Execution:
    example: Example
    saved: tuple[Saved, ...]
    choices: tuple[Choice, ...]
    passes: tuple[Pass, ...]
    """Forward, and then the VJP and the JVP if these dtypes have a derivative."""

    @property
    def has_derivative(self) -> bool:
        return len(self.passes) > 1


def execution(signature: Signature, overloads: Sequence[Plans], example: Example) -> Execution:
    plans = next(plans for plans in overloads if plans.overload.serves(example.dtypes))
    has_derivative = all(
        any(tensor.name in plans.overload.differentiable for tensor in side)
        for side in (signature.inputs, signature.outputs)
    )
    runs = [PlanRun(plan, example) for plan in (plans.all if has_derivative else [plans.forward])]
    saved = _saved(signature, plans.saved, runs[0]) if has_derivative else ()
    passes = list(map(_pass, runs))
    if is_view(signature, example):
        idle = tuple(Launch(x.name, x.summary, x.condition, None, 0) for x in passes[0].launches)
        views = " ".join(f"{view.output} is a view of {view.source}." for view in signature.views)
        remark = f"{views} Kernels run only where strides cannot describe a result."
        passes[0] = Pass(passes[0].title, idle, (), remark)
    if targets := " and ".join(map(str.title, signature.kernels)):
        remark = f"On {targets}, the spec's own kernel runs in place of these."
        passes[0] = replace(passes[0], remark=remark)
    return Execution(example, tuple(saved), tuple(_choices(plans.decisions, runs)), tuple(passes))


def _saved(signature: Signature, names: Sequence[str], forward: PlanRun) -> Iterator[Saved]:
    tensors = {tensor.name: tensor for tensor in (*signature.inputs, *signature.outputs)}
    for name in names:
        buffer, tensor = forward.plan.buffers.get(name), tensors.get(name)
        if tensor:
            role = "input" if tensor in signature.inputs else "output"
            type = f"{forward.example.dtype(tensor.dtype)}[{', '.join(tensor.axes)}]"
            size = None if name in forward.example.omitted else forward.size_of_tensor(tensor)
            yield Saved(name, role, type, "" if size else "it is given", size)
        elif buffer:
            type = f"{forward.example.dtype(buffer.dtype)}[{', '.join(unpeeled(buffer.dims))}]"
            size = forward.size_of(buffer) if forward.holds(buffer.when) else None
            yield Saved(name, "intermediate", type, _condition(buffer.when, forward), size)


def _choices(decisions: Sequence[Decision], runs: Sequence[PlanRun]) -> Iterator[Choice]:
    """Values that have one fate for one reason share a line."""
    groups: dict[tuple[str, bool, str], dict[str, Bytes]] = {}
    run_of = {run.plan.mode: run for run in runs}
    for own in (
        own for own in decisions if own.mode in run_of and run_of[own.mode].holds(own.when)
    ):
        run, dims = run_of[own.mode], sorted(own.value.dims)
        size = run.size_of(run.plan.buffers.get(own.name) or Buffer("", REAL.name, (*dims,)))
        groups.setdefault((own.mode, own.is_stored, own.reason), {})[own.name] = size
    for (mode, is_stored, reason), sizes in groups.items():
        verdict = f"{'Stored' if is_stored else 'Recomputed'} ({TITLES[mode]})"
        yield Choice(", ".join(sizes), verdict, sum(sizes.values(), Bytes()), reason)


def _condition(when: Node, run: PlanRun) -> str:
    """Strides are taken as the call has them, unless only other strides can meet it."""
    (settled,) = build.substitute([when], {CROSSED: build.const(run.is_crossed, BOOL)})
    return in_words(when if settled is build.FALSE else settled, run.plan)


def _launch(run: PlanRun, name: str, stage: Stage) -> Launch:
    summary, condition = launch_summary(stage, "program"), _condition(stage.when, run)
    if dims := dict.fromkeys(dim_name(own.dim) for own in stage.chunks):
        summary += f" The host repeats it for each chunk of {' and '.join(dims)}."
    if stage.is_needless_in_place:
        condition = "the output has memory of its own"
    if not (repeats := run.repeats(stage)):
        return Launch(name, summary, condition, None, 0)
    traffic = run.traffic(stage)
    return Launch(name, summary, condition, traffic, repeats, shortfalls(run, stage, traffic))


def _pass(run: PlanRun) -> Pass:
    plan = run.plan
    launches = [
        _launch(run, name, stage)
        for name, stages in zip(kernel_names("", plan), plan.kernels, strict=True)
        for stage in stages
    ]
    totals = (launch.traffic.total for launch in launches if launch.traffic)
    used = {dim for total in totals for product in total.terms for dim in product}
    own = (dim for dim in run.sizes if dim in used and dim not in run.example.sizes)
    sizes = tuple(f"{dim}={run.sizes[dim]}" for dim in own)
    return Pass(TITLES[plan.mode], tuple(launches), sizes, scratch=run.scratch)
