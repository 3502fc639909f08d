"""Runs every check on one overload's derivatives, and words the results."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from nuvecgen.codegen.errors import NoExactMeaning, counted
from nuvecgen.codegen.verify import describe
from nuvecgen.codegen.verify.claims import Claim, Outcome, refute, screen_and_refute
from nuvecgen.codegen.verify.differences import agrees_with_differences
from nuvecgen.codegen.verify.edges import doubtful_edges, lies_among_slopes
from nuvecgen.codegen.verify.findings import Finding, Status
from nuvecgen.codegen.verify.identities import are_transposes, is_linear
from nuvecgen.codegen.verify.rules import NO_SAMPLES, affordable, examine_rule, explain
from nuvecgen.codegen.verify.sampling import THOROUGH, Samples, sample
from nuvecgen.codegen.verify.subject import MODES, Subject

_EXACT_WORK = 6000
_EXACT_TRIALS = 96
_DOUBTFUL_EDGES = 24
_ENOUGH_SAMPLES = 8
_ENOUGH_SIDES = 0.75

_Result = tuple[Status, str] | tuple[Status, str, bool]
"""A finding without its name."""


def check_derivatives(subject: Subject) -> Iterator[Finding]:
    subject = subject.wherever_defined()
    samples = sample(subject, THOROUGH)
    if not samples:
        yield Finding("forward", Status.FAILED, NO_SAMPLES)
        return
    checks: dict[str, Callable[[Subject, Samples], _Result]] = {
        **{mode: partial(_against_forward, mode) for mode in MODES},
        "linearity": _linearity,
        "transpose": _transposes,
    }
    if any(map(subject.rule, MODES)) and not (subject.spec.surrogate or subject.surrogates):
        checks["edges"] = _edges
    for name, check in checks.items():
        try:
            yield Finding(name, *check(subject, samples))
        except NoExactMeaning as reason:
            yield Finding(name, Status.NOT_RUN, str(reason))


def _against_forward(mode: str, subject: Subject, samples: Samples) -> _Result:
    if subject.spec.surrogate:
        return Status.NOT_RUN, "A surrogate is meant to differ from the true derivative."
    rule = subject.written(mode)
    outcome = Outcome(0, examine_rule(subject, mode, samples).counterexample if rule else None)
    if not outcome.counterexample:
        outcome = _exactly(agrees_with_differences(subject, mode), samples, on_edges=False)
    other = "jvp" if mode == "vjp" else "vjp"
    origin = (
        "Written" if rule else f"Transposed from `{other}`" if subject.rule(other) else "Derived"
    )
    if (example := outcome.counterexample) and rule:
        return Status.FAILED, f"{rule.location}: {explain(subject, mode, example)}"
    if example:
        gives = describe.disagreement(subject, example, "differences give", [mode])
        hint = "" if subject.rule(other) else " Check the ops that it calls."
        return Status.FAILED, f"{origin}, and wrong: it gives {gives}.{hint}"
    if not outcome.compared:
        return Status.FAILED, NO_SAMPLES

    sampled = f"high-precision differences at {_samples(outcome)}{_coverage(samples)}."
    reached, sides = _sides(samples)
    is_weak = outcome.compared < _ENOUGH_SAMPLES or reached < _ENOUGH_SIDES * sides
    caveat = " That is weak evidence." if is_weak else ""
    if not rule:
        return Status.SAMPLED, f"{origin}. It agrees with {sampled}{caveat}", is_weak
    from nuvecgen.codegen.verify.proof import prove

    proof = prove(subject, mode)
    if proof.holds:
        return (
            Status.PROVED,
            f"Written. Proved with SymPy{proof.remark}. It also agrees with {sampled}",
        )
    return Status.SAMPLED, f"Written. {proof.remark} It agrees with {sampled}{caveat}", is_weak


def _samples(outcome: Outcome) -> str:
    return counted(outcome.compared, "sample")


def _sides(samples: Samples) -> tuple[int, int]:
    """How many sides of the written conditions were reached, and how many there are."""
    sides = [goal for goal in samples.goals if goal.is_written]
    return sum(map(samples.has_reached, sides)), len(sides)


def _coverage(samples: Samples) -> str:
    reached, sides = _sides(samples)
    count = "every side" if reached == sides else f"{reached} of the {sides} sides"
    return f". Samples reach {count} of its conditions" if sides else ""


def _linearity(subject: Subject, samples: Samples) -> tuple[Status, str]:
    for mode in MODES:
        outcome = _screened(is_linear(subject, mode), samples)
        if example := outcome.counterexample:
            gives = describe.disagreement(subject, example, "its parts add up to", ())
            return Status.FAILED, f"A sum of seeds gives {gives}."
        if not outcome.compared:
            return Status.FAILED, NO_SAMPLES
    return Status.PASSED, f"VJP and JVP are linear at {_samples(outcome)}."


def _transposes(subject: Subject, samples: Samples) -> tuple[Status, str]:
    outcome = _screened(are_transposes(subject), samples)
    if example := outcome.counterexample:
        gives = describe.disagreement(subject, example, "<g, JVP t> is", MODES)
        return Status.FAILED, f"VJP and JVP are not transposes: {gives}."
    if not outcome.compared:
        return Status.FAILED, NO_SAMPLES
    return (
        Status.PASSED,
        f"<VJP g, t> = <g, JVP t> at {_samples(outcome)}, kinks and ties too.",
    )


def _edges(subject: Subject, samples: Samples) -> tuple[Status, str]:
    for mode in filter(subject.rule, MODES):
        claim = lies_among_slopes(subject, mode)
        outcome = _exactly(claim, samples, on_edges=True)
        for batch in samples.batches:
            if not outcome.counterexample and batch.cost < _EXACT_WORK:
                most = affordable(batch, _DOUBTFUL_EDGES)
                outcome += refute(claim, doubtful_edges(subject, mode, batch.trials, most))
        if example := outcome.counterexample:
            return Status.WARNING, (
                f"At {describe.call(subject, example.trial, ['vjp'])}, `{mode}` gives a slope of "
                f"{describe.number(example.found)} along {example.name}, and the nearest that "
                f"`forward` has around there is {describe.number(example.expected)}."
            )
    if not outcome.compared:
        return Status.NOT_RUN, "`forward` has no finite slope at any zero, tie or threshold."
    return Status.PASSED, (
        f"On zeros, ties and thresholds, at {_samples(outcome)}, the rule lies among the slopes "
        "around the point."
    )


def _exactly(claim: Claim, samples: Samples, *, on_edges: bool) -> Outcome:
    outcome, most = Outcome(), max(_EXACT_TRIALS // len(samples.batches), 8)
    for batch in samples.batches:
        count = affordable(batch, most, _EXACT_WORK // min(len(samples.batches), 3))
        outcome += refute(claim, batch.representatives(count, on_edges=on_edges))
        if outcome.counterexample or (outcome.compared and batch.cost > _EXACT_WORK):
            break
    return outcome


def _screened(claim: Claim, samples: Samples) -> Outcome:
    outcomes = (screen_and_refute(claim, b.trials, affordable(b, 8)) for b in samples.batches)
    return sum(outcomes, Outcome())
