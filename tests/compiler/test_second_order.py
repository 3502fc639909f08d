"""Second derivatives against PyTorch's own, in all four orders of VJP and JVP."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from against_torch import as_tuple, floats
from click.testing import CliRunner
from fuzz_calls import Call, computing_in
from fuzz_specs import RandomSpec

from nuvecgen.cli import main
from nuvecgen.codegen import load
from nuvecgen.codegen.host.modes import SECOND_MODES
from nuvecgen.codegen.run.triton_cpu import device, record_launches
from nuvecgen.codegen.spec.library import builtin, builtin_names

second_order = functools.cache(functools.partial(load, order=2))


def differentiated(step, function, count):
    """`function` takes `count` tensors. The result takes those and then its seeds."""

    def derivative(*tensors):
        if step == "vjp":
            return torch.func.vjp(function, *tensors[:count])[1](tensors[count:])
        return torch.func.jvp(function, tensors[:count], tensors[count:])[1]

    return derivative


def assert_second_matches(op, reference, inputs, mode, tolerance=1e-4, **params):
    """`reference` has the integer inputs bound already."""
    arrays = [x for x in inputs if x.dtype.kind in "fc"]
    dtype = arrays[0].dtype

    def tensors(values):
        return tuple(torch.tensor(x.astype(np.result_type(x, np.float64))) for x in values)

    def like(tensor, seed):
        parts = (floats(*tensor.shape, seed=seed), floats(*tensor.shape, seed=seed + 50))
        real = np.finfo(dtype).dtype
        return (
            (parts[0] + 1j * parts[1]).astype(dtype)
            if tensor.is_complex()
            else parts[0].astype(real)
        )

    function, layers = (lambda *values: as_tuple(reference(*values))), []
    for step in mode.split("_"):
        sources = function(*tensors(arrays)) if step == "vjp" else tensors(arrays)
        layers.append([like(t, 10 * len(arrays) + at) for at, t in enumerate(sources)])
        function, arrays = differentiated(step, function, len(arrays)), arrays + layers[-1]
    expected = function(*tensors(arrays))

    exact = (name for name, x in zip(op.inputs, inputs, strict=False) if x.dtype.kind not in "fc")
    names = {f"{p}{name}" for name in exact for p in PREFIXES}

    def padded(step, values):
        remaining = iter(values)
        return [None if n in names else next(remaining) for n in op.operands(step).sources]

    found = op.second(mode, inputs, padded(mode[:3], layers[0]), padded(mode, layers[1]), **params)
    found = [x for n, x in zip(op.operands(mode).targets, found, strict=True) if n not in names]
    for ours, theirs in zip(found, expected, strict=True):
        theirs = theirs.numpy(force=True)
        ours = np.zeros_like(theirs) if ours is None else ours
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * (1 + abs(theirs).max()))


PREFIXES = ("", "grad_", "tangent_")
X, TARGET = floats(2, 3, 7), np.array([[1, -100, 6], [0, 3, 3]])


def layer_norm(x, weight, bias):
    centered = x - x.mean(-1, keepdim=True)
    return centered * (centered.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * weight + bias


def cross_entropy(logits):
    z, target = 3 * (logits / 3).tanh(), torch.tensor(TARGET)
    log_p = z - z.logsumexp(-1, keepdim=True)
    picked = log_p.gather(-1, target.clamp(min=0)[..., None])[..., 0]
    return -(0.9 * picked + 0.1 * log_p.mean(-1)) * (target >= 0)


def add_rms_norm(x, residual, weight):
    h = x + residual
    return h, h * (h.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


CASES = {
    "swiglu": (lambda a, b: a * a.sigmoid() * b, (X, floats(3, 1)), {}),
    "softmax": (lambda x: (x - x.logsumexp(1, keepdim=True)).exp(), (X,), {"axis": 1}),
    "layer_norm": (layer_norm, (X, floats(7), floats(7, seed=1)), {}),
    "add_rms_norm": (add_rms_norm, (X, floats(3, 7), floats(7)), {}),
    "cross_entropy": (cross_entropy, (X, TARGET), {"softcap": 3, "label_smoothing": 0.1}),
    "divide": (torch.divide, ((X + 1j * X[::-1]).astype("F"), (floats(7) + 2j).astype("F")), {}),
}


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        pytest.param(name, mode, marks=[pytest.mark.exhaustive] * (row % 4 != column))
        for row, name in enumerate(CASES)
        for column, mode in enumerate(SECOND_MODES)
    ],
)
def test_fused_ops(name, mode, target):
    reference, inputs, params = CASES[name]
    assert_second_matches(second_order(name, target), reference, inputs, mode, **params)


def gelu_tanh(x):
    return 0.5 * x * (1 + ((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)).tanh())


SMOOTH = "atan2 cos erf erfc erfinv exp exp2 expm1 log log1p log2 logaddexp rsqrt sigmoid sin"
ELEMENTWISE = {name: getattr(torch, name) for name in f"{SMOOTH} sqrt tan tanh xlogy".split()}
ELEMENTWISE |= {
    "gelu": lambda x: 0.5 * x * (1 + (x / 2**0.5).erf()),
    "gelu_tanh": gelu_tanh,
    # torch.pow's derivative is masked where b is 0, which loses the mixed second one.
    "pow": lambda a, b: (b * a.log()).exp(),
    "silu": lambda x: x * x.sigmoid(),
    "softplus": lambda x: x.exp().log1p(),
    "log_sigmoid": lambda x: x.sigmoid().log(),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_ops_at_zero_and_at_ties_too(name):
    """A rule may be written with `abs` or `maximum` where the op itself is smooth."""
    assert name in builtin_names()
    inputs = []
    for tensor in builtin(name).inputs:
        low, high = builtin(name).domain.get(tensor.name, (-3, 3))
        values = np.random.default_rng(len(inputs)).uniform(low, high, 12)
        has_zero = low < 0 and not (name == "atan2" and inputs)
        inputs.append(np.array([*values, 0.0 if has_zero else 0.5, 0.75]))
    op = second_order(name, "numpy")
    assert_second_matches(op, ELEMENTWISE[name], inputs, "vjp_vjp", 1e-9)


def cases(quick, total):
    slow = pytest.mark.exhaustive
    return [pytest.param(seed, marks=[slow] * (seed >= quick)) for seed in range(total)]


@pytest.mark.parametrize("seed", cases(1, 60))
def test_random_specs(seed, target, write):
    spec, mode = RandomSpec(seed), SECOND_MODES[seed % 4]
    call = Call(spec.text, {dim: min(max(n, 1), 9) for dim, n in spec.sizes.items()}, seed)
    call.is_absent.clear()
    inputs = call.arguments("float32")[0]
    op = load(write(spec.text), target, order=2)
    reference = call.function(inputs, "xuvhw", "float32", torch.float64)
    with computing_in(torch.float64):
        assert_second_matches(op, reference, [*inputs.values()], mode, 1e-3, **call.params)


CARRIED = """
op: carried
inputs:
  x: T[S, N]
  gate: T[S]
outputs:
  y: T[S]
forward: |
  h = tanh(x + gate * previous(h, S) - mean(previous(h, S), N))
  y = sum(h * x, N)
"""


@pytest.mark.parametrize(
    "mode",
    [pytest.param(m, marks=[pytest.mark.exhaustive] * (m != "jvp_vjp")) for m in SECOND_MODES],
)
def test_carried_state(mode, target, write):
    def reference(x, gate):
        h, found = torch.zeros_like(x[0]), []
        for own, factor in zip(x, gate, strict=True):
            h = (own + factor * h - h.mean()).tanh()
            found.append(h @ own)
        return torch.stack(found)

    op = load(write(CARRIED), target, order=2)
    assert_second_matches(op, reference, [floats(5, 3), floats(5)], mode)


def test_a_surrogate_rule_is_what_is_differentiated(write):
    text = "op: f\ninputs:\n  x: T[...]\noutputs:\n  y: T[...]\nforward: y = floor(x)\n"
    op = load(write(f"{text}surrogate: true\nvjp: grad_x = grad_y * cos(x)\n"), "numpy", order=2)
    assert_second_matches(op, torch.sin, (X,), "vjp_vjp")


def test_load_names_its_option():
    with pytest.raises(ValueError, match="order=2"):
        load("sin", "numpy").second("vjp_vjp", (X,), (X,), (X,))


def test_the_flag_and_the_setting_build_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = functools.partial(CliRunner().invoke, main)
    assert run(["build", "sin", "--order", "2"]).exit_code == 0
    assert "--order 2" in (tmp_path / "generated/triton_ops/sin.py").read_text().split("\n")[1]
    assert run(["build", "sin", "--check"]).exit_code == 1
    (tmp_path / "pyproject.toml").write_text("[tool.nuvecgen]\norder = 2\n")
    assert run(["build", "sin", "--check"]).exit_code == 0
    assert run(["build", "sin", "--order", "3"]).exit_code == 2


@pytest.mark.triton
class TestUnderAutograd:
    def function(self, name):
        return getattr(second_order(name, "triton").module, name)

    def leaves(self, *shapes):
        arrays = (floats(*shape, seed=at) for at, shape in enumerate(shapes))
        return tuple(torch.tensor(x, device=device()).double().requires_grad_() for x in arrays)

    @pytest.mark.parametrize(
        ("name", "shapes"),
        [
            ("softmax", [(2, 3)]),
            ("layer_norm", [(2, 3), (3,), (3,)]),
            ("layer_norm", [(2, 3)]),
            ("add_rms_norm", [(2, 3), (3,), (3,)]),
            ("add", [(2,), ()]),
        ],
    )
    def test_gradgradcheck(self, name, shapes):
        function, leaves = self.function(name), self.leaves(*shapes)
        assert torch.autograd.gradgradcheck(
            function, leaves, check_fwd_over_rev=True, fast_mode=True
        )

    def test_a_gradient_penalty(self):
        def penalised(norm):
            x, weight = self.leaves((4, 5), (5,))
            (slope,) = torch.autograd.grad(norm(x, weight).sin().sum(), x, create_graph=True)
            return torch.autograd.grad(slope.square().sum(), (x, weight))

        expected = penalised(lambda x, weight: F.rms_norm(x, (5,), weight, 1e-6))
        torch.testing.assert_close(penalised(self.function("rms_norm")), expected)

    def test_a_hessian_vector_product(self):
        x, v = (leaf.detach() for leaf in self.leaves((2, 5), (2, 5)))
        ours, theirs = (
            torch.autograd.functional.hvp(lambda x, f=f: f(x).square().sum(), x, v)[1]
            for f in (self.function("log_softmax"), lambda x: x.log_softmax(-1))
        )
        torch.testing.assert_close(ours, theirs)

    def test_double_backward_is_one_launch(self):
        (x,) = self.leaves((2, 5))
        y = self.function("softmax")(x)
        (slope,) = torch.autograd.grad(y, x, torch.rand_like(y), create_graph=True)
        with record_launches() as launches:
            torch.autograd.grad(slope, x, torch.rand_like(slope))
        assert len(launches) == 1

    def test_a_third_derivative_raises_in_forward_mode(self):
        (x,) = self.leaves((3,))
        function = self.function("tanh")
        for _ in range(3):
            function = functools.partial(lambda f, x: torch.func.jvp(f, (x,), (x,))[1], function)
        with pytest.raises(RuntimeError, match="no third derivative"):
            function(x.detach())

    def test_a_third_derivative_raises(self):
        (x,) = self.leaves((3,))
        value = self.function("tanh")(x)
        for _ in range(2):
            (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)
        with pytest.raises(RuntimeError, match="no third derivative"):
            value.sum().backward()
