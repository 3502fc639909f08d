"""Assertions on a case's results."""

import numpy as np

from harness.arrays import as_tuple, is_inexact, widened
from harness.bounds import assert_close, relative_error
from harness.ops import spec_of
from nuvecgen.codegen.graph.dtypes import variable_in


def assert_right(case, target, *, derivatives=True):
    """Value, VJP and JVP all match the oracle. Seeds are drawn if the case has none."""
    outputs = [np.asarray(y) for y in case.outputs(target)]
    case = case.seeded(outputs) if derivatives else case
    found = case.named(outputs, *case.derivatives(target))
    assert_matches(found, case)
    if case.standard.transposes and case.cotangents is not None:
        assert_transposes(found, case)


def assert_matches(found, case):
    """Checks the dtype, shape and values of each result in `found` against the oracle."""
    wanted, standard = case.expected(), case.standard
    outputs = _declared_outputs(case, wanted)
    likes = case.named(outputs.values(), case.padded(case.inputs), outputs.values())
    for key, value in found.items():
        exact, like, label = wanted[key], likes[key], f"{key} of {case}"
        if value is None and exact is None:
            continue
        if value is None:
            assert standard.none_is_zero and key not in outputs, f"{label} is missing"
            value = np.zeros_like(like)
        if exact is None:
            assert not value.any(), f"{label} should be None or zero"
            exact = np.zeros(np.shape(like))
        assert value.dtype == like.dtype, f"{label} has dtype {value.dtype}, not {like.dtype}"
        if standard.has_oracles_integers and key in outputs and not is_inexact(like):
            assert value.dtype == exact.dtype, f"{label} has dtype {value.dtype}, not {exact.dtype}"
        bound = standard.for_outputs if key in outputs else standard.for_derivatives
        try:
            assert_close(value, exact, bound, label)
        except AssertionError:
            if not (standard.conditioning and is_inexact(like)):
                raise
            conditioning = sum(estimate(case, key, exact) for estimate in standard.conditioning)
            assert_close(value, exact, bound, label, conditioning)


def _declared_outputs(case, wanted):
    """By name, arrays with the oracle's shapes and the dtypes that the spec declares."""
    spec = spec_of(case.op)
    params = (entry.param for entry in spec.params if entry.param.kind == "dtype")
    types = {param.options[0]: case.params.get(param.name, param.default) for param in params}
    for tensor, value in zip(spec.inputs, case.inputs, strict=False):
        if hasattr(first := as_tuple(value)[0], "dtype"):
            types[tensor.dtype] = first.dtype

    def declared(tensor):
        whole = variable_in(tensor.dtype)
        dtype = np.dtype(types.get(whole, whole))
        is_part = whole != tensor.dtype and dtype.kind == "c"
        return np.empty(wanted[tensor.name].shape, np.finfo(dtype).dtype if is_part else dtype)

    return {tensor.name: declared(tensor) for tensor in spec.outputs}


def assert_transposes(found, case):
    """Re<g, JVP(t)> = Re<VJP(g), t>. It says nothing where a derivative is not finite."""
    seeds = case.named(case.cotangents, case.padded(case.tangents), case.cotangents)
    sides, epsilon = [], 0
    for prefix in ("tangent_", "grad_"):
        keys = [key for key in found if key.startswith(prefix) and found[key] is not None]
        with np.errstate(all="ignore"):
            terms = [(np.conj(widened(seeds[k])) * widened(found[k])).ravel() for k in keys]
        sides.append(np.concatenate([[0], *terms]))
        epsilon = max([epsilon, *(relative_error(found[key].dtype) for key in keys)])
    size = sum(np.abs(side).sum() for side in sides)
    if np.isfinite(size):
        gap = abs((sides[0].sum() - sides[1].sum()).real)
        assert gap <= epsilon * size, f"The VJP and JVP of {case} are not transposes."


def assert_identical(found, wanted):
    """Two sets of results have the same bits."""
    assert found.keys() == wanted.keys()
    for key, value in found.items():
        assert (value is None) == (wanted[key] is None), key
        if value is not None:
            assert (value.dtype, value.shape) == (wanted[key].dtype, wanted[key].shape), key
            assert value.tobytes() == wanted[key].tobytes(), key
