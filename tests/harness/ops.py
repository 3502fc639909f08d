"""The ops under test, each loaded once.

An op is a built-in's name, the name of a `.yaml` file in tests/specs, or a spec's whole path.
"""

import functools
from pathlib import Path

from nuvecgen.codegen import load
from nuvecgen.codegen.spec.library import builtin_names, find

SPEC_FOLDER = Path(__file__).resolve().parents[1] / "specs"
SPECS = tuple(sorted(path.name for path in SPEC_FOLDER.glob("*.yaml")))

KERNEL_TARGETS = ("triton", "metal")
TARGETS = ("numpy", *KERNEL_TARGETS)


def _source(op):
    return SPEC_FOLDER / op if op in SPECS else op


@functools.cache
def spec_of(op):
    return find(_source(op))


@functools.cache
def op_of(op, target):
    return load(_source(op), target)


def dtypes_of(op, variable="T"):
    return spec_of(op).choices(variable)


def in_families(*families):
    """The built-ins in these folders of ops/."""
    return [name for name in builtin_names() if spec_of(name).path.parent.name in families]
