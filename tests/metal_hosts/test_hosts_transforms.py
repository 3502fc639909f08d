"""`vmap`, second derivatives and compilation, against the same transform of plain PyTorch."""

import numpy as np
import pytest
import torch
from harness.bounds import assert_close
from hosts_frameworks import Mlx

CENTRED = """
op: centred
inputs:
  x: T[...]
outputs:
  y: T[...]
forward: y = x - mean(x, ...)
"""
# Its VJP reads the saved sum, and not `x`.
ROOT_OF_SUM = """
op: root_of_sum
inputs:
  x: T[..., N]
outputs:
  y: T[...]
forward: y = sqrt(sum(x, N))
"""
ORACLES = {
    "rms_norm": lambda x, weight: torch.rms_norm(x, weight.shape, weight, 1e-6),
    "swiglu": lambda gate, up: torch.nn.functional.silu(gate) * up,
    "logsumexp": lambda x, axis: torch.logsumexp(x, axis),
    CENTRED: lambda x: x - x.mean(),
    ROOT_OF_SUM: lambda x: x.sum(-1).sqrt(),
}


def drawn(*shapes):
    random = np.random.default_rng(0)
    return [random.uniform(0.7, 1.3, shape).astype(np.float32) for shape in shapes]


class Reference:
    grad, vmap = staticmethod(torch.func.grad), staticmethod(torch.func.vmap)

    @staticmethod
    def jvp(function, primals, tangents):
        return torch.func.jvp(function, tuple(primals), tuple(tangents))[1]


@pytest.fixture
def agrees(host, op):
    """Holds `transform(framework, function)` of an op to that of its oracle in float64."""

    def agrees(spec, transform, *shapes, order=1):
        arrays = drawn(*shapes)
        found = transform(host, op(spec, order))(*host.arrays(arrays))
        wanted = transform(Reference, ORACLES[spec])(*(torch.tensor(a).double() for a in arrays))
        # Inputs and seeds are near 1, and so are the terms that a derivative adds up.
        assert_close(host.numpy(found), wanted.numpy(), conditioning=1)

    return agrees


def loss(function):
    return lambda *arguments: (function(*arguments) ** 2).mean()


def tangent(framework, function):
    """Along the first argument, in the direction of its square."""
    return lambda x, *rest: framework.jvp(lambda x: (function(x, *rest),), [x], [x * x])[0]


def weight_gradient(framework, function):
    return framework.grad(loss(function), 1)


VMAPS = {
    "rows": ("rms_norm", lambda h, f: h.vmap(f, (1, None)), (3, 2, 9), (9,)),
    "weights": ("rms_norm", lambda h, f: h.vmap(f, (None, 0)), (3, 9), (2, 9)),
    "nested": ("rms_norm", lambda h, f: h.vmap(h.vmap(f, (0, None))), (2, 3, 9), (2, 9)),
    "nothing": ("rms_norm", lambda h, f: h.vmap(f, (0, None)), (0, 3, 9), (9,)),
    "lower_rank": ("swiglu", lambda h, f: h.vmap(f, (None, 0)), (3, 9), (3, 9)),
    "axis": ("logsumexp", lambda h, f: h.vmap(lambda x: f(x, 0)), (2, 3, 9)),
    "coupled_batch": (CENTRED, lambda h, f: h.vmap(f), (2, 9)),
    "of_grad": ("rms_norm", lambda h, f: h.vmap(h.grad(loss(f)), (0, None)), (2, 3, 9), (9,)),
    "per_sample": ("rms_norm", lambda h, f: h.vmap(weight_gradient(h, f), (0, None)), (2, 9), (9,)),
    "under_grad": ("rms_norm", lambda h, f: weight_gradient(h, h.vmap(f, (0, None))), (2, 9), (9,)),
    "of_jvp": ("rms_norm", lambda h, f: h.vmap(tangent(h, f), (0, None)), (2, 3, 9), (9,)),
    "of_stretched_grad": ("swiglu", lambda h, f: h.vmap(weight_gradient(h, f)), (2, 3, 9), (2, 9)),
}


@pytest.mark.parametrize("case", VMAPS)
def test_vmap(agrees, case):
    agrees(*VMAPS[case])


def test_vmap_over_rows_is_one_launch(host, launcher, monkeypatch):
    module, launches = launcher("rms_norm"), []
    for backend in (module._host.MlxKernels, module._host.Mps):

        def launch(self, launch, *buffers, real=backend.launch):
            launches.append(launch)
            real(self, launch, *buffers)

        monkeypatch.setattr(backend, "launch", launch)
    host.vmap(module.rms_norm, (0, None))(*host.arrays(drawn((5, 3, 9), (9,))))
    # MLX first traces one sample, whose launch never runs.
    assert [launch.ints[1] for launch in launches] in ([15], [3, 15])


SECONDS = {
    "vjp_vjp": lambda h, f: h.grad(loss(h.grad(loss(f)))),
    "vjp_jvp": lambda h, f: tangent(h, h.grad(loss(f))),
    "jvp_vjp": lambda h, f: h.grad(loss(tangent(h, f))),
    "jvp_jvp": lambda h, f: tangent(h, tangent(h, f)),
}


@pytest.mark.parametrize("mode", SECONDS)
def test_second_derivatives(agrees, mode):
    agrees(ROOT_OF_SUM, SECONDS[mode], (8, 9), order=2)


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", SECONDS)
@pytest.mark.parametrize(("spec", "shape"), [("rms_norm", (9,)), ("swiglu", (3, 1))])
def test_second_derivatives_of_built_ins(agrees, mode, spec, shape):
    agrees(spec, SECONDS[mode], (3, 9), shape, order=2)
    agrees(spec, lambda h, f: h.vmap(SECONDS[mode](h, f), (0, None)), (2, 3, 9), shape, order=2)


@pytest.mark.parametrize("mode", SECONDS)
def test_a_second_derivative_needs_order_2(host, op, mode):
    with pytest.raises(RuntimeError, match="build `root_of_sum` with `--order 2`"):
        SECONDS[mode](host, op(ROOT_OF_SUM))(*host.arrays(drawn((8, 9))))


def test_a_gradient_that_reads_only_a_statistic_is_no_constant(host, op):
    gradient = host.grad(lambda x: op(ROOT_OF_SUM)(x).sum())
    with pytest.raises(RuntimeError, match="--order 2"):
        host.grad(lambda x: (gradient(x) + x).sum())(*host.arrays(drawn((8, 9))))


def test_a_third_derivative_raises(host, op):
    third = host.grad(loss(SECONDS["vjp_vjp"](host, op(ROOT_OF_SUM, 2))))
    with pytest.raises(RuntimeError, match="no third derivative"):
        third(*host.arrays(drawn((8, 9))))


def test_mlx_compile(mlx, copied):
    rms_norm = copied("rms_norm").rms_norm

    def step(x, weight):
        return mlx.module.value_and_grad(lambda w: rms_norm(x + x, w)[1, 2])(weight)

    compiled = mlx.module.compile(step)
    samples = [mlx.arrays([x * scale + 1, w]) for x, w in [drawn((3, 9), (9,))] for scale in (1, 3)]
    for arrays, eager in [(arrays, mlx.numpys(step(*arrays))) for arrays in samples]:
        for found, wanted in zip(mlx.numpys(compiled(*arrays)), eager, strict=True):
            assert np.isfinite(wanted).all()
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("case", [case for case in VMAPS if case != "nothing"])
def test_mlx_transforms_its_own_kernel_primitive(copied, case):
    """That primitive has no rules, so a transform that reached it would raise."""
    import mlx.core as mx
    from hosts_mlx import traced

    spec, transform, *shapes = VMAPS[case]
    module = copied(spec)
    function = transform(Mlx(), getattr(module, module.__name__.rpartition(".")[2]))
    wanted = transform(Reference, ORACLES[spec])(*map(torch.ones, shapes))
    arrays = [*map(mx.ones, shapes)]
    assert traced(lambda *_: mx.compile(function)(*arrays).shape, *arrays) == wanted.shape


def test_backward_saves_through_pytorch(mps, op):
    x, weight = (tensor.requires_grad_() for tensor in mps.arrays(drawn((3, 9), (9,))))
    scaled = x * 2
    y = op("rms_norm")(scaled, weight)
    found = torch.autograd.grad(y[0, 1], weight, retain_graph=True)[0]
    wanted = torch.autograd.grad(ORACLES["rms_norm"](scaled, weight)[0, 1], weight)[0]
    torch.testing.assert_close(found, wanted)
    scaled.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_torch_compile_runs_the_op_between_its_graphs(mps, op):
    (x, weight), function = mps.arrays(drawn((3, 9), (9,))), op("rms_norm")
    compiled = torch.compile(lambda x: function(x + 1, weight) * 2, backend="eager")
    torch.testing.assert_close(compiled(x), ORACLES["rms_norm"](x + 1, weight) * 2)


def test_a_tensor_on_another_device_is_refused(mps, op):
    with pytest.raises(ValueError, match="`weight` is on meta, and Metal kernels need it on mps"):
        op("rms_norm")(*mps.arrays(drawn((3, 9))), torch.ones(9, device="meta"))


def test_torchs_vhp_needs_no_third_derivative(mps, op):
    x, direction = mps.arrays(drawn((8, 9), (8, 9)))
    found, wanted = (
        torch.autograd.functional.vhp(loss(lambda x, f=f: f(x) + 1), x, direction)[1]
        for f in (op(ROOT_OF_SUM, 2), ORACLES[ROOT_OF_SUM])
    )
    torch.testing.assert_close(found, wanted)
