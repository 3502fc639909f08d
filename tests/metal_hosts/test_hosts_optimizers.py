"""One call steps an optimizer over lists, under MLX and MPS."""

from pathlib import Path

import numpy as np
import pytest
import torch

SPECS = Path(__file__).parents[1] / "arrays/specs/optimizers"
SHAPES = [(3, 5), (16,), (), (0, 4), (2, 3, 8), (2100,), (1,), (64, 2), (7, 1)]


def drawn(seed):
    random = np.random.default_rng(seed)
    return [np.array(random.standard_normal(shape), np.float32) for shape in SHAPES]


def counted(monkeypatch, module):
    """The launches of a module's back ends, each of which it must have used."""
    launches = []
    (launcher,) = (own for own in vars(module).values() if hasattr(own, "_frameworks"))
    for backend in launcher._frameworks.values():
        launch = backend.launch
        monkeypatch.setattr(backend, "launch", lambda *own, f=launch: launches.append(f(*own)))
    return launches


def test_adamw_takes_few_launches(host, launcher, monkeypatch):
    module, plain = launcher((SPECS / "adamw.yaml").read_text()), [*map(torch.tensor, drawn(0))]
    optimizer = torch.optim.AdamW(plain, lr=0.1)
    p, m, v = ([host.array(np.array(x * scale)) for x in drawn(0)] for scale in (1, 0, 0))
    given = p
    for step in (1, 2):
        launches = counted(monkeypatch, module)
        p, m, v = module.adamw(p, [*map(host.array, drawn(step))], m, v, 0.1, step)
        for x, g in zip(plain, drawn(step), strict=True):
            x.grad = torch.tensor(g)
        optimizer.step()
    for ours, theirs in zip(p, plain, strict=True):
        np.testing.assert_allclose(host.numpy(ours), theirs.numpy(), rtol=1e-5, atol=1e-5)
    is_in_place = host.module is torch
    assert len(launches) == (2 if is_in_place else 3)
    assert all((x is y) == is_in_place for x, y in zip(p, given, strict=True))


def test_members_with_reductions(host, op):
    p, g = drawn(0), drawn(1)
    ratios = [np.sqrt((a**2).sum() / ((b**2).sum() + 1e-9)) for a, b in zip(p, g, strict=True)]
    new, _ = op((SPECS / "lars.yaml").read_text())([*host.arrays(p)], [*host.arrays(g)], 0.1)
    for ours, a, b, ratio in zip(new, p, g, ratios, strict=True):
        np.testing.assert_allclose(host.numpy(ours), a - 0.1 * ratio * b, rtol=1e-5, atol=1e-5)


def test_a_member_may_be_overwritten_once(mps, op):
    a, b = torch.ones(4, device=mps.device), torch.ones(4, device=mps.device)
    with pytest.raises(ValueError, match="are overwritten, and share memory"):
        op((SPECS / "lars.yaml").read_text())([a, a], [b, b], 0.1)
    assert a.eq(1).all()


def test_mlx_transforms_follow_packed_launches(mlx, op):
    mx, sgd = mlx.module, op((SPECS / "sgd.yaml").read_text())
    p, g, velocity = (mlx.arrays(drawn(seed)[:2]) for seed in range(3))

    def total(lr):
        return sum(x.sum() for x in sgd(p, g, velocity, lr)[0])

    slope = -sum((b + 0.9 * c).sum() for b, c in zip(drawn(1)[:2], drawn(2)[:2], strict=True))
    np.testing.assert_allclose(mx.grad(total)(mx.array(0.1)), slope, rtol=1e-5)
    first, second = mlx.numpy(mx.vmap(total)(mx.array([0.0, 1.0])))
    np.testing.assert_allclose(second - first, slope, rtol=1e-5)
