"""Any op as a plain function of arrays, for tools that sample its formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nuvecgen.codegen.run.op import Arrays, Op, Params


def as_function(op: Op) -> Op:
    """An array stands for a list of one, and no input is changed."""
    return _Plain(op) if {"joined", "overwrites"} & op.interface.keys() else op


class _Plain(Op):
    def __init__(self, op: Op) -> None:
        special = ("joined", "overwrites")
        super().__init__({k: v for k, v in op.interface.items() if k not in special}, op.order)
        self._op, self._lists, self.has_each = op, op.lists, False

    def _listed(self, values: Sequence[Any]) -> list[Any]:
        pairs = zip(self.inputs, values, strict=True)
        return [[x] if name in self._lists and x is not None else x for name, x in pairs]

    def _forward(self, inputs: Sequence[Any], params: Params) -> Arrays:
        targets = self._op.interface.get("overwrites", {}).values()
        pairs = zip(self.inputs, inputs, strict=True)
        copies = [np.array(x) if n in targets and x is not None else x for n, x in pairs]
        return _unlisted(self._op._forward(self._listed(copies), params))

    def _vjp(
        self, inputs: Sequence[Any], seeds: Arrays, wanted: set[str], params: Params
    ) -> Arrays:
        listed: Any = tuple([g] if self._op.has_each and g is not None else g for g in seeds)
        return _unlisted(self._op._vjp(self._listed(inputs), listed, wanted, params))

    def _jvp(self, inputs: Sequence[Any], seeds: Arrays, params: Params) -> Arrays:
        return _unlisted(self._op._jvp(self._listed(inputs), tuple(self._listed(seeds)), params))

    def _second(
        self, mode: str, inputs: Sequence[Any], seeds: Arrays, outer: Arrays, params: Params
    ) -> Arrays:
        return self._op.second(mode, inputs, seeds, outer, **params)


def _unlisted(results: Sequence[Any]) -> Arrays:
    return tuple(own[0] if isinstance(own, list) else own for own in results)
