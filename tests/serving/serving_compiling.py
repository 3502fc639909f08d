"""Decoding steps that compile for sm_90 and do not run. The process must not interpret."""

import torch

from nuvecgen.codegen.run.triton_cpu import compile_only


def variants_by_step(calls):
    """The compiled kernels that each step launches, on tensors that no host could read.

    A call is a device, a length, and the width of the table.
    """
    with compile_only("sm_90"):
        from nuvecgen.generated.triton_ops.norm_rope import norm_rope
        from nuvecgen.generated.triton_ops.paged_attention import paged_attention
        from nuvecgen.generated.triton_ops.paged_write import paged_write

    found = []
    for device, length, pages in calls:
        x, cache, plain = (
            torch.empty(blocks, 2, rows, 64, dtype=torch.bfloat16, device=device)
            for blocks, rows in [(3, 1), (90, 16), (3, 512)]
        )
        lengths, slots, tables = (
            torch.full(shape, length, dtype=torch.int32, device=device)
            for shape in [(3,), (3, 1), (3, pages)]
        )
        with compile_only("sm_90") as launches:
            norm_rope(x, cache=plain, offset=length)
            norm_rope(x, None, lengths, None, cache, slots)
            paged_write(cache, x.transpose(1, 2), slots)
            paged_attention(x, cache, cache, tables, lengths)
        found.append([launch.key for launch in launches])
    return found
