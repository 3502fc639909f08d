"""The Triton modules under PyTorch's autograd, torch.func, autocast and torch.compile."""

from dataclasses import replace

import pytest
import torch
from harness.arrays import as_tuple, is_inexact
from harness.checks import assert_matches
from harness.ops import op_of, spec_of
from harness.parameters import matrix
from registry_cases import sample
from registry_ops import DIFFERENTIABLE, FLOAT_OPS, NORMS, REPRESENTATIVES, is_representative
from torch.autograd import forward_ad

from nuvecgen.codegen.run.triton_cpu import device
from nuvecgen.codegen.run.triton_op import to_array, to_tensor

pytestmark = pytest.mark.triton

WITH_FLOAT_OUTPUTS = [name for name in FLOAT_OPS if spec_of(name).outputs[0].dtype != "bool"]


class Subject:
    """An op as a function of the inputs that take a derivative, with a case as tensors."""

    def __init__(self, case):
        self.case, self.spec, self.tensors = case, spec_of(case.op), case.map(to_tensor)
        self.function = getattr(op_of(case.op, "triton").module, self.spec.name)
        self.active = [
            at
            for at, tensor in enumerate(self.spec.inputs)
            if is_inexact(case.inputs[at]) and tensor.name not in self.spec.no_grad
        ]
        self.primals = tuple(self.tensors.inputs[at] for at in self.active)
        self.tangents = tuple(self.tensors.tangents[at] for at in self.active)
        self.cotangents = self.tensors.cotangents

    def __call__(self, *primals):
        given = dict(zip(self.active, primals, strict=True))
        inputs = [given.get(at, tensor) for at, tensor in enumerate(self.tensors.inputs)]
        return as_tuple(self.function(*inputs, **self.case.params))

    def loss(self, *primals):
        return sum((y * g).sum() for y, g in zip(self(*primals), self.cotangents, strict=True))

    def leaves(self):
        return tuple(primal.clone().requires_grad_() for primal in self.primals)

    def check_outputs(self, outputs, prefix=""):
        pairs = zip(self.spec.outputs, outputs, strict=True)
        assert_matches({prefix + tensor.name: to_array(y) for tensor, y in pairs}, self.case)

    def check_gradients(self, gradients):
        pairs = zip(self.active, gradients, strict=True)
        found = {f"grad_{self.spec.inputs[at].name}": to_array(g) for at, g in pairs}
        assert_matches(found, self.case)


@pytest.mark.parametrize("name", WITH_FLOAT_OUTPUTS)
def test_reverse_mode(name):
    op = Subject(sample(name))
    leaves = op.leaves()
    outputs = op(*leaves)
    op.check_outputs(outputs)
    op.check_gradients(torch.autograd.grad(outputs, leaves, op.cotangents))


@pytest.mark.parametrize("name", WITH_FLOAT_OUTPUTS)
def test_forward_mode(name):
    op = Subject(sample(name))
    with forward_ad.dual_level():
        outputs = op(*map(forward_ad.make_dual, op.primals, op.tangents))
        tangents = [forward_ad.unpack_dual(y).tangent for y in outputs]
    op.check_outputs(tangents, "tangent_")


@pytest.mark.parametrize("name", WITH_FLOAT_OUTPUTS)
def test_torch_func(name):
    op = Subject(sample(name))
    op.check_gradients(torch.func.grad(op.loss, tuple(range(len(op.primals))))(*op.primals))
    outputs, tangents = torch.func.jvp(op, op.primals, op.tangents)
    op.check_outputs(outputs)
    op.check_outputs(tangents, "tangent_")


@pytest.mark.parametrize("name", [name for name in FLOAT_OPS if name not in WITH_FLOAT_OUTPUTS])
def test_a_bool_result_is_outside_the_graph(name):
    op = Subject(sample(name))
    outputs = op(*op.leaves())
    op.check_outputs(outputs)
    assert not outputs[0].requires_grad


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_the_gradient_of_a_plain_sum(name):
    op = Subject(sample(name))
    leaves = op.leaves()
    gradients = torch.autograd.grad(sum(y.sum() for y in op(*leaves)), leaves)
    ones = [torch.ones_like(seed) for seed in op.cotangents]
    torch.testing.assert_close(gradients, torch.autograd.grad(op(*leaves), leaves, ones))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_backward_twice_changes_nothing(name):
    op = Subject(sample(name))
    leaves = op.leaves()
    outputs = op(*leaves)
    watched = (*leaves, *outputs, *op.cotangents)
    before = [tensor.detach().clone() for tensor in watched]
    first = [g.clone() for g in torch.autograd.grad(outputs, leaves, op.cotangents, True)]
    second = torch.autograd.grad(outputs, leaves, op.cotangents)
    assert all(map(torch.equal, first, second))
    assert all(map(torch.equal, before, watched))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_residual_branch_shares_the_incoming_gradient(name):
    op = Subject(sample(name))
    leaves = op.leaves()
    seeds = [seed.clone() for seed in op.cotangents]
    residuals = [torch.zeros_like(seed, requires_grad=True) for seed in seeds]
    totals = [residual + y for residual, y in zip(residuals, op(*leaves), strict=True)]
    torch.autograd.backward(totals, seeds)
    op.check_gradients([leaf.grad for leaf in leaves])
    assert all(map(torch.equal, [residual.grad for residual in residuals], op.cotangents))


def test_an_unused_output_and_a_frozen_input():
    case = sample("add_rms_norm")
    x, residual, weight = (tensor.clone() for tensor in case.map(to_tensor).inputs)
    _, y = Subject(case).function(x, residual.requires_grad_(), weight)
    y.backward(to_tensor(case.cotangents[1]))
    inactive = replace(case, cotangents=(None, case.cotangents[1]))
    assert_matches({"grad_residual": to_array(residual.grad)}, inactive)


def test_a_saved_input_changed_in_place_is_noticed():
    op = Subject(sample("rms_norm"))
    x, weight = op.leaves()
    hidden = x * 1
    loss = op.loss(hidden, weight)
    hidden.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def _reverse_over_reverse(op):
    leaves = op.leaves()
    gradients = torch.autograd.grad(op.loss(*leaves) ** 2, leaves, create_graph=True)
    torch.autograd.grad(gradients[0].sum(), leaves, allow_unused=True)


def _gradient_penalty(op):
    """The loss reaches the leaves by itself, so a cut graph would go unnoticed."""
    leaves = op.leaves()
    loss = op.loss(*leaves)
    gradients = torch.autograd.grad(loss, leaves, create_graph=True)
    (loss + gradients[0].square().sum()).backward()


def _forward_over_reverse(op):
    leaves = op.leaves()
    with forward_ad.dual_level():
        torch.autograd.grad(op.loss(*map(forward_ad.make_dual, leaves, op.tangents)), leaves)


def _reverse_over_forward(op):
    with forward_ad.dual_level():
        loss = op.loss(*map(forward_ad.make_dual, op.leaves(), op.tangents))
        loss, slope = forward_ad.unpack_dual(loss)
    (loss + slope).backward()


def _through_the_vjp_function(op):
    inputs = [t.clone().requires_grad_(t.is_floating_point()) for t in op.tensors.inputs]
    vjp = getattr(op_of(op.case.op, "triton").module, f"{op.spec.name}_vjp")
    (inputs[0].sum() + vjp(inputs, op.cotangents)[0].sum()).backward()


def _func_grad(op, function):
    return lambda *primals: torch.func.grad(function)(*primals).sum()


def _func_jvp(op, function):
    return lambda *primals: torch.func.jvp(function, primals, op.tangents)[1]


def _nested(outer, inner):
    return lambda op: outer(op, inner(op, op.loss))(*op.primals)


SECOND_DERIVATIVES = {
    "reverse over reverse": _reverse_over_reverse,
    "gradient penalty": _gradient_penalty,
    "forward over reverse": _forward_over_reverse,
    "reverse over forward": _reverse_over_forward,
    "through the vjp function": _through_the_vjp_function,
    "grad of grad": _nested(_func_grad, _func_grad),
    "jvp of grad": _nested(_func_jvp, _func_grad),
    "grad of jvp": _nested(_func_grad, _func_jvp),
    "jvp of jvp": _nested(_func_jvp, _func_jvp),
}
# Their derivatives read no input, so the second is zero with or without an error.
LINEAR = ("add", "conjugate", "negative", "rotate_halves", "rotate_halves.yaml", "subtract")


@pytest.mark.parametrize(
    ("name", "way"),
    matrix(
        [name for name in DIFFERENTIABLE if name not in LINEAR],
        SECOND_DERIVATIVES,
        quick=lambda name, way: is_representative(name) or way == "gradient penalty",
    ),
)
def test_a_second_derivative_raises(name, way):
    with pytest.raises(RuntimeError, match="second derivative"):
        SECOND_DERIVATIVES[way](Subject(sample(name)))


@pytest.mark.parametrize("name", [name for name in NORMS if not name.endswith(".yaml")])
def test_float32_weights_with_bfloat16_activations_under_autocast(name):
    op = Subject(sample(name, "bfloat16", types={"W": "float32"}))
    leaves = op.leaves()
    with torch.autocast(device().type, torch.bfloat16):
        outputs = op(*leaves)
    op.check_outputs(outputs)
    op.check_gradients(torch.autograd.grad(outputs, leaves, op.cotangents))


@pytest.mark.parametrize("name", REPRESENTATIVES)
def test_autocast_leaves_float32_alone(name):
    op = Subject(sample(name))
    leaves = op.leaves()
    with torch.autocast(device().type, torch.bfloat16):
        outputs = op(*leaves)
        gradients = torch.autograd.grad(outputs, leaves, op.cotangents)
    op.check_outputs(outputs)
    op.check_gradients(gradients)


@pytest.mark.parametrize("name", REPRESENTATIVES)
def test_inference_mode(name):
    op = Subject(sample(name))
    with torch.inference_mode():
        op.check_outputs(op(*op.primals))


CHANGING_PARAMS = {
    "cross_entropy": [{"ignore_index": 1, "z_loss": 0.5}, {"ignore_index": 2, "z_loss": 0.25}],
    "layer_norm": [{"eps": 0.5}, {"eps": 0.25}],
}


@pytest.mark.parametrize("name", matrix(DIFFERENTIABLE, quick=CHANGING_PARAMS.__contains__))
def test_under_torch_compile(name):
    torch.compiler.reset()
    function = Subject(sample(name)).function

    @torch.compile(backend="inductor" if device().type == "cuda" else "aot_eager", fullgraph=True)
    def compiled(first, *others, **params):
        return tuple(y * 1 for y in as_tuple(function(first * 1, *others, **params)))

    # On the second call, sizes and params turn symbolic.
    for rows, params in zip((3, 5), CHANGING_PARAMS.get(name, [{}, {}]), strict=True):
        op = Subject(sample(name, batch=(rows,), **params))
        op.function, leaves = compiled, op.leaves()
        outputs = op(*leaves)
        op.check_outputs(outputs)
        op.check_gradients(torch.autograd.grad(outputs, leaves, op.cotangents))
