"""Has Inductor write its Triton kernels for an H100, and launches them under the stand-in driver.

The function is traced on the CPU, and its graphs are moved to a GPU that exists only in fake
tensors. This leans on the insides of PyTorch, and was written for 2.13.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from cases import Function
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.device_interface import CudaInterface
from torch._inductor import config, select_algorithm
from torch._inductor.codecache import PyCodeCache
from torch._inductor.debug import DebugContext
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_heuristics import GridExpr
from torch._inductor.virtualized import V
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_map_only

from nuvecgen.codegen.run.triton_cpu import compile_only

_GPU = torch.device("cuda:0")
_H100 = SimpleNamespace(
    name="NVIDIA H100",
    gcnArchName="",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65_536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 * 2**30,
    shared_memory_per_block_optin=227 * 1024,
    L2_cache_size=50 * 2**20,
)
_ANSWERS = {
    "get_device_properties": _H100,
    "get_device_capability": (_H100.major, _H100.minor),
    "get_device_name": _H100.name,
    "current_device": 0,
    "is_available": True,
    "_lazy_init": None,
}
# cuBLAS cannot be counted, so products go to Inductor's own templates.
_SETTINGS = {
    "max_autotune_gemm": True,
    "max_autotune_gemm_backends": "TRITON",
    "benchmark_epilogue_fusion": False,
    "triton.num_decompose_k_splits": 0,
}
_ON_THE_CPU = {
    "from torch._C import _cuda_getCurrentRawStream as get_raw_stream": "get_raw_stream = int",
    "torch._C._dynamo.guards._empty_strided_cuda": "allocate",
    "AsyncCompile()": "loader",
    "with torch.cuda._DeviceGuard(0):": "if True:",
    "torch.cuda.set_device(0)": "pass",
}


def compiled(function: Function, around: Callable[[], AbstractContextManager[object]]) -> Function:
    """Each pass launches its kernels inside a new `around()`."""

    def backend(graph: GraphModule, inputs: Sequence[Tensor]) -> Function:
        with compile_only("sm_90"), _on_an_h100():
            call = _loaded(_source(graph, inputs))

        def run(*arguments: Tensor) -> Any:
            with around():
                return call(list(arguments))

        return make_boxed_func(run)

    both_ways = aot_autograd(
        fw_compiler=backend,
        decompositions=select_decomp_table(),
        partition_fn=min_cut_rematerialization_partition,
    )

    def call(*inputs: Tensor) -> Any:
        torch._dynamo.reset()
        # FlexAttention has no backward pass on a CPU, and would refuse to be traced.
        unchecked = mock.patch(
            "torch.nn.attention.flex_attention._validate_device", lambda *_: None
        )
        with unchecked, compile_only("sm_90"):
            return torch.compile(function, dynamic=False, fullgraph=True, backend=both_ways)(
                *inputs
            )

    return call


def _largest_tile(choices: Sequence[Any]) -> list[Any]:
    """Autotuning needs a GPU. Of the tiles on offer, the largest has the leanest loop."""

    def merit(choice: Any) -> tuple[int, ...]:
        facts = choice.info_dict()
        rows, depth, cols = map(int, facts["tile_shape"].strip("()").split(","))
        stages, dtype = facts["num_stages"], choice.input_nodes[0].get_dtype()
        fits = (
            stages * depth * (rows + cols) * dtype.itemsize <= _H100.shared_memory_per_block_optin
        )
        if dtype == torch.float8_e4m3fn:
            # Each step's sum has registers of its own, so a warp with more would spill.
            fits &= rows * cols <= 16 * 128 * facts["num_warps"]
        return fits, rows * cols, facts["num_warps"], depth, stages

    return [max(choices, key=merit)] if len(choices) > 1 else list(choices)


@contextlib.contextmanager
def _on_an_h100() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for owner in (torch.cuda, CudaInterface, CudaInterface.Worker):
            for name, answer in _ANSWERS.items():
                if hasattr(owner, name):
                    stack.enter_context(mock.patch.object(owner, name, return_value=answer))
        stack.enter_context(mock.patch("torch._inductor.scheduler.has_triton", return_value=True))
        stack.enter_context(mock.patch.object(triton_helpers, "set_driver_to_gpu"))
        stack.enter_context(config.patch(_SETTINGS))
        selector = select_algorithm.get_algorithm_selector_cache()
        stack.enter_context(mock.patch.object(selector, "preprocessing_fns", [_largest_tile]))
        yield


def _source(graph: GraphModule, inputs: Sequence[Tensor]) -> str:
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())

    def moved(tensor: Tensor) -> Tensor:
        with mode:
            return torch.empty_strided(
                tensor.shape, tensor.stride(), dtype=tensor.dtype, device=_GPU
            )

    view_to_reshape(graph)
    for module in graph.modules():
        for node in module.graph.nodes:
            if "val" in node.meta:
                node.meta["val"] = tree_map_only(Tensor, moved, node.meta["val"])
            if "device" in node.kwargs:
                node.update_kwarg("device", _GPU)
    fakes = [moved(tensor) for tensor in inputs]
    with V.set_fake_mode(mode), V.set_debug_handler(DebugContext()):
        lowering = GraphLowering(graph, fakes, shape_env=mode.shape_env)
        with V.set_graph_handler(lowering), V.set_extern_kernel_nodes([]):
            lowering.run(*fakes)
            return str(lowering.codegen()[0].value)


def _loaded(source: str) -> Function:
    for old, new in _ON_THE_CPU.items():
        source = source.replace(old, new)
    names: dict[str, Any] = {
        "__name__": "inductor_wrapper",
        "allocate": lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype),
        "loader": SimpleNamespace(triton=_Kernel, wait=lambda names: None),
    }
    exec(source, names)
    return names["call"]


class _Kernel:
    def __init__(self, name: str, source: str, device_str: str) -> None:
        self._tuner = getattr(PyCodeCache.load(source), name)

    def run(self, *arguments: Any, stream: int) -> None:
        function, facts, choices = self._tuner.fn, self._tuner.inductor_meta, self._tuner.configs
        # A template has one. The small kernels around it have a few, in order of size.
        choice = choices[len(choices) // 2]
        names = [name for name in function.arg_names if name not in choice.kwargs]
        given = dict(zip([*names, *facts.get("extra_launcher_args", ())], arguments, strict=True))
        grid = GridExpr.from_meta(facts, choice).eval_slow(dict(given))
        options = {"num_warps": choice.num_warps, "num_stages": choice.num_stages}
        function[grid](*arguments[: len(names)], **choice.kwargs, **options)
