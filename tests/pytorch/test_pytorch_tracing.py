"""torch.compile and torch.export, which must keep the whole graph and its symbolic sizes."""

import functools
import io
import re
from pathlib import Path

import pytest
import torch
import torch._dynamo
from pytorch_subjects import (
    assert_same,
    each,
    function_of,
    gradients,
    loss,
    module_of,
    random,
    subject,
)
from registry_oracles import ORACLES
from torch.autograd import forward_ad
from torch.func import grad, jvp, vmap
from torch.fx.experimental.proxy_tensor import make_fx

pytestmark = pytest.mark.triton


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@each("add", "cross_entropy", "dtype param", "groups", "numbers", "take_along_axis", "two axes")
def test_compile_with_dynamic_shapes(name):
    op = subject(name)
    found = gradients(compiled(op.ours, dynamic=True), op.leaves())
    assert_same(found, gradients(op.oracle, op.leaves()))


@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_graph_serves_every_size():
    """These sizes take different kernels, which is the launcher's affair."""
    norm, op = function_of("rms_norm"), subject("rms_norm")
    function = compiled(lambda x, w: (norm(x, w),), dynamic=True)
    for rows, width in [(3, 6), (5, 40), (2, 8200)]:
        leaves = op.leaves((random(rows, width), random(width)))
        assert_same(gradients(function, leaves), gradients(op.oracle, leaves))


@torch._dynamo.config.patch(error_on_recompile=True)
def test_sizes_stay_symbolic_as_params_and_numbers():
    norm, divide = function_of("group_norm"), function_of("divide")
    function = compiled(lambda x: divide(norm(x, groups=x.shape[1]), len(x)), dynamic=True)
    for x in (random(2, 3, 7), random(4, 5, 6)):
        assert_same(function(x), ORACLES["group_norm"](x, groups=x.shape[1]) / len(x))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["add", "add_rms_norm", "broadcast", "cross_entropy", "numbers"])
def test_inductor(name):
    op = subject(name)

    def between_other_ops(function):
        return lambda first, *others: tuple(y.sin() for y in function(first.cos(), *others))

    found = gradients(compiled(between_other_ops(op.ours), "inductor", dynamic=True), op.leaves())
    assert_same(found, gradients(between_other_ops(op.oracle), op.leaves()))


def _forward_mode(function, x, weight):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()), weight)[0]).tangent


TRANSFORMS = {
    "forward mode": _forward_mode,
    "vmap": lambda f, x, w: vmap(f, (0, None))(x, w),
    "jvp": lambda f, x, w: jvp(f, (x, w), (x.cos(), w.cos())),
    "per-sample gradients": lambda f, x, w: vmap(grad(lambda w, x: loss(f(x, w))), (None, 0))(w, x),
}


@pytest.mark.parametrize("way", TRANSFORMS)
def test_transforms_inside_compile(way):
    op, transform = subject("rms_norm"), TRANSFORMS[way]
    assert_same(compiled(transform)(op.ours, *op.inputs), transform(op.oracle, *op.inputs))


def test_forward_mode_inside_compile_beside_a_weight_that_trains():
    op = subject("rms_norm")
    inputs = op.inputs[0], op.leaves()[1]
    found = compiled(lambda *xs: _forward_mode(op.ours, *xs).detach())(*inputs)
    assert_same(found, _forward_mode(op.oracle, *inputs))


def test_the_derivative_functions_compile():
    module, (x, weight), seed = (
        module_of("rms_norm"),
        subject("rms_norm").inputs,
        random(3, 6).cos(),
    )

    @compiled
    def both():
        pulled = module.rms_norm_vjp((x, weight), (seed,), wrt=["weight"])
        return pulled, module.rms_norm_jvp((x, weight), (seed, None))

    (nothing, grad_weight), tangents = both()
    assert nothing is None
    assert_same(grad_weight, torch.func.vjp(ORACLES["rms_norm"], x, weight)[1](seed)[1])
    assert_same(tangents, jvp(ORACLES["rms_norm"], (x, weight), (seed, 0 * weight))[1])


def test_compile_under_inference_mode():
    op = subject("rms_norm")
    with torch.inference_mode():
        assert_same(compiled(op.ours)(*op.inputs), op.oracle(*op.inputs))


def test_a_second_derivative_through_compiled_code_raises():
    op = subject("rms_norm")
    leaves = op.leaves()
    total = loss(compiled(op.ours)(*leaves))
    with pytest.raises(RuntimeError, match=r"double backward|create_graph"):
        (total + torch.autograd.grad(total, leaves, create_graph=True)[0].square().sum()).backward()


def test_the_example_in_the_docs(monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/pytorch.md").read_text()
    # Inductor takes half a minute to start on a CPU.
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names := {})
    assert names["per_sample"].shape == (4, 64)


def test_a_bad_call_is_reported_when_it_is_traced():
    with pytest.raises(Exception, match="which disagree on N"):
        compiled(function_of("rms_norm"))(random(3, 6), random(5))


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
@each("cross_entropy", "numbers", "two axes")
def test_an_export_runs_and_trains(name, strict):
    op = subject(name)
    program = torch.export.export(Module(op.ours), op.inputs, strict=strict)
    op.check(lambda f: gradients(program.module() if f is op.ours else f, op.leaves()))


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_an_export_is_saved_with_free_sizes_and_keeps_its_derivatives(is_decomposed):
    op, (rows, width) = subject("rms_norm"), torch.export.dims("rows", "width")
    sizes = (({0: rows, 1: width}, {0: width}),)
    program = torch.export.export(Module(op.ours), op.leaves(), dynamic_shapes=sizes)
    file = io.BytesIO()
    torch.export.save(program.run_decompositions() if is_decomposed else program, file)
    loaded, inputs = torch.export.load(file).module(), (random(5, 9), random(9))
    assert_same(gradients(loaded, op.leaves(inputs)), gradients(op.oracle, op.leaves(inputs)))
    for transform in (TRANSFORMS["jvp"], lambda f, *xs: grad(lambda x: loss(f(x, xs[1])))(xs[0])):
        assert_same(transform(loaded, *inputs), transform(op.oracle, *inputs))


def test_a_trace_before_dispatch_holds_the_launch():
    op, others = subject("rms_norm"), (random(3, 6), random(6))
    graph = make_fx(lambda x, weight: op.ours(x, weight), pre_dispatch=True)(*op.inputs)
    assert_same(graph(*others), op.oracle(*others))


def test_broadcasting_puts_no_guard_on_a_free_size():
    multiply, rows = function_of("multiply"), torch.export.Dim("rows")
    module, sizes = Module(multiply), (({0: rows}, None),)
    program = torch.export.export(module, (random(3, 6), random(6)), dynamic_shapes=sizes)
    assert_same(program.module()(random(6, 6), random(6)), random(6, 6) * random(6))


def test_a_size_may_depend_on_the_data():
    add, norm, x = function_of("add"), function_of("rms_norm"), random(5, 6)
    module = Module(lambda x: norm(add(x[x[:, 0] > 0], x[0]), x[1]))
    found = torch.export.export(module, (x,)).module()(-x)
    assert_same(found, ORACLES["rms_norm"](-x[x[:, 0] < 0] - x[0], -x[1]))


@each("add", "rms_norm")
def test_a_trace_of_both_passes_holds_the_launches(name):
    """A tracer that missed them would record only the allocation of their results."""
    op = subject(name)
    graph = make_fx(lambda *leaves: gradients(op.ours, leaves))(*op.leaves())
    others = op.leaves([x.flatten().roll(1).view(x.shape) for x in op.inputs])
    assert_same(graph(*others), gradients(op.oracle, others))


@each("add")
def test_the_operators_keep_pytorchs_rules(name):
    op, calls = subject(name), []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            calls.extend([(function, args)] * (function.namespace == "nuvecgen"))
            return function(*args, **kwargs or {})

    with Recorder():
        gradients(op.ours, op.leaves())
    assert calls
    for function, (mode, wanted, tensors, *params) in calls:
        arguments = (mode, wanted, [t if t is None else t.detach() for t in tensors], *params)
        torch.library.opcheck(function, arguments, test_utils=["test_schema", "test_faketensor"])
