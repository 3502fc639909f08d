"""What both PyTorch hosts must do alike. `op(spec)` gives a generated function, and `to` moves a
tensor to the host's device."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, vjp, vmap

# A built-in, its params, and the same view in PyTorch, all for an input of shape [4, 3, 2].
VIEWS = {
    "slice": ("slice", ((1, 0, 1), (2, 1, 1), (2, 3, 1)), lambda z: z[1::2, :, 1:]),
    "transpose": ("transpose", ((2, 0, 1),), lambda z: z.permute(2, 0, 1)),
    "reshape": ("reshape", ((2, -1),), lambda z: z.view(2, -1)),
    "diagonal": ("extract_diag", (0, 2), lambda z: z.diagonal(0, 0, 2).T),
    "split": ("split", (), lambda z: z[..., 0]),
    "new axis": ("expand_dims", (1,), lambda z: z[:, None]),
    "leading axis": ("broadcast_to", ((1, 4, 3, 2),), lambda z: z[None]),
    "truncated": ("dynamic_truncate", (2.0, 1), lambda z: z[:, :2]),
}


def _tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


TRANSFORMS = {
    "grad": lambda f, x: grad(lambda x: f(x).sin().sum())(x),
    "vmap": lambda f, x: vmap(f, -1)(torch.stack([x, -x], -1)),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x.cos(),)),
    "forward mode": _tangent,
    "autograd": lambda f, x: torch.autograd.grad(f(x.requires_grad_()).sin().sum(), x),
}


def assert_writes_reach_the_base(op, to, name, transform):
    spec, params, oracle = VIEWS[name]
    function = op(spec)

    def ours(z):
        views = function(z, *params)
        return views[0] if isinstance(views, tuple) else views

    def through(view):
        def write(x):
            z = x * 2
            y = view(z)
            y.mul_(torch.arange(y.numel(), device=y.device).view(y.shape))
            return z

        return transform(write, to(torch.arange(24.0).view(4, 3, 2)))

    torch.testing.assert_close(through(ours), through(oracle))


NOISE = """op: noise
inputs: {{x: "T[..., N]"{inputs}}}
params: {{{params}}}
outputs: {{y: "T[..., N]"}}
forward: y = x * {formula}
"""
SEEDED = {
    "param": NOISE.format(inputs="", params="key: int", formula="uniform(key + 1, N)"),
    "tensor": NOISE.format(inputs=", key: 'int32[]'", params="", formula="uniform(key, ..., N)"),
}


def _distinct(draws):
    return len({tuple(row) for row in draws.flatten(0, -2).tolist()})


def assert_a_draw_for_each_sample(noise, to, kind):
    x = to(torch.ones(3, 16))
    tensors = {key: to(torch.tensor(key, dtype=torch.int32)) for key in (7, 8)}

    def draw(x, key=7):
        return noise(x, key if kind == "param" else tensors[key])

    def apart(function):
        return vmap(function, randomness="different")

    draws = apart(draw)(x)
    assert _distinct(draws) == 3
    assert torch.equal(draws, apart(draw)(x))
    assert _distinct(torch.cat([draws, apart(lambda x: draw(x, 8))(x)])) == 6
    assert torch.equal(apart(lambda _: draw(x[0]))(x), draws)
    assert _distinct(apart(apart(draw))(x.expand(3, 3, 16))) == 9
    for randomness in ("same", "error"):
        assert torch.equal(vmap(draw, randomness=randomness)(x), draw(x[0]).expand(3, 16))

    # The op is linear, so each gradient is its own sample's draw.
    assert torch.equal(apart(grad(lambda x: draw(x).sum()))(x), draws)
    assert torch.equal(grad(lambda x: apart(draw)(x).sum())(x), draws)
    assert torch.equal(apart(lambda x: torch.func.jvp(draw, (x,), (x,))[1])(x), draws)
    y, pull_back = vjp(draw, x[0])
    assert torch.equal(apart(pull_back)(x)[0], y.expand(3, 16))
    if kind == "tensor":
        keys = to(torch.tensor([4, 5, 4], dtype=torch.int32))
        assert torch.equal(apart(noise)(x, keys), torch.stack([*map(noise, x, keys)]))


def assert_a_seed_with_another_use_is_refused(op, to):
    noise = op(NOISE.format(inputs="", params="step: int", formula="uniform(step, N) / step"))
    with pytest.raises(ValueError, match="only a seed"):
        vmap(lambda x: noise(x, 3), randomness="different")(to(torch.ones(2, 4)))
