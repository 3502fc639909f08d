"""The Triton kernels as machine code for real GPUs: they compile, vectorise and do not spill."""

from collections import Counter

import pytest
from harness.arrays import FLOATS
from harness.ops import dtypes_of, spec_of
from harness.parameters import matrix
from registry_compiler import Compiler
from registry_ops import BUILTINS, COMPOSITES, DIFFERENTIABLE, FLOAT_OPS, FUSED, NORMS, ROW_OPS

pytestmark = pytest.mark.triton

GPUS = ("sm_80", "sm_90", "gfx942")
WIDTHS = (128, 768, 4096, 8192, 16_384, 131_072)
ROWS = 4096
# These also read a table of 32-bit words, to reduce large angles.
TRIGONOMETRIC = ("cos", "sin", "sincos", "tan")
EVERY_LOSS_PARAM = {"label_smoothing": 0.1, "softcap": 30.0, "z_loss": 1e-4}


@pytest.fixture(scope="module")
def compiler():
    process = Compiler()
    yield process
    process.close()


def _phases(variants):
    return {p for p in ("forward", "vjp", "jvp") for v in variants if f"_{p}" in v["name"]}


def _is_quick_compile(name, gpu, dtype):
    return (name, gpu, dtype) in (("softmax", "gfx942", "bfloat16"), ("gelu", "sm_80", "float16"))


@pytest.mark.parametrize(
    ("name", "gpu", "dtype"),
    [
        *matrix((*FLOAT_OPS, *COMPOSITES), GPUS, ["bfloat16"], quick=_is_quick_compile),
        *matrix(FLOAT_OPS, ["sm_80"], ["float16"], quick=_is_quick_compile),
        *matrix(FLOAT_OPS, ["sm_90"], FLOATS[2:], quick=_is_quick_compile),
    ],
)
def test_float_kernels_compile(name, gpu, dtype, compiler):
    widths = (77, 8193) if name in ROW_OPS else (77,)
    variants = compiler.variants(name, gpu, dtype, [(37, width, {}) for width in widths])
    assert _phases(variants) >= (
        {"forward", "vjp", "jvp"} if name in DIFFERENTIABLE else {"forward"}
    )


@pytest.mark.parametrize(
    ("overload", "gpu"),
    matrix(
        [
            (n, d)
            for n in BUILTINS
            for d in dtypes_of(n)
            if d in ("bool", "int8", "int32", "uint64")
        ],
        GPUS[1:],
        quick=lambda overload, gpu: overload == ("floor_divide", "int32"),
    ),
)
def test_integer_and_bool_kernels_compile(overload, gpu, compiler):
    name, dtype = overload
    assert _phases(compiler.variants(name, gpu, dtype, [(37, 77, {})])) == {"forward"}


def _assert_tuned(name, variants):
    assert variants
    for variant in variants:
        assert variant["spill_bytes"] == 0, variant
        if variant["name"].endswith("_finish"):
            continue
        loads, stores = dict(variant["loads"]), dict(variant["stores"])
        # A row's statistics, class id and picked logit are single, narrower accesses.
        assert loads.get(128), variant
        if name not in ROW_OPS:
            assert loads.keys() <= ({32, 128} if name in TRIGONOMETRIC else {128}), variant
            assert stores.keys() == {128} or name not in DIFFERENTIABLE, variant
        elif _writes_rows(name, variant["name"]):
            assert stores.get(128), variant
            assert 16 not in stores, variant
        if name in NORMS or "softmax" in name:
            # A narrow weight vector is one element a thread. A matrix would be many such loads.
            vectors = sum(tensor.axes == ("N",) for tensor in spec_of(name).inputs)
            assert loads.get(16, 0) <= vectors * (2 if "_jvp" in variant["name"] else 1), variant


def _writes_rows(name, kernel):
    reduces = "entropy" in name or name in ("kl_div", "logsumexp")
    return not kernel.endswith("_statistics") and ("_vjp" in kernel or not reduces)


@pytest.mark.parametrize(
    "name",
    matrix(
        [name for name in FLOAT_OPS if name not in (*ROW_OPS, "group_norm")],
        quick=lambda name: name == "swiglu",
    ),
)
def test_pointwise_kernels_move_128_bits_and_do_not_spill(name, compiler):
    _assert_tuned(name, compiler.variants(name, "sm_90", "bfloat16", [(ROWS, 768, {})]))


@pytest.mark.parametrize(
    ("name", "width"),
    matrix(
        ROW_OPS,
        WIDTHS,
        quick=lambda *values: values in (("layer_norm", 8192), ("cross_entropy", 131_072)),
    ),
)
def test_row_kernels_move_128_bits_and_do_not_spill(name, width, compiler):
    _assert_tuned(name, compiler.variants(name, "sm_90", "bfloat16", [(ROWS, width, {})]))


@pytest.mark.exhaustive
@pytest.mark.parametrize("width", WIDTHS)
def test_cross_entropy_stays_tuned_with_every_param(width, compiler):
    calls = [(ROWS, width, EVERY_LOSS_PARAM)]
    _assert_tuned("cross_entropy", compiler.variants("cross_entropy", "sm_90", "bfloat16", calls))


@pytest.mark.parametrize("name", matrix(ROW_OPS, quick=lambda name: name == "logsumexp"))
def test_many_programs_go_on_the_first_grid_axis(name, compiler):
    variants = compiler.variants(name, "sm_90", "bfloat16", [(524_288, 8192, {})])
    assert max(variant["grid"][0] for variant in variants) > 65_536
    assert {tuple(variant["grid"][1:]) for variant in variants} == {(1, 1)}


def _most_variants(variants):
    return max(Counter(variant["name"] for variant in variants).values())


LENGTHS = (*range(1, 35), *range(35, 4096, 61), 2048, 4096)


@pytest.mark.parametrize(
    ("name", "derivatives"),
    matrix(
        [name for name in FUSED if name in ROW_OPS or name in ("rotate_halves.yaml", "swiglu")],
        [False, True],
        quick=lambda *values: values == ("rms_norm", False),
    ),
)
def test_sequence_lengths_compile_few_variants(name, derivatives, compiler):
    """Triton specialises an integer three ways: 1, a multiple of 16, and any other."""
    calls = [(length, 128, {}) for length in LENGTHS]
    variants = compiler.variants(name, "sm_90", "bfloat16", calls, derivatives=derivatives)
    assert _most_variants(variants) <= 4


@pytest.mark.exhaustive
def test_row_widths_compile_few_variants(compiler):
    """Attention takes a softmax at every length: two variants for each power of two."""
    calls = [(64, length, {}) for length in LENGTHS]
    variants = compiler.variants("softmax", "sm_90", "bfloat16", calls, derivatives=False)
    assert _most_variants(variants) <= 2 * 12


@pytest.mark.parametrize(
    ("name", "width", "param", "values"),
    [
        ("layer_norm", 8192, "eps", [1e-5, 1e-6, 0, 1, 16]),
        ("cross_entropy", 131_072, "ignore_index", [-100, -1, 0, 1, 16, 50_256]),
        pytest.param("cross_entropy", 128, "softcap", [1, 16, 30.5], marks=pytest.mark.exhaustive),
    ],
)
def test_a_new_value_of_a_param_compiles_nothing(name, width, param, values, compiler):
    calls = [(ROWS, width, {param: value}) for value in values]
    assert _most_variants(compiler.variants(name, "sm_90", "bfloat16", calls)) == 1
