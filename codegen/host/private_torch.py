"""Every name that these hosts need of PyTorch, and that PyTorch does not promise to keep."""

from __future__ import annotations

import functools
from typing import Any, NoReturn


class _PrivateTorch:
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.any_requires_grad = self._find("_C._any_requires_grad")
        self.is_autocasting = self._find("_C._is_any_autocast_enabled")
        self.has_storage = self._find("_C._has_storage")
        self.is_alias_of = self._find("_C._is_alias_of")
        self.is_view = self._find("Tensor._is_view")
        self.is_zero_tensor = self._find("Tensor._is_zerotensor")

        self.is_dispatching = self._find("_C._dispatch_tls_is_dispatch_key_included")
        self.is_jit_tracing = self._find("_C._is_tracing")
        self.below_autograd = self._find("_C._AutoDispatchBelowAutograd")

        self.forward_mode = self._find("autograd.forward_ad._set_fwd_grad_enabled")
        self.unpack_dual = self._find("_unpack_dual")

        self.is_transformed = self._find("_C._are_functorch_transforms_active")
        self.transforms = self._find("_functorch.pyfunctorch.retrieve_all_functorch_interpreters")
        self.untransformed = self._find("_C._DisableFuncTorch")
        self.add_batch_dim = self._find("_C._functorch._add_batch_dim")
        self.is_wrapped = self._find("_C._functorch.is_functorch_wrapped_tensor")
        self.level_of = self._find("_C._functorch.maybe_get_level")
        self.unwrapped = self._find("_C._functorch.get_unwrapped")

        self.is_legacy_batched = self._find("_C._functorch.is_legacy_batchedtensor")
        self.add_legacy_batch_dim = self._find("_add_batch_dim")
        self.remove_legacy_batch_dim = self._find("_remove_batch_dim")

    def has_duals(self) -> bool:
        try:
            level: int = self.torch.autograd.forward_ad._current_level
        except AttributeError:
            self._lacks("autograd.forward_ad._current_level")
        return level >= 0

    def has_dispatch_modes(self) -> bool:
        try:
            count: int = self.torch._C._len_torch_dispatch_stack()
        except AttributeError:
            self._lacks("_C._len_torch_dispatch_stack")
        return count > 0

    def _find(self, path: str) -> Any:
        """A name that is missing fails only the calls that need it."""
        try:
            return functools.reduce(getattr, path.split("."), self.torch)
        except AttributeError:
            return lambda *arguments: self._lacks(path)

    def _lacks(self, path: str) -> NoReturn:
        raise RuntimeError(
            f"These kernels need `torch.{path}`, which PyTorch {self.torch.__version__} lacks. "
            "Generate them again with a newer nuvecgen."
        )
