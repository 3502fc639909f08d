"""An op's meaning in an outside framework, which also differentiates it."""

from abc import ABC, abstractmethod
from contextlib import nullcontext

import numpy as np

from harness.arrays import as_tuple, flattened, map_arrays, nested


class Oracle(ABC):
    mode = nullcontext
    to_numpy = staticmethod(np.array)

    def __init__(self, function):
        """`function` takes the op's inputs, and has its params built in."""
        self.function = function

    @staticmethod
    @abstractmethod
    def from_numpy(array): ...

    @abstractmethod
    def differentiate(self, function, point, cotangents, tangents):
        """The outputs, gradients and tangents, in the framework's arrays. None stands for zeros."""

    def outputs(self, inputs):
        with self.mode():
            outputs = as_tuple(self.function(*map_arrays(self.from_numpy, inputs)))
            return [self.to_numpy(y) for y in outputs]

    def results(self, inputs, active, cotangents, tangents):
        """`active` has the positions, among the flattened inputs, of those that move."""

        def function(*moving):
            given = dict(enumerate(arguments)) | dict(zip(active, moving, strict=True))
            return as_tuple(self.function(*nested(given.values(), inputs)))

        with self.mode():
            arguments, cotangents, tangents = map_arrays(
                self.from_numpy, (flattened(inputs), cotangents, flattened(tangents))
            )
            point, tangents = ([own[at] for at in active] for own in (arguments, tangents))
            results = self.differentiate(function, point, cotangents, tangents)
            outputs, pulled, pushed = map_arrays(self.to_numpy, results)
        gradients = map(dict(zip(active, pulled, strict=True)).get, range(len(arguments)))
        return outputs, nested(gradients, inputs), pushed
