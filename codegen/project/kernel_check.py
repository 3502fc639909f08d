"""Runs the text that `build` writes for a target, and holds it against the NumPy reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nuvecgen.codegen.compiler import generate, why_no_file
from nuvecgen.codegen.emit.manifest import interface
from nuvecgen.codegen.errors import MissingPackage, UserError, counted
from nuvecgen.codegen.run.emulator import CompileError, EmulatorUnavailable, KernelFault
from nuvecgen.codegen.run.metal_op import MetalOp
from nuvecgen.codegen.run.op import Op
from nuvecgen.codegen.run.plain import as_function
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.verify.calls import SampleCall
from nuvecgen.codegen.verify.findings import Finding, Status
from nuvecgen.codegen.verify.hazards import sample_calls
from nuvecgen.codegen.verify.own_kernel import elements, further_calls, inputs_in_words
from nuvecgen.codegen.verify.reference import Reference
from nuvecgen.codegen.verify.subject import Subject

Case = tuple[Reference, SampleCall]
"""What is expected, and the call that must give it."""


def check_kernels(
    subjects: Sequence[Subject], library: Library, targets: Sequence[str]
) -> Iterator[Finding]:
    cases: list[Case] = []
    leaks: list[Finding] = []
    for subject in subjects:
        for call in sample_calls(subject, subjects):
            reference, poisoned = Reference(subjects, call), call.poisoned()
            leak = reference.mismatch(reference.op, poisoned) if poisoned.is_poisoned else ""
            leaks += [_leak(subject, leak)] if leak else []
            cases.append((reference, call if leak else poisoned))
    if leaks:
        yield leaks[0]
    elif count := sum(call.is_poisoned for _, call in cases):
        detail = f"NaN and inf in dropped places reach no result in {counted(count, 'call')}."
        yield Finding("masks", Status.PASSED, detail)
    further = [(Reference(subjects, call), call) for own in subjects for call in further_calls(own)]
    for target in targets:
        own = cases
        if target in subjects[0].signature.kernels:
            # The first to fail is then a small counterexample.
            own = sorted([*further, *cases], key=lambda case: elements(case[1]))
        yield Finding(target, *_check_target(subjects[0], library, target, own))


def _leak(subject: Subject, mismatch: str) -> Finding:
    """A written rule does as its author says, so its leak is theirs to judge."""
    if subject.has_written_rules and mismatch.startswith(("grad_", "tangent_")):
        advice = "In a written rule, select with `where` after multiplying."
        return Finding("masks", Status.WARNING, f"{mismatch} {advice}")
    return Finding("masks", Status.FAILED, mismatch)


def _check_target(
    subject: Subject, library: Library, target: str, cases: Sequence[Case]
) -> tuple[Status, str]:
    files = generate(subject.spec, library, [target])
    stem = f"{target}_ops/{subject.spec.name}"
    texts = {path.removeprefix(stem): text for path, text in files.items() if path.startswith(stem)}
    if not texts:
        return Status.NOT_RUN, f"There is no file: {why_no_file(subject.spec, library, target)}."
    calls: list[SampleCall] = []

    def inputs() -> str:
        is_own = calls and target in subject.signature.kernels
        return f" The inputs: {inputs_in_words(calls[-1])}." if is_own else ""

    try:
        op, place = _load(subject, target, texts)
        held = op.interface["dtypes"]
        for reference, call in cases:
            if all(dtype in held[variable] for variable, dtype in call.dtypes.items()):
                calls.append(call)
                if mismatch := reference.mismatch(as_function(op), call):
                    return Status.FAILED, mismatch + inputs()
    except ModuleNotFoundError as error:
        return Status.NOT_RUN, str(MissingPackage("Running Triton kernels", error))
    except EmulatorUnavailable as error:
        return Status.NOT_RUN, str(error)
    except (CompileError, KernelFault) as error:
        return Status.FAILED, str(error) + inputs() * isinstance(error, KernelFault)
    except Exception as error:
        if not library.allows_native or isinstance(error, UserError):
            raise
        status, detail = _native_fault(error)
        return status, detail + inputs() * (status == Status.FAILED)
    if not calls:
        return (
            Status.NOT_RUN,
            "No sample has a finite result in this target's dtypes. Set `domain`.",
        )
    dtypes = dict.fromkeys(dtype for call in calls for dtype in call.dtypes.values())
    modes = "Value, VJP and JVP match" if any(call.cotangents for call in calls) else "Values match"
    among = f" of {', '.join(dtypes)}" if dtypes else ""
    return (
        Status.PASSED,
        f"{modes} the reference in {counted(len(calls), 'call')}{among}, {place}.",
    )


def _native_fault(error: BaseException) -> tuple[Status, str]:
    """The user's own Triton text can raise anything."""
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, NotImplementedError):
        return Status.NOT_RUN, f"This needs a GPU: {str(error).rstrip('.')}."
    return Status.FAILED, f"The kernel raises {type(error).__name__}: {error}"


def _load(subject: Subject, target: str, texts: dict[str, str]) -> tuple[Op, str]:
    """The op, and where it runs."""
    if target == "metal":
        return MetalOp(texts[".metal"], texts[".json"]), "in the emulator"
    from nuvecgen.codegen.run.triton_op import TritonOp

    op = TritonOp(texts[".py"], interface(subject.signature))
    return op, "on the GPU" if op.module.torch.cuda.is_available() else "in the interpreter"
