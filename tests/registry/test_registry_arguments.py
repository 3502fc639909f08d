"""Params, optional inputs, mixed dtypes, inactive values, broadcasting and Python numbers."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from harness.arrays import FLOATS, as_tuple, is_inexact
from harness.bounds import assert_close, by_element
from harness.checks import assert_identical, assert_matches, assert_right
from harness.ops import TARGETS, op_of, spec_of
from harness.parameters import matrix
from registry_cases import sample
from registry_ops import DIFFERENTIABLE, FLOAT_OPS, LOSSES, NORMS, POINTWISE, is_representative

SEVERAL_POINTWISE_INPUTS = [name for name in POINTWISE if len(spec_of(name).inputs) > 1]
AXIS_OPS = ("log_softmax", "logsumexp", "softmax")
LOSS_PARAMS = [
    {"label_smoothing": 0.1},
    {"softcap": 2.5},
    {"z_loss": 0.01},
    {"ignore_index": 2},
    {"ignore_index": 0, "label_smoothing": 0.25, "softcap": 3, "z_loss": 0.5},
]


@pytest.mark.parametrize(("name", "target", "axis"), matrix(AXIS_OPS, TARGETS, [0, -2, 2]))
def test_axis_chooses_the_reduced_axis(name, target, axis):
    shape = (5, 3, 7)
    reduced = {"y": tuple(np.delete(shape, axis))} if name == "logsumexp" else {}
    assert_right(sample(name, batch=shape[:-1], width=7, shapes=reduced, axis=axis), target)


@pytest.mark.parametrize(("target", "axis"), matrix(TARGETS, [0, 1, -1]))
def test_keepdims_leaves_an_axis_of_one(target, axis):
    kept = [5, 3, 7]
    kept[axis] = 1
    case = sample("logsumexp", batch=(5, 3), width=7, shapes={"y": kept}, axis=axis, keepdims=True)
    assert_right(case, target)


@pytest.mark.parametrize(("name", "target", "eps"), matrix(NORMS, TARGETS, [0, 0.75]))
def test_eps(name, target, eps):
    assert_right(sample(name, eps=eps), target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_sharpness_shapes_a_surrogate_gradient(target):
    assert_right(sample("spike.yaml", sharpness=0.5), target)


@pytest.mark.parametrize("target", matrix(["numpy", "triton"]))
def test_a_float_param_keeps_all_its_digits_in_float64(target):
    assert_right(sample("rms_norm", "float64", eps=10 / 3), target)


def _with_ignored_row(case):
    logits, target = case.inputs
    target[1] = case.params.get("ignore_index", -100)
    return replace(case, inputs=(logits, target))


@pytest.mark.parametrize(
    ("target", "params", "width"),
    matrix(
        TARGETS,
        [{}, *LOSS_PARAMS],
        [37, 8193],
        quick=lambda _, params, width: width == 37 or len(params) > 1,
    ),
)
def test_cross_entropy_params(target, params, width):
    assert_right(_with_ignored_row(sample("cross_entropy", width=width, **params)), target)


@pytest.mark.parametrize(("target", "params"), matrix(TARGETS, [{}, *LOSS_PARAMS[1:4]]))
def test_capped_cross_entropy_params(target, params):
    assert_right(_with_ignored_row(sample("capped_cross_entropy.yaml", **params)), target)


@pytest.mark.parametrize(("name", "target"), matrix(LOSSES, TARGETS))
def test_class_ids_may_be_int32(name, target):
    assert_right(_with_ignored_row(sample(name, types={"I": "int32"})), target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_params_may_be_passed_by_position(target):
    op, inputs = op_of("cross_entropy", target), sample("cross_entropy").inputs
    params = LOSS_PARAMS[-1]
    np.testing.assert_array_equal(op(*inputs, *params.values()), op(*inputs, **params))


@pytest.mark.parametrize(
    ("name", "target", "width"),
    matrix(
        NORMS, TARGETS, [37, 8193], quick=lambda name, _, width: width == 37 or name == "layer_norm"
    ),
)
def test_optional_inputs_may_be_absent_in_any_combination(name, target, width):
    optional = [at for at, tensor in enumerate(spec_of(name).inputs) if tensor.default is not None]
    for count in range(1, len(optional) + 1):
        for absent in itertools.combinations(optional, count):
            case = sample(name, width=width)
            for position in absent:
                case = case.with_input(position, None)
            assert_right(case, target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_an_omitted_input_is_none_and_is_its_default(target):
    op, x = op_of("layer_norm", target), sample("layer_norm").inputs[0]
    np.testing.assert_array_equal(op(x), op(x, None, None))
    np.testing.assert_array_equal(op(x), op(x, weight=1, bias=0))


@pytest.mark.parametrize(
    ("name", "target", "dtype", "weight_dtype"),
    matrix(
        ["add_rms_norm", "layer_norm", "rms_norm"],
        TARGETS,
        FLOATS[:3],
        FLOATS[:3],
        quick=lambda _, __, *dtypes: dtypes == ("bfloat16", "float32"),
    ),
)
def test_a_norms_weight_has_its_own_dtype(name, target, dtype, weight_dtype):
    assert_right(sample(name, dtype, types={"W": weight_dtype}), target)


@pytest.mark.parametrize(("name", "target"), matrix(["layer_norm", "rms_norm"], TARGETS[:2]))
def test_a_float64_weight_makes_the_whole_call_float64(name, target):
    assert_right(sample(name, "float32", types={"W": "float64"}), target)


@pytest.mark.parametrize(
    ("name", "target"), matrix(DIFFERENTIABLE, TARGETS, quick=is_representative)
)
def test_wrt_gives_one_gradient_and_leaves_the_others_none(name, target):
    op, case = op_of(name, target), sample(name)
    for wanted in op.inputs:
        gradients = dict(
            zip(op.inputs, op.vjp(case.inputs, case.cotangents, wrt=[wanted]), strict=True)
        )
        assert_matches({f"grad_{wanted}": gradients.pop(wanted)}, case)
        assert all(gradient is None for gradient in gradients.values())


def _one_at_a_time(seeds):
    for active, seed in enumerate(seeds):
        if seed is not None:
            yield tuple(seed if at == active else None for at in range(len(seeds)))


@pytest.mark.parametrize(("name", "target"), matrix(DIFFERENTIABLE, TARGETS))
def test_a_none_tangent_marks_an_input_as_inactive(name, target):
    op, case = op_of(name, target), sample(name)
    for tangents in _one_at_a_time(case.tangents):
        found = zip(op.outputs, op.jvp(case.inputs, tangents), strict=True)
        assert_matches({f"tangent_{key}": t for key, t in found}, replace(case, tangents=tangents))


@pytest.mark.parametrize(("name", "target"), matrix(["add_rms_norm", "sincos"], TARGETS))
def test_a_none_cotangent_marks_an_output_as_inactive(name, target):
    case = sample(name)
    for cotangents in _one_at_a_time(case.cotangents):
        assert_right(replace(case, cotangents=cotangents), target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_what_no_active_value_reaches_is_none(target):
    op, case = op_of("add_rms_norm", target), sample("add_rms_norm")
    assert op.vjp(case.inputs, (case.cotangents[0], None))[2] is None
    assert op.jvp(case.inputs, (None, None, case.tangents[2]))[0] is None


@pytest.mark.parametrize(("name", "target"), matrix(FLOAT_OPS, TARGETS))
def test_with_nothing_active_every_derivative_is_none(name, target):
    op, case = op_of(name, target), sample(name)
    no_gradients, no_tangents = (None,) * len(op.inputs), (None,) * len(op.outputs)
    assert op.vjp(case.inputs, no_tangents) == no_gradients
    assert op.vjp(case.inputs, case.cotangents, wrt=[]) == no_gradients
    assert op.jvp(case.inputs, no_gradients) == no_tangents


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_no_grad_inputs_and_class_ids_take_no_derivative(target):
    rotated = sample("rotate_halves.yaml").run(target)
    assert rotated["grad_cosine"] is None
    assert rotated["grad_sine"] is None
    assert sample("cross_entropy").run(target)["grad_target"] is None


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_the_jvp_of_a_number_to_an_active_power(target):
    b = np.array([3], np.float32)
    (tangent,) = op_of("pow", target).jvp((2, b), (None, np.ones_like(b)))
    assert_close(tangent, [8 * np.log(2)], by_element)


@pytest.mark.parametrize(("name", "target"), matrix(SEVERAL_POINTWISE_INPUTS, TARGETS))
def test_inputs_broadcast_and_gradients_come_back_in_their_own_shapes(name, target):
    shapes = dict(zip(op_of(name, target).inputs, [(2, 1, 37), (3, 1), (37,)], strict=False))
    assert_right(sample(name, batch=(2, 3), shapes=shapes), target)


@pytest.mark.parametrize(
    ("target", "dtype", "shape"),
    matrix(TARGETS, ["bfloat16", "float32"], [(), (1,), (37,), (3, 1), (2, 1, 1), (1, 3, 37)]),
)
def test_a_lone_tangent_is_broadcast_like_its_input(target, dtype, shape):
    case = sample("add", dtype, batch=(2, 3), shapes={"a": shape})
    assert_right(replace(case, tangents=(case.tangents[0], None)), target)


@pytest.mark.parametrize(
    ("target", "stretched", "width"), matrix(TARGETS, ["x", "residual"], [37, 8193])
)
def test_rows_broadcast(target, stretched, width):
    case = sample("add_rms_norm", batch=(2, 3), width=width, shapes={stretched: (3, width)})
    assert_right(case, target)


@pytest.mark.parametrize(("name", "target"), matrix(LOSSES, TARGETS))
def test_class_ids_broadcast_over_rows(name, target):
    assert_right(sample(name, batch=(2, 3), shapes={"target": (3,)}), target)


@pytest.mark.parametrize(
    ("name", "target", "dtype"),
    matrix(
        [name for name in SEVERAL_POINTWISE_INPUTS if name in FLOAT_OPS],
        TARGETS,
        ["bfloat16", "float32"],
        quick=lambda name, _, dtype: dtype == "float32" or is_representative(name),
    ),
)
def test_a_python_number_stands_for_a_tensor_of_its_neighbours_dtype(name, target, dtype):
    op, case = op_of(name, target), sample(name, dtype)
    floats = sum(array.dtype == dtype for array in case.inputs)
    for position, array in enumerate(case.inputs):
        if array.dtype == dtype != "float32" and floats == 1:
            # With no neighbour of its kind it is float32, as that run of this test shows.
            continue
        number = 1.1 if is_inexact(array) else 3
        found = as_tuple(op(*case.with_input(position, number).inputs))
        as_array = case.with_input(position, np.full_like(array, number))
        assert_matches(dict(zip(op.outputs, found, strict=True)), as_array)


@pytest.mark.parametrize(("target", "number"), matrix(TARGETS, [1.5, 2, True]))
def test_derivatives_pass_beside_a_python_number(target, number):
    case = sample("multiply")
    found = case.with_input(1, number).run(target)
    as_array = case.with_input(1, None).with_input(1, np.full_like(case.inputs[1], number))
    assert_matches({key: found[key] for key in ("y", "grad_a", "tangent_y")}, as_array)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_a_python_integer_keeps_all_its_bits(target):
    found = op_of("add", target)(np.array([1, -1], np.int64), 2**60 + 1)
    assert_identical({"y": found}, {"y": np.array([2**60 + 2, 2**60], np.int64)})


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_a_python_number_stands_for_a_whole_optional_input(target):
    case = sample("layer_norm")
    x, weight, bias = case.inputs
    filled = replace(case, inputs=(x, np.full_like(weight, 2), np.full_like(bias, -0.5)))
    assert_matches({"y": op_of("layer_norm", target)(x, 2, -0.5)}, filled)
