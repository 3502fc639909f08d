"""Compiles Triton kernels for a GPU without running them, in a process of its own.

Triton fixes its mode at import, so the tests' process cannot. This one is started once, reads a
request per line, and answers each with a line.
"""

import json
import os
import subprocess
import sys
import traceback

import torch
from harness.arrays import as_tuple
from harness.ops import spec_of
from registry_cases import sample

from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.run.triton_cpu import compile_only, import_text


class Compiler:
    def __init__(self):
        environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
        self._process = subprocess.Popen(
            [sys.executable, __file__],
            env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def variants(self, name, gpu, dtype, calls, *, derivatives=True):
        """The kernels that `calls` compile, each once. A call is rows, a width and params."""
        request = [name, gpu, dtype, calls, derivatives]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        assert isinstance(answer, list), answer
        return answer

    def close(self):
        self._process.communicate()


def _meta_case(name, dtype, rows, width):
    """A case with no memory behind it, stretched from a small one whose sizes are telltale."""
    sizes = {11: rows, 13: width, 26: 2 * width}

    def stretch(array):
        shape = [sizes.get(size, size) for size in array.shape]
        return torch.empty(shape, dtype=getattr(torch, array.dtype.name), device="meta")

    return sample(name, dtype, batch=(11,), width=13).map(stretch)


def _call(module, case, params, derivatives):
    op = spec_of(case.op).name
    inputs = [t.detach().requires_grad_(derivatives and t.is_floating_point()) for t in case.inputs]
    outputs = as_tuple(getattr(module, op)(*inputs, **params))
    if outputs[0].requires_grad:
        torch.autograd.backward(outputs, case.cotangents)
        getattr(module, f"{op}_jvp")(case.inputs, case.tangents, **params)


def _variants(name, gpu, dtype, calls, derivatives):
    text, _ = generate(spec_of(name), targets=["triton"]).values()
    with compile_only(gpu) as launches:
        module = import_text(text, name)
        for rows, width, params in calls:
            _call(module, _meta_case(name, dtype, rows, width), params, derivatives)
    variants = {launch.key: launch for launch in reversed(launches)}
    return [
        {
            "name": launch.name,
            "grid": launch.grid,
            "spill_bytes": launch.spill_bytes,
            "loads": list(launch.global_loads.items()),
            "stores": list(launch.global_stores.items()),
        }
        for launch in variants.values()
    ]


def _serve():
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            answer = _variants(*json.loads(line))
        except Exception:
            answer = traceback.format_exc()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
