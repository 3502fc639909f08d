"""Inputs that are lists, and ops with no tensor input, through specs from outside the registry."""

import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner
from harness.arrays import floats
from harness.bounds import assert_close, by_largest
from harness.case import Case
from harness.checks import assert_right
from harness.jax_oracle import Jax
from harness.ops import TARGETS, op_of
from harness.parameters import matrix

from nuvecgen.cli import main
from nuvecgen.codegen import load
from nuvecgen.codegen.errors import SpecError

SPECS = Path(__file__).parent / "specs"
WIDTHS = (5, 1, 40)
INPUTS = ([floats(2, 3, n) for n in WIDTHS], [floats(n) for n in WIDTHS], floats(3))

each_target = pytest.mark.parametrize("target", matrix(TARGETS))


def normalized_join(xs, gates, gain):
    lengths = [jnp.linalg.norm(x, axis=-1, keepdims=True) + 0 * x for x in xs]
    parts = [x / length * gate for x, length, gate in zip(xs, lengths, gates, strict=True)]
    return jnp.concatenate(parts, -1) * gain[:, None], jnp.concatenate(lengths, -1)


@each_target
def test_two_lists_two_outputs_and_a_shared_input(target):
    assert_right(Case(SPECS / "normalized_join.yaml", INPUTS, Jax(normalized_join)), target)


@each_target
def test_members_can_lack_the_joined_dimension(target):
    xs = [floats(3, 70, seed=seed) for seed in range(3)]
    oracle = Jax(lambda xs: jnp.sin(jnp.stack(xs, -1)))
    assert_right(Case(SPECS / "pile.yaml", (xs,), oracle), target)


@each_target
def test_a_member_with_no_tangent_gives_zeros(target):
    op, xs = op_of(SPECS / "pile.yaml", target), [floats(4), floats(4, seed=1)]
    (tangent,) = op.jvp((xs,), ([None, xs[0]],))
    assert_close(tangent, np.stack([0 * xs[0], np.cos(xs[1]) * xs[0]], -1), by_largest)
    assert op.jvp((xs,), (None,)) == op.jvp((xs,), ([None, None],)) == (None,)
    assert op.vjp((xs,), (None,)) == op.vjp((xs,), (tangent,), wrt=[]) == (None,)


@each_target
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda xs: xs[0], TypeError, "`xs` takes a list or a tuple"),
        (lambda xs: [], ValueError, "one or more members"),
        (lambda xs: [xs[0], xs[1][:2]], ValueError, r"\[2, 1\] for member 1 and \[4, 1\]"),
        (lambda xs: [xs[0], xs[1][None]], ValueError, "only along axis 1"),
        (lambda xs: [xs[0], xs[1].astype("float16")], TypeError, "Member 1 is .*float16"),
        (lambda xs: [xs[0], None], TypeError, "`xs` must be a"),
    ],
)
def test_a_bad_list_is_refused(target, change, error, message):
    with pytest.raises(error, match=message):
        op_of(SPECS / "pile.yaml", target)(change([floats(4), floats(4, seed=1)]))


@each_target
def test_lists_and_cotangents_must_fit(target):
    op = op_of(SPECS / "normalized_join.yaml", target)
    with pytest.raises(ValueError, match="`gates` takes 3 members, not 2"):
        op(INPUTS[0], INPUTS[1][:2], INPUTS[2])
    with pytest.raises(ValueError, match=r"`grad_y` must have shape \[2, 3, 46\]"):
        op.vjp(INPUTS, (floats(2, 3, 47), None))


def test_concatenate_moves_each_byte_once():
    op, xs = op_of("concatenate", "metal"), [floats(8, width) for width in (64, 3, 128)]
    y = op(xs, axis=1)
    for run in (lambda: op(xs, axis=1), lambda: op.vjp((xs,), (y,), axis=1)):
        run()
        moved = [(own.traffic.loaded[0], own.traffic.stored[-1]) for own in op.launches]
        assert moved == [(x.nbytes, x.nbytes) for x in xs]


@each_target
def test_an_op_with_no_input(target):
    op = op_of(SPECS / "sinusoids.yaml", target)
    oracle, params = Jax(lambda: jnp.sin(jnp.arange(9) * 0.5)), {"length": 9, "dtype": "float16"}
    assert_right(Case(SPECS / "sinusoids.yaml", (), oracle, params), target)
    assert op.vjp((), (floats(9),), length=9) == ()
    assert op.jvp((), (), length=9) == (None,)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("joined: P\n", "", "Add `joined: N`"),
        ("joined: P", "joined: Q", "`Q` must be one whole axis"),
        ("list[T[...]]", "T[...]", "needs an input that is a list"),
        ("list[T[...]]", "list[T[...] = 1]", "Only an input with no default"),
        ("y: T[..., P]", "y: list[T[..., P]]", "Only an input with no default"),
        ("sin(xs)", "concatenate(xs)", "takes a list, so no formula can call it"),
    ],
)
def test_a_bad_spec_is_refused(tmp_path, old, new, message):
    (tmp_path / "pile.yaml").write_text((SPECS / "pile.yaml").read_text().replace(old, new))
    with pytest.raises(SpecError, match=message):
        load(tmp_path / "pile.yaml", "numpy")


@pytest.mark.exhaustive
@pytest.mark.parametrize("command", ["check", "explain", "report", "bench"])
def test_the_commands_take_these_specs(tmp_path, command):
    specs = (*map(str, sorted(SPECS.glob("*.yaml"))), "concatenate", "full", "constant")
    if command == "bench":
        # It turns Triton's interpreter off, which only a new process can do.
        subprocess.run([sys.executable, "-m", "nuvecgen.cli", command, *specs], check=True)
        return
    for spec in specs:
        options = ["-o", str(tmp_path / Path(spec).stem)] if command == "report" else []
        result = CliRunner().invoke(main, [command, spec, *options])
        assert result.exit_code == 0, (spec, result.output, result.exception)


def test_derivative_files_keep_the_keys(tmp_path):
    specs = [SPECS / f"{name}.yaml" for name in ("pile", "momentum_step", "sinusoids")]
    options = ["--target", "metal", "-o", str(tmp_path)]
    assert CliRunner().invoke(main, ["build", *map(str, specs), *options]).exit_code == 0
    for spec in specs:
        again = load(tmp_path / "derivatives" / spec.name, "numpy")
        assert again.interface == op_of(spec, "numpy").interface
