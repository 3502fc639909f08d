"""The numbers behind the plots, and where they are drawn."""

import re

import numpy as np
import pytest

from nuvecgen.codegen import load
from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.review import charts
from nuvecgen.codegen.review.curves import NoCurves, Series, sample_curves
from nuvecgen.codegen.review.example import choose_example
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.spec.library import find


def curves(word):
    spec = find(word)
    function = elaborate(spec)
    example = choose_example(spec, function.signature, Wishes())
    return sample_curves(spec, function, example, load(word, "numpy"))


def unary(formula, extra=""):
    return f"op: f\ninputs:\n  x: T[...]\noutputs:\n  y: T[...]\nforward: y = {formula}\n{extra}"


def points(chart):
    found = re.findall(r"[ML]([-\d.]+) ([-\d.]+)", chart.marks[0].path)
    return np.array(found, float).T


def test_a_ulp_is_the_spacing_of_float32_at_the_true_value():
    true = np.array([1, 1.5, -1000, 0, 1, 1e39, np.nan])
    single = true + np.array([2.0**-23, 2.0**-24, 2.0**-13, 2.0**-149, np.nan, np.inf, 0])
    np.testing.assert_equal(Series(true, single).ulps, [1, 0.5, 2, 1, np.inf, np.nan, np.nan])


def test_a_formula_that_cancels_shows_a_large_error(write):
    domain = "domain: {x: [0.0001, 0.001]}"
    (naive,), (stable,) = (curves(write(unary(f, domain))) for f in ("exp(x) - 1", "expm1(x)"))
    np.testing.assert_allclose(naive.value.true, np.expm1(naive.x), rtol=1e-14)
    np.testing.assert_allclose(naive.derivative.true, np.exp(naive.x), rtol=1e-14)
    assert naive.value.ulps.max() > 1000
    assert max(stable.value.ulps.max(), stable.derivative.ulps.max()) < 4


def test_each_input_gets_a_curve_with_the_others_held(write):
    along_x, along_gain = curves(
        write("""
            op: gained
            inputs:
              x: T[..., C]
              gain: T[C]
            params:
              shift: float = 2
            outputs:
              y: T[..., C]
            forward: y = sin(x) * gain + shift
        """)
    )
    assert (along_x.held, along_gain.held) == ({"gain": 1.5, "shift": 2}, {"x": 0.5, "shift": 2})
    np.testing.assert_allclose(along_x.derivative.single, 1.5 * np.cos(along_x.x), atol=1e-6)
    np.testing.assert_allclose(along_gain.derivative.true, np.sin(0.5))


@pytest.mark.parametrize(
    ("formula", "extra", "span"),
    [("sqrt(x)", "", (0, 6)), ("x", "domain: {x: [2, .inf]}", (2, 14)), ("x", "", (-6, 6))],
)
def test_the_span_is_where_the_op_is_defined(write, formula, extra, span):
    (curve,) = curves(write(unary(formula, extra)))
    assert (curve.x[0], curve.x[-1]) == span


@pytest.mark.parametrize(("name", "reason"), [("softmax", "elementwise"), ("less", "derivative")])
def test_says_why_there_is_no_plot(name, reason):
    with pytest.raises(NoCurves, match=reason):
        curves(name)


@pytest.mark.parametrize(
    ("axes", "extra", "reason"),
    [
        ("T[..., P]", "sizes: {P: 3}", "constrains"),
        ("T[..., N]", "require: [N > 1]", "constrains"),
        ("T[]", "", "share a dimension"),
        ("float64[...]", "", "float32"),
        ("T[...]", "domain: {x: [1, 1.00000001]}", "No range"),
    ],
)
def test_a_spec_that_leaves_no_room_for_a_plot_says_so(write, axes, extra, reason):
    with pytest.raises(NoCurves, match=reason):
        curves(write(unary("x * x", extra).replace("T[...]", axes)))


def test_an_op_whose_caller_picks_a_dtype_is_plotted():
    (curve,) = curves("convert")
    np.testing.assert_array_equal(curve.value.single, curve.x)


def test_axes_give_their_quantity_range_and_scale(write):
    value, slope, error = charts.figure(
        *curves(write(unary("x * x", "domain: {x: [1, 3]}")))
    ).charts
    assert {value.x_axis, slope.x_axis, error.x_axis} == {"x, from 1 to 3, linear"}
    assert (value.y_axis, slope.y_axis) == (
        "y, from 1 to 9, linear",
        "∂y / ∂x, from 2 to 6, linear",
    )
    assert error.y_axis == "ULP, from 0 to 1, logarithmic above 1"
    assert "run off" in charts.figure(*curves(write(unary("tan(x)")))).charts[0].y_axis


def test_a_line_agrees_with_its_ticks(write):
    chart = charts.figure(*curves(write(unary("x * x")))).charts[0]
    across, up = (
        {float(tick.label.replace("\N{MINUS SIGN}", "-")): tick.at for tick in ticks}
        for ticks in (chart.x_ticks, chart.y_ticks)
    )
    x = np.interp(np.sqrt(20), list(across), list(across.values()))
    assert np.interp(x, *points(chart)) == pytest.approx(up[20], abs=0.3)


@pytest.mark.parametrize(("formula", "pieces"), [("exp(x)", 1), ("floor(x)", 12), ("tan(x)", 5)])
def test_a_line_breaks_at_jumps_and_poles(write, formula, pieces):
    chart = charts.figure(*curves(write(unary(formula)))).charts[0]
    runs = [run for run in chart.marks[0].path.split("M") if "L" in run]
    assert len(runs) == pieces
    assert max(abs(float(t.label.replace("\N{MINUS SIGN}", "-"))) for t in chart.y_ticks) < 500


@pytest.mark.parametrize("formula", ["x * 0", "exp(x * 100)", "1e-30 * x", "1 / x", "x + 1e9"])
def test_awkward_curves_still_have_finite_coordinates(write, formula):
    for chart in charts.figure(*curves(write(unary(formula)))).charts:
        assert re.fullmatch(r"[-MLh\d. ]+", "".join(mark.path for mark in chart.marks))
        assert len(chart.y_ticks) > 1
        assert all(charts.TOP - 1 <= tick.at <= charts.BOTTOM + 1 for tick in chart.y_ticks)
