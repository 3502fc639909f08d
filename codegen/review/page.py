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
from nuvecgen.codegen.review.listings import Pair, pairs
from nuvecgen.codegen.review.mathematics import Equations, Mathematics, mathematics, signature_rows
from nuvecgen.codegen.review.mathml import Equation, typeset
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.run.metal_op import MetalOp
from nuvecgen.codegen.run.numpy_op import NumpyOp
from nuvecgen.codegen.run.op import Op
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec

_WORST_FIRST = (Status.FAILED, Status.WARNING, Status.NOT_RUN)
_UNBUILT = "A written rule is wrong, so this op does not build."


@dataclass(frozen=True)
class Block:
    """Forward, or one rule."""

    equations: Equations
    lines: Sequence[Equation]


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

    @property
    def verdict(self) -> Status:
        found = {finding.status for finding in self.checked.findings}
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


def tally(findings: Iterable[Finding]) -> dict[Status, int]:
    counts = Counter(finding.status for finding in findings)
    return {status: counts[status] for status in Status if counts[status]}


def page(spec: Spec, library: Library, targets: Sequence[str]) -> Page:
    """Raises `UserError` for a bad spec. One with a wrong rule still gets its page."""
    checked = check_spec(spec, library, targets=targets)
    function = elaborate(spec, library)
    formulas = mathematics(spec, library, function, choose_dtypes(function.signature, ()))
    files: dict[str, str] = {}
    run, plots, reason = None, None, ""
    try:
        files = generate(spec, library, targets, runtime="shared")
        example = choose_example(spec, function.signature, Wishes())
        run = execution(*plans(spec, library), example)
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

    launches = [launch.name for one in (run.passes if run else ()) for launch in one.launches]
    arguments = [*(t.name for t in spec.inputs), *(entry.param.name for entry in spec.params)]
    return Page(
        name=spec.name,
        is_builtin=spec.is_builtin,
        group=spec.path.parent.name if spec.is_builtin else "your specs",
        doc=spec.doc.strip(),
        call=f"({', '.join(arguments)})",
        signature=signature_rows(spec),
        blocks=_blocks(spec, formulas),
        kinks=formulas.kinks,
        checked=checked,
        plots=plots or Plots((), reason),
        execution=run,
        no_execution=reason,
        code=pairs(spec.name, files, launches),
    )


def _blocks(spec: Spec, formulas: Mathematics) -> list[Block]:
    results = [f"grad_{tensor.name}" for tensor in spec.inputs]
    results += [prefix + tensor.name for tensor in spec.outputs for prefix in ("", "tangent_")]
    every = (formulas.forward, *formulas.rules, *formulas.complex_rules)
    return [Block(equations, typeset(equations.text, results)) for equations in every]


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
