"""A wrong shape, dtype or device raises an error that names the argument."""

import contextlib

import numpy as np
import pytest
import torch
from harness.arrays import substituted
from harness.checks import assert_matches
from harness.ops import TARGETS, dtypes_of, op_of, spec_of
from harness.parameters import matrix
from registry_cases import sample
from registry_ops import DIFFERENTIABLE, FUSED, LOSSES, REPRESENTATIVES, ROW_OPS
from torch._subclasses.fake_tensor import FakeTensorMode
from triton.runtime.jit import KernelInterface

from nuvecgen.codegen.run.triton_op import to_tensor

SEVERAL_INPUTS = [name for name in FUSED if len(spec_of(name).inputs) > 1]


def _naming(error, *arguments):
    return pytest.raises(error, match="".join(f"(?=.*`{name}`)" for name in arguments))


def _longer(array):
    return np.concatenate([array, array], -1)


@pytest.mark.parametrize(("name", "target"), matrix(SEVERAL_INPUTS, TARGETS))
def test_a_size_that_disagrees_names_both_tensors(name, target):
    op, inputs = op_of(name, target), sample(name).inputs
    with _naming(ValueError, op.inputs[-1], op.inputs[1 if "rotate" in name else 0]):
        op(*inputs[:-1], _longer(inputs[-1]))


@pytest.mark.parametrize(("name", "target"), matrix(ROW_OPS, TARGETS))
def test_a_row_op_needs_an_axis(name, target):
    op, inputs = op_of(name, target), sample(name).inputs
    with pytest.raises(ValueError, match=f"`({op.inputs[0]}|axis)`"):
        op(inputs[0][0, 0, ...], *inputs[1:])


@pytest.mark.parametrize(("target", "shape"), matrix(TARGETS, [(1,), (1, 37), ()]))
def test_a_named_dimension_does_not_broadcast(target, shape):
    with _naming(ValueError, "weight"):
        op_of("rms_norm", target)(*sample("rms_norm", shapes={"weight": shape}).inputs)


@pytest.mark.parametrize(("name", "target"), matrix(LOSSES, TARGETS))
def test_logits_are_never_stretched_to_match_class_ids(name, target):
    with _naming(ValueError, "logits", "target"):
        op_of(name, target)(*sample(name, batch=(5,), shapes={"target": (5, 1)}).inputs)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_an_axis_that_does_not_split(target):
    x, cosine, sine = sample("rotate_halves.yaml").inputs
    with _naming(ValueError, "x"):
        op_of("rotate_halves.yaml", target)(x[..., :-1], cosine, sine)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_a_requirement_is_checked_at_each_call(target):
    q, k, v = sample("capped_attention.yaml").inputs
    with pytest.raises(ValueError, match="Q <= K"):
        op_of("capped_attention.yaml", target)(q, k[:, :, :2], v[:, :, :2])


@pytest.mark.parametrize(("name", "target"), matrix(FUSED, TARGETS))
def test_a_dtype_that_the_op_does_not_take(name, target):
    op, inputs, spec = op_of(name, target), sample(name).inputs, spec_of(name)
    for position, tensor in enumerate(spec.inputs):
        candidates = ("int16", "float32", "complex64", "float8_e5m2")
        wrong = next(d for d in candidates if d not in spec.choices(tensor.dtype))
        with _naming(TypeError, tensor.name):
            op(*substituted(inputs, position, inputs[position].astype(wrong)))


@pytest.mark.parametrize(
    ("name", "target"),
    matrix([name for name in SEVERAL_INPUTS if spec_of(name).inputs[1].dtype == "T"], TARGETS),
)
def test_inputs_of_one_type_variable_must_have_one_dtype(name, target):
    op, inputs = op_of(name, target), sample(name).inputs
    with _naming(TypeError, *op.inputs[:2]):
        op(*substituted(inputs, 1, inputs[1].astype(dtypes_of(name)[0])))


def test_metal_has_no_float64():
    with _naming(TypeError, "x"):
        op_of("exp", "metal")(np.ones(3))


@pytest.mark.parametrize(("value", "target"), matrix([None, "text", [1.0]], TARGETS))
def test_an_input_that_is_no_tensor(value, target):
    with _naming(TypeError, "up"):
        op_of("swiglu", target)(np.ones(1, np.float32), value)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_a_fraction_does_not_stand_for_an_integer(target):
    with _naming(TypeError, "b"):
        op_of("add", target)(np.ones(3, np.int32), 0.5)


@pytest.mark.parametrize(("name", "target"), matrix(DIFFERENTIABLE, TARGETS))
def test_a_seed_of_the_wrong_shape_or_dtype(name, target):
    op, case = op_of(name, target), sample(name)
    for error, spoil in ((ValueError, _longer), (TypeError, np.float16)):
        with _naming(error, f"grad_{op.outputs[0]}"):
            op.vjp(case.inputs, substituted(case.cotangents, 0, spoil(case.cotangents[0])))
        with _naming(error, f"tangent_{op.inputs[0]}"):
            op.jvp(case.inputs, substituted(case.tangents, 0, spoil(case.tangents[0])))


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_a_tangent_for_an_absent_input(target):
    case = sample("rms_norm")
    with _naming(ValueError, "tangent_weight"):
        op_of("rms_norm", target).jvp((case.inputs[0], None), case.tangents)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_wrt_names_an_input(target):
    case = sample("rms_norm")
    with _naming(ValueError, "wrt"):
        op_of("rms_norm", target).vjp(case.inputs, case.cotangents, wrt=["bias"])


@pytest.mark.parametrize(
    ("row", "target"),
    matrix(
        [
            ("softmax", "axis", 2, ValueError),
            ("softmax", "axis", -3, ValueError),
            ("softmax", "axis", 0.5, TypeError),
            ("softmax", "axis", None, TypeError),
            ("rms_norm", "eps", "small", TypeError),
            ("cross_entropy", "ignore_index", 0.5, TypeError),
        ],
        TARGETS,
    ),
)
def test_a_wrong_param(row, target):
    name, param, value, error = row
    with _naming(error, param):
        op_of(name, target)(*sample(name).inputs, **{param: value})


@pytest.mark.triton
@pytest.mark.parametrize("name", SEVERAL_INPUTS)
def test_inputs_on_two_devices(name):
    op, inputs = op_of(name, "triton"), sample(name).map(to_tensor).inputs
    with _naming(ValueError, op.inputs[0], op.inputs[-1]):
        op(*inputs[:-1], inputs[-1].to("meta"))


@pytest.mark.triton
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_seed_on_another_device(name):
    op, case = op_of(name, "triton"), sample(name).map(to_tensor)
    with _naming(ValueError, f"grad_{op.outputs[0]}"):
        op.vjp(case.inputs, [seed.to("meta") for seed in case.cotangents])
    with _naming(ValueError, f"tangent_{op.inputs[0]}"):
        op.jvp(case.inputs, substituted(case.tangents, 0, case.tangents[0].to("meta")))


def _devices_of_launches(name, second, monkeypatch):
    """The device that is current at each launch, for tensors that only claim to be on `second`."""
    current, seen = [torch.device("cuda", 0)], []

    @contextlib.contextmanager
    def make_current(device):
        current.append(device)
        yield
        current.pop()

    def launcher(kernel, grid):
        return lambda *arguments, **options: seen.append(current[-1])

    module, op = op_of(name, "triton").module, spec_of(name).name
    case = sample(name).map(to_tensor)
    monkeypatch.setattr(torch.cuda, "device", make_current)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1].index)
    monkeypatch.setattr(KernelInterface, "__getitem__", launcher)
    monkeypatch.setattr(module, "_processors", lambda device: 132, raising=False)
    monkeypatch.setattr(module, "_is_plain", lambda operands: True)
    with FakeTensorMode():
        case = case.map(lambda t: torch.empty(t.shape, dtype=t.dtype, device=second))
        getattr(module, op)(*case.inputs)
        getattr(module, f"{op}_vjp")(case.inputs, case.cotangents)
        getattr(module, f"{op}_jvp")(case.inputs, case.tangents)
    return seen


@pytest.mark.triton
@pytest.mark.parametrize("name", matrix(FUSED, quick=REPRESENTATIVES.__contains__))
def test_kernels_launch_on_the_device_of_their_tensors(name, monkeypatch):
    second = torch.device("cuda", 1)
    if torch.cuda.device_count() > 1:
        case = sample(name)
        assert_matches(case.map(lambda array: to_tensor(array).to(second)).run("triton"), case)
    else:
        assert set(_devices_of_launches(name, second, monkeypatch)) == {second}
