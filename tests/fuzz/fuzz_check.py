"""Holds a spec against `fuzz_reference` at one random call: value, VJP and JVP."""

import contextlib
import io
import math
import re
import tempfile
from functools import cache, partial
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import torch
from fuzz_lists import random_call

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.review.terminal import print_explanation
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.schedule import cut_chunks, cut_cycles
from nuvecgen.codegen.spec.library import read

# As a share of a result's largest element.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
_MOVES_ELEMENTS = r"take\(|put\(|scatter_add\(|concat\(|stack\("


def check(text, sizes, seed, target):
    try:
        _check(text, sizes, seed, target)
    except SpecError as error:
        # Only a formula that moves elements may be refused the memory of an input.
        if "cannot overwrite" not in str(error) or not re.search(_MOVES_ELEMENTS, text):
            raise
        _check(re.sub(r"overwrites: .*\n", "", text), sizes, seed, target)


def _check(text, sizes, seed, target):
    if target == "explain":
        _explain(text)
    else:
        with _small_chunks(sizes):
            op = loaded(text, target)
        compare(random_call(text, sizes, seed), op, target)


@contextlib.contextmanager
def _small_chunks(sizes):
    """So that a small call takes several."""
    elements = math.prod(sizes[dim] for dim in ("...", "A", "M", "N"))
    with (
        mock.patch.multiple(cut_chunks, _MOST_ELEMENTS=max(elements // 3, 8), _TILE=1),
        mock.patch.object(cut_cycles, "_LEAST_ELEMENTS", 1),
    ):
        yield


def compare(call, op, target):
    dtype = "float32" if (target, call.dtype) == ("metal", "float64") else call.dtype

    @cache
    def expected(precision):
        """At clean values, which no poison can have reached."""
        return call.expected(call.arguments(dtype), dtype, precision)

    arguments = call.arguments(dtype)
    call.poison(arguments, dtype)
    found = _flattened(call.results(op, arguments), expected(torch.float64))
    for label, theirs in _flattened(expected(torch.float64)).items():
        single = partial(lambda label: _flattened(expected(torch.float32))[label], label)
        _assert_close(label, found[label], theirs, single, dtype)


def _flattened(results, like=None):
    """With an entry for each member of a list, and zeros for None."""
    flat = {}
    for label, model in (like or results).items():
        found = results[label]
        if isinstance(model, list):
            members = found or [None] * len(model)
            pairs = {f"{label}[{n}]": own for n, own in enumerate(zip(members, model, strict=True))}
        else:
            pairs = {label: (found, model)}
        flat |= {n: np.zeros_like(y) if x is None else x for n, (x, y) in pairs.items()}
    return flat


def _assert_close(label, ours, theirs, in_float32, dtype):
    assert ours.shape == theirs.shape, f"{label} has the shape {ours.shape}"
    assert np.isfinite(theirs).all(), f"PyTorch's {label} is not finite"
    largest = np.abs(theirs).max(initial=0)
    allowed = max(TOLERANCES[dtype], TOLERANCES[ours.dtype.name]) * (1 + largest)
    # A result too large for its dtype is rightly infinite.
    fits = np.abs(theirs) < 0.99 * float(ml_dtypes.finfo(ours.dtype).max)
    error = np.abs(ours.astype(np.float64) - theirs)[fits].max(initial=0)
    assert np.isfinite(error), f"{label} is not finite in {dtype}"
    if error > allowed and dtype != "float64":
        # The formula may be ill-conditioned, and then PyTorch's own float32 shows it.
        allowed += 8 * np.abs(in_float32() - theirs).max(initial=0)
    assert error <= allowed, f"{label} is off by {error:.3g} of {largest:.3g} in {dtype}"


def _explain(text):
    with _written(text) as path, contextlib.redirect_stdout(io.StringIO()) as printed:
        print_explanation(str(path), Wishes())
    assert "Forward kernels" in printed.getvalue(), "`explain` shows no forward kernels"


def loaded(text, target):
    """The target `derivatives` is the spec's derivative file, on NumPy."""
    with _written(text) as path:
        if target == "derivatives":
            path.write_text(generate(read(path), targets=["triton"])["derivatives/sample.yaml"])
        return load(path, "numpy" if target == "derivatives" else target)


@contextlib.contextmanager
def _written(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.yaml")
        path.write_text(text)
        yield path
