"""Keeps one faulty kernel from failing every later test of its worker."""

import os

import pytest
import torch


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """An illegal access breaks the CUDA context for good. xdist replaces a worker that exits."""
    if torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            os._exit(1)
