"""Dimensions marked `?`, which broadcast as NumPy's axes do, whichever input has their size."""

import pytest
from against_torch import assert_matches, floats

from nuvecgen.codegen import load


def product(x, w, y, more=""):
    inputs = f"inputs: {{x: 'T[{x}]', w: 'T[{w}]'}}"
    return f"op: stretch\n{inputs}\noutputs: {{y: 'T[{y}]'}}\n{more}\nforward: y = x * w"


@pytest.mark.parametrize(
    ("declared", "calls"),
    [
        (("M?, N", "M, N?", "M, N"), [((1, 4), (3, 1)), ((3, 4), (3, 4)), ((4,), (3, 1))]),
        (("M?, N?", "M?, N?", "M, N"), [((1, 4), (3, 1)), ((3, 1), (1,)), ((1, 1), (0, 2))]),
        (
            ("..., M, N", "..., M?, N", "..., M, N"),
            [((2, 5, 3, 4), w) for w in [(5, 1, 4), (3, 4), (1, 4), (4,), (6, 1, 1, 1, 4)]],
        ),
        (("A?", "A?", "A", "ranks: {A: R}"), [((2, 1, 4), (1, 3, 4))]),
    ],
)
def test_against_torch(make, declared, calls):
    op = make(product(*declared))
    for x, w in calls:
        assert_matches(op, lambda x, w: x * w, (floats(*x), floats(*w, seed=1)))


def test_a_size_is_used_only_once_it_is_final(make):
    op = make("""
        op: late
        inputs: {x: "T[..., M?]", w: "T[..., M?]"}
        params: {scale: "float = M * size(...)"}
        outputs: {y: "T[..., M]"}
        forward: y = x * w * scale
    """)
    assert_matches(op, lambda x, w: x * w * 15, (floats(1, 1), floats(5, 3)))


def test_a_formula_can_set_the_size(write):
    op = load(write(product("M?, N", "N", "M, N", "sizes: {M: N + 1}")), "numpy")
    assert_matches(op, lambda x, w: (x * w).expand(4, 3), (floats(1, 3), floats(3)))
    with pytest.raises(ValueError, match="disagree on M"):
        op(floats(2, 3), floats(3))


def test_beside_a_placed_dimension(make):
    op = make(product("..., N @ axis", "..., N?", "..., N @ axis", "params: {axis: int}"))
    assert_matches(op, lambda x, w: x * w.T, (floats(3, 2, 4), floats(4, 1)), axis=0)
    with pytest.raises(ValueError, match=r"more in \.\.\. than `x`"):
        op(floats(3, 4), floats(2, 4, 3), axis=0)


@pytest.mark.parametrize(
    ("x", "w", "message"),
    [
        ((2, 4), (3, 1), "disagree on M"),
        ((3, 4), (1, 4), "disagree on M"),
        ((3, 1), (3, 4), "disagree on N"),
        ((3, 4), (4,), r"`w` must have shape \[M, N\]"),
    ],
)
def test_only_those_dimensions_stretch(write, x, w, message):
    with pytest.raises(ValueError, match=message):
        load(write(product("M?, N", "M, N?", "M, N")), "numpy")(floats(*x), floats(*w))
