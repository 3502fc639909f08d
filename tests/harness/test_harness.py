"""Under each standard, the harness passes a right op and rejects each kind of wrong result."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
import torch

from harness import standards
from harness.arrays import floats
from harness.case import Case
from harness.checks import assert_matches, assert_right, assert_transposes
from harness.jax_oracle import Jax
from harness.mlx_oracle import Mlx
from harness.torch_oracle import Torch

INPUTS = (floats(3, 5), floats(5, seed=1))
KEYS = ("y", "grad_a", "grad_b", "tangent_y")
FAULTS = {
    "scaled": (lambda x: x * np.float32(1.001), "times the tolerance"),
    "wider": (lambda x: x.astype("float64"), "has dtype float64"),
    "narrower": (lambda x: x.astype("float16"), "has dtype float16"),
    "with an axis more": (lambda x: x[None], "has shape"),
    "missing": (lambda x: None, "is missing|times the tolerance"),
    "with a NaN": (lambda x: np.where(x == x.max(), np.nan, x), "times the tolerance"),
}


@pytest.fixture(params=["BY_MEAN", "BY_MEDIAN", "BY_LARGEST"])
def case(request):
    case = Case("multiply", INPUTS, Torch(torch.mul), standard=getattr(standards, request.param))
    return case.seeded(case.outputs("numpy"))


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_result_is_rejected(case, key, fault):
    found, (spoil, message) = case.run("numpy"), FAULTS[fault]
    assert_matches(found, case)
    with pytest.raises(AssertionError, match=f"^{key} of multiply.*({message})"):
        assert_matches(found | {key: spoil(found[key])}, case)


def test_a_derivative_that_the_oracle_lacks_is_rejected(case):
    with pytest.raises(AssertionError, match=r"^grad_b .* should be None or zero"):
        assert_right(replace(case, oracle=Torch(lambda a, b: a * b.detach())), "numpy")


def test_modes_that_are_not_transposes_are_rejected(case):
    found = case.run("numpy")
    assert_transposes(found, case)
    with pytest.raises(AssertionError, match="not transposes"):
        assert_transposes(found | {"tangent_y": found["tangent_y"] * np.float32(1.001)}, case)


@pytest.mark.parametrize(
    ("oracle", "held"),
    [(Torch, torch.Tensor.detach), (Jax, jax.lax.stop_gradient), (Mlx, mx.stop_gradient)],
    ids=["PyTorch", "JAX", "MLX"],
)
def test_each_oracle_gives_derivatives_for_drawn_seeds(oracle, held):
    assert_right(Case("multiply", INPUTS, oracle(lambda a, b: a * b)), "numpy")
    steeper = oracle(lambda a, b: a * (b + 0.001 * (b - held(b))))
    with pytest.raises(AssertionError, match=r"^grad_b of multiply"):
        assert_right(Case("multiply", INPUTS, steeper), "numpy")


def test_each_gradient_of_a_list_is_checked():
    def joined(xs):
        return jnp.concatenate([xs[0], jax.lax.stop_gradient(xs[1])])

    with pytest.raises(AssertionError, match=r"^grad_\w+\[1\] of concatenate"):
        assert_right(
            Case("concatenate", ([floats(2), floats(3)],), Jax(joined), {"axis": 0}), "numpy"
        )
