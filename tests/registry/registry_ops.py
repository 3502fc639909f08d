"""The ops under test, by group."""

from harness.ops import SPECS, dtypes_of, in_families, spec_of

from nuvecgen.codegen.spec.library import builtin_names


def usual_dtype(name):
    return "float32" if "float32" in dtypes_of(name) else "int32"


def is_pointwise(name):
    return all(tensor.axes == ("...",) for tensor in spec_of(name).inputs)


# `sample` cannot draw their arguments, and tests/catalogue holds them to their references.
_IN_CATALOGUE = """
    bitcast bitwise_xor ceil_divide compare convert dropout random_bits scaled_downcast shift_left
    shift_right_arithmetic shift_right_logical stop_gradient threefry2x32 trunc_divide umulhi where
"""
# These have their own cases, in tests/arrays.
_ARRAY_FAMILIES = ("reduction", "scan", "shape", "indexing")
# And these in tests/products and tests/serving.
_PRODUCT_FAMILIES = ("product", "quantization", "attention", "fused", "serving")
BUILTINS = tuple(
    name
    for name in builtin_names()
    if name not in _IN_CATALOGUE.split()
    and spec_of(name).path.parent.name not in (*_ARRAY_FAMILIES, *_PRODUCT_FAMILIES)
)
# Matrix products and scans, which have no fused kernel of their own.
COMPOSITES = ("capped_attention.yaml", "gated_recurrence.yaml", "linear_gelu.yaml")
FUSED = (*BUILTINS, *(name for name in SPECS if name not in COMPOSITES))

POINTWISE = tuple(filter(is_pointwise, FUSED))
ROW_OPS = tuple(n for n in FUSED if spec_of(n).inputs[0].axes[-1] in ("N", "V"))
NORMS = tuple(n for n in ROW_OPS if "weight" in (tensor.name for tensor in spec_of(n).inputs))
# Those that take class ids.
LOSSES = tuple(n for n in ROW_OPS if "I" in (tensor.dtype for tensor in spec_of(n).inputs))
ACTIVATIONS = tuple(in_families("activation"))
FLOAT_OPS = tuple(n for n in FUSED if "float32" in dtypes_of(n))
STEPWISE = ("ceil", "floor", "floor_divide", "round_away", "round_even", "sign", "trunc")
DIFFERENTIABLE = tuple(
    n for n in FLOAT_OPS if n not in STEPWISE and spec_of(n).outputs[0].dtype != "bool"
)

# One op for each shape of kernel, where running the whole registry is left to `exhaustive`.
REPRESENTATIVES = (
    "add_rms_norm",
    "cross_entropy",
    "layer_norm",
    "logsumexp",
    "rotate_halves.yaml",
    "sincos",
    "softmax",
    "swiglu",
)


def is_representative(name, *_):
    return name in REPRESENTATIVES
