import gc
import os
import signal

# Tensors here are small and each worker has a core, so more threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# JAX runs each reference once, so optimising it takes longer than it saves.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

import pytest
import torch

# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Most objects are those of torch, JAX and the tests' parameters, and never become garbage.
gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption(
        "--ptx",
        choices=("sm_90", "sm_80"),
        help="run the tests marked `triton` as code compiled for this GPU, on the PTX runner",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Triton fixes its mode at import, so this comes before any test imports a kernel."""
    if config.getoption("ptx"):
        os.environ.pop("TRITON_INTERPRET", None)
        config.pluginmanager.import_plugin("ptx_plugin")
    elif not torch.cuda.is_available():
        os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture(autouse=True)
def _keep_tritons_mode(monkeypatch):
    """Commands that compile unset it, which a test that runs one in this process must undo."""
    if mode := os.environ.get("TRITON_INTERPRET"):
        monkeypatch.setenv("TRITON_INTERPRET", mode)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()
