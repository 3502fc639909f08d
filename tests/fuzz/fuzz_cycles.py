"""Steps that carry state: a cycle through `previous`, or a recurrence whose states are reduced."""

from fuzz_terms import DIMS, Term, filled

# The reference runs the whole formula once for each step.
_MOST_STEPS = 16
_ELEMENTWISE = ("{0} * sigmoid({1})", "0.5 * {0} * cos({0} + {1})", "maximum({0}, {1} + 0.37)")
_MIXING = (
    *("{0} - mean({0} * tanh({1}), {2}) * tanh({1})",) * 3,
    "softmax({0} + {1}, {2})",
    "0.5 * logsumexp({0} + {1}, {2})",
    "rms_norm({0} + {1}, eps=1, N={2}) / 2",
    "take({0}, {2}=(index({2}) + 1) % {2}) * sigmoid({1})",
    "scan({0}, {2}, add, identity=0) / {2} + {1}",
)
_OPTIONS = ("", "", ", initial=0.5", ", reverse=True", ", reverse=flag, initial=1")


def carried(steps):
    a, b = steps.operand(), steps.pick()
    dims = [dim for dim in DIMS[1:] if dim in a.dims | b.dims]
    short = [dim for dim in dims if dim in a.dims and steps.sizes[dim] <= _MOST_STEPS]
    if not short:
        return steps.step()
    along, options = steps.choice(short), steps.choice(_OPTIONS)
    others = [dim for dim in dims if dim != along]
    if steps.chance(0.25):
        form = f"recurrence(sigmoid({{0}}), {{1}} * sin({{0}}), {along}{options})"
        state = steps.assign("state", filled(form, b, a))
    else:
        state = _cycle(steps, a, b, along, others, options)
    if others and steps.chance(0.6):
        over = steps.choice(others)
        return filled(f"sum({{}} * {{}}, {over})", state, steps.pick(), without=[over])
    last = filled(f"take({{}}, {along}=-1)", state, without=[along])
    return last if steps.chance(0.25) else state


def _cycle(steps, a, b, along, others, options):
    if steps.chance(0.25) and "initial" not in options and along not in b.dims:
        options += f", initial={b.text}"
    earlier = Term(f"previous(state, {along}{options})", a.dims | b.dims)
    if steps.chance(0.25):
        steps.assign("lagged", filled("0.5 * {} + sin({})", earlier, b))
        earlier = filled(f"({{}} - previous(lagged, {along}{options}) / 2)", earlier)
    form = steps.choice(_ELEMENTWISE + _MIXING * bool(others))
    mixed = filled(form.replace("{2}", steps.choice(others or [""])), earlier, b)
    if steps.chance(0.2):
        mixed = filled("where({}, {}, {})", steps.condition(), mixed, earlier)
    return steps.assign("state", filled("tanh({} + {})", a, mixed))
