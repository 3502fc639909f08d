"""What every build checks: that each written rule agrees with `forward` at seeded samples."""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakSet

import numpy as np

from nuvecgen.codegen.errors import NoExactMeaning, NoValidCall, SpecError, WrongRuleError
from nuvecgen.codegen.graph.function import Function, Rules
from nuvecgen.codegen.graph.program import Programs
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.verify import describe
from nuvecgen.codegen.verify.arithmetic import Arithmetic, float64
from nuvecgen.codegen.verify.claims import (
    Claim,
    Comparison,
    Counterexample,
    Outcome,
    refute,
    screen,
)
from nuvecgen.codegen.verify.differences import FLOAT64_STEP, agrees_with_differences
from nuvecgen.codegen.verify.far import far_trials
from nuvecgen.codegen.verify.layouts import ask_for_examples
from nuvecgen.codegen.verify.sampling import QUICK, Batch, Samples, sample
from nuvecgen.codegen.verify.subject import MODES, Subject, read_subjects
from nuvecgen.codegen.verify.trials import Trials, flat, spread

NO_SAMPLES = (
    "`forward` or its derivative is not finite at any sample. "
    "Set `domain` for the inputs and dimensions."
)

_EXACT_WORK = 4000
"""How many values a batch may compute in mpmath, unless one trial alone has more."""
_FAR_SUSPECTS = 2

_sound_builtins: WeakSet[Spec] = WeakSet()


def check_rules(spec: Spec, function: Function) -> None:
    """Raises `WrongRuleError` for a wrong rule, and `SpecError` for one that has no samples."""
    if spec.surrogate or spec in _sound_builtins:
        return
    for subject in map(Subject.wherever_defined, read_subjects(spec, function)):
        if subject.overload.rules == Rules():
            continue
        try:
            samples = sample(subject, QUICK)
        except NoValidCall:
            first = next(filter(None, map(subject.written, MODES)))
            raise ask_for_examples(spec, first.location, "Checking this rule") from None
        for mode in MODES:
            rule = subject.written(mode)
            if rule is None:
                continue
            try:
                outcome = examine_rule(subject, mode, samples)
            except NoExactMeaning as reason:
                raise SpecError(rule.location, f"This rule cannot be checked: {reason}") from None
            if outcome.counterexample:
                raise WrongRuleError(
                    rule.location, explain(subject, mode, outcome.counterexample), mode
                )
            if not outcome.compared:
                raise SpecError(rule.location, f"This rule cannot be checked: {NO_SAMPLES}")
    if spec.is_builtin:
        _sound_builtins.add(spec)


def examine_rule(subject: Subject, mode: str, samples: Samples) -> Outcome:
    """Holds a rule against the derived derivative or, where there is none, against differences."""
    outcome = Outcome()
    for batch in samples.batches if samples else ():
        if subject.derived:
            outcome += _against_derived(subject, mode, batch, subject.derived)
        else:
            outcome += _against_differences(subject, mode, batch)
        if outcome.counterexample:
            return outcome
    for trials in far_trials(subject, samples.batches[0].trials) if samples else ():
        if example := _far_counterexample(subject, mode, trials):
            return replace(outcome, counterexample=example)
    return outcome


def affordable(batch: Batch, most: int, work: int = _EXACT_WORK) -> int:
    """How many trials of a batch to evaluate in mpmath."""
    return min(max(work // batch.cost, 3 if batch.cost < work else 1), most)


def explain(subject: Subject, mode: str, example: Counterexample) -> str:
    gives = describe.disagreement(subject, example, "the derivative is", [mode])
    if not subject.spec.primitive:
        advice = (
            "If that is meant, set `surrogate: true`. If no call has such values, set `domain`."
        )
        meaning = "forward" if subject.spec.forward else "mpmath"
        return f"This rule disagrees with `{meaning}`: it gives {gives}. {advice}"
    from nuvecgen.codegen.verify.symbolic import primitive_derivative

    formula = primitive_derivative(subject.spec, mode)
    return f"This rule disagrees with the primitive's meaning: it gives {gives}.{formula}"


def _against_derived(subject: Subject, mode: str, batch: Batch, derived: Programs) -> Outcome:
    claim, trials, limit = _agrees_with(subject, mode, derived), batch.trials, affordable(batch, 8)
    compared, suspects = screen(claim, trials[~trials.is_edge], limit)
    # At a kink a rule may choose, so on an edge the function must also be shown to be smooth.
    _, edges = screen(claim, trials[trials.is_edge], 2 * limit)
    try:
        example = refute(claim, suspects).counterexample
        example = (
            example or refute(agrees_with_differences(subject, mode, derived), edges).counterexample
        )
    except NoExactMeaning:
        example = refute(_in_float64(claim), suspects).counterexample
    return Outcome(compared, example)


def _far_counterexample(subject: Subject, mode: str, trials: Trials) -> Counterexample | None:
    """mpmath only confirms here, and what overflows float64 is no suspect."""
    if subject.derived:
        claim = coarse = _agrees_with(subject, mode, subject.derived)
    else:
        claim = agrees_with_differences(subject, mode)
        coarse = agrees_with_differences(subject, mode, step=FLOAT64_STEP)
    _, suspects = screen(_where_finite(coarse), trials, _FAR_SUSPECTS)
    try:
        return refute(claim, suspects).counterexample
    except NoExactMeaning:
        return refute(_in_float64(claim), suspects).counterexample if subject.derived else None


def _where_finite(claim: Claim) -> Claim:
    return lambda *given: [replace(c, must_be_finite=False) for c in claim(*given)]


def _in_float64(claim: Claim) -> Claim:
    """For want of mpmath. A value that is not finite may then be a mere overflow."""
    return lambda _, trials: _where_finite(claim)(float64, trials)


def _against_differences(subject: Subject, mode: str, batch: Batch) -> Outcome:
    """Coarse differences in float64 pick suspects, and a few more trials stand for the rest."""
    trials, count = batch.trials, affordable(batch, 16)
    # A step in proportion to each input suits float64 at every magnitude.
    relative = {}
    for tensor in subject.inputs:
        x, seed = trials.values[tensor.name], f"tangent_{tensor.name}"
        relative[seed] = trials.values[seed] * np.where(np.isfinite(x) & (x != 0), np.abs(x), 1)
    coarse = agrees_with_differences(subject, mode, step=FLOAT64_STEP)
    _, suspects = screen(coarse, trials.having(relative), count)
    return refute(agrees_with_differences(subject, mode), batch.representatives(count) + suspects)


def _agrees_with(subject: Subject, mode: str, derived: Programs) -> Claim:
    ours, theirs = subject.derivative(mode), subject.derivative(mode, derived)
    roots = {f"ours {name}": root for name, root in ours.items()}
    roots |= {f"theirs {name}": root for name, root in theirs.items()}
    roots |= {f"value {tensor.name}": subject.forward[tensor.name] for tensor in subject.outputs}

    def claim(arithmetic: Arithmetic, trials: Trials) -> list[Comparison]:
        values = arithmetic(roots, trials)
        is_finite = {t.name: np.isfinite(values[f"value {t.name}"]) for t in subject.outputs}
        is_plain = np.hstack([*map(flat, is_finite.values())]).all(1)
        if mode == "vjp" and not is_plain.all():
            # An output that is not finite has no derivative, so it gets no cotangent.
            seeds = {f"grad_{n}": trials.values[f"grad_{n}"] * ok for n, ok in is_finite.items()}
            values = arithmetic(roots, trials.having(seeds))
        comparisons = []
        for name in ours:
            found = values[f"ours {name}"]
            expected = np.where(is_finite.get(name, True), values[f"theirs {name}"], np.nan)
            must_be_finite = spread(is_plain & ~trials.is_edge, found)
            label = seed_prefix(mode) + name
            comparisons.append(
                Comparison(label, found, expected, np.abs(expected), 0, must_be_finite)
            )
        return comparisons

    return claim
