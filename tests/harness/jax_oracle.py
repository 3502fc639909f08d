"""JAX in 64 bits."""

import jax
import numpy as np

from harness.arrays import widened
from harness.oracle import Oracle


class Jax(Oracle):
    mode = staticmethod(jax.enable_x64)

    @staticmethod
    def from_numpy(array):
        return jax.numpy.asarray(widened(array))

    def differentiate(self, function, point, cotangents, tangents):
        # One compilation is quicker than one for each step.
        @jax.jit
        def results(point, cotangents, tangents):
            outputs, pull_back = jax.vjp(function, *point)
            # JAX's convention for complex gradients is the conjugate of ours.
            seeds = tuple(
                np.zeros(y.shape, jax.dtypes.float0) if g is None else g.conj().astype(y.dtype)
                for y, g in zip(outputs, cotangents, strict=True)
            )
            pushed = jax.jvp(function, point, tangents)[1]
            pushed = [None if t.dtype == jax.dtypes.float0 else t for t in pushed]
            return outputs, [gradient.conj() for gradient in pull_back(seeds)], pushed

        return results(point, cotangents, tangents)
