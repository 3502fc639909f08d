"""What is stored and what is recomputed, and that `explain` says why."""

from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from nuvecgen.cli import main
from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.run.triton_cpu import device
from nuvecgen.codegen.spec.library import find

SPECS = Path(__file__).resolve().parents[1] / "specs"
LAYERS = """
op: layers
inputs:
  x: T[M, K]
  a: T[K, H]
  b: T[H, N]
outputs:
  y: T[M, N]
forward: |
  hidden = sum(x * a, K)
  y = sum(relu(hidden) * b, H)
"""


def decisions(spec):
    _, (overload, *_) = plans(find(spec))
    return {(own.mode, own.name): own.is_stored for own in overload.decisions}


def test_statistics_are_saved_and_elementwise_work_is_redone():
    found = decisions("layer_norm")
    assert {name for (_, name), is_stored in found.items() if is_stored} == {"center", "variance"}
    assert found["vjp", "normed"] is False


def test_scores_are_recomputed_and_a_layer_is_stored(write):
    assert next(iter(decisions(SPECS / "capped_attention.yaml").values())) is False
    assert decisions(write(LAYERS))["forward", "hidden"] is True


def test_a_gradient_that_came_through_an_activation_is_stored():
    _, (overload,) = plans(find(SPECS / "linear_gelu.yaml"))
    assert [stage.role for stage in overload.vjp.stages].count("operand") == 1
    assert any(own.is_stored and "each tile" in own.reason for own in overload.decisions)


def test_explain_gives_each_decision_with_its_bytes_and_reason():
    words = ["explain", "rms_norm", "--size", "batch=256", "--size", "N=64"]
    text = " ".join(CliRunner().invoke(main, words, catch_exceptions=False).output.split())
    assert "Stored (VJP) mean_square 1 KiB Recomputing would take another pass" in text
    assert "Recomputed (VJP) rstd 1 KiB Elementwise work costs less" in text


def test_explain_leaves_out_what_the_call_does_not_need(write):
    text = LAYERS.replace("outputs:", "params:\n  deep: bool = true\noutputs:")
    path = write(text.replace("b, H)", "b, H) if deep else sum(b, H)"))
    for deep in (True, False):
        words = ["explain", str(path), "--param", f"deep={deep}"]
        output = CliRunner().invoke(main, words, catch_exceptions=False).output
        assert ("Stored (Forward)  hidden" in output) == deep


def test_a_value_that_is_saved_and_read_later_has_one_buffer(write):
    _, (overload,) = plans(find(write(LAYERS)))
    for stage in overload.forward.stages:
        values = [own.value for own in stage.writes]
        assert len({*values}) == len(values)
    assert "hidden" in overload.saved


@pytest.mark.triton
def test_nothing_is_saved_unless_a_gradient_is_wanted(monkeypatch):
    module, sizes = load("layer_norm").module, []
    scratch = module._Call.scratch
    monkeypatch.setattr(module._Call, "scratch", lambda *a: sizes.append(a[1]) or scratch(*a))
    x = torch.randn(13, 29, device=device())
    module.layer_norm(x)
    assert sizes == []
    module.layer_norm(x.requires_grad_())
    assert sizes == [13, 13]
