"""The reference, with a rounding error in each term of each sum, and in each result of a scan.

It shows how far a right kernel may stray where sums cancel one another. Shaking the inputs does
not, since such sums then move together.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.graph.products import as_products
from nuvecgen.codegen.graph.program import Programs
from nuvecgen.codegen.run.call import Call
from nuvecgen.codegen.run.evaluator import Array, Evaluator
from nuvecgen.codegen.run.numpy_op import NumpyOp
from nuvecgen.codegen.verify.trials import INEXACT


class RoundingOp(NumpyOp):
    def __init__(self, signature: Signature, overloads: Sequence[Programs], epsilon: float) -> None:
        """`epsilon` is that of the tensors, to whose dtype a matrix product rounds its operands."""
        super().__init__(signature, overloads)
        self._epsilon, self._random = epsilon, np.random.default_rng(0)

    def _evaluator(self, call: Call) -> Evaluator:
        return _Rounding(call, self._epsilon, self._random)


class _Rounding(Evaluator):
    def __init__(self, call: Call, epsilon: float, random: np.random.Generator) -> None:
        super().__init__(call.dimensions, call.params, call.dtype)
        self._epsilon, self._random = epsilon, random

    def _reduce(self, node: Node, operand: Array) -> Any:
        if node.name == "sum" and node.type.kind in INEXACT:
            is_product = as_products(node.args[0], node.over) is not None
            epsilon = self._epsilon if is_product else _epsilon(operand)
            error = epsilon / 2 * self._random.uniform(-1, 1, operand.shape)
            # An error below the last bit would be rounded away, and terms would cancel exactly.
            error = np.copysign(np.maximum(np.abs(error), _epsilon(operand)), error)
            operand = operand * (1 + error)
        return super()._reduce(node, operand)

    def _scan(self, node: Node, values: list[Array], axis: int) -> Array:
        """A kernel groups the steps in its own way. A step that only selects rounds nothing."""
        found = super()._scan(node, values, axis)
        if node.type.kind not in INEXACT:
            return found
        is_selected = np.isin(found, values[node.value[1]])
        error = _epsilon(found) * self._random.choice([-1, 1], found.shape)
        return np.where(is_selected, found, found * (1 + error))


def _epsilon(array: Array) -> float:
    return float(np.finfo(array.dtype).eps)
