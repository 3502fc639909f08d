"""Each launcher's three functions, and each framework's own derivatives, against PyTorch."""

import numpy as np
import pytest
import torch
from harness.arrays import as_tuple, is_inexact
from harness.bounds import assert_close
from harness.checks import assert_matches
from harness.parameters import matrix
from registry_cases import sample
from registry_ops import BUILTINS

LOOKUP = """
op: lookup
inputs:
  table: T[V, E]
  ids: I[...]
dtypes:
  I: int
outputs:
  y: T[..., E]
forward: y = take(table, V=ids)
"""


def by_functions(host, module, case):
    forward, vjp, jvp = (getattr(module, case.op + suffix) for suffix in ("", "_vjp", "_jvp"))
    inputs = host.arrays(case.inputs)
    results = (
        as_tuple(forward(*inputs, **case.params)),
        vjp(inputs, host.arrays(case.cotangents), **case.params),
        jvp(inputs, host.arrays(case.tangents), **case.params),
    )
    return case.named(*map(host.numpys, results))


def by_transforms(host, module, case):
    inputs = host.arrays(case.inputs)
    active = [at for at, x in enumerate(case.inputs) if is_inexact(x)]

    def function(*leaves):
        given = dict(enumerate(inputs)) | dict(zip(active, leaves, strict=True))
        return as_tuple(getattr(module, case.op)(*given.values(), **case.params))

    primals, tangents = ([own[at] for at in active] for own in (inputs, case.tangents))
    gradients = host.vjp(function, primals, host.arrays(case.cotangents))
    results = (
        function(*primals),
        map(dict(zip(active, gradients, strict=True)).get, range(len(inputs))),
        host.jvp(function, primals, host.arrays(tangents)),
    )
    return case.named(*map(host.numpys, results))


@pytest.mark.parametrize(
    "name", matrix(BUILTINS, quick=lambda name: name in ("add_rms_norm", "cross_entropy"))
)
def test_functions_and_transforms(host, launcher, name):
    case = sample(name)
    assert_matches(by_functions(host, launcher(name), case), case)
    if all(cotangent is not None for cotangent in case.cotangents):
        assert_matches(by_transforms(host, launcher(name), case), case)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("swiglu", {"dtype": "bfloat16", "shapes": {"up": (37,)}}),
        ("swiglu", {"shapes": {"gate": (), "up": (), "y": ()}}),
        ("rms_norm", {"batch": (0,)}),
        slow("swiglu", {"dtype": "float16", "shapes": {"gate": (3, 1)}}),
        slow("softmax", {"batch": (2, 3), "axis": 0}),
        slow("layer_norm", {"batch": (1,), "width": 7, "types": {"W": "bfloat16"}}),
        slow("layer_norm", {"width": 8200}),
        slow("rms_norm", {"batch": (1,), "width": 65_537}),
    ],
)
def test_dtypes_and_shapes(host, launcher, name, options):
    case = sample(name, **options)
    assert_matches(by_transforms(host, launcher(name), case), case)


@pytest.mark.parametrize("weight", [None, 1, 0.5])
def test_an_optional_input(host, op, weight):
    x = sample("rms_norm").inputs[0]
    wanted = torch.rms_norm(torch.tensor(x).double(), [37], eps=0.25) * (weight or 1)
    assert_close(host.numpy(op("rms_norm")(host.array(x), weight, eps=0.25)), wanted.numpy())


def test_views_are_read_as_they_lie(host, op):
    x = np.random.default_rng(0).normal(size=(40, 7)).astype(np.float32)
    wanted = torch.rms_norm(torch.tensor(x[3:, 1::2].T).double(), [37], eps=1e-6)
    assert_close(host.numpy(op("rms_norm")(host.array(x)[3:, 1::2].T)), wanted.numpy())


def test_wrt_leaves_the_others_out(host, launcher):
    case = sample("add_rms_norm")
    arguments = host.arrays(case.inputs), host.arrays(case.cotangents)
    *others, found = host.numpys(launcher(case.op).add_rms_norm_vjp(*arguments, wrt=["weight"]))
    assert others == [None, None]
    assert_matches({"grad_weight": found}, case)


def test_a_scatter_starts_from_zeros(host, op):
    table, ids = np.ones((4, 3), np.float32), np.int32([2, 0, 2])
    found = host.grad(lambda table: op(LOOKUP)(table, host.array(ids)).sum())(host.array(table))
    assert host.numpy(found).tolist() == [[1] * 3, [0] * 3, [2] * 3, [0] * 3]


def test_complex_gradients_follow_the_framework(host, op):
    x, y, seed = host.arrays(np.complex64([[1 + 2j, 3j], [2 - 1j, 4], [1j, 1 - 1j]]))
    ours = host.vjp(lambda x, y: (op("multiply")(x, y),), (x.conj(), y), (seed,))
    theirs = host.vjp(lambda x, y: (x * y,), (x.conj(), y), (seed,))
    np.testing.assert_array_equal(host.numpys(ours), host.numpys(theirs))


@pytest.mark.parametrize(
    ("dtype", "number"), [("int8", -7), slow("uint64", 2**64 - 2), slow("bool", True)]
)
def test_a_number_beside_integers(host, op, dtype, number):
    x = np.array([0, 1], dtype)
    found = host.numpy(op("add")(host.array(x), number))
    np.testing.assert_array_equal(found, x + np.array(number, dtype), strict=True)


def test_a_dtype_param_takes_the_frameworks_dtype(host, op):
    x = np.float32([1.5, -2.5])
    found = host.numpy(op("convert")(host.array(x), host.module.int16))
    np.testing.assert_array_equal(found, np.int16([1, -2]), strict=True)


def test_errors_name_the_argument(host, launcher):
    module, (x, weight) = launcher("rms_norm"), host.arrays(sample("rms_norm").inputs)
    with pytest.raises(ValueError, match=r"`weight` has shape \[5\] and `x` has shape \[3, 37\]"):
        module.rms_norm(x, weight[:5])
    with pytest.raises(TypeError, match=r"`x` must be float16 or bfloat16 or float32, not int32"):
        module.rms_norm(host.array(np.int32([1])))
    with pytest.raises(TypeError, match=r"`weight` must be (a tensor|an MLX array), not ndarray"):
        module.rms_norm(x, np.ones(37, np.float32))
    with pytest.raises(TypeError, match="`x` must be an MLX array or a PyTorch tensor, not list"):
        module.rms_norm([1.0])
    with pytest.raises(TypeError, match="`eps` must be a Python float"):
        module.rms_norm(x, eps=x)
    with pytest.raises(ValueError, match=r"`grad_y` must have shape \[3, 37\]"):
        module.rms_norm_vjp((x, weight), (weight,))
