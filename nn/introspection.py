"""What watches a call. PyTorch has no public way to ask."""

import torch
from torch import nn


def is_hooked(module: nn.Module) -> bool:
    """Whether anything but its class's `forward` runs when the module is called."""
    everywhere = nn.modules.module
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
        or everywhere._global_backward_hooks
        or everywhere._global_backward_pre_hooks
        or "forward" in module.__dict__
    )


def is_plain_autograd() -> bool:
    """Whether gradients are recorded, with neither forward mode nor `torch.func`."""
    has_duals = torch.autograd.forward_ad._current_level >= 0
    is_transformed = torch._C._are_functorch_transforms_active()
    return torch.is_grad_enabled() and not (has_duals or is_transformed)


def keeps_activations() -> bool:
    """Whether saved tensors simply stay, with no compiler, checkpoint or offloading in charge."""
    if torch.compiler.is_compiling() or not is_plain_autograd():
        return False
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is None
