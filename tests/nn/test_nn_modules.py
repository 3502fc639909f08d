"""Each module against its namesake in PyTorch."""

import pytest
import torch

from nuvecgen import nn
from nuvecgen.codegen.run.triton_cpu import device, record_launches

pytestmark = pytest.mark.triton
CLASS_WEIGHTS = torch.linspace(0.5, 2, 7)


def assert_like_namesake(name, arguments, options, x, *rest, is_fused=True):
    theirs, ours = (getattr(own, name)(*arguments, **options) for own in (torch.nn, nn))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    results = []
    with record_launches() as launches:
        for module in (ours, theirs):
            leaf = x.to(device()).requires_grad_()
            y = module.to(device())(leaf, *(own.to(device()) for own in rest))
            results.append((y, torch.autograd.grad(y.sin().sum(), [leaf, *module.parameters()])))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert bool(launches) == is_fused


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm"])
@pytest.mark.parametrize(
    ("shape", "options"), [(10, {}), ((3, 10), {"eps": 0.1}), (10, {"elementwise_affine": False})]
)
def test_norms(name, shape, options):
    assert_like_namesake(name, [shape], options, torch.randn(2, 3, 10))


def test_the_default_eps_of_a_half_precision_norm():
    x = (torch.randn(2, 10, device=device()) / 1000).bfloat16()
    torch.testing.assert_close(*(own.RMSNorm(10).to(x)(x) for own in (nn, torch.nn)))


@pytest.mark.parametrize("name", ["RMSNorm", "LayerNorm"])
def test_a_norm_refuses_another_width(name):
    with pytest.raises(RuntimeError, match="normalized_shape"):
        getattr(nn, name)(4, elementwise_affine=False)(torch.ones(2, 5, device=device()))


@pytest.mark.parametrize(
    ("options", "is_fused"),
    [
        ({"ignore_index": 3}, True),
        ({"reduction": "none", "label_smoothing": 0.2}, True),
        ({"reduction": "sum"}, True),
        ({"weight": CLASS_WEIGHTS, "ignore_index": 3}, True),
        ({"weight": CLASS_WEIGHTS, "label_smoothing": 0.2}, False),
        ({"bias": True}, False),
        ({"out_features": (2,)}, False),
    ],
)
def test_the_loss(options, is_fused):
    target = torch.arange(10).view(5, 2) % 7 if "out_features" in options else torch.arange(5)
    inputs = torch.randn(5, 6), target
    assert_like_namesake("LinearCrossEntropyLoss", [6, 7], options, *inputs, is_fused=is_fused)


def test_the_loss_takes_probabilities():
    inputs = torch.randn(5, 6), torch.randn(5, 7).softmax(-1)
    assert_like_namesake("LinearCrossEntropyLoss", [6, 7], {}, *inputs, is_fused=False)


@pytest.mark.parametrize("bias", [False, True])
def test_the_loss_takes_sequences(bias):
    loss = nn.LinearCrossEntropyLoss(6, 7, bias=bias, reduction="none", device=device())
    x, target = torch.randn(2, 3, 6).to(device()), torch.randint(7, (2, 3)).to(device())
    wanted = torch.nn.functional.cross_entropy(loss.linear(x).mT, target, reduction="none")
    torch.testing.assert_close(loss(x, target), wanted)
    with pytest.raises(ValueError, match=r"shape \[2, 3\], not \[3, 2\]"):
        loss(x, target.T)
