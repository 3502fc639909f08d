"""The geometry of plots: scales, ticks and paths. A template draws them as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nuvecgen.codegen.review.curves import Curve
from nuvecgen.codegen.run.evaluator import Array

WIDTH, HEIGHT = 320, 210
LEFT, RIGHT, TOP, BOTTOM = 44, 310, 10, 186
CLIP = BOTTOM + 3
"""Marks are cut off here, short of the labels."""

_POLE = 8
"""Values this many times beyond the bulk of the others run off the plot."""
_JUMP = 6
"""A step this many times as tall as both of its neighbours is a jump, and is not joined."""
_LARGEST = 1e39


@dataclass(frozen=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True)
class Mark:
    series: str
    """value or derivative."""
    path: str


@dataclass(frozen=True)
class Chart:
    kind: str
    """line or dots."""
    title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    marks: list[Mark]
    x_axis: str
    y_axis: str
    """Each axis's quantity, range and scale, in words."""


@dataclass(frozen=True)
class Figure:
    input: str
    output: str
    held: str
    charts: list[Chart]
    worst: dict[str, str]
    """The largest error of each series, in words."""


def figure(curve: Curve) -> Figure:
    x, series = curve.x, {"value": curve.value, "derivative": curve.derivative}
    slope = f"\N{PARTIAL DIFFERENTIAL}{curve.output} / \N{PARTIAL DIFFERENTIAL}{curve.input}"
    across = _axis(curve.input, x[0], x[-1], "linear")
    charts = [
        _line_chart(curve.output, "value", x, curve.value.true, across),
        _line_chart(slope, "derivative", x, curve.derivative.true, across),
        _error_chart(x, {name: own.ulps for name, own in series.items()}, across),
    ]
    held = ", ".join(f"{name} = {_number(value)}" for name, value in curve.held.items())
    worst = {name: _worst(curve, own.ulps) for name, own in series.items()}
    return Figure(curve.input, curve.output, held, charts, worst)


def _axis(quantity: str, low: float, high: float, scale: str) -> str:
    return f"{quantity}, from {_number(float(low), 3)} to {_number(float(high), 3)}, {scale}"


def _line_chart(name: str, series: str, x: Array, y: Array, x_axis: str) -> Chart:
    y = np.where(np.abs(y) < _LARGEST, y, np.nan)
    low, high = _extent(y[np.isfinite(y)])
    across, up = _scale(x[0], x[-1], LEFT, RIGHT), _scale(low, high, BOTTOM, TOP)
    heights = np.clip(up(y), -HEIGHT, 2 * HEIGHT)
    steps = np.abs(np.diff(heights))
    beside = np.pad(np.nan_to_num(steps), 1)
    is_jump = (steps > _JUMP * np.maximum(beside[:-2], beside[2:]) + 2) | (steps > BOTTOM - TOP)
    is_joined = np.append(False, np.isfinite(steps) & ~is_jump)
    path = "".join(
        f"{'L' if joined else 'M'}{a:.1f} {b:.1f}{'' if joined else 'h0'}"
        for a, b, joined in zip(across(x), heights, is_joined, strict=True)
        if math.isfinite(b)
    )
    y_ticks = _ticks(_round_values(low, high), up)
    shown = y[(y >= low) & (y <= high)]
    scale = "linear; larger values run off" if shown.size < np.isfinite(y).sum() else "linear"
    y_axis = _axis(name, shown.min(), shown.max(), scale) if shown.size else f"{name}, never finite"
    marks = [Mark(series, path)]
    return Chart("line", series.capitalize(), _x_ticks(x), y_ticks, marks, x_axis, y_axis)


def _error_chart(x: Array, errors: dict[str, Array], x_axis: str) -> Chart:
    """The scale is linear near 0 and logarithmic beyond 1. An infinite error sits at the top."""
    largest = max(float(own[np.isfinite(own)].max(initial=1)) for own in errors.values())
    octaves = math.ceil(math.log2(largest))
    stride = octaves // 5 + 1
    values = [2.0**power for power in range(0, octaves + stride, stride)]
    across = _scale(x[0], x[-1], LEFT, RIGHT)
    linear = _scale(0, math.log2(1 + values[-1]), BOTTOM, TOP)

    def up(ulps: Array) -> Array:
        return linear(np.log2(1 + np.minimum(ulps, values[-1])))

    marks = []
    for series, own in reversed(errors.items()):
        dots = zip(across(x), up(own), strict=True)
        marks.append(Mark(series, "".join(f"M{a:.1f} {b:.1f}h0" for a, b in dots if b == b)))
    ticks = _ticks([0, *([0.5] if octaves < 3 else []), *(values[stride > 2 :])], up)
    y_axis = _axis("ULP", 0, values[-1], "logarithmic above 1")
    return Chart("dots", "Error in float32", _x_ticks(x), ticks, marks, x_axis, y_axis)


def _worst(curve: Curve, ulps: Array) -> str:
    if np.isnan(ulps).all():
        return "never finite"
    at = int(np.nanargmax(ulps))
    size = "not finite" if math.isinf(ulps[at]) else f"up to {_number(float(ulps[at]), 3)} ULP,"
    return f"{size} at {curve.input} = {_number(float(curve.x[at]))}" if ulps[at] else "no error"


def _extent(y: Array) -> tuple[float, float]:
    if not y.size:
        return -1, 1
    low, high = float(y.min()), float(y.max())
    lower, upper = map(float, np.percentile(y, [5, 95]))
    if 0 < _POLE * (upper - lower) < high - low:
        low, high = max(low, lower - (upper - lower)), min(high, upper + (upper - lower))
    is_flat = high - low <= 1e-6 * abs(high) + 1e-300
    margin = max(abs(high), 1) if is_flat else 0.06 * (high - low)
    return low - margin, high + margin


def _scale(low: float, high: float, start: float, end: float) -> Callable[[Array], Array]:
    return lambda values: start + (values - low) / (high - low) * (end - start)


def _round_values(low: float, high: float) -> list[float]:
    """Three to seven multiples of 1, 2 or 5 times a power of ten."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 6)
    first, last = math.ceil(low / step - 1e-4), math.floor(high / step + 1e-4)
    return [step * multiple for multiple in range(first, last + 1)]


def _x_ticks(x: Array) -> list[Tick]:
    return _ticks(_round_values(x[0], x[-1]), _scale(x[0], x[-1], LEFT, RIGHT))


def _ticks(values: Sequence[float], scale: Callable[[Array], Array]) -> list[Tick]:
    places = scale(np.array(values, float)).round(1).tolist()
    return [Tick(at, _number(float(value))) for at, value in zip(places, values, strict=True)]


def _number(value: object, digits: int = 4) -> str:
    if not isinstance(value, float):
        return str(value)
    precise = f"{value + 0.0:.{digits}g}"
    text = f"{value:.1e}".replace(".0e", "e") if "e" in precise else precise
    return (
        text.replace("e+0", "e")
        .replace("e+", "e")
        .replace("e-0", "e-")
        .replace("-", "\N{MINUS SIGN}")
    )
