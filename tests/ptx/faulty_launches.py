"""Launches faulty Triton kernels, and prints what each one raised."""

import torch
import triton
import triton.language as tl


@triton.jit
def _fill(target, starts):
    tl.store(target + tl.multiple_of(tl.load(starts), 4) + tl.arange(0, 1024), 1.0)


@triton.jit
def _sleep(target):
    code: tl.constexpr = "nanosleep.u32 1; mov.b32 $0, 0;"
    tl.store(target, tl.inline_asm_elementwise(code, "=r", [], tl.float32, False, 1))


memory = torch.zeros(2048)
for launch in (
    lambda: _fill[(1,)](memory[:1023], torch.tensor(0)),
    lambda: _fill[(1,)](memory, torch.tensor(2)),
    lambda: _sleep[(1,)](memory),
    lambda: _fill[(1, 65_536)](memory, torch.tensor(0)),
):
    try:
        launch()
    except Exception as error:
        print(type(error).__name__, error, *getattr(error, "__notes__", ()))
