"""One run of `nuvecgen check`: the derivative formulas, the forward formula, then the kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from nuvecgen.codegen.compiler import TARGETS
from nuvecgen.codegen.errors import NoExactMeaning, SpecError, UserError, working_on
from nuvecgen.codegen.project.kernel_check import check_kernels
from nuvecgen.codegen.project.selection import select
from nuvecgen.codegen.project.settings import Settings
from nuvecgen.codegen.simplify.regions import simplify
from nuvecgen.codegen.spec.library import REGISTRY, Library, builtin, is_internal
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.spec.suspicions import warnings_for
from nuvecgen.codegen.verify.callees import read_function
from nuvecgen.codegen.verify.derivatives import check_derivatives
from nuvecgen.codegen.verify.findings import Checked, Finding, Status
from nuvecgen.codegen.verify.stability import check_float32
from nuvecgen.codegen.verify.subject import Subject, read_subjects

__all__ = ["Checked", "Finding", "Status", "check_spec", "check_specs"]


def check_spec(
    spec: Spec,
    library: Library | None = None,
    kernels: bool = True,
    targets: Sequence[str] = TARGETS,
) -> Checked:
    """Raises `UserError` for a bad spec. A wrong rule is a finding."""
    library = library or Library()
    subjects = [
        # Derived formulas are checked as they ship, after simplification.
        replace(subject, simplify=partial(simplify, subject.signature, subject.overload))
        for subject in read_subjects(spec, read_function(spec, library))
    ]
    findings = list(_derivative_findings(subjects))
    if not spec.is_builtin:
        try:
            findings += check_float32(spec, library)
        except NoExactMeaning as reason:
            findings.append(Finding("float32", Status.NOT_RUN, str(reason)))
    if kernels and not is_internal(spec.path):
        findings += _kernel_findings(subjects, library, targets, Checked(spec.name, (*findings,)))
    return Checked(spec.name, tuple(findings))


def check_specs(settings: Settings, note: Callable[[str], None]) -> Iterator[Checked | UserError]:
    """A bad spec does not stop the others from being checked."""
    selection = select(settings, note)
    yield from selection.errors
    library = Library(selection.specs, allow_native=settings.allow_native)
    for spec in (*selection.specs, *([] if settings.specs else _internal_specs())):
        try:
            with working_on(spec.path):
                checked = check_spec(spec, library, targets=settings.kernel_targets)
        except UserError as error:
            yield error
        else:
            yield checked
            for warning in warnings_for(spec):
                note(warning)


def _internal_specs() -> list[Spec]:
    """They are not ops, but every derivative rests on their rules."""
    specs = (builtin(path.stem) for path in sorted(REGISTRY.glob("*/*.yaml")) if is_internal(path))
    return [spec for spec in specs if spec.vjp or spec.jvp]


def _derivative_findings(subjects: Sequence[Subject]) -> Iterator[Finding]:
    differentiable = [subject for subject in subjects if subject.inputs and subject.outputs]
    for subject in differentiable:
        kinds = ", ".join(f"{name}: {kind}" for name, kind in subject.overload.kinds.items())
        label = f" ({kinds})" if len(differentiable) > 1 else ""
        yield from (replace(f, name=f.name + label) for f in check_derivatives(subject))


def _kernel_findings(
    subjects: Sequence[Subject], library: Library, targets: Sequence[str], so_far: Checked
) -> list[Finding]:
    if so_far.has_failed:
        return [Finding(t, Status.NOT_RUN, "The formulas must pass first.") for t in targets]
    try:
        return list(check_kernels(subjects, library, targets))
    except SpecError as error:
        if error.exit_status != 1:
            raise
        # A build draws other samples, and one of them may expose what ours did not.
        return [Finding("build", Status.FAILED, f"{error.location}: {error.message}")]
