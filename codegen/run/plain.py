"""Any op as a plain function of arrays, for tools that sample its formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nuvecgen.codegen.host.lists import list_names
from nuvecgen.codegen.run.op import Arrays, Op, Params


def as_function(op: Op) -> Op:
    """An array stands for a list of one, and no input is changed."""
    return _Plain(op) if {"joined", "overwrites"} & op.interface.keys() else op


class _Plain(Op):
    def __init__(self, op: Op) -> None:
        special = ("joined", "overwrites")
        super().__init__({k: v for k, v in op.interface.items() if k not in special}, op.order)
        self._op, self._lists = op, list_names(op.interface)

    def _listed(self, values: Sequence[Any]) -> list[Any]:
        pairs = zip(self.inputs, values, strict=True)
        return [[x] if name in self._lists and x is not None else x for name, x in pairs]

    def _forward(self, inputs: Sequence[Any], params: Params) -> Arrays:
        targets = self._op.interface.get("overwrites", {}).values()
        pairs = zip(self.inputs, self._listed(inputs), strict=True)
        copies = [np.array(x) if n in targets and x is not None else x for n, x in pairs]
        return self._op._forward(copies, params)

    def _vjp(
        self, inputs: Sequence[Any], seeds: Arrays, wanted: set[str], params: Params
    ) -> Arrays:
        gradients: Sequence[Any] = self._op._vjp(self._listed(inputs), seeds, wanted, params)
        return tuple(g[0] if isinstance(g, list) else g for g in gradients)

    def _jvp(self, inputs: Sequence[Any], seeds: Arrays, params: Params) -> Arrays:
        return self._op._jvp(self._listed(inputs), tuple(self._listed(seeds)), params)

    def _second(
        self, mode: str, inputs: Sequence[Any], seeds: Arrays, outer: Arrays, params: Params
    ) -> Arrays:
        return self._op.second(mode, inputs, seeds, outer, **params)
