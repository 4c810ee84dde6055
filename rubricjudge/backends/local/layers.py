"""Takes hidden states from a network's middle layers, and can stop it there."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import nn

# Layers 20 and 24 of 36. The verdict is formed by then, and later layers only put it in words.
_PROBED_DEPTHS = (5 / 9, 2 / 3)


class _Reached(Exception):
    """Ends a forward pass at the last layer that is wanted."""


def probed_layers(network: Any) -> list[int]:
    return sorted({round(len(_layers(network)) * depth) for depth in _PROBED_DEPTHS})


class Tap:
    """Layers are counted from 1. With `stop_at`, which is one of them, later ones don't run."""

    def __init__(
        self, network: Any, layers: Sequence[int] = (), stop_at: int | None = None
    ) -> None:
        self.stop_at = stop_at
        stack = _layers(network) if layers else []
        if max(layers, default=0) > len(stack):
            raise ValueError(f"the probe reads layer {max(layers)}, and it has {len(stack)}")
        self._modules = {layer: stack[layer - 1] for layer in layers}

    @contextmanager
    def at(self, positions: torch.Tensor) -> Iterator[dict[int, list[list[float]]]]:
        """Around a forward pass, which fills the dict: by layer, a state for each position."""
        states: dict[int, list[list[float]]] = {}

        def take(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
            hidden = output[0] if isinstance(output, tuple) else output
            states[layer] = _normalised(hidden[0, positions])
            if layer == self.stop_at:
                raise _Reached

        with ExitStack() as hooks, suppress(_Reached):
            for layer, module in self._modules.items():
                hooks.enter_context(module.register_forward_hook(partial(take, layer)))
            yield states


def _layers(network: Any) -> list[nn.Module]:
    depth = network.config.get_text_config().num_hidden_layers
    for module in network.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return list(module)
    raise ValueError("its layers aren't in one list, so a probe can't read them")


def _normalised(states: torch.Tensor) -> list[list[float]]:
    """With a root mean square of 1, and in 16 bits, so that a cached state equals a fresh one."""
    wide = states.float().cpu()
    return (wide / wide.square().mean(-1, keepdim=True).sqrt()).half().tolist()
