"""Times the emulator's compiling and launches. Run it as a script."""

import os
import statistics
import tempfile
import time

import numpy as np
from test_emulator_launch import CENTRE, DTYPES

from nuvecgen.codegen.run.emulator import Library


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def main():
    print(f"first use of a cache: {seconds(Library('kernel void k() {}').compile, 'k'):.2f} s")
    print(f"Library(text): {seconds(Library, CENTRE) * 1e3:.0f} ms")
    for state in ("cold", "cached"):
        library = Library(CENTRE)
        times = [seconds(library.compile, f"centre_{name}") for name in DTYPES]
        print(f"{state} entry point: {statistics.median(times) * 1e3:.1f} ms")
    for groups, repeats in ((1, 101), (1024, 3)):
        x = np.ones(1024 * groups, np.float32)
        launch = ("centre_float", [x, x[:4], np.empty_like(x)], groups, 256)
        median = statistics.median(seconds(library.launch, *launch) for _ in range(repeats))
        print(f"{x.size} elements: {median * 1e3:.2f} ms, {x.size / median / 1e6:.1f} million/s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUVECGEN_CACHE"] = cache
        main()
