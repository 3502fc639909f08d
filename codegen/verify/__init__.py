"""Holds derivatives against `forward`. `build` enters at `rules`, and `check` at `derivatives`
and `stability`.

A `subject` is one overload of a spec. `sampling` draws `trials` for it, which are calls with
values. A claim says that two things are equal at each trial: `differences`, `identities` and
`edges` make claims, and `claims` tries to refute them, in float64 and then in mpmath (`exact`).
`proof` asks SymPy instead. `far` adds trials past the formulas' constants.

Kernels are held to the `reference` at the calls that `hazards` chooses and `masks` poisons.
"""
