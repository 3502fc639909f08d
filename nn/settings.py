"""A check holds for the settings that a module had then. This tells whether it still has them."""

import inspect
from types import CodeType, FunctionType
from typing import Any

from torch import nn

from nuvecgen.nn.families import FREE_SETTINGS


class Settings:
    """The attributes that a module's `forward` names: its own, and those of its config."""

    def __init__(self, module: nn.Module) -> None:
        self._forward = type(module).forward
        names, texts = _names(type(module))
        # A text may be the name in a `getattr` with a default, and be set only later.
        self._values = tuple(
            (place, name, _comparable(holder.get(name)))
            for place, holder in enumerate(_holders(module))
            for name in sorted((names & holder.keys() | texts) - {*FREE_SETTINGS})
        )

    def hold_for(self, module: nn.Module) -> bool:
        if type(module).forward is not self._forward:
            return False
        holders = _holders(module) if self._values else ()
        return all(_comparable(holders[i].get(name)) == value for i, name, value in self._values)


def _holders(module: nn.Module) -> tuple[dict[str, Any], ...]:
    own = vars(module)
    config = {} if own.get("config") is None else getattr(own["config"], "__dict__", {})
    text = {} if config.get("text_config") is None else vars(config["text_config"])
    return own, config, text


def _comparable(value: Any) -> Any:
    """Equal in a model and its deep copy, so any other object counts only by its class."""
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, (tuple, list)):
        return tuple(_comparable(item) for item in value)
    return type(value)


def _names(cls: type) -> tuple[set[str], set[str]]:
    """The names and the one-word texts in `forward`, and in the methods that it leads to."""
    names: set[str] = set()
    texts: set[str] = set()
    pending: list[Any] = ["forward"]
    while pending:
        item = pending.pop()
        if isinstance(item, CodeType):
            pending += [*({*item.co_names} - names)]
            pending += [own for own in item.co_consts if isinstance(own, CodeType)]
            texts |= {own for own in item.co_consts if isinstance(own, str) and own.isidentifier()}
        elif item not in names:
            names.add(item)
            for base in cls.__mro__:
                if base is not nn.Module and isinstance(own := vars(base).get(item), FunctionType):
                    pending.append(inspect.unwrap(own).__code__)
    return names - {"forward"}, texts
