"""Drops the nodes that only derivation needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.node import Names, Node, rewrite


def plain(
    roots: Sequence[Node],
    fixed_sizes: Mapping[str, int],
    names: Names,
    *,
    is_stable: bool,
    kept: Sequence[Node] = (),
) -> dict[Node, Node]:
    """Also folds the sizes that are constants. `is_stable` prefers stable forms to written ones."""

    def in_step(updates: list[Node]) -> list[Node]:
        new = plain(updates, fixed_sizes, names, is_stable=is_stable, kept=kept)
        return [new[update] for update in updates]

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op in ("ruled", "stop_gradient", "steadied"):
            return args[is_stable and node.op == "steadied"]
        if node.op == "size" and node.name in fixed_sizes:
            return build.integer(fixed_sizes[node.name])
        if node.is_seeded and args and not any(arg.is_seeded for arg in args):
            # A size has ruled out every term, and `0 * x` would be neither linear nor always 0.
            return build.zero_like(node)
        if node.op == "previous":
            return cycles.with_new_step(build.rebuild(node, args), in_step, names)
        return build.rebuild(node, args)

    return rewrite(roots, rule, names, within=lambda node: node not in kept)
