"""The data files that the benchmarks write."""

import tables
from tables import read_results, save_results

COLUMNS = ("Op", "Width")


def test_a_run_replaces_its_own_cases_and_never_mixes_versions(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "RESULTS", tmp_path)
    save_results("own", "Triton 3.6", COLUMNS, [["a", 1], ["a", 2], ["b, c", 3]])
    save_results("own", "Triton 3.6", COLUMNS, [["a", 4], ["d", 5]])
    assert read_results("own") == [["a", "4"], ["b, c", "3"], ["d", "5"]]
    save_results("own", "Triton 3.9", COLUMNS, [["d", 6]])
    assert (tmp_path / "own.csv").read_text() == "# Triton 3.9\nOp,Width\nd,6\n"
