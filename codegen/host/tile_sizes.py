"""The sizes on which the scheduler and the launchers must agree."""

from __future__ import annotations

TILE_COLUMNS = 2048
"""The most columns that one program of a pointwise kernel covers."""

RESIDENT_COLUMNS = 8192
"""The widest row that a row kernel holds in registers."""

WIDEST_COLUMNS = 16_384
"""The same for a Triton kernel that compiles at that width without spilling."""
