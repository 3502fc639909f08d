"""MLX, in the inputs' own dtypes."""

import mlx.core as mx
import numpy as np

from harness.oracle import Oracle


class Mlx(Oracle):
    @staticmethod
    def from_numpy(array):
        if array.dtype.name == "bfloat16":
            return mx.array(array.astype("float32")).astype(mx.bfloat16)
        return mx.array(array)

    @staticmethod
    def to_numpy(array):
        return np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array)

    def differentiate(self, function, point, cotangents, tangents):
        return *mx.vjp(function, point, list(cotangents)), mx.jvp(function, point, tangents)[1]
