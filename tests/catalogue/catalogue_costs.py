"""What `nuvecgen bench` counts for sm_90, and whether kernels compile. Neither runs anything."""

import json
import os
import subprocess
import sys


def compiling(*arguments):
    """Runs Python in a process that compiles, which one that interprets cannot."""
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    result = subprocess.run(
        [sys.executable, *arguments],
        env=environment | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_memory_bound(names, *options):
    """Each pass is one launch that moves the least bytes, 128 bits at a time, without spills."""
    report = json.loads(compiling("-m", "nuvecgen.cli", "bench", "--json", *names, *options))
    assert len(report["ops"]) == len(names)
    for op in report["ops"]:
        for figures in filter(None, (op["forward"], op["backward"])):
            if not figures["least_bytes"]:
                # A gradient that is zero everywhere takes no kernel of ours.
                assert (figures["launches"], figures["torch_ops"]) == (0, ["zero_"]), op
                continue
            assert figures["bytes"] <= 1.1 * figures["least_bytes"], op
            assert (figures["launches"], figures["spill_bytes"]) == (1, 0), op
            assert figures["access_bits"] == 128, op
