"""DDP, FSDP2 and DTensors, in two gloo processes on loopback."""

import json
import os
import subprocess
import sys

import pytest
import pytorch_heads
import pytorch_ranks
from pytorch_subjects import NAMES

QUICK = [
    "balanced",
    "batch_centered",
    "broadcast",
    "cross_entropy",
    "first axis",
    "numbers",
    "ramp",
]
RUNS = [
    pytest.param([check.__name__ for check in pytorch_ranks.CHECKS] + QUICK, id="quick"),
    pytest.param([n for n in NAMES if n not in QUICK], id="others", marks=pytest.mark.exhaustive),
    pytest.param(
        [own.__name__ for own in pytorch_heads.SLOW], id="heads", marks=pytest.mark.exhaustive
    ),
]


@pytest.mark.parametrize("names", RUNS)
def test_two_ranks(names, tmp_path):
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONPATH": os.pathsep.join(sys.path),
        "TRITON_INTERPRET": "1",
    }
    command = [sys.executable, pytorch_ranks.__file__]
    ranks = [subprocess.Popen([*command, r, tmp_path, *names], env=environment) for r in "01"]
    try:
        assert [rank.wait(timeout=1800) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for rank in "01":
        failures = json.loads((tmp_path / f"{rank}.json").read_text())
        assert list(failures) == names
        assert not any(failures.values()), "\n".join(f"{n}: {f}" for n, f in failures.items() if f)
