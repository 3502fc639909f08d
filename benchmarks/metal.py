"""Counts the work of our Metal kernels in the emulator, beside MLX's on the same arrays.

    python benchmarks/metal.py [CASE...] [--kinds]

A case is chosen by the start of its name. docs/guides/metal.md says what is counted.
"""

import argparse
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import metal_mlx
import ml_dtypes
import numpy as np
from tables import add_save_option, print_header, print_row, save_results, versions

from nuvecgen.codegen.loader import load_op
from nuvecgen.codegen.run.emulator import CountedLaunch, Counts, counting
from nuvecgen.codegen.run.emulator.counts import KINDS

COLUMNS = {
    "Loads": "loads",
    "Device bytes loaded": "device_load_bytes",
    "Arithmetic": "arithmetic",
    "Without conversions": "computation",
    "Matrix multiplies": "matrix_multiplies",
    "Barriers": "barriers",
}
NOTE = f"""From benchmarks/metal.py. Our work over MLX's in bfloat16, as the emulator counts it,
with both counts where MLX has none. These are not timings. qmv is a 4-bit product with that many
rows, and metal_mlx.py has MLX's kernels and tiles. {versions("mlx")}."""
# Of the largest result. Both sides round to bfloat16, and MLX rounds partial results too.
TOLERANCE = 2**-6


@dataclass(frozen=True)
class Work:
    ours: Callable[[], object]
    mlx: Callable[[], np.ndarray] | None


@functools.cache
def op(name: str):
    return load_op(name, "metal")


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(s, np.float32).astype(ml_dtypes.bfloat16) for s in shapes]


def quantized(rows: int, depth: int = 4096, columns: int = 1024) -> Work:
    x, scales, biases = normal((rows, depth), *2 * [(columns, depth // 64)])
    q = np.random.default_rng(0).integers(0, 1 << 32, (columns, depth // 8), np.uint32)
    arrays = (x, q, scales, biases)
    return Work(
        lambda: op("quantized_matmul")(*arrays), lambda: metal_mlx.quantized_matmul(*arrays)
    )


def matmul(is_transposed: bool, rows: int = 256, depth: int = 2048, columns: int = 256) -> Work:
    a, b = normal((rows, depth), (columns, depth) if is_transposed else (depth, columns))
    b = b.T if is_transposed else b
    return Work(lambda: op("matmul")(a, b), lambda: metal_mlx.matmul(a, b))


def attention(heads: int, key_heads: int, queries: int, keys: int, width: int) -> Work:
    arrays = normal((1, heads, queries, width), *2 * [(1, key_heads, keys, width)])
    causal = queries > 1
    return Work(
        lambda: op("scaled_dot_product_attention")(*arrays, causal=causal),
        lambda: metal_mlx.attention(*arrays, causal=causal),
    )


def attention_gradients(width: int, tokens: int = 512) -> Work:
    """With whatever the backward pass needs of the forward one."""
    *arrays, seed = normal(*4 * [(1, 1, tokens, width)])
    return Work(lambda: op("scaled_dot_product_attention").vjp(arrays, [seed], causal=True), None)


CASES = {
    **{f"qmv{rows}": functools.partial(quantized, rows) for rows in (1, 2, 4, 8)},
    "matmul_nn": lambda: matmul(is_transposed=False),
    "matmul_nt": lambda: matmul(is_transposed=True),
    "prefill64": lambda: attention(1, 1, 1024, 1024, 64),
    "prefill128": lambda: attention(1, 1, 1024, 1024, 128),
    "decode1024": lambda: attention(32, 8, 1, 1024, 128),
    "decode4096": lambda: attention(32, 8, 1, 4096, 128),
    "backward64": lambda: attention_gradients(64),
    "backward128": lambda: attention_gradients(128),
}


def measure(work: Work) -> tuple[list[CountedLaunch], list[CountedLaunch]]:
    """Our launches and MLX's. Counts mean nothing unless the two agree."""
    with counting() as ours:
        found = work.ours()
    if work.mlx is None:
        return ours, []
    with counting() as theirs:
        expected = work.mlx().astype(np.float32)
    limit = TOLERANCE * np.abs(expected).max()
    np.testing.assert_allclose(found.astype(np.float32), expected, 0, limit, equal_nan=False)
    return ours, theirs


def total(launches: list[CountedLaunch]) -> Counts:
    return sum((launch.counts for launch in launches), Counts())


def short(count: int) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size:
            return f"{count / size:.3g}{unit}"
    return str(count)


def compared(ours: list[CountedLaunch], theirs: list[CountedLaunch], kind: str) -> str:
    own, other = getattr(total(ours), kind), getattr(total(theirs), kind)
    if not theirs:
        return short(own)
    return f"{short(own)} / {short(other)}" + (f" = {own / other:.2f}" if other else "")


def ratio(ours: list[CountedLaunch], theirs: list[CountedLaunch], kind: str) -> str:
    return compared(ours, theirs, kind).rpartition(" = ")[2]


def breakdown(ours: list[CountedLaunch], theirs: list[CountedLaunch]) -> Iterator[list[str]]:
    launches = [*ours, *theirs]
    yield ["Kind", "Ours / MLX's", *(launch.entry for launch in launches)]
    yield ["groups x threads", "", *(f"{each.groups} x {each.threads}" for each in launches)]
    for kind in KINDS:
        if any(counts := [getattr(launch.counts, kind) for launch in launches]):
            yield [kind, compared(ours, theirs, kind), *map(short, counts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--kinds", action="store_true", help="add each kind, for each launch")
    add_save_option(parser)
    options = parser.parse_args()
    for start in options.cases:
        if not any(name.startswith(start) for name in CASES):
            parser.error(f"no case starts with '{start}'; there are {', '.join(CASES)}")

    print(f"Ours / MLX's, summed over threads, in bfloat16. {versions('mlx', 'ziglang')}.\n")
    print_header(["Case", *COLUMNS])
    results = {}
    for name, case in CASES.items():
        if name.startswith(tuple(options.cases) or ""):
            results[name] = measure(case())
            print_row([name, *(compared(*results[name], kind) for kind in COLUMNS.values())])
    if options.save:
        ratios = [
            [name, *(ratio(ours, theirs, kind) for kind in COLUMNS.values())]
            for name, (ours, theirs) in results.items()
            if theirs
        ]
        save_results("metal", NOTE, ["Case", *COLUMNS], ratios)
    for name in results if options.kinds else ():
        header, *rows = breakdown(*results[name])
        print(f"\n{name}\n")
        print_header(header)
        for row in rows:
            print_row(row)


if __name__ == "__main__":
    main()
