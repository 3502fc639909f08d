"""The generated files as files: standalone, described by the schema, and fit for Apple's tools."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hosts_frameworks import ON_A_MAC

from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.graph.host import HOST_OPS
from nuvecgen.codegen.host.expressions import OPERATORS, OVER_LISTS
from nuvecgen.codegen.host.work import Work
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.spec.library import find

ROOT = Path(__file__).resolve().parents[2]
PACKAGED = ROOT / "generated/metal_ops"
NAMES = sorted(path.stem for path in PACKAGED.glob("*.json"))
SCHEMA = json.loads((ROOT / "codegen/host/manifest.schema.json").read_text())

IMPORT_ALL = """
import importlib, sys
sys.modules["nuvecgen"] = None  # Importing it now raises.
for name in sys.argv[2:]:
    module = importlib.import_module(sys.argv[1] + name)
    assert all(getattr(module, name + suffix).__doc__ for suffix in ("", "_vjp", "_jvp"))
assert not {"mlx", "numpy", "torch"} & {*sys.modules}
"""


def manifest_of(name):
    return json.loads((PACKAGED / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def validator():
    # The GPU machine, which collects this file, has no jsonschema.
    from jsonschema import Draft202012Validator

    Draft202012Validator.check_schema(SCHEMA)
    return Draft202012Validator(SCHEMA)


@pytest.mark.parametrize(("folder", "prefix"), [(".", "their.kernels."), ("their/kernels", "")])
def test_launchers_import_alone_and_import_no_framework(tmp_path, folder, prefix):
    # Outside a package, an op such as `copy` would hide the standard library's module.
    names = NAMES if prefix else ["rms_norm"]
    (tmp_path / "their/kernels").mkdir(parents=True)
    for path in PACKAGED.iterdir():
        if path.stem in (*names, "_host"):
            shutil.copy(path, tmp_path / "their/kernels")
    command = [sys.executable, "-c", IMPORT_ALL, prefix, *names]
    result = subprocess.run(command, cwd=tmp_path / folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", ["rms_norm", "logsumexp"])
def test_a_launcher_has_the_ops_signature(op, name):
    assert inspect.signature(op(name)) == inspect.signature(load(name, "numpy"))


def test_a_manifest_of_another_version_is_refused(launcher, tmp_path):
    (tmp_path / "relu.json").write_text(json.dumps(manifest_of("relu") | {"version": 4}))
    with pytest.raises(ValueError, match="`relu` has version 4, and this host reads 1 to 3"):
        launcher("relu")._host.Launcher(tmp_path / "relu.py")


@pytest.mark.parametrize("name", NAMES)
def test_packaged_manifests_fit_the_schema(validator, name):
    validator.validate(manifest_of(name))


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.exhaustive] * (path.stem != "spike"))
        for path in sorted((ROOT / "tests/specs").glob("*.yaml"))
    ],
)
def test_second_order_manifests_fit_the_schema(validator, path):
    spec = find(path)
    text = generate(spec, targets=["metal"], order=2)[f"metal_ops/{spec.name}.json"]
    validator.validate(json.loads(text))


@pytest.mark.parametrize(
    "change", [{"extra": 1}, {"when": ["sine", 1]}, {"when": ["add", 1]}, {"ints": [["size", 1]]}]
)
def test_the_schema_rejects_a_wrong_launch(validator, change):
    manifest = manifest_of("relu")
    manifest["overloads"][0]["forward"]["launches"][0] |= change
    assert not validator.is_valid(manifest)


def _named_in(schema, keyword):
    if isinstance(schema, dict):
        yield from schema.get(keyword, ())
        schema = [*schema.values()]
    for part in schema if isinstance(schema, list) else ():
        yield from _named_in(part, keyword)


def _described_in(schema, key=None):
    """The keys that have a description, and the words that descriptions quote."""
    if isinstance(schema, dict) and "description" in schema:
        yield from (key, *re.findall(r"`(\w+)`", schema["description"]))
    if isinstance(schema, dict | list):
        for name, part in schema.items() if isinstance(schema, dict) else enumerate(schema):
            yield from _described_in(part, name)


def test_the_schema_describes_every_word_that_the_host_knows():
    operators = {*_named_in(SCHEMA["$defs"]["expression"], "enum")}
    assert {op for op, spelling in HOST_OPS.items() if spelling} <= operators
    leaves = {"size", "param", "value", "given", "stretched", "axes", "stride"}
    leaves |= {"kind", "shape", "pitch", "entry", "crossed"}
    assert operators == {*OPERATORS, *OVER_LISTS, "where", "and", "or", *leaves}
    assert {*operators, *_named_in(SCHEMA, "properties")} - {*_described_in(SCHEMA)} == set()


@pytest.mark.skipif(not ON_A_MAC, reason="needs Apple's compiler")
@pytest.mark.parametrize("name", NAMES if ON_A_MAC else NAMES[:1])
def test_apples_compiler_takes_the_file(name, tmp_path):
    options = [f"-std=metal{manifest_of(name)['language']}", "-fno-fast-math", "-o", tmp_path / "a"]
    command = ["xcrun", "-sdk", "macosx", "metal", *options, PACKAGED / f"{name}.metal"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_worked_example_of_the_docs():
    page, manifest = (ROOT / "docs/reference/formats.md").read_text(), manifest_of("rms_norm")
    plan = manifest["overloads"][0]["forward"]
    shown = json.loads(re.search(r"(?s)## The Metal manifest.*?```json\n(.*?)```", page)[1])
    assert any(shown.items() <= launch.items() for launch in plan["launches"])

    inputs = np.ones((4, 768), np.float32), np.ones(768, np.float32)
    layouts = {"x": ((4, 768), (768, 1)), "weight": ((768,), (1,))}
    (launch,) = Work(Call(manifest, inputs, {"eps": 1e-6}), plan, layouts, ["y"]).launches
    assert all(text in page for text in (launch.entry, str([*launch.ints]), launch.function))
    assert launch.groups == 1


AWKWARD = """
op: float
inputs:
  self: T[...]
params:
  inputs: float = inf
outputs:
  y: T[...]
forward: y = minimum(self, inputs)
"""


def test_names_that_python_has_other_uses_for(mps, launcher):
    module, x = launcher(AWKWARD), mps.array(np.float32([0, 2]))
    assert module.float(self=x).tolist() == [0, 2]
    assert module.float_jvp((x,), (x + 1,), inputs=1)[0].tolist() == [1, 0]
