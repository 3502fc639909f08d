"""A host written from the docs, held against the Python launcher. Triton must compile."""

import importlib.util
import json
import math
import random
import re
from pathlib import Path

import torch
import triton

from nuvecgen.codegen.host.expressions import evaluate
from nuvecgen.codegen.run.triton_cpu import compile_only
from nuvecgen.codegen.run.triton_cpu.machine_code import read_machine_code
from nuvecgen.codegen.run.triton_cpu.stand_in import Pointer

OPTIONS = ("num_warps", "num_stages", "num_ctas", "enable_fp_fusion")


def compare(folder, op, others):
    """Checks every variant at its example and at up to `others` more calls, and counts both."""
    manifest = json.loads(Path(folder, f"ttir_ops/{op}.json").read_text())
    spec = importlib.util.spec_from_file_location(op, Path(folder, f"triton_ops/{op}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # The IR copies where the launcher would return a view, or overwrite an input.
    module._can_overwrite = lambda *arguments: False
    module._as_views = lambda *arguments: ()
    compiled, moved = {}, 0
    for variant in manifest["variants"]:
        example = variant["example"] | {"value": variant["values"]}
        assert _fits(variant, example), variant["when"]
        first = _launches(module, manifest, variant, example)
        _assert_same_launches(variant, example, first)
        for described, launch in zip(variant["launches"], first, strict=True):
            path = Path(folder, "ttir_ops", described["file"])
            if path not in compiled:
                options = {key: described[key] for key in OPTIONS}
                target = launch.kernel.metadata.target
                compiled[path] = triton.compile(str(path), target=target, options=options)
            assert _instructions(compiled[path]) == _instructions(launch.kernel), path
            types = [argument["type"] for argument in described["arguments"]]
            assert len(types) == len(compiled[path].src.signature)
        for call in _other_calls(variant, others):
            _assert_same_launches(variant, call, _launches(module, manifest, variant, call))
            moved += 1
    return len(compiled), moved


def _value(expression, call):
    leaves = {leaf: call[leaf].__getitem__ for leaf in ("size", "param")}
    return evaluate(expression, leaves | {"value": lambda name: _value(call["value"][name], call)})


def _fits(variant, call):
    return all(_value(condition, call) for condition in variant["when"])


def _other_calls(variant, count):
    draw, example, found = random.Random(0), variant["example"], []
    for _ in range(400):
        sizes = {
            axis: max(draw.choice([n, n - 16, n - 2, n + 2, n // 2 + 16, 3 * n, n - 1, 48]), 1)
            for axis, n in example["size"].items()
        }
        params = {k: v * 1.5 if isinstance(v, float) else v for k, v in example["param"].items()}
        call = {"size": sizes, "param": params, "value": variant["values"]}
        if len(found) < count and sizes != example["size"] and _fits(variant, call):
            found.append(call)
    return found


def _launches(module, manifest, variant, call):
    """What the public functions launch for this call."""
    params = {name: _value(value, call) for name, value in call["param"].items()} | variant[
        "params"
    ]
    given = {b["name"]: b for b in variant["buffers"] if b["role"] == "given"}

    def seed(name):
        shape = [_value(size, call) for size in given[name]["shape"]]
        return torch.empty(shape, dtype=getattr(torch, given[name]["dtype"]), device="meta")

    def seeds(prefix, tensors):
        return [seed(n) if (n := prefix + t["name"]) in given else None for t in tensors]

    mode, inputs = variant["mode"], {}
    for tensor in manifest["inputs"]:
        dtype = getattr(torch, variant["dtypes"].get(tensor["dtype"], tensor["dtype"]))
        value = torch.empty([call["size"][a] for a in tensor["shape"]], dtype=dtype, device="meta")
        is_inexact = dtype.is_floating_point or dtype.is_complex
        inputs[tensor["name"]] = value.requires_grad_(
            mode == "forward_saving" and is_inexact
        ).clone()
    op = manifest["op"]
    with compile_only("sm_90") as launches:
        if mode.startswith("forward"):
            getattr(module, op)(**inputs, **params)
        else:
            sources = ("grad_", "outputs") if mode == "vjp" else ("tangent_", "inputs")
            function = getattr(module, f"{op}_{mode}")
            function([*inputs.values()], seeds(sources[0], manifest[sources[1]]), **params)
    # On its own, the VJP first makes what autograd would have saved.
    saving = max(len(launches) - len(variant["launches"]), 0) if mode == "vjp" else 0
    assert all("_forward" in launch.name for launch in launches[:saving])
    return launches[saving:]


def _assert_same_launches(variant, call, launches):
    buffers = {buffer["name"]: buffer for buffer in variant["buffers"]}
    assert len(buffers) == len(variant["buffers"])
    assert {*variant["results"].values()} <= {*buffers}
    used = set()
    for described, launch in zip(variant["launches"], launches, strict=True):
        # A scratch buffer may take the memory, and so the name, of one that has served its turn.
        spent = {name for name in used if buffers[name]["role"] == "scratch"}
        used |= {own["buffer"] for own in described["arguments"] if "buffer" in own}
        assert described["kernel"] == launch.name
        assert tuple(_value(size, call) for size in described["grid"]) == launch.grid
        assert described["num_warps"] == launch.num_warps
        for argument, passed in zip(described["arguments"], launch.arguments, strict=True):
            if isinstance(passed, Pointer):
                buffer = buffers[argument["buffer"]]
                count = math.prod(_value(size, call) for size in buffer["shape"])
                assert count * getattr(torch, buffer["dtype"]).itemsize == passed.bytes
                names = (*_may_swap_with(buffer, variant), *variant["results"])
                # A scan's one kernel writes a `piece`, and is then given all the `pieces`.
                own = passed.name.removesuffix("_ptr")
                is_named = {own, own.replace("_pieces", "_piece")} & {buffer["name"], *names}
                assert is_named or (buffer["name"] in spent and own not in buffers), own
            else:
                assert _value(argument["value"], call) == passed, (argument, call)


def _may_swap_with(buffer, variant):
    """The merges of a sort pass their results back and forth between buffers of one kind."""
    if not any("_merge" in launch["kernel"] for launch in variant["launches"]):
        return []
    kind = buffer["dtype"], buffer["shape"]
    return [own["name"] for own in variant["buffers"] if (own["dtype"], own["shape"]) == kind]


def _instructions(kernel):
    found = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(.*?);", read_machine_code(kernel).text)
    assert found
    return found
