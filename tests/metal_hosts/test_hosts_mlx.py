"""What a call costs under MLX: its launches, its copies and its work on the host."""

import numpy as np
import pytest
import torch
from arrays_calls import drawn
from harness.bounds import assert_close

from nuvecgen.codegen.run.emulator import CompileError, Library

CACHE_UPDATE = """
op: cache_update
dtypes: {T: [float16, float32, int8, int64]}
inputs:
  cache: T[B, L, D]
  slots: int32[S]
  keys: T[B, S, D]
outputs:
  updated: T[B, L, D]
overwrites: {updated: cache}
forward: updated = put(cache, keys, S, L=slots, drop=True)
"""
# The gradients of `a` and `b` share a product that the gradient of `x` does not need.
SCALED_LAYER = """
op: scaled_layer
dtypes: {T: [float32]}
inputs:
  x: T[M, K]
  w: int32[N, K]
  a: T[N]
  b: T[N]
outputs:
  y: T[M, N]
forward: y = sum(x * (w * a + b), K)
"""


@pytest.fixture
def launches(mlx, monkeypatch):
    """Each kernel that is called: its definition, and the shapes of its outputs."""
    found, make = [], mlx.module.fast.metal_kernel

    def metal_kernel(**definition):
        kernel = make(**definition)

        def call(**options):
            found.append((definition, options["output_shapes"]))
            return kernel(**options)

        return call

    monkeypatch.setattr(mlx.module.fast, "metal_kernel", metal_kernel)
    return found


@pytest.mark.parametrize("compiled", [False, True])
def test_frozen_weights_get_no_gradient(mlx, copied, launches, compiled):
    mx, layer = mlx.module, copied(SCALED_LAYER).scaled_layer
    x, a, b, w = (
        drawn(3, 5),
        drawn(4),
        drawn(4, seed=1),
        np.arange(20, dtype=np.int32).reshape(4, 5),
    )
    arrays, gradient = mlx.arrays([x, w, a, b]), mx.grad(lambda *own: layer(*own).sum())
    wanted = np.tile((w * a[:, None] + b[:, None]).sum(0), (3, 1))
    assert_close(mlx.numpy(gradient(*arrays)), wanted.astype(np.float64), conditioning=10)
    if compiled:
        launches.clear()
        assert mx.compile(gradient)(*arrays).shape == (3, 5)
    assert [shapes[0] for _, shapes in launches] == [(3, 4), (3, 5)]


def test_gradients_that_share_a_launch_still_do(mlx, copied, launches):
    mx, rms_norm = mlx.module, copied("rms_norm").rms_norm
    arrays, sizes = mlx.arrays([drawn(3, 9), drawn(9)]), {}
    rms_norm(*arrays)
    assert launches[0][1] == [(3, 9), (1,)], "nothing is saved outside a transform"
    for wrt in (0,), (1,), (0, 1):
        launches.clear()
        mx.grad(lambda *own: rms_norm(*own).sum(), wrt)(*arrays)
        sizes[wrt] = [[int(np.prod(shape)) for shape in shapes] for _, shapes in launches[1:]]
    assert sizes == {(0,): [[27, 1]], (1,): [[1, 9], [9]], (0, 1): [[27, 9], [9]]}


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int64"])
def test_a_cache_write_keeps_every_other_bit(mlx, op, dtype):
    bits = np.random.default_rng(0).integers(0, 256, (2, 9, 5 * np.dtype(dtype).itemsize), np.uint8)
    cache, keys = bits.view(dtype), (10 * drawn(2, 4, 5)).astype(dtype)
    wanted = cache.copy()
    wanted[:, [7, 0]] = keys[:, [0, 2]]
    arrays = mlx.arrays([cache, np.int32([7, -1, 0, 9]), keys])
    assert mlx.numpy(op(CACHE_UPDATE)(*arrays)).tobytes() == wanted.tobytes()
    assert mlx.numpy(arrays[0]).tobytes() == cache.tobytes()


def test_writing_a_token_copies_no_cache(mlx, op):
    mx, update = mlx.module, op(CACHE_UPDATE)
    cache, keys = mx.zeros((2, 2**15, 64), mx.float16), mx.ones((2, 1, 64), mx.float16)
    mx.eval(cache)
    mx.synchronize()
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    for slot in 5, 6:
        cache = update(cache, mx.array([slot]), keys)
        mx.eval(cache)
        mx.synchronize()
    assert mx.get_peak_memory() - before < cache.nbytes / 16
    assert cache[:, 4:8, 3].tolist() == [[0, 1, 1, 0]] * 2


def test_a_cache_that_mlx_cannot_index_is_refused(mlx, op):
    mx = mlx.module
    with pytest.raises(ValueError, match=r"must have under 2\*\*31 elements"):
        op(CACHE_UPDATE)(mx.zeros((2, 2**24, 64)), mx.array([0]), mx.ones((2, 1, 64)))


VIEWS = {
    "whole": lambda x: x,
    "cut": lambda x: x[:, :3],
    "transposed": lambda x: x.swapaxes(0, 2),
    "reversed": lambda x: x[::-1, :, ::-2],
}
STRIDED = {
    "rms_norm": (lambda f, x: f(x), lambda x: torch.rms_norm(x, x.shape[-1:], eps=1e-6)),
    "add": (lambda f, x: f(x, x[:1]), lambda x: x + x[:1]),
    "logsumexp": (lambda f, x: f(x, 0), lambda x: x.logsumexp(0)),
    "matmul": (lambda f, x: f(x, x.swapaxes(1, 2)), lambda x: x @ x.mT),
}


@pytest.mark.parametrize("name", STRIDED)
def test_strided_inputs_are_read_where_they_lie(mlx, copied, launches, name):
    function, (call, oracle), x = getattr(copied(name), name), STRIDED[name], drawn(4, 5, 12)
    for view in VIEWS.values():
        wanted = oracle(torch.tensor(view(x).copy()).double()).numpy()
        assert_close(mlx.numpy(call(function, view(mlx.array(x)))), wanted, conditioning=10)
    assert not any(definition["ensure_row_contiguous"] for definition, _ in launches)


def test_new_lengths_and_params_repeat_no_check_and_compile_nothing(
    mlx, copied, launches, monkeypatch
):
    module, checks = copied("rms_norm"), []
    real = module._host.CheckedCall.__init__
    for step, (rows, width) in enumerate([(3, 20), (4, 20), (70, 21), (9, 300)]):
        x, weight, eps = drawn(2, rows, width), drawn(width), 0.1 + step
        wanted = torch.rms_norm(
            torch.tensor(x).double(), [width], torch.tensor(weight).double(), eps
        )
        assert_close(mlx.numpy(module.rms_norm(*mlx.arrays([x, weight]), eps)), wanted.numpy())
        monkeypatch.setattr(
            module._host.CheckedCall, "__init__", lambda *a: checks.append(real(*a))
        )
    assert not checks
    assert len({definition["name"] for definition, _ in launches}) == 1


def test_a_repeated_call_is_still_checked(mlx, op):
    rms_norm, (x, weight) = op("rms_norm"), mlx.arrays([drawn(3, 9), drawn(9)])
    rms_norm(x, weight)
    with pytest.raises(ValueError, match="which disagree on N"):
        rms_norm(x, weight[:8])
    with pytest.raises(TypeError, match="`eps` must be a Python float, not str"):
        rms_norm(x, weight, "small")
    ids = mlx.array(np.int8([1, 2]))
    assert op("add")(ids, 100).tolist() == [101, 102]
    with pytest.raises(ValueError, match="is 300, which does not fit"):
        op("add")(ids, 300)


def test_an_old_mlx_is_refused(mlx, copied, monkeypatch):
    monkeypatch.setattr(mlx.module, "__version__", "0.32.4.dev20260901")
    with pytest.raises(RuntimeError, match=r"need MLX 0\.32\.5 or later, and this is 0\.32\.4"):
        copied("add").add(mlx.module.ones(2), 1)


def test_fast_math_is_refused(launcher):
    with pytest.raises(CompileError, match="Fast math drops NaN"):
        Library("#define __FAST_MATH__ 1\n" + launcher("add")._launcher._source)


def test_pytorch_compiles_only_what_it_launches(mps, copied, monkeypatch):
    sources, compile_shader = [], torch.mps.compile_shader
    monkeypatch.setattr(
        torch.mps, "compile_shader", lambda s: sources.append(s) or compile_shader(s)
    )
    copied("rms_norm").rms_norm(mps.array(drawn(3, 9)))
    assert [(s.count("[[kernel]]"), s.count("uint thread_index) {")) for s in sources] == [(1, 1)]
