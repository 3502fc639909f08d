"""Reads, from an op's generated files, which kernel each launch runs on each target.

Names cannot say it: a kernel that several launches have in common is written once, under the
first one's name, and the two targets find different kernels in common.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.emit.python_source import read_python
from nuvecgen.codegen.emit.snippets import metal_snippets
from nuvecgen.codegen.review.mathematics import TITLES

PassKey = tuple[tuple[str, ...], str]
"""The kinds of an overload, and a mode."""


@dataclass(frozen=True)
class Kernels:
    """One target's. All is empty if it has no file."""

    file: str
    texts: Mapping[str, str]
    """Of every kernel that is launched, by its name without the op's."""
    launches: Mapping[PassKey, Sequence[str]]

    def of_launch(self, key: PassKey, at: int, count: int) -> tuple[str, ...]:
        """A target that cuts the pass otherwise, as a hand-written kernel does, gives them all."""
        own = self.launches.get(key, ())
        return (own[at],) if len(own) == count else tuple(dict.fromkeys(own))


def triton_kernels(op: str, files: Mapping[str, str]) -> Kernels:
    source = read_python(file := files.get(f"triton_ops/{op}.py", ""))
    functions = [own for own in source.tree.body if isinstance(own, ast.FunctionDef)]
    jitted = {
        own.name for own in functions if "triton" in str([*map(ast.dump, own.decorator_list)])
    }
    short = {name: name.removeprefix(f"_{op}_") for name in jitted}
    launched = {
        own.name: [short[name] for name in _names_in_order(own) if name in jitted]
        for own in functions
        if own.name not in jitted
    }
    every = {name for own in launched.values() for name in own}
    texts = {
        short[own.name]: own.text for own in source.definitions if short.get(own.name) in every
    }
    launches = {key: launched.get(launcher, []) for key, launcher in _launchers(source.tree)}
    return Kernels(file, texts, launches)


def _names_in_order(function: ast.FunctionDef) -> list[str]:
    names = (node for node in ast.walk(function) if isinstance(node, ast.Name))
    return [node.id for node in sorted(names, key=lambda node: (node.lineno, node.col_offset))]


def _launchers(module: ast.Module) -> Iterator[tuple[PassKey, str]]:
    """From the op's declaration: `overloads={kinds: _Overload(forward, vjp, jvp, ...)}`."""
    for node in ast.walk(module):
        match node:
            case ast.keyword("overloads", ast.Dict(keys, values)):
                for kinds, overload in zip(keys, values, strict=True):
                    if kinds and isinstance(overload, ast.Call):
                        for mode, launcher in zip(TITLES, overload.args, strict=False):
                            yield (ast.literal_eval(kinds), mode), ast.unparse(launcher)


def metal_kernels(op: str, files: Mapping[str, str]) -> Kernels:
    if not (file := files.get(f"metal_ops/{op}.metal", "")):
        return Kernels("", {}, {})
    launches: dict[PassKey, list[str]] = {
        (tuple(overload["kinds"].values()), mode): [
            launch["inline"]["function"].partition("<")[0].rpartition("::")[2]
            for launch in overload[mode]["launches"]
        ]
        for overload in json.loads(files[f"metal_ops/{op}.json"])["overloads"]
        for mode in TITLES
    }
    every = {name for own in launches.values() for name in own}
    texts = {own.name: own.text for own in metal_snippets(file) if own.name in every}
    return Kernels(file, texts, launches)
