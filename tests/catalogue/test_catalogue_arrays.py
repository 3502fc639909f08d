"""Reductions, scans, shape ops and indexing ops against PyTorch's OpInfo samples."""

import pytest
from catalogue_arrays import ENTRIES
from harness.checks import assert_right
from harness.parameters import on_kernel_targets

BY_NAME = {str(entry): entry for entry in ENTRIES}
QUICK = {
    ("reduce_max-amax", "float32", "metal"),
    ("logcumsumexp-logcumsumexp", "float32", "triton"),
    ("extract_diag-diagonal", "float32", "triton"),
    ("gather-index_select", "float32", "metal"),
}
ROWS = [(name, dtype) for name, entry in BY_NAME.items() for dtype in entry.dtypes]


@pytest.mark.parametrize(
    ("name", "dtype", "target"), on_kernel_targets(ROWS, lambda *row: row in QUICK)
)
def test_opinfo_samples(name, dtype, target):
    entry = BY_NAME[name]
    for case in entry.cases(dtype):
        assert_right(case, target, derivatives=entry.derivatives)
