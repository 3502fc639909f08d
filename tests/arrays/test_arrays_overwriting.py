"""Outputs that take the memory of inputs. The emulator faults on any race between threads."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from harness.arrays import draw, floats
from harness.bounds import assert_close, by_largest
from harness.case import Case
from harness.checks import assert_right
from harness.jax_oracle import Jax
from harness.ops import TARGETS, op_of
from harness.parameters import matrix

from nuvecgen.codegen import load
from nuvecgen.codegen.errors import SpecError

SPECS = Path(__file__).parent / "specs"
SLOTS = np.array([5, 0], "int32")
PAIR = """
op: pair
dtypes: {{T: {dtype}}}
inputs: {{a: "T[B, N]", b: "T[{b}]"}}
outputs: {{y: "T[B, N]", z: "T[{b}]"}}
overwrites: {{y: a, z: b}}
forward: |
  y = {y}
  z = {z}
"""

each_target = pytest.mark.parametrize("target", matrix(TARGETS))


def momentum_step(weight, velocity, slope):
    velocity = 0.5 * velocity + slope * weight
    return weight - 0.25 * velocity, velocity, 0.25 * velocity


def pair(tmp_path, target, y, z, b="B, N", dtype="float32"):
    (tmp_path / "pair.yaml").write_text(PAIR.format(y=y, z=z, b=b, dtype=dtype))
    return load(tmp_path / "pair.yaml", target)


@each_target
def test_values_and_derivatives_are_the_formulas(target):
    inputs = tuple(floats(3, 50, seed=seed) for seed in range(3))
    assert_right(Case(SPECS / "momentum_step.yaml", inputs, Jax(momentum_step)), target)
    inputs = (floats(2, 7, 4), SLOTS, floats(2, 2, 4))
    oracle = Jax(lambda cache, slots, keys: cache.at[:, slots].set(jnp.tanh(keys)))
    assert_right(Case(SPECS / "cache_update.yaml", inputs, oracle), target)


@each_target
def test_strided_inputs_change_and_their_neighbours_do_not(target):
    memory, slope = floats(6, 40), floats(20, 3)
    expected, weight, velocity = memory.copy(), memory[::2, ::2].T, memory[:3, ::-2].T
    expected[::2, ::2].T[...], expected[:3, ::-2].T[...], change = momentum_step(
        weight, velocity, slope
    )
    found = op_of(SPECS / "momentum_step.yaml", target)(weight, velocity, slope)
    assert found[0] is weight
    assert found[1] is velocity
    assert_close(memory, expected, by_largest)
    assert_close(found[2], change, by_largest)


@each_target
def test_an_input_that_shares_memory_is_read_first(target):
    weight, velocity = floats(70, 70), floats(70, 70, seed=1)
    expected = momentum_step(weight, velocity, weight.T)
    op_of(SPECS / "momentum_step.yaml", target)(weight, velocity, weight.T)
    assert_close(weight, expected[0], by_largest)


@each_target
def test_a_bad_call_changes_nothing(target):
    op, weight, frozen = op_of(SPECS / "momentum_step.yaml", target), floats(4), floats(4)
    frozen.flags.writeable = False
    for arguments, message in [
        ((weight, weight, floats(4)), "share memory"),
        ((weight, frozen, floats(4)), "must be a writeable"),
        ((weight, 1.0, floats(4)), "must be a writeable"),
        ((weight, floats(2, 4), floats(4)), r"\[2, 4\], so it cannot overwrite `weight`"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            op(*arguments)
    np.testing.assert_array_equal(weight, floats(4))


def test_a_put_is_one_launch_that_touches_only_its_slots():
    op, keys = op_of(SPECS / "cache_update.yaml", "metal"), floats(2, 2, 4)
    op(floats(2, 500, 4), SLOTS, keys)
    (launch,) = op.launches
    assert "cache" not in launch.slots
    assert launch.traffic.stored[-1] == keys.nbytes


def _mean(a):
    return a.mean(1, keepdims=True)


# y, z, the dimensions of b, and the same in NumPy.
HAZARDS = {
    "swap": ("b", "a", "B, N", lambda a, b: (b, a)),
    "unchanged": ("a", "b + sum(a, B)", "N", lambda a, b: (a, b + a.sum(0))),
    "read later": ("2 * a", "b + max(a, B)", "N", lambda a, b: (2 * a, b + a.max(0))),
    "running mean": (
        "a - mean(a, N) * b",
        "b + mean(a, N)",
        "B",
        lambda a, b: (a - _mean(a) * b[:, None], b + a.mean(1)),
    ),
    "broadcast": ("a * b", "b + 1", "N", lambda a, b: (a * b, b + 1)),
    "row": ("mean(a, N)", "a * b", "B, N", lambda a, b: (_mean(a) + 0 * a, a * b)),
    "scan": ("cumsum(a, N)", "b + a", "B, N", lambda a, b: (a.cumsum(1), b + a)),
    "put of its own elements": (
        "put(a, take(a, N=1), N=0)",
        "b",
        "B",
        lambda a, b: (np.c_[a[:, 1], a[:, 1:]], b),
    ),
    "put of normalized rows": (
        "put(a, a - mean(a, N), B, B=B - 1 - index(B))",
        "b",
        "B, N",
        lambda a, b: ((a - _mean(a))[::-1], b),
    ),
    "put beside a read": (
        "put(a, b, N=0)",
        "b + sum(a, N)",
        "B",
        lambda a, b: (np.c_[b, a[:, 1:]], b + a.sum(1)),
    ),
}
QUICK = {("swap", "metal"), ("running mean", "metal"), ("read later", "triton")}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(
            name,
            target,
            marks=[pytest.mark.exhaustive] * ((name, target) not in QUICK)
            + [pytest.mark.triton] * (target == "triton"),
        )
        for name in HAZARDS
        for target in ("triton", "metal")
    ],
)
def test_every_output_is_made_from_the_old_values(tmp_path, name, target):
    y, z, dims, reference = HAZARDS[name]
    op = pair(tmp_path, target, y, z, dims)
    for sizes in ({"B": 70, "N": 300}, {"B": 2, "N": 8300}, {"B": 1, "N": 66_000}):
        a, b = floats(*sizes.values()), floats(*map(sizes.get, dims.split(", ")), seed=1)
        expected = reference(a.astype(float), b.astype(float))
        op(a, b)
        assert_close(a, expected[0], by_largest)
        assert_close(b, expected[1], by_largest)


@each_target
def test_complex_parts_are_read_before_they_are_replaced(tmp_path, target):
    op = pair(tmp_path, target, "complex(imag(a), real(a))", "a * b", dtype="complex64")
    a, b = draw((3, 40), "complex64"), draw((3, 40), "complex64", seed=1)
    expected = a.imag + 1j * a.real, a * b
    op(a, b)
    assert_close(a, expected[0], by_largest)
    assert_close(b, expected[1], by_largest)


@pytest.mark.parametrize(
    "y",
    [
        "take(a, N=N - 1 - index(N))",
        "a + take(a, B=0)",
        "put(a, b, N, N=cast(a, int32))",
    ],
)
def test_a_race_is_refused(tmp_path, y):
    with pytest.raises(SpecError, match="`y` cannot overwrite `a`: one thread would read"):
        pair(tmp_path, "metal", y, "b")


def test_a_refusal_names_the_take_inside_a_callee(tmp_path):
    cause = r"The cause is `take\(z, V=target, fill=nan\)` in `cross_entropy`"
    (tmp_path / "head.yaml").write_text(
        "op: head\ninputs: {x: 'T[B, V]', t: 'int64[B]'}\noutputs: {loss: 'T[B]', p: 'T[B, V]'}\n"
        "overwrites: {p: x}\nforward: loss = cross_entropy(x, t); p = softmax(x, V)"
    )
    with pytest.raises(SpecError, match=cause):
        load(tmp_path / "head.yaml", "metal")


def _attend(g, k):
    weights = np.exp(g @ k.T / 16)
    return weights / weights.sum(1, keepdims=True) @ k


# The dimensions of g and of k, their shapes, y, and the same in NumPy.
SPARE_THREADS = {
    "one row": (
        ("N", ""),
        [((5,), ()), ((300,), ())],
        "g / maximum(sqrt(sum(g * g, N)), k)",
        lambda g, k: g / max(np.linalg.norm(g), k),
    ),
    "one scan": (("N", ""), [((5,), ())], "cumsum(g, N) * k", lambda g, k: g.cumsum() * k),
    "scalar": (("", ""), [((), ())], "g + k", lambda g, k: g + k),
    "wider than a tile": (
        ("Q, D", "K, D"),
        [((3, 300), (9, 300))],
        "sum(softmax(sum(g * k, D) / 16, K) * k, K)",
        _attend,
    ),
}


@each_target
@pytest.mark.parametrize("name", SPARE_THREADS)
def test_no_thread_reads_what_another_replaces(tmp_path, name, target):
    (own, other), calls, y, reference = SPARE_THREADS[name]
    (tmp_path / "spare.yaml").write_text(
        f"op: spare\ninputs: {{g: 'float32[{own}]', k: 'float32[{other}]'}}\n"
        f"outputs: {{y: 'float32[{own}]'}}\noverwrites: {{y: g}}\nforward: y = {y}"
    )
    op = load(tmp_path / "spare.yaml", target)
    for shapes in calls:
        g, k = (np.array(floats(*shape, seed=at)) for at, shape in enumerate(shapes))
        expected = reference(g.astype(float), k.astype(float))
        op(g, k)
        assert_close(g, expected, by_largest)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("updated: cache}", "updated: keys}", "Declare them alike"),
        ("updated: cache}", "updated: cach}", "not an input. Did you mean `cache`"),
        ("{updated:", "{cache:", "`cache` is not an output"),
        ("cache: T[B, L, D]", "cache: T[B, L, D] = 0", "Nothing fixes `L`"),
    ],
)
def test_a_bad_spec_is_refused(tmp_path, old, new, message):
    path = tmp_path / "cache_update.yaml"
    path.write_text((SPECS / path.name).read_text().replace(old, new))
    with pytest.raises(SpecError, match=message):
        load(path, "numpy")
