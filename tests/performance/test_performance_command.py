"""`nuvecgen bench`, as a user runs it. Its timing runs on the interpreter, with a fake clock."""

import json
import os
import subprocess
import sys

import pytest
from cases import SPECS
from performance_clock import FakeGpu

from nuvecgen.codegen.bench import measure
from nuvecgen.codegen.bench.command import run_bench
from nuvecgen.codegen.project.settings import read_settings
from nuvecgen.codegen.review.wishes import Wishes


def _bench(*arguments, before=""):
    program = f"{before}\nfrom nuvecgen.cli import main\nmain()"
    environment = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", program, "bench", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_counts_come_as_json_though_the_interpreter_is_asked_for():
    done = _bench("swiglu", "--size", "batch=65536", "--dtype", "f32", "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    (op,) = report["ops"]
    assert (report["method"], op["dtypes"]) == ("counted", {"T": "float32"})
    for own, tensors in ((op["forward"], 3), (op["backward"], 5)):
        assert own["bytes"] == own["least_bytes"] == tensors * 4 * 65_536
        assert (own["launches"], own["spill_bytes"], own["access_bits"]) == (1, 0, 128)
        assert 0 < own["instructions_per_element"] < 50
        assert own["bound"] == "launches"
        assert 6e-6 < own["predicted_seconds"] < 8e-6


@pytest.mark.exhaustive
def test_attention_at_a_models_size_gets_a_time():
    done = _bench("scaled_dot_product_attention", "--json")
    assert done.returncode == 0, done.stderr
    (op,) = json.loads(done.stdout)["ops"]
    # Half of the scores, in two products, at an H100's 989 TFLOPS.
    floor = 4 * 32 * 2048**2 // 2 * 4 * 128 / 989e12
    assert floor < op["forward"]["predicted_seconds"] < 4 * floor
    assert op["forward"]["predicted_seconds"] < op["backward"]["predicted_seconds"]


@pytest.mark.exhaustive
def test_a_size_goes_to_the_specs_that_have_it_and_a_bad_spec_stops_no_other():
    specs = SPECS / "softmax_entropy.yaml", "less", "softmax", "no_such_op"
    done = _bench(*specs, "--size", "V=768", "--param", "temperature=2")
    assert done.returncode == 2
    assert "no_such_op" in done.stderr
    assert "not timings" in done.stdout
    assert done.stdout.count("Predicted time") == done.stdout.count("Bound by") == 3
    assert "V=768 T=bfloat16 temperature=2.0" in done.stdout
    assert (done.stdout.count("Forward"), done.stdout.count("Backward")) == (3, 2)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("size", "message"), [("Q=4", "one of: batch, N"), (f"N={2**62}", "does not fit")]
)
def test_a_bad_size_is_refused(size, message):
    done = _bench("rms_norm", "--size", size)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("package", ["torch", pytest.param("triton", marks=pytest.mark.exhaustive)])
def test_a_missing_package_gets_the_install_command(package):
    done = _bench("swiglu", before=f"import sys; sys.modules[{package!r}] = None")
    assert done.returncode == 2
    assert f"`{package}" in done.stderr
    assert 'pip install ".[run]"' in done.stderr


@pytest.mark.triton
def test_timings_are_set_against_a_copy(monkeypatch, capsys):
    gpu = FakeGpu()
    monkeypatch.setattr(measure, "find_gpu", lambda: gpu)
    # The command clears TRITON_INTERPRET, which the interpreter here still needs.
    monkeypatch.setattr("nuvecgen.codegen.bench.command.os", type("Os", (), {"environ": {}}))
    settings = read_settings(["cross_entropy"], None, (), ())
    wishes = Wishes(["batch=4", "V=100"])
    assert run_bench(settings, wishes, print, as_json=True) == 0
    (op,) = json.loads(capsys.readouterr().out)["ops"]
    for own, least in ((op["forward"], 800 + 48), (op["backward"], 1600 + 48)):
        assert own["share_of_copy"] == pytest.approx(least / gpu.TICK / gpu.copy_bandwidth)
    assert run_bench(settings, wishes, print, as_json=False) == 0
    assert "Timed on a fake clock" in capsys.readouterr().out
