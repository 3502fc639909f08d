"""Holds an op against the same mathematics in float64 PyTorch: value, VJP and JVP."""

import numpy as np
import torch


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_close(found, expected):
    expected = expected.detach().numpy()
    found = np.zeros_like(expected) if found is None else found
    assert found.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6 * (1 + largest))


def assert_adds_up(op, inputs, **params):
    """With one cotangent or one tangent at a time, the derivatives sum to those with all."""

    def check(derivative, seeds):
        alone = [[x if x is seed else None for x in seeds] for seed in seeds if seed is not None]
        parts = zip(*(derivative(inputs, own, **params) for own in alone), strict=True)
        for whole, own in zip(derivative(inputs, seeds, **params), parts, strict=True):
            if whole is not None:
                total = sum((x for x in own if x is not None), np.zeros_like(whole))
                assert_close(total, torch.tensor(whole))

    check(op.vjp, [floats(*y.shape) for y in as_tuple(op(*inputs, **params))])
    check(op.jvp, [floats(*x.shape) if x.dtype == np.float32 else None for x in inputs])


def assert_matches(op, reference, inputs, constant=(), **params):
    """`constant` has the positions of the float inputs that take no derivative."""
    is_float = [isinstance(x, np.ndarray) and x.dtype == np.float32 for x in inputs]
    active = [at for at, floating in enumerate(is_float) if floating and at not in constant]
    tensors = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
    tensors = [t.double() if floating else t for t, floating in zip(tensors, is_float, strict=True)]

    def function(*values):
        given = dict(zip(active, values, strict=True))
        return as_tuple(reference(*(given.get(at, t) for at, t in enumerate(tensors))))

    point = tuple(tensors[at] for at in active)
    outputs, pull_back = torch.func.vjp(function, *point)
    for found, expected in zip(as_tuple(op(*inputs, **params)), outputs, strict=True):
        assert_close(found, expected)

    cotangents = [floats(*y.shape, seed=1 + at) for at, y in enumerate(outputs)]
    gradients = op.vjp(inputs, cotangents, **params)
    pulled = pull_back(tuple(torch.tensor(g).double() for g in cotangents))
    for at, expected in zip(active, pulled, strict=True):
        assert_close(gradients[at], expected)
    assert all(gradient is None for at, gradient in enumerate(gradients) if at not in active)

    tangents = [
        floats(*x.shape, seed=9 + at) if at in active else None for at, x in enumerate(inputs)
    ]
    directions = tuple(torch.tensor(tangents[at]).double() for at in active)
    pushed = torch.func.jvp(function, point, directions)[1]
    for found, expected in zip(op.jvp(inputs, tangents, **params), pushed, strict=True):
        assert_close(found, expected)
