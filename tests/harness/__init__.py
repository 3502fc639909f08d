"""Holds an op against an outside oracle, in value, VJP and JVP.

For example, `assert_right(Case("tanh", (x,), Jax(jnp.tanh)), "metal")`.
"""
