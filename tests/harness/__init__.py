"""Holds an op against an outside oracle, in value, VJP and JVP.

For example, `assert_right(Case("reduce_sum", (x,), Jax(jnp.sum)), "metal")`.
"""
