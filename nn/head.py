"""A new `forward` for a causal language model: its own code, with the head and the loss as one."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nuvecgen.nn.families import HEAD, SOFTCAP
from nuvecgen.nn.introspection import is_plain_autograd
from nuvecgen.nn.kernels import product_dtype
from nuvecgen.nn.layers import Replacement
from nuvecgen.nn.logits import DeferredLogits, capped
from nuvecgen.nn.modules import can_fuse, obstacle_in_head, row_losses
from nuvecgen.nn.probes import Unsuited, at_all_scales, draw, is_close
from nuvecgen.nn.settings import Settings


class _Fusing:
    """Is `self` for one call of the model's forward, whose logits then have no columns."""

    def __init__(self, model: Any, softcap: float) -> None:
        self._model, self._softcap = model, softcap
        self._hidden: Tensor | None = None

    def __getattr__(self, name: str) -> Any:
        return self._head if name == HEAD else getattr(self._model, name)

    def _head(self, hidden: Tensor) -> Any:
        head = getattr(self._model, HEAD)
        if not can_fuse(hidden, head):
            return head(hidden)
        self._hidden = hidden
        return hidden.new_empty((*hidden.shape[:-1], 0))

    def loss_function(self, *args: Any, **kwargs: Any) -> Any:
        loss = self._model.loss_function if self._hidden is None else self._loss
        return loss(*args, **kwargs)

    def _loss(
        self,
        logits: Tensor,
        labels: Tensor,
        vocab_size: int,
        num_items_in_batch: Tensor | int | None = None,
        ignore_index: int = -100,
        shift_labels: Tensor | None = None,
        **_: Any,
    ) -> Tensor:
        assert self._hidden is not None
        if shift_labels is None:
            shift_labels = functional.pad(labels, (0, 1), value=ignore_index)[..., 1:]
        hidden, head = self._hidden.flatten(0, -2), getattr(self._model, HEAD)
        target = shift_labels.flatten().to(hidden.device)
        target = target.long() if target.dtype == torch.uint8 else target
        if len(target) != len(hidden):
            raise ValueError(f"There are {len(target)} labels for {len(hidden)} positions")
        total = row_losses(hidden, head, target, ignore_index, softcap=self._softcap).sum()
        count = (target != ignore_index).sum() if num_items_in_batch is None else num_items_in_batch
        return total / (count.to(total.device) if isinstance(count, Tensor) else count)


class _Decoded:
    """What the layers below the head give in a check."""

    def __init__(self, hidden: Tensor) -> None:
        self.last_hidden_state = hidden

    def __getitem__(self, index: int | slice) -> Any:
        return (self.last_hidden_state,)[index]

    def __getattr__(self, name: str) -> None:
        return None


class _Part:
    """Stands for a child in a check, and can only be called."""

    def __init__(self, name: str, result: Callable[[], Any]) -> None:
        self._name, self._result = name, result

    def __call__(self, *_: Any, **__: Any) -> Any:
        return self._result()

    def __getattr__(self, name: str) -> Any:
        raise Unsuited(f"its forward also uses `{self._name}.{name}`")


class _Recording:
    """Is `self` in a check. It runs no layer, and notes what reaches the loss."""

    def __init__(self, model: Any, is_training: bool) -> None:
        self.training, self._model = is_training, model
        self._logits, self._loss = at_all_scales(3, 7), draw()
        self._received: list[tuple[Tensor, Tensor]] = []
        results: dict[str, Callable[[], Any]] = {
            model.base_model_prefix: lambda: _Decoded(draw(len(self._logits), 3, 4)),
            HEAD: self._logits.clone,
        }
        self._parts = {name: _Part(name, result) for name, result in results.items()}

    def __getattr__(self, name: str) -> Any:
        value = self._parts[name] if name in self._parts else getattr(self._model, name)
        if isinstance(value, nn.Module | nn.Parameter) or inspect.ismethod(value):
            raise Unsuited(f"its forward also uses `{name}`")
        return value

    def loss_function(self, logits: Tensor, labels: Tensor, *_: Any, **__: Any) -> Tensor:
        self._received.append((logits, labels))
        return self._loss.clone()

    def _agrees(self, softcap: float) -> bool:
        labels, wanted = torch.randint(7, self._logits.shape[:2]), capped(self._logits, softcap)
        names = {*vars(self)}
        output = type(self._model).forward(self, input_ids=labels, labels=labels, return_dict=True)
        if vars(self).keys() != names:
            raise Unsuited("it keeps state between calls")
        if len(self._received) != 1 or not torch.equal(self._received[0][1], labels):
            return False
        has_logits = is_close(self._received[0][0], wanted) and is_close(output.logits, wanted)
        return has_logits and torch.equal(output.loss, self._loss)


def has_head(module: nn.Module) -> bool:
    return HEAD in module._modules and hasattr(type(module), "loss_function")


def _softcap(model: Any) -> float:
    return getattr(model.config, SOFTCAP, None) or 0.0


def for_head(model: Any) -> Replacement:
    from transformers.loss.loss_utils import ForCausalLMLoss

    if obstacle := obstacle_in_head(getattr(model, HEAD)):
        raise Unsuited(obstacle)
    if _loss_of(model, ForCausalLMLoss) is not ForCausalLMLoss:
        raise Unsuited("its loss is not the usual one of a causal language model")
    softcap, checked = _softcap(model), Settings(model)
    if not all(_Recording(model, mode)._agrees(softcap) for mode in (True, False)):
        raise Unsuited("on a small input its loss is not the cross entropy of the head's logits")

    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        head, original = getattr(self, HEAD), type(self).forward
        # Without gradients the logits are usually wanted, and transforms need them to be real.
        if (
            kwargs.get("labels") is None
            or not is_plain_autograd()
            or obstacle_in_head(head)
            or _loss_of(self, ForCausalLMLoss) is not ForCausalLMLoss
            or not checked.hold_for(self)
        ):
            return original(self, *args, **kwargs)
        fusing = _Fusing(self, softcap)
        output = original(fusing, *args, **kwargs)
        if (hidden := fusing._hidden) is None:
            return output
        logits = None
        # Neither a tracer nor DataParallel's gathering can pass on a deferred tensor.
        is_traced = torch.compiler.is_compiling() or type(hidden) is not Tensor
        if not (is_traced or getattr(self, "_is_replica", False)):
            logits = DeferredLogits.of(hidden, head.weight, product_dtype(hidden), softcap)
        if isinstance(output, tuple):
            # Other losses may stand before the logits.
            return tuple(logits if _is_columnless(own) else own for own in output)
        return type(output)(**{**output, "logits": logits})

    suffix = f", with softcap {softcap:g}" if softcap else ""
    return forward, f"linear_cross_entropy, for {HEAD} and the loss{suffix}"


def _is_columnless(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim > 1 and value.shape[-1] == 0


def _loss_of(model: Any, default: Any) -> Any:
    """Reading `loss_function` logs a warning where a model names no loss, such as GPT-2."""
    is_named = getattr(model, "loss_type", None) or hasattr(model, "_loss_function")
    return model.loss_function if is_named else default
