"""Runs a Python script with its Triton kernels compiled for a GPU, and their PTX run on the CPU."""

import argparse
import os
import runpy
import sys
from pathlib import Path

# Triton fixes its mode at import.
os.environ.pop("TRITON_INTERPRET", None)

import ptx_driver


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", choices=("sm_90", "sm_80"), default="sm_90")
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    ptx_driver.install(options.gpu)
    sys.argv = [str(options.script), *options.arguments]
    sys.path.insert(0, str(options.script.resolve().parent))
    runpy.run_path(str(options.script), run_name="__main__")


if __name__ == "__main__":
    main()
