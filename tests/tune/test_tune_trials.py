"""The search, the check of each candidate, and the tilings that may be tried."""

import functools
import itertools
import math
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch
import triton
from tune_clock import FewerIsFaster

from nuvecgen.codegen.emit.triton.linking import inlined
from nuvecgen.codegen.project.tuned import timed_module
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.runtime import tuning
from nuvecgen.codegen.runtime.call import _Call
from nuvecgen.codegen.spec.library import Library, builtin
from nuvecgen.codegen.tune import trials
from nuvecgen.codegen.tune.agreement import agrees
from nuvecgen.codegen.tune.sandbox import Sandbox
from nuvecgen.codegen.tune.search import Launch, search

RULE = {"ROWS": 64, "COLS": 64, "DEPTH": 32, "num_warps": 4, "num_stages": 3}
PRODUCT = RULE | {"rows": 100, "cols": 200, "grid": (3 * 2 * 4, 5)}
LAUNCH = Launch(("kernel", "call", "rule"), RULE, tuning._safe_values(PRODUCT))


def trials_of(op, sizes):
    spec, wishes = builtin(op), Wishes(sizes.split())
    module = inlined(timed_module(spec, Library()))
    return trials.Trials(module, spec.path, [spec.path], False, wishes, FewerIsFaster())


def test_the_search_climbs_past_candidates_that_fail():
    best = {"ROWS": 128, "COLS": 256, "num_warps": 8}

    def clock(changes):
        distance = sum(abs(math.log2(n / (RULE | best)[k])) for k, n in (RULE | changes).items())
        return None if changes == {"ROWS": 128} or "DEPTH" in changes else 1 + distance

    win = search(LAUNCH, clock)
    assert (win.changes, win.speedup) == (best, 5)


@pytest.mark.parametrize("times", [[0.99], [0.5, 1, 1], [0.9, 0.9, 0.9, 1.1], [0.5, 0.5, None]])
def test_a_slight_noisy_or_unreliable_gain_leaves_the_rule(times):
    own = itertools.cycle(times)
    assert search(LAUNCH, lambda changes: next(own) if changes == {"DEPTH": 64} else 1.0) is None


def test_a_products_grid_follows_its_tile_and_attention_keeps_its_columns():
    assert tuning._retiled(PRODUCT, {"ROWS": 16, "COLS": 128})["grid"] == (3 * 7 * 2, 5)
    for held in ({"HOLDS": False}, {"FEATURES": 64}):
        assert tuning._retiled(PRODUCT | held, {"COLS": 128}) == PRODUCT | held


@pytest.mark.triton
@pytest.mark.parametrize(
    ("op", "sizes"),
    [
        ("layer_norm", "batch=300 N=40"),
        ("cumsum", "batch=70 N=40"),
        ("sort", "batch=70 N=40"),
        ("matmul", "batch=2 M=70 N=40 K=50"),
        ("scaled_dot_product_attention", "B=1 H=1 G=2 Q=40 K=50 D=16 E=16"),
    ],
)
def test_smaller_and_larger_tiles_agree_with_the_rule(op, sizes):
    own = trials_of(op, sizes)
    for launch in own.answer(None):
        for name, factor in itertools.product(("ROWS", "COLS", "DEPTH"), (0.5, 2)):
            if (size := int(launch.rule.get(name, 0) * factor)) in launch.safe.get(name, ()):
                answer = own.answer((launch.key, {name: size}))
                assert isinstance(answer, float), (launch.key, name, size, answer)


@pytest.mark.triton
def test_a_candidate_that_leaves_rows_out_is_wrong_forward_and_backward(monkeypatch):
    own = trials_of("softmax", "batch=70 N=40")
    launches = own.answer(None)
    monkeypatch.setattr(trials, "_retiled", lambda tiling, changes: tiling | changes)
    assert [own.answer((each.key, {"ROWS": 16})) for each in launches] == ["its results differ"] * 2


def test_a_winner_that_does_not_fit_gives_way_to_the_rule(monkeypatch):
    def launch(call, kernel, tiling, tensors):
        tried.append(tiling["ROWS"])
        if tiling["ROWS"] > 64:
            raise triton.OutOfResources(2, 1, "shared memory")

    tried = []
    monkeypatch.setattr(_Call, "launch", launch)
    monkeypatch.setattr(tuning, "_launch_key", lambda *_: LAUNCH.key)
    op = SimpleNamespace(prepare=lambda: object.__new__(_Call))
    call = tuning._tuned(op, [("cpu", *LAUNCH.key, {"ROWS": 128})]).prepare()
    call.device = torch.device("cpu")
    call.launch(None, PRODUCT, ())
    assert tried == [128, 64]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.complex64])
def test_only_rounding_may_differ(dtype):
    wanted = torch.tensor([[1, 0, -2], [math.inf, math.nan, 3]], dtype=dtype)
    found = wanted.clone()
    found[0] *= 1 + torch.finfo(dtype).eps
    assert agrees(found, wanted, [dtype])
    for at, wrong in itertools.product([(0, 1), (1, 0), (1, 1)], (0.2, -math.inf)):
        found = wanted.clone()
        found[at] = wrong
        assert not agrees(found, wanted, [dtype])


def test_a_job_that_hangs_is_given_up():
    sleeper, start = functools.partial(functools.partial, time.sleep), time.monotonic()
    with closing(Sandbox(sleeper, patience=0.5)) as sandbox:
        assert sandbox.ask(600) is None
    assert time.monotonic() - start < 60
