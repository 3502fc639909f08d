import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.triton
def test_a_generated_file_is_right_under_the_stock_interpreter():
    command = [sys.executable, Path(__file__).with_name("stock_calls.py")]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "RuntimeWarning" not in result.stderr
