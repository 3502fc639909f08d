"""The error allowed in float32 when a GPU's documented errors are injected, in ULP."""

from accuracy_truth import LIMIT

# For the value and for the derivatives. Other ops stay within the usual limit.
_RAISED = {
    "atan2": {"triton": (4, 5.3), "metal": (6, 4)},
    "cos": {"triton": (4.5, 4.5), "metal": (4, 4)},
    "erf": {"triton": (4.5, 4), "metal": (4, 5.5)},
    "erfc": {"triton": (7.8, 4), "metal": (8.2, 5.5)},
    "erfinv": {"triton": (4, 5.4), "metal": (4, 8.1)},
    "exp": {"triton": (4.5, 4.5), "metal": (4, 4)},
    "exp2": {"triton": (4.5, 4), "metal": (4, 6.1)},
    "expm1": {"triton": (4, 4.5), "metal": (4, 4)},
    "geglu": {"triton": (4, 5.1), "metal": (4, 5.6)},
    "gelu": {"triton": (5, 8), "metal": (6.1, 8.3)},
    "gelu_tanh": {"triton": (5, 4.5), "metal": (5.6, 4.4)},
    "log1p": {"triton": (4, 5), "metal": (4, 4)},
    "log_sigmoid": {"triton": (5, 4.4), "metal": (5.1, 4)},
    "logaddexp": {"triton": (5.6, 4.4), "metal": (5.7, 4)},
    "pow": {"triton": (6, 8), "metal": (16, 35.5)},
    "powi": {"triton": (6, 6), "metal": (16, 16)},
    "sigmoid": {"triton": (4.4, 4), "metal": (4, 4)},
    "silu": {"triton": (4.7, 5.1), "metal": (4.7, 4.7)},
    "sin": {"triton": (4.5, 4.5), "metal": (4, 4)},
    "sincos": {"triton": (4.5, 4.5), "metal": (4, 4)},
    "softplus": {"triton": (5, 4.4), "metal": (5.1, 4)},
    "swiglu": {"triton": (4, 4.2), "metal": (4, 4.6)},
    "tan": {"triton": (4.5, 5.5), "metal": (6, 8)},
    "tanh": {"triton": (4, 4), "metal": (5, 4)},
    "xlogy": {"triton": (4, 4), "metal": (4.1, 4)},
}


def injected_bounds(name, target):
    return _RAISED[name][target] if name in _RAISED else (LIMIT, LIMIT)
