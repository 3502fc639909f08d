"""A test's parameters, marked `triton` on that target, and `exhaustive` unless they are quick."""

import itertools
from collections import Counter

import pytest

from harness.arrays import FLOATS, as_tuple
from harness.ops import KERNEL_TARGETS, SPECS, TARGETS, dtypes_of
from nuvecgen.codegen.spec.library import builtin_names

_OPS = (*builtin_names(), *SPECS)


def matrix(*axes, quick=None):
    """The product of `axes`, less the floats that the op on the first axis does not take."""

    def is_taken(values):
        dtype = next((value for value in values if value in FLOATS), None)
        return not dtype or values[0] not in _OPS or dtype in dtypes_of(values[0])

    return _parameters(filter(is_taken, itertools.product(*axes)), quick)


def on_kernel_targets(rows, quick=None):
    """Each row of values, followed by each target that has kernels."""
    pairs = itertools.product(rows, KERNEL_TARGETS)
    return _parameters(((*as_tuple(row), target) for row, target in pairs), quick)


def on_all_targets(cases):
    """Each case and each target. The first case of an op is quick, where it runs kernels."""
    seen, parameters = Counter(), []
    for case in cases:
        seen[case.op] += 1
        for target in TARGETS:
            is_quick = seen[case.op] == 1 and target in KERNEL_TARGETS
            parameters.append(_marked((case, target), is_quick, (case.op, seen[case.op], target)))
    return parameters


def _parameters(rows, quick):
    return [
        _marked(values, quick is None or quick(*values), values)
        for values in rows
        if not ("metal" in values and ("float64" in values or "complex128" in values))
    ]


def _marked(values, is_quick, labels):
    marks = [pytest.mark.triton] if "triton" in labels else []
    marks += [] if is_quick else [pytest.mark.exhaustive]
    return pytest.param(*values, marks=marks, id="-".join(map(_label, labels)))


def _label(value):
    if isinstance(value, dict):
        return ",".join(f"{key}={entry}" for key, entry in value.items()) or "defaults"
    return f"({','.join(map(_label, value))})" if isinstance(value, tuple) else str(value)
