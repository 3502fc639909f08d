"""Results that must share memory or must not, and draws that must differ."""

import itertools
import random as seeded

import numpy as np
import pytest
import torch
import torch_hosts
from pytorch_subjects import function_of, module_of, random
from torch_hosts import SEEDED, TRANSFORMS, VIEWS

from nuvecgen.codegen import load
from nuvecgen.codegen.host.overwriting import _meet
from nuvecgen.codegen.run.triton_cpu import device

pytestmark = pytest.mark.triton


def to(tensor):
    return tensor.to(device())


@pytest.fixture
def op(tmp_path):
    def op(text):
        (tmp_path / "op.yaml").write_text(text)
        return getattr(load(tmp_path / "op.yaml").module, text.split()[1])

    torch.compiler.reset()
    return op


def compiled(**options):
    def transform(function, x):
        torch.compiler.reset()
        function = torch.compile(function, fullgraph=True, **{"backend": "aot_eager"} | options)
        with torch.inference_mode():
            plain = function(x)
        return plain, TRANSFORMS["autograd"](function, x)

    return transform


TRACERS = {
    "compile": compiled(),
    "dynamic": compiled(dynamic=True),
    "compiled vmap": lambda f, x: compiled()(lambda x: TRANSFORMS["vmap"](f, x), x),
}


@pytest.mark.parametrize("transform", [*TRANSFORMS, *TRACERS])
@pytest.mark.parametrize("name", VIEWS)
def test_a_write_through_a_view_reaches_its_base(name, transform):
    way = (TRANSFORMS | TRACERS)[transform]
    torch_hosts.assert_writes_reach_the_base(function_of, to, name, way)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", VIEWS)
def test_a_write_through_a_view_under_inductor(name):
    torch_hosts.assert_writes_reach_the_base(function_of, to, name, compiled(backend="inductor"))


@pytest.mark.parametrize(
    ("more", "slope"), [("no_grad: [x]", 0), ("surrogate: true\nvjp: grad_x = 2 * grad_y", 2)]
)
def test_a_view_keeps_the_derivative_of_its_spec(op, more, slope):
    tensors = "inputs: {x: 'T[N]'}\noutputs: {y: 'T[N]'}"
    same = op(f"op: same\n{tensors}\nviews: [y]\nforward: y = x\n{more}")
    x = random(3).requires_grad_()
    assert torch.autograd.grad((same(x) + x).sum(), x)[0].tolist() == [1 + slope] * 3


@pytest.mark.parametrize("kind", SEEDED)
def test_vmap_draws_for_each_sample(op, kind):
    torch_hosts.assert_a_draw_for_each_sample(op(SEEDED[kind]), to, kind)


def test_a_seed_with_another_use_is_refused(op):
    torch_hosts.assert_a_seed_with_another_use_is_refused(op, to)


def test_a_compiled_vmap_draws_what_an_eager_one_does():
    dropout, x = function_of("dropout"), random(3, 40)

    def masked(x, seed):
        return torch.func.vmap(lambda x: dropout(x, 0.5, seed), randomness="different")(x)

    function = torch.compile(masked, backend="aot_eager", fullgraph=True)
    for seed in (1, 2, 2**62):
        assert torch.equal(function(x, seed), masked(x, seed))
        assert not torch.equal(*(masked(x, seed)[:2] == 0))


@pytest.mark.parametrize("wrapped", [lambda f: f, torch.func.vmap], ids=["plain", "vmap"])
def test_equal_gradients_are_two_tensors(wrapped):
    x, pull_back = random(3, 4), module_of("add").add_vjp
    for _ in range(3):
        first, second = wrapped(lambda x: pull_back((x, x), (x,)))(x)
        first.zero_()
        assert torch.equal(second, x)


def test_overwritten_inputs_that_overlap_are_refused(op):
    tensors = "inputs: {a: 'T[N]', b: 'T[N]'}\noutputs: {y: 'T[N]', z: 'T[N]'}"
    swap = op(f"op: swap\n{tensors}\noverwrites: {{y: a, z: b}}\nforward: y = b; z = a")
    memory = to(torch.arange(6.0))
    with pytest.raises(ValueError, match="share memory"):
        swap(memory[:4], memory[2:])
    swap(memory[::2], memory[1::2])
    assert memory.tolist() == [1, 0, 3, 2, 5, 4]


def test_overlap_is_found_as_numpy_finds_it():
    generator, memory = seeded.Random(0), torch.zeros(200)

    def view():
        base = generator.choice([memory, memory.view(torch.float16)])
        shape, strides = ([generator.randint(1, top) for _ in "ab"] for top in (4, 12))
        return base.as_strided(shape, strides, generator.randrange(30))

    for a, b in itertools.combinations([view() for _ in range(40)], 2):
        assert _meet(a, b) == np.shares_memory(a.numpy(), b.numpy())
