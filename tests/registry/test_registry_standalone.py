"""Generated Triton files copied into a project that has PyTorch and stock Triton, and no more."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness.checks import assert_matches
from harness.ops import op_of, spec_of
from registry_cases import sample
from registry_ops import ACTIVATIONS, BUILTINS, ROW_OPS

from nuvecgen.codegen import load

pytestmark = pytest.mark.triton

TRYABLE = (*ACTIVATIONS, "sigmoid", "tanh", *(name for name in ROW_OPS if name in BUILTINS))

PRELUDE = """
import importlib, json, pickle, sys, traceback
sys.modules["nuvecgen"] = None  # Importing it now raises.
import torch
"""

TRAIN = """
def train(name, inputs, cotangents):
    inputs = [torch.from_numpy(array) for array in inputs]
    leaves = [tensor.requires_grad_(tensor.is_floating_point()) for tensor in inputs]
    outputs = getattr(importlib.import_module(name), name)(*leaves)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    torch.autograd.backward(outputs, [torch.from_numpy(array) for array in cotangents])
    results = [*outputs, *(leaf.grad for leaf in leaves)]
    return [None if result is None else result.detach().numpy() for result in results]

results = []
for request in pickle.load(sys.stdin.buffer):
    try:
        results.append(train(*request))
    except Exception:
        results.append(traceback.format_exc())
pickle.dump(results, sys.stdout.buffer)
"""

CALL_ON_THE_CPU = """
messages = {}
for name, count in pickle.load(sys.stdin.buffer):
    try:
        getattr(importlib.import_module(name), name)(*[torch.ones(3)] * count)
    except Exception as error:
        messages[name] = f"{type(error).__name__}: {error}"
print(json.dumps(messages))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name in BUILTINS:
        shutil.copy(op_of(name, "triton").module.__file__, folder / f"{name}.py")
    return folder


def _run_in(project, script, requests, **environment):
    inherited = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    finished = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        input=pickle.dumps(requests),
        cwd=project,
        env=inherited | environment,
        capture_output=True,
    )
    assert finished.returncode == 0, finished.stderr.decode()
    return finished.stdout


@pytest.fixture(scope="module", params=[37, pytest.param(8193, marks=pytest.mark.exhaustive)])
def stock_results(project, request):
    cases = [sample(name, width=request.param) for name in TRYABLE]
    requests = [(case.op, case.inputs, case.cotangents) for case in cases]
    results = pickle.loads(_run_in(project, TRAIN, requests, TRITON_INTERPRET="1"))
    return dict(zip(TRYABLE, zip(cases, results, strict=True), strict=True))


@pytest.fixture(scope="module")
def cpu_errors(project):
    requests = [(name, len(spec_of(name).inputs)) for name in BUILTINS]
    return json.loads(_run_in(project, CALL_ON_THE_CPU, requests))


@pytest.mark.parametrize("name", TRYABLE)
def test_float32_trains_under_the_stock_interpreter(name, stock_results):
    case, results = stock_results[name]
    assert isinstance(results, list), results
    spec = spec_of(name)
    keys = [tensor.name for tensor in spec.outputs] + [f"grad_{t.name}" for t in spec.inputs]
    assert_matches(dict(zip(keys, results, strict=True)), case)


@pytest.mark.parametrize("name", BUILTINS)
def test_a_file_imports_alone_and_tells_how_to_run_without_a_gpu(name, cpu_errors):
    assert cpu_errors[name].startswith(f"ValueError: `{spec_of(name).inputs[0].name}` is on cpu")
    assert "TRITON_INTERPRET=1" in cpu_errors[name]


GATED = """
op: gated
inputs:
  x: T[...]
params:
  low: float = 0.25
outputs:
  y: T[...]
forward: y = where((low > 0) & (x > low) | (low > 9), x * x, 0)
"""


def test_a_params_comparison_meets_a_tiles_under_the_stock_interpreter(tmp_path):
    (tmp_path / "gated.yaml").write_text(GATED)
    shutil.copy(load(tmp_path / "gated.yaml").module.__file__, tmp_path / "gated.py")
    x = np.float32([0, 1, 2])
    output = _run_in(tmp_path, TRAIN, [("gated", [x], [np.ones_like(x)])], TRITON_INTERPRET="1")
    assert np.array(pickle.loads(output)).tolist() == [[[0, 1, 4], [0, 2, 4]]]
