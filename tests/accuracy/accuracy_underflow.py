"""Where a result rests on a subnormal float32 that a GPU flushes, and how much can be lost there.

docs/reference/performance.md sums these up. Subnormal inputs and results need no entry.
"""

import numpy as np
from accuracy_arithmetic import FLOAT64
from accuracy_oracles import gelu_logit, gelu_tanh, silu

TINY = float(np.finfo(np.float32).tiny)


def _is_subnormal(step):
    # The margin is for the rounding of the step itself.
    return np.abs(step) < TINY * (1 + 2**-12)


def _fades(step, result):
    """A result that is proportional to `step` is lost with it."""
    return np.where(_is_subnormal(step), np.abs(result), 0)


# The Metal helpers of silu and gelu apply a small exponential in two halves, and lose nothing.
def _silu_decay(x, target):
    return np.exp(x) if target == "triton" else np.inf


def _gelu_tanh_decay(x, _):
    return np.exp(gelu_logit(FLOAT64, x)[0])


def _activation(decay):
    return lambda x, exact, target: _fades(decay(x, target), exact)


def _gated(activation, decay):
    def lost(gate, up, exact, target):
        value, slope = activation(FLOAT64, gate)
        steps = np.minimum(np.abs([value, slope, value]), decay(gate, target))
        return _fades(steps, exact)

    return lost


def _gelu(x, exact, target):
    decay = np.exp(-x * x / 2) if target == "triton" else np.inf
    return 0, np.where(x < 0, _fades(decay, exact[1]), 0)


def _logaddexp(a, b, exact, _):
    decay = np.exp(-np.abs(a - b))
    return _fades(decay, decay), 0, 0


def _power(a, b, exact, _):
    step = np.where(np.abs(b) > 1, np.abs(a) ** (b - 1), b * exact[0])
    return (0, _fades(step, exact[1]), 0)[: len(exact)]


def _error_function(x, exact, _):
    return 0, _fades(np.exp(-x * x), exact[1])


_LOSSES = {
    "divide": lambda a, b, exact, _: (0, 0, _fades(1 / b, exact[2])),
    "erf": _error_function,
    "erfc": _error_function,
    "geglu": _gated(gelu_tanh, _gelu_tanh_decay),
    "gelu": _gelu,
    "gelu_tanh": _activation(_gelu_tanh_decay),
    "logaddexp": _logaddexp,
    "pow": _power,
    "powi": _power,
    "rem": lambda a, b, exact, _: (0, 0, (exact[0] != 0) & _is_subnormal(exact[0])),
    "silu": _activation(_silu_decay),
    "swiglu": _gated(silu, _silu_decay),
    "tanh": lambda x, exact, _: (0, _fades(np.exp(-2 * np.abs(x)), exact[1])),
}


@np.errstate(all="ignore")
def lost_to_underflow(name, inputs, exact, target):
    """The absolute error that flushing may add to each of the oracle's results."""
    if name not in _LOSSES:
        return [0] * len(exact)
    return _LOSSES[name](*(x.astype(np.float64) for x in inputs), exact, target)
