"""Processes that compile, which one that interprets cannot, with either end of Triton's range."""

import importlib.metadata
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

OLDEST = "3.6"


def oldest_triton():
    """What to put first on the path, to import the oldest Triton that is supported."""
    if importlib.metadata.version("triton").startswith(f"{OLDEST}."):
        return []
    folder = Path(sys.prefix) / f"triton-{OLDEST}"
    assert folder.is_dir(), f"Install it first: make .venv/triton-{OLDEST}/triton"
    return [str(folder)]


def compiling_process(path=()):
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare, (path,))


def _prepare(path):
    os.environ.pop("TRITON_INTERPRET", None)
    sys.path[:0] = path
