"""Gathers what the site shows of one op."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.compiler import differentiate, generate, plans
from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.errors import NoExactMeaning, NoValidCall, WrongRuleError
from nuvecgen.codegen.graph.function import Function
from nuvecgen.codegen.project.checking import Checked, Finding, Status, check_spec
from nuvecgen.codegen.review.charts import Figure, figure
from nuvecgen.codegen.review.curves import NoCurves, sample_curves
from nuvecgen.codegen.review.example import Example, NoExample, choose_dtypes, choose_example
from nuvecgen.codegen.review.execution import Execution, execution
from nuvecgen.codegen.review.listings import Code, Pair, code, pass_key
from nuvecgen.codegen.review.mathematics import Equations, Mathematics, mathematics, signature_rows
from nuvecgen.codegen.review.mathml import Equation, typeset
from nuvecgen.codegen.review.provenance import launches_of
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.run.metal_op import MetalOp
from nuvecgen.codegen.run.numpy_op import NumpyOp
from nuvecgen.codegen.run.op import Op
from nuvecgen.codegen.schedule.plan import Plans
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec

WEAK = "weak"
_WORST_FIRST = (Status.FAILED, Status.WARNING, WEAK, Status.NOT_RUN)
_UNBUILT = "A written rule is wrong, so this op does not build."


@dataclass(frozen=True)
class Block:
    """Forward, or one rule."""

    equations: Equations
    lines: Sequence[Equation]
    kernels: Sequence[Sequence[Pair]]
    """For each line, those that compute it."""


@dataclass(frozen=True)
class Plots:
    figures: Sequence[Figure]
    remark: str
    """What computed the float32 values, or else why there are no figures."""


@dataclass(frozen=True)
class Page:
    name: str
    is_builtin: bool
    group: str
    doc: str
    call: str
    signature: Mapping[str, Sequence[str]]
    blocks: Sequence[Block]
    kinks: Sequence[str]
    checked: Checked
    plots: Plots
    execution: Execution | None
    no_execution: str
    """Why `execution` is None."""
    code: Sequence[Pair]
    launch_code: Sequence[Sequence[Pair]]
    """For each launch of each pass of `execution`."""

    @property
    def verdict(self) -> str:
        found = set(map(standing, self.checked.findings))
        return next((status for status in _WORST_FIRST if status in found), Status.PASSED)

    @property
    def results(self) -> str:
        return ", ".join(f"{n} {status}" for status, n in tally(self.checked.findings).items())

    @property
    def derivative(self) -> str:
        """Where the rules come from, and whether one has a proof."""
        origins = {block.equations.origin for block in self.blocks[1:]}
        is_proved = any(finding.status == Status.PROVED for finding in self.checked.findings)
        origin = (
            "written rule" if "written" in origins else "derived" if origins else "no derivative"
        )
        return f"{origin}, proved" if is_proved else origin

    @property
    def search_text(self) -> str:
        """Every op has the same checks, so only one that fell short adds its name and detail."""
        short = (own for own in self.checked.findings if standing(own) in _WORST_FIRST)
        parts = [self.group, self.results, *self.kinks]
        parts += (line for lines in self.signature.values() for line in lines)
        parts += (block.equations.text for block in self.blocks)
        parts += (f"{own.name} {own.detail}" for own in short)
        return " ".join(dict.fromkeys(" ".join(parts).split()))


def standing(finding: Finding) -> str:
    return WEAK if finding.is_weak else finding.status


def tally(findings: Iterable[Finding]) -> dict[str, int]:
    counts = Counter(map(standing, findings))
    return {own: counts[own] for own in (*Status, WEAK) if counts[own]}


def page(spec: Spec, library: Library, targets: Sequence[str]) -> Page:
    """Raises `UserError` for a bad spec. One with a wrong rule still gets its page."""
    checked = check_spec(spec, library, targets=targets)
    function = elaborate(spec, library)
    dtypes = choose_dtypes(function.signature, ())
    formulas = mathematics(spec, library, function, dtypes)
    files: dict[str, str] = {}
    overloads: list[Plans] = []
    run, plots, reason = None, None, ""
    try:
        files = generate(spec, library, targets, runtime="shared")
        signature, overloads = plans(spec, library)
        example = choose_example(spec, function.signature, Wishes())
        dtypes, run = dict(example.dtypes), execution(signature, overloads, example)
        plots = _plots(spec, function, example, *_float32_op(spec, library, files, checked))
    except (NoExample, NoValidCall):
        reason = (
            "No example call was found that meets this op's requirements. `examples` gives one."
        )
    except WrongRuleError as error:
        reason = _UNBUILT
        if not checked.has_failed:
            finding = Finding("build", Status.FAILED, f"{error.location}: {error.message}")
            checked = Checked(checked.op, (*checked.findings, finding))

    overloads.sort(key=lambda own: not own.overload.serves(dtypes))
    listed = code(spec.name, files, overloads)
    keys = [pass_key(own, plan) for own in overloads[:1] for plan in own.all]
    arguments = [*(t.name for t in spec.inputs), *(entry.param.name for entry in spec.params)]
    return Page(
        name=spec.name,
        is_builtin=spec.is_builtin,
        group=spec.path.parent.name if spec.is_builtin else "your specs",
        doc=spec.doc.strip(),
        call=f"({', '.join(arguments)})",
        signature=signature_rows(spec),
        blocks=_blocks(spec, formulas, overloads if files else [], run, listed),
        kinks=formulas.kinks,
        checked=checked,
        plots=plots or Plots((), reason),
        execution=run,
        no_execution=reason,
        code=listed.pairs,
        launch_code=[listed.launches.get(key, ()) for key in keys],
    )


def _blocks(
    spec: Spec,
    formulas: Mathematics,
    overloads: Sequence[Plans],
    run: Execution | None,
    listed: Code,
) -> list[Block]:
    """The first overload is that of the example call."""
    results = [f"grad_{tensor.name}" for tensor in spec.inputs]
    results += [prefix + tensor.name for tensor in spec.outputs for prefix in ("", "tangent_")]

    def block(equations: Equations, plans: Plans | None, mode: int) -> Block:
        lines = typeset(equations.text, results)
        if plans is None:
            return Block(equations, lines, [()] * len(lines))
        plan = plans.all[mode]
        usual = [at for at, stage in enumerate(plan.stages) if stage.is_usual]
        if run and plans is overloads[0] and mode < len(run.passes):
            usual = [at for at, launch in enumerate(run.passes[mode].launches) if launch.traffic]
        pairs = listed.launches[pass_key(plans, plan)]
        found = launches_of(lines, plan, usual)
        return Block(equations, lines, [[*dict.fromkeys(pairs[at] for at in own)] for own in found])

    ruled = [own for own in overloads if own.vjp.stages]
    complex_ = [own for own in ruled if "complex" in own.overload.kinds.values()]
    return [
        block(formulas.forward, next(iter(overloads), None), 0),
        *(
            block(equations, next(iter(serving), None), mode)
            for rules, serving in ((formulas.rules, ruled), (formulas.complex_rules, complex_))
            for mode, equations in enumerate(rules, 1)
        ),
    ]


def _float32_op(
    spec: Spec, library: Library, files: Mapping[str, str], checked: Checked
) -> tuple[Op, str]:
    """The Metal kernels if the check could run them, since they are then compiled already."""
    if any((f.name, f.status) == ("metal", Status.PASSED) for f in checked.findings):
        stem = f"metal_ops/{spec.name}"
        return MetalOp(files[f"{stem}.metal"], files[f"{stem}.json"]), (
            "The float32 values come from the Metal kernels, run in the CPU emulator with the "
            "host's mathematics. A GPU's approximate instructions can add to the error."
        )
    return NumpyOp(*differentiate(spec, library)), (
        "The float32 values come from the NumPy reference and not from a kernel, because the "
        "Metal check did not run or did not pass."
    )


def _plots(spec: Spec, function: Function, example: Example, op: Op, source: str) -> Plots:
    try:
        return Plots(list(map(figure, sample_curves(spec, function, example, op))), source)
    except (NoCurves, NoExactMeaning) as reason:
        return Plots((), str(reason))
