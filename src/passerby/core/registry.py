"""Networks and losses that a user has named, so that recipes and commands can ask for them."""

import os
import runpy
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from passerby.core.errors import PasserbyError

PLUGINS = "PASSERBY_PLUGINS"

Function = TypeVar("Function", bound=Callable[..., Any])

_NETWORKS: dict[str, Callable[..., Any]] = {}
_LOSSES: dict[str, Callable[..., Any]] = {}


def register_network(name: str) -> Callable[[Function], Function]:
    """Give a network a name, for `train(network=name)` and `--network`.

    Args:
        name: What to call it. A model folder records the name, never the code.

    Returns:
        A decorator for an `nn.Module` class, or a function that makes one, with no arguments.

    Example:
        >>> @register_network("mine")
        ... class Mine(nn.Module): ...
    """
    return _registering(_NETWORKS, name)


def register_loss(name: str) -> Callable[[Function], Function]:
    """Give a loss a name, so that the setting `losses.NAME` is its weight.

    Args:
        name: What to call it, in settings and in the log.

    Returns:
        A decorator for a function from B×D features and B labels to one number.

    Example:
        >>> @register_loss("small")
        ... def small(features, labels):
        ...     return features.square().mean()
    """
    return _registering(_LOSSES, name)


def _registering(table: dict[str, Any], name: str) -> Callable[[Function], Function]:
    if not isinstance(name, str):
        raise PasserbyError('A registration needs a name, as in @register_loss("mine").')

    def register(function: Function) -> Function:
        table[name] = function
        return function

    return register


def registered_networks() -> dict[str, Callable[..., Any]]:
    _load_plugins(os.environ.get(PLUGINS, ""))
    return _NETWORKS


def registered_losses() -> dict[str, Callable[..., Any]]:
    _load_plugins(os.environ.get(PLUGINS, ""))
    return _LOSSES


@cache
def _load_plugins(listed: str) -> None:
    """Only the user's own environment names code to run: a recipe or a model folder never does."""
    for plugin in filter(None, listed.split(os.pathsep)):
        missing = PasserbyError(f"{PLUGINS} names {plugin}, which is no .py file or module here.")
        if plugin.endswith(".py"):
            if not Path(plugin).is_file():
                raise missing
            runpy.run_path(plugin, run_name=Path(plugin).stem)
            continue
        try:
            import_module(plugin)
        except ModuleNotFoundError as error:
            if not plugin.startswith(str(error.name)):  # the plugin's own import failed
                raise
            raise missing from error
