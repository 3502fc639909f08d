"""The bytes that `explain` counts, against those that the Metal emulator measures."""

from pathlib import Path

import numpy as np
import pytest

from nuvecgen.codegen import load
from nuvecgen.codegen.bench.workload import Workload
from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.graph.node import dim_name
from nuvecgen.codegen.review.example import choose_example
from nuvecgen.codegen.review.execution import execution
from nuvecgen.codegen.review.wishes import Wishes, spelled
from nuvecgen.codegen.run.evaluator import numpy_dtype
from nuvecgen.codegen.spec.library import builtin_names, find

SPECS = Path(__file__).parents[1] / "specs"
LOOKUP = """
    op: lookup
    inputs:
      table: T[V, D]
      token: int32[S]
    outputs:
      y: T[S, D]
    forward: y = take(table, V=token)
"""
# The bytes of a scatter's updates that fall outside: taps that lie in x, and the ends of windows.
DROPPED = {
    "causal_conv1d_slots": {"grad_past_scatter": 2 * 3 * 4},
    "paged_attention": {"grad_k_scatter_2_scatter": 2 * 4 * 4},
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def counted_and_measured(word, wishes):
    """Each launch of a forward pass that saves, a VJP and a JVP, as counted and as measured."""
    spec = find(word)
    signature, overloads = plans(spec)
    example = choose_example(spec, signature, wishes)
    params = Workload(spec, None, signature, None, example).params
    run = execution(signature, overloads, example)

    def ones(tensor):
        if tensor.name in example.omitted:
            return None
        array = np.ones(example.shape(tensor), numpy_dtype(example.dtype(tensor.dtype)))
        if tensor.name.endswith("_starts"):
            # One sequence holds every query, and ends at a key, so that no access is dropped.
            array[0], array[1:] = 0, 2**20 if tensor.name == "q_starts" else example.sizes["K"] - 1
        if tensor.name == "ib":
            # Every matrix is picked, as the count assumes.
            array[...] = np.arange(array.size).reshape(array.shape) % example.sizes["E"]
        if tensor.name == "lengths":
            array[...] = 2**20
        if spec.name == "atomic_cas" and tensor.name in ("idx", "v"):
            # Each update changes a place of its own.
            array += 1 + np.arange(array.size, dtype=array.dtype).reshape(array.shape)
        return [array] if tensor.is_list else array

    def is_copy(launch):
        return "_forward_copy_" in launch.entry and {*spec.overwrites} & {*launch.slots}

    op, inputs = load(word, "metal"), list(map(ones, spec.inputs))
    measured = []
    if run.has_derivative:
        op.vjp(inputs, list(map(ones, spec.outputs)), **params)
        # Under a VJP, the forward pass copies what it would overwrite.
        measured = [own for own in op.launches if not is_copy(own)]
        op.jvp(inputs, inputs, **params)
        measured += op.launches
    if all(value.role == "input" for value in run.saved):
        op(**dict(zip(op.inputs, inputs, strict=True)), **params)
        measured = op.launches + measured
    counted = [own for one in run.passes for own in one.launches for _ in range(own.repeats)]
    sizes = {dim_name(dim): size for dim, size in example.sizes.items()}
    sizes_by_launch = {}
    for one in run.passes:
        exec(";".join(one.own_sizes), {}, known := dict(sizes))
        sizes_by_launch |= {launch.name: known for launch in one.launches}
    return zip(counted, measured, strict=True), sizes_by_launch


def assert_traffic(word, wishes, asked_again, masked=0):
    """A kernel may ask again only for the buffers in `asked_again`. None allows any.

    It may skip `masked` bytes of a buffer.
    """
    launches, sizes = counted_and_measured(word, wishes)
    for counted, measured in launches:
        traffic = counted.traffic
        # A derivative may launch a kernel of an earlier pass again.
        rest = counted.name.partition("_")[2]
        names = counted.name, f"forward_{rest}", f"vjp_{rest}"
        assert any(f"{name}_" in measured.entry for name in names)
        assert eval(traffic.total.formula, {}, sizes[counted.name]) == traffic.total.count
        loaded, stored = (
            {s: n for s, n in zip(measured.slots, amounts, strict=False) if n}
            for amounts in (measured.traffic.loaded, measured.traffic.stored)
        )
        written = {name: amount.count for name, amount in traffic.written.items()}
        if counted.name in DROPPED.get(word, ()):
            written = {name: count - DROPPED[word][counted.name] for name, count in written.items()}
        assert {name: count for name, count in written.items() if count} == stored
        # The first segment starts from no checkpoint, and small examples have no other.
        read = {n: a for n, a in traffic.read.items() if n in loaded or "_checkpoints" not in n}
        assert read.keys() == loaded.keys() - {"ints", "floats", *stored}
        for name, amount in read.items():
            if asked_again is None or name in asked_again:
                assert amount.count - masked <= loaded[name], (counted.name, name)
            else:
                assert amount.count == loaded[name], (counted.name, name)


NORM = "weight bias tangent_weight tangent_bias variance center grad_x_sum grad_rstd"


@pytest.mark.parametrize(
    ("word", "sizes", "dtype", "asked_again"),
    [
        ("swiglu", "batch=3000", "bf16", ""),
        ("softmax", "batch=2 N=8200", "f32", ""),
        ("layer_norm", "batch=20 N=37", "f32", NORM),
        ("matmul", "a=2,40,37 b=2,37,70", "f32", "a b grad_y tangent_a tangent_b"),
        slow("scaled_dot_product_attention", "B=1 H=2 Q=40 K=40 D=8 E=6", "f32", None),
        slow("matmul", "a=3,4100 b=4100,5", "f32", None),
        slow("layer_norm", "batch=20 N=8200", "bf16", NORM),
        slow("cumsum", "batch=1 N=70000", "f32", None),
        slow("reduce_sum", "batch=1 N=70000", "f32", None),
        slow("softmax", "batch=5 N=300", "f16", ""),
        slow("add_rms_norm", "batch=9 N=8200", "f32", None),
        slow("cross_entropy", "batch=3 V=8200", "bf16", None),
        slow(SPECS / "rotate_halves.yaml", "B=2 H=3 S=5 D=8", "f32", "cosine sine"),
        slow(SPECS / "linear_gelu.yaml", "batch=9 K=7 N=5", "f32", None),
        slow(SPECS / "capped_attention.yaml", "B=2 H=2 G=2 Q=3 K=5 D=4 E=6", "f32", None),
    ],
)
def test_counts_match_the_emulator(word, sizes, dtype, asked_again):
    asked_again = None if asked_again is None else asked_again.split()
    assert_traffic(word, Wishes(sizes.split(), (), [dtype]), asked_again)


@pytest.mark.exhaustive
def test_a_lookup_reads_only_the_rows_that_it_takes(write):
    assert_traffic(write(LOOKUP), Wishes(["V=50", "D=8", "S=3"]), ["token"])


@pytest.mark.exhaustive
def test_a_shifted_read_counts_its_masked_step_too():
    wishes = Wishes(["B=2", "S=9", "C=5"])
    assert_traffic(SPECS / "gated_recurrence.yaml", wishes, None, masked=2 * 5 * 4)


@pytest.mark.exhaustive
def test_a_merge_is_counted_for_all_its_launches():
    launches, _ = counted_and_measured("argsort", Wishes(["batch=1", "N=4100"]))
    merges = [pair for pair in launches if pair[0].name == "forward_merge"]
    written = sum(amount.count for amount in merges[0][0].traffic.written.values())
    assert len(merges) == 2
    assert written == sum(sum(measured.traffic.stored) for _, measured in merges)


# The complex64 elements that a shifted read skips in 70 rows, and that the example of pad crops.
MASKED = {"cumprod": 70 * 8, "reduce_prod": 70 * 8, "pad": 2 * 8}
# The slot of the pool that no sequence uses.
MASKED["causal_conv1d_slots"] = 2 * 3 * 4


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", builtin_names())
def test_every_builtin_moves_what_is_counted(name):
    spec = find(name)
    free = [dim for dim in spec.dims if dim not in (*spec.sizes, *spec.lists)]
    sizes = [f"{dim}={size}" for dim, size in zip(free, (70, 33, 5), strict=False)]
    params = []
    for small in spec.examples[:1]:
        sizes, params = (
            [f"{name}={spelled(value)}" for name, value in own.items()]
            for own in (small.shapes, small.params)
        )
    is_complex = any("complex64" in own for own in spec.dtypes.values())
    for dtypes in ([], ["complex64"]) if is_complex else ([],):
        asked_again = [] if spec.dims == ("...",) else None
        assert_traffic(name, Wishes(sizes, params, dtypes), asked_again, MASKED.get(name, 0))
