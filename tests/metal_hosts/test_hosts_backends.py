"""What a plan may ask of any back end: partial writes, updates of a buffer, and views."""

import numpy as np
import pytest
from hosts_frameworks import ON_A_MAC

from nuvecgen.codegen.host.backend import Launch
from nuvecgen.codegen.host.mlx_transforms import Mlx
from nuvecgen.codegen.host.mps import Mps
from nuvecgen.codegen.run.metal_op import Emulated

# The namespace is that of an op named `input`.
SOURCE = """
#include <metal_stdlib>
namespace nuvecgen_input {

// target[to] = target[to] * scale + source[from]
template <typename Source, typename Ints, typename Floats>
inline void step(Source source, Ints ints, Floats scale, device float* target, uint, uint at) {
  if (at == 0) target[ints[0]] = target[ints[0]] * scale[0] + source[ints[1]];
}

#ifndef NUVECGEN_NO_ENTRY_POINTS
[[host_name("input_step")]] [[kernel]] void step_entry(
    device const float* source [[buffer(0)]],
    constant long* ints [[buffer(1)]],
    constant float* scale [[buffer(2)]],
    device float* target [[buffer(3)]],
    uint at [[thread_index_in_threadgroup]]) {
  step(source, ints, scale, target, 0, at);
}
#endif
}
"""


def step(backend, target, to, scale, source, at):
    slots = ("float", "long", "float", "float")
    names = {
        "entry": "input_step",
        "function": "nuvecgen_input::step",
        "inputs": "s",
        "outputs": "t",
    }
    launch = Launch(
        **names, groups=1, threads=32, ints=(to, at), floats=(scale,), slot_types=slots, shared=0
    )
    backend.launch(launch, [source], [target])


def updates(backend, x):
    (source, _), target = backend.bind(x), backend.allocate((2, 2), "float32", True)
    other = backend.allocate((1,), "float32", True)
    step(backend, target, 0, 1.0, source, 0)
    step(backend, target, 3, 1.0, source, 1)
    step(backend, target, 0, 10.0, source, 1)
    step(backend, other, 0, 1.0, target, 0)
    step(backend, target, 0, 2.0, target, 3)
    column = backend.view(target, (3, 2), (0, 2), 1)
    return backend.result(target), backend.result(other), column


@pytest.fixture(params=["mlx", "mps", *([] if ON_A_MAC else ["emulator"])])
def backend(request):
    if request.param == "emulator":
        return Emulated(SOURCE), np.array, np.array
    host = request.getfixturevalue(request.param)
    return {"mlx": Mlx, "mps": Mps}[request.param](host.module, SOURCE), host.array, host.numpy


def test_launches_build_on_earlier_ones(backend):
    backend, array, numpy = backend
    x = array(np.float32([3, 5]))
    target, other, column = (numpy(result).tolist() for result in updates(backend, x))
    assert (target, other, column) == ([[75, 0], [0, 5]], [35], [[0, 5]] * 3)
    assert numpy(x).tolist() == [3, 5]


def test_mlx_can_neither_drop_nor_reorder_an_update():
    import mlx.core as mx
    from hosts_mlx import exported_kernels

    kernels = exported_kernels(lambda x: updates(Mlx(mx, SOURCE), x)[0], mx.ones(2))
    order = ["copy" if "nuvecgen_copy" in name else "step" for name, _ in kernels]
    assert order == ["step", "copy", "step", "step", "step", "step", "copy"]


def test_mlx_says_when_an_update_takes_too_many_buffers(mlx):
    mx = mlx.module
    backend = Mlx(mx, SOURCE)
    buffer, _ = backend.bind(mx.ones(8))
    launch = Launch("step", 1, 32, ("s",) * 28, (0,), (), ("t",), "step", ("float",) * 31, 0)
    with pytest.raises(ValueError, match="would bind 32 buffers"):
        backend.launch(launch, [backend.bind(mx.ones(8))[0]] * 28, [buffer])
