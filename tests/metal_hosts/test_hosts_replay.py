"""Every built-in under MLX: a replay asks for what the interpreter does, at other sizes too."""

import contextlib
from pathlib import Path

import pytest
from harness.arrays import as_tuple
from harness.parameters import matrix

from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.graph.node import dim_name
from nuvecgen.codegen.host.launcher import Launcher
from nuvecgen.codegen.host.mlx_replay import Replays
from nuvecgen.codegen.review.example import NoExample, choose_example
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.spec.library import builtin

PACKAGED = Path(__file__).resolve().parents[2] / "generated/metal_ops"
NAMES = sorted(path.stem for path in PACKAGED.glob("*.json"))
QUICK = ("layer_norm", "scaled_dot_product_attention", "slice")


def calls(mx, name):
    """Arrays that are never evaluated, so their sizes cost nothing."""
    spec = builtin(name)
    signature = elaborate(spec).signature
    # MLX has no 8-bit floats.
    dtypes = [f"{v}=float16" for v, own in signature.dtypes.items() if "float16" in own]
    examples = [choose_example(spec, signature, Wishes(dtypes=dtypes))]
    free = [dim_name(d) for d in spec.dims if d not in (*spec.sizes, *spec.groups, *spec.lists)]
    for dim, size in ((dim, size) for dim in free[:3] for size in (1, 6, 64, 96, 9000)):
        with contextlib.suppress(NoExample):
            examples.append(choose_example(spec, signature, Wishes([f"{dim}={size}"], (), dtypes)))
    for example in examples:
        inputs = {
            t.name: mx.zeros(example.shape(t), getattr(mx, dtype + "_" * (dtype == "bool")))
            for t in signature.inputs
            if t.name not in example.omitted and (dtype := example.dtype(t.dtype))
        }
        lists = {t.name: [inputs[t.name]] for t in signature.inputs if t.is_list}
        chosen = signature.dtype_arguments(example.dtypes)
        yield inputs | lists | dict(example.params) | chosen | ({} if inputs else {"device": "mlx"})


@pytest.mark.parametrize("name", matrix(NAMES, quick=QUICK.__contains__))
def test_a_replay_launches_what_the_interpreter_does(launcher, monkeypatch, name):
    import mlx.core as mx

    launches = []

    def metal_kernel(**definition):
        def kernel(*, inputs, **options):
            packed = [x.tolist() for x in inputs if x.ndim == 1 and x.size < 200]
            launches.append(repr((definition["name"], packed, [x.shape for x in inputs], options)))
            return [*map(mx.zeros, options["output_shapes"], options["output_dtypes"])]

        return kernel

    def outcome(arguments):
        launches.clear()
        try:
            results = getattr(module, name)(**arguments)
        except ValueError as error:
            if "2**31 elements" not in str(error):
                raise
            return str(error)
        return [y.shape for y in as_tuple(results)], [*launches]

    monkeypatch.setattr(mx.fast, "metal_kernel", metal_kernel)
    module, found = launcher(name), []
    for is_replayed in True, False:
        monkeypatch.setattr(module, "_launcher", Launcher(module.__file__))
        if not is_replayed:
            monkeypatch.setattr(Replays, "learn", lambda *_: None)
        found.append([outcome(arguments) for arguments in calls(mx, name)])
    assert found[0] == found[1]
