"""Calls of array ops beside plain PyTorch, for the tests of each framework's transforms."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

SPECS = Path(__file__).parent / "specs"


@dataclass(frozen=True)
class Call:
    spec: str | Path
    ours: object
    """Takes the op, and then the inputs."""
    oracle: object
    inputs: tuple


def drawn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def _with(spec, oracle, *inputs, **params):
    return Call(spec, lambda op, *tensors: op(*tensors, **params), oracle, inputs)


def _normalized_join(a, b, gate_a, gate_b, gain):
    lengths = [x.square().sum(-1, keepdim=True).sqrt() + 0 * x for x in (a, b)]
    y = torch.cat([a / lengths[0] * gate_a, b / lengths[1] * gate_b], -1) * gain[..., None]
    return y, torch.cat(lengths, -1)


def _momentum_step(weight, velocity, slope):
    velocity = 0.5 * velocity + slope * weight
    return weight - 0.25 * velocity, velocity, 0.25 * velocity


X, U = drawn(3, 4, 5), drawn(3, 2, 5)
INDEX = np.broadcast_to(np.array([3, 1])[:, None], U.shape).copy()

CALLS = {
    "concatenate": Call(
        "concatenate",
        lambda op, x, u: op([x, u, x], 1),
        lambda x, u: torch.cat([x, u, x], 1),
        (X, U),
    ),
    "normalized_join": Call(
        SPECS / "normalized_join.yaml",
        lambda op, a, b, gate_a, gate_b, gain: op([a, b], (gate_a, gate_b), gain),
        _normalized_join,
        (drawn(3, 4), drawn(3, 2), drawn(4), drawn(2), drawn(3)),
    ),
    "cache_update": Call(
        SPECS / "cache_update.yaml",
        lambda op, cache, slots, keys: op(cache * 1, slots, keys),
        lambda cache, slots, keys: cache.index_copy(1, slots.long(), keys.tanh()),
        (X, np.array([3, 0], "int32"), U),
    ),
    "momentum_step": Call(
        SPECS / "momentum_step.yaml",
        lambda op, weight, velocity, slope: op(weight * 1, velocity * 1, slope),
        _momentum_step,
        tuple(drawn(3, 5, seed=seed) for seed in range(3)),
    ),
    "full": _with("full", lambda v: v.expand(2, 3), drawn(), shape=(2, 3), dtype="float32"),
    "reduce_sum": _with("reduce_sum", lambda x: x.sum((0, 2)), X, axes=(0, 2)),
    "reduce_max": _with("reduce_max", lambda x: x.amax(1, True), X, axes=1, keepdims=True),
    "reduce_prod": _with("reduce_prod", lambda x: x.prod(0), X, axes=[0]),
    "argmax": _with("argmax", lambda x: x.argmax(1), X, axis=1),
    "cumsum": _with("cumsum", lambda x: x.cumsum(1), X, axis=1),
    "logcumsumexp": _with("logcumsumexp", lambda x: x.logcumsumexp(2), X, axis=2),
    "sort": _with("sort", lambda x: x.sort(1)[0], X, axis=1),
    "long sort": _with("sort", lambda x: x.sort(dim=0, stable=True)[0], drawn(4200), axis=0),
    "transpose": _with("transpose", lambda x: x.permute(2, 0, 1), X, perm=(2, 0, 1)),
    "reshape": _with("reshape", lambda x: x.reshape(6, 10), X, shape=(6, 10)),
    "broadcast_to": _with(
        "broadcast_to", lambda x: x.expand(2, 3, 4), drawn(3, 1), shape=[2, 3, 4]
    ),
    "slice": _with(
        "slice", lambda x: x[1:, ::2, 1:4], X, start=(1, 0, 1), step=(1, 2, 1), len=(2, 2, 3)
    ),
    "pad": _with(
        "pad",
        lambda x: torch.nn.functional.pad(x, (-1, 2, 1, 0)),
        drawn(3, 4),
        low=(1, -1),
        high=(0, 2),
        interior=(0, 0),
    ),
    "reverse": _with("reverse", lambda x: x.flip(0, 2), X, axes=(0, 2)),
    "reverse one": _with("reverse", lambda x: x.flip(1), X, axes=1),
    "split": _with("split", lambda x: x.unbind(-1), drawn(3, 2)),
    "take_along_axis": _with("take_along_axis", lambda x, i: x.gather(1, i), X, INDEX, axis=1),
    "put_along_axis": _with(
        "put_along_axis", lambda x, i, u: x.scatter(1, i, u), X, INDEX, U, axis=1
    ),
    "gather": _with(
        "gather",
        lambda x, i: x.index_select(0, i[:, 0]),
        drawn(4, 5),
        np.array([[2], [0], [2]]),
        offset_dims=(1,),
        collapsed_slice_dims=(0,),
        start_index_map=(0,),
        index_vector_dim=1,
        slice_sizes=(1, 5),
    ),
}


def each_call(*quick):
    """Parametrizes `call`. All but the `quick` ones are exhaustive."""
    marks = {name: () if name in quick else pytest.mark.exhaustive for name in CALLS}
    params = [pytest.param(CALLS[name], marks=mark, id=name) for name, mark in marks.items()]
    return pytest.mark.parametrize("call", params)
