"""What `pytest --ptx` adds to a run."""

import ptx_driver
import pytest
from triton.compiler.errors import CompilationError

_INAPPLICABLE = {
    "test_meta_tensors_give_shapes_and_launch_nothing": "a stand-in driver gets meta tensors too",
    "test_the_first_screen": "it launches in another process",
}


def pytest_configure(config):
    ptx_driver.install(config.getoption("ptx"))
    chosen = config.option.markexpr
    config.option.markexpr = f"triton and ({chosen})" if chosen else "triton"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if item.originalname in _INAPPLICABLE:
        pytest.skip(_INAPPLICABLE[item.originalname])
    try:
        return (yield)
    except CompilationError as error:
        if item.config.getoption("ptx") == "sm_80" and "fp8e4nv not supported" in str(error):
            pytest.skip("Triton has no float8_e4m3fn before sm_89")
        raise


def pytest_terminal_summary(terminalreporter, config):
    # Under xdist, the workers have the count.
    if count := ptx_driver.launches.total():
        gpu = config.getoption("ptx")
        terminalreporter.write_line(f"The PTX runner ran {count} launches of {gpu} code.")
