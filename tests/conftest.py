import gc
import os
import signal
import sys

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

_NOT_FOR_THE_PTX_RUNNER = {
    "test_meta_tensors_give_shapes_and_launch_nothing": "a stand-in driver gets meta tensors too",
    "test_the_first_screen": "it launches in another process",
}


def pytest_addoption(parser):
    parser.addoption(
        "--ptx",
        choices=("sm_90", "sm_80"),
        help="run the tests marked `triton` as code compiled for this GPU, on the PTX runner",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Triton fixes its mode at import, so this comes before any test imports a kernel."""
    if gpu := config.getoption("ptx"):
        os.environ.pop("TRITON_INTERPRET", None)
        import ptx_driver

        ptx_driver.install(gpu)
        chosen = config.option.markexpr
        config.option.markexpr = f"triton and ({chosen})" if chosen else "triton"
    elif not torch.cuda.is_available():
        os.environ.setdefault("TRITON_INTERPRET", "1")


def pytest_runtest_setup(item):
    if item.config.getoption("ptx") and item.originalname in _NOT_FOR_THE_PTX_RUNNER:
        pytest.skip(_NOT_FOR_THE_PTX_RUNNER[item.originalname])


def pytest_terminal_summary(terminalreporter, config):
    # Under xdist, the workers have the count.
    if (gpu := config.getoption("ptx")) and (count := sys.modules["ptx_driver"].launches.total()):
        terminalreporter.write_line(f"The PTX runner ran {count} launches of {gpu} code.")


def pytest_collection_finish():
    gc.collect()
    gc.freeze()
