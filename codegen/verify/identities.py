"""Any derivative is linear, and its two modes are transposes, at kinks too."""

from __future__ import annotations

import numpy as np

from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.verify.arithmetic import Arithmetic
from nuvecgen.codegen.verify.claims import Claim, Comparison
from nuvecgen.codegen.verify.differences import directions, inner
from nuvecgen.codegen.verify.subject import Subject
from nuvecgen.codegen.verify.trials import Trials

_FACTOR = -0.75


def is_linear(subject: Subject, mode: str) -> Claim:
    roots = subject.derivative(mode)
    names = [seed_prefix(mode) + tensor.name for tensor in subject.sources(mode)]

    def claim(arithmetic: Arithmetic, trials: Trials) -> list[Comparison]:
        # Few bits, so that their combination is exact in float64.
        first = {name: np.round(trials.values[name] * 1024) / 1024 for name in names}
        second = {name: np.round(1024 / seed) / 1024 - 3 for name, seed in first.items()}
        combined = {name: _FACTOR * first[name] + second[name] for name in names}
        a, b, both = (arithmetic(roots, trials.having(s)) for s in (first, second, combined))
        return [
            Comparison(
                seed_prefix(mode) + name,
                both[name],
                _FACTOR * a[name] + b[name],
                np.abs(a[name]) + np.abs(b[name]),
                must_be_finite=False,
            )
            for name in roots
        ]

    return claim


def are_transposes(subject: Subject) -> Claim:
    """Re<g, JVP t> = Re<VJP g, t>, with all inputs active and then with each alone."""
    vjp, jvp = subject.derivative("vjp"), subject.derivative("jvp")

    def claim(arithmetic: Arithmetic, trials: Trials) -> list[Comparison]:
        cotangents = {t.name: trials.values[f"grad_{t.name}"] for t in subject.outputs}
        gradients = arithmetic(vjp, trials)
        comparisons = []
        for direction in directions(subject, trials):
            pushed, scale = inner(cotangents, arithmetic(jvp, direction.seeded(subject, trials)))
            pulled, other_scale = inner(direction.tangents, gradients)
            scale = scale + other_scale
            comparisons.append(
                Comparison("<VJP g, t>", pulled, pushed, scale, must_be_finite=False)
            )
        return comparisons

    return claim
