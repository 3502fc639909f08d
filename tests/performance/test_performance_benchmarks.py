"""The benchmark scripts, at tiny shapes. Kernels really run, and the clocks are fakes."""

import functools
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import gpu
import gpu_large
import large_cases
import products
import pytest
import smoke
import torch
import triton.language as tl
from cases import CASES
from checking import OUR_TOLERANCE, agrees
from performance_clock import FakeGpu
from products import PRODUCTS
from racing import run_races
from timings import OURS, WRONG, Timing
from triton.language.extra import libdevice
from triton.runtime import Autotuner

from nuvecgen.codegen.run.triton_cpu import device, mend

FOLDER = Path(gpu.__file__).parent


@pytest.fixture
def clock(monkeypatch):
    mend()
    # Inductor would build C++ for a CPU. This backend traces both passes in the same way.
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    return FakeGpu()


@pytest.fixture
def interpretable_liger(monkeypatch):
    """Liger imports these by name, and the interpreter replaces them only during a launch."""
    if device().type == "cpu":
        monkeypatch.setattr("liger_kernel.ops.geglu.tanh", lambda x: libdevice.tanh(x))
        for norm in ("rms_norm", "fused_add_rms_norm", "layer_norm", "group_norm"):
            monkeypatch.setattr(f"liger_kernel.ops.{norm}.rsqrt", lambda x: libdevice.rsqrt(x))


@pytest.mark.exhaustive
@pytest.mark.usefixtures("interpretable_liger")
@pytest.mark.parametrize("name", CASES)
def test_every_contender_computes_the_same_op(name, clock):
    result = gpu.RowRace(name, 32, 256).run(list(gpu.CONTENDERS), clock)
    untimed = {name: own for name, own in result.timings.items() if not isinstance(own, Timing)}
    assert untimed == ({} if CASES[name].liger else {"Liger": "none"})


@pytest.mark.exhaustive
@pytest.mark.triton
def test_a_run_leaves_a_table_and_a_plot(clock, tmp_path, capsys):
    assert (
        gpu.main(["softmax", "--rows", "2", "--width", "768", "--out", str(tmp_path)], clock) == 0
    )
    assert "| softmax | 2 | 768 | 10 / 10 (5 / 5), 1 |" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "rows.json").read_text())["results"]) == 1
    assert len(ElementTree.parse(tmp_path / "rows.svg").findall("{*}rect")) == 4


@pytest.mark.exhaustive
@pytest.mark.triton
def test_products_are_timed_beside_pytorch(clock, tmp_path):
    assert (
        products.main(["matmul", "4bit_matvec", "--size", "64", "--out", str(tmp_path)], clock) == 0
    )
    assert len(json.loads((tmp_path / "products.json").read_text())["results"]) == 2
    assert clock.timed == 16


@pytest.fixture
def interpretable_fla(monkeypatch):
    if device().type != "cpu":
        return
    # An autotuner would ask the driver for a clock, and for the name of its cache.
    monkeypatch.setattr(Autotuner, "_bench", lambda *arguments, **options: [FakeGpu.TICK] * 3)
    monkeypatch.setattr(Autotuner, "check_disk_cache", lambda tuner, key, configs, run: run())

    # These kernels cast a loop's counter, which the interpreter leaves a Python int.
    def counters(*bounds):
        return (tl.full((), at, tl.int32) for at in range(*bounds))

    for module in ("chunk_h", "chunk_delta_h"):
        monkeypatch.setattr(f"fla.ops.common.{module}.range", counters, raising=False)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("interpretable_fla")
@pytest.mark.parametrize("name", large_cases.CASES)
def test_a_large_op_and_its_rival_compute_the_same(name, clock):
    # 80 steps cross a chunk's end, and a checkpoint of the reference.
    result = gpu_large.LargeRace(name, 80, 32).run(gpu_large.CONTENDERS, clock)
    timed = {own for own, timing in result.timings.items() if isinstance(timing, Timing)}
    assert timed == {OURS, large_cases.CASES[name].rival_name} - {""}, result


@pytest.mark.triton
def test_a_large_op_is_timed_though_its_rival_fails(clock, tmp_path, capsys, monkeypatch):
    case = replace(large_cases.CASES["top_k"], rival=lambda x: 1 / 0)
    monkeypatch.setitem(large_cases.CASES, "top_k", case)
    arguments = ["top_k", "--length", "64", "--width", "2", "--out", str(tmp_path)]
    assert gpu_large.main(arguments, clock) == 0
    assert "| 10 / 10 (5 / 5), 1 | none | none | ZeroDivisionError |" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "large.json").read_text())["results"]) == 1


class Faulty(gpu.RowRace):
    def start(self, device):
        if self.op == "crashes":
            os._exit(1)
        raise MemoryError


@pytest.mark.exhaustive
def test_an_op_that_fails_or_crashes_loses_no_other(clock):
    races = [Faulty("crashes", 2, 64), Faulty("fails", 2, 64), gpu.RowRace("swiglu", 2, 64)]
    crashed, failed, timed = (own.timings[OURS] for own in run_races(races, [OURS], clock, 2))
    assert (crashed, failed, type(timed)) == ("crashed", "MemoryError", Timing)


@pytest.mark.triton
def test_a_wrong_result_is_not_timed_and_fails_the_run(clock, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "CONTENDERS", {OURS: gpu.CONTENDERS[OURS]})
    monkeypatch.setitem(CASES, "swiglu", replace(CASES["swiglu"], eager=CASES["geglu"].eager))
    assert gpu.main(["swiglu", "--rows", "2", "--width", "64", "--out", str(tmp_path)], clock) == 1
    assert clock.timed == 0
    assert WRONG in (tmp_path / "rows.svg").read_text()


@pytest.mark.parametrize("where", [0, slice(1, None)])
@pytest.mark.parametrize("error", [0.5, float("nan")])
def test_the_check_finds_one_large_error_and_many_small_ones(where, error):
    exact = torch.tensor([1.0, *[0.001] * 1000])
    found = exact.clone()
    found[where] *= error
    assert agrees([exact.bfloat16()], [exact], OUR_TOLERANCE)
    assert not agrees([found], [exact], OUR_TOLERANCE)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("arguments", "row"),
    [
        ("compare.py softmax --width 768 --kernels", "| All |"),
        ("host_time.py softmax", "| Geometric mean |"),
        ("generator.py --repeats 1", "| `build`, a spec of 300 lines |"),
    ],
)
def test_a_script_that_needs_no_gpu_prints_its_table(arguments, row):
    command = [sys.executable, *arguments.split()]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert row in done.stdout


@pytest.mark.exhaustive
@pytest.mark.triton
def test_the_smoke_test_finds_every_op_right(clock, tmp_path):
    assert smoke.main(["--size", "64", "--out", str(tmp_path)], clock) == 0
    assert (tmp_path / "smoke.txt").read_text().count(": right") == len(CASES) + len(PRODUCTS)
