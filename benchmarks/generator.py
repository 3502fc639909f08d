"""Times the generator itself: each command in a new process, with an empty cache and output."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from tables import add_save_option, print_header, print_row, save_results, versions

COLUMNS = ("Command", "Seconds", "CPU seconds", "Peak MB")
NOTE = f"""From benchmarks/generator.py. Each command starts a new process, with an empty cache and
output folder. CPU seconds include worker processes, and the peak is that of the largest.
{os.cpu_count()} {platform.machine()} cores, {versions("sympy")}."""
SHORT_SPEC = 30
FEW_SPECS = 200
_STEPS = ("tanh({0}) * weight + x", "{0} * sigmoid({0}) - x", "{0} / (1 + {0}**2) + weight")


def chain_spec(length: int) -> str:
    """Each line reads the one before, so that nothing is dead and nothing repeats."""
    lines = [f"v{n + 1} = {_STEPS[n % len(_STEPS)].format(f'v{n}')}" for n in range(length)]
    lines = ["v0 = x * weight", *lines, f"y = v{length} * rsqrt(mean(v{length}**2, N) + 1e-6)"]
    tensors = "inputs:\n  x: T[..., N]\n  weight: T[N]\noutputs:\n  y: T[..., N]\n"
    return f"op: chain\n{tensors}forward: |\n" + "".join(f"  {line}\n" for line in lines)


def small_specs(count: int) -> dict[str, str]:
    """In one folder, each with a formula of its own. Every tenth calls the one before it."""
    tensors = "inputs:\n  x: T[...]\noutputs:\n  y: T[...]\n"
    callees = ("tanh" if n % 10 < 9 else f"small_{n - 1}" for n in range(count))
    return {
        f"small_{n}.yaml": f"op: small_{n}\n{tensors}forward: y = {callee}(x) * {n + 2}\n"
        for n, callee in enumerate(callees)
    }


def run(arguments: Sequence[str], specs: Mapping[str, str]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the peak megabytes of the largest process."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in specs.items():
            Path(folder, name).write_text(text)
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "nuvecgen.cli", *arguments],
            cwd=folder,
            env=os.environ | {"NUVECGEN_CACHE": str(Path(folder, "cache"))},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"nuvecgen {' '.join(arguments)} ended with status {process.returncode}.")
    unit = 1 if sys.platform == "darwin" else 1024
    return elapsed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run is shown")
    add_save_option(parser)
    options = parser.parse_args()
    repeats = max(options.repeats, 1)
    jobs = {
        "--help": (["--help"], {}),
        "list": (["list"], {}),
        "build layer_norm": (["build", "layer_norm"], {}),
        "build, the whole registry": (["build"], {}),
    }
    for length in (SHORT_SPEC, 10 * SHORT_SPEC):
        spec = {"chain.yaml": chain_spec(length)}
        jobs[f"build, a spec of {length} lines"] = (["build", "."], spec)
    for count in (FEW_SPECS, 10 * FEW_SPECS):
        jobs[f"build, {count:,} one-line specs"] = (["build", "."], small_specs(count))
    print(NOTE, end="\n\n")
    print_header(COLUMNS)
    rows = []
    for label, job in jobs.items():
        elapsed, busy, megabytes = min(run(*job) for _ in range(repeats))
        rows.append([label, f"{elapsed:.2f}", f"{busy:.2f}", f"{megabytes:.0f}"])
        print_row(rows[-1])
    if options.save:
        save_results("generator", NOTE, COLUMNS, rows)


if __name__ == "__main__":
    main()
